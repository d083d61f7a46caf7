"""Groups of rows as ranked lists: best first, with their ties known."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from evaljob.kernels import arrays
from evaljob.kernels.arrays import Array
from evaljob.kernels.groups import Groups
from evaljob.kernels.indexes import index_in
from evaljob.kernels.match import ItemSets
from evaljob.kernels.order import order_within
from evaljob.kernels.repeats import later_rows


@dataclass(frozen=True)
class Ranking:
    """A row's position is its `rank` if the rows have one, else its place by descending `score`."""

    groups: Groups
    values: Array  # the ranks or scores, in order
    is_ranked: bool
    is_tied: Array | None  # with the row above; None if no row is

    @classmethod
    def of(cls, groups: Groups) -> Self:
        """Sorts only if some list is out of order."""
        is_ranked = "rank" in groups
        values = groups.array("rank" if is_ranked else "score")
        if not arrays.with_previous(np.less_equal if is_ranked else np.greater_equal, values, groups.starts).any():
            return cls(groups, values, is_ranked, None)
        if arrays.with_previous(np.less if is_ranked else np.greater, values, groups.starts).any():
            rows = order_within(groups.lengths, values, descending=not is_ranked)
            groups, values = groups.reordered(rows), values.take(rows)
        return cls(groups, values, is_ranked, _ties(groups, values))

    def shifted(self, amounts: pl.Series) -> Self:
        """With an amount added to the ranks of each list."""
        return replace(self, values=self.values + np.repeat(amounts.to_numpy(), self.groups.lengths))

    def closed_up(self) -> Self:
        """Without the gaps between ranks."""
        return replace(self, is_ranked=False)

    def without_repeats(self) -> Self:
        """Each item at its best position alone."""
        repeats = later_rows(self.groups).to_numpy()
        return self._only(np.delete(np.arange(len(self.values)), repeats)) if len(repeats) else self

    def without(self, is_removed: pl.Series) -> Self:
        """Less these rows. Each other row rises by the number of removed ones above it."""
        if not is_removed.any():
            return self
        rows = np.flatnonzero((~is_removed).to_numpy())
        kept = self._only(rows)
        if not self.is_ranked:
            return kept
        starts = self.groups.starts.take(self.groups.group_of(rows.take(kept.groups.starts)))
        removed_above = rows - arrays.spans(starts, kept.groups.lengths)
        return replace(kept, values=kept.values - removed_above.astype(kept.values.dtype))

    def filter(self, is_kept: pl.Series) -> Self:
        """Only these of the lists."""
        return self if is_kept.all() else self._only(np.flatnonzero(is_kept.to_numpy()[self.groups.group_of_row]))

    def repeated(self, lists: pl.Series) -> Self:
        """With the list of each of these numbers, which may come several times, under its place among them."""
        wanted = index_in(self.groups.keys["list_index"], lists)
        at, index = wanted.drop_nulls().to_numpy(), wanted.is_not_null().arg_true().cast(pl.Int64)
        rows = arrays.spans(self.groups.starts.take(at), self.groups.lengths.take(at))
        groups, is_tied = self.groups.take(at).with_keys(list_index=index), self.is_tied
        return type(self)(groups, self.values.take(rows), self.is_ranked, None if is_tied is None else is_tied[rows])

    def top(self, k: int | None) -> Self:
        if k is None or not len(self.groups) or self._last.max() <= k:
            return self
        return self._only(np.flatnonzero(self._positions <= k))

    def with_ties_cut(self, by: list[pl.Expr], *, descending: bool = False) -> Self:
        """Equal scores in the order of these expressions of `item_id`."""
        if self.is_tied is None:
            return self
        rows = np.flatnonzero(self.is_tied | np.append(self.is_tied[1:], False))
        items = self.groups.column("item_id", rows)
        ordered = items.unique().to_frame().sort(by, descending=descending).to_series()
        order, sizes = np.arange(len(self.values)), arrays.lengths_of(np.flatnonzero(~self.is_tied[rows]), len(rows))
        order[rows] = rows[order_within(sizes, index_in(ordered, items).to_numpy())]
        return replace(self, groups=self.groups.reordered(order), is_tied=None)

    @property
    def positions(self) -> pl.Series:
        return pl.Series("position", self._positions)

    @property
    def last(self) -> pl.Series:
        """Each list's last position."""
        return pl.Series("last", self._last)

    @property
    def ties(self) -> pl.DataFrame:
        """The `list_index` and the rank or score of each row that ties with the one above."""
        rows = np.flatnonzero([] if self.is_tied is None else self.is_tied)
        return pl.DataFrame({"list_index": self.groups.column("list_index", rows), "value": self.values.take(rows)})

    def hits(self, sets: ItemSets, owners: pl.Series) -> pl.DataFrame:
        """The items that the set of each list's owner holds, by list and position.

        `position` is the first of the item's tie, `above` counts the list's hits on earlier rows, and `match` is the
        item's row in the sets.
        """
        return self._hits(*sets.find(self.groups, owners))

    def marked_hits(self, column: str) -> pl.DataFrame:
        """The same where the rows tell: the column is 1 + `match` on a hit, and 0 on the others."""
        marks = self.groups.array(column)
        rows = np.flatnonzero(marks != 0)
        return self._hits(rows, marks.take(rows).astype(np.int64) - 1)

    def _hits(self, rows: Array, matches: Array) -> pl.DataFrame:
        lists = self.groups.group_of(rows)
        columns = {"match": matches, "above": arrays.places(arrays.equal_ranges(lists)[1])}
        if self.is_tied is not None:
            edges = np.append(np.flatnonzero(~self.is_tied), len(self.is_tied))
            ties = np.searchsorted(edges, rows, "right")
            rows = edges[ties - 1]
            columns["tie_size"] = edges[ties] - rows
        columns["position"] = self.values.take(rows) if self.is_ranked else rows - self.groups.starts.take(lists) + 1
        return pl.DataFrame({"list_index": self.groups.keys["list_index"].to_numpy().take(lists), **columns})

    @cached_property
    def _positions(self) -> Array:
        return self.values if self.is_ranked else arrays.places(self.groups.lengths) + 1

    @cached_property
    def _last(self) -> Array:
        groups = self.groups
        return self.values.take(groups.starts + groups.lengths - 1) if self.is_ranked else groups.lengths

    def _only(self, rows: Array) -> Self:
        groups, values = self.groups.only(rows), self.values.take(rows)
        return replace(
            self, groups=groups, values=values, is_tied=None if self.is_tied is None else _ties(groups, values)
        )


def _ties(groups: Groups, values: Array) -> Array | None:
    is_tied = arrays.with_previous(np.equal, values, groups.starts)
    return is_tied if is_tied.any() else None
