"""Random numbers that follow from ids and a seed alone, and so are the same on any layout and in any version."""

import numpy as np
import polars as pl

from evaljob.kernels.arrays import Array
from evaljob.kernels.indexes import index_in


def mixed(bits: Array) -> Array:
    """The output function of the SplitMix64 generator."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    bits ^= bits >> np.uint64(31)
    return bits


def seeded_numbers(ids: pl.Series, seed: int) -> Array:
    """A 64-bit number for each id, the same for 7 and "7". Polars' hash would change with its version."""
    texts = ids.cast(pl.String) + "."  # so that none is empty
    lengths = texts.str.len_bytes().to_numpy().astype(np.int64)
    letters, starts = np.frombuffer(texts.str.join().item().encode(), np.uint8), lengths.cumsum() - lengths
    places = (np.arange(len(letters)) - np.repeat(starts, lengths)).astype(np.uint64)
    salt = mixed(np.array([seed % 2**64], np.uint64))
    return mixed(np.add.reduceat(mixed((places << np.uint64(8) | letters) + salt), starts))


def seeded_shares(users: pl.Series, lengths: pl.Series, items: pl.Series, seed: int) -> pl.Series:
    """A number from 0 up to 1 for each pair. Each user has so many of the items, in turn."""
    if items.is_empty():
        return pl.Series(dtype=pl.Float64)
    known = items.unique()
    of_item = mixed(seeded_numbers(known, seed)).take(index_in(known, items).to_numpy())
    bits = mixed(np.repeat(seeded_numbers(users, seed), lengths.to_numpy()) + of_item)
    return pl.Series((bits >> np.uint64(11)) / 2.0**53)


def shuffled(index: pl.Series, keys: Array, size: int) -> pl.Series:
    """Where each index goes in the random order of 0 up to `size` that its key stands for. No order is stored.

    A Feistel network permutes all numbers of an even count of bits. One that lands beyond `size` goes round again.
    """
    half = np.uint64(max(((size - 1).bit_length() + 1) // 2, 3))
    mask, numbers = (np.uint64(1) << half) - np.uint64(1), index.to_numpy().astype(np.uint64)
    rows = np.arange(len(numbers))
    while len(rows):
        left, right, key = numbers[rows] >> half, numbers[rows] & mask, keys[rows]
        for step in range(4):
            left, right = right, left ^ (mixed(key + (right << np.uint64(2) | np.uint64(step))) & mask)
        numbers[rows] = left << half | right
        rows = rows[numbers[rows] >= size]
    return pl.Series(numbers.astype(np.int64))
