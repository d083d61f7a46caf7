"""Evaluating metrics' expressions on a table: sum the terms over each list's rows, then apply the formulas."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from evaljob.errors import InputError, counted
from evaljob.kernels.indexes import sums_by
from evaljob.metrics import Metric
from evaljob.metrics.terms import Term

# By metric, a row for each list: one column with its value or, if it is pooled, a column for each of its sums.
MetricValues = dict[str, pl.DataFrame]


@dataclass(frozen=True)
class MetricTable:
    """One of the tables that evaljob.metrics.schemas describes."""

    rows: pl.LazyFrame  # each with its `list_index`
    lists: pl.DataFrame  # a row for each list, also for one without rows
    has_value: pl.Series | None = None  # the other lists are null


def of_list(column: pl.Series) -> pl.Expr:
    """A column with a value for each list, on the lists' rows."""
    return pl.lit(column).gather(pl.col("list_index"))


def evaluate(metrics: Sequence[Metric], table: MetricTable) -> MetricValues:
    """The table's `lists` may have the sums of some terms already, and must have those of `ideal` ones."""
    terms = {name: term for metric in metrics for name, term in metric.terms.items() if name not in table.lists}
    sums = table.lists.hstack(totals(terms, table).get_columns())
    formulas = {metric.name: metric.expression for metric in metrics if metric.kind == "mean"}
    means = _select(sums.lazy(), formulas)
    values = {name: finite(means[name]).to_frame() for name in formulas}
    for metric in (metric for metric in metrics if metric.kind == "pooled"):
        values[metric.name] = own = pl.DataFrame([sums[name] for name in metric.terms])
        _refuse_undefined(metric, own if table.has_value is None else own.filter(table.has_value))
    return values if table.has_value is None else only_where(table.has_value, values)


def only_where(is_kept: pl.Series, values: MetricValues, otherwise: float | None = None) -> MetricValues:
    if is_kept.all():
        return values
    kept = pl.when(is_kept).then(pl.all()).otherwise(otherwise).name.keep()
    return {name: frame.select_seq(kept) for name, frame in values.items()}


def mean_by(values: pl.DataFrame, index: pl.Series, size: int, zeros: pl.Series | int = 0) -> pl.DataFrame:
    """Over the rows that are not null, and so many further `zeros`."""
    sums = sums_by(values.fill_null(0).with_columns(lists=values.to_series().is_not_null()), index, size)
    lists = pl.col("lists") + zeros
    return sums.select(pl.when(lists > 0).then(pl.col(values.columns) / lists))


def pooled_value(metric: Metric, sums: pl.DataFrame) -> pl.Series:
    """For each row of sums."""
    return finite(_select(sums.lazy(), {metric.name: metric.expression}).to_series())


def totals(terms: Mapping[str, Term], table: MetricTable) -> pl.DataFrame:
    """Each term's sum for each list."""
    if not terms:
        return pl.DataFrame()
    from_lists = _columns_of(term.expression for term in terms.values()) & {*table.lists.columns}
    rows = table.rows.with_columns_seq(of_list(table.lists[name]).alias(name) for name in sorted(from_lists))
    by_row = {name: term.expression for name, term in terms.items() if term.shape == "by_row"}
    values = _select(rows, by_row, "list_index")
    sums = sums_by(values, values.drop_in_place("list_index"), table.lists.height)
    if grouped := {name: term for name, term in terms.items() if name not in by_row}:
        return pl.DataFrame([*sums, *_aggregates(grouped, rows, table.lists.height)])
    return sums


def _aggregates(terms: Mapping[str, Term], rows: pl.LazyFrame, lists: int) -> pl.DataFrame:
    """Terms that look at several rows at once, and so must be told where a list ends."""
    aggregates = {}
    for name, term in terms.items():
        values = term.expression.cast(pl.Float64)
        aggregates[name] = values if term.shape == "aggregate" else values.fill_null(float("nan")).sum()
    rows = _as_floats(rows, aggregates.values())
    rows = rows.sort("list_index", "position") if "position" in rows.collect_schema() else rows
    without_rows = _collect(rows.clear().select(**aggregates).fill_null(0))
    found = rows.group_by("list_index").agg(one.fill_null(float("nan")).alias(name) for name, one in aggregates.items())
    everyone = pl.select(list_index=pl.int_range(lists)).lazy().join(found, "list_index", "left", maintain_order="left")
    return _collect(everyone.select(pl.col(name).fill_null(without_rows[name].item()) for name in aggregates))


def _columns_of(expressions: Iterable[pl.Expr]) -> set[str]:
    return {name for expression in expressions for name in expression.meta.root_names()}


def _as_floats(rows: pl.LazyFrame, readers: Iterable[pl.Expr]) -> pl.LazyFrame:
    """Counts become floats, so that no product in a formula overflows or wraps."""
    schema = rows.collect_schema()
    counts = (name for name in _columns_of(readers) - {"item_id"} if schema[name].is_integer())
    return rows.with_columns_seq(pl.col(name).cast(pl.Float64) for name in counts)


def _select(rows: pl.LazyFrame, expressions: Mapping[str, pl.Expr], *kept: str) -> pl.DataFrame:
    """On this thread: other tasks fill the cores, and handing small work to Polars' pool leaves one idle."""
    values = (one.cast(pl.Float64).alias(name) for name, one in expressions.items())
    rows = _as_floats(rows, expressions.values()).with_columns_seq(values)
    return _collect(rows.select_seq(pl.col(name) for name in (*kept, *expressions)))


def _collect(query: pl.LazyFrame) -> pl.DataFrame:
    try:
        return query.collect(engine="in-memory")
    except pl.exceptions.PolarsError as error:
        raise InputError(f"A metric's expression failed: {str(error).splitlines()[0]}") from error


def finite(values: pl.Series) -> pl.Series:
    """With null for NaN and infinity."""
    return values if _is_finite(values) else values.set(~values.is_finite(), None)


def _is_finite(values: pl.Series) -> bool:
    """One NaN or infinity shows in the sum."""
    return abs(float(values.sum())) < float("inf")


def _refuse_undefined(metric: Metric, sums: pl.DataFrame) -> None:
    """Leaving those users out would quietly favour the model that breaks the formula."""
    for column in sums:
        if column.has_nulls() or not _is_finite(column):
            users = counted(len(column) - int(column.is_finite().sum()), "user")
            raise InputError(
                f"{metric.name} = {metric.formula} is undefined on rows of at least {users}. "
                "Correct or clip those values, or drop the metric."
            )
