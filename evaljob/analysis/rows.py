"""Collecting a table block by block."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from evaljob.results.tables import SCHEMAS


class Rows:
    def __init__(self, table: str) -> None:
        self.schema = {name: dtype for name, dtype in SCHEMAS[table].items() if name not in ("run_id", "date")}
        self.blocks: list[Mapping[str, Any]] = []

    def add(self, **columns: Any) -> None:
        """Each column is one value for all the block's rows, or an array. NaN and absent columns become null."""
        self.blocks.append(columns)

    def frame(self) -> pl.DataFrame:
        sizes = [
            max((len(one) for one in block.values() if isinstance(one, np.ndarray | tuple | list)), default=1)
            for block in self.blocks
        ]
        columns = []
        for name, dtype in self.schema.items():
            values = np.empty(sum(sizes), np.float64 if dtype.is_numeric() else object)
            for block, size, end in zip(self.blocks, sizes, np.cumsum(sizes), strict=True):
                values[end - size : end] = block.get(name)
            column = (
                pl.Series(name, values, nan_to_null=True)
                if dtype.is_numeric()
                else pl.Series(name, values.tolist(), dtype)
            )
            columns.append(column.cast(dtype))
        return pl.DataFrame(columns)
