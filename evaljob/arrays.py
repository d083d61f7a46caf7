"""NumPy kernels over rows that lie in consecutive groups."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

Array = NDArray[Any]

_BLOCK = 1 << 18  # rows; the same steps take a third of the time on arrays that stay in the cache
_GOLDEN = np.uint32(0x9E3779B1)  # odd, so that multiplying by it loses nothing
_SHARED_ROW = 128  # NumPy sorts shorter rows of a table little faster than rows of this many


def blocks(lengths: Array) -> Iterator[tuple[slice, slice]]:
    """Whole groups, about a cache-sized block at a time: the groups, and their rows."""
    edges = np.append(0, lengths.cumsum())
    cuts = dict.fromkeys([*np.searchsorted(edges, np.arange(0, edges[-1], _BLOCK)).tolist(), len(lengths)])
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


def nonzero(values: Array) -> Array:
    """np.flatnonzero, for a few in a hundred. Up to a tenth it takes a path three times as slow, so pad past that."""
    padding = len(values) // 9 + 1
    flags = np.ones(len(values) + padding, bool)
    np.not_equal(values, 0, out=flags[:-padding])
    return flags.nonzero()[0][:-padding]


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


def add_to_groups(values: Array, amounts: Array, lengths: Array) -> None:
    """Add each group's amount to its rows, in place."""
    if (width := common_length(lengths) or 0) >= 32:
        values.reshape(-1, width)[:] += amounts[:, None]
    else:
        values += np.repeat(amounts, lengths)


def places(lengths: Array) -> Array:
    """Each row's place in its group, from 0."""
    return spans(np.zeros_like(lengths), lengths)


def spans(starts: Array, lengths: Array) -> Array:
    """The rows start, start + 1, ... of each group, end to end."""
    rows = (starts - starts_of(lengths)).take(groups_of_rows(lengths))
    rows += np.arange(len(rows))
    return rows


def runs(*columns: Array) -> tuple[Array, Array]:
    """The starts and lengths of the runs of rows that are equal in all the columns."""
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


def hashes(ids: pl.Series) -> tuple[Array, bool]:
    """32 bits for each id, and whether the ids are integers of 32 bits, no two of which share a hash."""
    hashed, row, is_exact = np.empty(len(ids), np.uint32), 0, ids.dtype == pl.Int64
    for chunk in ids.get_chunks():
        numbers = (chunk if chunk.dtype == pl.Int64 else chunk.hash()).to_numpy().view(np.uint64)
        for start in range(0, len(numbers), _BLOCK):
            block = numbers[start : start + _BLOCK]
            if chunk.dtype == pl.Int64 and np.bitwise_or.reduce(block) >> 32:
                block, is_exact = (block >> 32) * _GOLDEN + block, False
            np.multiply(block, _GOLDEN, out=hashed[row : (row := row + len(block))], dtype=np.uint32, casting="unsafe")
    return hashed, is_exact


def sort_packed(keys: Array, width: int | None = None) -> tuple[Array, Array]:
    """Sort unsigned 64-bit keys, in place, by the bits that a row number leaves free. Returns those and the order.

    NumPy sorts values with vector instructions, several times as fast as it finds an order. It is faster still
    with a `width`, if keys need to move only within stretches of that many.
    """
    row_bits = np.uint64(max(len(keys) - 1, 0).bit_length())
    row_mask = (np.uint64(1) << row_bits) - np.uint64(1)
    keys &= ~row_mask
    keys |= np.arange(len(keys), dtype=np.uint64)
    (keys.reshape(-1, width) if width else keys).sort()
    rows = (keys & row_mask).view(np.int64)
    keys >>= row_bits
    return keys, rows


def order(groups: Array | None, values: Array, *, descending: bool = False, width: int | None = None) -> Array:
    """The exact, stable order of the rows by group, then by value. Values hold no NaN."""
    if not len(values):
        return np.empty(0, np.int64)
    group_bits = 0 if groups is None else int(groups.max()).bit_length()
    keys = _ordered_bits(values, descending)
    keys -= keys.min()
    value_bits = int(keys.max()).bit_length()
    spare = 64 - group_bits - value_bits
    keys = np.left_shift(keys, spare, out=keys) if spare >= 0 else np.right_shift(keys, -spare, out=keys)
    if groups is not None:
        keys |= np.left_shift(groups, 64 - group_bits, dtype=np.uint64, casting="unsafe")
    keys, rows = sort_packed(keys, width)
    if spare >= (len(rows) - 1).bit_length():
        return rows
    # The keys lost low bits: where equal keys hide unequal values, order those rows by the values themselves.
    twins = np.flatnonzero(keys[1:] == keys[:-1])
    unequal = twins[values.take(rows.take(twins)) != values.take(rows[1:].take(twins))]
    if len(unequal):
        doubtful = keys[unequal][runs(keys[unequal])[0]]
        first = np.searchsorted(keys, doubtful)
        at = spans(first, np.searchsorted(keys, doubtful, "right") - first)
        frame = pl.DataFrame({"key": keys[at], "value": values[rows[at]], "row": rows[at]})
        rows[at] = frame.sort("key", "value", "row", descending=[False, descending, False])["row"].to_numpy()
    return rows


