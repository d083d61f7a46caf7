"""Metrics over all lists, from the merged counts of each item."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from evaljob.kernels.arrays import Array
from evaljob.metrics import Metric

MODEL_BITS = 16
from evaljob.stats.summary import Sums


def over_all_lists(
    metrics: list[Metric], models: int, counts: Mapping[str, Sums], catalogue: pl.Series | None
) -> Iterator[tuple[int, str, Array, Array]]:
    """For metrics of one cutoff: each segment and metric, with the models' values and numbers of users."""
    items = counts["items"].frame.partition_by("cell", as_dict=True) if "items" in counts else {}
    lists = counts["lists"].frame.rows_by_key("cell", unique=True) if "lists" in counts else {}
    values: dict[int, Array] = {}
    users: dict[int, Array] = {}
    for cell, count in counts["users"].frame.iter_rows():
        segment, model = divmod(cell, 1 << MODEL_BITS)
        with_list, full = lists.get(cell, (0, 0))
        constants = {"k": metrics[0].k or np.nan, "users": count, "lists": with_list, "full_lists": full}
        table = _table(items.get((cell,)), catalogue)
        table = table.with_columns(**{name: pl.lit(value, pl.Float64) for name, value in constants.items()})
        row = table.select(**{metric.name: metric.expression.cast(pl.Float64) for metric in metrics}).to_numpy()[0]
        values.setdefault(segment, np.full((len(metrics), models), np.nan))[:, model] = np.where(
            np.isfinite(row), row, np.nan
        )
        users.setdefault(segment, np.zeros(models))[model] = count
    for segment, by_metric in values.items():
        yield from ((segment, metric.name, row, users[segment]) for metric, row in zip(metrics, by_metric, strict=True))


def _table(shown: pl.DataFrame | None, catalogue: pl.Series | None) -> pl.DataFrame:
    """Sorted, so that the order of merging changes no digit."""
    exposure = np.empty(0) if shown is None else shown["exposure"].to_numpy()
    is_listed = np.ones(len(exposure), bool)
    if shown is not None and catalogue is not None:
        is_listed = shown["item_id"].is_in(catalogue.implode()).to_numpy()
    unshown = np.zeros(0 if catalogue is None else len(catalogue) - is_listed.sum())
    inside = np.append(unshown, np.sort(exposure[is_listed]))
    # One idle row, so that the constants can be read also when nothing is recommended.
    outside = np.append(0.0, np.sort(exposure[~is_listed]))
    in_catalogue = np.arange(len(inside) + len(outside)) < len(inside)
    return pl.DataFrame({"exposure": np.append(inside, outside), "in_catalogue": in_catalogue})
