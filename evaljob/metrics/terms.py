"""Sums over a user's rows, as building blocks of a metric's expression.

Each call returns a placeholder column. Scoring fills it with one weighted count, several times as fast as
a grouped aggregation over short groups, and shares it among the metrics that use the same term.
"""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import polars as pl

from evaljob.metrics.schemas import FLAGS

Scope = Literal["total", "ideal", "pooled"]
Shape = Literal["by_row", "aggregate", "other"]


@dataclass(frozen=True, eq=False)
class Term:
    scope: Scope
    expression: pl.Expr

    @cached_property
    def shape(self) -> Shape:
        return shape_of(self.expression)


_BY_PLACEHOLDER: dict[str, Term] = {}


def _placeholder(scope: Scope, expression: pl.Expr) -> pl.Expr:
    name = f"{scope}:{hashlib.sha256(expression.meta.serialize()).hexdigest()[:16]}"
    _BY_PLACEHOLDER[name] = Term(scope, expression)
    return pl.col(name)


def total(term: pl.Expr) -> pl.Expr:
    """The sum of a term over the user's rows; null if the term is null on one."""
    return _placeholder("total", term)


def ideal(term: pl.Expr) -> pl.Expr:
    """The same sum over the user's best possible list. For the hits table."""
    return _placeholder("ideal", term)


def pooled(term: pl.Expr) -> pl.Expr:
    """The sum of a term over all users' rows. Use it in ratios, so that the number of users cancels."""
    return _placeholder("pooled", term)


def shape_of(expression: pl.Expr) -> Shape:
    """Only "by_row" gives one value for each row from that row alone, and so may see many users at once."""
    meta, schema = expression.meta, None
    try:
        is_separable = meta.is_row_separable()
    except pl.exceptions.ColumnNotFoundError:  # a Python function, which Polars judges only with its input's type
        schema = {name: pl.Boolean() if name in FLAGS else pl.Float64() for name in meta.root_names()}
        is_separable = meta.is_row_separable(schema=schema)
    if meta.is_scalar(schema=schema):
        return "by_row" if is_separable else "aggregate"
    return "by_row" if is_separable and meta.is_length_preserving(schema=schema) else "other"


def terms_in(expression: pl.Expr) -> dict[str, Term]:
    return {name: _BY_PLACEHOLDER[name] for name in expression.meta.root_names() if name in _BY_PLACEHOLDER}
