"""From tests to decisions: intervals, corrections for many comparisons, equivalence and verdicts."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evaljob.kernels.arrays import Array
from evaljob.stats import guard, pairwise, tails
from evaljob.stats.designs import DEFAULT_T
from evaljob.stats.pairs import Pairs
from evaljob.stats.test_input import TestInput, ratio

ENOUGH_FOR_RANKS = 30  # differing users in each of two separate groups


class Margin(NamedTuple):
    """A difference too small to matter."""

    size: float
    is_relative: bool = False  # to the value of model b

    @classmethod
    def parse(cls, given: float | str) -> "Margin":
        return cls(float(given.rstrip(" %")) / 100, True) if isinstance(given, str) else cls(given)


@dataclass(frozen=True)
class Criteria:
    direction: str
    alpha: float
    correction: str
    margin: Margin | None


def adjust(p: Array, correction: str) -> Array:
    """Adjusted p-values. An undefined one is no part of the family."""
    rows = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    ascending, size, rank = p[rows], len(rows), np.arange(1, len(rows) + 1)
    if correction == "bonferroni":
        ascending = ascending * size
    elif correction == "holm":
        ascending = np.maximum.accumulate(ascending * (size - rank + 1))
    elif correction in ("bh", "by"):
        dependence = (1 / rank).sum() if correction == "by" else 1
        ascending = np.minimum.accumulate((ascending * size / rank * dependence)[::-1])[::-1]
    adjusted = p.copy()
    adjusted[rows] = np.minimum(ascending, 1)
    return adjusted


def describe(data: TestInput, alpha: float) -> dict[str, Array]:
    """The columns of `summary`."""
    own, seeds, (low, high) = data.everyone, data.seeds, data.spec.bounds
    value = own.value if seeds is None or data.formula is None else seeds.mean
    below, above = guard.ends_of(data, value, alpha)
    return {
        "value": value,
        "std": np.sqrt(own.variance),
        "ci_low": np.maximum(below, np.minimum(low, value)),
        "ci_high": np.minimum(above, np.maximum(high, value)),
        "n": own.n,
    }


class Differences:
    """What the guard lets one say of the differences in means of some pairs. Verdicts and gates both ask this."""

    def __init__(self, data: TestInput, pairs: Pairs) -> None:
        self.data, self.pairs = data, pairs
        self.plain, self.error = pairwise.default_t(data, pairs), guard.of_pairs(data, pairs)
        self.is_unsafe = data.is_unsafe[pairs.models].any(axis=0)

    def interval(self, alpha: float, least_reach: Array | float = 0) -> tuple[Array, Array]:
        low, high = self.data.spec.bounds
        difference, reach = self.pairs.difference, np.maximum(self.error.reach(1 - alpha / 2), least_reach)
        most = np.maximum(high - low, np.abs(difference))
        return np.maximum(difference - reach, -most), np.minimum(difference + reach, most)

    @property
    def least_p(self) -> Array:
        """The chance that all the users who differ favour the same model, if they toss coins."""
        has_users = self.pairs.is_paired & (self.data.kind != "folds") & (not self.data.spec.units_are_seeds)
        return np.where(has_users & ~self.is_unsafe, np.minimum(2.0 ** (1 - self.pairs.differing), 1), self.is_unsafe)

    @cached_property
    def p(self) -> Array:
        """Two-sided, and 1 where nothing can be said."""
        p = np.nan_to_num(2 * self.error.p_above(np.abs(self.pairs.difference)), nan=1)
        return np.asarray(np.fmax(np.maximum(p, self.least_p), np.exp(self.plain.log_p)))

    @cached_property
    def error_at_margins(self) -> guard.Uncertainty:
        return guard.of_pairs(self.data, self.pairs, guard.HALF_WEIGHT_AT_MARGINS)

    def size_of(self, margin: Margin) -> Array:
        return margin.size * (np.abs(self.pairs.value[1]) if margin.is_relative else np.ones(len(self.pairs.users)))

    def p_beyond(self, margin: Margin, side: int) -> Array:
        """One-sided, against a difference of the margin or more on that side: 1 above, −1 below."""
        pairs, more = self.pairs, np.zeros(1)
        if margin.is_relative:  # then the margin is an estimate too: the test is of a − b − slope × b
            slope, (of_a, of_b) = side * margin.size * np.sign(pairs.value[1]), pairs.variance / pairs.n
            twice_covariance = np.where(pairs.is_paired, of_a - of_b - pairs.gap_variance / pairs.n[0], -2 * of_b)
            of_seeds = self.error.seeds[1]
            more = np.maximum(slope**2 * (of_b + of_seeds) - slope * (twice_covariance - 2 * of_seeds), 0)
        # Johnson's correction: rare differences that are skewed to this side leave more room on it.
        error = self.error_at_margins
        room = np.fmax(side * self.skew, 0) * np.sqrt(error.sampled.sum(axis=0))
        return np.where(self.is_unsafe, 1, error.p_above(self.size_of(margin) - side * pairs.difference - room, more))

    @property
    def skew(self) -> Array:
        """Of each paired difference in means, times the share of users who tie. NaN where it is not known."""
        pairs, cubes = self.pairs, self.data.summary.cubes
        n, mean, squares = pairs.users, pairs.difference, (pairs.users - 1) * pairs.gap_variance
        centred = (np.nan if cubes is None else cubes[tuple(pairs.models)]) - 3 * mean * squares - n * mean**3
        skew: Array = np.clip(centred / squares**1.5, -1, 1) * (1 - (pairs.higher + pairs.lower) / n)
        return skew

    def are_equivalent(self, margin: Margin, criteria: Criteria) -> tuple[Array, Array]:
        """By two one-sided tests: with the guard, and without."""
        guarded = np.maximum(self.p_beyond(margin, 1), self.p_beyond(margin, -1))
        t = ratio(self.size_of(margin) - np.abs(self.pairs.difference), np.asarray(self.plain.standard_error))
        plain = np.where(t <= 0, 1, np.exp(tails.student(t, self.plain.df)) / 2)
        return adjust(guarded, criteria.correction) < criteria.alpha, adjust(
            plain, criteria.correction
        ) < criteria.alpha

    def guarded(self, outcome: pairwise.PairwiseResult, test: str | None) -> Array:
        """The least p-value that the guard allows a test. One that is exact on sparse data needs less of it."""
        data, pairs = self.data, self.pairs
        if outcome.standard_error is not None or data.kind == "folds":
            return self.p
        is_sparse = guard.differing_users(data)[pairs.models].min(axis=0) < ENOUGH_FOR_RANKS
        needs_means = self.error.seeds.any(axis=0) | (is_sparse & (test in ("mann_whitney", "dunn")))
        return np.where(needs_means, self.p, self.least_p)

    @property
    def reasons(self) -> Array:
        """Why the guard would withhold a verdict."""
        error, pairs = self.error, self.pairs
        causes = {
            "The weights make the estimate unsafe; the audit says why.": self.is_unsafe,
            "Too few rows carry most of the weight, or too much of it is clipped, to tell.": self.data.weights
            is not None,
            "The seeds are too few, or vary too much, to tell.": error.seeds.sum(axis=0) > error.unseen.sum(axis=0),
            "The folds share their users, who are too few to tell.": self.data.users_recur
            & (error.sampled[-1] > error.sampled[0]),
            "The folds share training data, and are too few to tell.": self.data.kind == "folds",
            "Too few users differ between the models to tell.": pairs.is_paired,
        }
        otherwise = "A group has too few users, or too few with a value out of the ordinary, to tell."
        first = np.select([*causes.values()], range(len(causes)), len(causes))
        return np.take(np.array([*causes, otherwise], object), first)


def compare(differences: Differences, test: str | None, criteria: Criteria) -> dict[str, Array]:
    """The columns of `pairwise` for one family of comparisons. Without a test, each pair takes its design's t-test."""
    pairs, alpha, error = differences.pairs, criteria.alpha, differences.error
    is_plain = test is None or (test == "paired_t" == DEFAULT_T[differences.data.kind])
    outcome = differences.plain if is_plain else pairwise.TESTS[str(test)](differences.data, pairs)
    difference, (a, b) = pairs.difference, (pairs.higher, pairs.lower)
    log_p, statistic, effect_size = np.where(
        np.isnan(difference), np.nan, [outcome.log_p, outcome.statistic, outcome.effect_size]
    )
    p, correction = np.exp(log_p), "none" if test == "tukey" else criteria.correction
    p_adjusted, p_guarded = adjust(p, correction), adjust(np.maximum(p, differences.guarded(outcome, test)), correction)

    up, down = {"higher": ("better", "worse"), "lower": ("worse", "better")}.get(
        criteria.direction, ("higher", "lower")
    )
    verdict, is_claimed = (
        np.where(p_guarded < alpha, np.where(effect_size > 0, up, down), "inconclusive"),
        p_adjusted < alpha,
    )
    if criteria.margin and criteria.margin.size:
        is_equivalent, seems_equivalent = differences.are_equivalent(criteria.margin, criteria)
        verdict, is_claimed = np.where(is_equivalent, "equivalent", verdict), is_claimed | seems_equivalent

    # A rank test has no interval of its own, and a t-test's is never narrower than the guard's.
    means = differences.plain if outcome.standard_error is None else outcome
    own_reach, own_power = (
        tails.t_quantile(at, means.df) * np.asarray(means.standard_error) for at in (1 - alpha / 2, guard.POWER)
    )
    low, high = differences.interval(alpha, own_reach)
    is_withheld = is_claimed & (verdict == "inconclusive")
    wins, losses = (b, a) if criteria.direction == "lower" else (a, b)
    is_zero = np.abs(pairs.value[1]) <= 1e-14 * np.sqrt(np.nan_to_num(pairs.variance[1]))  # but for rounding
    return {
        "difference": difference,
        "ci_low": low,
        "ci_high": high,
        "lift": np.where(is_zero, np.nan, difference / pairs.value[1]),
        "effect_size": effect_size,
        "detectable_effect": np.maximum(own_reach + own_power, error.reach(1 - alpha / 2) + error.reach(guard.POWER)),
        "wins": wins,
        "ties": pairs.users - wins - losses,
        "losses": losses,
        "n": pairs.users,
        "statistic": statistic,
        "df": np.broadcast_to(outcome.df, len(p)),
        "p_value": p,
        "p_adjusted": p_adjusted,
        "p_guarded": p_guarded,
        "log10_p": log_p / np.log(10),
        "verdict": verdict,
        "reason": np.where(is_withheld, differences.reasons if is_withheld.any() else "", np.array(None)),
    }
