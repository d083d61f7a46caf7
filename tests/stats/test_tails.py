"""Logarithms of p-values, on both sides of where the p-value underflows."""

import mpmath as mp
import numpy as np
import pytest
from scipy import stats as scipy
from stats.samples import PAIRED, compare, draw, paired

from evaljob.stats import tails


@pytest.fixture(autouse=True)
def _precision():
    with mp.workdps(30), np.errstate(all="ignore"):
        yield


def log_beta_tail(a, b, odds):
    """The beta density up to 1 / (1 + odds), integrated over log-odds on the scale of its decay."""
    a, b, start = mp.mpf(a), mp.mpf(b), mp.log(odds)

    def log_density(u):
        return b * u - (a + b) * mp.log1p(mp.exp(u))

    top, rate = log_density(start), (a + b) / (1 + mp.exp(-start)) - b
    area = mp.quad(lambda s: mp.exp(log_density(start + s / rate) - top), [0, 10, 100], method="gauss-legendre") / rate
    return float(top + mp.log(area) - mp.log(mp.beta(a, b)))


@pytest.mark.parametrize(("t", "df"), [(5, 10), (1e100, 4), (200, 1000), (35, 1e6), (37, 1e6), (39, 1e9), (3000, 1e8)])
def test_t(t, df):
    assert tails.student(-t, df)[0] == pytest.approx(log_beta_tail(df / 2, 0.5, t * t / df), rel=1e-8)


@pytest.mark.parametrize(("f", "df1", "df2"), [(9, 3, 40), (500, 4.3, 2e4), (80, 19, 4e7), (4, 999, 1e9), (1e9, 2, 90)])
def test_f(f, df1, df2):
    assert tails.fisher(f, df1, df2)[0] == pytest.approx(log_beta_tail(df2 / 2, df1 / 2, f * df1 / df2), rel=1e-8)


@pytest.mark.parametrize(("fewer", "n"), [(3, 20), (0, 5000), (100, 3000), (481_000, 10**6), (49_800_000, 10**8)])
def test_binomial(fewer, n):
    expected = np.log(2) + log_beta_tail(n - fewer, fewer + 1, 1)
    assert tails.binomial(fewer, n)[0] == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize(("x", "df"), [(10, 3), (1280, 1), (1300, 1), (1e7, 19), (3700, 999)])
def test_chi_squared(x, df):
    expected = mp.log(mp.gammainc(df / 2, x / 2, mp.inf, regularized=True))
    assert tails.chi_squared(x, df)[0] == pytest.approx(float(expected), rel=1e-10)


@pytest.mark.parametrize("z", [1, 40, 5000])
def test_normal(z):
    assert tails.normal(z)[0] == pytest.approx(float(mp.log(mp.erfc(z / mp.sqrt(2)))), rel=1e-10)


@pytest.mark.parametrize("df", [1, 2, 5, 30, 5000])
@pytest.mark.parametrize("groups", [2, 3, 20, 129])
def test_studentized_range(groups, df):
    q = [0.5, 4, 7]
    expected = scipy.studentized_range.sf(q, groups, df)
    assert np.exp(tails.studentized_range(q, groups, df)) == pytest.approx(expected, rel=1e-6, abs=1e-10)


@pytest.mark.parametrize(("q", "df"), [(1e6, 3), (300, 500), (60, 1e6), (2000, 1e8)])
def test_far_range_of_two_groups_is_a_t(q, df):
    assert tails.studentized_range(q, 2, df)[0] == pytest.approx(log_beta_tail(df / 2, 0.5, q * q / 2 / df), rel=1e-8)


@pytest.mark.parametrize("groups", [3, 100])
def test_far_range_is_the_sum_over_pairs(groups):
    expected = np.log(groups * (groups - 1) / 2) + log_beta_tail(5e5, 0.5, 80**2 / 2e6)
    assert tails.studentized_range(80, groups, 1e6)[0] == pytest.approx(expected, rel=1e-8)


def test_every_log10_p_is_finite_when_p_underflows():
    results = compare(paired(draw("continuous", 2, 3000) + np.array([[0], [50]])), **PAIRED, permutations=100)
    for table in (results.pairwise.remove(test="randomization"), results.omnibus):
        assert set(table["p_value"]) == {0}
        assert table["log10_p"].is_between(-1e5, -324).all(ignore_nulls=False)
