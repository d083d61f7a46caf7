"""Parquet whose footer is wrong, whose pages are damaged, or whose unused columns Polars cannot read."""

import datetime
import struct

import duckdb
import fastparquet
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from inputs.samples import GOOD, TRUTH, mrr, refusal
from polars.testing import assert_frame_equal

import evaljob
from evaljob.cli.check import describe_plan
from evaljob.config import load

FIRST, USERS = 7_000_000, 600  # ids whose bytes occur nowhere else in a footer
LAST = FIRST + USERS - 1
SHARDED = {"memory": "100kB", "workers": 2}
IDS = np.arange(FIRST, LAST + 1)
MANY_TRUTH = pl.DataFrame({"user_id": IDS, "item_id": IDS % 3 + 500})
LISTS = pl.DataFrame(
    {"user_id": IDS.repeat(3), "item_id": np.tile([500, 501, 502], USERS), "rank": np.tile([1, 2, 3], USERS)}
)


def stored(path, frame, **options):
    pq.write_table(frame.to_arrow(), path, store_schema=False, **options)
    return path


def falsify(path, true, false):
    """Replace a number, or bytes, throughout the footer."""
    true, false = (struct.pack("<q", one) if isinstance(one, int) else one for one in (true, false))
    content = path.read_bytes()
    start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    assert true in content[start:]
    path.write_bytes(content[:start] + content[start:].replace(true, false))
    return path


def assert_as_if_right(results, expected):
    """`expected` comes from frames, which have no footer."""
    assert_frame_equal(results.summary.drop("run_id"), expected.summary.drop("run_id"))
    assert_frame_equal(results.per_user, expected.per_user, check_row_order=False)


def was_noticed(results):
    return results.audit.filter(rule="wrong_footer").height == 1


def test_fastparquets_bounds_of_a_categorical(tmp_path):
    # It takes the first and last category for the least and greatest.
    order = [FIRST + 200, *np.random.default_rng(0).permutation(np.delete(IDS, [200, 300])), FIRST + 300]
    truth = MANY_TRUTH.to_pandas().astype({"user_id": pd.CategoricalDtype(order)})
    fastparquet.write(tmp_path / "truth.parquet", truth, stats=True)
    results = evaljob.evaluate(
        tmp_path / "truth.parquet", stored(tmp_path / "a.parquet", LISTS), ["mrr"], cluster=SHARDED
    )
    assert results.summary.select("n", "value").row(0) == (USERS, pytest.approx((1 + 1 / 2 + 1 / 3) / 3))
    assert was_noticed(results)


