"""Files as other tools write them, from the file to the number."""

import datetime as dt
import gzip

import pandas as pd
import polars as pl
import pytest
from inputs.samples import GOOD, POOR, SHARDED, TRUTH, lay_out, many_users, means, mrr, named, refusal, scored, write

import evaljob
from evaljob.inputs import text


def test_a_folder_as_spark_writes_it(tmp_path):
    write(tmp_path / "als/part-00000-c000.snappy.parquet", POOR[:2].cast(pl.Int32))
    write(tmp_path / "als/part-00001-c000.snappy.parquet", POOR[2:].select("rank", "item_id", "user_id"))
    write(tmp_path / "als/part-00002-c000.snappy.parquet", POOR.clear())
    write(tmp_path / "als/_temporary/0/part-00003.parquet", GOOD)
    for marker in ("_SUCCESS", ".part-00000-c000.snappy.parquet.crc", "000000_0"):
        (tmp_path / "als" / marker).touch()
    assert mrr(TRUTH, tmp_path / "als") == {"als": 0.5}


def test_markers_that_the_shell_lists_are_ignored(tmp_path):
    (tmp_path / "_SUCCESS").touch()
    assert mrr([tmp_path / "_SUCCESS", write(tmp_path / "000000_0", TRUTH)], POOR) == {"model": 0.5}


def test_an_empty_part_adds_no_model(tmp_path):
    write(tmp_path / "part-0.csv", named(GOOD, "als"))
    (tmp_path / "part-1.csv").touch()
    assert mrr(TRUTH, tmp_path) == {"als": 1}


def test_a_model_without_rows_has_empty_lists_and_a_warning(tmp_path):
    write(tmp_path / "model=als/0.parquet", GOOD)
    write(tmp_path / "model=empty/0.parquet", GOOD.clear())
    (tmp_path / "model=failed").mkdir()
    results = evaljob.evaluate(TRUTH, tmp_path, ["mrr"])
    assert means(results) == {"als": 1, "empty": 0, "failed": 0}
    assert results.audit.filter(rule="empty_model", level="warning")["model"].to_list() == ["empty", "failed"]


def test_a_delta_table_is_refused(tmp_path):
    write(tmp_path / "0.parquet", GOOD)
    (tmp_path / "_delta_log").mkdir()
    assert "Delta table" in refusal(TRUTH, tmp_path)


def test_a_folder_as_pandas_writes_it(tmp_path):
    lists = pl.concat([named(GOOD, "als"), named(POOR, "bpr")]).to_pandas()
    lists = lists.astype({"item_id": str}).astype({"item_id": "category", "rank": float})
    lists.set_index("user_id").to_parquet(tmp_path / "recs", partition_cols=["model"])
    pd.DataFrame({"user_id": [1.0, 2.0], "item_id": [10, 20]}, index=[5, 3]).to_parquet(tmp_path / "truth.parquet")
    assert mrr(tmp_path / "truth.parquet", tmp_path / "recs") == {"als": 1, "bpr": 0.5}


def test_files_of_one_input_need_the_same_columns(tmp_path):
    write(tmp_path / "0.parquet", TRUTH[:1].with_columns(rating=5))
    write(tmp_path / "1.parquet", TRUTH[1:])
    assert "1.parquet has no column 'rating'" in refusal(tmp_path, GOOD)


@pytest.mark.parametrize("size", [0, 3, 200, -1])
def test_a_cut_off_file_is_refused_by_name(tmp_path, size):
    path = tmp_path / "als.parquet"
    write(path, GOOD)
    path.write_bytes(path.read_bytes()[:size])
    assert f"Cannot read {path}" in refusal(TRUTH, path)


@pytest.mark.parametrize(
    "column",
    [
        pl.Series("items", [[11, 10], [21, 20], [], None]),
        pl.Series("item_id", [["11", "10"], ["21", "20"], [], []]),
        pl.Series("recs", [[11, 10], [21, 20], [1, 2], [1, 2]], pl.Array(pl.Int32, 2)),
        pl.Series(
            "recommendations", [[{"movieId": top + at, "rating": at} for at in (1, 0)] for top in (10, 20, 1, 1)]
        ),
    ],
    ids=["list", "text", "array", "structs"],
)
@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_a_list_column_is_best_first(tmp_path, column, suffix):
    lists = pl.DataFrame({"user_id": [1, 2, 3, 4]}).with_columns(column)
    assert mrr(TRUTH, write(tmp_path / f"als.{suffix}", lists)) == {"als": 0.5}


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ([10, None], "column 'items' is null in 1 row"),
        ([[10]], "column 'items' holds values of type List"),
        ([{"sku": 10}], "have no field item_id"),
        ({"item_id": 10}, "column 'items' is Struct"),
        ("[10, 11]", "lists in Parquet or JSON Lines"),
    ],
)
def test_odd_list_columns_are_refused(items, message):
    assert message in refusal(TRUTH, pl.DataFrame({"user_id": [1], "items": [items]}))


