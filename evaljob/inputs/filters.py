"""The `where` and `rating` of an input: SQL over the file's own columns and the keys in its path."""

from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True, eq=False)
class Filter:
    """`predicate` reads the file's `columns`, and `readings`: some of them as the numbers or times that they spell."""

    predicate: pl.Expr
    readings: dict[str, pl.Expr]
    columns: set[str]

    def apply(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        return _with_readings(rows, self.readings).filter(self.predicate).drop(self.readings)


def columns_in(sql: str, key: str = "where") -> list[str]:
    """The columns as the SQL spells them. Refuses SQL that is wrong for any file."""
    from evaljob.inputs.expressions import syntax

    return syntax.columns(syntax.parse(sql, key))


def compile_filter(where: str, rows: pl.LazyFrame, untyped: set[str], source: str) -> Filter:
    """Text files and path keys have no types, so an `untyped` column is read as what the SQL compares it with."""
    from evaljob.inputs.expressions.typed import TypedSql

    typed = TypedSql(where, "where", rows, untyped, source)
    return Filter(typed.expression, typed.readings, typed.columns)


def compile_value(sql: str, rows: pl.LazyFrame, untyped: set[str], source: str) -> pl.Expr:
    """A `rating` as Float64, with true as 1 and false as 0. `meta.root_names()` gives the file's columns in it."""
    from evaljob.inputs.expressions.typed import TypedSql

    typed = TypedSql(sql, "rating", rows, untyped, source)
    value, readings = typed.expression.cast(pl.Float64), typed.readings
    if not readings:
        return value

    def evaluate(columns: pl.Series) -> pl.Series:
        return _with_readings(columns.struct.unnest().lazy(), readings).select(value).collect().to_series()

    return pl.struct(sorted(typed.columns)).map_batches(evaluate, pl.Float64, is_elementwise=True)


def _with_readings(rows: pl.LazyFrame, readings: dict[str, pl.Expr]) -> pl.LazyFrame:
    for name, reading in readings.items():
        rows = rows.with_columns(reading.alias(name))
    return rows
