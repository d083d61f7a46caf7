"""Rows to ranked lists: best first, each item once, ties known."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from evaljob import arrays, limits
from evaljob.arrays import Array
from evaljob.scoring.groups import Groups, locate


def natural_order(ids: pl.Expr, dtype: pl.DataType) -> list[pl.Expr]:
    """Sort keys under which 9 comes before 10 whether they are stored as integers or as text."""
    return [ids.cast(pl.Int64, strict=False).fill_null(2**63 - 1), ids] if dtype == pl.String else [ids]


@dataclass(frozen=True)
class Lists:
    """Positions are `ranks`, or else the rows' places, where `is_tied` joins a row to the one above."""

    groups: Groups
    last: Array  # each list's last position
    repeats: Array  # the slot of each repeated item that was dropped
    ranks: Array | None = None
    is_tied: Array | None = None

    @classmethod
    def of(cls, groups: Groups, shifts: Array | None, refuse: Callable[[Array, Array], None]) -> Self:
        """`shifts` are added to each list's ranks. `refuse` gets the slots and ranks of ranks that repeat."""
        is_ranked = "rank" in groups.source
        name = "rank" if is_ranked else "score"
        values, is_tied = groups.column(name), None
        if arrays.with_previous(np.less_equal if is_ranked else np.greater_equal, values, groups.starts).any():
            if arrays.with_previous(np.less if is_ranked else np.greater, values, groups.starts).any():
                rows = arrays.order_within(groups.lengths, values, descending=not is_ranked)
                groups, values = groups.reordered(rows), values.take(rows)
            is_tied = arrays.with_previous(np.equal, values, groups.starts)
            if is_ranked and is_tied.any():
                refuse(groups.slots[groups.group_of_row[is_tied]], values[is_tied])
        if shifts is not None and is_ranked:
            values = values + np.repeat(shifts, groups.lengths)
        last = values.take(groups.starts + groups.lengths - 1)

        repeats = groups.repeats()
        repeat_slots = groups.slots[groups.group_of_row[repeats]] if len(repeats) else repeats
        if len(repeats):
            groups, values = groups.without(repeats), np.delete(values, repeats)
            is_tied = arrays.with_previous(np.equal, values, groups.starts)
        if is_ranked:
            return cls(groups, last, repeat_slots, ranks=values)
        limits.enforce("positions in a list", int(groups.lengths.max(initial=0)), "Cut the lists.")
        return cls(
            groups, groups.lengths, repeat_slots, is_tied=is_tied if is_tied is not None and is_tied.any() else None
        )

    def places(self, rows: Array, lists: Array) -> tuple[Array, Array | None]:
        """For rows in the given lists: the first position of the row's tie, and that tie's size if there are ties."""
        if self.ranks is not None:
            return self.ranks.take(rows), None
        starts = self.groups.starts.take(lists)
        if self.is_tied is None:
            return rows - starts + 1, None
        edges = np.append(np.flatnonzero(~self.is_tied), len(self.is_tied))
        ties = np.searchsorted(edges, rows, "right")
        return edges[ties - 1] - starts + 1, edges[ties] - edges[ties - 1]

    @cached_property
    def positions(self) -> Array:
        return arrays.places(self.groups.lengths) + 1 if self.ranks is None else self.ranks

    def with_ties_cut(self, *, as_trec: bool = False) -> Self:
        """Equal scores in the order of their item ids; as trec_eval does it, descending as text."""
        if self.is_tied is None:
            return self
        rows = np.flatnonzero(self.is_tied | np.append(self.is_tied[1:], False))
        items = self.groups.series("item_id", rows)
        item = pl.col("item_id")
        keys = [item.cast(pl.String)] if as_trec else natural_order(item, items.dtype)
        ordered = items.unique().to_frame().sort(keys, descending=as_trec).to_series()
        order, sizes = np.arange(len(self.is_tied)), arrays.lengths_of(np.flatnonzero(~self.is_tied[rows]), len(rows))
        order[rows] = rows[arrays.order_within(sizes, locate(ordered, items))]
        return replace(self, groups=self.groups.reordered(order), is_tied=None)

    def top(self, k: int | None) -> tuple[Groups, Array, Array]:
        """The first k positions: their rows as groups, their positions, and the list that each group is."""
        if k is None or self.last.max(initial=0) <= k:
            return self.groups, self.positions, np.arange(len(self.last))
        rows = np.flatnonzero(self.positions <= k)
        return (
            self.groups.only(rows),
            self.positions.take(rows),
            np.flatnonzero(self.positions[self.groups.starts] <= k),
        )
