"""Against trec_eval, scikit-learn, SciPy and ircor."""

import json
import random
import tracemalloc

import numpy as np
import polars as pl
import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st
from metrics.worlds import audit_of, evaluate, per_user_of, table, values_of
from numpy.testing import assert_allclose
from same import assert_same
from scipy import stats
from sklearn import metrics as sklearn

import evaljob

WHOLE_LIST = {
    "map": "map",
    "Rprec": "r_precision",
    "recip_rank": "mrr",
    "ndcg": "ndcg",
    "set_P": "precision",
    "set_recall": "recall",
    "set_F": "f1",
    "set_relative_P": "recall(norm=min)",
}
AT_CUTOFFS = {"P": "precision", "recall": "recall", "ndcg_cut": "ndcg", "map_cut": "map"}
AT_CUTOFFS |= {"relative_P": "recall(norm=min)"}


def trec_names(*cutoffs):
    names = {f"{theirs}_{k}": f"{ours}@{k}" for theirs, ours in AT_CUTOFFS.items() for k in cutoffs}
    return WHOLE_LIST | names | {f"success_{k}": f"hit_rate@{k}" for k in (1, 5, 10)}


@given(st.integers(0, 2**32), st.sampled_from([2, 10, 10**6]), st.sampled_from([str, int]))
def test_pytrec_eval(seed, distinct_scores, id_type):
    rng, names = random.Random(seed), trec_names(5)
    judged, run = {}, {}
    for user in map(str, range(20)):
        judged[user] = {str(item): rng.randint(0, 3) for item in rng.sample(range(30), rng.randint(1, 15))} | {"30": 1}
        run[user] = {str(item): rng.randrange(distinct_scores) for item in rng.sample(range(31), rng.randint(1, 25))}
    truth, lists = (
        table(f"user_id item_id {column}", *((u, id_type(i), value) for u in rows for i, value in rows[u].items()))
        for column, rows in (("rating", judged), ("score", run))
    )
    results = evaluate(list(names.values()), truth=truth, recommendations={"m": lists}, ties="trec")
    theirs = pytrec_eval.RelevanceEvaluator(judged, {*WHOLE_LIST, *AT_CUTOFFS, "success"}).evaluate(run)
    expected = {(ours, "m", int(user)): theirs[user][name] for user in run for name, ours in names.items()}
    assert_same(per_user_of(results), expected)


@pytest.mark.parametrize(("run", "answers"), [("results.test", "out.test.aq"), ("results.trunc", "out.test.aqc")])
def test_the_published_output_of_trec_eval(data, run, answers):
    folder, names = data / "trec_eval", trec_names(5, 10, 15, 20, 30, 100, 200, 500, 1000) | {"rbp": "rbp(p=0.9)"}
    results = evaluate(
        list(names.values()),
        truth=evaljob.Truth(str(folder / "qrels.test"), format="trec"),
        recommendations=evaljob.Input(str(folder / run), format="trec"),
        ties="trec",
    )
    found = {(metric, str(topic)): value for (metric, _, topic), value in per_user_of(results).items()}
    found |= {(metric, "all"): value for metric, value in values_of(results).items()}
    lines = map(str.split, (folder / answers).read_text().splitlines())
    expected = {(names[name], topic): float(value) for name, topic, value in lines if name in names}
    assert found == pytest.approx(expected, abs=5.01e-5)


def test_the_cases_of_ircor(data):
    names = {"tauAP": "tau_ap", "tauAP_a": "tau_ap", "tauAP_b": "tau_ap_b", "tau": "kendall", "tau_b": "kendall"}
    cases = [case for case in json.loads((data / "tau_ap/cases.json").read_text())["cases"] if case["fn"] in names]
    rows = [
        (user, item, float(x), float(y))
        for user, case in enumerate(cases)
        for item, (x, y) in enumerate(zip(case["x"], case["y"], strict=True))
    ]
    predictions = {"m": table("user_id item_id actual prediction", *rows)}
    found = per_user_of(evaluate(["tau_ap", "tau_ap_b", "kendall"], predictions=predictions))
    assert [found[names[case["fn"]], "m", user] for user, case in enumerate(cases)] == [
        pytest.approx(case["expected"], abs=case["tol"]) for case in cases
    ]


