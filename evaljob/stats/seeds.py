"""Repeated trainings of a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from evaljob.kernels.arrays import Array


def over_seeds(reduction: np.ufunc, values: Array, seeds: Sequence[int]) -> Array:
    """From [training, ...] to [model, ...]. `seeds` is as in SummarySpec."""
    trainings = np.maximum(seeds, 1).astype(np.int64)
    if len(seeds) in (0, len(values)):
        return values
    return np.stack([reduction.reduce(own) for own in np.split(values, trainings.cumsum()[:-1])])


def mean_over_seeds(values: Array, seeds: Sequence[int]) -> Array:
    """NaN is left out. Seeds that agree give their own value, to the last digit."""
    if len(seeds) in (0, len(values)):
        return values
    highest = over_seeds(np.fmax, values, seeds)
    shortfalls = np.nan_to_num(np.repeat(highest, np.maximum(seeds, 1), axis=0) - values)
    mean: Array = highest - over_seeds(np.add, shortfalls, seeds) / over_seeds(np.add, ~np.isnan(values) * 1, seeds)
    return mean


@dataclass(frozen=True)
class Seeds:
    """For each model, over its seeds' values of one metric."""

    n: Array  # 0 for a model without seeds, which is taken as fixed
    mean: Array
    variance: Array

    @classmethod
    def of(cls, values: Array, seeds: Sequence[int]) -> Self | None:
        if not seeds:
            return None
        n, mean = over_seeds(np.add, ~np.isnan(values) * 1, seeds), mean_over_seeds(values, seeds)
        squares = over_seeds(np.add, np.nan_to_num(values - np.repeat(mean, np.maximum(seeds, 1))) ** 2, seeds)
        return cls(np.minimum(n, seeds), mean, squares / np.where(n > 1, n - 1, np.nan))
