"""Finding the items that a group holds more than once. Hashes rule out most groups, and only the rest are sorted."""

import numpy as np
import polars as pl

from evaljob.kernels import arrays, hashes
from evaljob.kernels.arrays import Array
from evaljob.kernels.groups import Groups
from evaljob.kernels.indexes import index_in
from evaljob.kernels.order import order_within


def _repeats(groups: Groups) -> tuple[Array, Array]:
    """The rows of the repeated items, those of one group and item together and in order; and which are not first."""
    hashed, is_exact = groups.item_hashes
    suspects = hashes.groups_with_equal_hashes(hashed, groups.lengths)
    if not len(suspects):
        return suspects, np.empty(0, bool)
    rows = arrays.spans(groups.starts[suspects], lengths := groups.lengths[suspects])
    if is_exact:
        codes = hashed.take(rows)
    else:
        items = groups.column("item_id", rows)
        codes = index_in(items.unique(), items).to_numpy()
    order = order_within(lengths, codes)
    is_later = arrays.with_previous(np.equal, codes.take(order), arrays.starts_of(lengths))
    kept = np.flatnonzero(is_later | np.append(is_later[1:], False))
    return rows.take(order.take(kept)), is_later.take(kept)


def repeated_pairs(groups: Groups) -> pl.DataFrame:
    """The rows whose item another row of the group has, each with its `row` and a number for its `pair`."""
    rows, is_later = _repeats(groups)
    columns = {name: groups.column(name, rows) for name in groups.source.columns}
    return pl.DataFrame({"row": rows, "pair": np.cumsum(~is_later), **columns})


def later_rows(groups: Groups) -> pl.Series:
    """The rows whose item an earlier row of the group has."""
    rows, is_later = _repeats(groups)
    return pl.Series(rows[is_later])


def without_repeats(groups: Groups) -> Groups:
    """The first row of each item in each group."""
    return groups.without(later_rows(groups))


def as_sets(groups: Groups) -> Groups:
    """Each group's distinct items, in any order and without other columns. Small integers need only one sort."""
    if not groups.height or not groups.item_hashes[1]:
        return without_repeats(groups)
    pairs = np.repeat(np.arange(len(groups)) << 32, groups.lengths)
    pairs |= groups.array("item_id")
    for _, rows in arrays.blocks(groups.lengths):
        pairs[rows].sort()
    is_new = np.append(True, pairs[1:] != pairs[:-1])
    keys = groups.keys.with_columns(length=np.add.reduceat(is_new, groups.starts, dtype=np.int64))
    return Groups(keys, pl.DataFrame({"item_id": pairs[is_new] & 2**32 - 1}))
