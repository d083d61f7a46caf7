"""Counts, means and centred cross-products."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from evaljob.arrays import Array

_CELLS = 1 << 18  # centred at a time, so that they stay in the cache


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
        step = max(_CELLS // max(origin.size, 1), 1024)
        for units in (slice(start, start + step) for start in range(0, values.shape[-1], step)):
            centred = values[..., units] - origin[..., None]
            if included is not None:
                centred *= included[..., None, units]
            sums += centred.sum(axis=-1)
            products += centred @ centred.swapaxes(-1, -2)
        offset = sums / divisor
        return cls(n, origin, offset, products - n[..., None, None] * _outer(offset))

    def __add__(self, other: Self) -> Self:
        n = self.n + other.n
        origin = np.where(self.n[..., None] > 0, self.origin, other.origin)
        gap = (other.origin - origin) + (other.offset - self.offset)
        share = other.n / np.maximum(n, 1)
        products = self.products + other.products + (self.n * share)[..., None, None] * _outer(gap)
        return type(self)(n, origin, self.offset + gap * share[..., None], products)

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.n[index], self.origin[index], self.offset[index], self.products[index])

    def split(self, samples: int) -> Self:
        """One sample of samples × d variables as a batch of samples, without the products between them."""
        d = len(self.origin) // samples
        blocks = np.einsum("aiaj->aij", self.products.reshape(samples, d, samples, d)).copy()
        return type(self)(np.full(samples, self.n), self.origin.reshape(-1, d), self.offset.reshape(-1, d), blocks)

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


def differences(values: Array, joint: Moments) -> Moments:
    """The moments of a − b for all pairs of rows [a, b], from the rows' joint moments."""
    squares = np.diag(joint.products)
    scale = squares[:, None] + squares
    products = scale - 2 * joint.products
    origin, offset = (part[:, None] - part for part in (joint.origin, joint.offset))
    # For two nearly identical models that subtraction leaves only rounding error, so take their rows again.
    close = np.triu(products < 1e-4 * scale, 1)
    for a in np.flatnonzero(close.any(axis=1)):
        others = np.flatnonzero(close[a])
        exact = Moments.of((values[a] - values[others])[:, None])
        origin[a, others], offset[a, others] = exact.origin[:, 0], exact.offset[:, 0]
        origin[others, a], offset[others, a] = -exact.origin[:, 0], -exact.offset[:, 0]
        products[a, others] = products[others, a] = exact.products[:, 0, 0]
    return Moments(np.full(scale.shape, joint.n), origin[..., None], offset[..., None], products[..., None, None])
