"""Timestamps and dates, however they are stored or spelt."""

import contextlib
import datetime as dt
import functools
import re
from typing import TypeVar

import polars as pl

from evaljob.errors import InputError, counted, examples
from evaljob.inputs.columns.names import is_text

_Text = TypeVar("_Text", pl.Series, pl.Expr)
_INSTANT = pl.Datetime("us")
_CLOCK_START = r"(?i)(?:T|,?\s+(?:at\s+)?)"
_CLOCKS = [clock + zone for clock in ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f%p", "%I:%M%p") for zone in ("", "%#z")]
_BY_ORDER = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y"), "ymd": ("%y %m %d",)}
_IN_ANY_ORDER = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y")
ORDERS = frozenset(_BY_ORDER)


def instants(values: pl.Series, *, column: str, source: str) -> pl.Series:
    """A column as UTC instants to sort by.

    Numbers keep their order, whatever they count. Beside dates, they must be days or epochs, as in `moments`.
    """
    return _convert(values, column, source, on_calendar=False)


def moments(values: pl.Series, *, column: str, source: str) -> pl.Series:
    """A column as UTC times. A number is a day such as 20240131, or an epoch in s, ms, µs or ns."""
    return _convert(values, column, source, on_calendar=True)


def moment(text: str, where: str) -> dt.datetime:
    """One date or time, in UTC."""
    time: dt.datetime | None = _spelt(pl.Series([text.strip()]), where).item()
    if time is None:
        raise InputError(f"{where} has {text!r}, which is not a time. Write it as 2024-01-31T12:00:00+01:00.")
    return time


def epochs(values: pl.Series) -> pl.Series:
    """The values that are epochs in s, ms, µs or ns, as times; null for the others."""
    numbers = values if values.dtype.is_numeric() else values.cast(pl.String).str.strip_chars()
    return numbers.cast(pl.Float64, strict=False).to_frame().select(_epoch()).to_series()


def days(values: pl.Series, *, column: str, source: str) -> pl.Series:
    """A column as days in UTC."""
    return moments(values, column=column, source=source).dt.date()


def day_part(text: _Text) -> _Text:
    """Dates without their time of day."""
    return text.str.replace(_CLOCK_START + r"\d\d?:.*", "")


@functools.lru_cache(maxsize=1 << 15)
def readings(day: str) -> dict[str, dt.date]:
    """The date that a spelling means, under each of `ORDERS` that can read it."""
    # Weekdays, the th of 4th and the ends of months' names go.
    words = re.sub(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b", "", day.lower())
    words = re.sub(r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*", r" \1 ", words)
    words = re.sub(r"[\s,./-]+", " ", re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", words)).strip()
    if re.fullmatch(r"\d\d?([/-])\d\d?\1\d+", day):
        return {order: date for order, patterns in _BY_ORDER.items() if (date := _parse(words, patterns))}
    # Everyone who writes dates with dots puts the day before the month.
    date = _parse(words, _IN_ANY_ORDER + (_BY_ORDER["dmy"] if "." in day else ()))
    return dict.fromkeys(ORDERS, date) if date else {}


def _parse(words: str, patterns: tuple[str, ...]) -> dt.date | None:
    for pattern in patterns:
        with contextlib.suppress(ValueError):
            return dt.datetime.strptime(words, pattern).date()
    return None


def _convert(values: pl.Series, column: str, source: str, *, on_calendar: bool) -> pl.Series:
    dtype, where = values.dtype, f"{source}: column {column!r}"
    from_numbers = _numbered_moments if on_calendar else _numbered_instants
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        return values.dt.convert_time_zone("UTC").dt.replace_time_zone(None).cast(_INSTANT)
    if dtype in (pl.Datetime, pl.Date, pl.Null):
        return values.cast(_INSTANT)
    if dtype.is_numeric():
        values = values.fill_nan(None) if dtype.is_float() else values
        result = from_numbers(values.cast(pl.Float64) if dtype.is_decimal() else values)
    elif is_text(dtype):
        values = values.cast(pl.String).str.strip_chars().replace("", None)
        result = from_numbers(values.cast(pl.Int64, strict=False))
        if result.null_count() > values.null_count():
            numbers = values.cast(pl.Float64, strict=False)
            spelt = _spelt(pl.select(pl.when(numbers.is_null()).then(values)).to_series(), where)
            if not on_calendar and spelt.count() and numbers.count():
                return _convert(values, column, source, on_calendar=True)
            result = pl.select(pl.coalesce(result, from_numbers(numbers), spelt)).to_series()
    else:
        raise InputError(f"{where} holds {dtype}, not dates or times. Store it as a date, a timestamp or text.")
    if len(bad := values.filter(result.is_null() & values.is_not_null())):
        raise InputError(
            f"{where} is not a {'date' if on_calendar else 'time'} in {counted(len(bad), 'row')}, such as "
            f"{examples(bad.unique(maintain_order=True))}. Write it as 2024-01-31 or 2024-01-31T12:00:00Z."
        )
    return result.alias(values.name)


def _numbered_instants(numbers: pl.Series) -> pl.Series:
    # Guessing each value's unit would put 10^11 "ms" before 10^11 − 1 "s". This map only ever rises: it
    # stretches small numbers, to keep their fractions, and shifts large ones, to keep every nanosecond.
    number = pl.first()
    whole = number.cast(pl.Int64, strict=False)
    part = (number.cast(pl.Float64) - whole).abs() if numbers.dtype.is_float() else pl.lit(0.0)
    size = whole.abs()
    micros = (
        pl.when(size < 10**10)
        .then(size * 10**6 + (part * 10**6).round().cast(pl.Int64, strict=False))
        .when(size < 10**14)
        .then(size * 10**3 + (part * 10**3).round().cast(pl.Int64, strict=False) + 10**16)
        .when(size < 8 * 10**18)
        .then(size + 11 * 10**16)
    )
    return numbers.to_frame().select(pl.when(number < 0).then(-micros).otherwise(micros).cast(_INSTANT)).to_series()


def _numbered_moments(numbers: pl.Series) -> pl.Series:
    whole = pl.first().cast(pl.Int64, strict=False)
    compact = (
        pl.when(whole.is_between(10**7, 10**8 - 1)).then(whole).cast(pl.String).str.to_date("%Y%m%d", strict=False)
    )
    return numbers.to_frame().select(pl.coalesce(compact.cast(_INSTANT), _epoch())).to_series()


def _epoch() -> pl.Expr:
    whole = pl.first().cast(pl.Int64, strict=False)
    # From 2·10^9 on, ten digits are more likely a day and an hour, as in 2024013112, than epoch seconds.
    micros = {1: pl.first().cast(pl.Float64) * 10**6, 10**3: whole * 10**3, 10**6: whole, 10**9: whole // 10**3}
    return pl.coalesce(
        pl.when((whole // unit).is_between(10**8, 2 * 10**9)).then(count).cast(pl.Int64, strict=False).cast(_INSTANT)
        for unit, count in micros.items()
    )


def _spelt(text: pl.Series, where: str) -> pl.Series:
    """Text as instants; null where it is none. A column has few distinct days, so each is read once."""
    spellings, dates = day_part(text), {}
    for day in spellings.drop_nulls().unique(maintain_order=True):
        meanings = sorted(set(readings(day).values()))
        if len(meanings) > 1:
            raise InputError(
                f"{where} has the date {day!r}, which could be {' or '.join(map(str, meanings))}. "
                'Write dates as YYYY-MM-DD, or give the input of a text file date_order = "dmy", "mdy" or "ymd".'
            )
        if not meanings:
            raise InputError(
                f"{where} has {day!r}, which is not a date. Write it as 2024-01-31 or 2024-01-31T12:00:00Z."
            )
        dates[day] = meanings[0]
    midnight = spellings.replace_strict(dates, default=None, return_dtype=pl.Date).cast(_INSTANT)
    return midnight + _since_midnight(text.str.strip_prefix(spellings))


def _since_midnight(clocks: pl.Series) -> pl.Series:
    distinct = clocks.drop_nulls().unique()
    clock = pl.first().replace("", "0:00").str.replace_all(rf"^{_CLOCK_START}|\s|UTC|GMT", "").str.replace(",", ".")
    readings = (("1970-01-01 " + clock).str.to_datetime(f"%F {one}", time_unit="us", strict=False) for one in _CLOCKS)
    micros = distinct.to_frame().select(pl.coalesce(time.dt.epoch("us") for time in readings)).to_series()
    return clocks.replace_strict(distinct, micros, default=None, return_dtype=pl.Int64).cast(pl.Duration("us"))
