"""`evaljob split` writes the same rows wherever it runs."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from splitting import brute

import evaljob
from evaljob import storage
from evaljob.config import build
from evaljob.config.dates import run_date
from evaljob.split_pipeline import write_split

pytestmark = pytest.mark.slow
LOG = brute.frame([(at % 17, at * at % 13, brute.hours(at), 1.0) for at in range(150)])
SPLIT = {"at": "2026-03-04", "folds": 2, "days": 1, "core": 3}


def assert_splits(tmp_path, folder, **cluster):
    LOG.write_parquet(log := tmp_path / "log.parquet")
    job = build({"output": tmp_path / "results", "events": {"path": log}, "split": dict(SPLIT), "cluster": cluster})
    write_split(job, run_date(None), folder)
    for side, expected in evaljob.split(LOG, SPLIT)._asdict().items():
        files = [one.path for one in storage.entries(f"{folder}/{side}", recursive=True) if not one.is_folder]
        written = pl.concat(pl.read_parquet(storage.read(path)) for path in files)
        assert_frame_equal(written, expected.drop("fold"), check_row_order=False)


def test_to_s3_over_an_earlier_split(tmp_path, s3):
    assert_splits(tmp_path, s3, memory=10_000)
    assert_splits(tmp_path, s3)


def test_on_a_scheduler(tmp_path, dask_cluster):
    dask_cluster.add_worker()
    assert_splits(tmp_path, f"{tmp_path}/out", **dask_cluster.settings, memory="16MB")


@pytest.mark.usefixtures("slurm")
def test_on_slurm(tmp_path):
    assert_splits(tmp_path, f"{tmp_path}/out", kind="slurm", host="127.0.0.1", timeout=60, workers=1, memory="16MB")
