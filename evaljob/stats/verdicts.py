"""From tests to decisions: intervals, corrections for many comparisons, equivalence and verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evaljob.arrays import Array
from evaljob.stats import omnibus, pairwise, tails
from evaljob.stats.designs import DEFAULT_T
from evaljob.stats.evidence import Estimates, Evidence, ratio
from evaljob.stats.summary import Pair

POWER = 0.8


@dataclass(frozen=True)
class Criteria:
    direction: str
    alpha: float
    correction: str
    margin: float | None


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


def describe(estimates: Estimates, alpha: float) -> dict[str, Array]:
    value, n, std = estimates.value, estimates.n, np.sqrt(estimates.variance)
    reach = tails.t_quantile(1 - alpha / 2, n - 1.0) * std / np.sqrt(n)
    return {"value": value, "std": std, "ci_low": value - reach, "ci_high": value + reach, "n": n}


def overall(evidence: Evidence, test: str) -> dict[str, float]:
    outcome = {name: float(value) for name, value in omnibus.TESTS[test](evidence)._asdict().items()}
    log_p = outcome.pop("log_p")
    return {**outcome, "p_value": np.exp(log_p), "log10_p": log_p / np.log(10)}


def compare(evidence: Evidence, test: str, pairs: Sequence[Pair], criteria: Criteria) -> dict[str, Array]:
    """The columns of `pairwise` for one family of comparisons."""
    a, b = np.array(pairs).T
    groups, above = evidence.groups, evidence.summary.above
    outcome = pairwise.TESTS[test](evidence, a, b)
    # A rank test has no interval of its own, so the difference in means takes that of the design's t-test.
    means = pairwise.TESTS[DEFAULT_T[evidence.kind]](evidence, a, b) if outcome.standard_error is None else outcome
    assert means.standard_error is not None
    difference, standard_error, log_p = evidence.gaps[0][a, b], means.standard_error, outcome.log_p
    effect_size, statistic = outcome.effect_size, outcome.statistic
    if evidence.is_paired and above is not None:
        n, higher, lower = groups.n[a].astype(np.float64), above[a, b], above[b, a]
        # Differences that all round to 0 are none, however steady they are.
        is_same = (higher + lower == 0) & ~np.isnan(difference) & (evidence.formula is None)
        difference, log_p, effect_size = (np.where(is_same, 0, column) for column in (difference, log_p, effect_size))
        statistic = np.where(is_same & (outcome.standard_error is not None), 0, statistic)
        wins, losses = (lower, higher) if criteria.direction == "lower" else (higher, lower)
    else:
        n, wins, losses = groups.n[a] + groups.n[b], *np.full((2, len(a)), np.nan)

    p, statistic, effect_size = np.where(np.isnan(difference), np.nan, [np.exp(log_p), statistic, effect_size])
    p_adjusted = p if test == "tukey" else adjust(p, criteria.correction)
    up, down = {"higher": ("better", "worse"), "lower": ("worse", "better")}.get(
        criteria.direction, ("higher", "lower")
    )
    verdict = np.where(p_adjusted < criteria.alpha, np.where(effect_size > 0, up, down), "inconclusive")
    if criteria.margin:
        t = ratio(criteria.margin - np.abs(difference), standard_error)
        p_outside = np.where(t > 0, np.exp(tails.student(t, means.df)) / 2, np.where(np.isnan(t), np.nan, 1))
        verdict = np.where(adjust(p_outside, criteria.correction) < criteria.alpha, "equivalent", verdict)

    critical = tails.t_quantile(1 - criteria.alpha / 2, means.df)
    return {
        "difference": difference,
        "ci_low": difference - critical * standard_error,
        "ci_high": difference + critical * standard_error,
        "lift": np.where(groups.is_zero[b], np.nan, difference / groups.value[b]),
        "effect_size": effect_size,
        "detectable_effect": (critical + tails.t_quantile(POWER, means.df)) * standard_error,
        "wins": wins,
        "ties": n - wins - losses,
        "losses": losses,
        "n": n,
        "statistic": statistic,
        "df": np.broadcast_to(outcome.df, len(a)),
        "p_value": p,
        "p_adjusted": p_adjusted,
        "log10_p": np.where(np.isnan(p), np.nan, log_p / np.log(10)),
        "verdict": verdict,
    }
