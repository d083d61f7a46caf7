"""Rows in consecutive groups, such as a user's. What a group's rows share is stored and looked up only once."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from evaljob.kernels import arrays, hashes
from evaljob.kernels.arrays import Array, gather
from evaljob.kernels.order import sort_packed


@dataclass(frozen=True)
class Groups:
    """`keys` has a row for each group, with its `length`. Several groups may have the same keys, until `merged`.

    Rows are reordered and dropped through `order` alone, as most are never looked at again.
    """

    keys: pl.DataFrame
    source: pl.DataFrame
    order: Array | None = None  # the rows of `source`, if not all of them as they lie

    @classmethod
    def of(cls, frame: pl.DataFrame, keys: Sequence[str], *, regroup: bool = False) -> Self:
        """Neighbours with equal keys form a group. With `regroup`, equal values of the first key become neighbours."""
        columns, rest = [frame[key] for key in keys], [column for column in frame if column.name not in keys]
        if regroup:
            order, stand_in = _order_by_hash(columns[0])
            starts = _starts([stand_in, *(gather(column, order) for column in columns[1:])])
            firsts, rest = order.take(starts), [gather(column, order) for column in rest]
        else:
            firsts = starts = _starts(columns)
        if regroup or len(starts) < frame.height:
            columns = [gather(column, firsts) for column in columns]
        lengths = pl.Series("length", arrays.lengths_of(starts, frame.height))
        return cls(pl.DataFrame([*columns, lengths]), pl.DataFrame(rest))

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        rows = [part.rows for part in parts]
        is_alike = all(one.dtypes == rows[0].dtypes for one in rows)  # widening takes a query
        return cls(
            arrays.stacked(part.keys for part in parts),
            arrays.stacked(rows) if is_alike else pl.concat(rows, how="vertical_relaxed"),
        )

    def __len__(self) -> int:
        return self.keys.height

    def __contains__(self, column: str) -> bool:
        return column in self.keys or column in self.source

    @cached_property
    def height(self) -> int:
        """The number of rows."""
        return int(self.lengths.sum())

    @cached_property
    def rows(self) -> pl.DataFrame:
        """Without their keys."""
        if self.order is None:
            return self.source
        return pl.DataFrame([gather(column.rechunk(), self.order) for column in self.source])

    def column(self, name: str, rows: Array | None = None) -> pl.Series:
        """A key or another column, for all rows or for some."""
        if name in self.keys:
            groups = self.group_of_row if rows is None else self.group_of(rows)
            return gather(self.keys[name], groups)
        if self.order is not None:
            rows = self.order if rows is None else self.order.take(rows)
        return self.source[name] if rows is None else gather(self.source[name], rows)

    def frame(self, *names: str) -> pl.DataFrame:
        """Plain rows: these columns, or all."""
        names = names or (*self.keys.drop("length").columns, *self.source.columns)
        is_plain = len(self) == self.height
        return pl.DataFrame(
            [self.keys[name] if is_plain and name in self.keys else self.column(name) for name in names]
        )

    def with_keys(self, **keys: pl.Series) -> Self:
        """With these keys in place of the present ones."""
        return replace(self, keys=pl.DataFrame({**keys, "length": self.keys["length"]}))

    def filter(self, on_keys: pl.Expr) -> Self:
        groups = self.keys.select(on_keys.arg_true()).to_series()
        return self if len(groups) == len(self) else self.take(groups.to_numpy())

    def filter_rows(self, is_kept: pl.Series) -> Self:
        return self if is_kept.all() else self.only(np.flatnonzero(is_kept.to_numpy()))

    def counts(self, flags: pl.Series) -> pl.Series:
        """For each group, how many of its rows have the flag."""
        return pl.Series(np.add.reduceat(flags.to_numpy(), self.starts, dtype=np.int64))

    def first_rows(self) -> Self:
        return self if len(self) == self.height else self.only(self.starts)

    def without(self, rows: pl.Series) -> Self:
        """Less the rows of these numbers."""
        return self.only(np.delete(np.arange(self.height), rows.to_numpy())) if len(rows) else self

    def with_values(self, rows: pl.Series, values: pl.Series) -> Self:
        """With these values of a column in the rows of these numbers."""
        column = self.array(values.name).copy()
        column[rows.to_numpy()] = values.to_numpy()
        return type(self)(self.keys, self.rows.with_columns(pl.Series(values.name, column)))

    def partition(self, numbers: pl.Series) -> dict[int, Self]:
        """The groups by their number, which counts from 0."""
        number = numbers.to_numpy()
        sizes, groups = np.bincount(number), self
        if (number[1:] < number[:-1]).any():
            groups = self.take(np.argsort(number.astype(np.min_scalar_type(len(sizes))), kind="stable"))
        edges = np.append(0, sizes.cumsum())
        row_edges = np.append(0, groups.lengths.cumsum())[edges]
        return {
            at: type(self)(groups.keys[edges[at] : edges[at + 1]], groups.rows[row_edges[at] : row_edges[at + 1]])
            for at in np.flatnonzero(sizes).tolist()
        }

    def merged(self, key: str) -> Self:
        """One group for each value of a key that counts from 0, less those where it is null.

        They come in the order in which they first appear, which keeps the reads close together.
        """
        number, groups = self.keys[key].fill_null(-1).to_numpy(), self
        if not len(number) or (number[0] >= 0 and (number[1:] > number[:-1]).all()):
            return self
        firsts, counts = arrays.equal_ranges(number)
        if number.min() < 0 or np.bincount(number.take(firsts)).max() > 1:
            kept = np.flatnonzero(number >= 0)
            appearance = np.full(number.max() + 1, len(number))
            np.minimum.at(appearance, number.take(kept), kept)
            kept = kept.take(sort_packed(appearance.take(number.take(kept)).view(np.uint64) << np.uint64(32))[1])
            groups = self.take(kept)
            firsts, counts = arrays.equal_ranges(number.take(kept))
        return groups._with_lengths(firsts, np.diff(groups.lengths.cumsum().take(firsts + counts - 1), prepend=0))

    def regrouped(self) -> Self:
        """With equal values of the first key as neighbours, and neighbours with equal keys joined."""
        if not len(self):
            return self
        first, *others = self.keys.drop("length")
        order, stand_in = _order_by_hash(first)
        starts = _starts([stand_in, *(gather(column, order) for column in others)])
        rows = arrays.spans(self.starts.take(order), lengths := self.lengths.take(order))
        return self.reordered(rows)._with_lengths(order.take(starts), np.add.reduceat(lengths, starts))

    # The rest serves the other kernels, and speaks in row numbers.

    @cached_property
    def lengths(self) -> Array:
        return self.keys["length"].to_numpy()

    @cached_property
    def starts(self) -> Array:
        return arrays.starts_of(self.lengths)

    @cached_property
    def group_of_row(self) -> Array:
        return arrays.groups_of_rows(self.lengths)

    def group_of(self, rows: Array) -> Array:
        width = arrays.common_length(self.lengths)
        return rows // width if width else self.group_of_row.take(rows)

    def array(self, name: str) -> Array:
        return self._arranged(self.source[name].to_numpy())

    @cached_property
    def item_hashes(self) -> tuple[Array, bool]:
        """And whether they are exact. If not, equal hashes are only candidates, to be confirmed on the ids."""
        hashed, is_exact = hashes.hashes(self.source["item_id"])
        return self._arranged(hashed), is_exact

    def _arranged(self, values: Array) -> Array:
        return values if self.order is None else values.take(self.order)

    def reordered(self, rows: Array) -> Self:
        return replace(self, order=rows if self.order is None else self.order.take(rows))

    def take(self, groups: Array) -> Self:
        rows = arrays.spans(self.starts.take(groups), lengths := self.lengths.take(groups))
        return self.reordered(rows)._with_lengths(groups, lengths)

    def only(self, rows: Array) -> Self:
        """Only these rows, in ascending order; a group that has none of them is dropped."""
        lengths = arrays.lengths_of(np.searchsorted(rows, self.starts), len(rows))
        return self.reordered(rows)._with_lengths(kept := np.flatnonzero(lengths), lengths.take(kept))

    def _with_lengths(self, groups: Array, lengths: Array) -> Self:
        keys = [gather(key.rechunk(), groups) for key in self.keys if key.name != "length"]
        return replace(self, keys=pl.DataFrame([*keys, pl.Series("length", lengths)]))


def is_scattered(key: pl.Series) -> bool:
    """Whether the first rows show that equal values do not lie together."""
    sample = key.head(4096)
    return len(_starts([sample])) > len(sample) / 2 and not sample.is_sorted()


def _starts(keys: list[pl.Series]) -> Array:
    return np.flatnonzero(functools.reduce(np.logical_or, map(_changes, keys)))


def _changes(column: pl.Series) -> Array:
    """Whether each value differs from the one above."""
    changes, row, last = np.empty(len(column), bool), 0, None
    for chunk in filter(len, column.get_chunks()):  # joining the chunks would copy them
        changes[row], rest = chunk[0] != last, changes[row + 1 : row + len(chunk)]
        if chunk.dtype == pl.Int64:
            np.not_equal((values := chunk.to_numpy())[1:], values[:-1], out=rest)
        else:
            rest[:] = (chunk[1:] != chunk[:-1]).to_numpy()
        row, last = row + len(chunk), chunk[-1]
    return changes


def _order_by_hash(key: pl.Series) -> tuple[Array, pl.Series]:
    """The rows in the order of their key's hash, and a column in that order that changes where the key does."""
    if key.dtype == pl.Int64 and 0 <= (values := key.to_numpy()).min() <= values.max() < 2**32:
        own, order = sort_packed(values.view(np.uint64) << np.uint64(32))  # such ids are their own hash
        return order, pl.Series(own.view(np.int64))
    hashed, order = sort_packed(key.hash().to_numpy(writable=True))
    starts, lengths = arrays.equal_ranges(hashed)
    order, twin = order.astype(np.uint32), np.empty(len(order), np.uint32)
    twin[order] = np.repeat(order.take(starts), lengths)
    # Comparing text is four times as fast in its stored order as in the new one.
    is_exact = gather(key, twin).equals(key)
    return order, pl.Series(hashed.view(np.int64)) if is_exact else gather(key, order)
