"""Putting a table together from blocks of rows. A frame for each would cost more than its statistics."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from evaljob.results.tables import SCHEMAS, STAMPS

# A block's column is an array, or one value for all its rows. NaN and absent columns become null.
Blocks = Iterator[Mapping[str, Any]]


def table(name: str, rows: Iterable[Mapping[str, Any]]) -> pl.DataFrame:
    blocks, columns = list(rows), []
    sizes = [
        max((len(one) for one in block.values() if isinstance(one, np.ndarray | tuple | list)), default=1)
        for block in blocks
    ]
    for column, dtype in (one for one in SCHEMAS[name].items() if one[0] not in STAMPS):
        values = np.empty(sum(sizes), np.float64 if dtype.is_numeric() else object)
        for block, size, end in zip(blocks, sizes, np.cumsum(sizes), strict=True):
            values[end - size : end] = block.get(column)
        series = pl.Series(values, nan_to_null=True) if dtype.is_numeric() else pl.Series(values.tolist(), dtype=dtype)
        columns.append(series.cast(dtype).alias(column))
    return pl.DataFrame(columns)
