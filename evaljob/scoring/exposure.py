"""The counts behind the result table `exposure`: how often each item is shown, by segment and training."""

from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from evaljob.kernels.indexes import take
from evaljob.kernels.ranking import Ranking
from evaljob.scoring.lists import Batch, lengths_of
from evaljob.stats.summary import Additive, Sums

KEYS = ("segment", "training")


class Scope(NamedTuple):
    """Which rows of the lists are counted."""

    k: int | None
    of_all_users: bool


@dataclass(frozen=True)
class Exposure(Additive):
    items: Sums  # by KEYS and item_id: `exposure`
    lists: Sums  # by KEYS: `users`, `lists` and `full_lists`


def count_exposure(
    batch: Batch, top: Ranking, k: int | None, segments: list[pl.Series], is_counted: pl.Series
) -> Exposure:
    """`segments` has, for each way of segmenting, each user's segment. `is_counted` has a flag for each list."""
    lists = batch.keys.select("training", segment=pl.lit(0, pl.Int16), length=lengths_of(top, len(batch)))
    index, length, items, counts = top.groups.column("list_index"), pl.col("length"), [], []
    rows = pl.DataFrame([take(lists["training"], index), top.groups.column("item_id")])
    for segment in (lists["segment"], *(take(numbers, batch.keys["user_index"]) for numbers in segments)):
        shown = rows.with_columns(segment=take(segment, index)).group_by(*KEYS, "item_id")
        items.append(shown.agg(exposure=pl.len().cast(pl.Int64)))
        own = lists.with_columns(segment=segment).filter(is_counted).group_by(KEYS)
        counts.append(own.agg(users=pl.len(), lists=(length > 0).sum(), full_lists=(length == (k or -1)).sum()))
    return Exposure(Sums(pl.concat(items), (*KEYS, "item_id")), Sums(pl.concat(counts).cast(pl.Int64), KEYS))
