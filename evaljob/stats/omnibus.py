"""Do the models differ at all?"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from evaljob.stats import guard, tails
from evaljob.stats.pairs import pairs_of
from evaljob.stats.test_input import TestInput, ratio


class OmnibusResult(NamedTuple):
    statistic: Any = np.nan
    df1: Any = np.nan
    df2: Any = np.nan
    log_p: Any = np.nan
    effect_size: Any = np.nan


def _f_test(f: Any, df1: Any, df2: Any, effect_size: Any) -> OmnibusResult:
    if not (df1 > 0 and df2 > 0):
        return OmnibusResult()
    return OmnibusResult(f, df1, df2, tails.fisher(f, df1, df2)[0], effect_size)


def _between_groups(data: TestInput, weights: Any) -> Any:
    """The weighted sum of squares of the models' values around their weighted mean."""
    squares = np.where(np.outer(weights, weights) > 0, data.gaps[0] ** 2, 0)
    return weights @ squares @ weights / (2 * weights.sum())


def anova(data: TestInput) -> OmnibusResult:
    n = data.groups.n.astype(np.float64)
    between, df1 = _between_groups(data, n), np.count_nonzero(n) - 1
    within, df2 = data.within_groups
    return _f_test(ratio(between / df1, within / df2), df1, df2, ratio(between, between + within))


def welch_anova(data: TestInput) -> OmnibusResult:
    groups, eta_squared = data.groups, anova(data).effect_size
    present = groups.n > 0
    k = np.float64(present.sum())
    variance = groups.variance[present]
    if not variance.any() or (eta_squared == 0 and not variance.all()):
        return anova(data)  # no spread, or equal means: the weights do not matter
    # A constant group, such as one without a click, takes the limit of a vanishing variance.
    weights = np.where(present, groups.n / np.maximum(groups.variance, 1e-40 * variance.max(initial=0)), 0)
    imbalance = ((1 - weights / weights.sum()) ** 2 / (groups.n - 1))[present].sum() / (k * k - 1)
    f = _between_groups(data, weights) / (k - 1) / (1 + 2 * (k - 2) * imbalance)
    return _f_test(f, k - 1, 1 / (3 * imbalance), eta_squared)


def rm_anova(data: TestInput) -> OmnibusResult:
    n, df1 = data.groups.n.astype(np.float64), len(data.present) - 1
    covariance = data.contrast_covariance
    between, error = 0 if data.is_all_tied else _between_groups(data, n), np.trace(covariance)
    epsilon = error**2 / (df1 * (covariance**2).sum()) if error else 1.0  # Greenhouse-Geisser
    partial_eta_squared = ratio(between, between + error * (n[0] - 1))
    return _f_test(ratio(between, error), epsilon * df1, epsilon * df1 * (n[0] - 1), partial_eta_squared)


def corrected_anova(data: TestInput) -> OmnibusResult:
    """rm_anova with corrected_t's allowance for folds that share training data. For two models, F is that t²."""
    plain, k = rm_anova(data), data.groups.n[0]
    return _f_test(plain.statistic / (1 + k / (k - 1)), plain.df1, plain.df2, plain.effect_size)


def wald(data: TestInput) -> OmnibusResult:
    """The p-value is Hotelling's: χ² in large samples, and not too small in small ones."""
    if not data.is_paired:
        return welch_anova(data)
    n, covariance = data.groups.n[0], data.contrast_covariance
    if not np.isfinite(covariance).all():
        return OmnibusResult()
    variances, directions = np.linalg.eigh(covariance)
    floor, squares = 1e-11 * variances.max(), n * (data.gaps[0].mean(axis=1) @ directions) ** 2
    if floor <= 0 or data.is_all_tied:
        return rm_anova(data)._replace(effect_size=np.nan)
    kept = np.maximum(variances, squares) > floor  # identical models add no direction, but a constant difference does
    statistic, df = (squares / np.maximum(variances, floor))[kept].sum(), kept.sum()
    return _f_test(statistic * (n - df) / (df * (n - 1)), df, n - df, np.nan)._replace(statistic=statistic)


def kruskal(data: TestInput) -> OmnibusResult:
    ranks = data.joint_ranks
    present = ranks.n > 0
    if present.sum() < 2:
        return OmnibusResult()
    epsilon_squared = ratio((ranks.sums[present] ** 2 / ranks.n[present]).sum(), ranks.squares)
    h, df = (ranks.n.sum() - 1) * epsilon_squared, present.sum() - 1
    return OmnibusResult(h, df, np.nan, tails.chi_squared(h, df)[0], epsilon_squared)


def friedman(data: TestInput) -> OmnibusResult:
    sums, n, df = data.complete.within_ranks, data.groups.n[0], len(data.present) - 1
    if sums is None or not n:
        return OmnibusResult()
    statistic = df * ratio((sums[:-1] ** 2).sum(), sums[-1])
    return OmnibusResult(statistic, df, np.nan, tails.chi_squared(statistic, df)[0], statistic / (n * df))


def max_t(data: TestInput) -> OmnibusResult:
    """The clearest difference of any two models, over users and seeds, with Bonferroni's correction."""
    pairs = pairs_of(data, data.spec.pairs)
    error = guard.of_pairs(data, pairs)
    t = np.abs(ratio(pairs.difference, np.sqrt(error.variance)))
    if np.isnan(log_p := tails.student(t, error.df)).all():
        return OmnibusResult()
    at, tested = np.nanargmin(log_p), np.count_nonzero(~np.isnan(log_p))
    return OmnibusResult(t[at], np.nan, error.df[at], min(log_p[at] + np.log(tested), 0))


TESTS: dict[str, Callable[[TestInput], OmnibusResult]] = {
    test.__name__: test for test in (anova, welch_anova, rm_anova, corrected_anova, wald, kruskal, friedman, max_t)
}
