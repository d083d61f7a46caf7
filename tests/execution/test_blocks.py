"""The sizes of blocks, row groups and bundles change no result."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from execution.jobs import make_job
from polars.testing import assert_frame_equal
from same import assert_same_run

import evaljob
from evaljob.execution import value_counts
from evaljob.inputs import opening
from evaljob.kernels import arrays, hashes
from evaljob.plan import row_ranges

SHARDED = {"memory": "60kB"}
IDS = {
    "wide integers": lambda ids: (ids - 20) * 2**32,
    "text": lambda ids: ids.cast(pl.String) + "x",
}


def shrink(monkeypatch):
    monkeypatch.setattr(arrays, "BLOCK", 7)
    monkeypatch.setattr(value_counts, "_CHUNK", 30)
    monkeypatch.setattr(opening, "_SMALL_GROUP", 20)
    monkeypatch.setattr(row_ranges, "_LEAST_ROWS", 1)


def draw(seed, rows, users=40, items=30, **choices):
    random = np.random.default_rng(seed)
    columns = {"user_id": users, "item_id": items, **choices}
    return pl.DataFrame({name: random.choice(values, rows) for name, values in columns.items()})


def store(folder, frame, files=3, row_group_size=45):
    folder.mkdir()
    for at, part in enumerate(frame.iter_slices(frame.height // files + 1)):
        part.write_parquet(folder / f"{at}.parquet", row_group_size=row_group_size)
    return folder


@pytest.mark.parametrize(("ids", "is_sorted"), [("wide integers", True), ("text", False)])
def test_lists_with_folds_and_earlier_lists(tmp_path, monkeypatch, ids, is_sorted):
    inputs = {
        "truth": draw(0, 300, rating=5, fold=["1", "2"]),
        "train": draw(1, 200, fold=["1", "2"]),
        "recommendations": draw(2, 700, score=6, model=["a", "b"], fold=["1", "2"]),
        "previous": draw(3, 400, score=6, model=["a", "gone"], fold=["1", "2"], date=["2020-01-01", "2020-01-02"]),
    }
    inputs = {table: rows.with_columns(IDS[ids](pl.col("user_id", "item_id"))) for table, rows in inputs.items()}
    metrics = ["ndcg@3", "auc", "seen@3", "temporal_diversity@3", "temporal_novelty@3", "gini@3"]
    expected = evaljob.evaluate(**inputs, metrics=metrics)
    shrink(monkeypatch)
    paths = {
        table: store(tmp_path / table, rows.sort("user_id") if is_sorted else rows) for table, rows in inputs.items()
    }
    found = evaljob.evaluate(**paths, metrics=metrics, cluster=SHARDED)
    assert found.manifest["shards"]["count"] > 1
    assert_same_run(found, expected, abs_tol=1e-13)


def test_predictions_in_another_order_than_truth(tmp_path, monkeypatch):
    truth = draw(0, 400, rating=5).unique(["user_id", "item_id"], maintain_order=True)
    noise = np.random.default_rng(0).integers(0, 4, (2, truth.height))
    predictions = pl.concat(
        truth.select("user_id", "item_id", model=pl.lit(model), prediction=pl.col("rating") + pl.Series(own))
        for model, own in zip("ab", noise, strict=True)
    )
    settings = {
        "metrics": ["rmse", "user_mae", "kendall", "tau_ap"],
        "statistics": {"pairwise": ["paired_t", "wilcoxon"]},
    }
    expected = evaljob.evaluate(truth, predictions=predictions, **settings)
    shrink(monkeypatch)
    path = store(tmp_path / "predictions", predictions.sample(fraction=1, shuffle=True, seed=0))
    found = evaljob.evaluate(truth, predictions=path, cluster=SHARDED, **settings)
    assert found.summary.filter(metric="rmse")["value"].to_list() == pytest.approx(np.sqrt((noise**2).mean(axis=1)))
    assert_same_run(found, expected, abs_tol=1e-13)


@pytest.mark.parametrize("ids", IDS)
@pytest.mark.parametrize("as_lists", [False, True])
def test_row_groups_that_several_shards_share(tmp_path, monkeypatch, ids, as_lists):
    """One of them is not in order, and `where` drops rows, which must not shift the cuts."""
    truth = draw(0, 12_000, users=200, items=300).with_columns(IDS[ids](pl.col("user_id")))
    rows = draw(1, 3000, users=200, kept=2).with_columns(IDS[ids](pl.col("user_id"))).unique(["user_id", "item_id"])
    rows = rows.sort(pl.all())
    if as_lists:
        rows = rows.group_by("user_id", maintain_order=True).agg(pl.col("kept").first(), items="item_id")
    else:
        rows = rows.with_columns(rank=pl.row_index().over("user_id") + 1)
    models = {"a": rows, "b": rows.head(rows.height // 2).reverse()}
    expected = evaljob.evaluate(truth, {name: one.filter(kept=1) for name, one in models.items()}, ["ndcg@5", "map"])
    (tmp_path / "recs").mkdir()
    for name, one in models.items():
        store(tmp_path / f"recs/model={name}", one, files=1, row_group_size=None)
    shrink(monkeypatch)
    cuts, find = [], row_ranges.find
    monkeypatch.setattr(row_ranges, "find", lambda *given: cuts.extend(found := find(*given)) or found)
    job = evaljob.Job(
        truth=evaljob.Truth(path=str(store(tmp_path / "truth", truth.sort("user_id")))),
        recommendations=evaljob.Input(path=str(tmp_path / "recs"), where="kept = 1"),
        metrics=["ndcg@5", "map"],
        output=str(tmp_path / "results"),
        cluster=evaljob.Cluster(memory="600kB"),
    )
    found = evaljob.run(job)
    assert [] in cuts
    assert max(map(len, cuts)) > 2
    assert_frame_equal(found.per_user.collect(), expected.per_user, check_row_order=False)


@pytest.mark.parametrize("ids", IDS)
@pytest.mark.parametrize("hash_bits", [0xFFFFFFFF, 0xC0000003], ids=["distinct hashes", "colliding hashes"])
def test_users_with_hundreds_of_relevant_items(monkeypatch, ids, hash_bits):
    whole = hashes.hashes
    monkeypatch.setattr(hashes, "hashes", lambda items: (whole(items)[0] & np.uint32(hash_bits), False))
    large, small = draw(0, 3000, users=3, items=2000), draw(1, 600, users=300, items=2000)
    truth, lists = (
        rows.unique().with_columns(item_id=IDS[ids](pl.col("item_id")))
        for rows in (pl.concat([large, small]), draw(2, 5000, users=5, items=2000))
    )
    shrink(monkeypatch)
    found = evaljob.evaluate(truth, lists.with_columns(rank=pl.row_index().over("user_id") + 1), ["recall"]).per_user
    hits = truth.join(lists.with_columns(hit=1), ["user_id", "item_id"], "left")
    expected = hits.group_by("user_id").agg(recall=pl.col("hit").fill_null(0).mean())
    assert_frame_equal(found.drop("model"), expected, check_row_order=False, rel_tol=0, abs_tol=1e-12)


def test_small_files_with_other_columns_and_a_filter(tmp_path):
    truth, lists = draw(0, 400, event=["buy", "view", ""]), draw(1, 400, score=9)
    truth = truth.with_columns(pl.col("event").replace("", None))
    for at, part in enumerate(truth.iter_slices(40)):
        (part.with_columns(extra=at) if at % 4 == 3 else part).write_parquet(tmp_path / f"{at}.parquet")
    found = evaljob.evaluate({"path": tmp_path, "where": "event = 'buy'", "rating": 1}, lists, ["map"])
    assert_same_run(found, evaljob.evaluate(truth.filter(event="buy").drop("event"), lists, ["map"]), abs_tol=1e-13)


def test_wide_scores_without_ids_stay_paired_by_row(tmp_path, monkeypatch):
    scores = pl.DataFrame(np.random.default_rng(0).random((900, 3)).round(2), ["a", "b", "c"])
    expected = evaljob.evaluate(scores={"path": scores, "wide": True})
    shrink(monkeypatch)
    found = evaljob.evaluate(scores={"path": store(tmp_path / "scores", scores), "wide": True}, cluster=SHARDED)
    assert found.manifest["shards"]["count"] > 1
    assert_same_run(found, expected, abs_tol=1e-13)


def test_a_block_of_text_that_starts_like_a_compressed_stream(tmp_path):
    (path := tmp_path / "truth.csv").write_text("x^1,7\nx^2,8\n")
    truth = {"path": path, "names": ["user_id", "item_id"]}
    lists = pl.DataFrame({"user_id": ["x^1"], "item_id": [7], "rank": [2]})
    assert evaljob.evaluate(truth, lists, ["mrr"]).summary["value"].item() == 0.25


def test_a_run_on_parquet_imports_no_slow_library(tmp_path):
    script = (
        "import sys; from evaljob.cli import main; status = main(['run', sys.argv[1]]); "
        "sys.exit(status or sorted({'pandas', 'scipy.stats', 'matplotlib', 'distributed'} & set(sys.modules)) or 0)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, make_job(tmp_path)], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
