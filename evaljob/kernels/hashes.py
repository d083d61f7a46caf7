"""Item ids as 32-bit hashes, which find the candidates for a repeat or a match."""

import numpy as np
import polars as pl

from evaljob.kernels.arrays import BLOCK, Array, blocks, joined, with_previous

_GOLDEN = np.uint32(0x9E3779B1)  # odd, so that multiplying by it loses nothing
_SHARED_ROW = 128  # NumPy sorts shorter rows of a table little faster than rows of this many


def hashes(ids: pl.Series) -> tuple[Array, bool]:
    """32 bits for each id, and whether the ids are integers of 32 bits, no two of which share a hash."""
    hashed, row, is_exact = np.empty(len(ids), np.uint32), 0, ids.dtype == pl.Int64
    for chunk in ids.get_chunks():
        numbers = (chunk if chunk.dtype == pl.Int64 else chunk.hash()).to_numpy().view(np.uint64)
        for start in range(0, len(numbers), BLOCK):
            block = numbers[start : start + BLOCK]
            if chunk.dtype == pl.Int64 and np.bitwise_or.reduce(block) >> 32:
                block, is_exact = (block >> 32) * _GOLDEN + block, False
            np.multiply(block, _GOLDEN, out=hashed[row : (row := row + len(block))], dtype=np.uint32, casting="unsafe")
    return hashed, is_exact


def groups_with_equal_hashes(hashed: Array, lengths: Array) -> Array:
    """The groups in which two rows have the same hash, and rarely one in which they only start alike."""
    return joined(_equal_hashes(hashed[rows], lengths[groups]) + groups.start for groups, rows in blocks(lengths))


def _equal_hashes(hashed: Array, lengths: Array) -> Array:
    """Sorts each group as a row of a table, so that equal hashes become neighbours. Uneven groups would waste it."""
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
