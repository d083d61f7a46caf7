"""roc_auc, pr_auc and ece: against scikit-learn, and their intervals against a jackknife over users."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as oracle
from sklearn.calibration import calibration_curve

import evaljob
from evaljob.config.load import build
from evaljob.execution import placements
from evaljob.report import render
from evaljob.report.findings import Findings
from evaljob.report.plots import rankers

METRICS = ["roc_auc", "pr_auc", "ece", "ece(bins=3)"]
SMALL = {"kind": "threads", "cores": 1, "memory": "100kB"}


def log_of(seed=0, users=300, rows=3000, decimals=1, rate=-1.5):
    rng = np.random.default_rng(seed)
    user = rng.integers(0, users, rows)
    logit = rng.normal(rate, 1, users)[user] + rng.normal(size=rows)
    scores = {
        name: (1 / (1 + np.exp(-logit - rng.normal(0, noise, users)[user] - rng.normal(0, noise, rows)))).round(
            decimals
        )
        for name, noise in (("a", 0.5), ("b", 1))
    }
    return pl.DataFrame({"user_id": user, "rating": (rng.random(rows) < 1 / (1 + np.exp(-logit))) * 1, **scores})


def long(log):
    return log.unpivot(["a", "b"], index=log.drop("a", "b").columns, variable_name="model", value_name="score")


def evaluate(log, metrics=METRICS, **more):
    table = {"path": log} | ({} if "model" in log else {"models": ["a", "b"]})
    return evaljob.evaluate(log=table, metrics=metrics, **more)


def ece(y, p, bins=10):
    observed, predicted = calibration_curve(y, p, n_bins=bins)
    rows = np.bincount(np.searchsorted(np.linspace(0, 1, bins + 1)[1:-1], p))
    return np.abs(observed - predicted) @ rows[rows > 0] / len(y)


def expected(rows):
    y, p = rows["rating"].to_numpy(), rows["score"].cast(pl.Float64).to_numpy()
    is_mixed = 0 < y.sum() < len(y)
    areas = [area(y, p) if is_mixed else None for area in (oracle.roc_auc_score, oracle.average_precision_score)]
    return dict(zip(METRICS, [*areas, ece(y, p), ece(y, p, 3)], strict=True))


def values(results, model, segment="all"):
    return dict(results.summary.filter(model=model, segment=segment).select("metric", "value").rows())


@settings(max_examples=8, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 99),
    decimals=st.sampled_from([0, 1, 2, 15]),
    rate=st.sampled_from([-5, -1.5, 3]),
    dtype=st.sampled_from([pl.Float32, pl.Float64]),
    is_long=st.booleans(),
    is_sharded=st.booleans(),
)
def test_values_are_scikit_learns_on_any_layout(seed, decimals, rate, dtype, is_long, is_sharded):
    log = log_of(seed, 100, 900, decimals, rate).cast({"a": dtype, "b": dtype})
    users = pl.DataFrame({"user_id": range(100)}).with_columns(group=pl.col("user_id") // 33)
    given = (long(log) if is_long else log).sample(fraction=1, shuffle=True, seed=seed)
    results = evaluate(given, users=users, segments=["group"], **({"cluster": SMALL} if is_sharded else {}))
    assert (results.manifest["shards"]["count"] > 1) == is_sharded
    for (model,), rows in long(log).join(users, "user_id").group_by("model"):
        assert values(results, model) == pytest.approx(expected(rows), abs=1e-12)
        for (group,), own in rows.group_by("group"):
            assert values(results, model, f"group={group}") == pytest.approx(expected(own), abs=1e-12)


def jackknife(log, score):
    """The AUC without each user."""
    user, y, p = (log[name].to_numpy() for name in ("user_id", "rating", score))
    wins = (np.sign(p[y == 1, None] - p[y == 0]) + 1) / 2
    kept = [(user[y == label] != np.unique(user)[:, None]) * 1.0 for label in (1, 0)]
    return ((kept[0] @ wins) * kept[1]).sum(axis=1) / kept[0].sum(axis=1) / kept[1].sum(axis=1)


def reach(*jackknives):
    variance, df = sum(one.var() * (len(one) - 1) for one in jackknives), sum(map(len, jackknives)) - 1
    return stats.t.ppf(0.975, df) * np.sqrt(variance)


def half_width(row):
    return (row["ci_high"] - row["ci_low"]).item() / 2


@pytest.mark.parametrize("cluster", [{}, {"cluster": SMALL}])
def test_paired_intervals_are_those_of_a_jackknife_over_users(cluster):
    log = log_of(rows=1500)
    results, a, b = evaluate(log, ["roc_auc"], **cluster), jackknife(log, "a"), jackknife(log, "b")
    assert half_width(results.summary.filter(model="a")) == pytest.approx(reach(a), rel=0.03)
    assert half_width(results.pairwise) == pytest.approx(reach(a - b), rel=0.02)
    assert results.pairwise["verdict"].item() == "better"


def test_arms_are_tested_apart():
    log = long(log_of(users=600)).filter((pl.col("user_id") % 2 == 0) == (pl.col("model") == "a"))
    results, arms = evaluate(log, cluster=SMALL), [log.filter(model=model) for model in "ab"]
    a, b = (expected(arm) for arm in arms)
    assert values(results, "b") == pytest.approx(b, abs=1e-12)
    assert results.pairwise.select("test", "difference").row(0) == (
        "welch_t",
        pytest.approx(a["roc_auc"] - b["roc_auc"]),
    )
    assert half_width(results.pairwise) == pytest.approx(reach(*(jackknife(arm, "score") for arm in arms)), rel=0.03)


@pytest.mark.parametrize("ids", [{}, {"row_id": pl.int_range(pl.len())}])
def test_on_rows_it_is_delongs_test_and_stores_no_rows(ids):
    log = log_of(rows=2000).drop("user_id").with_columns(**ids)
    results, y = evaluate(log, ["roc_auc", "log_loss"], cluster=SMALL), log["rating"].to_numpy() == 1
    a, b = ((np.sign(p[y, None] - p[~y]) + 1) / 2 for p in (log["a"].to_numpy(), log["b"].to_numpy()))
    variance = sum((a - b).mean(axis).var(ddof=1) / a.shape[1 - axis] for axis in (0, 1))
    found = results.pairwise.filter(metric="roc_auc")["statistic"].item()
    assert found == pytest.approx((a - b).mean() / np.sqrt(variance), rel=0.002)
    assert (results.per_user.shape, results.bins.height) == ((0, 2), 0)


@pytest.mark.parametrize("label", ["seed", "fold"])
def test_seeds_and_folds_give_their_mean(label):
    parts = [long(log_of(seed, 50, 400)).with_columns(pl.lit(seed).alias(label)) for seed in range(3)]
    results = evaluate(pl.concat(parts), cluster=SMALL)
    each = pl.DataFrame([expected(part.filter(model="b")) for part in parts])
    assert values(results, "b") == pytest.approx(each.mean().row(0, named=True), abs=1e-12)
    assert results.pairwise.filter(segment="all", metric="roc_auc")["p_value"].item() < 1


def test_a_threshold_of_its_own_and_pr_auc_alone():
    log = log_of().with_columns(pl.col("rating") * (1 + pl.col("user_id") % 2))
    found = values(evaluate(log, ["pr_auc", "roc_auc(threshold=2)", "pr_auc(threshold=2)"], cluster=SMALL), "a")
    some, high = (expected(log.select(rating=(pl.col("rating") >= at) * 1, score="a")) for at in (1, 2))
    assert [*found.values()] == pytest.approx([some["pr_auc"], high["roc_auc"], high["pr_auc"]], abs=1e-12)


def test_logits_serve_the_areas_but_not_ece():
    log = log_of().with_columns(pl.col("a", "b") * 8 - 4)
    assert values(evaluate(log, ["roc_auc"]), "a")["roc_auc"] == pytest.approx(
        oracle.roc_auc_score(log["rating"], log["a"])
    )
    with pytest.raises(evaljob.InputError, match="'a'"):
        evaluate(log, ["ece"])


def test_gates():
    conditions = [
        ("roc_auc", "better_than", "b"),
        ("roc_auc", "at_least", 0.99),
        ("pr_auc", "at_least", 0.3),
        ("ece", "at_most", 0.001),
    ]
    gates = [{"metric": metric, "model": "a", name: target} for metric, name, target in conditions]
    assert evaluate(log_of(), gates=gates).gates["passed"].to_list() == [True, False, True, False]
    one_class = evaluate(log_of().with_columns(rating=0), gates=gates)
    assert one_class.audit.filter(rule="one_class")["model"].to_list() == ["a", "b"]
    assert not one_class.gates["passed"].any()
    assert values(one_class, "a")["roc_auc"] is values(one_class, "a")["pr_auc"] is None


def test_a_few_positives_that_lead_prove_little():
    log = log_of(decimals=9).with_columns(rating=(pl.col("a").rank("ordinal", descending=True) <= 3) * 1)
    results = evaluate(log, ["roc_auc"])
    assert results.summary.filter(model="a")["ci_low"].item() < 0.7
    assert results.pairwise["verdict"].item() == "inconclusive"


def test_a_constant_score_has_an_interval():
    value, low, high = (
        evaluate(log_of().with_columns(a=0.3), ["roc_auc"]).summary.select("value", "ci_low", "ci_high").row(0)
    )
    assert low + 0.005 < value == 0.5 < high - 0.005


def test_single_rows_keep_only_their_means_per_user():
    prices = pl.DataFrame({"row_id": [1, 2], "actual": [100, 300], "prediction": [110, 270]})
    assert evaljob.evaluate(predictions=prices, metrics=["rmse"]).per_user.shape == (0, 2)
    stored = evaljob.evaluate(predictions=prices, metrics=["rmse", "user_mae"]).per_user
    assert stored.drop("model").rows() == [(1, 10), (2, 30)]


def test_the_page_draws_the_curves():
    log = log_of().with_columns(propensity=0.25)
    results = evaluate(log, ["roc_auc", "brier", "snips"], cluster=SMALL)
    weights = results.curves.filter(kind="weights", model="a")
    assert weights["y"].to_list() == pytest.approx([(log["a"] * 4 >= x - 1e-9).mean() for x in weights["x"]])
    assert [len(axes.lines) for axes in rankers.scores(Findings(results)).figure.axes] == [3, 2, 3, 2]
    assert "Curves of the scores" in render(results, results.summary, "html")


def test_curves_are_scikit_learns():
    log = log_of(decimals=2)
    curves = evaluate(log, cluster=SMALL).curves.filter(model="a")
    roc, precisions, reliability = (curves.filter(kind=kind) for kind in ("roc", "precision_recall", "reliability"))
    rates, recalls, _ = oracle.roc_curve(log["rating"], log["a"], drop_intermediate=False)
    inner = roc[1:-2]
    np.testing.assert_allclose(inner["x"], np.interp(inner["y"] - 1e-12, recalls, rates), atol=1e-8)
    precision, recall, _ = oracle.precision_recall_curve(log["rating"], log["a"])
    np.testing.assert_allclose(precisions["y"], [precision[recall >= x - 1e-12][-1] for x in precisions["x"]])
    assert [reliability[name].dot(reliability["count"]) for name in "xy"] == pytest.approx(
        [log["a"].sum(), log["rating"].sum()]
    )


def test_a_run_that_failed_while_ranking_resumes(tmp_path, monkeypatch):
    (log := log_of()).write_parquet(tmp_path / "log.parquet")
    table = {"path": str(tmp_path / "log.parquet"), "models": ["a", "b"]}
    job = build({"log": table, "metrics": METRICS, "output": str(tmp_path / "out"), "cluster": SMALL, "report": False})
    with monkeypatch.context() as patch:
        patch.setattr(placements, "_summarise", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            evaljob.run(job)
    results = evaljob.run(job)
    assert results.manifest["tasks"]["computed"] == 0
    assert values(results, "a") == pytest.approx(expected(long(log).filter(model="a")), abs=1e-12)
