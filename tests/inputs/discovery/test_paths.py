"""Which files a path stands for, and what it says of their model, date and fold."""

import polars as pl
import pytest
from inputs.samples import GOOD, POOR, TRUTH, mrr, named, refusal, scored, write

import evaljob

BOTH = {"als": 1, "bpr": 0.5}


@pytest.mark.parametrize(
    ("good", "poor", "paths"),
    [
        ("als.parquet", "bpr.csv", ["als.parquet", "bpr.csv"]),
        ("r/als.snappy.parquet", "r/bpr.jsonl", ["r/*"]),
        ("r/als.parquet", "r/bpr.parquet", ["r/[ab][lp][sr].parquet"]),
        ("als/part-0.parquet", "bpr/part-0.parquet", ["als", "bpr/"]),
        ("als/part-0.parquet", "bpr/00000.parquet", ["als/part-0.parquet", "bpr/*.parquet"]),
        ("r/als/top.parquet", "r/bpr/top.parquet", ["r/*/top.parquet"]),
        ("r/als/x/top.parquet", "r/bpr/top.parquet", ["r/**/top.parquet"]),
        ("r/als.parquet", "r/bpr/part-0.parquet", ["r/**/*.parquet"]),
        ("r/model=als/0.parquet", "r/model=bpr/0.parquet", ["r"]),
        ("r/Model=als/0.parquet", "r/algo=bpr/0.parquet", ["r/*/*.parquet"]),
        ("r/model=als.parquet", "r/model=bpr.parquet", ["r/*"]),
        ("als.parquet", "bpr.parquet", ["als.parquet", "*.parquet"]),
        ("als_2026-03-01.csv", "bpr_2026-03-01.csv", ["als_{date-1}.csv", "bpr_{date-1}.csv"]),
        ("als_2026-03-01.csv", "bpr_2026-03-01.csv", ["*_{date-1}.csv"]),
        ("als/date=2026-03-03/0.parquet", "bpr/date=2026-03-03/0.parquet", ["*/date={date+1}"]),
        ("r/top_als_v1.csv", "r/top_bpr_v1.csv", ["r/top_{model}_v1.csv"]),
        ("r/a/als/top.csv", "r/a/bpr/top.csv", ["r/*/{model}/*.csv"]),
        ("r/als_old.csv", "r/bpr_new.csv", ["r/{model:als|bpr}*"]),
        ("[old]/als.parquet", "[old]/bpr.parquet", ["[old]/*"]),
    ],
)
def test_models_are_named_by_their_paths(tmp_path, good, poor, paths):
    write(tmp_path / good, scored(GOOD))
    write(tmp_path / poor, scored(POOR))
    assert mrr(TRUTH, [f"{tmp_path}/{path}" for path in paths], date="2026-03-02") == BOTH


@pytest.mark.parametrize(
    ("good", "poor"), [("lr=0.1", "lr=0.01"), ("0", "10"), ("data2vec", "data3vec"), ("batch_32", "batch_64")]
)
def test_files_named_after_settings_stay_apart(tmp_path, good, poor):
    paths = [write(tmp_path / f"{good}.parquet", scored(GOOD)), write(tmp_path / f"{poor}.parquet", scored(POOR))]
    assert mrr(TRUTH, paths) == {good: 1, poor: 0.5}


def test_keys_stay_text_and_are_unescaped(tmp_path):
    write(tmp_path / "model=007/0.parquet", GOOD)
    write(tmp_path / "model=a%2Fb%20c/0.parquet", POOR)
    assert mrr(TRUTH, tmp_path) == {"007": 1, "a/b c": 0.5}


def test_a_column_names_the_model_before_a_key_does(tmp_path):
    write(tmp_path / "model=x/0.parquet", pl.concat([named(GOOD, 7), named(POOR, 8)]))
    assert mrr(TRUTH, tmp_path) == {"7": 1, "8": 0.5}


