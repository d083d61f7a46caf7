"""Metrics over rows, with users as clusters, and the residuals."""

import numpy as np
import polars as pl
import pytest
from scipy import stats as scipy
from stats.samples import assert_row, counted, pair_rows, ratings, row
from statsmodels.regression.linear_model import OLS

import evaljob

METRICS = ["mse", "rmse", "mae", "r2", "rmsle", "mape"]


def linearised(rows, metric):
    """One number for each user, whose mean is the metric and whose spread is its derivative's."""
    user, y, predicted = (rows[name].to_numpy() for name in ("user_id", "actual", "prediction"))
    squared = (y - predicted) ** 2
    loss = {
        "mae": abs(y - predicted),
        "mape": 100 * abs(1 - predicted / y),
        "rmsle": np.log((1 + y) / (1 + predicted)) ** 2,
    }.get(metric, squared)
    weight = (y - y.mean()) ** 2 if metric == "r2" else np.ones(len(y))
    value = loss.sum() / weight.sum()
    user = np.unique(user, return_inverse=True)[1]
    influence = np.bincount(user, loss - value * weight) / np.bincount(user, weight).mean()
    if metric in ("rmse", "rmsle"):
        return np.sqrt(value) + influence / (2 * np.sqrt(value))
    return 1 - value - influence if metric == "r2" else value + influence


def assert_delta_method(results, frame, metric, segment="all", rel=1e-8):
    values = np.array([linearised(rows, metric) for rows in frame.partition_by("model")])
    low, high = scipy.ttest_1samp(values, 0, axis=1).confidence_interval()
    summary = results.summary.filter(segment=segment)
    assert_row(summary, rel, value=values.mean(axis=1), std=values.std(axis=1, ddof=1))
    if values.shape[1] >= 80:  # with fewer, the guard allows for their unequal weights
        assert_row(summary, rel, ci_low=low, ci_high=high)
    assert set(summary["n"]) == {values.shape[1]}
    return values


@pytest.mark.parametrize(("metric", "offset"), [*((metric, 0.0) for metric in METRICS), ("r2", 1e9)])
def test_intervals_and_tests_follow_the_delta_method(metric, offset):
    frame = ratings(offset=offset)
    results = evaljob.evaluate(predictions=frame, metrics=[metric])
    values = assert_delta_method(results, frame.with_columns(pl.col("actual", "prediction") - offset), metric)
    for found, x, y in pair_rows(results, "paired_t", values):
        expected = scipy.ttest_rel(x, y)
        assert_row(found, 1e-8, statistic=expected.statistic, p_value=expected.pvalue, df=79, n=80)
    gaps = values[1:] - values[0]
    wald = 80 * gaps.mean(axis=1) @ np.linalg.solve(np.cov(gaps), gaps.mean(axis=1))
    p = scipy.f.sf(wald * 78 / (2 * 79), 2, 78)
    assert_row(row(results.omnibus, test="wald", is_primary=True), 1e-8, statistic=wald, df1=2, df2=78, p_value=p)


@pytest.mark.parametrize(("distance", "rel"), [(30, 1e-6), (1000, 1e-2)])
def test_r2_in_a_segment_far_from_the_other_ratings(distance, rel):
    is_far = pl.col("user_id") >= 60
    frame = ratings().with_columns(pl.col("actual", "prediction") + distance * is_far)
    users = frame.select("user_id", far=is_far.cast(pl.Int8)).unique()
    results = evaljob.evaluate(predictions=frame, metrics=["r2"], users=users, segments=["far"])
    assert_delta_method(results, frame.filter(is_far), "r2", "far=1", rel)


def test_mae_agrees_with_clustered_standard_errors():
    frame = ratings(models=2)
    a, b = frame.with_columns(error=(pl.col("actual") - pl.col("prediction")).abs()).partition_by("model")
    clusters = {"groups": a["user_id"].to_numpy()}
    fit = OLS((a["error"] - b["error"]).to_numpy(), np.ones(len(a))).fit(
        cov_type="cluster", cov_kwds=clusters, use_t=True
    )
    found = evaljob.evaluate(predictions=frame, metrics=["mae"]).pairwise
    assert_row(found, difference=fit.params[0], p_value=fit.pvalues[0], ci_low=fit.conf_int()[0, 0])


