"""Scores computed elsewhere: directions, nulls, labels, ratios, covariates and seeds."""

import re
import tomllib

import numpy as np
import pandas as pd
import polars as pl
import pytest
import tea_tasting as tt

import evaljob
from evaljob import InputError, Scores
from evaljob.cli import main
from evaljob.metrics.usual_names import meaning_of

RANDOM = np.random.default_rng(0)
SHARES = RANDOM.uniform(0.1, 0.5, (3, 40))


def compare(frame, metrics=None, gates=(), **keys):
    return evaljob.evaluate(scores=Scores(frame, **keys), metrics=metrics, gates=list(gates))


def hints(*arguments, **keys):
    """The settings that a refusal offers, in its order."""
    with pytest.raises(InputError) as refusal:
        compare(*arguments, **keys)
    return [tomllib.loads(hint) for hint in re.findall(r'\w+ = (?:\{.*?\}|\[.*?\]|"\w+"|\d+)', str(refusal.value))]


def values(results, metric=None):
    rows = results.summary.filter(segment="all", metric=metric or results.summary["metric"][0])
    return dict(rows.select("model", "value").rows())


def primary(results, metric=None):
    rows = results.pairwise.filter("is_primary", segment="all", metric=metric or results.summary["metric"][0])
    return rows.row(0, named=True)


def a_above_b(name):
    scores = np.append(SHARES[0] + 0.4, SHARES[1])
    return pl.DataFrame({"model": ["a"] * 40 + ["b"] * 40, "user_id": [*range(40)] * 2, name: scores})


@pytest.mark.parametrize(
    ("direction", "names"),
    [
        ("lower", "brier test_time fit_time val_loss RMSE mean_test_mae ece p95_latency_ms log_loss bounce_rate"),
        ("higher", "ndcg@10 P_10 recip_rank test_neg_mean_squared_error roc_auc f1_macro revenue_per_user test_score"),
        ("neither", "wobble error_saved loss_avoided time calibration p95 std_rmse"),
    ],
)
def test_usual_names(direction, names):
    assert {name: meaning_of(name).direction for name in names.split()} == dict.fromkeys(names.split(), direction)


def test_an_unknown_name_has_no_direction_until_it_is_listed():
    frame, gates = a_above_b("Wobble"), [{"metric": "wobble", "model": "a", "better_than": "b"}]
    found = compare(frame)
    assert primary(found)["verdict"] == "higher"
    assert "direction_unknown" in found.audit["rule"]
    [hint] = hints(frame, gates=gates)
    assert compare(frame, gates=gates, **hint).passed
    assert not compare(frame, gates=gates, lower_is_better=["Wobble"]).passed
    assert primary(compare(a_above_b("brier")))["verdict"] == "worse"
    assert primary(compare(a_above_b("brier"), higher_is_better=["brier"]))["verdict"] == "better"
    with pytest.raises(InputError, match="in both"):
        compare(frame, lower_is_better=["wobble"], higher_is_better=["WOBBLE"])


@pytest.mark.parametrize("null", [None, np.nan])
def test_many_nulls_are_refused_until_missing_is_set(null):
    revenue = [10.0] * 12 + [null] * 88 + [20.0] * 4 + [null] * 96
    frame = pl.DataFrame({"model": ["a"] * 100 + ["b"] * 100, "user_id": range(200), "revenue": revenue})
    zero, drop = hints(frame)
    assert values(compare(frame, **zero)) == pytest.approx({"a": 1.2, "b": 0.8})
    assert values(compare(frame, **drop)) == {"a": 10, "b": 20}
    assert compare(frame, **zero).audit.filter(rule="missing_scores_filled")["count"].to_list() == [88, 96]
    a_tenth = frame.with_columns(pl.when(pl.col("user_id") % 10 > 0).then(pl.col("revenue").fill_nan(0).fill_null(0)))
    assert compare(a_tenth).summary["n"].to_list() == [90, 90]


def test_missing_fills_no_user_that_a_model_has_no_row_for():
    frame = pl.DataFrame({"model": list("aabb"), "user_id": range(4), "clicks": [None, 4, 2, 2]})
    assert values(compare(frame, missing=0)) == {"a": 2, "b": 2}


def test_cross_validate_is_paired_by_fold_or_refused(tmp_path):
    frames = {
        name: pd.DataFrame({"test_rmse": SHARES[at, :5], "fit_time": SHARES[2, :5]}) for at, name in enumerate("ab")
    }
    for name, frame in frames.items():
        frame.to_csv(tmp_path / f"{name}.csv")
    index, users = hints(str(tmp_path / "*.csv"))
    named = compare({name: frame.rename_axis("fold") for name, frame in frames.items()})
    assert primary(named)["test"] == "corrected_t"
    assert primary(compare(str(tmp_path / "*.csv"), **index))["p_value"] == pytest.approx(primary(named)["p_value"])
    assert primary(compare(str(tmp_path / "*.csv"), **users))["test"] == "welch_t"
    assert hints(frames) == [index, users]


