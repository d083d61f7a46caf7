"""Counts, means and centred cross-products."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from evaljob.kernels.arrays import Array

_BLOCK = 1 << 18  # centred at a time, so that they stay in the cache


@dataclass(frozen=True)
class Moments:
    """Of d variables, for each of a batch of samples: n is [...], the means [..., d], the products [..., d, d].

    A mean is kept as origin + offset, so that values such as 1e12 + 0.1 lose no digits to it.
    """

    n: Array
    origin: Array
    offset: Array
    products: Array

    @classmethod
    def of(cls, values: Array, included: Array | None = None) -> Self:
        """From values [..., d, units], of which only the `included` [..., units] count."""
        if included is None:
            n = np.full(values.shape[:-2], values.shape[-1])
        else:
            n, values = included.sum(axis=-1), np.where(included[..., None, :], values, 0)
        divisor = np.maximum(n, 1)[..., None]
        origin = values.sum(axis=-1) / divisor
        sums, products = np.zeros_like(origin), np.zeros((*origin.shape, origin.shape[-1]))
        step = max(_BLOCK // max(origin.size, 1), 1024)
        for units in (slice(start, start + step) for start in range(0, values.shape[-1], step)):
            centred = values[..., units] - origin[..., None]
            if included is not None:
                centred *= included[..., None, units]
            sums += centred.sum(axis=-1)
            products += centred @ centred.swapaxes(-1, -2)
        offset = sums / divisor
        return cls(n, origin, offset, products - n[..., None, None] * _outer(offset))

    @classmethod
    def given(cls, values: Array, included: Array) -> Self:
        """[a, b]: of values[a], which is [d, units], over those of the units included[b] where it is not NaN."""
        origin, centred, is_defined = _centred(values)
        weights = included.T.astype(np.float64)
        n = (is_defined @ weights).astype(np.int64)
        offset = (centred @ weights).swapaxes(1, 2) / np.maximum(n, 1)[..., None]
        products = np.stack([(centred * row[:, None]) @ weights for row in centred.swapaxes(0, 1)], axis=-1)
        products = products.swapaxes(1, 2) - n[..., None, None] * _outer(offset)
        return cls(n, np.broadcast_to(origin[:, None], offset.shape), offset, products)

    @classmethod
    def of_pairs(cls, values: Array) -> Self:
        """[a, b]: of values[a] and then values[b], each [d, units], over the units where neither is NaN."""
        (samples, d, units), (_, centred, is_defined) = values.shape, _centred(values)
        own, flat = cls.given(values, is_defined), centred.reshape(samples * d, units)
        origin, offset, products = (part.swapaxes(0, 1) for part in (own.origin, own.offset, own.products))
        cross = (flat @ flat.T).reshape(samples, d, samples, d).swapaxes(1, 2)
        cross = cross - own.n[..., None, None] * own.offset[..., None] * offset[..., None, :]
        products = np.block([[own.products, cross], [cross.swapaxes(2, 3), products]])
        return cls(own.n, np.dstack([own.origin, origin]), np.dstack([own.offset, offset]), products)

    def __add__(self, other: Self) -> Self:
        """By Chan's formula: the products gain a term for the gap between the two means."""
        n = self.n + other.n
        origin = np.where(self.n[..., None] > 0, self.origin, other.origin)
        gap = (other.origin - origin) + (other.offset - self.offset)
        share = other.n / np.maximum(n, 1)
        products = self.products + other.products + (self.n * share)[..., None, None] * _outer(gap)
        return type(self)(n, origin, self.offset + gap * share[..., None], products)

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.n[index], self.origin[index], self.offset[index], self.products[index])

    def by_sample(self, samples: int, *picked: Array) -> Self:
        """One sample of samples × d variables as a batch: of all samples, or with the picked ones side by side."""
        own = np.arange(len(self.origin)).reshape(samples, -1)
        kept = np.concatenate([own[one] for one in picked], axis=-1) if picked else own
        products = self.products[kept[..., None], kept[..., None, :]]
        return type(self)(np.full(kept.shape[:-1], self.n), self.origin[kept], self.offset[kept], products)

    def first(self, d: int) -> Self:
        return type(self)(self.n, self.origin[..., :d], self.offset[..., :d], self.products[..., :d, :d])

    @property
    def mean(self) -> Array:
        return np.where(self.n[..., None] > 0, self.origin + self.offset, np.nan)

    @property
    def covariance(self) -> Array:
        covariance: Array = self.products / np.where(self.n > 1, self.n - 1, np.nan)[..., None, None]
        return covariance


def _outer(vectors: Array) -> Array:
    outer: Array = vectors[..., :, None] * vectors[..., None, :]
    return outer


def _centred(values: Array) -> tuple[Array, Array, Array]:
    """The means of values [samples, d, units], the values less those with 0 for NaN, and the units that are not NaN."""
    is_defined = ~np.isnan(values[:, :1])
    mean = np.where(is_defined, values, 0).sum(axis=-1) / np.maximum(is_defined.sum(axis=-1), 1)
    return mean, np.where(is_defined, values - mean[..., None], 0), is_defined[:, 0]


def differences(values: Array, pairs: Moments) -> Moments:
    """The moments of a − b for all pairs of rows [a, b], from those of the pairs."""
    scale = pairs.products[..., 0, 0] + pairs.products[..., 1, 1]
    products = scale - 2 * pairs.products[..., 0, 1]
    origin, offset = (part[..., 0] - part[..., 1] for part in (pairs.origin, pairs.offset))
    # For two nearly identical models that subtraction leaves only rounding error, so take their rows again.
    close = np.triu(products < 1e-4 * scale, 1)
    for a in np.flatnonzero(close.any(axis=1)):
        others = np.flatnonzero(close[a])
        gaps = values[a] - values[others]
        exact = Moments.of(gaps[:, None], None if pairs.n.min() == values.shape[1] else ~np.isnan(gaps))
        origin[a, others], offset[a, others] = exact.origin[:, 0], exact.offset[:, 0]
        origin[others, a], offset[others, a] = -exact.origin[:, 0], -exact.offset[:, 0]
        products[a, others] = products[others, a] = exact.products[:, 0, 0]
    return Moments(pairs.n, origin[..., None], offset[..., None], products[..., None, None])


def cubed_differences(values: Array) -> Array:
    """[a, b]: the sum of (a − b)³ over the units where neither row is NaN."""
    shifted = np.nan_to_num(values - np.fmax.reduce(values, axis=0))  # which keeps the digits
    squares = shifted * shifted
    half: Array = (squares * shifted) @ (1.0 - np.isnan(values)).T - 3 * squares @ shifted.T
    return half - half.T


@dataclass(frozen=True)
class Extremes:
    """[2, sample]: the highest value and the negated lowest, and how many units hold each."""

    values: Array
    counts: Array

    @classmethod
    def of(cls, rows: Array) -> Self:
        """NaN is left out."""
        high, low = np.fmax.reduce(rows, axis=1, initial=-np.inf), np.fmin.reduce(rows, axis=1, initial=np.inf)
        counts = [np.bitwise_count(np.packbits(rows == end[:, None], axis=1)).sum(axis=1) for end in (high, low)]
        return cls(np.stack([high, -low]), np.array(counts, np.int64))

    def __add__(self, other: Self) -> Self:
        values = np.maximum(self.values, other.values)
        return type(self)(values, self.counts * (self.values == values) + other.counts * (other.values == values))
