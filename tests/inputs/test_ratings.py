"""What says how relevant a row is: `rating`, a column named like a label, or nothing."""

import msgspec
import polars as pl
import pytest
from inputs.samples import SHARDED, lay_out, many_users, means, mrr, refusal, rules, write

import evaljob
from evaljob import Truth
from evaljob.cli import main
from evaljob.inputs.readings import Reading

ROWS = pl.DataFrame({"user_id": [1, 1], "item_id": ["a", "b"]})
LISTS = ROWS.with_columns(rank=pl.Series([1, 2]))
FORMATS = ["parquet", "csv", "jsonl"]


def rows(**columns):
    return ROWS.hstack(pl.DataFrame(columns))


def result(metric, truth=None, **settings):
    return evaljob.evaluate(truth, None if truth is None else LISTS, [metric], **settings)


def value(metric, truth=None, **settings):
    return result(metric, truth, **settings).summary["value"].item()


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(
    ("rating", "dcg"),
    [
        ("CASE event WHEN 'purchase' THEN 5 ELSE 1 END", 5),
        ("event = 'purchase'", 1),
        ("seconds / 4.0", 2.5),
        ("Seconds", 10),
        ("liked", 1),
        ("CASE source WHEN 'app' THEN seconds END", 10),
        (2.5, 2.5),
    ],
)
def test_a_rating_is_sql_over_the_files_columns_or_a_number(tmp_path, suffix, rating, dcg):
    events = rows(event=["purchase", "view"], seconds=[10, 0], liked=[True, False], stars=[0, 9], relevance=[0, 9])
    write(tmp_path / "truth/source=app" / f"a.{suffix}", events)
    assert value("dcg@1", Truth(str(tmp_path / "truth"), rating=rating)) == dcg
    log = write(tmp_path / "log/source=app" / f"a.{suffix}", events.hstack([LISTS["rank"]]))
    assert value("dcg@1", log=Truth(str(tmp_path / "log"), rating=rating)) == dcg, log


@pytest.mark.parametrize("layout", ["sorted", "scattered"])
def test_a_rating_is_the_same_in_shards(tmp_path, layout):
    lists = many_users()[1]
    truth = Truth(lay_out(tmp_path / "truth", lists.rename({"rank": "n"}), layout), rating="n = 2")
    assert mrr(truth, lists, cluster=SHARDED) == {"model": 0.5}


@pytest.mark.parametrize("settings", [{"metric": "mrr", "threshold": 0.7}, {"metric": "mrr(threshold=0.7)"}])
def test_a_float32_reaches_its_threshold(settings):
    assert value(truth=Truth(rows(x=pl.Series([0.7, 1], dtype=pl.Float32)), rating="COALESCE(x, 0)"), **settings) == 1


def test_a_null_rating_is_refused_with_its_rows():
    truth = Truth(rows(event=["buy", "view"]), rating="CASE event WHEN 'buy' THEN 1 END")
    assert "is null in 1 row, such as {'user_id': 1, 'item_id': 'b'" in refusal(truth, LISTS)


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("name", ["score", "clicked", "rating:float", "is_click", "Label", "wasPurchased"])
def test_a_column_named_like_a_label_is_the_rating(tmp_path, suffix, name):
    truth = rows(**{name: [0, 1]}, price=[5.0, 0.0])
    assert value("precision@1", write(tmp_path / f"truth.{suffix}", truth)) == 0
    if name != "score":
        assert value("mrr", log=write(tmp_path / f"log.{suffix}", truth.hstack([LISTS["rank"]]))) == 0.5


