"""A log's scores and weights in bins, whose sums add up over shards."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from evaljob.kernels.arrays import Array
from evaljob.stats.log_rows import Rows

# The leading bits of a Float32 are a logarithmic scale, here with 32 bins to a doubling. Click rates need one.
_SHIFT, _ENDS = 18, np.array([2.0**-24, 2.0**24], np.float32)
_FIRST, _LAST = (_ENDS.view(np.int32) >> _SHIFT).tolist()


def gaps(trainings: list[Rows], bins: int) -> Array:
    """[training, bin]: Σ (p − y) in bins of equal width, with the edges of scikit-learn's calibration_curve."""
    edges = np.linspace(0, 1, bins + 1)[1:-1]
    sums = [np.bincount(edges.searchsorted(p), np.subtract(p, y, dtype=np.float64), bins) for _, y, p in trainings]
    return np.stack(sums)


def log_bins(trainings: Iterable[tuple[pl.Series, pl.Series]]) -> Array:
    """From each training's values and classes, [training, 3, bin]: the rows, the positive rows and the values' sum."""
    return np.stack([_log_bins(values.to_numpy(), is_positive.to_numpy()) for values, is_positive in trainings])


def _log_bins(values: Array, is_positive: Array) -> Array:
    """The end bins take all that lies beyond them."""
    bins = (values.clip(*_ENDS).astype(np.float32, copy=False).view(np.int32) >> _SHIFT).astype(np.int64)
    bins -= _FIRST
    parts = (bins, None), (bins[is_positive], None), (bins, values)
    return np.stack([np.bincount(at, weights, _LAST - _FIRST + 1) for at, weights in parts])


def in_equal_groups(sums: Array, groups: int) -> Array:
    """Neighbouring log_bins together, so that they hold about equally many rows."""
    group = ((sums[0].cumsum() - sums[0] / 2) * groups // sums[0].sum()).astype(np.int64)
    merged = np.stack([np.bincount(group, row) for row in sums])
    return merged[:, merged[0] > 0]
