"""`where` keeps the same rows whether a column is typed, is text, or is a key in the path."""

import datetime as dt
import subprocess
import sys

import duckdb
import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from inputs.samples import GOOD, POOR, TRUTH, mrr, named, refusal, write

import evaljob
from evaljob.inputs.filters import compile_filter, compile_value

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
        ("(hour > 9) & (hour < 11)", [2]),
        ("(hour < 10) | ((event = 'rated') & (price > 5))", [1, 3]),
        ("((hour < 10) | (price > 5)) & (hour & 2 = 2)", [3]),
        ("event !~* '^R' AND hour // 2 <=> 5", [2]),
        ("CAST(price AS INT) = 2 OR hour / 2 = 4.5", [1, 2]),
        ("`hour` > price * 4 AND UPPER(event) ~ '^R'", [1]),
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
    assert "in 1 row, such as 'never'" in refusal({"path": path, "where": "day >= '2026-03-01'"}, LISTS)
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
        ("day >= '2026-03-01 00:00 CET'", "not a date or time"),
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
    assert "in 1 row, such as 'never'" in refusal({"path": events, "where": "day >= '2026-03-01'"}, LISTS)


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


@pytest.mark.parametrize(
    ("where", "message", "mended", "users"),
    [
        ("9 < hour < 11", "Join them with AND", "9 < hour AND hour < 11", [2]),
        ("hour = 9 = true", "chains comparisons", "(hour = 9) = true", [1]),
        ("hour > 9 price", "AND or an OR missing", "hour > 9 AND price > 2", [3]),
        ("hour > 9; hour < 11", "not one expression", "hour > 9 AND hour < 11", [2]),
        ("hour", "not true or false", "hour > 9", [2, 3]),
        ("NOT hour", "not true or false", "NOT hour > 9", [1]),
        ("hour > covar(hour, price)", "looks at other rows", "hour > 10", [3]),
        ("hour > ALL(hour)", "looks at other rows", "hour > 10", [3]),
        ("row_number() OVER () = 1", "looks at other rows", "hour = 9", [1]),
        ("hour IN (SELECT 9)", "looks at other rows", "hour IN (9)", [1]),
        ("random() < 0.5", "changes from run to run", "user_id % 2 = 0", [2]),
        ("day < current_date", "'{date}' for the run's date", "day < '{date}'", [1, 2]),
        ("day < now()", "changes from run to run", "day < '{date}'", [1, 2]),
        ("day::date + 1 > '{date}'", "INTERVAL", "day + INTERVAL '1 day' > '{date}'", [3]),
    ],
)
def test_sql_that_would_keep_the_wrong_rows_is_refused_and_its_hint_works(events, where, message, mended, users):
    assert message in refusal({"path": events, "where": where}, LISTS)
    assert kept(events, mended) == users


NUMBERS = pl.DataFrame(
    {
        "u8": pl.Series([0, 5, 200, 255, None, 1], dtype=pl.UInt8),
        "i32": pl.Series([-7, 0, 4_000_000, 2**31 - 1, 3, None], dtype=pl.Int32),
        "u64": pl.Series([3, 0, 1, 10, 7, 2], dtype=pl.UInt64),
        "f32": pl.Series([0.1, 0.5, -2.5, None, 4.1, 0], dtype=pl.Float32),
        "flag": [True, False, None, True, False, True],
        "word": ["a", "b", None, "ab", "it's", "007"],
    }
).with_row_index("row")
AS_TEXT = NUMBERS.with_columns(pl.exclude("row").cast(pl.String))
STORED = [(NUMBERS, set()), (AS_TEXT, set(AS_TEXT.columns[1:]))]
CONSTANTS = st.sampled_from(["0", "1", "10", "-7", "300", "1000", "0.1", "0.5", "4.1", "3e9"])
VALUES = st.recursive(
    st.sampled_from(["u8", "i32", "u64", "f32"]) | CONSTANTS,
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            [
                *(f"({{}} {sign} {{}})" for sign in "+-*"),
                "{} / NULLIF({}, 0)",
                "-({})",
                "ABS({})",
                "COALESCE({}, {})",
                "GREATEST({}, {})",
                "CASE WHEN flag THEN {} ELSE {} END",
                "CASE word WHEN 'a' THEN {} WHEN '007' THEN {} END",
            ]
        ),
        inner,
        inner,
    ),
    max_leaves=3,
)
CONDITIONS = st.recursive(
    st.builds("{} {} {}".format, VALUES, st.sampled_from(["<", "<=", "=", "<>", "IS DISTINCT FROM"]), VALUES)
    | st.builds("{} NOT BETWEEN {} AND {}".format, VALUES, VALUES, VALUES)
    | st.builds("{} {} ({}, {})".format, VALUES, st.sampled_from(["IN", "NOT IN"]), CONSTANTS, CONSTANTS)
    | st.builds("{} IS NOT NULL".format, VALUES)
    | st.sampled_from(["flag", "flag = false", "flag IS NOT TRUE", "word NOT LIKE 'a%'", "word = 'it''s'"])
    | st.sampled_from(["i32 % 2 = -1", "LENGTH(word) - 2 < 0", "POW(u8, 9) > 3e9", "word IN ('007', 'b')"]),
    lambda inner: st.builds(str.format, st.sampled_from(["{} AND {}", "{} OR {}", "NOT ({})"]), inner, inner),
    max_leaves=3,
)