def test_names_that_collide_are_refused(tmp_path):
    paths = [write(tmp_path / "a/top.parquet", GOOD), write(tmp_path / "b/top.parquet", POOR)]
    assert f"{paths[0]} and {paths[1]} would both be the model 'top'" in refusal(TRUTH, paths)


def test_a_day_without_rows_draws_a_warning(tmp_path):
    for part, rows in {"1/0": TRUTH, "1/1": TRUTH.clear(), "2/0": TRUTH.clear(), "3/0": TRUTH}.items():
        write(tmp_path / f"date=2026-03-0{part}.parquet", rows)
    truth = {"path": tmp_path / "date={date-3..date-1}", "where": "date < '2026-03-03'"}
    audit = evaljob.evaluate(truth, GOOD, ["mrr"], date="2026-03-04").audit.filter(rule="empty_day")
    assert audit.select("level", "message").rows() == [
        ("warning", f"{tmp_path}/date=2026-03-02 holds no rows. Check that it is complete.")
    ]


def test_the_null_partition_is_refused_unless_left_out(tmp_path):
    write(tmp_path / "model=als/0.parquet", GOOD)
    write(tmp_path / "model=__HIVE_DEFAULT_PARTITION__/0.parquet", POOR)
    assert "whose model is null" in refusal(TRUTH, tmp_path)
    assert mrr(TRUTH, {"path": tmp_path, "where": "model IS NOT NULL"}) == {"als": 1}


@pytest.mark.parametrize("path", ["absent.parquet", "*.csv", "empty"])
def test_a_path_that_matches_nothing_is_refused(tmp_path, path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "empty/_SUCCESS").touch()
    paths = [write(tmp_path / "als.parquet", GOOD), tmp_path / path]
    assert f"[recommendations] {tmp_path / path} matches no file" in refusal(TRUTH, paths)


@pytest.mark.parametrize("path", ["date={date-2..date-1}", "date={date-2..date-1}/log-{date-2..date-1}.parquet"])
def test_a_range_reads_its_days_and_refuses_a_missing_one(tmp_path, path):
    for day, rows in {"02-27": TRUTH + 1, "02-28": TRUTH[:1], "03-01": TRUTH[1:], "03-02": TRUTH + 1}.items():
        write(tmp_path / f"date=2026-{day}/log-2026-{day}.parquet", rows.with_columns(user_id=pl.col("item_id") // 10))
    assert mrr(tmp_path / path, POOR, date="2026-03-02") == {"model": 0.5}
    message = refusal(tmp_path / path, POOR, date="2026-03-04")
    assert "date=2026-03-03" in message
    assert "missing or late" in message


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("{model}/fold={fold}/0.parquet", "*"),
        ("{model}/{fold}.parquet", "*/{fold}.parquet"),
        ("{fold}/{model}.parquet", "{fold}/*.parquet"),
        ("{model}_{fold}.parquet", "*_{fold}.parquet"),
        ("{model}-fold{fold}.parquet", "*-fold{fold}.parquet"),
    ],
)
def test_the_fold_is_no_part_of_a_models_name(tmp_path, name, path):
    for fold, lists in ((1, GOOD), (2, POOR)):
        own_items = pl.col("item_id") * fold
        write(tmp_path / f"u{fold}.parquet", TRUTH.with_columns(own_items))
        write(tmp_path / "recs" / name.format(model="item_knn", fold=fold), lists.with_columns(own_items))
    summary = evaljob.evaluate(tmp_path / "u{fold}.parquet", tmp_path / "recs" / path, ["mrr"]).summary
    assert set(summary.select("segment", "model", "value").rows()) == {
        ("all", "item_knn", 0.75),
        ("fold=1", "item_knn", 1),
        ("fold=2", "item_knn", 0.5),
    }


def test_inputs_must_have_the_same_folds():
    truth = pl.concat(TRUTH.with_columns(fold=fold) for fold in (1, 2))
    assert "[recommendations] has none" in refusal(truth, GOOD)
    assert "the folds '1', '2', but [recommendations] '1'" in refusal(truth, GOOD.with_columns(fold=1))
