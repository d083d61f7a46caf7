"""Finding which rows of many lists hold an item of their owner's set, such as the user's relevant items."""

import numpy as np

from evaljob import arrays
from evaljob.arrays import Array
from evaljob.scoring.groups import Groups

_FLAGS_PER_ITEM = 12  # about one in this many other items passes the filter


class ItemSets:
    """One set of items for each owner, with a table of flags that rules out most other items in one look-up."""

    def __init__(self, sets: Groups, owners: int) -> None:
        self.sets = sets
        owner = np.repeat(sets.slots, sets.lengths)
        self.rows = arrays.order(owner, sets.hashed)
        self.keys = np.append((owner << 32 | sets.hashed).take(self.rows), np.iinfo(np.int64).max)
        self.bits = max(_FLAGS_PER_ITEM * len(owner) // max(owners, 1), 1).bit_length()
        self.flags = np.zeros(owners << self.bits, bool)
        self.flags[self.keys[:-1] >> (32 - self.bits)] = True

    def find(self, lists: Groups, owners: Array) -> tuple[Array, Array]:
        """The rows of the lists that match, in ascending order, and the rows of the sets that they match."""
        flags = np.repeat(owners << self.bits, lists.lengths)
        flags |= lists.hashed >> np.uint32(32 - self.bits)
        rows = np.flatnonzero(self.flags.take(flags))
        keys = flags.take(rows) >> self.bits << 32 | lists.hashed.take(rows)
        at = np.searchsorted(self.keys, keys)
        matches = np.full(len(rows), -1)
        # Equal hashes are confirmed on the ids. A set may hold several items of one hash, hence the loop.
        open_ = np.flatnonzero(self.keys.take(at) == keys)
        while len(open_):
            ours = self.rows.take(at.take(open_))
            is_same = (lists.series("item_id", rows.take(open_)) == self.sets.series("item_id", ours)).to_numpy()
            matches[open_] = np.where(is_same, ours, -1)
            open_ = open_[~is_same]
            at[open_] += 1
            open_ = open_[self.keys[at[open_]] == keys[open_]]
        found = np.flatnonzero(matches >= 0)
        return rows.take(found), matches.take(found)

    def holds(self, lists: Groups, owners: Array) -> Array:
        is_held = np.zeros(lists.lengths.sum(), bool)
        is_held[self.find(lists, owners)[0]] = True
        return is_held
