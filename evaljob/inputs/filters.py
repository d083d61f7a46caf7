"""The `where` of an input: SQL over the file's own columns and the keys in its path."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from evaljob.errors import InputError, unknown
from evaljob.inputs import values
from evaljob.inputs.columns import plain

_QUOTED_TIME = re.compile(r"(?i)(?:\b(?:date|timestamp)\s*)?'(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d)(:\d\d(?:\.\d+)?)?)?'")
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


def compile_filter(where: str, rows: pl.LazyFrame, untyped: set[str], source: str) -> Filter:
    """Text files and path keys have no types, so an `untyped` column is read as what the SQL compares it with."""
    as_times = _QUOTED_TIME.sub(lambda at: f"TIMESTAMP '{at[1]} {at[2] or '00:00'}{at[3] or ':00'}'", where)
    try:
        predicates = [pl.sql_expr(text) for text in dict.fromkeys((as_times, where))]
    except pl.exceptions.PolarsError as error:
        raise InputError(f"Cannot read where = {where!r} as SQL: {error}") from None
    schema = rows.collect_schema()
    choices = {}
    for name in dict.fromkeys(predicates[0].meta.root_names()):
        theirs = name if name in schema else next((other for other in schema if plain(other) == plain(name)), None)
        if theirs is None:
            raise InputError(f"{source}: in where = {where!r}: {unknown('column', name, schema)}")
        choices[name] = list(_readings(rows, theirs, theirs in untyped, len(predicates) > 1, source))
    failure = ""
    for predicate in predicates:
        for readings in itertools.islice(itertools.product(*choices.values()), _MOST_READINGS):
            candidate = Filter(predicate, dict(zip(choices, readings, strict=True)))
            try:
                candidate.apply(pl.LazyFrame(schema=schema)).collect()
                return candidate
            except pl.exceptions.PolarsError as error:
                failure = str(error).splitlines()[0]
    raise InputError(f"{source}: where = {where!r} does not fit the columns: {failure}. Quote text, and not numbers.")


def _readings(rows: pl.LazyFrame, name: str, is_untyped: bool, has_times: bool, source: str) -> Iterator[pl.Expr]:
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
    if has_times and dtype == pl.String:

        def as_instants(text: pl.Series) -> pl.Series:
            return values.instants(text, column=name, source=source)

        # Dates spelt another way would compare wrongly as text: read them as dates, or refuse them.
        sample = rows.select(column.drop_nulls().head(100)).collect().to_series()
        with (
            contextlib.nullcontext()
            if sample.str.contains(r"^\d+\D\w+\D\d+").all()
            else contextlib.suppress(InputError)
        ):
            as_instants(sample)
            yield column.map_batches(as_instants, pl.Datetime("us"), is_elementwise=True)
    yield column
