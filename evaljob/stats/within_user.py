"""Comparisons of models within each user: wins and losses, Friedman's ranks, and seeded sign flips."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from evaljob.kernels.arrays import Array
from evaljob.kernels.seeded import mixed
from evaljob.stats.ranks import rounded

_BLOCK_BYTES = 1 << 21  # of users at a time, so that they stay in the cache


def narrowed(values: Array, distinct: Array, decimals: int) -> Array | None:
    """The values as small integers in the same order, equal just where their difference rounds to 0, if that can be.

    Comparing every pair of models is quadratic, and bytes compare many times as fast as differences of floats.
    """
    if len(distinct) > max(values.size // 2, 1000):
        return None  # hardly any repeat, and sorting them all would cost more than it saves
    distinct = np.unique(distinct)
    if len(distinct) < 2:
        return np.zeros(values.shape, np.uint8)
    is_step = rounded(np.diff(distinct), decimals) > 0
    firsts, lasts = distinct[np.append(True, is_step)], distinct[np.append(is_step, True)]
    # Friedman's test rounds the values, and the others their differences: the codes must serve both.
    if rounded(lasts - firsts, decimals).any() or ((np.diff(rounded(distinct, decimals)) > 0) != is_step).any():
        return None
    for kind in (np.uint8, np.uint16, np.uint32):
        # The odd factor keeps simple fractions away from the edges between codes.
        scale = np.iinfo(kind).max * 0.9993171 / (distinct[-1] - distinct[0])

        def code(some: Array, kind: type = kind, scale: float = scale) -> Array:
            shifted = some - distinct[0] if distinct[0] else some
            result: Array = np.multiply(shifted, scale, out=np.empty(some.shape, kind), casting="unsafe")
            return result

        if np.array_equal(np.diff(code(distinct)) > 0, is_step):
            return code(values)
    return None


def _above_and_below(a: Array, b: Array, decimals: int) -> tuple[Array, Array]:
    if a.dtype.kind == "u":
        return a > b, a < b
    difference, half = a - b, 0.5 * 10.0**-decimals
    return difference > half, difference < -half


def _blocks(values: Array) -> Iterator[Array]:
    """Each is filled up to whole words of 64 with users who tie everywhere, and so count for nothing."""
    step = max(_BLOCK_BYTES // values.itemsize // len(values) // 64, 64) * 64
    for start in range(0, values.shape[1], step):
        users = min(step, values.shape[1] - start)
        block = np.zeros((len(values), users + -users % 64), values.dtype)
        block[:, :users] = values[:, start : start + users]
        yield block


def _count_in_rows(flags: Array) -> Array:
    counts: Array = np.bitwise_count(np.packbits(flags, axis=1).view(np.uint64)).sum(axis=1, dtype=np.int64)
    return counts


def count_above(values: Array, pairs: Sequence[tuple[int, int]], decimals: int) -> Array:
    """[a, b]: the users for whom model a has the higher value. Filled for the pairs, both ways round."""
    above, below = np.zeros((2, len(values), len(values)), np.int64)
    within_user: list[Any] = [np.transpose(pairs)] if are_few(values, pairs) else _by_rival(pairs)
    for block in _blocks(values):
        for a, b in within_user:
            higher, lower = _above_and_below(block[a], block[b], decimals)
            above[a, b] += _count_in_rows(higher)
            below[a, b] += _count_in_rows(lower)
    return np.maximum(above, below.T)


def are_few(values: Array, pairs: Sequence[tuple[int, int]]) -> bool:
    """Whether all pairs are best compared in one step: in a small segment, the steps cost more than the values."""
    return 0 < len(pairs) * values[:1].nbytes <= _BLOCK_BYTES // 2


def _by_rival(pairs: Sequence[tuple[int, int]]) -> list[tuple[slice, int]]:
    """Each second model of a pair, after a stretch of models that holds all its firsts."""
    rivals: dict[int, slice] = {}
    for a, b in pairs:
        known = rivals.get(b, slice(a, a + 1))
        rivals[b] = slice(min(known.start, a), max(known.stop, a + 1))
    return [(others, b) for b, others in rivals.items()]


def within_ranks(values: Array, decimals: int) -> Array:
    """Each model's sum of its centred rank within the user, and last the sum of all their squares."""
    sums = np.zeros(len(values) + 1)
    for block in _blocks(values if values.dtype.kind == "u" else rounded(values, decimals)):
        twice = np.zeros(block.shape, np.int8 if len(values) < 128 else np.int16)
        for row in block:
            twice += (block > row).view(np.int8)
            twice -= (block < row).view(np.int8)
        sums[:-1] += twice.sum(axis=1, dtype=np.int64) / 2
        sums[-1] += np.square(twice, dtype=np.int32).sum(dtype=np.int64) / 4
    return sums


def flipped_sums(values: Array, units: Array, permutations: int) -> Array:
    """[flip, model]: the sum over users of a random sign × the value. Row 0 flips nothing.

    A user's signs follow from their own 64-bit number alone, so neither order nor shards change them.
    """
    values = values - values[0]
    differs = values.any(axis=0)
    values, units = values[:, differs], units[differs]
    steps = np.arange(1, -(-permutations // 64) + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    flipped = np.zeros((len(values), permutations))
    step = max(_BLOCK_BYTES // 8 // permutations, 16)
    for start in range(0, len(units), step):
        bits = mixed(units[start : start + step, None] + steps)
        flips = np.unpackbits(bits.view(np.uint8), axis=1, count=permutations)
        flipped += values[:, start : start + step] @ flips.astype(np.float64)
    plain = values.sum(axis=1)
    return np.vstack([plain, plain - 2 * flipped.T])
