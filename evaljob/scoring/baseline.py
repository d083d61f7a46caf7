"""The baseline's lists, kept while those of the other models are scored."""

from collections.abc import Iterable

import polars as pl

from evaljob.kernels.groups import Groups
from evaljob.kernels.indexes import take
from evaljob.kernels.match import ItemSets
from evaljob.metrics import Metric
from evaljob.scoring.lists import Batch, Lists


class Baseline:
    def __init__(self, metrics: Iterable[Metric], trainings: Iterable[Lists]) -> None:
        """`trainings` has the lists of each of its seeds, and is read only if a metric needs them."""
        self.tops: dict[int | None, list[ItemSets]] = {one.k: [] for one in metrics if "in_baseline" in one.columns}
        for lists in trainings if self.tops else ():
            for k, tops in self.tops.items():
                top = lists.without_ties.top(k).groups
                owners = take(lists.batch.keys["truth_index"], top.keys["list_index"])
                tops.append(ItemSets(Groups(top.keys, top.frame("item_id")), owners, len(lists.batch)))

    def holds(self, batch: Batch, top: Groups, k: int | None) -> pl.Series | pl.Expr:
        """For each row, the share of the seeds that list its item; null if the baseline is absent."""
        owners = take(batch.keys["truth_index"], top.keys["list_index"])
        held = [sets.holds(top, owners) for sets in self.tops[k]]
        return pl.mean_horizontal(held) if held else pl.lit(None, pl.Float64)
