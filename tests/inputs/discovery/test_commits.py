"""A folder's _metadata, and names such as 00000-of-00002, say which parts belong to it."""

import os

import fastparquet
import polars as pl
import pytest
from inputs.samples import GOOD, POOR, TRUTH, mrr, refusal, write


def write_hive(folder, rows, **options):
    fastparquet.write(str(folder), rows.to_pandas(), file_scheme="hive", **options)


@pytest.mark.parametrize("path", ["t", "t/*.parquet", "t/*"])
def test_parts_that_metadata_no_longer_lists_are_not_read(tmp_path, path):
    write_hive(tmp_path / "t", pl.concat([TRUTH, TRUTH + pl.DataFrame([[0, 0], [1, 1]])]), row_group_offsets=[0, 2])
    write_hive(tmp_path / "t", TRUTH)
    assert mrr(tmp_path / path, POOR) == {"model": 0.5}
    later = (tmp_path / "t/_metadata").stat().st_mtime + 9
    os.utime(tmp_path / "t/part.1.parquet", (later, later))
    assert "part.1.parquet is not in _metadata" in refusal(tmp_path / path, POOR)
    (tmp_path / "t/_metadata").unlink()
    assert mrr(tmp_path / path, POOR) == {"model": 1}


def test_a_part_that_metadata_lists_must_exist_unless_its_partition_is_left_out(tmp_path):
    write_hive(tmp_path / "als", GOOD.with_columns(day=pl.col("user_id")), partition_on=["day"])
    assert mrr(TRUTH, tmp_path / "als") == {"als": 1}
    (tmp_path / "als/day=2/part.0.parquet").unlink()
    for path in ("als", "als/*/*.parquet"):
        assert "day=2/part.0.parquet is missing" in refusal(TRUTH, tmp_path / path)
    assert mrr(TRUTH, tmp_path / "als/day=1") == {"als": 0.5}
    assert mrr(TRUTH, {"path": tmp_path / "als", "where": "day = 1"}) == {"als": 0.5}


def test_metadata_speaks_only_for_its_own_parts(tmp_path):
    write(tmp_path / "r/als/part.0.parquet", GOOD)
    write_hive(tmp_path / "r", POOR)
    (tmp_path / "r/als/_metadata").write_text("{}")
    assert mrr(TRUTH, tmp_path / "r/a*") == {"als": 1}


@pytest.mark.parametrize("name", ["train-0000{}-of-00002.parquet", "0000{}-of-00002.csv"])
def test_a_name_counts_the_parts(tmp_path, name):
    first = write(tmp_path / "als" / name.format(0), GOOD[:2])
    assert "is one of 2 parts, but its folder holds 1" in refusal(TRUTH, tmp_path / "als")
    write(tmp_path / "als" / name.format(1), GOOD[2:])
    assert mrr(TRUTH, tmp_path / "als") == {"als": 1}
    assert list(mrr(TRUTH, first).values()) == [0.5]
    write(tmp_path / "als" / name.format(0).replace("00002", "00001"), POOR)
    assert "parts of two writes" in refusal(TRUTH, tmp_path / "als")
    assert list(mrr(TRUTH, tmp_path / "als/*-of-00001*").values()) == [0.5]
