"""The metrics of a log's rows, against scikit-learn."""

import re
import tomllib

import numpy as np
import polars as pl
import pytest
import tea_tasting as tea
from scipy import stats
from sklearn import metrics as sk

import evaljob
from evaljob.config import build

MODELS = ["new", "old"]
METRICS = ["roc_auc", "auc", "gauc", "log_loss", "brier", "normalized_entropy", "calibration", "ctr"]


def make_log(seed=0, users=40, lists=120):
    """Scores take 11 values, 0 and 1 among them. Items repeat across a user's lists."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 9, lists)
    chance = rng.random(sizes.sum()) ** 2
    return pl.DataFrame(
        {
            "user_id": rng.integers(0, users, lists).repeat(sizes),
            "list_id": np.arange(lists).repeat(sizes),
            "item_id": np.concatenate([rng.permutation(9)[:size] for size in sizes]),
            "clicked": (rng.random(len(chance)) < chance).astype(int),
            **{model: (chance + rng.normal(0, 0.2, len(chance))).clip(0, 1).round(1) for model in MODELS},
        }
    )


def long_form(log):
    return log.unpivot(MODELS, index=[one for one in log.columns if one not in MODELS], variable_name="model").rename(
        {"value": "score"}
    )


def aucs(log, model, by):
    parts = [part for part in log.partition_by(by) if part["clicked"].n_unique() == 2]
    rows = [(part["user_id"][0], len(part), sk.roc_auc_score(part["clicked"], part[model])) for part in parts]
    return pl.DataFrame(rows, ["user_id", "rows", "auc"], orient="row")


def expected(log, model):
    y, p, by_user = log["clicked"].to_numpy(), log[model].to_numpy(), aucs(log, model, "user_id")
    return {
        "roc_auc": sk.roc_auc_score(y, p),
        "auc": aucs(log, model, "list_id").group_by("user_id").mean()["auc"].mean(),
        "gauc": np.average(by_user["auc"], weights=by_user["rows"]),
        "log_loss": sk.log_loss(y, p),
        "brier": sk.brier_score_loss(y, p),
        "normalized_entropy": sk.log_loss(y, p) / sk.log_loss(y, np.full(len(y), y.mean())),
        "calibration": p.sum() / y.sum(),
        "ctr": y.mean(),
    }


@pytest.fixture
def run(tmp_path):
    def run(log, metrics=METRICS, files=1, job=None, **keys):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        (folder / "log").mkdir(parents=True)
        for at, part in enumerate(log.iter_slices(-(-len(log) // files))):
            part.write_parquet(folder / f"log/part-{at}.parquet")
        settings = {"output": str(folder / "out"), "metrics": metrics, "log": {"path": str(folder / "log"), **keys}}
        return evaljob.run(build(settings | (job or {})))

    return run


def values(results, model, column="value", segment="all"):
    return dict(results.summary.filter(model=model, segment=segment).select("metric", column).rows())


@pytest.mark.parametrize("layout", ["wide", "long", "shuffled", "sharded", "text lists", "no items"])
def test_values_are_scikit_learns(run, layout):
    log = make_log()
    given = {
        "long": long_form(log),
        "text lists": log.cast({"list_id": pl.String}),
        "no items": log.drop("item_id"),
        "wide": log,
    }.get(layout, log.sample(fraction=1, shuffle=True, seed=1))
    job = {"cluster": {"memory": 20_000, "workers": 1}} if layout == "sharded" else {}
    results = run(given, files=3, job=job, **({} if layout == "long" else {"models": MODELS[::-1]}))
    assert (results.manifest["shards"]["count"] > 1) == (layout == "sharded")
    for model in MODELS:
        assert values(results, model) == pytest.approx(expected(log, model), rel=1e-9)


def test_thresholds_segments_seeds_and_folds(run):
    logs = {(fold, seed): make_log(fold).with_columns(pl.col(MODELS) ** seed) for fold in (1, 2) for seed in (1, 2)}
    graded = pl.col("clicked") + 2
    rows = pl.concat(log.with_columns(graded, fold=fold, seed=seed) for (fold, seed), log in logs.items())
    users = pl.DataFrame({"user_id": range(40), "side": [0, 1] * 20})
    metrics = [f"{name}(threshold=3)" for name in METRICS]
    for log in (evaljob.Log(rows, models=MODELS), long_form(rows)):
        results = evaljob.evaluate(log=log, metrics=metrics, users=users, segments=["side"])
        for model in MODELS:
            parts = [expected(log.filter(pl.col("user_id") % 2 == 1), model) for log in logs.values()]
            wanted = {f"{name}(threshold=3)": np.mean([part[name] for part in parts]) for name in METRICS}
            assert values(results, model, segment="side=1") == pytest.approx(wanted, rel=1e-9)


def test_models_as_columns_rank_lists_as_the_long_form_does(run):
    log = make_log().with_columns(pl.col("item_id") // 2)  # so that items repeat within a list
    metrics = ["ndcg@3", "map", "mrr", "auc", "mpr", "entropy@2", "gauc", "brier"]
    wide, long = run(log, metrics, models=MODELS), run(long_form(log), metrics)
    for model in MODELS:
        assert values(wide, model) == pytest.approx(values(long, model), rel=1e-12)
        assert values(wide, model)["gauc"] == pytest.approx(expected(log, model)["gauc"])


@pytest.mark.parametrize(
    ("dropped", "unit"), [([], "user_id"), (["user_id"], "list_id"), (["user_id", "list_id"], None)]
)
def test_intervals_are_a_jackknifes_over_the_unit(run, dropped, unit):
    log = make_log(users=700, lists=2100 if unit else 300).with_columns(pl.col(MODELS).clip(0.05, 0.95))
    results = run(log.drop(dropped), ["log_loss", "normalized_entropy", "calibration", "ctr"], models=MODELS)
    y, left_out = log["clicked"].to_numpy(), {}
    index = np.unique(log[unit].to_numpy() if unit else np.arange(len(log)), return_inverse=True)[1]
    for model in MODELS:
        p = log[model].to_numpy()
        loss = -np.log(np.where(y, p, 1 - p))
        n, y_, p_, loss = (x.sum() - np.bincount(index, x) for x in (np.ones(len(y)), y, p, loss))
        entropy = stats.bernoulli(y_ / n).entropy()
        left_out[model] = {"log_loss": loss / n, "normalized_entropy": loss / n / entropy, "calibration": p_ / y_}
        left_out[model] |= {"ctr": y_ / n}

    def width(jackknifed):
        return 2 * stats.t.ppf(0.975, len(jackknifed) - 1) * np.sqrt((len(jackknifed) - 1) * jackknifed.var())

    for row in results.summary.iter_rows(named=True):
        assert row["n"] == index.max() + 1
        assert row["ci_high"] - row["ci_low"] == pytest.approx(width(left_out[row["model"]][row["metric"]]), rel=0.03)
    for row in results.pairwise.filter(pl.col("metric") != "ctr").iter_rows(named=True):
        gaps = left_out["new"][row["metric"]] - left_out["old"][row["metric"]]
        assert row["ci_high"] - row["ci_low"] == pytest.approx(width(gaps), rel=0.03)
    assert ("no_users" in results.audit["rule"]) == bool(dropped)


def test_rows_without_a_value_of_their_own_still_give_verdicts():
    log = make_log(lists=400).select("clicked", "new", old=pl.lit(0.5)).with_columns(pl.col("new").clip(0.05, 0.95))
    results = evaljob.evaluate(log=evaljob.Log(log, models=MODELS), metrics=["normalized_entropy"])
    assert results.pairwise["verdict"].to_list() == ["better"]
    rows = long_form(log.with_row_index("row_id")).rename({"clicked": "actual", "score": "prediction"})
    results = evaljob.evaluate(predictions=rows, metrics=["r2"])
    assert results.pairwise["verdict"].to_list() == ["better"]
    assert not results.summary["ci_low"].has_nulls()


def test_ctr_of_arms_is_tea_tastings(run):
    log = make_log(users=3000, lists=6000).select("user_id", "clicked", model=pl.format("m{}", pl.col("user_id") % 2))
    users = log.group_by("user_id", "model").agg(pl.col("clicked").sum(), views=pl.len())
    theirs = tea.Experiment(ctr=tea.RatioOfMeans("clicked", "views"), variant="model").analyze(users)["ctr"]
    results = run(log, ["ctr"], job={"statistics": {"baseline": "m0"}})
    [row] = results.pairwise.to_dicts()
    assert row["test"] == "welch_t"
    assert (row["difference"], row["statistic"], row["p_value"]) == pytest.approx(
        (theirs.effect_size, theirs.statistic, theirs.pvalue), rel=1e-8
    )


def refusal(run, *args, **keys):
    with pytest.raises(evaljob.InputError) as caught:
        run(*args, **keys)
    return str(caught.value)


def hinted(message, key):
    return tomllib.loads(re.search(rf"""{key} = ('[^']*'|"(\\.|[^"\\])*"|\{{.*?\}})""", message)[0])


