"""Does model a differ from model b? Each test takes arrays of pairs."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from evaljob.arrays import Array
from evaljob.stats import tails
from evaljob.stats.evidence import Evidence, ratio
from evaljob.stats.ranks import Ranks
from evaljob.stats.summary import FIRST_PAIR

EXACT_BELOW = 50


class Outcome(NamedTuple):
    """The sign of the effect size says which model the test favours."""

    statistic: Array
    log_p: Array
    effect_size: Array
    df: Any = np.nan
    standard_error: Array | None = None  # of the difference in means, if that is what is tested


def _t_test(evidence: Evidence, a: Array, b: Array, variance: Array, share: Array, df: Any) -> Outcome:
    """`variance` is that of one unit, and `variance × share` that of the difference."""
    difference, standard_error = evidence.gaps[0][a, b], np.sqrt(variance * share)
    t, df = ratio(difference, standard_error), np.where(df > 0, df, np.nan)
    return Outcome(t, tails.student(t, df), ratio(difference, np.sqrt(variance)), df, standard_error)


def paired_t(evidence: Evidence, a: Array, b: Array) -> Outcome:
    n = evidence.groups.n[a]
    return _t_test(evidence, a, b, evidence.gaps[1][a, b], 1 / n, n - 1)


def corrected_t(evidence: Evidence, a: Array, b: Array) -> Outcome:
    k = evidence.groups.n[a]
    return _t_test(evidence, a, b, evidence.gaps[1][a, b], 1 / k + 1 / (k - 1), k - 1)


def student_t(evidence: Evidence, a: Array, b: Array) -> Outcome:
    n, variance = evidence.groups.n, evidence.groups.variance
    squares, df = np.where(n > 1, (n - 1) * variance, 0), n[a] + n[b] - 2
    return _t_test(evidence, a, b, (squares[a] + squares[b]) / df, 1 / n[a] + 1 / n[b], df)


def welch_t(evidence: Evidence, a: Array, b: Array) -> Outcome:
    n, variance = evidence.groups.n, evidence.groups.variance
    of_mean, average = variance / n, (variance[a] + variance[b]) / 2
    both = of_mean[a] + of_mean[b]
    df = both**2 / (of_mean[a] ** 2 / (n[a] - 1) + of_mean[b] ** 2 / (n[b] - 1))
    return _t_test(evidence, a, b, average, ratio(both, average), np.where(both == 0, n[a] + n[b] - 2, df))


def tukey(evidence: Evidence, a: Array, b: Array) -> Outcome:
    n, models = evidence.groups.n, int(np.count_nonzero(evidence.groups.n))
    if evidence.is_paired:
        df = (evidence.recipe.models - 1.0) * (n[0] - 1)
        error = np.trace(evidence.contrast_covariance) * (n[0] - 1)
    else:
        error, df = evidence.within_groups
    outcome = _t_test(evidence, a, b, np.full(len(a), error / df), 1 / n[a] + 1 / n[b], np.full(len(a), df))
    q = np.abs(outcome.statistic) * np.sqrt(2)
    return outcome._replace(statistic=q, log_p=np.where(q == 0, 0, tails.studentized_range(q, models, df)))


def randomization(evidence: Evidence, a: Array, b: Array) -> Outcome:
    flips, above = evidence.summary.flips, evidence.summary.above
    assert flips is not None
    assert above is not None

    def as_extreme(one: int, other: int) -> int:
        sums = np.abs(flips[:, one] - flips[:, other])
        # Sums count as equal if only rounding parts them: that of adding up, and that of the values, as in Float32.
        slack = 1e-11 * np.abs(flips[:, [one, other]]).max()
        slack += 10.0**-evidence.recipe.decimals * np.sqrt(above[one, other] + above[other, one])
        return int(np.count_nonzero(sums >= sums[0] - slack))

    p = np.array([as_extreme(one, other) for one, other in zip(a, b, strict=True)]) / len(flips)
    return Outcome(evidence.gaps[0][a, b], np.log(p), paired_t(evidence, a, b).effect_size)


def sign(evidence: Evidence, a: Array, b: Array) -> Outcome:
    above = evidence.summary.above
    assert above is not None
    higher, lower = above[a, b], above[b, a]
    log_p = tails.binomial(np.minimum(higher, lower), higher + lower)
    return Outcome(higher, log_p, ratio(higher - lower, higher + lower))


def _rank_sum_test(statistic: float, most: float, variance: float, exact: tuple[int, ...] | None) -> list[float]:
    """The statistic, log p and rank-biserial correlation of a statistic that lies in 0..most."""
    excess = statistic - most / 2
    z = ratio(excess - np.sign(excess) / 2, np.sqrt(variance))
    log_p = tails.exact_rank_sum(statistic, *exact) if exact else tails.normal(z)[0]
    return [statistic, log_p, float(ratio(2 * excess, most))]


def wilcoxon(evidence: Evidence, a: Array, b: Array) -> Outcome:
    def one(ranks: Ranks) -> list[float]:
        n = ranks.n.sum()
        mean_rank = (n + 1) / 2
        is_exact = 0 < ranks.distinct == evidence.groups.n[0] < EXACT_BELOW
        variance = (ranks.squares + n * mean_rank**2) / 4
        exact = (int(n),) if is_exact else None
        return _rank_sum_test(ranks.sums[0] + ranks.n[0] * mean_rank, n * mean_rank, variance, exact)

    return Outcome(*np.array([one(evidence.ranks_of(pair, FIRST_PAIR)) for pair in zip(a, b, strict=True)]).T)


def mann_whitney(evidence: Evidence, a: Array, b: Array) -> Outcome:
    def one(ranks: Ranks) -> list[float]:
        n, m = ranks.n
        is_exact = ranks.distinct == n + m and min(n, m) > 0 and max(n, m) < EXACT_BELOW
        variance = n * m / ((n + m) * (n + m - 1)) * ranks.squares
        return _rank_sum_test(ranks.sums[0] + n * m / 2, n * m, variance, (int(n), int(m)) if is_exact else None)

    return Outcome(*np.array([one(evidence.ranks_of(pair)) for pair in zip(a, b, strict=True)]).T)


def dunn(evidence: Evidence, a: Array, b: Array) -> Outcome:
    ranks = evidence.ranks_of()
    n, mean_rank = ranks.n, ranks.sums / ranks.n
    z = ratio(mean_rank[a] - mean_rank[b], np.sqrt(ranks.squares / (n.sum() - 1) * (1 / n[a] + 1 / n[b])))
    return Outcome(z, tails.normal(z), z / np.sqrt(n[a] + n[b]))


TESTS: dict[str, Callable[[Evidence, Array, Array], Outcome]] = {
    test.__name__: test
    for test in (paired_t, corrected_t, student_t, welch_t, tukey, randomization, sign, wilcoxon, mann_whitney, dunn)
}
