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
INSTANT = pl.Datetime("us")
_CLOCK_START = r"(?i)(?:T|,?\s+(?:at\s+)?)"
_CLOCKS = [clock + zone for clock in ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f%p", "%I:%M%p") for zone in ("", "%#z")]
_BY_ORDER = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y"), "ymd": ("%y %m %d",)}
_IN_ANY_ORDER = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y")
_FIX = "Write it as 2024-01-31 or 2024-01-31T12:00:00+01:00."
ORDERS = frozenset(_BY_ORDER)


def sortable(values: pl.Series, *, column: str, source: str) -> pl.Series:
    """A column to sort by. Numbers stay as they are, whatever they count; beside dates, they must be `moments`."""
    if is_text(values.dtype) or values.dtype.is_numeric():
        present = without_blanks(values)
        for dtype in (pl.Int64, pl.Float64) if present.dtype == pl.String else (present.dtype,):
            numbers = present.cast(dtype, strict=False)
            if numbers.cast(pl.Float64).is_finite().sum() == present.count():
                return numbers
    return moments(values, column=column, source=source)


def moments(values: pl.Series, *, column: str, source: str) -> pl.Series:
    """A column as UTC times. A number is a day such as 20240131, or an epoch in s, ms, µs or ns."""
    dtype, where, values = values.dtype, f"{source}: column {column!r}", without_blanks(values)
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        return values.dt.convert_time_zone("UTC").dt.replace_time_zone(None).cast(INSTANT)
    if dtype in (pl.Datetime, pl.Date, pl.Null):
        return values.cast(INSTANT)
    if not is_text(dtype) and not dtype.is_numeric():
        raise InputError(f"{where} holds {dtype}, not dates or times. Store it as a date, a timestamp or text.")
    result = _numbered(values.cast(pl.Int64, strict=False) if is_text(dtype) else values)
    if is_text(dtype) and result.null_count() > values.null_count():
        numbers = values.cast(pl.Float64, strict=False)
        result = result.fill_null(_numbered(numbers)).fill_null(_spelt(values.set(numbers.is_not_null(), None), where))
    if len(bad := values.filter(result.is_null() & values.is_not_null())):
        shown = examples(bad.unique(maintain_order=True))
        raise InputError(f"{where} is not a date in {counted(len(bad), 'row')}, such as {shown}. {_FIX}")
    return result.alias(values.name)


def moment(text: str, where: str) -> dt.datetime:
    """One date or time, in UTC."""
    time: dt.datetime | None = _spelt(pl.Series([text.strip()]), where).item()
    if time is None:
        raise InputError(f"{where} has {text!r}, which is not a date or time. {_FIX}")
    return time


def epochs(values: pl.Series) -> pl.Series:
    """The values that are epochs in s, ms, µs or ns, as times; null for the others."""
    numbers = values if values.dtype.is_numeric() else values.cast(pl.String).str.strip_chars()
    return numbers.cast(pl.Float64, strict=False).to_frame().select(_epoch()).to_series()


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


def without_blanks(values: pl.Series) -> pl.Series:
    if is_text(values.dtype):
        return values.cast(pl.String).str.strip_chars().replace("", None)
    return values.cast(pl.Float64).fill_nan(None) if values.dtype.is_float() or values.dtype.is_decimal() else values


def _numbered(numbers: pl.Series) -> pl.Series:
    whole = pl.first().cast(pl.Int64, strict=False)
    compact = (
        pl.when(whole.is_between(10**7, 10**8 - 1)).then(whole).cast(pl.String).str.to_date("%Y%m%d", strict=False)
    )
    return numbers.to_frame().select(pl.coalesce(compact.cast(INSTANT), _epoch())).to_series()


def _epoch() -> pl.Expr:
    whole = pl.first().cast(pl.Int64, strict=False)
    # From 2·10^9 on, ten digits are more likely a day and an hour, as in 2024013112, than epoch seconds.
    micros = {1: pl.first().cast(pl.Float64) * 10**6, 10**3: whole * 10**3, 10**6: whole, 10**9: whole // 10**3}
    return pl.coalesce(
        pl.when((whole // unit).is_between(10**8, 2 * 10**9)).then(count).cast(pl.Int64, strict=False).cast(INSTANT)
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
                'Write dates as YYYY-MM-DD, or give a text file or frame date_order = "dmy", "mdy" or "ymd".'
            )
        dates[day] = meanings[0] if meanings else None
    midnight = spellings.replace_strict(dates, default=None, return_dtype=pl.Date).cast(INSTANT)
    return midnight + _since_midnight(text.str.strip_prefix(spellings))


def _since_midnight(clocks: pl.Series) -> pl.Series:
    distinct = clocks.drop_nulls().unique()
    clock = pl.first().replace("", "0:00").str.replace_all(rf"^{_CLOCK_START}|\s|UTC|GMT", "").str.replace(",", ".")
    readings = (("1970-01-01 " + clock).str.to_datetime(f"%F {one}", time_unit="us", strict=False) for one in _CLOCKS)
    micros = distinct.to_frame().select(pl.coalesce(time.dt.epoch("us") for time in readings)).to_series()
    return clocks.replace_strict(distinct, micros, default=None, return_dtype=pl.Int64).cast(pl.Duration("us"))
