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
        ("day IN ('28.02.2026', '2026-03-02T01:00+01:00')", [1, 3]),
        ("'2026/03/01' <= day", [2, 3]),
        ("day >= DATE '1 Mar 2026'", [2, 3]),
        ("CAST(day AS DATE) >= '2026-03-01'::date", [2, 3]),
        ("day >= DATE '{date}' - INTERVAL '1 day'", [2, 3]),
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
@pytest.mark.parametrize(
    "where", ["time >= '{date-1}'", "DATE(time) >= '{date-1}'", "EXTRACT(month FROM time::date) = 3"]
)
def test_a_date_is_compared_on_the_calendar(tmp_path, time, suffix, where):
    path = write(tmp_path / f"events.{suffix}", EVENTS.with_columns(time=time))
    assert kept(path, f"{where} AND hour < 11") == [2]


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_word_among_dates_is_refused_until_the_filter_names_it(tmp_path, suffix):
    path = write(
        tmp_path / f"events.{suffix}", EVENTS.with_columns(day=pl.Series(["2026-02-28", "2026-03-01", "never"]))
    )
    assert "'never', which is not a date" in refusal({"path": path, "where": "day >= '2026-03-01'"}, LISTS)
    assert kept(path, "day != 'never' AND day >= '2026-03-01'") == [2]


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
        ("day >= '03/01/2026'", "'03/01/2026', which could be 2026-01-03 or 2026-03-01"),
        ("day >= '2026-02-30'", "'2026-02-30', which is not a date"),
        ("day >= '2026-03-01 00:00 CET'", "which is not a time"),
        ("day >= 2026-03-01", "Quote dates and templates: '2026-03-01'"),
        ("hour >= {date-1}", "without quotes"),
        ("hour >= 2026/03/01", "without quotes"),
        ("hour > 99", "`where`"),
    ],
)
def test_a_bad_filter_is_refused(tmp_path, where, message):
    found = refusal({"path": write(tmp_path / "events.csv", EVENTS), "where": where}, LISTS)
    assert message in found
    assert "udf" not in found


@pytest.mark.parametrize("spelling", [None, "%F %T", "%F %T+00:00", "%d.%m.%Y %H:%M", "%d.%m.%y"])
@pytest.mark.parametrize(
    "literal",
    ["2026-03-01T00:00:00Z", "2026-02-28 19:00:00-05:00", "2026/03/01", "01.03.2026", "01.03.26", "20260301"],
)
def test_a_quoted_date_is_read_in_any_spelling(tmp_path, literal, spelling):
    time = pl.col("day").cast(pl.Datetime)
    events = EVENTS.with_columns(seen=time.dt.strftime(spelling) if spelling else time)
    assert kept(write(tmp_path / f"events.{'csv' if spelling else 'parquet'}", events), f"seen >= '{literal}'") == [
        2,
        3,
    ]


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize(
    "codes",
    [
        ["1.2.30", "1.2.31", "01.2.30"],
        ["1.2.2026", "1.20.3", "2.0.0"],
        ["2024.1.15", "2024.13.0", "2024.2.1"],
        ["20260305", "20260306", "99999999"],
        ["10-11-12", "10-11-13", "10-11-14"],
    ],
)
def test_codes_that_look_like_dates_stay_text(tmp_path, codes, suffix):
    path = write(tmp_path / f"events.{suffix}", EVENTS.with_columns(code=pl.Series(codes)))
    assert kept(path, f"code = '{codes[0]}' AND day < '2026-03-05T00:00Z'") == [1]


@pytest.mark.parametrize("where", ["day LIKE '2026-03-01%'", "LEFT(day, 10) = '2026-03-01'"])
def test_text_functions_see_dates_as_text(tmp_path, where):
    assert kept(write(tmp_path / "events.csv", EVENTS), where) == [2]


def test_a_text_function_does_not_make_other_dates_text():
    events = EVENTS.with_columns(pl.col("day").cast(pl.String), seen=pl.col("day").dt.strftime("%d.%m.%Y"))
    assert kept(events, "LEFT(day, 10) <= '2026-03-01' AND seen >= '2026-03-01'") == [2]


def test_a_word_among_dates_does_not_make_them_text():
    events = EVENTS.with_columns(day=pl.Series(["28.02.2026", "01.03.2026", "never"]))
    assert "'never', which is not a date" in refusal({"path": events, "where": "day >= '2026-03-01'"}, LISTS)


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
