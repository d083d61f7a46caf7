"""Pairs of models, each on its own users: those that both have or, for separate groups, those that only one met."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evaljob.kernels.arrays import Array
from evaljob.stats.moments import Moments
from evaljob.stats.summary import Pair, add
from evaljob.stats.test_input import Estimates, TestInput, cuped, estimate, pooled_gap, without_noise


class Pairs(NamedTuple):
    models: Array  # these four are [2, pair]: of model a, and of model b
    n: Array
    value: Array
    variance: Array
    is_paired: Array  # from here on [pair]
    difference: Array
    gap_variance: Array  # of one user's contribution to the difference; NaN for separate groups, as are the next
    higher: Array  # the users for whom a has the higher value
    lower: Array
    differing: Array  # both of those, or more where users have no value of their own to compare

    @property
    def users(self) -> Array:
        users: Array = np.where(self.is_paired, self.n[0], self.n.sum(axis=0))
        return users


def pairs_of(data: TestInput, pairs: Sequence[Pair]) -> Pairs:
    models = np.transpose(pairs)
    is_paired = np.full(len(pairs), data.is_paired) if data.paired is None else data.paired[tuple(models)]
    if is_paired.all():
        found = _shared(data, models)
    elif not is_paired.any():
        found = _separate(data, models)
    else:
        both = zip(_shared(data, models), _separate(data, models), strict=True)
        found = Pairs(*(np.where(is_paired, shared, separate) for shared, separate in both))
    if data.seeds is None or data.formula is None:
        return found
    # The formula was given the seeds' mean sums, which is not quite the mean of the seeds' values.
    shift = np.where(data.seeds.n > 1, data.seeds.mean - data.everyone.value, 0)[models]
    return found._replace(value=found.value + shift, difference=found.difference + shift[0] - shift[1])


def _estimates(data: TestInput, moments: Moments, models: Array) -> Estimates:
    """[2, pair], from moments [a, b] of a."""
    flat = estimate(moments[models.ravel(), models[::-1].ravel()], data.formula)
    return flat[np.arange(models.size).reshape(models.shape)]


def _shared(data: TestInput, models: Array) -> Pairs:
    """Over the users who have all models, and those who have at least both of the pair."""
    summary, size, (a, b) = data.summary, data.spec.models, models
    complete, incomplete = summary.complete.get(0), summary.incomplete
    if complete and not incomplete:
        sides = estimate(complete.joint.by_sample(size), data.formula)[models]
        exact, joint = complete.differences, complete.joint.by_sample(size, a, b)
    else:
        terms = summary.everyone.origin.shape[1]
        moments, exact = Moments.of(np.empty((size, size, 2 * terms, 0))), None
        if complete:
            moments, exact = complete.joint.by_sample(size, *np.indices((size, size))), complete.differences
        if incomplete:
            moments, exact = moments + incomplete.pairs, add(exact, incomplete.differences)
        sides, joint = _estimates(data, moments.first(terms), models), moments[a, b]
    higher, lower = summary.above[a, b], summary.above[b, a]
    differing = higher + lower
    if summary.unequal is not None:  # the term in which the fewest differ, if any do
        unequal = summary.unequal[:, a, b]
        differing = np.fmax(differing, np.fmin.reduce(np.where(unequal > 0, unequal, np.nan)))
    if exact is None:
        difference, variance = pooled_gap(sides[0], sides[1], joint)
    else:  # differences that all round to 0 are none, however steady they are
        difference, variance = exact[a, b].mean[:, 0], exact[a, b].covariance[:, 0, 0]
        difference, variance = (part * (higher + lower > 0) + 0.0 for part in (difference, variance))
    gaps = without_noise(difference, variance, np.abs(sides.value).max(axis=0))
    return Pairs(models, sides.n, sides.value, sides.variance, np.ones(len(a), bool), *gaps, higher, lower, differing)


def _separate(data: TestInput, models: Array) -> Pairs:
    summary, undefined = data.summary, np.full(models.shape[1], np.nan)
    assert summary.alone is not None
    moments = add(summary.alone[np.indices((data.spec.models,) * 2)[0]], summary.apart)
    sides = cuped(moments[models, models[::-1]]) if data.spec.has_covariate else _estimates(data, moments, models)
    gaps = without_noise(sides.centred[0] - sides.centred[1], undefined, np.abs(sides.value).max(axis=0))
    return Pairs(models, sides.n, sides.value, sides.variance, np.zeros(len(undefined), bool), *gaps, *[undefined] * 3)
