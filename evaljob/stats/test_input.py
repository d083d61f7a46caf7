"""A merged summary as the tests see it: estimates and their variances."""

import functools
import operator
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from evaljob.kernels.arrays import Array
from evaljob.stats.designs import Kind
from evaljob.stats.moments import Moments
from evaljob.stats.ranks import Ranks
from evaljob.stats.seeds import Seeds
from evaljob.stats.summary import (
    ALONE,
    COMPLETE,
    KINDS,
    Complete,
    Formula,
    Sample,
    Summary,
    SummarySpec,
    summarise_complete,
)
from evaljob.stats.weights import Weights

_NOISE = 1e-14  # a spread under this share of the values is rounding error


@dataclass(frozen=True)
class Estimates:
    """For each model. `centred` is the value less a common constant, with all its digits."""

    n: Array
    value: Array
    centred: Array
    variance: Array  # of one user's contribution
    gradient: Array

    def __getitem__(self, at: Any) -> "Estimates":
        return Estimates(self.n[at], self.value[at], self.centred[at], self.variance[at], self.gradient[at])


def estimate(moments: Moments, formula: Formula | None) -> Estimates:
    """Means, or a pooled metric by the delta method with users as clusters."""
    if formula is None:
        value, gradient = moments.mean[:, 0], np.ones_like(moments.origin)
        centred = np.where(
            moments.n > 0, (moments.origin - moments.origin[moments.n.argmax()] + moments.offset)[:, 0], np.nan
        )
    else:
        centred = value = formula(moments.mean)
        gradient = _gradient(moments, formula)
    variance = np.einsum("mi,mij,mj->m", gradient, moments.covariance, gradient)
    uncancelled = np.einsum("mi,mij,mj->m", np.abs(gradient), np.abs(moments.covariance), np.abs(gradient))
    variance = np.where(variance <= np.maximum((_NOISE * value) ** 2, _NOISE * uncancelled), 0, variance)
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


def cuped(arms: Moments) -> Estimates:
    """The means of arms [arm, comparison], less what the covariate explains, by one slope for each comparison.

    The variables are those of Sample.with_covariate. An unknown covariate counts as the mean of the known ones.
    """
    pooled = functools.reduce(operator.add, (arms[arm] for arm in range(len(arms.n))))
    centre = np.nan_to_num(pooled.mean[:, 1] / pooled.mean[:, 2])
    covariate = np.stack([np.zeros_like(centre), np.ones_like(centre), -centre], axis=1)
    products = np.einsum("cij,cj->ci", pooled.products, covariate)
    squares = (products * covariate).sum(axis=1)
    slope = np.where(
        squares > 1e-12 * pooled.products[:, 1, 1] + pooled.n * (_NOISE * centre) ** 2, products[:, 0] / squares, 0
    )
    weights = np.array([1, 0, 0]) - slope[:, None] * covariate
    value, variance = (arms.mean * weights).sum(axis=-1), np.einsum("ci,acij,cj->ac", weights, arms.covariance, weights)
    return Estimates(arms.n, value, value, np.maximum(variance, 0), np.ones_like(value))


def without_noise(difference: Array, variance: Array, size: Array) -> tuple[Array, Array]:
    """A difference and the variance of one user's part in it, with 0 for the rounding error of values of that size."""
    noise = (_NOISE * size) ** 2
    variance = np.where(variance <= noise, 0, variance)
    return np.where(~(variance > 0) & (difference**2 <= noise), 0, difference), variance


def pooled_gap(first: Estimates, second: Estimates, pairs: Moments) -> tuple[Array, Array]:
    """The difference of two pooled metrics, and the variance of one user's contribution to it."""
    d, of_terms = first.gradient.shape[-1], pairs.covariance
    product = functools.partial(np.einsum, "...i,...ij,...j->...")
    scale = product(first.gradient, of_terms[..., :d, :d], first.gradient)
    scale += product(second.gradient, of_terms[..., d:, d:], second.gradient)
    covariance = product(first.gradient, of_terms[..., :d, d:], second.gradient)
    # Below this floor the subtraction has no digits left, and must not make a difference significant.
    return first.value - second.value, np.maximum(
        scale - 2 * covariance, _NOISE * scale * (first.value != second.value)
    )


