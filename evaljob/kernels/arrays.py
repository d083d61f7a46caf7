"""Index arithmetic on rows that lie in consecutive groups."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

Array = NDArray[Any]

BLOCK = 1 << 18  # rows; the same steps take a third of the time on arrays that stay in the cache


def blocks(lengths: Array) -> Iterator[tuple[slice, slice]]:
    """Whole groups, about a cache-sized block at a time: the groups, and their rows."""
    edges = np.append(0, lengths.cumsum())
    cuts = dict.fromkeys([*np.searchsorted(edges, np.arange(0, edges[-1], BLOCK)).tolist(), len(lengths)])
    for first, end in itertools.pairwise(cuts):
        yield slice(first, end), slice(edges[first], edges[end])


def joined(parts: Iterable[Array]) -> Array:
    """Row numbers from several blocks, or from none."""
    return np.concatenate([np.empty(0, np.int64), *parts])


def gather(column: pl.Series, rows: Array) -> pl.Series:
    if column.dtype == pl.Int64 and column.n_chunks() == 1 and not column.has_nulls():
        return pl.Series(column.name, column.to_numpy().take(rows))
    # Polars converts any other index while it holds the interpreter lock.
    return column[pl.Series(rows.astype(np.uint32, copy=False))]


def stacked(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """pl.concat, without a detour through Polars' threads."""
    first, *others = frames
    whole = first.clone()
    for frame in others:
        whole.vstack(frame, in_place=True)
    return whole


def column_of(name: str, values: Array) -> pl.Series:
    """With null for NaN."""
    return pl.Series(name, values.ravel(), nan_to_null=bool(np.isnan(values.sum())))


def starts_of(lengths: Array) -> Array:
    starts = np.cumsum(lengths)
    starts -= lengths
    return starts


def groups_of_rows(lengths: Array) -> Array:
    """Each row's group. np.repeat is slow on short groups, and holds the interpreter lock meanwhile."""
    ends = lengths.cumsum()
    if not len(ends) or ends[-1] > 8 * len(ends) or not lengths.all():
        return np.repeat(np.arange(len(lengths)), lengths)
    groups = np.zeros(ends[-1], np.int64)
    groups[ends[:-1]] = 1
    return groups.cumsum(out=groups)


def common_length(lengths: Array) -> int | None:
    return int(lengths[0]) if len(lengths) and (lengths == lengths[0]).all() else None


def places(lengths: Array) -> Array:
    """Each row's place in its group, from 0."""
    return spans(np.zeros_like(lengths), lengths)


def spans(starts: Array, lengths: Array) -> Array:
    """The rows start, start + 1, ... of each group, end to end."""
    rows = (starts - starts_of(lengths)).take(groups_of_rows(lengths))
    rows += np.arange(len(rows))
    return rows


def equal_ranges(*columns: Array) -> tuple[Array, Array]:
    """The starts and lengths of the ranges of neighbouring rows that are equal in all the columns."""
    is_start = np.ones(len(columns[0]), bool)
    np.not_equal(columns[0][1:], columns[0][:-1], out=is_start[1:])
    for column in columns[1:]:
        is_start[1:] |= column[1:] != column[:-1]
    starts = np.flatnonzero(is_start)
    return starts, lengths_of(starts, len(is_start))


def lengths_of(starts: Array, rows: int) -> Array:
    lengths = np.empty_like(starts)
    np.subtract(starts[1:], starts[:-1], out=lengths[:-1])
    lengths[-1:] = rows - starts[-1:]
    return lengths


def with_previous(comparison: np.ufunc, values: Array, starts: Array | slice) -> Array:
    """For each row, comparison(its value, the previous row's); false at the start of a group."""
    result = np.empty(len(values), bool)
    comparison(values[1:], values[:-1], out=result[1:])
    result[starts] = False
    return result