@pytest.mark.parametrize("distinct_scores", [1, 4, 10**9])
def test_full_rankings_with_large_ties_against_scikit_learn(distinct_scores):
    rng, users, items = np.random.default_rng(0), 10, 200
    ratings = rng.integers(1, 6, (users, items)) * (rng.random((users, items)) < 0.2)
    scores = rng.integers(distinct_scores, size=(users, items))
    user, item = np.divmod(np.arange(users * items), items)
    rows = pl.DataFrame({"user_id": user, "item_id": item, "rating": ratings.ravel(), "score": scores.ravel()})
    inputs = {"truth": rows.drop("score"), "recommendations": rows.drop("rating"), "items": rows[:items, ["item_id"]]}
    found = evaluate(["auc", "ndcg@10", "dcg"], **inputs).per_user.sort("user_id")
    pairs = list(zip(ratings, scores, strict=True))
    assert_allclose(found["auc"], [sklearn.roc_auc_score(y > 0, s) for y, s in pairs], rtol=1e-12)
    assert_allclose(found["ndcg@10"], [sklearn.ndcg_score([y], [s], k=10) for y, s in pairs], rtol=1e-12)
    assert_allclose(found["dcg"], [sklearn.dcg_score([y], [s]) for y, s in pairs], rtol=1e-12)


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("keys", [(), ("row_id",), ("user_id", "item_id")])
def test_errors_of_predictions_with_their_own_actual_against_scikit_learn(keys, offset):
    rng, row = np.random.default_rng(0), np.arange(300)
    actual = rng.integers(0, 6, 300) + offset
    prediction = actual + rng.random(300) - 0.3
    ids = {"row_id": row, "user_id": row // 7, "item_id": row % 7}
    frame = pl.DataFrame({"actual": actual, "prediction": prediction, **{key: ids[key] for key in keys}})
    expected = {
        "mse": sklearn.mean_squared_error(actual, prediction),
        "rmse": sklearn.root_mean_squared_error(actual, prediction),
        "mae": sklearn.mean_absolute_error(actual, prediction),
        "r2": sklearn.r2_score(actual, prediction),
        "rmsle": np.sqrt(np.mean((np.log1p(actual) - np.log1p(prediction)) ** 2)),
        "mape": 100 * sklearn.mean_absolute_percentage_error(actual[actual != 0], prediction[actual != 0]),
    }
    results = evaluate(list(expected), predictions=frame, cluster={"memory": "30kB"})
    assert_same(values_of(results), expected)
    assert set(results.summary["n"]) == {43 if "user_id" in keys else 300}
    assert audit_of(results).get("zero_actual", 0) == np.count_nonzero(actual == 0)


def test_a_user_with_20_000_ratings_takes_linear_memory():
    rng, n = np.random.default_rng(0), 20_000
    actual = rng.permutation(n) // 3
    prediction = actual + rng.normal(0, 2000, n)
    frame = pl.DataFrame({"user_id": 1, "item_id": range(n), "actual": actual, "prediction": prediction})
    tracemalloc.start()
    try:
        results = evaluate(["kendall", "spearman", "tau_ap"], predictions=frame)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < n * n / 8
    y = actual[np.argsort(-prediction)].astype(np.int16)
    expected = {
        "kendall": stats.kendalltau(actual, prediction).statistic,
        "spearman": stats.spearmanr(actual, prediction).statistic,
        "tau_ap": np.mean([(np.count_nonzero(y[:i] > y[i]) - np.count_nonzero(y[:i] < y[i])) / i for i in range(1, n)]),
    }
    assert_same(values_of(results), expected)
