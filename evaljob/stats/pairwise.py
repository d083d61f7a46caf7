"""Does model a differ from model b? Each test takes arrays of pairs."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from evaljob.kernels.arrays import Array
from evaljob.stats import tails
from evaljob.stats.pairs import Pairs
from evaljob.stats.ranks import Ranks
from evaljob.stats.summary import APART, KINDS, SHARED, SIGNED
from evaljob.stats.test_input import TestInput, ratio

EXACT_BELOW = 50


class PairwiseResult(NamedTuple):
    """The sign of the effect size says which model the test favours."""

    statistic: Array
    log_p: Array
    effect_size: Array
    df: Any = np.nan
    standard_error: Array | None = None  # of the difference in means, if that is what is tested


def _t_test(pairs: Pairs, variance: Array, share: Array, df: Any) -> PairwiseResult:
    """`variance` is that of one unit, and `variance × share` that of the difference."""
    standard_error, df = np.sqrt(variance * share), np.where(df > 0, df, np.nan)
    t = ratio(pairs.difference, standard_error)
    return PairwiseResult(t, tails.student(t, df), ratio(pairs.difference, np.sqrt(variance)), df, standard_error)


def paired_t(data: TestInput, pairs: Pairs) -> PairwiseResult:
    return _t_test(pairs, pairs.gap_variance, 1 / pairs.n[0], pairs.n[0] - 1)


def corrected_t(data: TestInput, pairs: Pairs) -> PairwiseResult:
    k = pairs.n[0]
    return _t_test(pairs, pairs.gap_variance, 1 / k + 1 / (k - 1), k - 1)


def student_t(data: TestInput, pairs: Pairs) -> PairwiseResult:
    n = pairs.n
    squares, df = np.where(n > 1, (n - 1) * pairs.variance, 0).sum(axis=0), n.sum(axis=0) - 2
    return _t_test(pairs, squares / df, (1 / n).sum(axis=0), df)


def welch_t(data: TestInput, pairs: Pairs) -> PairwiseResult:
    n, of_means, average = pairs.n, pairs.variance / pairs.n, pairs.variance.mean(axis=0)
    both = of_means.sum(axis=0)
    df = both**2 / (of_means**2 / (n - 1)).sum(axis=0)
    return _t_test(pairs, average, ratio(both, average), np.where(both == 0, n.sum(axis=0) - 2, df))


def default_t(data: TestInput, pairs: Pairs) -> PairwiseResult:
    """The t-test of each pair's own design."""
    if pairs.is_paired.all():
        return (corrected_t if data.kind == "folds" else paired_t)(data, pairs)
    both: Any = zip(paired_t(data, pairs), welch_t(data, pairs), strict=True)
    return PairwiseResult(*(np.where(pairs.is_paired, paired, welch) for paired, welch in both))


def tukey(data: TestInput, pairs: Pairs) -> PairwiseResult:
    if len(data.present) < 2:
        return PairwiseResult(*np.full((3, len(pairs.difference)), np.nan))
    n, models = data.groups.n, int(np.count_nonzero(data.groups.n))
    if data.is_paired:
        df = (len(n) - 1.0) * (n[0] - 1)
        error = np.trace(data.contrast_covariance) * (n[0] - 1)
    else:
        error, df = data.within_groups
    a, b = data.present[:-1].searchsorted(pairs.models)
    among_all = pairs._replace(difference=data.gaps[0][a, b] * (not data.is_all_tied))
    outcome = _t_test(among_all, np.full(len(a), error / df), 1 / n[a] + 1 / n[b], np.full(len(a), df))
    q = np.abs(outcome.statistic) * np.sqrt(2)
    return outcome._replace(statistic=q, log_p=np.where(q == 0, 0, tails.studentized_range(q, models, df)))


