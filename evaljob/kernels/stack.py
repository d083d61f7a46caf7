"""Frames of floats put end to end as they come."""

import numpy as np
import polars as pl

from evaljob.kernels.arrays import Array, column_of


class Stack:
    """pl.concat(...).rechunk(), without holding all parts beside the whole: each part's memory serves the next."""

    def __init__(self, height: int) -> None:
        self.height, self.filled, self.columns = height, 0, dict[str, Array]()

    def add(self, part: pl.DataFrame) -> None:
        self.columns = self.columns or {name: np.empty(self.height) for name in part.columns}
        for name, column in self.columns.items():
            column[self.filled : self.filled + part.height] = part[name].to_numpy()
        self.filled += part.height

    def frame(self) -> pl.DataFrame:
        """NaN becomes null."""
        return pl.DataFrame([column_of(name, column) for name, column in self.columns.items()])
