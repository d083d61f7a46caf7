"""The counts behind the result table `items`: how often each item is relevant, is shown, and both."""

import polars as pl

from evaljob.kernels.indexes import counts_of, take
from evaljob.scoring.lists import Lists
from evaljob.scoring.relevant import Relevant
from evaljob.stats.summary import Sums

KEYS = ("training", "item_id")
COUNTS = ("relevant", "exposure", "hits")


def count_items_shown(lists: Lists, relevant: Relevant, k: int | None, is_counted: pl.Series) -> Sums:
    """`is_counted` has a flag for each list."""
    keys, items = lists.batch.keys, relevant.groups.column("item_id")
    top = lists.without_ties.filter(take(is_counted, lists.ranking.groups.keys["list_index"])).top(k)
    shown = top.groups.frame("list_index", "item_id").select(pl.lit(keys["training"]).gather("list_index"), "item_id")
    hits = relevant.hits(top, keys["truth_index"])
    found = pl.DataFrame([take(keys["training"], hits["list_index"]), take(items, hits["match"])])
    parts = [
        shown.group_by(KEYS).len("exposure").with_columns(relevant=pl.lit(0, pl.UInt32)),
        found.group_by(KEYS).len("hits"),
    ]
    for (training,), own in keys.group_by("training"):
        is_own = take(counts_of(own["truth_index"], relevant.size), relevant.groups.column("truth_index")) > 0
        counts = items.filter(is_own).value_counts(name="relevant")
        parts.append(counts.with_columns(training=pl.lit(training, keys["training"].dtype)))
    return Sums.of(pl.concat(parts, how="diagonal").select(*KEYS, pl.col(COUNTS).cast(pl.Int64)), KEYS)