def copies(frame, *predictions):
    return pl.concat(frame.with_columns(model=pl.lit(f"m{at}"), prediction=one) for at, one in enumerate(predictions))


@pytest.mark.parametrize("noise", [0, 1e-15, 1e-13])
def test_identical_predictions_do_not_differ(noise):
    frame = copies(ratings(models=1), *(pl.col("prediction") * (1 + at * noise) for at in range(3)))
    results = evaljob.evaluate(predictions=frame, metrics=METRICS)
    assert_row(results.pairwise, 1e-3, p_value=1)
    assert_row(results.omnibus, 1e-3, p_value=1)


def test_a_copy_of_a_model_leaves_wald_unchanged():
    frame = ratings()
    more = pl.concat([frame, frame.filter(model="a").with_columns(model=pl.lit("z"))])
    one, other = (evaljob.evaluate(predictions=rows, metrics=["rmse"]).omnibus for rows in (frame, more))
    assert_row(other, statistic=one["statistic"], df1=2)


def test_wald_sees_a_constant_difference():
    error = (pl.col("actual") - pl.col("prediction")).abs()
    frame = copies(ratings(models=1), *(pl.col("actual") + one for one in (error, error + 0.01, error.reverse())))
    results = evaljob.evaluate(predictions=frame, metrics=["mae"])
    assert row(results.pairwise, model_a="m0", model_b="m1")["verdict"] == "better"
    assert results.omnibus["p_value"].item() < 1e-20


def test_wald_is_undefined_with_fewer_users_than_models():
    results = evaljob.evaluate(predictions=ratings(users=3, models=5), metrics=["mae"])
    assert results.omnibus["p_value"].item() is None


def test_a_perfect_model_is_better():
    frame = copies(ratings(models=1), pl.col("actual"), pl.col("prediction"))
    results = evaljob.evaluate(predictions=frame, metrics=METRICS)
    assert results.pairwise["verdict"].to_list() == ["better"] * len(METRICS)
    assert results.summary.filter(model="m0", metric="rmse")["value", "ci_high"].row(0) == (0, None)


def test_rank_tests_take_only_the_per_user_errors():
    statistics = {"pairwise": ["wilcoxon"], "omnibus": ["kruskal"]}
    results = evaljob.evaluate(predictions=ratings(), metrics=["rmse", "user_rmse"], statistics=statistics)
    assert set(results.pairwise.select("metric", "test").rows()) == {("rmse", "paired_t"), ("user_rmse", "wilcoxon")}
    assert results.omnibus.select("metric", "test").rows() == [("rmse", "wald"), ("user_rmse", "kruskal")]
    assert counted(results, "pooled_not_tested") == 1


@pytest.mark.parametrize("bias", [0, 100])
def test_residuals(bias):
    frame = ratings(400, models=1).head(1500).with_columns(pl.col("prediction") ** 1.1 + bias)
    results = evaljob.evaluate(predictions=frame, metrics=["mae"])
    predicted, actual = frame.sort("prediction").select("prediction", "actual").to_numpy().T
    residual = actual - predicted
    assert_row(results.residuals, n=1500, bias=residual.mean(), std=residual.std(), skew=scipy.skew(residual))
    assert_row(results.residuals, 1e-8, excess_kurtosis=scipy.kurtosis(residual))
    assert_row(results.residuals, spread_correlation=scipy.pearsonr(abs(residual), predicted).statistic)
    for end, tenth in (("bottom", residual[:150]), ("top", residual[-150:])):
        assert_row(results.residuals, 0.02, **{f"bias_{end}_tenth": tenth.mean(), f"std_{end}_tenth": tenth.std()})
    bins = results.bins.filter(kind="residual")
    assert bins["count"].to_list() == [
        sum((low <= residual) & (residual < high)) for low, high in bins["x_low", "x_high"].rows()
    ]
    assert bins["count"].sum() == 1500


@pytest.mark.parametrize("error", [0, 0.1])
def test_constant_residuals_have_no_shape(error):
    results = evaljob.evaluate(predictions=copies(ratings(models=1), pl.col("actual") + error), metrics=["mae"])
    assert results.residuals.select("std", "skew", "excess_kurtosis", "spread_correlation").row(0) == (
        0,
        None,
        None,
        None,
    )
