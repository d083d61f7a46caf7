"""Repeated trainings of a model."""

import numpy as np
import polars as pl
import pytest
from same import assert_same
from scipy import stats as scipy
from stats.samples import assert_row, compare, draw, paired, ratings, row

import evaljob


def seeded(**models):
    """From each model's values [seed, user]."""
    return pl.concat(
        paired([own]).with_columns(model=pl.lit(name), seed=seed)
        for name, values in models.items()
        for seed, own in enumerate(values)
    )


def test_intervals_and_verdicts_cover_users_and_seeds():
    rng = np.random.default_rng(0)
    a, b = (rng.normal(size=(k, 600)) + 0.4 * rng.normal(size=(k, 1)) + gain for k, gain in ((6, 0.05), (9, 0)))
    results, gaps = compare(seeded(a=a, b=b)), a.mean(axis=0) - b.mean(axis=0)
    assert_row(
        results.summary, value=[a.mean(), b.mean()], seed_std=[x.mean(axis=1).std(ddof=1) for x in (a, b)], n=600
    )
    parts = np.array([scipy.sem(x) ** 2 for x in (gaps, a.mean(axis=1), b.mean(axis=1))])
    t = scipy.t(parts.sum() ** 2 / (parts**2 / [599, 5, 8]).sum(), gaps.mean(), np.sqrt(parts.sum()))
    found, p = row(results.pairwise, is_primary=True), 2 * min(t.cdf(0), t.sf(0))
    assert_row(found, ci_low=t.ppf(0.025), p_guarded=p, p_value=scipy.ttest_1samp(gaps, 0).pvalue)
    assert (found["verdict"], found["p_value"] < 0.05) == ("inconclusive", True)
    assert "seeds" in found["reason"]
    assert_row(row(results.omnibus, test="max_t", is_primary=True), p_value=p)
    np.testing.assert_allclose(results.per_user.lazy().filter(model="a").collect()["score"], a.mean(axis=0))


def test_seeds_that_agree_change_nothing():
    a, b = draw("discrete", 2)
    assert_same(compare(seeded(a=[a] * 3, b=[b] * 7)).pairwise, compare(paired([a, b])).pairwise)


def test_a_single_seed_varies_like_its_rival_but_a_model_without_one_is_fixed():
    values = draw("continuous", 5)
    frame = seeded(a=values[:4], b=values[4:])
    fixed = frame.with_columns(seed=pl.when(model="a").then("seed"))
    drawn, fixed = (row(compare(rows).pairwise, is_primary=True) for rows in (frame, fixed))
    assert drawn["ci_high"] - drawn["ci_low"] > 1.4 * (fixed["ci_high"] - fixed["ci_low"])


def test_a_pooled_metric_is_the_mean_of_its_seeds():
    frame = ratings(models=3)
    own = evaljob.evaluate(predictions=frame, metrics=["rmse"]).summary["value"].to_numpy()
    frame = frame.with_columns(
        seed=pl.when(pl.col("model") != "c").then("model"), model=pl.col("model").replace("b", "a")
    )
    results = evaljob.evaluate(predictions=frame, metrics=["rmse"])
    assert_row(row(results.summary, model="a"), value=own[:2].mean(), seed_std=own[:2].std(ddof=1))
    assert_row(results.pairwise, difference=own[:2].mean() - own[2])
    assert_row(
        row(results.residuals, model="a"),
        bias=frame.filter(model="a").select(pl.mean("actual") - pl.mean("prediction")).item(),
    )


@pytest.mark.parametrize("folds", [1, 3])
def test_coverage_is_the_mean_of_its_seeds(folds):
    truth = pl.concat(pl.select(user_id=pl.int_range(4), item_id=fold, fold=fold) for fold in range(folds))
    lists = pl.concat(truth.with_columns(item_id=pl.col("user_id") % items, rank=1, seed=items) for items in (1, 4))
    inputs = [frame if folds > 1 else frame.drop("fold") for frame in (truth, lists)]
    results = evaljob.evaluate(*inputs, ["coverage@1"], items=pl.select(item_id=pl.int_range(10)))
    assert_row(row(results.summary, segment="all"), value=0.25, seed_std=np.std([0.1, 0.4], ddof=1))


def test_one_score_for_each_seed_takes_the_plain_t_test():
    values = [[0.91, 0.90, 0.92, 0.90], [0.85, 0.86, 0.85, 0.87]]
    results, expected = compare(paired(values).rename({"user_id": "seed"})), scipy.ttest_rel(*values)
    assert_row(results.pairwise, p_guarded=expected.pvalue, ci_low=expected.confidence_interval().low)
    assert_row(results.summary, seed_std=np.std(values, axis=1, ddof=1))
