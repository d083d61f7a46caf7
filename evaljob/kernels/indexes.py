"""Joins and grouped sums for keys that count from 0, which need no hash table."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from evaljob.kernels import arrays


def distinct(columns: Sequence[pl.Series]) -> pl.Series:
    """The sorted distinct values of several columns, which are often all the same."""
    kept = [column for at, column in enumerate(columns) if not at or not column.equals(columns[at - 1])]
    values = pl.concat(kept).rechunk()
    return values if (values[1:] > values[:-1]).all() else values.unique().sort()


def index_in(known: pl.Series, wanted: pl.Series) -> pl.Series:
    """The index of each wanted value among the known ones, which are distinct; null if it is not there."""
    is_plain = known.dtype == wanted.dtype == pl.Int64 and len(known) > 0 and not wanted.has_nulls()
    # A binary search beats a join only for integers that come in order.
    if is_plain and wanted.head(1000).is_sorted() and known.is_sorted():
        ids, sought = known.to_numpy(), wanted.to_numpy()
        if len(sought) % len(ids) == 0 and (sought.reshape(-1, len(ids)) == ids).all():  # every model has every user
            return pl.Series(np.tile(np.arange(len(ids)), len(sought) // len(ids)))
        found = np.searchsorted(ids[:-1], sought)
        return pl.Series(found).set(pl.Series(ids.take(found) != sought), None)
    if known.equals(wanted):
        return pl.Series(np.arange(len(known)))
    return _joined(known.to_frame("key"), wanted.to_frame("key"))


def rows_in(known: pl.DataFrame, wanted: pl.DataFrame) -> pl.Series:
    """The same for rows, by the columns of `known`."""
    return index_in(known.to_series(), wanted[known.columns[0]]) if known.width == 1 else _joined(known, wanted)


def _joined(known: pl.DataFrame, wanted: pl.DataFrame) -> pl.Series:
    joined = wanted.lazy().join(known.lazy().with_row_index(), known.columns, "left", maintain_order="left")
    return joined.select(pl.col("index").cast(pl.Int64)).collect(engine="in-memory").to_series()


def counting(lengths: pl.Series) -> pl.Series:
    """0, 1, ... up to each length, end to end."""
    return pl.Series(arrays.places(lengths.to_numpy()))


def rows_of(lengths: pl.Series, wanted: pl.Series) -> tuple[pl.Series, pl.Series]:
    """For groups that lie end to end, all rows of the wanted ones: each one's place in `wanted`, and the row."""
    sizes, groups = lengths.to_numpy(), wanted.to_numpy()
    if arrays.common_length(sizes) == 1:
        return pl.Series(np.arange(len(groups))), wanted
    own = sizes.take(groups)
    return pl.Series(arrays.groups_of_rows(own)), pl.Series(arrays.spans(arrays.starts_of(sizes).take(groups), own))


def grid(first: range, second: int) -> tuple[pl.Series, pl.Series]:
    """Each of the `first` with each index up to `second`, in order."""
    return pl.Series(np.repeat(first, second)), pl.Series(np.tile(np.arange(second), len(first)))


def number_pairs(first: pl.Series, second: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Numbers the distinct pairs of two indexes in sorted order. Gives each number's `first`, and each pair's."""
    codes = first.cast(pl.Int64) * 2**32 + second
    known = distinct([codes.drop_nulls()])
    return known // 2**32, index_in(known, codes)


def take(column: pl.Series, index: pl.Series) -> pl.Series:
    """column.gather(index), on this thread and without holding the interpreter lock."""
    return column.gather(index) if index.has_nulls() else arrays.gather(column, index.to_numpy())


def spread(column: pl.Series, index: pl.Series, size: int) -> pl.Series:
    """`size` numbers: each value at its index, and 0 at the others."""
    if _is_identity(at := index.to_numpy(), size):
        return column
    values = column.to_numpy()
    result = np.zeros(size, values.dtype)
    result[at] = values
    return pl.Series(column.name, result)


def sums_by(rows: pl.DataFrame, index: pl.Series, size: int) -> pl.DataFrame:
    """`size` rows: each column's sum over the rows with that index. A null makes its sum NaN."""
    at = index.to_numpy()
    if _is_identity(at, size):
        return rows if set(rows.dtypes) <= {pl.Float64} else rows.cast(pl.Float64)
    if len(at) <= 8 * size or (at[1:] < at[:-1]).any():
        return pl.DataFrame({one.name: np.bincount(at, one.to_numpy(), size).astype(float, copy=False) for one in rows})
    # Long ranges of one index add up faster as wholes.
    starts = arrays.equal_ranges(at)[0]
    sums = {one.name: np.add.reduceat(one.to_numpy(), starts, dtype=float) for one in rows}
    return pl.DataFrame({name: np.bincount(at[starts], values, size) for name, values in sums.items()})


def counts_of(index: pl.Series, size: int) -> pl.Series:
    """`size` numbers: how often each index comes."""
    return pl.Series(np.bincount(index.to_numpy(), minlength=size))


def _is_identity(index: arrays.Array, size: int) -> bool:
    return len(index) == size > 0 and index[0] == 0 and index[-1] == size - 1 and bool((index[1:] > index[:-1]).all())