def test_logits_are_refused_only_where_a_probability_is_needed(run):
    log = make_log().with_columns(pl.col("new") * 4 - 2)
    for metric in ("log_loss", "brier", "normalized_entropy", "calibration"):
        assert re.search(r"'new' is outside \[0, 1\].*logits", refusal(run, log, [metric], models=MODELS))
    assert values(run(log, ["gauc", "ndcg"], models=MODELS), "new")["gauc"] == expected(make_log(), "new")["gauc"]
    mended = log.with_columns(new=1 / (1 + (-pl.col("new")).exp()))
    assert values(run(mended, models=MODELS), "new") == pytest.approx(expected(mended, "new"))


@pytest.mark.parametrize(
    ("column", "value", "problem", "key"),
    [
        ("clicked", None, "is null", "rating"),
        ("new", None, "is null", "where"),
        ("new", float("nan"), "is NaN", "where"),
        ("propensity", None, "is null", "where"),
        ("propensity", 0, "is outside (0, 1]", "where"),
        ("propensity", 1.5, "is outside (0, 1]", "where"),
    ],
)
def test_bad_values_are_refused_with_a_hint_that_works(run, column, value, problem, key):
    log = make_log().with_columns(propensity=0.5)
    bad = log.with_columns(pl.when(pl.int_range(pl.len()) == 0).then(value).otherwise(column).alias(column))
    message = refusal(run, bad, ["ips"], models=MODELS)
    assert f"{column!r} {problem} in" in message
    kept = log[1:] if key == "where" else bad.fill_null(0)
    found = values(run(bad, ["ips"], models=MODELS, **hinted(message, key)), "new")
    assert found["ips"] == pytest.approx((kept["clicked"] * kept["new"] / 0.5).mean())


