"""Logs, segments, folds and the shapes of `scores`."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from same import assert_same
from scipy import stats as scipy
from stats.samples import (
    PAIRED,
    UNPAIRED,
    assert_row,
    assert_segment_equals,
    by_fold,
    compare,
    counted,
    draw,
    pair_rows,
    paired,
    ratings,
    row,
    separate,
)

import evaljob
from evaljob.config.model import Scores


def served(**users):
    """A log of three-item lists, for each model's range of users."""
    rng = np.random.default_rng(0)
    rows = [
        (model, user, rank, rank, int(rng.random() < 0.3))
        for model in users
        for user in users[model]
        for rank in (1, 2, 3)
    ]
    return pl.DataFrame(rows, ["model", "user_id", "item_id", "rank", "rating"], orient="row")


def precision(log, model, users):
    return (
        log.filter(pl.col("user_id").is_in(users), model=model)
        .group_by("user_id")
        .agg(pl.mean("rating"))
        .sort("user_id")["rating"]
    )


def primary(results, segment="all"):
    return tuple(
        table.filter("is_primary", segment=segment)["test"][0] for table in (results.pairwise, results.omnibus)
    )


def test_default_tests():
    for layout, t, anova in (
        (paired, "paired_t", "rm_anova"),
        (separate, "welch_t", "welch_anova"),
        (by_fold, "corrected_t", "corrected_anova"),
    ):
        results = compare(layout(draw("continuous", 2, 5)))
        assert results.pairwise["test"].to_list() == [t]
        others = ["rm_anova"] * (layout is by_fold) + ["anova", "kruskal"]
        assert results.omnibus["test", "is_primary"].rows() == [(anova, True), *((test, False) for test in others)]


def test_stray_users_of_an_ab_test_count_only_in_the_summary():
    log = served(a=range(60), b=range(55, 100))
    results = evaljob.evaluate(log=log, metrics=["precision@3"])
    x, y = precision(log, "a", range(55)), precision(log, "b", range(60, 100))
    assert primary(results) == ("welch_t", "welch_anova")
    assert_row(results.pairwise, p_value=scipy.ttest_ind(x, y, equal_var=False).pvalue, n=95)
    assert_row(row(results.omnibus, test="kruskal"), p_value=scipy.kruskal(x, y).pvalue)
    assert (results.summary["n"].to_list(), counted(results, "stray_users")) == ([60, 45], 5)


def test_a_log_is_paired_if_most_users_met_every_model():
    log = served(a=range(80), b=range(29, 100))
    results = evaljob.evaluate(log=log, metrics=["precision@3"])
    expected = scipy.ttest_rel(*(precision(log, model, range(29, 80)) for model in "ab"))
    assert_row(row(results.pairwise, test="paired_t"), p_value=expected.pvalue, n=51)
    assert counted(results, "users_missing_a_model") == 49
    half = evaljob.evaluate(log=served(a=range(80), b=range(30, 100)), metrics=["precision@3"])
    assert primary(half) == ("welch_t", "welch_anova")


def test_a_pooled_metric_in_an_ab_test():
    log = served(a=range(50), b=range(50, 120))
    results = evaljob.evaluate(log=log, metrics=["mpr"], items=pl.DataFrame({"item_id": [1, 2, 3]}))
    groups = []
    for rows in log.partition_by("model"):
        sums = rows.group_by("user_id").agg(
            top=(pl.col("rating") * (pl.col("rank") - 1) / 2).sum(), weight=pl.sum("rating")
        )
        sums = sums.filter(pl.col("weight") > 0)
        value = sums["top"].sum() / sums["weight"].sum()
        groups.append(value + (sums["top"] - value * sums["weight"]) / sums["weight"].mean())
    p = scipy.ttest_ind(*groups, equal_var=False).pvalue
    assert_row(row(results.pairwise, test="welch_t"), p_value=p)
    assert_row(row(results.omnibus, test="wald"), p_value=p)


@pytest.mark.parametrize("test", ["paired_t", "sign", "wilcoxon", "randomization", "rm_anova", "friedman"])
def test_a_paired_test_on_separate_groups_is_refused(test):
    statistics = {"pairwise" if test in PAIRED["pairwise"] else "omnibus": [test]}
    with pytest.raises(evaljob.InputError, match=f"{test}: a paired test"):
        evaljob.evaluate(log=served(a=range(5), b=range(5, 9)), metrics=["mrr"], statistics=statistics)


@pytest.mark.parametrize("users_of_b", [range(40), range(90, 150)])
def test_scores_are_paired_by_user_also_if_a_model_lacks_most(users_of_b):
    values = draw("continuous", 2, 150)
    frame = paired(values).filter(
        pl.when(model="a").then(pl.col("user_id") < 120).otherwise(pl.col("user_id").is_in(users_of_b))
    )
    shared = [user for user in users_of_b if user < 120]
    found = row(compare(frame).pairwise, test="paired_t")
    assert_row(found, p_value=scipy.ttest_rel(*values[:, shared]).pvalue, n=len(shared))


