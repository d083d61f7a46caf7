"""Column names, and the values of time columns."""

import datetime as dt

import polars as pl
import pytest

from evaljob.errors import InputError
from evaljob.inputs.columns.names import is_known, match, plain
from evaljob.inputs.times import moments, sortable

WANTED = ["user_id", "item_id", "rating", "score"]
DAY = dt.date(2024, 1, 31)


def matched(available, table="truth", **given):
    return match(table, available, WANTED, given, "f.csv")


@pytest.mark.parametrize(
    ("available", "expected"),
    [
        (["User ID", "item-id", "other"], {"user_id": "User ID", "item_id": "item-id"}),
        (["userId", "movieId", "relevance"], {"user_id": "userId", "item_id": "movieId", "rating": "relevance"}),
        (["user", "User ID", "user_id"], {"user_id": "user_id"}),
        (["user", "uid", "UserID"], {"user_id": "UserID"}),
        (["id", "value", "prediction"], {}),
    ],
)
def test_names_match_exactly_then_loosely_then_by_alias(available, expected):
    assert matched(available) == expected


def test_aliases_depend_on_the_table():
    assert matched(["prediction", "label"], "recommendations") == {"score": "prediction"}


def test_given_columns_come_first_and_serve_once():
    assert matched(["user_id", "Visitor"], item_id="user_id") == {"item_id": "user_id"}
    assert matched(["user_id", "Visitor"], user_id="visitor") == {"user_id": "Visitor"}


@pytest.mark.parametrize(
    ("available", "given", "message"),
    [
        (["stars", "relevance"], {}, "could be rating: 'stars', 'relevance'.*columns ="),
        (["userId", "User ID"], {}, "could be user_id"),
        (["visitor"], {"user_id": "visitr"}, "Did you mean 'visitor'"),
        (["visitor"], {"usr_id": "visitor"}, "Did you mean 'user_id'"),
        (["visitor"], {"visitor": "user_id"}, "Our name comes first"),
        (["a"], {"user_id": "a", "item_id": "a"}, "both user_id and item_id"),
    ],
)
def test_doubtful_names_are_refused(available, given, message):
    with pytest.raises(InputError, match=f"f.csv.*{message}"):
        matched(available, **given)


def test_known_names():
    assert plain(" User_-ID") == "userid"
    assert is_known("Movie ID")
    assert not is_known("run1")


def convert(function, values, dtype=None):
    return function(pl.Series("when", values, dtype), column="when", source="f.csv")


@pytest.mark.parametrize(
    "value",
    [
        *("2024-01-31", "2024/1/31", "20240131", "31.01.2024", "31.01.24", "31/01/2024", "1/31/2024", "1/31/24"),
        *("31 Jan 2024", "Jan 31, 2024", "31-JAN-24", "Wednesday, January 31st, 2024", "2024-02-01T01:00:00+02:00"),
        *("1706659200", 20240131, 20240131.0, 1706659200, 1706659200 * 10**3, 1706659200 * 10**9),
        *(DAY, dt.datetime(2024, 1, 31, 23)),
    ],
)
def test_days(value):
    assert convert(moments, [value, None]).dt.date().to_list() == [DAY, None]


@pytest.mark.parametrize(
    "value",
    [
        *("2024-01-31T00:30:00", "2024-01-31 00:30", "2024-01-31T06:00:00+05:30", "2024-01-30T19:30:00.000-0500"),
        *("1/31/2024 12:30 AM", "Wed, 31 Jan 2024 00:30:00 GMT", "2024-01-31 00:30:00 UTC", "1706661000", 1706661000.0),
        dt.datetime(2024, 1, 31, 1, 30, tzinfo=dt.timezone(dt.timedelta(hours=1))),
    ],
)
def test_moments(value):
    result = convert(moments, [None, value])
    assert result.dtype == pl.Datetime("us")
    assert result.to_list() == [None, dt.datetime(2024, 1, 31, 0, 30)]


def test_zoned_instants_become_utc():
    berlin = pl.Series([dt.datetime(2024, 1, 31, 0, 30)]).dt.replace_time_zone("Europe/Berlin")
    assert convert(sortable, berlin).to_list() == [dt.datetime(2024, 1, 30, 23, 30)]


@pytest.mark.parametrize("dtype", [pl.Int64, pl.String])
def test_numbers_keep_their_order_in_any_chunk(dtype):
    numbers = pl.Series(
        sorted({sign * (10**power + step) for power in range(19) for step in (-1, 0, 1) for sign in (-1, 1)})
    ).cast(dtype)
    whole = convert(sortable, numbers).to_physical().to_list()
    assert whole == sorted(set(whole))
    assert whole[::7] == [convert(sortable, [number]).to_physical()[0] for number in numbers[::7]]


def test_fractions_sort_between_whole_numbers():
    text = ["1706659200", "1706659200.5", "1706659201", "1706659200000", "1706659200000.5", "1706659200001"]
    assert (convert(sortable, text).to_physical().diff().drop_nulls() > 0).all()


@pytest.mark.parametrize(
    ("function", "value", "message"),
    [
        (sortable, "01/02/2024", "'01/02/2024'.*2024-01-02 or 2024-02-01.*YYYY-MM-DD"),
        (sortable, "2024-02-30", "2024-02-30"),
        (sortable, "2024-01-31 10:00 EST", "EST"),
        (sortable, "2024-01-31 25:00", "25:00"),
        (sortable, "soon", "soon"),
        (sortable, float("inf"), "inf"),
        (sortable, True, "Boolean"),
        (moments, 45322, "45322"),
        (moments, 2024013112, "2024013112"),
    ],
)
def test_doubtful_times_are_refused(function, value, message):
    with pytest.raises(InputError, match=f"f.csv.*'when'.*{message}"):
        convert(function, ["1/31/2024", value] if isinstance(value, str) else [value])