@pytest.mark.parametrize("label", [0, 1])
def test_one_class_gives_nulls_and_says_so(run, label):
    gates = [{"metric": "gauc", "model": "new", "at_least": 0}]
    results = run(make_log().with_columns(clicked=label), job={"gates": gates}, models=MODELS)
    undefined = {name for name, value in values(results, "new").items() if value is None}
    assert undefined == {"roc_auc", "auc", "gauc", "normalized_entropy", *["calibration"] * (not label)}
    assert results.audit.filter(rule="one_class", level="warning")["model"].to_list() == MODELS
    assert not results.passed


@pytest.mark.parametrize(
    ("dropped", "metric", "keys", "message"),
    [
        ([], "brier", {"models": ["nev"]}, "Did you mean 'new'"),
        ([], "brier", {}, "no column score"),
        ([], "ips", {"models": MODELS}, "no column propensity"),
        ([], "ips(threshold=1)", {"models": MODELS}, "takes no threshold"),
        ([], "snips(clip=0)", {"models": MODELS}, "clip must be above 0"),
        (["user_id", "list_id"], "gauc", {"models": MODELS}, "no column list_id or user_id"),
        (["user_id", "list_id"], "ndcg", {"models": MODELS}, "no column list_id or user_id"),
        (["item_id"], "entropy", {"models": MODELS}, "no column item_id"),
    ],
)
def test_what_a_metric_lacks_is_named(run, dropped, metric, keys, message):
    assert message in refusal(run, make_log().drop(dropped), [metric], **keys)


def test_a_user_column_of_another_name_is_noted(run):
    log = make_log().rename({"user_id": "member_hash"})
    message = run(log, ["brier"], models=MODELS).audit.filter(rule="no_users", level="warning")["message"].item()
    results = run(log, ["brier"], models=MODELS, **hinted(message, "columns"))
    assert values(results, "new", "n")["brier"] == log["member_hash"].n_unique()


def test_excluded_items_leave_the_rows_too(run):
    log, items = make_log(), evaljob.Input(pl.DataFrame({"item_id": range(9)}), where="item_id < 6")
    results = evaljob.evaluate(log=evaljob.Log(log, models=MODELS), metrics=METRICS, items=items)
    assert values(results, "new") == pytest.approx(expected(log.filter(pl.col("item_id") < 6), "new"))


def test_a_seed_that_marks_no_training_is_refused(run):
    log = make_log().with_columns(seed=pl.col("list_id") % 50)
    results = run(log, models=MODELS, **hinted(refusal(run, log, models=MODELS), "columns"))
    assert values(results, "new") == pytest.approx(expected(log, "new"))


def test_a_model_that_lost_rows_is_not_judged_on_the_rest(run):
    whole = long_form(make_log().with_row_index("row_id"))
    lossy = whole.filter((pl.col("model") == "old") | (pl.col("clicked") == 0) | (pl.col("row_id") % 2 == 0))
    assert "rows_differ" not in run(whole, ["brier"]).audit["rule"]
    message = refusal(run, lossy, ["brier"])
    assert f"lacks {whole.height - lossy.height} more" in message
    assert "rows_differ" in run(lossy, ["brier"], **hinted(message, "columns")).audit["rule"]


def test_models_that_served_rows_of_their_own_are_compared(run):
    log = long_form(make_log()).sample(fraction=0.7, seed=0).with_row_index("row_id")
    new = log.filter(model="new")
    found = values(run(log, ["brier"]), "new")
    assert found["brier"] == pytest.approx(sk.brier_score_loss(new["clicked"], new["score"]))


@pytest.mark.parametrize("seed", range(4))
def test_rounding_leaves_a_constant_score_no_spread(run, seed):
    log = make_log(seed, users=300, lists=900).with_columns(old=0.5)
    assert values(run(log, ["gauc"], models=MODELS), "old", "std")["gauc"] == 0


def test_a_long_log_names_its_score(run):
    (reading,) = run(long_form(make_log()), ["brier"]).manifest["readings"]
    assert reading["columns"]["score"] == "score"
