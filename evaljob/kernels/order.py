"""Sorting, by packing each row's value and number into one integer."""

import numpy as np
import polars as pl

from evaljob.kernels.arrays import Array, blocks, common_length, equal_ranges, groups_of_rows, spans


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
    used = int(np.bitwise_or.reduce(keys))
    idle = (used & -used).bit_length() - 1 if used else 64  # low bits that are 0 in all, as in a Float32
    keys = np.left_shift(keys, spare, out=keys) if spare >= 0 else np.right_shift(keys, -spare, out=keys)
    if groups is not None:
        keys |= np.left_shift(groups, 64 - group_bits, dtype=np.uint64, casting="unsafe")
    keys, rows = sort_packed(keys, width)
    if spare + idle >= (len(rows) - 1).bit_length():
        return rows
    # The keys lost low bits: where equal keys hide unequal values, order those rows by the values themselves.
    twins = np.flatnonzero(keys[1:] == keys[:-1])
    unequal = twins[values.take(rows.take(twins)) != values.take(rows[1:].take(twins))]
    if len(unequal):
        doubtful = keys[unequal][equal_ranges(keys[unequal])[0]]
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
