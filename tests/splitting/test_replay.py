"""RePlay's splitters and filter, where the definitions meet: on distinct pairs whose times do not tie."""

import random
import subprocess

import polars as pl
import pytest
from measure import peer_python
from splitting import brute
from splitting.brute import hours

import evaljob

THEIRS = """
import datetime
import pandas as pd
from replay.preprocessing.filters import MinCountFilter
from replay.splitters import LastNSplitter, TimeSplitter

log, keys = pd.read_parquet("log.parquet"), {"query_column": "user_id"}
core, size = log, None
while len(core) != size:
    size, core = len(core), MinCountFilter(5, "item_id").transform(MinCountFilter(5, "user_id").transform(core))
for name, splitter, rows in (
    ("time", TimeSplitter(datetime.datetime(2026, 3, 21), **keys), log),
    ("last", LastNSplitter(2, divide_column="user_id", **keys), core),
):
    for side, part in zip(("train", "truth"), splitter.split(rows)):
        part[["user_id", "item_id"]].to_parquet(f"{name}-{side}.parquet", index=False)
"""


@pytest.mark.slow
def test_time_last_and_core(tmp_path):
    try:
        python = peer_python("replay")
    except subprocess.CalledProcessError:
        pytest.skip("replay-rec cannot be installed here")
    rng = random.Random(0)
    pairs = dict.fromkeys((int(rng.random() ** 2 * 100), int(rng.random() ** 2 * 80)) for _ in range(900))
    log = brute.frame([(*pair, hours(hour), 1.0) for hour, pair in enumerate(pairs)]).sample(
        fraction=1, shuffle=True, seed=0
    )
    log.write_parquet(tmp_path / "log.parquet")
    subprocess.run([python, "-c", THEIRS], cwd=tmp_path, check=True)
    for name, keys in (("time", {"at": "2026-03-21"}), ("last", {"n": 2, "core": 5})):
        for side, ours in evaljob.split(log, by=name, **keys)._asdict().items():
            theirs = pl.read_parquet(tmp_path / f"{name}-{side}.parquet")
            assert sorted(ours["user_id", "item_id"].rows()) == sorted(theirs.rows()) != []