ORDERS = {
    "ranks": (POOR, 0.5),
    "ranks from zero": (POOR.with_columns(pl.col("rank") - 1), 0.5),
    "ranks with gaps": (POOR.with_columns(pl.col("rank") * 2), 0.25),
    "ranks over scores": (POOR.with_columns(score="rank"), 0.5),
    "scores": (scored(POOR), 0.5),
    "tied scores": (scored(POOR).with_columns(score=1), 0.75),
    "best first": (scored(GOOD), 1),
}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("shape", ["lists", "plural arrays", "structs"])
@pytest.mark.parametrize("suffix", ["parquet", "jsonl", None])
def test_ranks_and_scores_order_a_list_column_as_they_do_rows(tmp_path, order, shape, suffix):
    rows, expected = ORDERS[order]
    values = pl.exclude("user_id", "model")
    column = pl.struct(values).alias("recs") if shape == "structs" else values
    lists = named(rows, "als").group_by("user_id", "model").agg(column)
    if shape == "plural arrays":
        lists = lists.select("user_id", "model", values.list.to_array(2).name.suffix("s"))
    assert mrr(TRUTH, write(tmp_path / f"0.{suffix}", lists) if suffix else lists) == {"als": expected}


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"items": [[10, 11]], "score": [[0.5]]}, "'score' is not as long as 'items'"),
        ({"items": [[10, 11]], "rank": [[1, 1]]}, "'rank' repeats"),
        ({"items": [[{"item_id": 10, "rank": -1}]]}, "'items.rank' is negative"),
    ],
)
def test_bad_orders_of_a_list_column_are_refused(columns, message):
    assert message in refusal(TRUTH, pl.DataFrame({"user_id": [1], **columns}))


def test_models_may_have_ranks_scores_or_lists(tmp_path):
    write(tmp_path / "0.parquet", pl.concat([named(GOOD, "a"), named(POOR.with_columns(pl.col("rank") - 1), "c")]))
    write(tmp_path / "1.parquet", pl.concat([named(scored(POOR), "b"), named(scored(GOOD), "d")]))
    write(tmp_path / "2.parquet", named(GOOD.group_by("user_id").agg(items="item_id"), "e"))
    assert mrr(TRUTH, tmp_path) == {"a": 1, "b": 0.5, "c": 0.5, "d": 1, "e": 1}


def test_one_model_with_ranks_and_scores_is_refused(tmp_path):
    ranks, scores = write(tmp_path / "a/0.parquet", GOOD[:2]), write(tmp_path / "a/1.parquet", scored(GOOD[2:]))
    assert f"'a' has ranks in {ranks}, but only scores in {scores}" in refusal(TRUTH, tmp_path / "a")


def test_ranks_from_zero_are_found_in_padded_text():
    assert mrr(TRUTH, POOR.with_columns(rank=pl.format(" {}", pl.col("rank") - 1))) == {"model": 0.5}


def test_rank_wins_over_score():
    assert mrr(TRUTH, POOR.with_columns(score="rank")) == {"model": 0.5}


def test_a_single_precision_rating_reaches_the_threshold_that_it_was_written_as():
    truth = TRUTH.with_columns(rating=pl.Series([0.7, 0.69], dtype=pl.Float32))
    assert evaljob.evaluate(truth, GOOD, ["mrr"], threshold=0.7).per_user["user_id"].to_list() == [1]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl"])
def test_gzipped_text(tmp_path, suffix):
    plain = tmp_path / f"plain.{suffix}"
    write(plain, scored(POOR))
    (tmp_path / f"als.{suffix}.gz").write_bytes(gzip.compress(plain.read_bytes()))
    assert mrr(TRUTH, tmp_path / f"als.{suffix}.gz") == {"als": 0.5}