def test_a_rating_wins_over_a_label_and_says_so():
    found = result("mrr", rows(rating=[0, 1], clicked=[1, 0]))
    assert means(found) == {"model": 0.5}
    assert "'clicked'" in rules(found)["unused_label"]


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("grades", [[0, 3], [False, True], [-1.0, 1.0]])
def test_the_only_other_number_is_refused_if_it_holds_zeros(tmp_path, suffix, grades):
    truth = rows(engaged=grades, title=["x", "y"], timestamp=[0, 1], shop_id=[0, 1])
    path = write(tmp_path / f"truth.{suffix}", truth)
    assert "'engaged' is 0 or less" in refusal(path, LISTS)
    assert [value("mrr", Truth(path, rating=rating)) for rating in ("engaged", 1)] == [0.5, 1]


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("others", [{"price": [9.5, 3]}, {"price": [0, 3], "tax": [0, 1]}, {"price": ["0", "free"]}])
def test_otherwise_every_row_counts_and_the_audit_says_so(tmp_path, suffix, others):
    found = result("mrr", write(tmp_path / f"truth.{suffix}", rows(**others)))
    assert means(found) == {"model": 1}
    assert "'price'" in rules(found)["every_row_counts"]


def test_times_row_numbers_and_filtered_columns_raise_no_doubt(tmp_path):
    rows(time=[0, 1], is_bot=[0, 0]).to_pandas().to_csv(tmp_path / "truth.csv")
    assert result("mrr", Truth(str(tmp_path / "truth.csv"), where="is_bot = 0")).audit.is_empty()


def test_the_latest_of_a_log_needs_its_time():
    log = rows(item=["a", "a"], rating=[1, 0], rank=[1, 2], time=[1, 2]).drop("item_id")
    assert [value("mrr", log=Truth(log, repeats=repeats)) for repeats in ("max", "latest")] == [1, 0]
    with pytest.raises(evaljob.InputError, match="no column timestamp"):
        value("mrr", log=Truth(log.drop("time"), repeats="latest"))


def test_a_metrics_threshold_needs_a_rating():
    with pytest.raises(evaljob.InputError, match="no column rating"):
        value("mrr(threshold=2)", ROWS)


@pytest.mark.parametrize(
    ("key", "settings"),
    [
        ("columns.timestamp", {"truth": Truth(rows(t=[1, 2]), columns={"timestamp": "t"})}),
        ("columns.rating", {"truth": Truth(rows(x=[1, 2]), columns={"rating": "x"}, rating=1)}),
        ("repeats", {"truth": Truth(ROWS, repeats="max")}),
        ("separator", {"truth": Truth(ROWS, separator=";")}),
        ("names", {"truth": Truth(ROWS, names=["a", "b"])}),
        ("format", {"truth": Truth(ROWS, format="csv")}),
        ("rating", {"truth": ROWS, "train": {"path": ROWS, "rating": 1}}),
        ("shares", {"truth": ROWS, "statistics": {"shares": {"model": 1}}}),
        ("address", {"truth": ROWS, "cluster": {"address": "tcp://127.0.0.1:1"}}),
    ],
)
def test_a_key_without_effect_is_named(key, settings):
    assert rules(result("mrr", **settings))["key_without_effect"].startswith(f"`{key}`")


def test_check_and_the_manifest_say_how_each_input_was_read(tmp_path, capsys):
    for day in (1, 2, 3):
        write(
            tmp_path / f"2026-01-0{day}.csv",
            rows(event=["view", "buy"], bot=[0, 0], price=[1, 2]).rename({"user_id": "uid"}),
        )
    write(tmp_path / "als.parquet", LISTS)
    (tmp_path / "job.toml").write_text(
        """metrics = ["mrr"]
        recommendations.path = "als.parquet"
        truth = { path = "{date-3..date-1}.csv", where = "bot = 0", rating = "event = 'buy'", threshold = 1 }"""
    )
    stored = evaljob.run(tmp_path / "job.toml", date="2026-01-04").manifest["readings"]
    lines = msgspec.convert(stored, list[Reading])[0].lines()
    assert lines == [
        ("Columns", "user_id from uid, item_id, rating from event = 'buy'"),
        ("Relevant", "rating >= 1"),
        ("Where", "bot = 0"),
        ("Dates", "3 days, 2026-01-01 to 2026-01-03"),
        ("Unused", "price"),
    ]
    assert main(["check", str(tmp_path / "job.toml"), "--date", "2026-01-04"]) == 0
    printed = capsys.readouterr().out
    assert all(text in printed for _, text in lines)
