"""Write a synthetic benchmark workload: truth/, recs/model=NAME/ and job.toml.

    python make_workload.py DIR ranked|scattered|many|small [--users N] [--seed S] ...

ranked     integer ids, a rank column, files in user order
scattered  text ids, scores only, each user's rows spread over all of a model's files
many       as ranked, with 50 models and short lists
small      as ranked, small enough that start-up is the whole cost
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

SHAPES = {  # users, models, list length
    "ranked": (400_000, 8, 100),
    "scattered": (100_000, 8, 100),
    "many": (200_000, 50, 10),
    "small": (1_000, 5, 20),
}
METRICS = ("precision", "recall", "hit_rate", "mrr", "map", "ndcg")
ROWS_PER_FILE = 2_500_000
MOST_RELEVANT = 50
ITEMS = 200_003


def candidates(rng: np.random.Generator, users: int, width: int) -> np.ndarray:
    """Distinct items for each user, skewed towards the popular ones."""
    gaps = 1 + (rng.exponential(1, (users, width)) * np.geomspace(1, 1200, width)).astype(np.int64)
    return rng.permuted(gaps.cumsum(axis=1), axis=1) * 7919 % ITEMS


def write(columns: dict[str, np.ndarray], path: Path, *, text_ids: bool) -> None:
    table = {name: pa.array(values) for name, values in columns.items()}
    if text_ids:
        for name, prefix in (("user_id", "user-0000-"), ("item_id", "B00")):
            table[name] = pc.binary_join_element_wise(prefix, table[name].cast(pa.string()), "")
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(table), path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("shape", choices=SHAPES)
    for option in ("--users", "--models", "--length"):
        parser.add_argument(option, type=int)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    given = (args.users, args.models, args.length)
    users, models, length = (g or default for g, default in zip(given, SHAPES[args.shape], strict=True))
    scattered = args.shape == "scattered"

    rng = np.random.default_rng(args.seed)
    width = length + 60
    step = users if scattered else min(ROWS_PER_FILE // length, 100_000)
    for part, start in enumerate(range(0, users, step)):
        ids = np.arange(start, min(start + step, users)) * 7 + 13
        pool = candidates(rng, len(ids), width)
        relevant = np.clip(rng.lognormal(2, 0.8, len(ids)).astype(int), 1, MOST_RELEVANT)
        is_relevant = np.arange(width) < relevant[:, None]
        truth = {"user_id": ids.repeat(relevant), "item_id": pool[is_relevant]}
        write(truth, args.out / f"truth/part-{part}.parquet", text_ids=scattered)
        for model in range(models):
            scores = rng.normal(size=pool.shape) + is_relevant * (-1 + 0.4 * model / models)
            top = np.argsort(-scores, axis=1)[:, :length]
            recs = {
                "user_id": ids.repeat(length),
                "item_id": np.take_along_axis(pool, top, axis=1).ravel(),
            }
            folder = args.out / f"recs/model=m{model:02}"
            if scattered:
                recs["score"] = np.take_along_axis(scores, top, axis=1).ravel()
                order = rng.permutation(top.size)
                for n, rows in enumerate(np.array_split(order, -(-top.size // ROWS_PER_FILE))):
                    write({k: v[rows] for k, v in recs.items()}, folder / f"part-{n}.parquet", text_ids=True)
            else:
                recs["rank"] = np.tile(np.arange(1, length + 1, dtype=np.int32), len(ids))
                write(recs, folder / f"part-{part}.parquet", text_ids=False)

    metrics = [f"{name}@{k}" for k in (10 if length > 10 else 5, length) for name in METRICS]
    (args.out / "job.toml").write_text(
        f'output = "results"\nmetrics = {json.dumps(metrics)}\n\n'
        '[truth]\npath = "truth"\n\n[recommendations]\npath = "recs"\n'
    )


if __name__ == "__main__":
    main()