def test_scores_of_an_ab_test_stay_independent_despite_strays():
    frame = separate(draw("continuous", 2)).with_columns(pl.col("user_id") % 237)
    results = compare(frame)
    assert (primary(results), counted(results, "stray_users")) == (("welch_t", "welch_anova"), 3)


def test_scores_without_users_are_independent():
    frame = separate(draw("discrete"))
    assert_segment_equals(compare(frame.drop("user_id"), **UNPAIRED), "all", compare(frame, **UNPAIRED))


@pytest.mark.parametrize("key", [None, "user_id", "fold"])
def test_wide_scores_equal_long_ones(key, tmp_path):
    values = draw("continuous", users=8)
    wide = pl.DataFrame(dict(zip("abcd", values, strict=True)) | ({key: range(8)} if key else {}))
    wide.write_csv(tmp_path / "wide.csv")
    found = evaljob.evaluate(scores=Scores(tmp_path / "wide.csv", wide=True))
    assert_segment_equals(found, "all", compare((by_fold if key == "fold" else paired)(values)))


def test_a_known_name_brings_its_direction():
    names = ["RMSE", "ndcg@10", "loss", "clicks"]
    frame = paired(draw("continuous", 2) + np.array([[5], [0]]))
    frame = frame.select("model", "user_id", **dict.fromkeys(names, "score"))
    found = evaljob.evaluate(scores=Scores(frame, lower_is_better=["loss"])).pairwise
    assert found["verdict"].to_list() == ["worse", "better", "worse", "better"]


