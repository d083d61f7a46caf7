"""The `list` table, and the counts behind the `exposure` table."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import polars as pl

from evaljob.arrays import Array
from evaljob.scoring.catalogue import Catalogue
from evaljob.scoring.groups import Groups, locate
from evaljob.scoring.lists import Lists
from evaljob.scoring.matching import ItemSets
from evaljob.scoring.sheet import Columns, Table
from evaljob.stats.summary import Sums

MODEL_BITS = 16


def cells(segments: Array, models: Array) -> Array:
    """A segment and a model as one small key, which groups faster than two."""
    return np.asarray(segments.astype(np.int32) << MODEL_BITS | models, np.int32)


@dataclass(frozen=True)
class Earlier:
    """Earlier lists, each with the slot of the evaluated list that it precedes, counted from `first_slot`."""

    lists: Lists
    slots: Array
    is_latest: Array
    first_slot: int
    size: int

    def holds(self, top: Groups, k: int | None, *, latest_only: bool) -> pl.Series:
        groups, _, kept = self.lists.top(k)
        groups = replace(groups, slots=self.slots[kept])
        if latest_only:
            groups = groups.only(np.flatnonzero(self.is_latest[kept][groups.group_of_row]))
        owners = top.slots - self.first_slot
        has_earlier = np.bincount(self.slots, minlength=self.size) > 0
        held = pl.Series(ItemSets(groups.merged(), self.size).holds(top, owners))
        return held.set(pl.Series(np.repeat(~has_earlier[owners], top.lengths)), None)


class Top:
    """The first k positions of some lists."""

    def __init__(self, lists: Lists, k: int | None, catalogue: Catalogue | None) -> None:
        self.groups, self.positions, kept = lists.top(k)
        self.k, self.last, self.catalogue = k, lists.last[kept], catalogue

    @cached_property
    def places(self) -> Array:
        return locate(self._known.items, self.groups.series("item_id"))

    @property
    def _known(self) -> Catalogue:
        assert self.catalogue is not None
        return self.catalogue

    def table(self, seen: Callable[[Groups], Array], earlier: Callable[[], Earlier], *, text_ids: bool) -> Table:
        groups = self.groups
        columns = {
            "position": lambda: self.positions,
            "item_id": lambda: groups.series("item_id").cast(pl.String) if text_ids else groups.series("item_id"),
            "item_users": lambda: self._known.users[self.places],
            "train_users": lambda: self._known.train_users,
            "popularity_rank": lambda: self._known.popularity_rank[self.places],
            "train_items": lambda: np.count_nonzero(self._known.users),
            "seen": lambda: seen(groups),
            "in_latest": lambda: earlier().holds(groups, self.k, latest_only=True),
            "in_earlier": lambda: earlier().holds(groups, self.k, latest_only=False),
        }
        user_columns: Columns = {
            "k": lambda: self.k or self.last,
            "listed": lambda: groups.lengths,
            "similarity": cache(lambda: self._known.similarity(self.places, groups.lengths)),
        }
        return Table(groups.slots, groups.lengths, columns, user_columns)

    def exposure(self, models: Array, segments: list[Array]) -> Iterator[tuple[str, Sums]]:
        """Counts of items and of lists, by segment and model. Each array has an entry for each list."""
        items, lengths = self.groups.series("item_id"), self.groups.lengths
        for segment in segments:
            cell = cells(segment, models)
            rows = pl.DataFrame({"cell": np.repeat(cell, lengths), "item_id": items})
            counts = rows.group_by("cell", "item_id").agg(exposure=pl.len().cast(pl.Int64))
            yield "items", Sums(counts, ("cell", "item_id"))
            lists = pl.DataFrame({"cell": cell, "lists": np.ones_like(lengths), "full_lists": (lengths == self.k) * 1})
            yield "lists", Sums.of(lists, ("cell",))
