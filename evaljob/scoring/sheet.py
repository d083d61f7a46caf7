"""Evaluating metrics' expressions on a table, into one value for each slot."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from evaljob.arrays import Array, groups_of_rows, starts_of
from evaljob.errors import InputError, counted
from evaljob.metrics import Metric
from evaljob.metrics.terms import Term

Columns = Mapping[str, Callable[[], Any]]  # each gives an array, a series or one number, if a metric reads it


@dataclass(frozen=True)
class Table:
    """Consecutive rows for each of some slots, as evaljob.metrics.tables describes them."""

    slots: Array
    lengths: Array
    columns: Columns
    user_columns: Columns = field(default_factory=dict)

    def totals(self, terms: Mapping[str, Term]) -> dict[str, Array]:
        if not terms or not len(self.slots):
            return {name: np.empty(0) for name in terms}
        size = int(self.lengths.sum())
        if not size:
            return {name: np.full(len(self.slots), _without_rows(term)) for name, term in terms.items()}
        group = groups_of_rows(self.lengths)
        columns = {}
        for name in _roots(term.expression for term in terms.values()):
            value = self.columns[name]() if name in self.columns else self.user_columns[name]()
            columns[name] = value if name in self.columns or np.isscalar(value) else value.take(group)
        by_row = {name: term.expression for name, term in terms.items() if term.shape == "by_row"}
        rows = _frame(columns, size)
        found = {name: self._sums(values, group) for name, values in _evaluate(rows, by_row).items()}
        # The rest look at several rows at once, and so must be told where a user ends.
        if grouped := [_aggregate(term).alias(name) for name, term in terms.items() if name not in by_row]:
            aggregated = _collect(rows.with_columns(group=group).group_by("group").agg(grouped).sort("group"))
            found |= {column.name: column.to_numpy() for column in aggregated.drop("group")}
        return found

    def _sums(self, values: Array, group: Array) -> Array:
        if len(values) == len(self.lengths):
            return values
        if len(values) > 8 * len(self.lengths):
            return np.add.reduceat(values, starts_of(self.lengths))
        return np.bincount(group, values, len(self.lengths))


def _aggregate(term: Term) -> pl.Expr:
    values = term.expression.cast(pl.Float64)
    return values if term.shape == "aggregate" else values.fill_null(np.nan).sum()


def _without_rows(term: Term) -> float:
    if term.shape != "aggregate":
        return 0
    rows = pl.LazyFrame(schema=dict.fromkeys(term.expression.meta.root_names(), pl.Float64))
    return float(_collect(rows.select(_aggregate(term).fill_null(0))).item())


def _roots(expressions: Iterable[pl.Expr]) -> list[str]:
    return sorted({name for expression in expressions for name in expression.meta.root_names()})


def _frame(columns: Mapping[str, Any], size: int) -> pl.LazyFrame:
    """Counts become floats, so that no product in a formula overflows or wraps."""
    series = []
    for name, value in columns.items():
        column = pl.Series([value]).new_from_index(0, size) if np.isscalar(value) else pl.Series(value)
        series.append(
            (column.cast(pl.Float64) if column.dtype.is_integer() and name != "item_id" else column).alias(name)
        )
    return pl.DataFrame(series or [pl.zeros(size, eager=True)]).lazy()


def _evaluate(rows: pl.LazyFrame, expressions: Mapping[str, pl.Expr]) -> dict[str, Array]:
    """On this thread: other tasks fill the cores, and handing small work to Polars' pool leaves one idle."""
    frame = _collect(rows.with_columns_seq(one.cast(pl.Float64).alias(name) for name, one in expressions.items()))
    return {name: frame[name].to_numpy() for name in expressions}


def _collect(query: pl.LazyFrame) -> pl.DataFrame:
    try:
        return query.collect(engine="in-memory")
    except pl.exceptions.PolarsError as error:
        raise InputError(f"A metric's expression failed: {str(error).splitlines()[0]}") from error


def formula_of(metric: Metric) -> Callable[[Array], Array]:
    """A pooled metric's value from sums [row, term]; NaN where it is undefined."""

    def formula(sums: Array) -> Array:
        frame = pl.DataFrame({name: sums[:, at] for at, name in enumerate(metric.terms)})
        return _defined(_evaluate(frame.lazy(), {metric.name: metric.expression})[metric.name])

    return formula


def _defined(values: Array) -> Array:
    return values if np.isfinite(values).all() else np.where(np.isfinite(values), values, np.nan)


class Sheet:
    """values[metric] is [term, slot]: one row for a mean, and a row for each sum of a pooled metric."""

    def __init__(self, metrics: Sequence[Metric], slots: int) -> None:
        self.values = {}
        for metric in metrics:
            shape = (len(metric.terms) if metric.kind == "pooled" else 1, slots)
            self.values[metric.name] = np.zeros(shape) if metric.table == "hits" else np.full(shape, np.nan)

    def fill(self, metrics: Sequence[Metric], table: Table, ideals: Columns | None = None) -> None:
        if not len(table.slots):
            return
        terms = {name: term for metric in metrics for name, term in metric.terms.items()}
        totals = table.totals({name: term for name, term in terms.items() if term.scope != "ideal"})
        means = [metric for metric in metrics if metric.kind == "mean"]
        others = {**table.user_columns, **(ideals or {})}
        names = _roots(metric.expression for metric in means)
        users = _frame({name: totals[name] if name in totals else others[name]() for name in names}, len(table.slots))
        for name, values in _evaluate(users, {metric.name: metric.expression for metric in means}).items():
            self.values[name][0][table.slots] = _defined(values)
        for metric in (metric for metric in metrics if metric.kind == "pooled"):
            for row, name in zip(self.values[metric.name], metric.terms, strict=True):
                if not np.isfinite(totals[name]).all():
                    # Leaving those users out would quietly favour the model that breaks the formula.
                    users_hit = counted(int(np.count_nonzero(~np.isfinite(totals[name]))), "user")
                    raise InputError(
                        f"{metric.name} = {metric.formula} is undefined on rows of at least {users_hit}. "
                        "Correct or clip those values, or drop the metric."
                    )
                row[table.slots] = totals[name]

    def by_model(self, models: int) -> dict[str, Array]:
        """As [model, term, user], if slots are model × users + user."""
        return {
            name: values.reshape(len(values), models, values.shape[1] // models).swapaxes(0, 1)
            for name, values in self.values.items()
        }
