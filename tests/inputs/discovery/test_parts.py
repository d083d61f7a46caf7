"""Which files are parts of one model, and which are models of their own."""

import re

import duckdb
import polars as pl
import pytest
from inputs.samples import GOOD, POOR, TRUTH, many_users, means, mrr, named, refusal, scored, write

import evaljob

UUID = "01b2c3d4-0000-1a2b-0000-00123456789a"


def hints(message):
    return re.findall(r'path = "([^"]+)"', message)


@pytest.mark.parametrize("path", ["r/als", "r/als/*", "r/*", "r/*/*", "shell"])
@pytest.mark.parametrize(
    "name",
    [
        f"part-0000{{}}-{UUID}-c000.snappy.parquet",  # Spark
        "00000{}_0",  # Hive
        "000{}_part_00.parquet",  # Redshift
        f"data_{UUID}_0_{{}}_0.snappy.parquet",  # Snowflake
        "data_0_{}_0.snappy.parquet",
        "00000000000{}.parquet",  # BigQuery
        "als-00000000000{}.parquet",
        "als-0000{}-of-00002.parquet",  # Beam
        "data_{}.parquet",  # DuckDB
        "part.{}.parquet",  # Dask
        "{}f3a9c0e5b7d4e2f8a1b6c3d9e0f7a2b-0.parquet",  # pandas
        "{}.parquet",
    ],
)
def test_the_parts_of_usual_writers_are_one_model(tmp_path, name, path):
    files = [write(tmp_path / "r/als" / name.format(at), scored(POOR)[at::2]) for at in range(2)]
    results = evaljob.evaluate(TRUTH, files if path == "shell" else tmp_path / path, ["mrr"])
    assert means(results) == {"als": 0.5}
    assert results.audit.filter(level="warning", rule="merged_files").is_empty()


@pytest.mark.parametrize("keys", ["model", "model, bucket", "bucket, model"])
def test_duckdbs_partitions(tmp_path, keys):
    lists = pl.concat([named(scored(GOOD), "als"), named(scored(POOR), "bpr")]).with_columns(
        bucket=pl.col("item_id") % 2
    )
    duckdb.connect().register("lists", lists).sql(
        f"COPY lists TO '{tmp_path}/r' (FORMAT parquet, PARTITION_BY ({keys}))"
    )
    assert mrr(TRUTH, tmp_path / "r") == {"als": 1, "bpr": 0.5}


@pytest.mark.parametrize("form", [scored, lambda lists: lists])
@pytest.mark.parametrize(
    ("good", "poor", "path"),
    [
        ("recs/als/part-0.parquet", "recs/bpr/part-0.parquet", "recs"),
        ("recs/als.parquet", "recs/bpr.parquet", "recs"),
        ("recs/als_32.parquet", "recs/als_64.parquet", "recs"),
        ("recs/als_1.parquet", "recs/als_2.parquet", "recs"),
        ("recs/v1/part-0.parquet", "recs/v2/part-0.parquet", "recs"),
        ("model=v2/als.parquet", "model=v2/bpr.parquet", "model=v2/*"),
        ("recs/2026-03-01/als.parquet", "recs/2026-03-01/bpr.parquet", "recs/{date}"),
    ],
)
def test_models_are_not_merged(tmp_path, good, poor, path, form):
    write(tmp_path / good, form(GOOD))
    write(tmp_path / poor, form(POOR))
    each, one = hints(refusal(TRUTH, tmp_path / path, date="2026-03-01"))
    assert ("{date}" in each) == ("{date}" in one) == ("{date}" in path)
    assert sorted(mrr(TRUTH, each, date="2026-03-01").values()) == [0.5, 1]
    write(tmp_path / good, form(POOR)[::2])
    write(tmp_path / poor, form(POOR)[1::2])
    assert list(mrr(TRUTH, one, date="2026-03-01").values()) == [0.5]


@pytest.mark.parametrize(
    "name", ["lr=0.{}/part-0.parquet", "run_{}/x.parquet", "batch_{}.parquet", "part-0-{}a.parquet"]
)
def test_partitions_and_writes_that_score_the_same_items_are_refused(tmp_path, name):
    write(tmp_path / "r" / name.format(1), scored(GOOD))
    write(tmp_path / "r" / name.format(2), scored(POOR))
    each, _ = hints(refusal(TRUTH, tmp_path / "r"))
    assert sorted(mrr(TRUTH, each).values()) == [0.5, 1]


def test_named_files_that_divide_the_users_are_one_model_with_a_warning(tmp_path):
    write(tmp_path / "als/north.parquet", POOR[:2])
    write(tmp_path / "als/south.parquet", POOR[2:])
    results = evaljob.evaluate(TRUTH, tmp_path / "als", ["mrr"])
    assert means(results) == {"als": 0.5}
    _, one = hints(results.audit.filter(rule="merged_files", level="warning")["message"].item())
    results = evaljob.evaluate(TRUTH, one, ["mrr"])
    assert (means(results), results.audit.filter(rule="merged_files").height) == ({"als": 0.5}, 0)


