"""`where` keeps the same rows whether a column is typed, is text, or is a key in the path."""

import datetime as dt

import polars as pl
import pytest
from inputs.samples import GOOD, POOR, TRUTH, mrr, named, refusal, write

import evaljob

EVENTS = pl.DataFrame(
    {
        "user_id": [1, 2, 3],
        "item_id": 10,
        "event": ["rated", "seen", "rated"],
        "hour": [9, 10, 11],
        "price": [0.5, 2, 10],
        "code": ["007", "7", "8"],
        "day": [dt.date(2026, 2, 28), dt.date(2026, 3, 1), dt.date(2026, 3, 2)],
    }
)
LISTS = pl.DataFrame({"user_id": [1, 2, 3], "item_id": 10, "rank": 1})


def kept(path, where):
    results = evaljob.evaluate({"path": path, "where": where}, LISTS, ["mrr"], date="2026-03-02")
    return sorted(results.per_user["user_id"].cast(pl.Int64))


@pytest.fixture(scope="module", params=["parquet", "csv", "keys", "keys and columns"])
def events(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("events")
    if "keys" not in request.param:
        return write(folder / f"events.{request.param}", EVENTS)
    keys = EVENTS.columns[2:] if request.param == "keys" else ["day", "hour"]
    for values, rows in EVENTS.group_by(keys):
        path = "/".join(f"{key}={value}" for key, value in zip(keys, values, strict=True))
        write(folder / path / "0.parquet", rows.drop(keys))
    return folder


@pytest.mark.parametrize(
    ("where", "users"),
    [
        ("hour > 9 AND Event = 'rated'", [3]),
        ("price > 1.5 OR hour IN (8, 12)", [2, 3]),
        ("code = '007'", [1]),
        ("code || 'x' = '007x'", [1]),
        ("day BETWEEN '{date-2}' AND '{date-1}' AND price < 3 AND hour >= 10", [2]),
        ("day IN ('2026-02-28', '{date}')", [1, 3]),
    ],
)
def test_where_keeps_the_same_rows_however_they_are_stored(events, where, users):
    assert kept(events, where) == users


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize(
    "time",
    [
        pl.col("day").dt.epoch("s"),
        pl.col("day").dt.epoch("ms"),
        pl.col("day").dt.strftime("%Y%m%d").cast(pl.Int32),
        pl.col("day").dt.strftime("%d.%m.%Y"),
        pl.col("day").cast(pl.Datetime).dt.replace_time_zone("UTC").dt.convert_time_zone("America/Lima"),
    ],
    ids=["seconds", "milliseconds", "20260301", "dotted", "zoned"],
)
def test_a_date_is_compared_on_the_calendar(tmp_path, time, suffix):
    path = write(tmp_path / f"events.{suffix}", EVENTS.with_columns(time=time))
    assert kept(path, "time >= '{date-1}' AND hour < 11") == [2]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("evnt = 'rated'", "Did you mean 'event'?"),
        ('event = "rated"', "Text takes 'single quotes'"),
        ("event = = 1", "as SQL"),
        ("event > 3", "'event' holds text such as 'rated', 'seen'"),
        ("hour >= '{date}'", "column 'hour' is not a date in 3 rows"),
        ("price > AVG(price)", "looks at other rows"),
        ("CAST(event AS INT) > 0", "`where` fails"),
        ("day = '{date-2..date}'", "takes no range"),
        ("hour > 99", "`where`"),
    ],
)
def test_a_bad_filter_is_refused(tmp_path, where, message):
    assert message in refusal({"path": write(tmp_path / "events.csv", EVENTS), "where": where}, LISTS)


def test_a_model_that_where_leaves_out_is_not_evaluated(tmp_path):
    write(tmp_path / "keys/model=als/0.parquet", GOOD)
    write(tmp_path / "keys/model=bpr/0.parquet", POOR)
    (tmp_path / "keys/model=failed").mkdir()
    write(tmp_path / "columns/0.parquet", named(GOOD, "als"))
    write(tmp_path / "columns/1.parquet", named(POOR, "bpr"))
    assert mrr(TRUTH, {"path": tmp_path / "keys", "where": "model = 'als'"}) == {"als": 1}
    assert mrr(TRUTH, {"path": tmp_path / "columns", "where": "model = 'als'"}) == {"als": 1}


def test_where_uses_the_files_own_column_names():
    truth = pl.DataFrame({"visitor": [1, 2], "sku": [10, 21]})
    columns = {"user_id": "visitor", "item_id": "sku"}
    assert mrr(evaljob.Truth(truth, columns=columns), GOOD) == {"model": 0.75}
    assert mrr(evaljob.Truth(truth, columns=columns, where="visitor = 2"), GOOD) == {"model": 0.5}