@pytest.mark.parametrize("label", [range(401, 441), RANDOM.permutation(10**6)[:40]])
def test_a_label_of_any_name_is_no_model_and_no_metric(label):
    wide = pl.DataFrame({"subject": label, "a": SHARES[0] * 5, "b": SHARES[1] * 5})
    as_user, as_fold, as_model = hints(wide, wide=True)
    assert list(values(compare(wide, wide=True, **as_user))) == list(values(compare(wide, wide=True, **as_fold)))
    assert list(values(compare(wide, wide=True, **as_user))) == ["a", "b"]
    assert "subject" in values(compare(wide, wide=True, **as_model))
    long = wide.unpivot(index="subject", variable_name="model", value_name="score")
    assert primary(compare(long, **hints(long)[0]))["test"] == "paired_t"
    assert values(compare(long, higher_is_better=["subject"]), "subject")["a"] == pytest.approx(np.mean(label))


def test_whole_numbers_are_a_label_only_where_they_stand_out():
    assert hints(pl.DataFrame({"cohort": [3, 7] * 20, "a": SHARES[0], "b": SHARES[1], "c": [0, 1] * 20}), wide=True)
    counts = pl.DataFrame({name: RANDOM.permutation(500)[:40] for name in "abc"})
    assert list(values(compare(counts, wide=True))) == ["a", "b", "c"]


@pytest.fixture(scope="module")
def experiment():
    users = pl.DataFrame(tt.make_users_data(rng=1, n_users=6000, covariates=True))
    return users.select("variant", "sessions", "orders", "revenue", "revenue_covariate", user_id="user")


def test_ratios_and_covariates_match_tea_tasting(experiment, tmp_path):
    experiment.rename({"variant": "model"}).write_csv(tmp_path / "ab.csv")
    flags = ["--ratios", "cvr=orders/sessions", "--covariates", "revenue=revenue_covariate", "--baseline", "0"]
    assert main(["compare", str(tmp_path / "ab.csv"), *flags, "-o", str(tmp_path / "out")]) == 0
    found = evaljob.open_results(tmp_path / "out")
    metrics = {"cvr": tt.RatioOfMeans("orders", "sessions"), "revenue": tt.Mean("revenue", "revenue_covariate")}
    for name, expected in tt.Experiment(metrics).analyze(experiment).items():
        assert primary(found, name)["difference"] == pytest.approx(expected.effect_size)
        assert primary(found, name)["p_value"] == pytest.approx(expected.pvalue, rel=1e-3)
    assert list(found.manifest["metrics"]) == ["cvr", "sessions", "orders", "revenue"]


def test_a_ratio_leaves_out_a_row_with_either_null():
    frame = pl.DataFrame({"model": "a", "user_id": range(4), "clicks": [1, 2, None, 0], "views": [2, 8, 10, 0]})
    ratios = {"ctr": "Clicks / views"}
    zero, drop = hints(frame, ["ctr"], ratios=ratios)
    assert values(compare(frame, ["ctr"], ratios=ratios, **zero)) == pytest.approx({"a": 3 / 20})
    assert values(compare(frame, ["ctr"], ratios=ratios, **drop)) == pytest.approx({"a": 3 / 10})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"ratios": {"cvr": "orders"}}, "two columns"),
        ({"ratios": {"cvr": "orders / session"}}, "Did you mean 'sessions'"),
        ({"covariates": {"revenu": "revenue_covariate"}}, "Did you mean 'revenue'"),
        ({"ratios": {"cvr": "orders / sessions"}, "covariates": {"cvr": "revenue_covariate"}}, "only a mean"),
    ],
)
def test_bad_ratios_and_covariates(experiment, keys, message):
    with pytest.raises(InputError, match=message):
        compare(experiment.rename({"variant": "model"}), **keys)


def test_seeds_are_averaged_in_any_layout(tmp_path):
    wide = pl.concat(
        pl.DataFrame({"seed": seed, "user_id": range(40), "a": SHARES[seed], "b": SHARES[seed] ** 2})
        for seed in range(3)
    )
    long = wide.unpivot(index=["seed", "user_id"], variable_name="model", value_name="score")
    long.write_parquet(tmp_path / "scores", partition_by=["model", "seed"])
    for found in (
        compare(wide, wide=True),
        compare(long.sample(fraction=1, shuffle=True, seed=0)),
        compare(tmp_path / "scores"),
    ):
        assert values(found) == pytest.approx({"a": SHARES.mean(), "b": (SHARES**2).mean()})
        assert found.summary["seed_std"][0] == pytest.approx(SHARES.mean(axis=1).std(ddof=1))
        assert found.summary["n"].to_list() == [40, 40]
    fewer = compare(long.filter((pl.col("model") == "a") | (pl.col("seed") == 0)))
    assert values(fewer)["b"] == pytest.approx((SHARES[0] ** 2).mean())