def randomization(data: TestInput, pairs: Pairs) -> PairwiseResult:
    complete, incomplete = data.summary.complete.get(0), data.summary.incomplete

    def share_as_extreme(at: int) -> float:
        parts = np.zeros((data.spec.permutations + 1, 3))
        if complete and complete.flips is not None:
            parts[:, :2] = complete.flips[:, pairs.models[:, at]] * [1, -1]
        if incomplete and incomplete.flips is not None:
            parts[:, 2] = incomplete.flips[:, at]
        sums, differing = np.abs(parts.sum(axis=1)), pairs.higher[at] + pairs.lower[at]
        # Sums count as equal if only rounding parts them: that of adding up, and that of the values, as in Float32.
        slack = 1e-11 * np.abs(parts).max() + 10.0**-data.spec.decimals * np.sqrt(differing)
        return float(np.mean(sums >= sums[0] - slack)) if differing else 1

    p = [share_as_extreme(at) for at in range(len(pairs.difference))]
    return PairwiseResult(pairs.difference, np.log(p), paired_t(data, pairs).effect_size)


def sign(data: TestInput, pairs: Pairs) -> PairwiseResult:
    higher, lower = pairs.higher, pairs.lower
    log_p = tails.binomial(np.minimum(higher, lower), higher + lower)
    return PairwiseResult(higher, log_p, ratio(higher - lower, higher + lower))


def _ranks(data: TestInput, kinds: Iterable[int]) -> list[Ranks]:
    """Each pair's rank set of the given kind."""
    empty = Ranks(np.zeros(2), np.zeros(2), 0, 0)
    return [data.ranks.get(kind + KINDS * at, empty) for at, kind in enumerate(kinds)]


def _rank_sum_test(statistic: float, most: float, variance: float, exact: tuple[int, ...] | None) -> list[float]:
    """The statistic, log p and rank-biserial correlation of a statistic that lies in 0..most."""
    excess = statistic - most / 2
    z = ratio(excess - np.sign(excess) / 2, np.sqrt(variance))
    log_p = tails.exact_rank_sum(statistic, *exact) if exact else tails.normal(z)[0]
    return [statistic, log_p, float(ratio(2 * excess, most))]


def wilcoxon(data: TestInput, pairs: Pairs) -> PairwiseResult:
    def one(ranks: Ranks, users: int) -> list[float]:
        n = ranks.n.sum()
        mean_rank = (n + 1) / 2
        is_exact = 0 < ranks.distinct == users < EXACT_BELOW
        variance = (ranks.squares + n * mean_rank**2) / 4
        exact = (int(n),) if is_exact else None
        return _rank_sum_test(ranks.sums[0] + ranks.n[0] * mean_rank, n * mean_rank, variance, exact)

    return PairwiseResult(*np.array([*map(one, _ranks(data, [SIGNED] * len(pairs.users)), pairs.users)]).T)


def mann_whitney(data: TestInput, pairs: Pairs) -> PairwiseResult:
    def one(ranks: Ranks) -> list[float]:
        n, m = ranks.n
        is_exact = ranks.distinct == n + m and min(n, m) > 0 and max(n, m) < EXACT_BELOW
        variance = n * m / ((n + m) * (n + m - 1)) * ranks.squares
        return _rank_sum_test(ranks.sums[0] + n * m / 2, n * m, variance, (int(n), int(m)) if is_exact else None)

    return PairwiseResult(*np.array([*map(one, _ranks(data, np.where(pairs.is_paired, SHARED, APART)))]).T)


def dunn(data: TestInput, pairs: Pairs) -> PairwiseResult:
    ranks, (a, b) = data.joint_ranks, pairs.models
    n, mean_rank = ranks.n, ranks.sums / ranks.n
    z = ratio(mean_rank[a] - mean_rank[b], np.sqrt(ranks.squares / (n.sum() - 1) * (1 / n[a] + 1 / n[b])))
    return PairwiseResult(z, tails.normal(z), z / np.sqrt(n[a] + n[b]))


TESTS: dict[str, Callable[[TestInput, Pairs], PairwiseResult]] = {
    test.__name__: test
    for test in (paired_t, corrected_t, student_t, welch_t, tukey, randomization, sign, wilcoxon, mann_whitney, dunn)
}