@dataclass(frozen=True)
class TestInput:
    """About one metric in one segment. Its properties serve the tests of all models that have values, at once."""

    summary: Summary
    ranks: Mapping[int, Ranks]  # by rank set
    spec: SummarySpec
    kind: Kind
    formula: Formula | None = None
    paired: Array | None = None  # [a, b]: whether the two share their users, where `kind` does not hold for all
    seeds: Seeds | None = None
    folds: tuple["TestInput", ...] = ()  # over each fold's users, if the units here are the folds
    users_recur: bool = False  # in several of those folds
    weights: Weights | None = None  # of ips and snips

    @cached_property
    def is_unsafe(self) -> Array:
        """For each model, whether its weights forbid any verdict."""
        parts = (one.weights.are_unsafe for one in (self, *self.folds) if one.weights)
        return functools.reduce(operator.or_, parts, np.zeros(self.spec.models, bool))

    @property
    def is_paired(self) -> bool:
        return self.kind != "independent"

    @property
    def is_all_tied(self) -> bool:
        """Whether every user's differences round to 0. Those are none, however steady they are."""
        return self.is_paired and self.formula is None and not self.summary.above.any()

    @cached_property
    def everyone(self) -> Estimates:
        """Each model over all its users."""
        return estimate(self.summary.everyone, self.formula)

    @cached_property
    def present(self) -> Array:
        return np.flatnonzero(self.summary.everyone.n)

    @cached_property
    def complete(self) -> Complete:
        if found := self.summary.complete.get(self.spec.models - len(self.present)):
            return found
        nobody = np.empty((len(self.present), self.summary.everyone.origin.shape[1], 0))
        return summarise_complete(Sample(nobody[:, 0], nobody if self.formula else None), nobody[:, 0], self.spec)

    @cached_property
    def groups(self) -> Estimates:
        """The present models, over the users who have all of them or, if they are not paired, only one."""
        if self.is_paired:
            return estimate(self.complete.joint.by_sample(len(self.present)), self.formula)
        assert self.summary.alone is not None
        if self.spec.has_covariate:
            return cuped(self.summary.alone[self.present[:, None]])[:, 0]
        return estimate(self.summary.alone[self.present], self.formula)

    @cached_property
    def gaps(self) -> tuple[Array, Array]:
        """[a, b] among `groups`: the difference a − b, and if paired the variance of one user's contribution to it."""
        groups = self.groups
        a, b = np.indices((len(groups.n),) * 2)
        if not self.is_paired:
            difference, variance = groups.centred[a] - groups.centred[b], np.full(a.shape, np.nan)
        elif (exact := self.complete.differences) is not None:
            difference, variance = exact.mean[..., 0], exact.covariance[..., 0, 0]
        else:
            difference, variance = pooled_gap(groups[a], groups[b], self.complete.joint.by_sample(len(a), a, b))
        return without_noise(difference, variance, np.nanmax(np.abs(groups.value), initial=0))

    @property
    def joint_ranks(self) -> Ranks:
        """Of all models together."""
        rank_set = COMPLETE + KINDS * (self.spec.models - len(self.present)) if self.is_paired else ALONE
        return self.ranks.get(rank_set) or Ranks(np.zeros(self.spec.models), np.zeros(self.spec.models), 0, 0)

    @property
    def within_groups(self) -> tuple[float, float]:
        """The error's sum of squares and degrees of freedom, if pairing is ignored."""
        df = np.maximum(self.groups.n - 1, 0)
        return np.where(df > 0, df * self.groups.variance, 0).sum(), df.sum().astype(np.float64)

    @property
    def contrast_covariance(self) -> Array:
        """Of the models' values less each user's mean."""
        centring = np.eye(len(self.present)) - 1 / len(self.present)
        covariance: Array = -centring @ self.gaps[1] @ centring / 2
        return covariance


def ratio(numerator: Array | float, denominator: Array | float) -> Array:
    """No signal is 0 also when there is no noise: two identical models give a statistic of 0, and p = 1."""
    return np.where(np.equal(numerator, 0) & np.equal(denominator, 0), 0, np.divide(numerator, denominator))
