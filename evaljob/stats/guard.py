"""Standard errors that allow for what a sample cannot show. docs/statistics.md explains the method."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evaljob.arrays import Array
from evaljob.stats import tails
from evaljob.stats.evidence import Evidence, ratio
from evaljob.stats.pairs import Pairs, pairs_of

PSEUDO_USERS = 5
ENOUGH = 500  # differing users, from which on there are no pseudo-users
# So many differing users halve the weight of the metric's range. A claim that rules out a loss keeps it for longer.
HALF_WEIGHT, HALF_WEIGHT_AT_MARGINS = 10, 40
SKEW_FADES = 40  # an arm that expects so many users' worth of the largest deviation has a near-normal mean
FEW_EFFECTIVE = 50  # users of a pooled metric, below which their unequal weights matter
POWER = 0.8


@dataclass(frozen=True)
class Uncertainty:
    """The variance of some estimates, in parts. Each part has a row for each model, or one for both of a pair."""

    sampled: Array
    sampled_df: Array
    unseen: Array  # of the pseudo-users; NaN if the metric has no bounds and no two values differ
    seeds: Array
    seeds_df: Array

    @cached_property
    def variance(self) -> Array:
        variance: Array = (self.sampled + self.unseen).sum(axis=0) + self.seeds.sum(axis=0)
        return variance

    @cached_property
    def df(self) -> Array:
        """Satterthwaite's. A source with very few degrees of freedom is weighted up, as it often looks too small."""
        df = np.maximum(np.vstack([self.sampled_df, self.seeds_df]), 1)
        weights = np.vstack([self.sampled + self.unseen, self.seeds]) * np.maximum(4 / df, 1) ** 2
        shares = weights / weights.sum(axis=0)
        return np.asarray(1 / (shares**2 / df).sum(axis=0))

    def reach(self, probability: float) -> Array:
        reach: Array = tails.t_quantile(probability, self.df) * np.sqrt(self.variance)
        return reach

    def p_above(self, excess: Array, more_variance: Array | float = 0) -> Array:
        """One-sided: the chance of an estimate so far above the truth."""
        t = ratio(excess, np.sqrt(self.variance + more_variance))
        tail = np.exp(tails.student(t, self.df)) / 2
        return np.where(t > 0, tail, 1 - tail)

    def growth_to_show(self, effect: float, alpha: float) -> Array:
        """How many times as many users and seeds would show an effect with 80% power."""
        quantiles = sum(tails.t_quantile(probability, self.df) for probability in (1 - alpha / 2, POWER))
        wanted, unseen = (effect / quantiles) ** 2, self.unseen.sum(axis=0)
        rest = self.variance - unseen  # this shrinks as 1/n, and the pseudo-users' part as 1/n²
        growth: Array = (rest + np.sqrt(rest**2 + 4 * wanted * unseen)) / (2 * wanted)
        return growth


def _unseen(n: Array, variance: Array, differing: Array, span: Array, half_weight: int = HALF_WEIGHT) -> Array:
    """What pseudo-users add to the variance of a mean. They start as large as can be, and shrink to those seen."""
    differing = np.where(variance == 0, 0, np.minimum(differing, n))
    tied = 1 - differing / n
    weight = tied**2 * 0.5 ** ((differing / half_weight) ** 2)
    square = weight * span**2 + (1 - weight) * variance * n / np.maximum(differing, 1)
    unseen: Array = PSEUDO_USERS * tied * np.maximum(1 - differing / ENOUGH, 0) * square / n**2
    return unseen


def _span(evidence: Evidence, models: Array) -> Array:
    """The range of the metric or, if it has none, of the values of models [model, estimate]."""
    low, high = evidence.recipe.bounds
    seen = evidence.summary.extremes.values[:, models].max(axis=1).sum(axis=0)
    return np.full(seen.shape, high - low) if np.isfinite(high - low) else np.where(seen > 0, seen, np.nan)


def differing_users(evidence: Evidence) -> Array:
    """For each model, those who do not share its lowest or its highest value, whichever is the more common."""
    own, (low, high) = evidence.everyone, evidence.recipe.bounds
    if evidence.recipe.units_are_seeds:
        return own.n
    tied = evidence.summary.extremes.counts.max(axis=0)
    # Values that crowd against a bound are as good as tied. Then twice Kish's effective number is the smaller count.
    room = np.minimum(own.value - low, high - own.value) if evidence.formula is None else np.inf
    differing: Array = np.fmin(own.n - tied * (tied > 1), 2 * own.n / (1 + own.variance / room**2))
    return differing