@pytest.mark.parametrize("table", ["truth", "recommendations", "train"])
@pytest.mark.parametrize(
    ("true", "false"),
    [(FIRST, FIRST + 190), (FIRST + 199, FIRST + 1), (FIRST + 200, FIRST + 398), (LAST, FIRST + 5)],
)
def test_wrong_bounds_of_users(table, true, false, tmp_path):
    frames = {"truth": MANY_TRUTH, "recommendations": LISTS, "train": MANY_TRUTH.with_columns(pl.col("item_id") + 1)}
    paths = {}
    for name, frame in frames.items():  # as three files, since small row groups are read together
        (tmp_path / name).mkdir()
        parts = enumerate(frame.iter_slices(len(frame) // 3))
        files = [stored(tmp_path / name / f"part-{at}.parquet", part) for at, part in parts]
        paths[name] = tmp_path / name
        if name == table:
            falsify(files[(true - FIRST) // 200], true, false)

    def run(inputs):
        inputs = inputs | {"recommendations": {"a": inputs["recommendations"]}}
        return evaljob.evaluate(**inputs, metrics=["mrr", "novelty@2"], cluster=SHARDED)

    assert_as_if_right(run(paths), run(frames))


@pytest.mark.parametrize("stray", [250, 350, 450, 599])
def test_a_scan_of_several_files_hides_no_row_beyond_their_bounds(stray, tmp_path):
    (tmp_path / "truth").mkdir()
    for at, part in enumerate(MANY_TRUTH.filter(pl.col("user_id") != FIRST + stray).iter_slices(20)):
        rows = pl.concat([part, MANY_TRUTH[stray]]) if at == 0 else part
        stored(tmp_path / f"truth/part-{at:02}.parquet", rows)
    falsify(tmp_path / "truth/part-00.parquet", FIRST + stray, FIRST + 19)
    results = evaljob.evaluate(tmp_path / "truth", LISTS, ["mrr"], cluster=SHARDED)
    assert results.summary["n"].item() == USERS


def test_padding_that_the_footer_rules_out(tmp_path):
    lists = GOOD.with_columns(pl.col("item_id").replace({11: -1, 21: -1}))
    path = falsify(stored(tmp_path / "a.parquet", lists), -1, 5)
    assert evaljob.evaluate(TRUTH, path, ["user_coverage@2"]).summary["value"].item() == 0


def test_a_wrong_bound_is_not_taken_for_missing_predictions(tmp_path):
    truth = MANY_TRUTH.with_columns(rating=pl.col("user_id") % 5)
    path = stored(tmp_path / "a.parquet", truth.select("user_id", "item_id", prediction=pl.col("rating") + 2))
    falsify(path, FIRST, LAST - 1)
    results = evaljob.evaluate(
        stored(tmp_path / "truth.parquet", truth), predictions=path, metrics=["mae"], cluster=SHARDED | {"workers": 1}
    )
    assert results.summary["value"].to_list() == [2]
    assert was_noticed(results)


@pytest.mark.parametrize("label", ["model", "fold"])
def test_a_label_that_only_seems_constant(label, tmp_path):
    lists = pl.concat(LISTS.with_columns(pl.lit(name).alias(label)) for name in ("first", "other"))
    truth = lists.filter(pl.col("rank") == pl.col("fold").rank("dense")).drop("rank") if label == "fold" else MANY_TRUTH
    path = falsify(stored(tmp_path / "model.parquet", lists), b"other", b"first")
    results = evaljob.evaluate(truth, path, ["mrr"])
    assert_as_if_right(results, evaljob.evaluate(truth, lists, ["mrr"]))
    assert was_noticed(results)


@pytest.mark.parametrize(("shift", "false"), [(-1, 1), (0, 0)])
def test_where_ranks_start(shift, false, tmp_path):
    path = stored(tmp_path / "a.parquet", GOOD.with_columns(pl.col("rank") + shift))
    assert mrr(TRUTH, falsify(path, b"\x08" + struct.pack("<q", 1 + shift), b"\x08" + struct.pack("<q", false))) == {
        "a": 1
    }


@pytest.mark.parametrize("column", ["user_id", "item_id"])
def test_ids_that_only_seem_to_fit_int64(column, tmp_path):
    def huge(frame):
        ids = pl.col(column).cast(pl.UInt64)
        return frame.with_columns(ids.replace(frame[column].max(), 2**64 - 9))

    lists = GOOD.filter(rank=1)
    paths = [stored(tmp_path / f"{name}.parquet", huge(one)) for name, one in (("truth", TRUTH), ("a", lists))]
    assert mrr(*(falsify(path, -9, 99) for path in paths)) == {"a": 1}


def test_where_does_not_skip_rows_by_their_bounds(tmp_path):
    path = falsify(stored(tmp_path / "truth.parquet", MANY_TRUTH.with_columns(day=pl.col("user_id") * 2)), 2 * LAST, 0)
    results = evaljob.evaluate({"path": path, "where": f"day > {2 * (LAST - 10)}"}, LISTS, ["mrr"])
    assert results.summary["n"].item() == 10


def test_the_size_of_scores_is_not_taken_from_the_footer(tmp_path):
    values = np.random.default_rng(0).integers(1, 999, 40) / 1000
    scores = pl.DataFrame({"model": ["a", "b"] * 20, "user_id": np.arange(40) // 2, "gain": values})
    path = falsify(stored(tmp_path / "s.parquet", scores), struct.pack("<d", values.max()), struct.pack("<d", 1e18))
    ours, expected = (evaljob.evaluate(scores=one).pairwise.drop("run_id") for one in (path, scores))
    assert_frame_equal(ours, expected)


def test_nulls_that_the_footer_does_not_count(tmp_path):
    path = stored(tmp_path / "truth.parquet", MANY_TRUTH.with_columns(pl.col("user_id").replace(FIRST + 300, None)))
    falsify(path, b"\x16\x02\x28", b"\x16\x00\x28")
    assert pq.read_metadata(path).row_group(0).column(0).statistics.null_count == 0
    assert "'user_id' is null" in refusal(path, stored(tmp_path / "a.parquet", LISTS), cluster=SHARDED)


@pytest.mark.parametrize("is_sorted", [True, False])
def test_a_declared_order(is_sorted, tmp_path):
    # PyArrow records `sorting_columns`, and leaves the sorting to its caller.
    lists = LISTS if is_sorted else LISTS.sample(fraction=1, shuffle=True, seed=0)
    path = stored(tmp_path / "model.parquet", lists, sorting_columns=[pq.SortingColumn(0), pq.SortingColumn(2)])
    results = evaljob.evaluate(MANY_TRUTH, path, ["mrr"], cluster=SHARDED)
    assert_as_if_right(results, evaljob.evaluate(MANY_TRUTH, LISTS, ["mrr"]))
    assert was_noticed(results) != is_sorted


def test_wrong_counts_of_rows(tmp_path):
    rows, fewer = b"\x16\xb0\x09", b"\x16\xa0\x06"  # 600 and 400, as Thrift has them
    path = falsify(stored(tmp_path / "file.parquet", MANY_TRUTH), rows + b"\x19", fewer + b"\x19")
    assert pq.read_metadata(path).num_rows == 400
    assert evaljob.evaluate(path, LISTS, ["mrr"]).summary["n"].item() == USERS
    path = falsify(stored(tmp_path / "group.parquet", MANY_TRUTH), rows + b"\x26", fewer + b"\x26")
    assert pq.read_metadata(path).row_group(0).num_rows == 400
    assert "damaged" in refusal(path, LISTS)


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("column", ["item_id", "filtered", "unused"])
def test_a_page_that_fails_its_checksum(column, version, tmp_path):
    lists = LISTS.with_columns(filtered=7, unused=7)
    options = {"compression": None, "use_dictionary": False, "data_page_version": version, "row_group_size": 900}
    path = stored(tmp_path / "a.parquet", lists, write_page_checksum=True, **options)
    given = {"path": path, "where": "filtered = 7"}
    whole = mrr(MANY_TRUTH, given)
    with path.open("r+b") as file:
        file.seek(pq.read_metadata(path).row_group(1).column(lists.columns.index(column)).data_page_offset + 1000)
        file.write(bytes(512))
    if column == "unused":
        assert mrr(MANY_TRUTH, given) == whole
    else:
        assert all(word in refusal(MANY_TRUTH, given) for word in ("a.parquet", "checksum", "write it again"))


def with_odd_column(path, name, kind):
    if isinstance(kind, str):
        duckdb.from_arrow(GOOD.to_arrow()).project(f"*, {kind} AS {name}").write_parquet(str(path))
    else:
        pq.write_table(GOOD.to_arrow().append_column(name, pa.nulls(len(GOOD), kind)), path)
    return path


ODD = ["INTERVAL 1 DAY", "[{'a': INTERVAL 1 DAY}]", "rank::VARIANT", "uuid()", "MAP {1: 2}"]


@pytest.mark.parametrize("kind", [*ODD, pa.list_view(pa.int8()), pa.timestamp("ms", "Mars/Gale"), pa.decimal256(60)])
def test_an_unused_column_of_an_odd_type(kind, tmp_path, capfd):
    path = with_odd_column(tmp_path / "a.parquet", "extra", kind)
    assert mrr(TRUTH, {"path": path, "where": "rank < 3"}) == {"a": 1}
    assert "panic" not in capfd.readouterr().err


@pytest.mark.parametrize("kind", ["INTERVAL 1 DAY", "rank::VARIANT"])
def test_an_odd_column_is_refused_only_if_used(kind, tmp_path):
    path = with_odd_column(tmp_path / "a.parquet", "extra", kind)
    for use in ({"where": "extra IS NULL"}, {"columns": {"item_id": "extra"}}):
        assert "'extra' has the extension type" in refusal(TRUTH, {"path": path, **use})
    stored(tmp_path / "truth.parquet", TRUTH)
    job = 'metrics = ["mrr"]\ntruth.path = "truth.parquet"\nrecommendations = {path = "a.parquet", where = "rank < 3"}'
    (tmp_path / "job.toml").write_text(job)
    assert "[recommendations]  1 file" in describe_plan(load(tmp_path / "job.toml"), datetime.date.today())