def test_a_trec_run_is_ordered_by_score(tmp_path):
    (tmp_path / "qrels").write_text("q1 0 d1 1\nq1 0 d2 0\n")
    (tmp_path / "bm25.run").write_text("q1 Q0 d1 1 0.5 tag\nq1 Q0 d2 2 0.9 tag\n")
    truth, run = ({"path": tmp_path / name, "format": "trec"} for name in ("qrels", "bm25.run"))
    assert mrr(truth, run) == {"bm25": 0.5}


@pytest.mark.parametrize(("name", "separator"), [("u.data", "\t"), ("ratings.dat", "::")])
def test_movielens_files_need_no_names(tmp_path, name, separator):
    (tmp_path / name).write_text("1 10 2 881250949\n1 11 5 881250950\n".replace(" ", separator))
    assert mrr(tmp_path / name, GOOD, threshold=4) == {"model": 0.5}


def test_text_is_parsed_once_however_many_shards(tmp_path, monkeypatch):
    parsed, parse = [], text.to_parquet
    monkeypatch.setattr(text, "to_parquet", lambda file, *rest: (parsed.append(file.path), parse(file, *rest)))
    truth, lists = many_users()
    path = write(tmp_path / "als.csv", lists)
    results = evaljob.evaluate(truth, path, ["mrr"], cluster=SHARDED)
    assert results.manifest["shards"]["count"] > 2
    assert (means(results), parsed) == ({"als": 0.5}, [path])


def rerated(folder, suffix, earlier, later):
    """User 1 liked item 10, and then no longer did."""
    rows = {"user_id": 1, "item_id": [10, 11]}
    write(folder / f"0.{suffix}", pl.DataFrame({**rows, "rating": [5, 5], "timestamp": [earlier] * 2}))
    write(folder / f"1.{suffix}", pl.DataFrame({**rows, "rating": [1, 5], "timestamp": [later] * 2}))
    return folder


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        (1_600_000_000, dt.datetime(2024, 1, 1)),
        (1_600_000_000_000, dt.datetime(2024, 1, 1)),
        (dt.date(2020, 1, 1), 20240101),
        (dt.date(2024, 1, 1), dt.datetime(2024, 1, 1, 5, tzinfo=dt.UTC)),
        (999, 1000.5),
        (1_600_000_000_000, 1_700_000_000),
    ],
)
def test_the_latest_rating_wins_across_kinds_of_timestamps(tmp_path, suffix, earlier, later):
    truth = evaljob.Truth(rerated(tmp_path, suffix, earlier, later), repeats="latest")
    assert mrr(truth, GOOD, threshold=4) == {"model": 0.5}


def test_counters_beside_dates_are_refused(tmp_path):
    truth = evaljob.Truth(rerated(tmp_path, "parquet", dt.date(2020, 1, 1), 17), repeats="latest")
    message = refusal(truth, GOOD, threshold=4)
    assert "column 'timestamp' is not a date in 2 rows, such as '17'" in message


def test_a_text_file_of_plain_integers_meets_one_with_leading_zeros(tmp_path):
    (tmp_path / "truth.csv").write_text("user_id,item_id\n1,7\n2,8\n")
    (tmp_path / "recs.csv").write_text("user_id,item_id,rank\n1,007,1\n1,7,2\n2,8,1\n")
    found = evaljob.evaluate(tmp_path / "truth.csv", tmp_path / "recs.csv", ["mrr"]).per_user
    assert found.select("user_id", "mrr").sort("user_id").rows() == [("1", 0.5), ("2", 1.0)]


@pytest.mark.parametrize("layout", ["sorted", "shuffled"])
def test_two_rows_of_scored_items_are_several_lists(tmp_path, layout):
    truth, lists = many_users()
    rows = scored(lists).group_by("user_id").agg("item_id", "score")
    beside = {"rows": scored(lists), "lists": lay_out(tmp_path / "once", rows, layout)}
    assert mrr(truth, beside, cluster=SHARDED) == {"rows": 0.5, "lists": 0.5}
    stale = rows.filter(user_id=7).with_columns(pl.col("item_id") + 1000)
    twice = lay_out(tmp_path / "twice", pl.concat([rows, stale]), layout)
    assert "several rows of items for at least 1 user, such as 7" in refusal(truth, twice, cluster=SHARDED)


def test_a_part_with_only_empty_lists_has_no_order_of_its_own(tmp_path):
    (tmp_path / "part-0.jsonl").write_text('{"user_id": 1, "recs": [{"item_id": 10, "score": 1}]}')
    (tmp_path / "part-1.jsonl").write_text('{"user_id": 2, "recs": []}')
    assert mrr(TRUTH, {"als": str(tmp_path)}) == {"als": 0.5}