@pytest.mark.parametrize(
    ("name", "path", "models"),
    [
        ("r/als/{part}.parquet", "r/als/*", ["als"]),
        ("r/{model}/x{part}.parquet", "r/als/*.parquet", ["als"]),
        ("r/{model}_{number}.parquet", "r/*", ["als", "bpr"]),
        ("r/{model}-{part}.parquet", "r/*.parquet", ["als", "bpr"]),
        ("r/als/{part}/date=2026-03-01/0.parquet", "r/als/*/date={date}", ["als"]),
    ],
)
def test_models_are_not_split(tmp_path, name, path, models):
    truth, lists = many_users()
    for model in models:
        for number, part in enumerate(("north", "south")):
            rows = lists.filter(pl.col("user_id") % 2 == number)
            write(tmp_path / name.format(model=model, part=part, number=number), rows)
    one, each = hints(refusal(truth, tmp_path / path, date="2026-03-01"))
    assert mrr(truth, one, date="2026-03-01") == dict.fromkeys(models, 0.5)
    assert list(mrr(truth, each, date="2026-03-01").values()) == [0.25] * 2 * len(models)


def test_models_with_other_types_of_ids_share_their_users(tmp_path):
    write(tmp_path / "als.parquet", GOOD.cast({"user_id": pl.Float64}))
    write(tmp_path / "bpr.parquet", POOR.cast({"user_id": pl.String}).cast({"user_id": pl.Categorical}))
    assert mrr(TRUTH, tmp_path / "*") == {"als": 1, "bpr": 0.5}


def test_folders_above_the_given_path_name_nothing(tmp_path, monkeypatch):
    write(tmp_path / "model=old/fold=3/als.parquet", GOOD)
    write(tmp_path / "model=old/fold=3/bpr.parquet", POOR)
    monkeypatch.chdir(tmp_path / "model=old/fold=3")
    assert mrr(TRUTH, "*.parquet") == {"als": 1, "bpr": 0.5}
    write(tmp_path / "model=old/fold=3/r/als.parquet", GOOD)
    write(tmp_path / "model=old/fold=3/r/bpr.parquet", POOR)
    assert mrr(TRUTH, hints(refusal(TRUTH, "r"))[0]) == {"als": 1, "bpr": 0.5}


def test_only_inputs_with_models_take_the_placeholder(tmp_path):
    write(tmp_path / "t.parquet", TRUTH)
    assert "Write * there" in refusal(tmp_path / "{model}.parquet", GOOD)
    assert mrr(tmp_path / "*.parquet", GOOD) == {"model": 1}


def test_numbered_files_that_divide_each_list_are_not_two_models(tmp_path):
    for rank in (1, 2):
        write(tmp_path / f"als_{rank}.parquet", POOR.filter(rank=rank))
    one, _ = hints(refusal(TRUTH, tmp_path / "*"))
    assert mrr(TRUTH, one) == {"als": 0.5}


def test_a_model_with_few_users_or_none_is_no_part_of_another(tmp_path):
    lists = pl.DataFrame({"user_id": range(50_000), "item_id": 10, "rank": 1})
    write(tmp_path / "als.parquet", lists)
    write(tmp_path / "bpr.parquet", lists[1:2].with_columns(item_id=11))
    assert mrr(TRUTH, tmp_path / "*") == {"als": 0.5, "bpr": 0}
    assert mrr(TRUTH, {"path": tmp_path / "*", "where": "item_id = 10"})["als"] == 0.5


@pytest.mark.parametrize("key", ["lr", "batch_size", "dt"])
def test_folders_that_score_the_same_users_are_refused_even_without_a_common_item(tmp_path, key):
    write(tmp_path / f"r/{key}=1/p.parquet", scored(GOOD))
    write(tmp_path / f"r/{key}=2/p.parquet", scored(GOOD).with_columns(pl.col("item_id") + 100, pl.col("score") + 1))
    each, one = hints(refusal(TRUTH, tmp_path / "r"))
    assert sorted(mrr(TRUTH, each).values()) == [0, 1]
    assert mrr(TRUTH, one) == {"r": pytest.approx(1 / 3)}


def test_a_folder_named_rank_may_be_a_setting(tmp_path):
    write(tmp_path / "als/rank=10/p.parquet", scored(POOR))
    assert 'columns = { rank = "" }' in refusal(TRUTH, tmp_path / "als")
    assert mrr(TRUTH, {"path": tmp_path / "als", "columns": {"rank": ""}}) == {"als": 0.5}
