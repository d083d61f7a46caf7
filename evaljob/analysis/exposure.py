"""Metrics over all lists, from the merged counts of each item."""

import math
from collections.abc import Iterator

import polars as pl

from evaljob.metrics import Metric
from evaljob.scoring.catalogue import Listed
from evaljob.scoring.exposure import KEYS, Exposure


def over_all_lists(
    metrics: list[Metric], exposure: Exposure, listed: Listed | None
) -> Iterator[tuple[int, int, int, tuple[float | None, ...]]]:
    """For metrics of the same rows: each segment and training, with its number of users and the metrics' values."""
    counted, catalogue = exposure.items.frame, listed.ids if listed else None
    if listed and metrics[0].by:  # each value of the column stands in for its items
        tags = listed.tags[metrics[0].by]
        counted = counted.join(tags, "item_id").group_by(*KEYS, item_id="tag").agg(pl.col("exposure").sum())
        catalogue = tags["tag"].unique()
    is_listed = pl.lit(True) if catalogue is None else pl.col("item_id").is_in(catalogue.implode())
    items = counted.select(*KEYS, pl.col("exposure").cast(pl.Float64), in_catalogue=is_listed)
    shown = items.partition_by(KEYS, include_key=False, as_dict=True)
    # Rows for items that are never shown, after an idle one by which the constants are read also if nothing is.
    size = 0 if catalogue is None else len(catalogue)
    unshown = pl.select(exposure=0.0, in_catalogue=pl.int_range(size + 1) > 0)
    formulas = [metric.expression.cast(pl.Float64).alias(metric.name) for metric in metrics]
    for counts in exposure.lists.frame.iter_rows(named=True):
        segment, training = (counts.pop(key) for key in KEYS)
        own = shown.get((segment, training), unshown.clear()).sort("exposure")  # so that merging changes no digit
        rows = pl.concat([unshown.head(1 + max(size - int(own["in_catalogue"].sum()), 0)), own], rechunk=True)
        constants = {name: float(value) for name, value in counts.items()} | {"k": float(metrics[0].k or math.nan)}
        yield segment, training, counts["users"], rows.with_columns_seq(**constants).select(formulas).row(0)
