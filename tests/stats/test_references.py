"""Every test, interval and effect size against SciPy, statsmodels or brute force."""

import itertools

import numpy as np
import polars as pl
import pytest
from scipy import stats as scipy
from stats.samples import PAIRED, UNPAIRED, assert_row, compare, draw, pair_rows, paired, row, separate
from statsmodels.stats import multitest, oneway, power, weightstats


def tidy(values):
    return np.round(values, 10)


@pytest.fixture(scope="module", params=["continuous", "discrete"])
def matched(request):
    values = draw(request.param)
    return compare(paired(values), **PAIRED), values


@pytest.fixture(scope="module", params=["continuous", "discrete"])
def groups(request):
    values = [scores[:size] for scores, size in zip(draw(request.param), (120, 55, 90, 70), strict=True)]
    return compare(separate(values), **UNPAIRED), values


@pytest.fixture(scope="module", params=[paired, separate])
def either(request):
    values = draw("discrete")
    return compare(request.param(values), **UNPAIRED), values


def assert_interval(found, expected, most=1.07):
    """With so few users, the guard may widen it a little."""
    low, high = expected.confidence_interval()
    assert found["ci_low"] + found["ci_high"] == pytest.approx(low + high)
    assert 1 - 1e-9 < (found["ci_high"] - found["ci_low"]) / (high - low) < most


def assert_t_test(found, expected, most=1.2, **more):
    assert_row(found, statistic=expected.statistic, df=expected.df, p_value=expected.pvalue, **more)
    assert_interval(found, expected, most)
    assert found["log10_p"] == pytest.approx(np.log10(expected.pvalue))


def error_squares(values):
    return ((values - values.mean(axis=0) - values.mean(axis=1)[:, None] + values.mean()) ** 2).sum()


def test_summary(groups):
    results, values = groups
    for found, x in zip(results.summary.to_dicts(), values, strict=True):
        assert_row(found, value=x.mean(), std=x.std(ddof=1), n=len(x))
        assert_interval(found, scipy.ttest_1samp(x, 0), most=1.1)


def test_paired_t(matched):
    for found, x, y in pair_rows(matched[0], "paired_t", matched[1]):
        d = x - y
        assert_t_test(found, scipy.ttest_rel(x, y), difference=d.mean(), effect_size=d.mean() / d.std(ddof=1))
        assert_row(found, lift=d.mean() / y.mean(), n=len(d))
        assert_row(found, wins=sum(tidy(d) > 0), ties=sum(tidy(d) == 0), losses=sum(tidy(d) < 0))


def test_welch_t(groups):
    for found, x, y in pair_rows(groups[0], "welch_t", groups[1]):
        d = (x.mean() - y.mean()) / np.sqrt((x.var(ddof=1) + y.var(ddof=1)) / 2)
        assert_t_test(found, scipy.ttest_ind(x, y, equal_var=False), effect_size=d, n=len(x) + len(y))
        assert found["wins"] is found["ties"] is found["losses"] is None


def test_student_t(groups):
    for found, x, y in pair_rows(groups[0], "student_t", groups[1]):
        expected = scipy.ttest_ind(x, y)
        assert_t_test(found, expected, 1.4, effect_size=expected.statistic * np.sqrt(1 / len(x) + 1 / len(y)))


def test_unpaired_tests_ignore_pairing(either):
    results, values = either
    for found, x, y in pair_rows(results, "welch_t", values):
        assert_t_test(found, scipy.ttest_ind(x, y, equal_var=False))
    for found, x, y in pair_rows(results, "mann_whitney", values):
        assert_row(found, p_value=scipy.mannwhitneyu(x, y).pvalue)
    assert_row(row(results.omnibus, test="anova"), p_value=scipy.f_oneway(*values).pvalue)
    assert_row(row(results.omnibus, test="kruskal"), p_value=scipy.kruskal(*values).pvalue)


def test_detectable_effect_has_80_percent_power():
    values = draw("continuous")
    for found, x, y in pair_rows(compare(paired(values)), "paired_t", values):
        size = found["detectable_effect"] / (x - y).std(ddof=1)
        assert power.TTestPower().power(size, len(x), 0.05) == pytest.approx(0.8, abs=1e-3)
    for found, x, y in pair_rows(compare(separate(values)), "welch_t", values):
        size = found["detectable_effect"] * found["effect_size"] / found["difference"]
        assert power.TTestIndPower().power(size, len(x), 0.05, len(y) / len(x)) == pytest.approx(0.8, abs=3e-3)


def test_sign(matched):
    for found, x, y in pair_rows(matched[0], "sign", matched[1]):
        up, down = int(sum(tidy(x - y) > 0)), int(sum(tidy(x - y) < 0))
        p = scipy.binomtest(up, up + down).pvalue
        assert_row(found, statistic=up, p_value=p, effect_size=(up - down) / (up + down))