@pytest.fixture(scope="module")
def oracle():
    """DuckDB, on the same numbers in wide types."""
    connection = duckdb.connect()
    connection.register("text", AS_TEXT.to_arrow())
    wide = "u8::HUGEINT u8, i32::HUGEINT i32, u64::HUGEINT u64, f32::DOUBLE f32, flag::BOOL flag, word, row"
    connection.execute(f"CREATE TABLE t AS SELECT {wide} FROM text")
    return lambda sql: [value for (value,) in connection.execute(f"SELECT {sql} FROM t ORDER BY row").fetchall()]


@given(CONDITIONS)
@example("u8 - 10 < 0")
@example("i32 * 1000 > 3e9")
@example("u8 / 2 = 2.5")
@example("f32 = 0.1 OR f32 * 10 = 41")
def test_where_agrees_with_duckdb(oracle, where):
    expected = [row for row, passes in enumerate(oracle(where)) if passes]
    for frame, untyped in STORED:
        found = compile_filter(where, frame.lazy(), untyped, "file").apply(frame.lazy()).collect()
        assert found.equals(frame[expected])


@given(VALUES | CONDITIONS)
def test_a_rating_agrees_with_duckdb(oracle, sql):
    for frame, untyped in STORED:
        found = frame.with_columns(rating=compile_value(sql, frame.lazy(), untyped, "file"))["rating"]
        assert found.dtype == pl.Float64
        assert found.to_list() == pytest.approx(oracle(f"({sql})::DOUBLE"))


@pytest.mark.parametrize(("frame", "untyped"), STORED)
def test_a_rating_counts_booleans_and_names_its_columns(frame, untyped):
    value = compile_value("2 * Flag + u64 / u8", frame.lazy(), untyped, "file")
    assert set(value.meta.root_names()) == {"flag", "u64", "u8"}
    assert frame.select(value).to_series().to_list() == [None, 0, None, 2 + 10 / 255, None, 4]
    with pytest.raises(evaljob.InputError, match="rating = 'word' does not fit"):
        compile_value("word", frame.lazy(), untyped, "file")


def test_plain_comparisons_reach_the_parquet_reader(tmp_path):
    rows = pl.scan_parquet(write(tmp_path / "0.parquet", NUMBERS))
    plan = compile_filter("u8 > 3 AND word IN ('a', 'b')", rows, set(), "file").apply(rows).explain()
    assert "SELECTION" in plan
    assert "FILTER" not in plan
    assert "cast" not in plan


def test_a_job_without_sql_does_not_load_its_parser():
    job = "rows = pl.DataFrame({'user': 1, 'item': 1, 'rank': 1}); evaljob.evaluate(rows.drop('rank'), rows, ['mrr'])"
    script = f"import sys, evaljob, polars as pl; {job}; assert 'sqlglot' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_each_small_file_reads_a_rating_by_its_own_types(tmp_path):
    (tmp_path / "part-0.csv").write_text("user,item,hours\n1,10,2\n")
    (tmp_path / "part-1.csv").write_text("user,item,hours\n2,20,0.5\n")
    results = evaljob.evaluate({"path": tmp_path, "rating": "COALESCE(hours, 0)"}, GOOD, ["mrr"])
    assert results.summary["n"].item() == 2
