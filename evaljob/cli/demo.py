"""Synthetic data with real differences, a near tie and a hopeless model, and the job that evaluates it."""

from pathlib import Path

import numpy as np
import polars as pl

from evaljob.config.resolve import refuse_unwritable
from evaljob.errors import InputError

USERS, ITEMS, LENGTH, TASTES = 4_000, 600, 20, 8
GENRES = np.array(["action", "comedy", "crime", "drama", "family", "horror", "romance", "sci-fi"])
# How much of a user's own taste each model sees, and the noise on its scores.
MODELS = {
    "two_tower": (1.0, 1.0),
    "als": (0.8, 1.0),
    "item_knn": (0.8, 1.02),
    "popular": (0.0, 0.01),
    "random": (0.0, 99.0),
}

JOB = """\
# Made by `evaljob demo`. Change it, and run it again with `evaljob run`.
output = "results"
metrics = [
    "ndcg@10", "ndcg@20", "recall@5", "recall@10", "recall@20", "mrr@10",
    "diversity@10", "novelty@10", "coverage@10",
]
segments = ["country"]
report = true

[truth]
path = "truth"
threshold = 3

[recommendations]
path = "recs"

[train]
path = "train.parquet"

[items]
path = "items.parquet"

[users]
path = "users.parquet"

[[gates]]
metric = "ndcg@10"
model = "two_tower"
better_than = "als"
"""


def write_demo(folder: Path) -> Path:
    """Returns the job file."""
    job_file = folder / "job.toml"
    if job_file.is_file() and job_file.read_text(encoding="utf-8").startswith(JOB.partition(".")[0]):
        return job_file
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty, and the demo overwrites nothing. Give it a new folder.")
    refuse_unwritable(str(folder.absolute()), "the demo")

    def write(name: str, **columns: object) -> None:
        pl.DataFrame(columns).write_parquet(folder / name, mkdir=True)

    random = np.random.default_rng(0)
    traits, appeal = random.normal(size=(ITEMS, TASTES)), random.normal(size=ITEMS)
    taste = random.normal(size=(USERS, TASTES)) @ traits.T / np.sqrt(TASTES)
    chosen = np.argsort(-(taste + appeal + random.gumbel(size=taste.shape)), axis=1)[:, :25]
    chosen, users = random.permuted(chosen, axis=1), np.arange(USERS)
    train, truth = chosen[:, :20], chosen[:, 20:]
    write("train.parquet", user_id=users.repeat(20), item_id=train.ravel())
    ratings = (2.5 + np.take_along_axis(taste, truth, axis=1) + random.normal(size=truth.shape)).round().clip(1, 5)
    write("truth/part-0.parquet", user_id=users.repeat(5), item_id=truth.ravel(), rating=ratings.ravel())
    write("items.parquet", item_id=np.arange(ITEMS), features=GENRES[np.argsort(-traits, axis=1)[:, :2]].tolist())
    write("users.parquet", user_id=users, country=random.choice(["BR", "DE", "JP"], USERS, p=[0.5, 0.3, 0.2]))
    for model, (insight, noise) in MODELS.items():
        scores = insight * taste + appeal + noise * random.normal(size=taste.shape)
        np.put_along_axis(scores, train, -np.inf, axis=1)
        top, ranks = np.argsort(-scores, axis=1)[:, :LENGTH], np.tile(np.arange(1, LENGTH + 1), USERS)
        write(f"recs/model={model}/part-0.parquet", user_id=users.repeat(LENGTH), item_id=top.ravel(), rank=ranks)
    job_file.write_text(JOB, encoding="utf-8")
    return job_file