def test_wilcoxon(matched):
    for found, x, y in pair_rows(matched[0], "wilcoxon", matched[1]):
        d = tidy(x - y)[tidy(x - y) != 0]
        ranks, p = scipy.rankdata(abs(d)), scipy.wilcoxon(d, correction=True, method="asymptotic").pvalue
        assert_row(found, statistic=ranks[d > 0].sum(), p_value=p, effect_size=ranks @ np.sign(d) / ranks.sum())
        assert_interval(found, scipy.ttest_rel(x, y))


@pytest.mark.parametrize(
    ("users", "last", "method"),
    [(5, 5, "exact"), (49, 49, "exact"), (50, 50, "asymptotic"), (20, 0, "asymptotic"), (20, 1, "asymptotic")],
)
def test_wilcoxon_is_exact_under_50_without_zeros_or_ties(users, last, method):
    d = np.append(np.arange(1.0, users), last) * np.resize([1, 1, -1], users)
    found = row(compare(paired([d, 0 * d]), pairwise=["wilcoxon"]).pairwise, test="wilcoxon")
    assert_row(found, p_value=scipy.wilcoxon(d, correction=True, method=method).pvalue)


def test_mann_whitney(groups):
    for found, x, y in pair_rows(groups[0], "mann_whitney", groups[1]):
        w, p = scipy.mannwhitneyu(x, y, method="asymptotic")
        assert_row(found, statistic=w, p_value=p, effect_size=np.sign(x[:, None] - y).mean())


@pytest.mark.parametrize(
    ("n", "m", "shift", "method"),
    [
        (1, 4, 0.5, "exact"),
        (49, 49, 7.5, "exact"),
        (9, 3, 0.5, "exact"),
        (50, 9, 0.5, "asymptotic"),
        (9, 9, 2, "asymptotic"),
    ],
)
def test_mann_whitney_is_exact_under_50_without_ties(n, m, shift, method):
    x, y = np.arange(float(n)), np.arange(float(m)) + shift
    found = row(compare(separate([x, y]), pairwise=["mann_whitney"]).pairwise, test="mann_whitney")
    assert_row(found, p_value=scipy.mannwhitneyu(x, y, method=method).pvalue)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_randomization_approaches_the_share_of_all_sign_flips(dtype):
    tenths = np.random.default_rng(4).integers(0, 4, (3, 12)) + np.array([[0], [1], [3]])
    results = compare(paired((tenths / 10).astype(dtype)), pairwise=["randomization"], permutations=100_000)
    signs = np.array(list(itertools.product([1, -1], repeat=12)))
    for found, x, y in pair_rows(results, "randomization", tenths):
        p = np.mean(abs(signs @ (x - y)) >= abs(sum(x - y)))
        assert found["p_value"] == pytest.approx(p, abs=4 * np.sqrt(p * (1 - p) / 100_000))


def test_randomization_is_never_0_and_follows_the_seed():
    frame = paired(draw("continuous", 3) + np.array([[0], [0], [9]]))
    one, other = (compare(frame, pairwise=["randomization"], permutations=999, seed=seed).pairwise for seed in (0, 1))
    assert one["p_value"][1:].to_list() == pytest.approx([1 / 1000] * 2)
    assert one["p_value"][0] != other["p_value"][0]


def test_tukey_on_groups(groups):
    results, values = groups
    expected = scipy.tukey_hsd(*values).pvalue[np.triu_indices(4, 1)]
    found = results.pairwise.filter(test="tukey")
    assert found["p_value"].to_list() == found["p_adjusted"].to_list() == pytest.approx(expected, rel=1e-6, abs=1e-10)


def test_paired_tukey_takes_the_error_within_users(matched):
    results, values = matched
    df = 3 * 119
    variance = error_squares(values) / df
    for found, x, y in pair_rows(results, "tukey", values):
        d = (x - y).mean() / np.sqrt(variance)
        assert_row(found, statistic=abs(d) * np.sqrt(120), df=df, effect_size=d)
        assert found["p_value"] == pytest.approx(
            scipy.studentized_range.sf(found["statistic"], 4, df), rel=1e-6, abs=1e-10
        )


def test_dunn(groups):
    results, values = groups
    everything = np.concatenate(values)
    n, tied = len(everything), np.unique(everything, return_counts=True)[1]
    variance = n * (n + 1) / 12 - (tied**3 - tied).sum() / (12 * (n - 1))
    ranks = np.split(scipy.rankdata(everything), np.cumsum([len(x) for x in values])[:-1])
    for found, x, y in pair_rows(results, "dunn", ranks):
        z = (x.mean() - y.mean()) / np.sqrt(variance * (1 / len(x) + 1 / len(y)))
        assert_row(found, statistic=z, p_value=2 * scipy.norm.sf(abs(z)), effect_size=z / np.sqrt(len(x) + len(y)))


def test_one_way_tests(groups):
    results, values = groups
    everything = np.concatenate(values)
    n = len(everything)
    eta_squared = 1 - sum(len(x) * x.var() for x in values) / (n * everything.var())
    f, p = scipy.f_oneway(*values)
    assert_row(row(results.omnibus, test="anova"), statistic=f, p_value=p, df1=3, df2=n - 4, effect_size=eta_squared)
    welch = oneway.anova_oneway(values, use_var="unequal")
    found = row(results.omnibus, test="welch_anova")
    assert_row(found, statistic=welch.statistic, p_value=welch.pvalue, df2=welch.df[1], effect_size=eta_squared)
    h, p = scipy.kruskal(*values)
    assert_row(row(results.omnibus, test="kruskal"), statistic=h, p_value=p, df1=3, effect_size=h / (n - 1))


