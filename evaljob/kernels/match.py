"""Finding which rows of many lists hold an item of their owner's set, such as the user's relevant items."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from evaljob.kernels import arrays
from evaljob.kernels.arrays import Array
from evaljob.kernels.groups import Groups
from evaljob.kernels.order import order_within

_CELLS_PER_ITEM = 24  # at most about one in this many other items finds its cell taken


class ItemSets:
    """One set of items for each owner, as a hash table that rules out most other items in one look-up.

    The sets' items lie sorted by set and hash. A cell holds 0, or 1 + the place in its set of the cell's first item.
    """

    def __init__(self, sets: Groups, owners: pl.Series, size: int) -> None:
        """`owners` has each set's owner, from 0 up to `size`."""
        self.sets, count, hashed = sets, len(sets), sets.item_hashes[0]
        self._before = sets.starts - 1
        self.set_of_owner = np.full(size + 1, count)  # one more set, which is empty
        self.set_of_owner[owners.to_numpy()] = np.arange(count)
        self.rows = order_within(sets.lengths, hashed)
        keys = np.repeat(np.arange(count) << 32, sets.lengths) | hashed.take(self.rows)
        self.keys = np.append(keys, np.iinfo(np.int64).max)
        self.bits = max(_CELLS_PER_ITEM * len(keys) // max(count, 1), 1).bit_length()
        self.cells = np.zeros(count + 1 << self.bits, np.uint8)
        cell = keys >> (32 - self.bits)
        firsts = arrays.equal_ranges(cell)[0]
        self.cells[cell.take(firsts)] = np.minimum(arrays.places(sets.lengths).take(firsts) + 1, 255)

    def _candidates(self, lists: Groups, sets: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Block by block, the rows whose cell is taken: the row, its key, and where the cell's first item lies."""
        index_type = np.uint32 if len(self.cells) <= 2**32 else np.int64
        for groups, block in arrays.blocks(lists.lengths):
            hashed = lists.item_hashes[0][block]
            cells: Array = (hashed >> 32 - self.bits).astype(index_type, copy=False)
            _add_to_groups(cells, (sets[groups] << self.bits).astype(index_type), lists.lengths[groups])
            places = self.cells.take(cells)
            rows = _nonzero(places)
            own = np.right_shift(cells.take(rows), self.bits, dtype=np.int64, casting="unsafe")
            yield rows + block.start, own << 32 | hashed.take(rows), self._before.take(own) + places.take(rows)

    def _with_equal_hash(self, lists: Groups, sets: Array) -> tuple[Array, Array]:
        """The rows whose hash their set holds, and where it first does."""
        blocks = list(self._candidates(lists, sets))
        rows, keys, at = (arrays.joined(block[part] for block in blocks) for part in range(3))
        is_found = self.keys.take(at) == keys
        further = np.flatnonzero((self.keys[1:].take(at) <= keys) & ~is_found)  # the cell holds several items
        at[further] = np.searchsorted(self.keys, keys[further])
        is_found[further] = self.keys[at[further]] == keys[further]
        found = np.flatnonzero(is_found)
        return rows.take(found), at.take(found)

    def find(self, lists: Groups, owners: pl.Series) -> tuple[Array, Array]:
        """The rows of the lists that match, in ascending order, and the rows of the sets that they match."""
        rows, at = self._with_equal_hash(lists, self.set_of_owner.take(owners.fill_null(-1).to_numpy()))
        if lists.item_hashes[1] and self.sets.item_hashes[1]:
            return rows, self.rows.take(at)

        def is_other_item(some: Array | slice) -> Array:
            ours = self.sets.column("item_id", self.rows.take(at[some]))
            return (lists.column("item_id", rows[some]) != ours).to_numpy()

        # Equal hashes are confirmed on the ids. A set may hold several items of one hash, hence the loop.
        doubtful, false = np.flatnonzero(is_other_item(slice(None))), []
        while len(doubtful):
            has_more = self.keys[at[doubtful] + 1] == self.keys[at[doubtful]]
            false.append(doubtful[~has_more])
            doubtful = doubtful[has_more]
            at[doubtful] += 1
            doubtful = doubtful[is_other_item(doubtful)]
        if false:
            rows, at = (np.delete(column, arrays.joined(false)) for column in (rows, at))
        return rows, self.rows.take(at)

    def holds(self, lists: Groups, owners: pl.Series) -> pl.Series:
        """For each row of the lists. `owners` has each list's, or null."""
        is_held = np.zeros(lists.lengths.sum(), bool)
        is_held[self.find(lists, owners)[0]] = True
        return pl.Series(is_held)

    def rows_in(self, lists: Groups, owners: pl.Series) -> pl.Series:
        """For each row of the sets, a row of `lists.source` that holds it, or null."""
        rows, matches = self.find(lists, owners)
        found = np.full(len(self.rows), -1)
        found[matches] = rows if lists.order is None else lists.order.take(rows)
        return pl.Series(found).set(pl.Series(found < 0), None)


def _nonzero(values: Array) -> Array:
    """np.flatnonzero, for a few in a hundred. Up to a tenth it takes a path three times as slow, so pad past that."""
    padding = len(values) // 9 + 1
    flags = np.ones(len(values) + padding, bool)
    np.not_equal(values, 0, out=flags[:-padding])
    return flags.nonzero()[0][:-padding]


def _add_to_groups(values: Array, amounts: Array, lengths: Array) -> None:
    """Add each group's amount to its rows, in place."""
    if (width := arrays.common_length(lengths) or 0) >= 32:
        values.reshape(-1, width)[:] += amounts[:, None]
    else:
        values += np.repeat(amounts, lengths)
