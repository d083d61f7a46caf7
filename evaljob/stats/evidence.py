"""A merged summary as the tests see it: estimates and their variances."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evaljob.arrays import Array
from evaljob.stats.designs import Kind
from evaljob.stats.moments import Moments
from evaljob.stats.ranks import Ranks
from evaljob.stats.summary import ALONE, PAIRED, Pair, Recipe, Summary

Formula = Callable[[Array], Array]  # a pooled metric, from its terms' means [row, term]

_NOISE = 1e-14  # a spread under this share of the values is rounding error


@dataclass(frozen=True)
class Estimates:
    """For each model. `centred` is the value less a common constant, with all its digits."""

    n: Array
    value: Array
    centred: Array
    variance: Array  # of one user's contribution
    gradient: Array

    @property
    def noise(self) -> float:
        return float((_NOISE * np.nanmax(np.abs(self.value), initial=0)) ** 2)

    @property
    def is_zero(self) -> Array:
        """Also where values of both signs cancel but for rounding."""
        is_zero: Array = np.abs(self.value) <= _NOISE * np.sqrt(np.nan_to_num(self.variance))
        return is_zero


def estimate(moments: Moments, formula: Formula | None) -> Estimates:
    """Means, or a pooled metric by the delta method with users as clusters."""
    if formula is None:
        value, gradient = moments.mean[:, 0], np.ones_like(moments.origin)
        centred = (moments.origin - moments.origin[moments.n.argmax()] + moments.offset)[:, 0]
    else:
        centred = value = formula(moments.mean)
        gradient = _gradient(moments, formula)
    variance = np.einsum("mi,mij,mj->m", gradient, moments.covariance, gradient)
    variance = np.where(variance <= (_NOISE * value) ** 2, 0, variance)
    return Estimates(moments.n, value, centred, np.where(np.isnan(value), np.nan, variance), gradient)


def _gradient(moments: Moments, formula: Formula) -> Array:
    """By a five-point stencil, good to about 1e-11, so that a metric needs no derivative written for it.

    A formula that subtracts large terms, as r2 does, bends sharply. So each derivative takes the step that errs least.
    """
    models, terms = moments.mean.shape
    standard_error = np.sqrt(np.einsum("mii->mi", moments.covariance) / moments.n[:, None])
    size = np.fmax(np.abs(moments.mean), standard_error)
    steps = 2.0 ** (np.floor(np.log2(size)) - np.arange(10, 44, 3)[:, None, None])  # powers of two add exactly
    moves = np.multiply.outer([-2, -1, 1, 2], steps[..., None] * np.eye(terms))
    values = formula((moments.mean[:, None] + moves).reshape(-1, terms)).reshape(4, -1, models, terms)
    far_down, down, up, far_up = values
    slopes = (8 * (up - down) - (far_up - far_down)) / (12 * steps)
    error = np.abs(np.diff(slopes, axis=0)) + (_NOISE * (np.abs(up) + np.abs(down)) / steps)[:-1]
    # Beyond a pole the slopes are small and so agree, hence the error as a share of the slope.
    best = np.fmin(error / np.abs(slopes[:-1]), 1).argmin(axis=0)
    return np.where(size > 0, np.take_along_axis(slopes, best[None], axis=0)[0], 0)


@dataclass(frozen=True)
class Evidence:
    """About one metric in one segment."""

    summary: Summary
    ranks: Mapping[tuple[int, Pair | None], Ranks]
    recipe: Recipe
    kind: Kind
    formula: Formula | None = None

    @property
    def is_paired(self) -> bool:
        return self.kind != "independent"

    @property
    def is_all_tied(self) -> bool:
        """Whether every user's differences round to 0. Those are none, however steady they are."""
        above = self.summary.above
        return self.is_paired and self.formula is None and above is not None and not above.any()

    @cached_property
    def groups(self) -> Estimates:
        """Over the users that the tests use."""
        summary = self.summary
        moments = summary.joint.split(self.recipe.models) if self.is_paired and summary.joint else summary.alone
        assert moments is not None
        return estimate(moments, self.formula)

    @cached_property
    def gaps(self) -> tuple[Array, Array]:
        """[a, b]: the difference a − b, and if paired the variance of one user's contribution to it."""
        groups, summary = self.groups, self.summary
        difference = np.where(np.isnan(groups.value), np.nan, groups.centred)
        difference = difference[:, None] - difference
        if not self.is_paired or summary.joint is None or summary.above is None:
            return np.where(difference**2 <= groups.noise, 0, difference), np.full(difference.shape, np.nan)
        if summary.differences is not None:
            difference, variance = summary.differences.mean[..., 0], summary.differences.covariance[..., 0, 0]
        else:
            shape = (*groups.gradient.shape, *groups.gradient.shape)
            joint = summary.joint.covariance.reshape(shape)
            covariance = np.einsum("ai,aibj,bj->ab", groups.gradient, joint, groups.gradient)
            scale = np.diag(covariance)[:, None] + np.diag(covariance)
            # Below this floor the subtraction has no digits left, and must not make a difference significant.
            variance = np.maximum(scale - 2 * covariance, _NOISE * scale * (difference != 0))
        variance = np.where(variance <= groups.noise, 0, variance)
        return np.where((variance == 0) & (difference**2 <= groups.noise), 0, difference), variance

    def ranks_of(self, pair: Pair | None = None, kind: int | None = None) -> Ranks:
        kind = (PAIRED if self.is_paired else ALONE) if kind is None else kind
        empty = np.zeros(2 if pair else self.recipe.models)
        return self.ranks.get((kind, pair)) or Ranks(empty, empty, 0, 0)

    @property
    def within_groups(self) -> tuple[float, float]:
        """The error's sum of squares and degrees of freedom, if pairing is ignored."""
        df = np.maximum(self.groups.n - 1, 0)
        return np.where(df > 0, df * self.groups.variance, 0).sum(), df.sum().astype(np.float64)

    @property
    def contrast_covariance(self) -> Array:
        """Of the models' values less each user's mean."""
        centring = np.eye(self.recipe.models) - 1 / self.recipe.models
        covariance: Array = -centring @ self.gaps[1] @ centring / 2
        return covariance


def ratio(numerator: Array | float, denominator: Array | float) -> Array:
    """No signal is 0 also when there is no noise: two identical models give a statistic of 0, and p = 1."""
    return np.where(np.equal(numerator, 0) & np.equal(denominator, 0), 0, np.divide(numerator, denominator))
