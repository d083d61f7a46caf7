"""Histograms that merge exactly without knowing the range beforehand."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from evaljob.kernels.arrays import Array


@dataclass(frozen=True)
class Axis:
    """At most `most` bins over low..high. Widths are powers of two, so a finer axis nests in a coarser one."""

    low: float
    high: float
    most: int

    @property
    def width(self) -> float:
        finest = max((self.high - self.low) / self.most, max(-self.low, self.high) * 2.0**-30, 1e-280)
        width = 2.0 ** math.floor(math.log2(finest))
        while self.high // width - self.low // width >= self.most:
            width *= 2
        return width

    @property
    def edges(self) -> Array:
        width = self.width
        return np.arange(self.low // width, self.high // width + 2) * width

    def bins(self, values: Array) -> Array:
        width = self.width
        scaled = values * (1 / width)
        np.floor(scaled, out=scaled)
        scaled -= self.low // width
        return scaled.astype(np.int64)

    def __or__(self, other: Self) -> Self:
        return type(self)(min(self.low, other.low), max(self.high, other.high), self.most)


@dataclass(frozen=True)
class Histogram:
    """sums[layer, bin on each axis]. A layer is a model, or a kind of weight."""

    axes: tuple[Axis, ...]
    sums: Array

    def __add__(self, other: Self) -> Self:
        axes = tuple(ours | theirs for ours, theirs in zip(self.axes, other.axes, strict=True))
        sums = np.zeros((len(self.sums), *(len(axis.edges) - 1 for axis in axes)))
        for part in (self, other):
            bins = (axis.bins(old.edges[:-1]) for axis, old in zip(axes, part.axes, strict=True))
            np.add.at(sums, np.ix_(np.arange(len(sums)), *bins), part.sums)
        return type(self)(axes, sums)

    def filled_bins(self, models: Sequence[str]) -> dict[str, Array]:
        """The columns of `bins`."""
        layer, *bins = filled = np.nonzero(self.sums)
        columns = {"model": np.array(models, object)[layer], "count": self.sums[filled]}
        for name, axis, at in zip("xy", self.axes, bins, strict=False):
            columns |= {f"{name}_low": axis.edges[at], f"{name}_high": axis.edges[at + 1]}
        return columns


def axis_over(values: Array, most: int = 64) -> Axis:
    return Axis(float(values.min()), float(values.max()), most)


def count(axes: tuple[Axis, ...], bins: Array, layers: int = 1, weights: Array | None = None) -> Array:
    """Histogram sums, from each value's flat index into [layer, bin on each axis]."""
    shape = (layers, *(len(axis.edges) - 1 for axis in axes))
    return np.bincount(bins, weights, minlength=math.prod(shape)).reshape(shape).astype(np.float64)
