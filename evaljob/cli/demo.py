"""A synthetic event log, models with real differences, a near tie and a planted weakness, and their job."""

import datetime
from pathlib import Path

import numpy as np
import polars as pl

from evaljob.config.resolve import refuse_unwritable
from evaljob.errors import InputError
from evaljob.kernels.arrays import Array

FIRST_DAY, TRAIN_DAYS, TEST_DAYS = datetime.datetime(2026, 3, 1), 21, 7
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
exclude = ["seen"]
references = ["popular", "random"]
segments = ["country"]
slices = ["popularity"]
explain = true
report = true

[events]
path = "events"
rating = "CASE event WHEN 'purchase' THEN 5 WHEN 'cart' THEN 3 ELSE 1 END"
threshold = 3

[split]
by = "time"
at = "2026-03-22"

[recommendations]
path = ["recs/model=als", "recs/model=item_knn", "recs/model=two_tower", "sequential.parquet"]

[items]
path = "items.parquet"

[users]
path = "users.parquet"

[statistics]
baseline = "als"

[[gates]]
metric = "ndcg@10"
model = "sequential"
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
    countries = random.choice(["BR", "DE", "JP"], USERS, p=[0.5, 0.3, 0.2])
    write("users.parquet", user_id=users, country=countries)
    for model, (insight, noise) in MODELS.items():
        scores = insight * taste + appeal + noise * random.normal(size=taste.shape)
        np.put_along_axis(scores, train, -np.inf, axis=1)
        top, ranks = np.argsort(-scores, axis=1)[:, :LENGTH], np.tile(np.arange(1, LENGTH + 1), USERS)
        write(f"recs/model={model}/part-0.parquet", user_id=users.repeat(LENGTH), item_id=top.ravel(), rank=ranks)

    # This model is the best, but knows nothing of the users in one country. It keeps seen items, so it lists more.
    scores = 1.3 * taste * (countries != "JP")[:, None] + appeal + 0.8 * random.normal(size=taste.shape)
    write("sequential.parquet", user_id=users, items=np.argsort(-scores, axis=1)[:, : 2 * LENGTH])
    liking = np.hstack([2.5 + np.take_along_axis(taste, train, axis=1).round(), ratings])
    _events(chosen, liking, random).write_parquet(folder / "events", partition_by="date", mkdir=True)
    job_file.write_text(JOB, encoding="utf-8")
    return job_file


def _events(items: Array, liking: Array, random: np.random.Generator) -> pl.DataFrame:
    """Each user views their items, the last five in the last week, and puts in the cart or buys those they like."""
    days = random.uniform(0, TRAIN_DAYS - 0.1, items.shape)
    days[:, -5:] = random.uniform(TRAIN_DAYS, TRAIN_DAYS + TEST_DAYS - 0.1, (USERS, 5))
    pairs = pl.DataFrame({"item_id": items.ravel(), "liking": liking.ravel(), "day": days.ravel()})
    steps = pl.DataFrame(
        {"event": ["view", "cart", "purchase"], "least": [-np.inf, 3.0, 4.0], "delay": [0.0, 0.01, 0.02]}
    )
    time = FIRST_DAY + pl.duration(seconds=(pl.col("day") + pl.col("delay")) * 86_400)
    return (
        pairs.with_columns(user_id=pl.int_range(pl.len()) // items.shape[1])
        .join_where(steps, pl.col("liking") >= pl.col("least"))
        .select("user_id", "item_id", "event", timestamp=time, date=time.dt.date())
        .sort("timestamp", "user_id", "item_id")
    )