@pytest.mark.parametrize(("layout", "tests"), [(paired, PAIRED), (separate, UNPAIRED)])
def test_a_segment_equals_a_run_on_its_users(layout, tests):
    frame, user = layout(draw("discrete")), pl.col("user_id")
    country = (user % 4).replace_strict({0: "DE", 1: "FR", 2: None, 3: "(not in users)"})
    users = frame.select("user_id", country=country, old=user % 7 // 4).unique().filter(user % 4 < 3)
    results = evaljob.evaluate(scores=frame, users=users, segments=["country", "old"], statistics=tests)
    subsets = {
        "all": user >= 0,
        "country=DE": user % 4 == 0,
        "country=(null)": user % 4 == 2,
        "country=(not in users)": user % 4 == 3,
        "old=1": (user % 7 >= 4) & (user % 4 < 3),
    }
    for segment, subset in subsets.items():
        assert_segment_equals(results, segment, compare(frame.filter(subset), **tests))


def test_activity_segments_of_a_pooled_metric():
    frame, metrics = ratings(90), ["rmse", "r2", "user_mae"]
    items = {user: 0 if user < 30 else 1 if user < 70 else 9 for user in range(90)}
    train = pl.DataFrame(
        [(user, item) for user in items for item in range(items[user])], ["user_id", "item_id"], orient="row"
    )
    results = evaljob.evaluate(predictions=frame, metrics=metrics, train=train, segments=["activity"])
    for name, users in (("new", range(30)), ("light", range(30, 70)), ("heavy", range(70, 90))):
        alone = evaljob.evaluate(predictions=frame.filter(pl.col("user_id").is_in(users)), metrics=metrics)
        assert_segment_equals(results, f"activity={name}", alone)


def in_folds(names="12345"):
    values = np.array([draw("continuous", 3, 40, seed) for seed in range(len(names))])
    return pl.concat(
        paired(fold).with_columns(fold=pl.lit(name)) for name, fold in zip(names, values, strict=True)
    ), values


def apart(folds):
    """Each with users of its own."""
    return folds.with_columns(user_id=pl.col("user_id") + 1000 * (pl.col("fold").hash() % 10**9).cast(pl.Int64))


def assert_corrected_t(results, means):
    k = means.shape[1]
    for found, x, y in pair_rows(results, "corrected_t", means):
        d, error = (x - y).mean(), np.sqrt((1 / k + 1 / (k - 1)) * (x - y).var(ddof=1))
        low, high = scipy.t.interval(0.95, k - 1, d, error)
        p = 2 * scipy.t.sf(abs(d) / error, k - 1)
        assert_row(found, statistic=d / error, df=k - 1, p_value=p, ci_low=low, ci_high=high, n=k)


def test_folds_are_tested_over_users_and_their_mean_over_folds():
    frame, values = in_folds()
    results, means = compare(frame := apart(frame)), values.mean(axis=2).T
    low, high = scipy.t.interval(0.95, 4, means.mean(axis=1), means.std(axis=1, ddof=1) * np.sqrt(1 / 5 + 1 / 4))
    found = results.summary.filter(segment="all")
    assert_row(found, value=means.mean(axis=1), std=means.std(axis=1, ddof=1), ci_low=low, ci_high=high, n=5)
    assert_corrected_t(results, means)
    assert_segment_equals(results, "fold=2", compare(frame.filter(fold="2").drop("fold")))
    assert_segment_equals(results, "all", compare(by_fold(means)))


def test_users_who_recur_in_folds_bring_their_own_error():
    values = draw("continuous", 2, 600)
    alone = compare(paired(values))
    same = pl.concat(
        paired(values + 1e-4 * draw("continuous", 2, 600, fold + 1)).with_columns(fold=fold) for fold in range(5)
    )
    for table in ("summary", "pairwise"):
        over_folds, over_users = (getattr(one, table).filter(segment="all").head(1) for one in (compare(same), alone))
        assert_frame_equal(over_folds["ci_low", "ci_high"], over_users["ci_low", "ci_high"], abs_tol=1e-3)


def test_pooled_metrics_are_averaged_over_folds():
    folds = [apart(ratings(30, seed).with_columns(fold=seed)) for seed in range(4)]
    means = np.array(
        [
            [
                rows.select(((pl.col("actual") - pl.col("prediction")) ** 2).mean().sqrt()).item()
                for rows in fold.partition_by("model")
            ]
            for fold in folds
        ]
    )
    assert_corrected_t(evaljob.evaluate(predictions=pl.concat(folds), metrics=["rmse"]), means.T)


def test_other_tests_over_folds_treat_them_as_users():
    values = draw("continuous", 3, 6)
    tests = {**PAIRED, "pairwise": [test for test in PAIRED["pairwise"] if test != "randomization"]}
    found, expected = compare(by_fold(values), **tests), compare(paired(values), **tests)
    assert_same(found.omnibus, expected.omnibus)
    assert_row(found.pairwise, p_value=expected.pairwise["p_value"])


def test_wilcoxon_on_five_folds_cannot_go_below_a_sixteenth():
    assert_row(compare(by_fold([np.arange(1.0, 6), np.zeros(5)]), pairwise=["wilcoxon"]).pairwise, p_value=0.0625)


def test_corrected_t_needs_folds():
    with pytest.raises(evaljob.InputError, match="folds"):
        compare(paired(draw("discrete")), pairwise=["corrected_t"])


def test_the_holdout_stays_out_of_the_mean_and_is_set_against_it():
    means = draw("continuous", 3, 4)
    holdout = pl.DataFrame({"model": list("abc"), "fold": "holdout", "score": means.mean(axis=1) * [1.04, 1.06, 0.9]})
    results = compare(pl.concat([by_fold(means).cast({"fold": str}), holdout]))
    assert_segment_equals(results, "all", compare(by_fold(means)))
    assert_row(results.holdout, gap=[0.04, 0.06, -0.1])
    assert results.audit.filter(rule="holdout_differs")["model"].to_list() == ["b", "c"]


def test_the_holdout_stays_out_of_the_plots_and_residuals():
    rows = {"model": "a", "row_id": range(6), "fold": ["1", "1", "2", "2", "holdout", "holdout"], "actual": 4.0}
    predictions = pl.DataFrame(rows | {"prediction": [3.0, 4.0, 3.5, 3.5, 9.0, 9.0]})
    results = evaljob.evaluate(predictions=predictions, metrics=["mae"])
    assert_row(results.residuals, n=4, bias=0.5)
    counts = dict(results.bins.group_by("kind").agg(pl.col("count").sum()).iter_rows())
    assert counts == dict.fromkeys(["residual", "prediction_actual", "prediction_residual"], 4)


def test_segments_within_folds():
    frame, _ = in_folds(["1", "2", "3", "holdout"])
    users = pl.DataFrame({"user_id": range(40), "country": ["DE"] * 15 + ["FR"] * 25})
    results, german = (
        evaljob.evaluate(scores=frame, users=users, segments=["country"]),
        frame.filter(pl.col("user_id") < 15),
    )
    assert_segment_equals(results, "country=DE", compare(german))
    assert_segment_equals(results, "fold=1/country=DE", compare(german.filter(fold="1").drop("fold")))


def test_for_two_models_the_primary_tests_over_folds_agree():
    scores = pl.DataFrame({"model": list("aaaabbbb"), "fold": [1, 2, 3, 4] * 2, "score": [5, 7, 6, 9, 4, 7, 3, 8]})
    results = evaljob.evaluate(scores=scores)
    pair, overall = row(results.pairwise, is_primary=True), row(results.omnibus, is_primary=True)
    assert overall["statistic"] == pytest.approx(pair["statistic"] ** 2)
    assert overall["p_value"] == pytest.approx(pair["p_value"])
