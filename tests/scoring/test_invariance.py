"""Row order, layout, id type, shard count and hash collisions change no value of any metric."""

import numpy as np
import polars as pl
import pytest
from metrics.worlds import EVERY_METRIC, audit_of, evaluate, frames, per_user_of, random_world, summary_of
from numpy.testing import assert_allclose
from same import assert_same

IDS = pl.col("^(user|item)_id$")


@pytest.fixture(scope="module", params=["score", "rank"])
def job(request):
    inputs = frames(random_world(7, request.param, users=16))
    return inputs, evaluate(EVERY_METRIC, threshold=2, **inputs)


def assert_unchanged(job, change=lambda frame: frame, **settings):
    inputs, expected = job
    found = evaluate(EVERY_METRIC, threshold=2, **{name: change(frame) for name, frame in inputs.items()}, **settings)
    assert_same(per_user_of(found), per_user_of(expected))
    assert_same(summary_of(found), summary_of(expected))
    assert audit_of(found) == audit_of(expected)


def shuffled(frame):
    return frame.sample(fraction=1, shuffle=True, seed=1)


def test_rows_in_reverse_with_ids_as_text(job):
    assert_unchanged(job, lambda frame: frame.reverse().with_columns(IDS.cast(pl.String)))


def test_shuffled_rows_with_narrow_types(job):
    narrow = IDS.cast(pl.UInt8), pl.col("^rank$").cast(pl.Int8), pl.col("^(score|rating)$").cast(pl.Float32)
    assert_unchanged(job, lambda frame: shuffled(frame).with_columns(narrow))


def test_many_shards_of_shuffled_files(job, tmp_path):
    def as_files(frame):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        folder.mkdir()
        for number, part in enumerate(shuffled(frame).iter_slices(len(frame) // 2 + 1)):
            part.write_parquet(folder / f"{number}.parquet")
        return folder

    assert_unchanged(job, as_files, cluster={"memory": "20kB"})


def test_many_shards_of_rows_in_user_order(job):
    assert_unchanged(job, lambda frame: frame.sort(IDS), cluster={"memory": "40kB"})


@pytest.mark.parametrize("distinct", [1, 3])
def test_colliding_hashes(job, monkeypatch, distinct):
    def hashes(ids):
        return (ids.hash().to_numpy() % distinct * 0x7FFFFFFF).astype(np.uint32), False

    monkeypatch.setattr("evaljob.kernels.hashes.hashes", hashes)
    assert_unchanged(job)


@pytest.mark.parametrize("by", ["rank", "score"])
def test_order_survives_in_300_000_shuffled_rows(by):
    users, length = 3000, 100
    user, place = np.divmod(np.arange(users * length), length)
    # Neighbouring scores differ in their last bit only.
    value = place + 1 if by == "rank" else 1 + (length - place) * 2.0**-52
    lists = pl.DataFrame({"user_id": user, "item_id": (place * 37 + user) % 1009, by: value})
    position = np.arange(users) % length + 1
    truth = lists.filter(place + 1 == position[user]).select(IDS)
    results = evaluate(["mrr", "ndcg@50"], truth=truth, recommendations=shuffled(lists))
    found = results.per_user.sort("user_id")
    assert_allclose(found["mrr"], 1 / position, rtol=1e-12)
    assert_allclose(found["ndcg@50"], (position <= 50) / np.log2(position + 1), rtol=1e-12)
