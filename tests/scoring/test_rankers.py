"""The metrics of a log's rows, against scikit-learn."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

import evaljob
from evaljob.config import build

MODELS = ["new", "old"]
METRICS = ["auc", "gauc", "log_loss", "brier", "normalized_entropy", "calibration", "ctr"]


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
