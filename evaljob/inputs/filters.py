"""The `where` of an input: SQL over the file's own columns and the keys in its path."""

import contextlib
import functools
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from evaljob.errors import InputError, examples, unknown
from evaljob.inputs import literals, times
from evaljob.inputs.columns import is_text, plain

_OTHER_ROWS = re.compile(
    r"(?i)\b(avg|sum|min|max|count|median|quantile\w*|std\w*|var\w*|first|last|over)\s*\(|\(\s*select\b"
)
_AS_TEXT = re.compile(r"(?i)\|\||\bconcat|(\bas\s+|::)(text|varchar|string|char)")
_MOST_READINGS = 2_000


@dataclass(frozen=True, eq=False)
class Filter:
    """`readings` turn the file's columns into the types that the SQL compares them as."""

    predicate: pl.Expr
    readings: dict[str, pl.Expr]

    @property
    def columns(self) -> set[str]:
        return {name for reading in self.readings.values() for name in reading.meta.root_names()}

    def apply(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        if all(reading.meta.eq(pl.col(name)) for name, reading in self.readings.items()):
            return rows.filter(self.predicate)
        kept = {name: f"unread {name}" for name in self.columns}
        return (
            rows.with_columns(**{aside: pl.col(name) for name, aside in kept.items()}, **self.readings)
            .filter(self.predicate)
            .with_columns(**{name: pl.col(aside) for name, aside in kept.items()})
        )


@functools.lru_cache(maxsize=32)
def columns_in(where: str) -> list[str]:
    """Refuses SQL that is wrong for any file."""
    # Files are filtered piece by piece, so such a filter would depend on their layout.
    if found := _OTHER_ROWS.search(literals.unquoted(where)):
        raise InputError(f"where = {where!r} looks at other rows, in {found[0]!r}. Compare each row with fixed values.")
    literals.refuse_bare_dates(where)
    return list(dict.fromkeys(literals.parse(where).meta.root_names()))


def compile_filter(where: str, rows: pl.LazyFrame, untyped: set[str], source: str) -> Filter:
    """Text files and path keys have no types, so an `untyped` column is read as what the SQL compares it with."""
    schema, names = rows.collect_schema(), {}
    for name in columns_in(where):
        theirs = name if name in schema else next((other for other in schema if plain(other) == plain(name)), None)
        if theirs is None:
            hint = " Text takes 'single quotes'." if f'"{name}"' in where else ""
            raise InputError(f"{source}: in where = {where!r}: {unknown('column', name, schema)}{hint}")
        names[name] = theirs
    near_dates = {name for _, compared in literals.candidates(where) for name in compared}
    near_dates |= (cast := literals.cast_to_times(where) & names.keys())
    samples = {name: _sample(rows, names[name], literals.words(where)) for name in near_dates}
    predicates, timed = literals.with_dates(where, samples)
    choices, words = {}, []
    for name, theirs in names.items():
        as_times = _as_times(samples[name], theirs, source) if name in timed | cast else []
        choices[name] = [*as_times, *_readings(rows, theirs, theirs in untyped)]
        if theirs in untyped:
            words.append(theirs)
            if _AS_TEXT.search(where):  # a number would turn back into text without its leading zeros
                choices[name].insert(0, pl.col(theirs))
    failures = []
    for predicate in predicates:
        for readings in itertools.islice(itertools.product(*choices.values()), _MOST_READINGS):
            candidate = Filter(predicate, dict(zip(choices, readings, strict=True)))
            try:
                candidate.apply(pl.LazyFrame(schema=schema)).collect()
                if not _sets_time_against_number(predicate, pl.LazyFrame(schema=schema).select(**candidate.readings)):
                    return candidate
                failures.append("it compares a time with a number")
            except pl.exceptions.PolarsError as error:
                failures.append(str(error).splitlines()[0])
    raise InputError(
        f"{source}: where = {where!r} does not fit the columns: {failures[-1]}. "
        f"{''.join(_words_among_numbers(rows, name) for name in words)}Quote text and dates, and not numbers."
    )


def _sample(rows: pl.LazyFrame, name: str, words: list[str]) -> pl.Series:
    """The first values of a text column, but for those that the SQL names. Of any other, the type says enough."""
    if not is_text(dtype := rows.collect_schema()[name]):
        return pl.Series(dtype=dtype)
    text = pl.col(name).cast(pl.String).str.strip_chars()
    return rows.select(text).filter(~pl.col(name).is_in(["", *words])).head(100).collect().to_series()


def _sets_time_against_number(node: pl.Expr, rows: pl.LazyFrame) -> bool:
    """Polars would compare the number with the time's microseconds, without a word."""
    operands = node.meta.pop()
    with contextlib.suppress(pl.exceptions.PolarsError):
        if len(operands) > 1 and rows.select(node).collect_schema().dtypes() == [pl.Boolean]:
            types = [rows.select(operand).collect_schema().dtypes()[0] for operand in operands]
            if any(dtype.is_temporal() for dtype in types) and any(dtype.is_numeric() for dtype in types):
                return True
    return any(_sets_time_against_number(operand, rows) for operand in operands)


def _words_among_numbers(rows: pl.LazyFrame, name: str) -> str:
    column = pl.col(name)
    words = rows.select(column).filter(column.is_not_null() & column.cast(pl.Float64, strict=False).is_null())
    found = words.head(1000).unique(maintain_order=True).collect().to_series()
    return f"Column {name!r} holds text such as {examples(found)}. " if len(found) else ""


def _readings(rows: pl.LazyFrame, name: str, is_untyped: bool) -> Iterator[pl.Expr]:
    column, dtype = pl.col(name), rows.collect_schema()[name]
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        yield column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    elif dtype == pl.Date:
        yield column.cast(pl.Datetime)
    elif is_untyped:
        numbers = [column.cast(kind, strict=False) for kind in (pl.Int64, pl.Float64)]
        flag = column.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None)
        readings = [*numbers, flag]
        fits = [(one.null_count() == column.null_count()).alias(str(at)) for at, one in enumerate(readings)]
        yield from itertools.compress(readings, rows.select(fits).collect().row(0))
    yield column


def _as_times(sample: pl.Series, name: str, source: str) -> list[pl.Expr]:
    """For a column that is set against dates. As text or a number it would compare wrongly, so this comes first."""

    def as_times(stored: pl.Series) -> pl.Series:
        return times.moments(stored, column=name, source=source)

    if sample.dtype != pl.String and not sample.dtype.is_numeric():
        return []
    try:
        as_times(sample)
    except InputError:
        if literals.holds_dates(sample) or sample.str.contains(r"^\d+\D\w+\D\d+").all():
            raise
        if sample.cast(pl.Float64, strict=False).has_nulls():
            return []
    return [pl.col(name).map_batches(as_times, pl.Datetime("us"), is_elementwise=True)]
