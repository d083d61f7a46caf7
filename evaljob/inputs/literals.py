"""The dates written in a `where`. What a literal is compared with tells a date from a code such as '1.2.30'."""

import functools
import re
from collections.abc import Mapping

import polars as pl

from evaljob.errors import InputError
from evaljob.inputs import times

_QUOTED = re.compile(r"(?i)\"[^\"]*\"|(?P<type>\b(?:date|timestamp)\s*)?'(?P<text>(?:[^']|'')*)'")
_NAME = r'(\w+|"[^"]*")'
_DATE_CALL = re.compile(rf"(?i)'[^']*'|\bdate\s*\(\s*{_NAME}\s*\)")
_CAST = re.compile(rf"(?i)'[^']*'|{_NAME}(?:\s+as\s+|\s*::\s*)(?:date|timestamp)")
_THREE_NUMBERS = re.compile(r"(?<![\w.])\d+([-/.])\d+\1\d+")
_ISO_DAY = r"\d{4}-\d\d-\d\d"
# These read as dates, but are more often ids or versions: 20260305, 10-11-12, 1.2.30 and 2024.1.15.
_CODE = re.compile(r"\d+|\d\d?-\d\d?-\d\d|(?=[\d.]+$)(?!.*\.(19|20)\d\d$).*\b\d\b.*")


def unquoted(where: str) -> str:
    return _QUOTED.sub(" ", where)


def words(where: str) -> list[str]:
    """The literals that are no dates."""
    texts = (found["text"] for found in _QUOTED.finditer(where) if found["text"])
    return [text for text in texts if not times.readings(_day(text))]


def cast_to_times(where: str) -> set[str]:
    return {name.strip('"') for name in _CAST.findall(_DATE_CALL.sub(_as_cast, where)) if name}


def _as_cast(call: re.Match[str]) -> str:
    """Polars' DATE() takes only text in one spelling."""
    return f"CAST({call[1]} AS DATE)" if call[1] else call[0]


def refuse_bare_dates(where: str) -> None:
    for found in _THREE_NUMBERS.finditer(unquoted(where)):
        if times.readings(found[0]) or re.fullmatch(_ISO_DAY, found[0]):
            raise InputError(
                f"where = {where!r} has {found[0]} without quotes, which SQL takes for arithmetic. "
                f"Quote dates and templates: '{found[0]}', '{{date-1}}'."
            )


@functools.lru_cache(maxsize=64)
def parse(where: str, dates: frozenset[int] = frozenset(), blank: int | None = None) -> pl.Expr:
    """The SQL, with the literals that start at `dates` as times in UTC, and the one at `blank` as other text."""

    def written(found: re.Match[str]) -> str:
        if found.start() == blank:
            return "TIMESTAMP '1001-01-01 00:00:00'" if found["type"] else "''"
        if found.start() not in dates and not found["type"]:
            return found[0]
        time = times.moment(found["text"], f"where = {where!r}")
        return f"TIMESTAMP '{time.isoformat(' ')}'"

    try:
        return pl.sql_expr(_DATE_CALL.sub(_as_cast, _QUOTED.sub(written, where)))
    except pl.exceptions.PolarsError as error:
        raise InputError(f"Cannot read where = {where!r} as SQL: {error}") from None


@functools.lru_cache(maxsize=32)
def candidates(where: str) -> list[tuple[re.Match[str], list[str]]]:
    """The literals that could be dates, each with the columns that it is compared with."""
    quoted = [found for found in _QUOTED.finditer(where) if found["text"] and "%" not in found["text"]]
    return [
        (found, _columns_at_change(parse(where), parse(where, blank=found.start())))
        for found in quoted
        if found["type"] or _THREE_NUMBERS.match(found["text"]) or times.readings(_day(found["text"]))
    ]


def _columns_at_change(first: pl.Expr, second: pl.Expr) -> list[str]:
    for one, other in zip(first.meta.pop(), second.meta.pop(), strict=False):
        if one.meta.root_names() and not one.meta.eq(other):
            return _columns_at_change(one, other)
    return first.meta.root_names()


def with_dates(where: str, samples: Mapping[str, pl.Series]) -> tuple[list[pl.Expr], set[str]]:
    """The predicates to try in turn, and the columns that they compare with dates."""
    dated = {name for name, sample in samples.items() if holds_dates(sample)}
    countable = {name for name, sample in samples.items() if _may_be_times(sample)}
    likely, certain, compared = set(), set(), set()
    for found, names in candidates(where):
        text, day = found["text"], _day(found["text"])
        is_date = _is_date(day) and (re.fullmatch(_ISO_DAY, day) or countable.issuperset(names))
        if found["type"] or is_date or dated.intersection(names):
            likely.add(found.start())
            compared.update(names)
        # The second predicate is for text functions, as in LEFT(time, 10) = '2026-03-05'.
        if not all(_compares_as_text(text, samples[name]) for name in dated.intersection(names)):
            certain.add(found.start())
    return [parse(where, dates) for dates in dict.fromkeys(map(frozenset, (likely, certain)))], compared


def _compares_as_text(literal: str, dates: pl.Series) -> bool:
    """Whether no wrong rows can come of it: Polars refuses other text against typed times."""
    if dates.dtype != pl.String:
        return bool(re.fullmatch(rf"{_ISO_DAY}|\d+", literal))
    return bool(re.fullmatch(_ISO_DAY, literal) and dates.str.contains(f"^{_ISO_DAY}").all())


def holds_dates(sample: pl.Series) -> bool:
    if sample.dtype != pl.String:
        return sample.dtype in (pl.Date, pl.Datetime)
    return 2 * sum(map(_is_date, times.day_part(sample))) > len(sample)


def _may_be_times(sample: pl.Series) -> bool:
    if sample.dtype != pl.String:
        return sample.dtype.is_numeric()
    return all(map(times.readings, times.day_part(sample.filter(sample.cast(pl.Float64, strict=False).is_null()))))


def _day(text: str) -> str:
    return re.sub(times.CLOCK_TO_END, "", text.strip())


def _is_date(day: str) -> bool:
    return bool(times.readings(day)) and not _CODE.fullmatch(day)
