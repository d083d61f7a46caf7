"""Too few users, too little spread, and missing values."""

import numpy as np
import polars as pl
import pytest
from same import assert_same
from scipy import stats as scipy
from stats.samples import PAIRED, UNPAIRED, assert_row, compare, counted, draw, paired, row, separate

import evaljob

DESIGNS = pytest.mark.parametrize(("layout", "tests"), [(paired, PAIRED), (separate, UNPAIRED)])


def assert_no_difference(results):
    assert set(results.pairwise["difference"]) == {0}
    assert set(results.pairwise["verdict"]) == {"inconclusive"}
    for table in (results.pairwise, results.omnibus):
        assert_row(table, p_value=1)
        assert table["effect_size"].to_list() == pytest.approx([0] * len(table), abs=1e-9)


@DESIGNS
@pytest.mark.parametrize("scores", [draw("continuous")[0], draw("discrete")[0], np.zeros(9), np.full(9, 0.1)])
def test_identical_models_do_not_differ(layout, tests, scores):
    assert_no_difference(compare(layout([scores] * 4), **tests))


@pytest.mark.parametrize("baseline", [None, "b"])
@pytest.mark.parametrize(("dtype", "noise"), [(np.float64, 2e-16), (np.float64, 1e-13), (np.float32, 2e-7)])
def test_models_equal_but_for_rounding_do_not_differ(dtype, noise, baseline):
    scores = draw("discrete")[3]
    values = np.array([scores, scores * (1 + noise), scores * (1 - noise)], dtype)
    assert_no_difference(compare(paired(values), **PAIRED, baseline=baseline))


def test_constant_groups_of_unequal_size_do_not_differ():
    assert_no_difference(compare(separate([np.full(7, 0.3), np.full(31, 0.1 + 0.2)]), **UNPAIRED))


def test_nearly_identical_models_keep_their_digits():
    x, noise = draw("continuous", 2)
    y = x + 1e-9 * (noise - 1.2)
    results, expected = compare(paired([x, y])), scipy.ttest_rel(x, y)
    assert_row(results.pairwise, statistic=expected.statistic, p_value=expected.pvalue)
    assert_row(row(results.omnibus, test="rm_anova"), p_value=expected.pvalue)


def test_a_constant_difference_is_significant_but_not_certain():
    x = draw("discrete")[0]
    results = compare(paired([x + 0.1, x]))
    assert_row(results.pairwise, difference=0.1, p_value=0, wins=120)
    assert 0 < results.pairwise["ci_low"].item() < 0.09
    assert results.pairwise["verdict"].to_list() == ["better"]
    assert row(results.omnibus, test="rm_anova")["p_value"] == 0


def test_welch_anova_bears_a_group_of_zeros():
    x, y = draw("discrete", 2)
    two = compare(separate([x, np.zeros(30)]))
    assert_row(row(two.omnibus, is_primary=True), p_value=scipy.ttest_1samp(x, 0).pvalue, df2=119)
    nearly = scipy.f_oneway(x, y, 1e-14 * x[:30], equal_var=False)
    assert_row(row(compare(separate([x, y, np.zeros(30)])).omnibus, is_primary=True), p_value=nearly.pvalue)


def test_constant_groups_that_differ_are_certain():
    results = compare(separate([np.zeros(5), np.ones(7)]))
    assert results.pairwise["p_value"].item() == row(results.omnibus, is_primary=True)["p_value"] == 0


def test_one_model_has_a_summary_and_no_tests():
    results = compare(paired(draw("discrete", 1)), **PAIRED)
    assert (len(results.summary), len(results.pairwise), len(results.omnibus)) == (1, 0, 0)


@DESIGNS
def test_one_user_shows_nothing(layout, tests):
    results = compare(layout([[0.1], [0.5], [0.2]]), **tests, margins={"score": 9})
    assert results.summary.select("std", "ci_low", "n").rows() == [(None, None, 1)] * 3
    assert set(results.pairwise["verdict"]) == {"inconclusive"}
    for table in (results.pairwise, results.omnibus):
        assert (table["p_value"].drop_nulls() > 0.1).all()


@DESIGNS
def test_a_metric_without_values_is_null_throughout(layout, tests):
    results = compare(layout(np.full((4, 5), np.nan)).with_columns(other=1.0), **tests)
    assert set(results.summary.filter(metric="score").select("value", "n").rows()) == {(None, 0)}
    for table in (results.pairwise, results.omnibus):
        assert set(table.filter(metric="score").select("statistic", "p_value", "effect_size").rows()) == {(None,) * 3}


def test_a_group_without_values_leaves_the_others_tests_alone():
    values = [*draw("discrete", 3), np.full(5, np.nan)]
    results, without = (compare(separate(groups), **UNPAIRED) for groups in (values, values[:3]))
    assert_same(results.omnibus, without.omnibus)
    assert_same(results.pairwise.remove(model_b="d"), without.pairwise)
    assert set(results.pairwise.filter(model_b="d").select("statistic", "p_value").rows()) == {(None, None)}


@pytest.mark.parametrize("missing", [None, np.nan])
def test_omnibus_tests_use_the_users_with_a_value_for_every_model(missing):
    values = draw("discrete")
    values[0, :10] = values[2, 5:20] = np.nan
    results = compare(paired(values).fill_null(np.nan) if missing else paired(values), **PAIRED)
    complete = compare(paired(values).filter(pl.col("user_id") >= 20), **PAIRED)
    assert_same(results.omnibus, complete.omnibus)
    assert_row(results.summary, value=np.nanmean(values, axis=1), n=[110, 120, 105, 120])
    assert counted(results, "undefined_values") == 25


def test_an_infinite_score_is_refused():
    with pytest.raises(evaljob.InputError, match="score"):
        compare(paired([[1.0, np.inf], [1.0, 2.0]]))