def _over_folds(n: Array, variance: Array, span: Array, within: list[Uncertainty]) -> tuple[Array, Array]:
    """Nadeau and Bengio's variance, and what the folds' pseudo-users add. Without any, the folds get their own."""
    unseen = sum(np.nan_to_num(fold.unseen.sum(axis=0)) for fold in within) / n**2
    return variance * (1 / n + 1 / (n - 1)), np.where(unseen > 0, unseen, _unseen(n, variance, n, span))


def _for_unequal_weights(evidence: Evidence, models: Array, n: Array) -> tuple[Array, Array]:
    """A factor on the variance, and its degrees of freedom, where a few heavy users carry a pooled metric."""
    if evidence.formula is None:
        return np.ones(n.shape), n - 1
    terms = evidence.summary.everyone
    # The users' weight is the term that varies least, such as their number of rows.
    inequality = 1 + np.fmin.reduce(np.einsum("mii->mi", terms.covariance) / terms.mean**2, axis=1)[models]
    effective = np.maximum(n / inequality, 1.5)  # Kish's
    is_few = (effective < FEW_EFFECTIVE) & (n > 1)
    factor = np.where(is_few, effective / (effective - 1) * (n - 1) / n, 1)
    return factor, np.where(is_few, (effective - 1) / np.minimum(inequality, 2), n - 1)


def _uncertainty(evidence: Evidence, models: Array, n: Array, sampled: Array, unseen: Array) -> Uncertainty:
    factor, df = _for_unequal_weights(evidence, models, np.atleast_2d(n))
    seeds = of_seeds = np.zeros(models.shape)
    if evidence.seeds is not None:
        seeds = evidence.seeds.n[models]
        # A rival with a single seed is taken to vary as this model does.
        of_seeds = np.nan_to_num(evidence.seeds.variance[models] * (1 / seeds + (seeds[::-1] == 1)))
    return Uncertainty(sampled * factor, df, np.atleast_2d(unseen), of_seeds, seeds - 1)


def of_models(evidence: Evidence) -> Uncertainty:
    """Of each model's value."""
    n, variance, models = evidence.everyone.n, evidence.everyone.variance, np.arange(evidence.recipe.models)[None]
    if evidence.kind == "folds":
        sampled, unseen = _over_folds(n, variance, _span(evidence, models), [of_models(one) for one in evidence.folds])
    else:
        sampled, unseen = variance / n, _unseen(n, variance, differing_users(evidence), _span(evidence, models))
    return _uncertainty(evidence, models, n, sampled, unseen)


def of_pairs(evidence: Evidence, pairs: Pairs, half_weight: int = HALF_WEIGHT) -> Uncertainty:
    """Of each pair's difference."""
    n, span, (low, high) = pairs.n, _span(evidence, pairs.models), evidence.recipe.bounds
    if evidence.kind == "folds":
        within = [of_pairs(fold, pairs_of(fold, pairs.models.T.tolist()), half_weight) for fold in evidence.folds]
        sampled, unseen = _over_folds(n[0], pairs.gap_variance, span, within)
        return _uncertainty(evidence, pairs.models, n[0], sampled, unseen)
    # Near the largest possible difference, it is the users who fall short of it that are rare.
    differing = np.minimum(pairs.higher + pairs.lower, 2 * n[0] * (1 - np.abs(pairs.difference) / (high - low)))
    differing = n[0] if evidence.recipe.units_are_seeds else differing
    only_first = np.array([[1], [0]])
    sampled = only_first * pairs.gap_variance / n
    unseen = only_first * _unseen(n[0], pairs.gap_variance, differing, span, half_weight)
    if not pairs.is_paired.all():
        sampled = np.where(pairs.is_paired, sampled, _of_arms(evidence, pairs))
        of_arms = _unseen(n, pairs.variance, differing_users(evidence)[pairs.models], span, half_weight)
        unseen = np.where(pairs.is_paired, unseen, of_arms)
    return _uncertainty(evidence, pairs.models, n, sampled, unseen)


def _of_arms(evidence: Evidence, pairs: Pairs) -> Array:
    """Welch's variances, raised towards the pooled one while the smaller arm may have missed the large values."""
    n, welch = pairs.n, pairs.variance / pairs.n
    pooled = ((n - 1) * pairs.variance).sum(axis=0) / (n.sum(axis=0) - 2)
    high, negated_low = evidence.summary.extremes.values[:, pairs.models]
    largest = np.maximum(high - pairs.value, pairs.value + negated_low).max(axis=0)
    weight = np.exp(-((ratio(n.min(axis=0) * pooled, largest**2) / SKEW_FADES) ** 2))
    shortfall = np.maximum(pooled - welch.sum(axis=0) / (1 / n).sum(axis=0), 0)
    raised: Array = welch + weight * shortfall / n
    return raised
