"""Metrics as Polars expressions: the registry, and one file for each family. No I/O."""

# isort: off
from evaljob.metrics import ranking, errors, correlation, impressions, classifiers, lists, exposure  # noqa: F401 (registers them, in this order)

# isort: on
from evaljob.metrics.registry import Direction, Metric, metric, parse, plain_name
from evaljob.metrics.terms import Term, ideal, pooled, total

__all__ = [
    "Direction",
    "Metric",
    "Term",
    "ideal",
    "metric",
    "parse",
    "plain_name",
    "pooled",
    "total",
]
