"""Small inputs with known answers, and ways to write and evaluate them."""

import numpy as np
import polars as pl
import pytest

import evaljob

TRUTH = pl.DataFrame({"user_id": [1, 2], "item_id": [10, 20]})
GOOD = pl.DataFrame({"user_id": [1, 1, 2, 2], "item_id": [10, 11, 20, 21], "rank": [1, 2, 1, 2]})  # MRR 1
POOR = GOOD.with_columns(rank=3 - pl.col("rank"))  # MRR 0.5

USERS = 120
SHARDED = {"memory": "20kB", "workers": 1}


def write(path, frame, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix in (".csv", ".tsv"):
        frame.write_csv(path, separator="," if path.suffix == ".csv" else "\t")
    elif path.suffix == ".jsonl":
        frame.write_ndjson(path)
    else:
        frame.write_parquet(path, **options)
    return str(path)


def scored(lists):
    return lists.with_columns(score=1 / pl.col("rank")).drop("rank")


def named(lists, model):
    return lists.with_columns(model=pl.lit(model))


def means(results):
    return dict(results.summary.filter(segment="all").select("model", "value").iter_rows())


def mrr(truth, recommendations, **settings):
    """Each model's mean reciprocal rank."""
    return means(evaljob.evaluate(truth, recommendations, ["mrr"], **settings))


def refusal(truth, recommendations, **settings):
    with pytest.raises(evaljob.InputError) as caught:
        mrr(truth, recommendations, **settings)
    return str(caught.value)


def rules(results):
    return dict(results.audit.select("rule", "message").iter_rows())


def many_users():
    """Truth and lists of three, with each user's relevant item in second place."""
    users, ranks = np.arange(USERS).repeat(3), np.tile([1, 2, 3], USERS)
    lists = pl.DataFrame({"user_id": users, "item_id": 3 * users + ranks, "rank": ranks})
    return lists.filter(rank=2).drop("rank"), lists


def lay_out(folder, frame, layout):
    """As files that are read by ranges of users, or else must be shuffled."""
    frame = frame.sort("user_id") if layout == "sorted" else frame.sample(fraction=1, shuffle=True, seed=0)
    for at, part in enumerate(frame.iter_slices(frame.height // 6 + 1)):
        write(folder / f"part-{at}.parquet", part)
    return str(folder)
