"""Rank sums from value counts. Consecutive ranges of values merge with `+`, the lower range first."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from evaljob.kernels.arrays import Array, equal_ranges, lengths_of, with_previous
from evaljob.kernels.order import order


class Counts(NamedTuple):
    """How often each group holds each value."""

    group: Array
    value: Array
    times: Array

    @classmethod
    def of(cls, rows: Array) -> Self:
        """Each row of the matrix is a group. NaN is left out."""
        values = np.sort(rows, axis=1).ravel()
        width = max(rows.shape[1], 1)
        is_start = with_previous(np.not_equal, values, np.empty(0, np.int64))
        is_start[::width] = True
        starts = np.flatnonzero(is_start)
        per_row = lengths_of(np.searchsorted(starts, np.arange(len(rows)) * width), len(starts))
        group = np.repeat(np.arange(len(rows), dtype=np.int16), per_row)
        found = cls(group, values.take(starts), lengths_of(starts, len(values)).astype(np.int32))
        return found._without_nan()

    @classmethod
    def listed(cls, rows: Array) -> Self:
        """The same without the sort, each value on its own."""
        group = np.repeat(np.arange(len(rows), dtype=np.int16), rows.shape[1])
        return cls(group, rows.ravel(), np.ones(rows.size))._without_nan()

    @classmethod
    def concat(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def _without_nan(self) -> Self:
        is_nan = np.isnan(self.value)
        return self.take(np.flatnonzero(~is_nan)) if is_nan.any() else self

    def take(self, rows: Array | slice) -> Self:
        return type(self)(self.group[rows], self.value[rows], self.times[rows])

    def rounded(self, decimals: int) -> Self:
        return self._replace(value=rounded(self.value, decimals))

    def by_value(self) -> Self:
        return self.take(order(None, self.value))

    def by_sign(self) -> Self:
        """Ascending differences as their sizes: group 0 the positive ones, 1 the negative. Zeros are dropped."""
        signed = type(self)((self.value < 0).astype(np.int16), np.abs(self.value), self.times)
        signed = signed.take(np.flatnonzero(self.value))
        return signed.take(np.argsort(signed.value, kind="stable"))  # which merges the two sorted runs in one pass


def rounded(values: Array, decimals: int) -> Array:
    result: Array = np.round(values, min(decimals, 290))
    return result


@dataclass(frozen=True)
class Ranks:
    """Of groups ranked together, ties taking their mean rank. Ranks are measured from their overall mean.

    Sums of squares take the place of the usual tie term, whose cubes overflow.
    """

    n: Array
    sums: Array
    squares: float
    distinct: int

    @classmethod
    def of(cls, counts: Counts, groups: int) -> Self:
        """From counts in ascending order of value."""
        starts, lengths = equal_ranges(counts.value)
        group, times = counts.group.astype(np.int64), counts.times.astype(np.float64)
        up_to = counts.times.cumsum(dtype=np.int64).take(starts + lengths - 1)
        tied = np.diff(up_to, prepend=0)
        rank = up_to - (tied + up_to[-1:]) / 2
        sums = np.bincount(group, times * np.repeat(rank, lengths), groups)
        return cls(np.bincount(group, times, groups), sums, float((tied * rank * rank).sum()), len(starts))

    def __add__(self, higher: Self) -> Self:
        low, high = self.n.sum(), higher.n.sum()
        return type(self)(
            self.n + higher.n,
            self.sums + higher.sums + (higher.n * low - self.n * high) / 2,
            self.squares + higher.squares + low * high * (low + high) / 4,
            self.distinct + higher.distinct,
        )
