"""A pair is tested as if the job had no other model."""

import itertools

import numpy as np
import polars as pl
import pytest
from same import assert_same
from stats.samples import PAIRED, compare, draw, paired, ratings, row

import evaljob

TWO_MODEL_TESTS = ["paired_t", "welch_t", "sign", "wilcoxon", "randomization", "mann_whitney"]


def assert_pairs_stand_alone(run, frame, models):
    together = run(frame).pairwise
    for a, b in itertools.combinations(models, 2):
        assert_same(together.filter(model_a=a, model_b=b), run(frame.filter(pl.col("model").is_in([a, b]))).pairwise)
    return together


def scores(memory, **statistics):
    def run(frame):
        given = evaljob.Scores(frame, missing="drop")
        return evaljob.evaluate(
            scores=given, statistics={"correction": "none", **statistics}, cluster={"memory": memory}
        )

    return run


@pytest.mark.parametrize("memory", ["1GB", "30kB"])
@pytest.mark.parametrize("kind", ["continuous", "discrete"])
def test_with_missing_values(kind, memory):
    values = draw(kind)
    values[np.random.default_rng(0).random(values.shape) < 0.2] = np.nan
    values[0, :50] = np.nan  # whole shards without this model
    values[3] = values[2] + 1e-9 * values[1]
    assert_pairs_stand_alone(scores(memory, pairwise=TWO_MODEL_TESTS, permutations=200), paired(values), "abcd")


@pytest.mark.parametrize("memory", ["1GB", "30kB"])
def test_each_pair_has_its_own_design(memory):
    user, model = pl.col("user_id"), pl.col("model")
    frame = paired(draw("continuous", 3, 200)).remove((model == "a") & (user >= 104) | (model == "b") & (user < 100))
    found = assert_pairs_stand_alone(scores(memory), frame, "abc")
    assert found["test", "n"].rows() == [("welch_t", 196), ("paired_t", 104), ("paired_t", 100)]


def test_a_ratio_with_missing_users():
    frame = ratings(200).group_by("model", "user_id").agg(top=pl.sum("prediction"), bottom=pl.sum("actual"))
    frame = frame.remove(pl.col("user_id") % 5 == pl.col("model").replace_strict({"a": 0, "b": 1, "c": 9}))

    def run(rows):
        given = evaljob.Scores(rows, missing="drop", ratios={"ratio": "top / bottom"})
        return evaljob.evaluate(scores=given, metrics=["ratio"], statistics={"correction": "none"})

    assert assert_pairs_stand_alone(run, frame, "abc")["n"].to_list() == [120, 160, 160]


@pytest.mark.parametrize("memory", ["1GB", "30kB"])
def test_a_model_without_values_is_left_out_by_name(memory):
    values = draw("discrete")
    values[1], values[2, :50] = np.nan, np.nan
    results = scores(memory, **PAIRED, permutations=200)(paired(values))
    without = compare(paired(values).remove(model="b"), **PAIRED, permutations=200, correction="none")
    assert_same(results.omnibus, without.omnibus)
    assert_same(results.pairwise.remove(model_a="b").remove(model_b="b"), without.pairwise)
    assert row(results.audit, rule="model_not_tested")["model"] == "b"
