"""The columns that metrics take from truth or a log as they are."""

from collections.abc import Iterable

import polars as pl

from evaljob.errors import InputError
from evaljob.inputs.sources import FURTHER
from evaljob.kernels.groups import Groups
from evaljob.metrics import Metric


def stored_columns(metric: Metric) -> dict[str, str]:
    """The metric's names for them, to those under which they are read."""
    own = {"propensity": "propensity"} if "propensity" in metric.columns else {}
    return own | {name: FURTHER + name for name in sorted(metric.further)}


def further_columns(metrics: Iterable[Metric], groups: Groups) -> list[pl.Series]:
    """For each row."""
    wanted = {name: (stored, metric) for metric in metrics for name, stored in stored_columns(metric).items()}
    for name, (stored, metric) in wanted.items():
        if stored not in groups:
            raise InputError(
                f"The metric {metric.name} reads {name!r}, which is no column of the table {metric.table}. Further "
                "columns come from the rows of truth or a log, and here that table is not made of those."
            )
    return [groups.column(stored).alias(name) for name, (stored, _) in wanted.items()]
