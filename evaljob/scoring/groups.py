"""Runs gathered into one group of consecutive rows for each user or list."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from evaljob import arrays
from evaljob.arrays import Array
from evaljob.inputs.runs import Runs


def distinct(columns: Sequence[pl.Series]) -> pl.Series:
    """The sorted distinct values of several columns, which are often all the same."""
    kept = [column for at, column in enumerate(columns) if not at or not column.equals(columns[at - 1])]
    values = pl.concat(kept).rechunk()
    return values if (values[1:] > values[:-1]).all() else values.unique().sort()


def _can_search(known: pl.Series, wanted: pl.Series) -> bool:
    """A binary search beats a join only for integers that come in order."""
    is_plain = known.dtype == wanted.dtype == pl.Int64 and len(known) > 0
    return is_plain and wanted.head(1000).is_sorted() and known.is_sorted()


def locate(known: pl.Series | pl.DataFrame, wanted: pl.Series | pl.DataFrame) -> Array:
    """For each wanted value or row, its place among the known ones, or −1. Those are distinct."""
    if isinstance(known, pl.Series) and isinstance(wanted, pl.Series) and _can_search(known, wanted):
        ids, sought = known.to_numpy(), wanted.to_numpy()
        if len(sought) % len(ids) == 0 and (sought.reshape(-1, len(ids)) == ids).all():  # every model has every user
            return np.tile(np.arange(len(ids)), len(sought) // len(ids))
        places = np.searchsorted(ids[:-1], sought)
        return np.where(ids.take(places) == sought, places, -1)
    known, wanted = (part.to_frame("key") if isinstance(part, pl.Series) else part for part in (known, wanted))
    if known.height == wanted.height and known.equals(wanted):
        return np.arange(known.height)
    joined = wanted.lazy().join(known.lazy().with_row_index("place"), known.columns, "left", maintain_order="left")
    return (
        joined.select(pl.col("place").cast(pl.Int64).fill_null(-1)).collect(engine="in-memory").to_series().to_numpy()
    )


@dataclass(frozen=True)
class Groups:
    """Group i belongs in slots[i]. Rows are reordered by `source_rows` alone: most are never looked at again."""

    slots: Array
    lengths: Array
    source: pl.DataFrame
    source_rows: Array | None = None

    @classmethod
    def of(cls, runs: Runs, slots: Array) -> Self:
        """Gather the runs by slot, dropping those of slot −1."""
        return cls(slots, runs.lengths, runs.rows).merged()

    def merged(self) -> Self:
        """One group for each slot, in the order in which they first appear: that keeps the reads close together."""
        slots, groups = self.slots, self
        if not len(slots) or (slots[0] >= 0 and (slots[1:] > slots[:-1]).all()):
            return self
        firsts, counts = arrays.runs(slots)
        if slots.min() < 0 or np.bincount(slots.take(firsts)).max() > 1:
            kept = np.flatnonzero(slots >= 0)
            appearance = np.full(slots.max() + 1, len(slots))
            np.minimum.at(appearance, slots.take(kept), kept)
            kept = kept.take(arrays.sort_packed(appearance.take(slots.take(kept)).view(np.uint64) << np.uint64(32))[1])
            lengths = self.lengths.take(kept)
            groups = replace(
                self.reordered(arrays.spans(self.starts.take(kept), lengths)), slots=slots.take(kept), lengths=lengths
            )
            firsts, counts = arrays.runs(groups.slots)
        lengths = np.diff(groups.lengths.cumsum().take(firsts + counts - 1), prepend=0)
        return replace(groups, slots=groups.slots.take(firsts), lengths=lengths)

    @cached_property
    def starts(self) -> Array:
        return arrays.starts_of(self.lengths)

    @cached_property
    def group_of_row(self) -> Array:
        return arrays.groups_of_rows(self.lengths)

    def group_of(self, rows: Array) -> Array:
        """For a few rows."""
        width = arrays.common_length(self.lengths)
        return rows // width if width else self.group_of_row.take(rows)

    @cached_property
    def _hashes(self) -> tuple[Array, bool]:
        hashed, is_exact = arrays.hashes(self.source["item_id"])
        return self._arranged(hashed), is_exact

    @property
    def hashed(self) -> Array:
        return self._hashes[0]

    @property
    def has_exact_hashes(self) -> bool:
        """If not, equal hashes are only candidates, to be confirmed on the ids."""
        return self._hashes[1]

    def _arranged(self, values: Array) -> Array:
        return values if self.source_rows is None else values.take(self.source_rows)

    def column(self, name: str) -> Array:
        return self._arranged(self.source[name].to_numpy())

    def series(self, name: str, rows: Array | None = None) -> pl.Series:
        rows = self.source_rows if rows is None else rows if self.source_rows is None else self.source_rows.take(rows)
        return self.source[name] if rows is None else arrays.gather(self.source[name], rows)

    def reordered(self, rows: Array) -> Self:
        """The same groups, their rows in another order."""
        return replace(self, source_rows=rows if self.source_rows is None else self.source_rows.take(rows))

    def only(self, rows: Array) -> Self:
        """Only these rows, in ascending order; a group that has none of them is dropped."""
        lengths = np.bincount(self.group_of_row[rows], minlength=len(self.lengths))
        return replace(self.reordered(rows), slots=self.slots[lengths > 0], lengths=lengths[lengths > 0])

    def without(self, rows: Array) -> Self:
        return self.only(np.delete(np.arange(self.lengths.sum()), rows)) if len(rows) else self

    def repeats(self, preferences: Callable[[Array, pl.Series], list[pl.Series]] | None = None) -> Array:
        """The rows whose item another row of the group has: all but the first, or the highest by `preferences`.

        Those get the rows that repeat, and the pair of group and item that each holds.
        """
        groups = arrays.groups_with_equal_hashes(self.hashed, self.lengths)
        if not len(groups):
            return groups
        rows = arrays.spans(self.starts[groups], self.lengths[groups])
        suspects = pl.DataFrame({"row": rows, "group": self.group_of_row[rows], "item": self.series("item_id", rows)})
        pair = pl.struct("group", "item")
        if preferences:
            suspects = suspects.filter(pair.is_duplicated())
            by = preferences(suspects["row"].to_numpy(), suspects.select(pair).to_series())
            by = [one.alias(f"by {at}") for at, one in enumerate(by)]
            suspects = suspects.with_columns(by).sort(pl.col("^by .*$"), descending=True, nulls_last=True)
        return suspects.filter(~pair.is_first_distinct())["row"].to_numpy()
