"""Natural logarithms of p-values, finite also where the p-value underflows. NaN in gives NaN out."""

from typing import Any

import numpy as np
from scipy import special

from evaljob.kernels.arrays import Array

_TINY = 1e-280
_DEPTH = 40  # that far out, a continued fraction converges within a few terms


def _floats(*values: Any) -> list[Array]:
    return list(np.broadcast_arrays(*(np.atleast_1d(np.asarray(value, np.float64)) for value in values)))


def _log_beta(p: Array, a: Array, b: Array, odds: Array) -> Array:
    """log p, where p is the regularised incomplete beta function at x = 1 / (1 + odds)."""
    result: Array = np.log(p)
    far = (p < _TINY) & np.isfinite(odds)  # where p underflows, its continued fraction gives the logarithm
    if far.any():
        a, b, odds = a[far], b[far], odds[far]
        x, fraction = 1 / (1 + odds), np.ones(len(a))
        m = np.arange(_DEPTH, -1, -1)[:, None]
        odd = (a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        even = m * (b - m) * x / np.maximum((a + 2 * m - 1) * (a + 2 * m), _TINY)
        for outer, inner in zip(odd, even, strict=True):
            fraction = 1 + inner / (last := 1 - outer / fraction)
        result[far] = -a * np.log1p(odds) - b * np.log1p(1 / odds) - np.log(a * last) - special.betaln(a, b)
    return result


def student(t: Any, df: Any) -> Array:
    """Two-sided."""
    t, df = _floats(t, df)
    return _log_beta(2 * special.stdtr(df, -np.abs(t)), df / 2, np.full(t.shape, 0.5), t * t / df)


def fisher(f: Any, df1: Any, df2: Any) -> Array:
    f, df1, df2 = _floats(f, df1, df2)
    return _log_beta(special.fdtrc(df1, df2, f), df2 / 2, df1 / 2, f * df1 / df2)


def binomial(fewer: Any, n: Any) -> Array:
    """Two-sided, for the rarer of two equally likely outcomes."""
    a, b, odds = _floats(n - fewer, fewer + 1, 1)
    one_side = _log_beta(special.betainc(a, b, 0.5), a, b, odds)
    return np.where(a > 0, np.minimum(one_side + np.log(2), 0), 0)


def normal(z: Any) -> Array:
    """Two-sided."""
    return np.asarray(np.minimum(special.log_ndtr(-np.abs(_floats(z)[0])) + np.log(2), 0))


def chi_squared(statistic: Any, df: Any) -> Array:
    statistic, df = _floats(statistic, df)
    p = special.chdtrc(df, statistic)
    result: Array = np.log(p)
    far = (p < _TINY) & np.isfinite(statistic)
    if far.any():
        a, x = df[far] / 2, statistic[far] / 2
        fraction = x
        for m in range(_DEPTH, 0, -1):
            fraction = x + 2 * m - 1 - a - m * (m - a) / fraction
        result[far] = a * np.log(x) - x - special.gammaln(a) - np.log(fraction)
    return result


def studentized_range(q: Any, groups: int, df: float) -> Array:
    """By the trapezoid rule around the integrand's peak. SciPy's takes 1 − cdf, so it is slow and has no far tail."""
    grid = np.linspace(-4.5, 3, 121)
    spread, stretch = np.sinh(grid) * np.sqrt(2 / df), np.log(np.cosh(grid))

    def log_density(log_scale: Array) -> Array:
        density: Array = df * (log_scale - np.expm1(2 * log_scale) / 2) + stretch
        return density

    def one(value: float) -> float:
        if not np.isfinite(value):
            return -value
        log_scale = spread - np.log1p(value * value / 2 / df) / 2
        width = value * np.exp(log_scale)[:, None]
        top = width / 2 + np.arange(-8, 9, 0.125)  # the largest of the normal values
        below = special.log_ndtr(top)
        log_ratio = np.minimum(special.log_ndtr(top - width) - below, 0)
        some_far = np.log(-np.expm1((groups - 1) * np.log1p(-np.exp(log_ratio))))
        some_far = np.where(log_ratio < -40, log_ratio + np.log(groups - 1), some_far)
        wide = special.logsumexp((groups - 1) * below - top * top / 2 + some_far, axis=1)
        wide += np.log(groups * 0.125 / np.sqrt(2 * np.pi))
        return min(float(special.logsumexp(log_density(log_scale) + wide) - special.logsumexp(log_density(spread))), 0)

    return np.array([one(value) for value in _floats(q)[0]])


def t_quantile(probability: float, df: Any) -> Array:
    if np.size(df) < 16:  # finding the distinct ones would cost more than it saves
        return np.asarray(special.stdtrit(df, probability))
    distinct, inverse = np.unique(df, return_inverse=True)
    quantiles: Array = special.stdtrit(distinct, probability)[inverse]
    return quantiles


def exact_rank_sum(statistic: float, n: int, m: int | None = None) -> float:
    """Two-sided, without ties: of Wilcoxon's V for n pairs, or of Mann-Whitney's W for samples of n and m."""
    most = n * (n + 1) // 2 if m is None else n * m
    ways = np.zeros(most + 1, object)  # Python integers: the counts pass 64 bits
    ways[0] = 1
    for i in range(1, n + 1):
        if m is None:  # times 1 + x^i
            ways[i:] = ways[i:] + ways[:-i]
        else:  # times (1 − x^(m + i)) / (1 − x^i)
            ways[m + i :] = ways[m + i :] - ways[: -m - i]
            for start in range(i):
                ways[start::i] = ways[start::i].cumsum()
    return float(np.log(min(2 * ways[: round(min(statistic, most - statistic)) + 1].sum() / ways.sum(), 1)))
