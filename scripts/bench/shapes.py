"""The same kind of job in many shapes, to find the one that is much slower for each row.

python shapes.py NAME DIR [--scale X]
"""

import argparse
import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl

METRICS = [f"{name}@{k}" for k in (10, 50) for name in ("precision", "recall", "hit_rate", "mrr", "map", "ndcg")]
RECOMMENDATIONS = '[truth]\npath = "truth"\n[recommendations]\npath = "recs"\n'
user, item, rank = pl.col("user_id"), pl.col("item_id"), pl.col("rank")
rng = np.random.default_rng(11)


def lists(lengths, shift=0):
    """Distinct items for each user, so that about one position in twenty is a hit."""
    users = np.arange(len(lengths)).repeat(lengths)
    place = np.arange(len(users)) - (lengths.cumsum() - lengths).repeat(lengths)
    turned = (place + rng.integers(0, 60, len(lengths)).repeat(lengths) + shift) % np.maximum(
        lengths.repeat(lengths), 160
    )
    items = (users * 7919 % 50_000 + turned * 101) % max(101 * int(lengths.max()), 100_003)
    return pl.DataFrame({"user_id": users, "item_id": items, "rank": (place + 1).astype(np.int32)})


def as_uuid(column):
    halves = (column.hash(seed).cast(pl.String).str.zfill(20).str.slice(2) for seed in (1, 2))
    return pl.concat_str(*halves).alias(column.meta.output_name())


def by_score(frame, levels=None):
    score = -rank + rng.random(len(frame)) if levels is None else (-rank * levels // rank.max()).cast(pl.Float64)
    return frame.select(user, item, score=score)


def write(name, folder, scale):
    users, models, length = int(100_000 * scale), 4, 50
    sizes = {"300 models": (users // 15, 300, 10), "full rankings": (max(users // 1000, 2), 4, 50_000)}
    users, models, length = sizes.get(name, (users, models, length))
    lengths = np.full(users, length)
    if name == "uneven lists":
        lengths = rng.lognormal(3.4, 1, users).astype(int) + 1
    if name == "one huge user":
        lengths[users // 2] = int(1_000_000 * scale)
    ids = [as_uuid(user), as_uuid(item)] if name == "uuid ids" else []
    truth = lists(np.full(users, 8), shift=20).drop("rank").with_columns(ids)
    truth.write_parquet(folder / "truth/part-0.parquet", mkdir=True)
    frames = {f"m{model}": lists(lengths).with_columns(ids) for model in range(models)}
    settings, metrics = RECOMMENDATIONS, METRICS

    if name == "one huge file":
        whole = pl.concat(frame.with_columns(model=pl.lit(model)) for model, frame in frames.items())
        whole.write_parquet(folder / "recs/all.parquet", mkdir=True, row_group_size=len(whole))
    elif name == "log by date":
        for day, (model, frame) in enumerate(frames.items()):
            arm = pl.format("m{}", user % models).alias("model")
            clicks = frame.with_columns(arm, rating=(item.hash() % 20 == 0).cast(pl.Int8))
            clicks = clicks.sort(user.hash(day), maintain_order=True)
            clicks.write_parquet(folder / f"log/date=2026-01-0{day + 1}/{model}.parquet", mkdir=True)
        settings = '[log]\npath = "log"\n'
    else:
        for model, frame in frames.items():
            write_model(name, frame, folder / f"recs/model={model}")
    if name == "trec":
        settings += 'format = "trec"\n'
    if name == "every test":
        pairwise = ["paired_t", "sign", "wilcoxon", "mann_whitney", "tukey", "dunn"]
        settings += f'[statistics]\npairwise = {json.dumps(pairwise)}\nomnibus = ["rm_anova", "kruskal", "friedman"]\n'
    if name == "randomization":
        settings += '[statistics]\npairwise = ["randomization"]\n'
    (folder / "rows").write_text(str(int(lengths.sum()) * models))
    (folder / "job.toml").write_text(f"metrics = {json.dumps(metrics)}\n{settings}")


def write_model(name, frame, folder):
    folder.mkdir(parents=True)
    if name in ("csv", "csv.gz"):
        frame.write_csv(folder / "part.csv")
        if name == "csv.gz":
            with open(folder / "part.csv", "rb") as plain, gzip.open(folder / "part.csv.gz", "wb", 1) as packed:
                shutil.copyfileobj(plain, packed)
            (folder / "part.csv").unlink()
    elif name == "csv of scores":
        by_score(frame).write_csv(folder / "part.csv")
    elif name == "jsonl":
        frame.write_ndjson(folder / "part.jsonl")
    elif name == "trec":
        run = frame.select(user, pl.lit("Q0").alias("q"), item, rank, score=-rank, tag=pl.lit("run"))
        run.write_csv(folder / "part.txt", separator=" ", include_header=False)
    else:
        for number, part in enumerate(parts_of(name, frame)):
            part.write_parquet(folder / f"part-{number}.parquet")


def parts_of(name, frame):
    if name == "5000 small files":
        return frame.iter_slices(-(-len(frame) // 1250))
    if name == "hashed by user":
        return frame.with_columns(part=user.hash() % 50).partition_by("part", include_key=False)
    if name == "random order":
        return [by_score(frame).sample(fraction=1, shuffle=True, seed=1)]
    if name == "list column":
        return [frame.group_by(user, maintain_order=True).agg(items=item)]
    if name in ("scores", "heavy ties", "full rankings"):
        return [by_score(frame, 3 if name == "heavy ties" else None).sort(user, item)]
    return [frame]


SHAPES = [
    *("plain", "scores", "uneven lists", "heavy ties", "uuid ids", "list column", "5000 small files", "one huge file"),
    *("hashed by user", "random order", "log by date", "one huge user", "full rankings", "300 models"),
    *("every test", "randomization", "csv", "csv of scores", "csv.gz", "jsonl", "trec"),
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=SHAPES)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scale", type=float, default=1)
    arguments = parser.parse_args()
    write(arguments.name, arguments.folder, arguments.scale)