def order_within(lengths: Array, values: Array, *, descending: bool = False) -> Array:
    """The same, for groups that lie one after the other."""
    found = np.empty(len(values), np.int64)
    for groups, rows in blocks(lengths):
        own = lengths[groups]
        width = common_length(own)
        np.add(
            order(groups_of_rows(own), values[rows], descending=descending, width=width), rows.start, out=found[rows]
        )
    return found


def _ordered_bits(values: Array, descending: bool) -> Array:
    """Unsigned integers in the order of the values."""
    if values.dtype.kind == "f":
        bits = np.add(values, 0.0, dtype=np.float64).view(np.int64)  # adding 0 makes −0 into 0
        bits ^= (bits >> 63) & np.int64(2**63 - 1)
    else:
        bits = values.astype(np.int64)
    sign = 0 if values.dtype.kind == "u" else -(2**63)
    bits ^= np.int64(~sign if descending else sign)
    return bits.view(np.uint64)


def groups_with_equal_hashes(hashed: Array, lengths: Array) -> Array:
    """The groups in which two rows have the same hash, and rarely one in which they only start alike."""
    return joined(_equal_hashes(hashed[rows], lengths[groups]) + groups.start for groups, rows in blocks(lengths))


def _equal_hashes(hashed: Array, lengths: Array) -> Array:
    if not len(hashed) or (longest := int(lengths.max())) == 1:
        return np.empty(0, np.int64)
    if longest * len(lengths) > 3 * len(hashed):
        keys = np.repeat(np.arange(len(lengths), dtype=np.int64) << 32, lengths)
        keys |= hashed
        keys.sort()
        return np.unique(keys[1:][keys[1:] == keys[:-1]] >> 32)
    # Short groups share a row of the table. Their number in it, in the top bits, keeps them apart.
    bits = (_SHARED_ROW // 2 // longest).bit_length()
    table, size = np.empty((-(-len(lengths) >> bits), longest << bits), np.uint32), longest * len(lengths)
    cells = table.ravel()
    if size == len(hashed):
        np.right_shift(hashed, bits, out=cells[:size])
    else:
        table[:] = np.arange(longest << bits) % longest
        cells[:size][cells[:size] < np.repeat(lengths.astype(np.uint32), longest)] = hashed >> bits
    if bits:
        table |= (np.arange(longest << bits) // longest << 32 - bits).astype(np.uint32)
    table.sort(axis=1)
    twins = np.flatnonzero(with_previous(np.equal, cells[:size], slice(None, None, longest)))
    return np.unique(twins // longest)


def smaller_before(levels: Array, lengths: Array) -> Array:
    """For each row, how many earlier rows of its group have a smaller level. Levels are whole numbers from 0.

    One stable split for each bit, highest first (a wavelet matrix): time n · log(levels), memory n.
    """
    return joined(_smaller_before(levels[rows], lengths[groups]) for groups, rows in blocks(lengths))


def _smaller_before(levels: Array, lengths: Array) -> Array:
    size = len(levels)
    counts, rows, levels = np.zeros(size, np.int32), np.arange(size, dtype=np.int32), levels.astype(np.int32)
    first = np.repeat(starts_of(lengths), lengths).astype(np.int32)  # where the rows that agree so far begin
    zeros_before = np.zeros(size + 1, np.int32)
    for bit in reversed(range(int(levels.max(initial=0)).bit_length())):
        is_zero = (levels & (1 << bit)) == 0
        np.cumsum(is_zero, out=zeros_before[1:], dtype=np.int32)
        zeros_before_first = zeros_before.take(first)
        counts += (zeros_before[:-1] - zeros_before_first) * ~is_zero
        if bit:
            first = np.where(is_zero, zeros_before_first, zeros_before[-1] + first - zeros_before_first)
            split = np.concatenate([np.flatnonzero(is_zero), np.flatnonzero(~is_zero)])
            counts, rows, levels, first = (column.take(split) for column in (counts, rows, levels, first))
    result = np.empty_like(counts)
    result[rows] = counts
    return result
