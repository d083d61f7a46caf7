"""Published answers, and cases that other evaluators get wrong."""

import json

import numpy as np
import polars as pl
import pytest
from scipy import stats as scipy
from stats.samples import assert_row, compare, paired, row, separate

import evaljob
from evaljob.config.model import Scores


def standardised(n=30):
    return scipy.zscore(np.arange(n), ddof=1)


def test_paired_t_as_r_prints_it():
    d = standardised() - 5.9812 / np.sqrt(30)
    assert_row(compare(paired([d, 0 * d])).pairwise, 5e-4, statistic=-5.9812, df=29, p_value=1.677e-06)


def test_welch_t_as_r_prints_it():
    share = (1 + np.sqrt(2 * 29 / 45.027 - 1)) / 2  # of the variance, which gives that df
    x, y = standardised() * np.sqrt(share) - 6.2627 / np.sqrt(30), standardised() * np.sqrt(1 - share)
    assert_row(compare(separate([x, y])).pairwise, 5e-4, statistic=-6.2627, df=45.027, p_value=1.268e-07)


def test_exact_mann_whitney_as_r_prints_it():
    beaten = np.array([4] * 22 + [5] * 8)
    groups = [beaten - np.linspace(0.1, 0.9, 30), np.arange(30.0)]
    assert_row(compare(separate(groups), pairwise=["mann_whitney"]).pairwise, 5e-4, statistic=128, p_value=4.215e-07)


def test_exact_wilcoxon_as_r_prints_it():
    d = -np.arange(1.0, 31)
    d[25] *= -1
    assert_row(compare(paired([d, 0 * d]), pairwise=["wilcoxon"]).pairwise, 5e-4, statistic=26, p_value=1.991e-06)


@pytest.mark.parametrize("scale", [1, 1e-15, 1e9 / 7])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rounding_makes_no_significance(dtype, scale):
    values = (np.repeat([[0.2, 0.1], [0.3, 0]], 500, axis=1) * scale).astype(dtype)
    found = compare(paired(values), pairwise=["wilcoxon", "sign", "randomization"]).pairwise
    assert found.select("p_value", "wins", "losses").rows() == [(1, 500, 500)] * 3


def test_more_equal_values_than_fit_a_cube_in_64_bits():
    up, down = 1_101_000, 1_099_000
    a = np.repeat([1.0, 0.0], [up, down])
    scores = Scores(pl.DataFrame({"a": a, "b": 1 - a}), wide=True)
    results = evaljob.evaluate(scores=scores, statistics={"pairwise": ["wilcoxon"], "omnibus": ["kruskal"]})
    # With two values only, Wilcoxon is a sign test, and Kruskal-Wallis is (N − 1) r².
    n = up + down
    z = ((up - down) * (n + 1) / 4 - 0.5) / (np.sqrt(n) * (n + 1) / 4)
    assert_row(results.pairwise, statistic=up * (n + 1) / 2, p_value=2 * scipy.norm.sf(z))
    assert_row(results.omnibus, statistic=(2 * n - 1) * ((up - down) / n) ** 2)


@pytest.mark.parametrize("name", ["SiRstv", "AtmWtAg", "SmLs01", "SmLs04", "SmLs07"])
def test_nist_anova(data, name):
    certified = json.loads((data / "nist_anova/certified.json").read_text())[name]
    assert_row(
        row(evaljob.evaluate(scores=data / f"nist_anova/{name}.csv").omnibus, test="anova"),
        4e-5 if name == "SmLs07" else 1e-9,
        statistic=certified["F"],
        df1=certified["df_between"],
        df2=certified["df_within"],
        effect_size=certified["r_squared"],
    )


def test_trec_systems(data):
    statistics = {"baseline": "run126", "pairwise": ["paired_t", "wilcoxon", "randomization"], "permutations": 100_000}
    results = evaljob.evaluate(scores=Scores(data / "trec_scores/adhoc8_ap.csv", wide=True), statistics=statistics)
    p = dict(results.pairwise.filter(model_a="run125").select("test", "p_value").rows())
    assert (p["paired_t"], p["wilcoxon"]) == pytest.approx((0.0013193972, 0.0033919427), abs=1e-10)
    assert p["randomization"] == pytest.approx(0.0012, abs=4e-4)


def test_all_pairs_of_129_trec_systems(data):
    file = data / "trec_scores/adhoc8_p10.csv"
    results = evaljob.evaluate(scores=Scores(file, wide=True), statistics={"omnibus": ["friedman"]})
    frame = pl.read_csv(file, infer_schema_length=None)
    a, b = (np.array([frame[name] for name in results.pairwise[side]]) for side in ("model_a", "model_b"))
    differs = (a != b).any(axis=1)
    assert len(differs) == 129 * 64 > differs.sum()
    assert_row(results.pairwise.filter(differs), p_value=scipy.ttest_rel(a[differs], b[differs], axis=1).pvalue)
    assert set(results.pairwise.filter(~differs)["p_value"]) == {1}
    assert_row(results.omnibus, statistic=scipy.friedmanchisquare(*frame.to_numpy().T).statistic)
