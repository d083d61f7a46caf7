"""How the rows are stored and cut into shards changes no user's values."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from inputs.samples import SHARDED, USERS, lay_out, many_users, write
from polars.testing import assert_frame_equal

import evaljob

METRICS = ["ndcg@3", "map", "recall@2"]
LAYOUTS = st.fixed_dictionaries(
    {
        "order": st.sampled_from(["user_id", "item_id", None]),
        "files": st.integers(1, 6),
        "suffix": st.sampled_from(["parquet", "parquet", "csv", "jsonl"]),
        "dtype": st.sampled_from([pl.Int64, pl.Int32, pl.Float64, pl.String]),
        "row_group_size": st.sampled_from([1, 7, 1000]),
        "statistics": st.booleans(),
        "keyed": st.booleans(),
    }
)


def random_inputs(seed):
    """With repeats, ties, and users whom only one side has."""
    random = np.random.default_rng(seed)

    def pairs(rows, low, high):
        return {"user_id": random.integers(low, high, rows), "item_id": random.integers(5, 15, rows)}

    truth = pl.DataFrame({**pairs(50, -5, 20), "rating": random.integers(0, 4, 50)})
    lists = {**pairs(150, 0, 40), "score": random.integers(0, 4, 150) / 4, "model": random.choice(["a", "b"], 150)}
    return truth, pl.DataFrame(lists)


def store(folder, frame, order, files, suffix, dtype, keyed, **options):
    frame = frame.cast({"user_id": dtype, "item_id": dtype})
    frame = frame.sort(order) if order else frame.reverse()
    parts = {"": frame}
    if keyed and "model" in frame:
        parts = {f"model={model}": rows.drop("model") for (model,), rows in frame.group_by("model")}
    for key, rows in parts.items():
        for at, part in enumerate(rows.iter_slices(rows.height // files + 1)):
            write(folder / key / f"part-{at}.{suffix}", part, **options)
    return folder


def per_user(truth, lists, **settings):
    values = evaljob.evaluate(truth, lists, METRICS, **settings).per_user
    return values.cast({"user_id": pl.Int64}).sort("model", "user_id")


@given(st.integers(0, 1000), LAYOUTS, LAYOUTS, st.sampled_from(["5kB", "15kB", "1GB"]))
def test_storage_and_shard_count_change_no_value(seed, truth_layout, lists_layout, memory):
    truth, lists = random_inputs(seed)
    with tempfile.TemporaryDirectory() as folder:
        paths = store(Path(folder, "truth"), truth, **truth_layout), store(Path(folder, "recs"), lists, **lists_layout)
        found = per_user(*paths, cluster={"memory": memory})
    assert_frame_equal(found, per_user(truth, lists), rel_tol=0, abs_tol=1e-12)


@pytest.mark.parametrize("dtype", [pl.Int64, pl.String])
@pytest.mark.parametrize("layout", ["sorted", "scattered"])
def test_only_scattered_files_are_shuffled(tmp_path, layout, dtype):
    truth, lists = (rows.cast({"user_id": dtype}) for rows in many_users())
    paths = lay_out(tmp_path / "truth", truth, layout), lay_out(tmp_path / "als", lists, layout)
    results = evaljob.evaluate(*paths, ["mrr"], cluster=SHARDED)
    assert results.manifest["shards"]["count"] > 2
    assert bool(results.manifest["shards"]["shuffle_files"]) == (layout == "scattered")
    assert results.per_user["mrr"].to_list() == [0.5] * USERS


@pytest.mark.parametrize("layout", ["sorted", "scattered"])
def test_shards_without_users_of_truth_add_nothing(tmp_path, layout):
    truth, lists = many_users()
    results = evaljob.evaluate(truth[60:61], lay_out(tmp_path / "als", lists, layout), ["mrr"], cluster=SHARDED)
    assert results.manifest["shards"]["count"] > 2
    assert results.per_user.rows() == [(60, "als", 0.5)]
    assert results.audit.filter(rule="users_not_in_truth")["count"].item() == USERS - 1


def test_shards_are_even_when_one_row_group_holds_all_users(tmp_path):
    for model in "ab":
        scores = pl.DataFrame({"user_id": range(60_000), "score": 0.5})
        scores.write_parquet(tmp_path / f"scores/model={model}/0.parquet", mkdir=True, row_group_size=60_000)
    cluster = evaljob.Cluster(memory="4MB")
    job = evaljob.Job(
        scores=evaljob.Scores(path=str(tmp_path / "scores")), output=str(tmp_path / "out"), cluster=cluster
    )
    parts = [pl.read_parquet(part).height for part in Path(evaljob.run(job).path).glob("per_user/*")]
    assert len(parts) > 3
    assert max(parts) < 1.5 * sum(parts) / len(parts)