def test_rm_anova_with_greenhouse_geisser(matched):
    results, values = matched
    between, error = 120 * 4 * values.mean(axis=1).var(), error_squares(values)
    roots = np.linalg.eigvalsh(np.cov(values - values.mean(axis=0)))
    f, df = between / error * 119, roots.sum() ** 2 / (roots**2).sum()
    found = row(results.omnibus, test="rm_anova")
    assert_row(found, statistic=f, df1=df, df2=119 * df, p_value=scipy.f.sf(f, df, 119 * df))
    assert_row(found, effect_size=between / (between + error))


def test_friedman(matched):
    statistic, p = scipy.friedmanchisquare(*matched[1])
    assert_row(row(matched[0].omnibus, test="friedman"), statistic=statistic, p_value=p, effect_size=statistic / 360)


@pytest.mark.parametrize(
    ("correction", "method"),
    [("holm", "holm"), ("bonferroni", "bonferroni"), ("bh", "fdr_bh"), ("by", "fdr_by"), ("none", None)],
)
def test_a_correction_covers_one_metric_and_test(correction, method):
    frame = paired(draw("continuous", 5)).with_columns(other=draw("discrete", 5, seed=1).ravel())
    families = compare(frame, correction=correction, pairwise=["paired_t", "sign"]).pairwise.partition_by(
        "metric", "test"
    )
    assert len(families) == 4
    for family in families:
        p = family["p_value"].to_numpy()
        assert_row(family, p_adjusted=multitest.multipletests(p, method=method)[1] if method else p)


def test_a_baseline_is_model_b_and_shrinks_the_family():
    values = draw("discrete")
    found = compare(paired(values), baseline="b", correction="bonferroni", pairwise=["paired_t", "wilcoxon"]).pairwise
    t, wilcoxon = found.partition_by("test")
    assert t.select("model_a", "model_b").rows() == [("a", "b"), ("c", "b"), ("d", "b")]
    d = tidy(values[[0, 2, 3]] - values[1])
    p = scipy.ttest_1samp(d, 0, axis=1).pvalue
    assert_row(t, difference=d.mean(axis=1), wins=(d > 0).sum(axis=1), p_adjusted=np.minimum(3 * p, 1))
    assert_row(wilcoxon, p_value=scipy.wilcoxon(d, axis=1, correction=True).pvalue)


@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize(("layout", "tests"), [(paired, PAIRED), (separate, UNPAIRED)])
def test_verdicts_know_the_good_direction(layout, tests, lower):
    values = draw("continuous", 3) + np.array([[3], [0], [6]])
    found = compare(layout(values), lower=lower, **tests).pairwise
    above, below = ("worse", "better") if lower else ("better", "worse")
    assert found["verdict"].to_list() == [above, below, below] * len(tests["pairwise"])
    if layout is paired:
        assert (found["wins"] > found["losses"]).equals(found["verdict"] == "better")


def test_verdicts_and_intervals_follow_alpha():
    values = draw("continuous", 2)
    expected = scipy.ttest_rel(*values)
    for alpha, verdict in ((expected.pvalue * 1.01, "worse"), (expected.pvalue * 0.99, "inconclusive")):
        found = row(compare(paired(values), alpha=alpha).pairwise, test="paired_t")
        assert found["verdict"] == verdict
        assert_row(found, ci_high=expected.confidence_interval(1 - alpha).high)


def test_a_rank_test_may_favour_the_model_with_the_lower_mean():
    d = np.append(np.full(90, 0.01), np.full(10, -1.0))
    found = compare(paired([d, 0 * d]), pairwise=["paired_t", "sign", "wilcoxon"]).pairwise
    assert found["verdict"].to_list() == ["worse", "better", "better"]


@pytest.mark.parametrize("layout", [paired, separate])
def test_equivalence_is_two_corrected_one_sided_tests(layout):
    values, seen = draw("continuous"), set()
    for margin in (0.3, 0.5, 0.7, 0.9):
        p = [
            weightstats.ttost_paired(x, y, -margin, margin)[0]
            if layout is paired
            else weightstats.ttost_ind(x, y, -margin, margin, usevar="unequal")[0]
            for x, y in itertools.combinations(values, 2)
        ]
        found = compare(layout(values), margins={"score": margin}).pairwise
        assert (found["verdict"] == "equivalent").to_list() == multitest.multipletests(p, method="holm")[0].tolist()
        seen |= set(found["verdict"])
    assert {"equivalent", "worse"} <= seen


def test_equivalence_wins_over_a_significant_difference():
    found = compare(paired(draw("continuous", 2, 2000)), margins={"score": 1}).pairwise
    assert found.select(pl.col("p_adjusted") < 1e-6, "verdict").rows() == [(True, "equivalent")]
