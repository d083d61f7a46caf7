"""Pairs of models, each on its own users: those that both have or, for separate groups, those that only one met."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evaljob.kernels.arrays import Array
from evaljob.stats.moments import Moments
from evaljob.stats.summary import Pair, add
from evaljob.stats.test_input import Estimates, TestInput, cuped, estimate, variance_of_gap, without_noise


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

    @property
    def users(self) -> Array:
        users: Array = np.where(self.is_paired, self.n[0], self.n.sum(axis=0))
        return users


def pairs_of(evidence: TestInput, pairs: Sequence[Pair]) -> Pairs:
    models = np.transpose(pairs)
    is_paired = np.full(len(pairs), evidence.is_paired) if evidence.paired is None else evidence.paired[tuple(models)]
    if is_paired.all():
        found = _shared(evidence, models)
    elif not is_paired.any():
        found = _separate(evidence, models)
    else:
        both = zip(_shared(evidence, models), _separate(evidence, models), strict=True)
        found = Pairs(*(np.where(is_paired, shared, separate) for shared, separate in both))
    if evidence.seeds is None or evidence.formula is None:
        return found
    # The formula was given the seeds' mean sums, which is not quite the mean of the seeds' values.
    shift = np.where(evidence.seeds.n > 1, evidence.seeds.mean - evidence.everyone.value, 0)[models]
    return found._replace(value=found.value + shift, difference=found.difference + shift[0] - shift[1])


def _estimates(evidence: TestInput, moments: Moments, models: Array) -> Estimates:
    """[2, pair], from moments [a, b] of a."""
    flat = estimate(moments[models.ravel(), models[::-1].ravel()], evidence.formula)
    return flat[np.arange(models.size).reshape(models.shape)]


def _shared(evidence: TestInput, models: Array) -> Pairs:
    summary, size, (a, b) = evidence.summary, evidence.recipe.models, models
    complete, incomplete = summary.complete.get(0), summary.incomplete
    if complete and not incomplete:
        sides = estimate(complete.joint.split(size), evidence.formula)[models]
        exact, joint = complete.differences, complete.joint.pairs(size, a, b)
    else:
        terms = summary.everyone.origin.shape[1]
        moments, exact = Moments.of(np.empty((size, size, 2 * terms, 0))), None
        if complete:
            moments, exact = complete.joint.pairs(size, *np.indices((size, size))), complete.differences
        if incomplete:
            moments, exact = moments + incomplete.pairs, add(exact, incomplete.differences)
        sides, joint = _estimates(evidence, moments.first(terms), models), moments[a, b]
    higher, lower = summary.above[a, b], summary.above[b, a]
    if exact is None:
        difference, variance = sides.value[0] - sides.value[1], variance_of_gap(sides[0], sides[1], joint)
    else:  # differences that all round to 0 are none, however steady they are
        difference, variance = exact[a, b].mean[:, 0], exact[a, b].covariance[:, 0, 0]
        difference, variance = (part * (higher + lower > 0) + 0.0 for part in (difference, variance))
    gaps = without_noise(difference, variance, np.abs(sides.value).max(axis=0))
    return Pairs(models, sides.n, sides.value, sides.variance, np.ones(len(a), bool), *gaps, higher, lower)


def _separate(evidence: TestInput, models: Array) -> Pairs:
    summary, undefined = evidence.summary, np.full(models.shape[1], np.nan)
    assert summary.alone is not None
    moments = add(summary.alone[np.indices((evidence.recipe.models,) * 2)[0]], summary.apart)
    sides = (
        cuped(moments[models, models[::-1]]) if evidence.recipe.has_covariate else _estimates(evidence, moments, models)
    )
    difference = np.where(np.isnan(sides.value).any(axis=0), np.nan, sides.centred[0] - sides.centred[1])
    gaps = without_noise(difference, undefined, np.abs(sides.value).max(axis=0))
    return Pairs(
        models, sides.n, sides.value, sides.variance, np.zeros(len(undefined), bool), *gaps, undefined, undefined
    )
