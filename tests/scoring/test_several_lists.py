"""Several lists for one user: each is scored on its own truth, and the user stays the unit."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from metrics.worlds import evaluate, frames, per_user_of, random_world, table
from same import assert_same

import evaljob

METRICS = ["ndcg@3", "map(threshold=4)", "auc", "diversity@3"]


@settings(max_examples=settings().max_examples // 3)
@given(
    st.integers(0, 2**32),
    st.sampled_from(["score", "rank"]),
    st.sampled_from(["1GB", "20kB"]),
    st.sampled_from(["list_id", "request_id", "session_id"]),
)
def test_a_users_value_is_the_mean_over_their_lists(seed, by, memory, name):
    inputs = {key: frames(random_world(seed, by, users=20))[key] for key in ("truth", "recommendations", "items")}
    by_list = evaluate(METRICS, **inputs).per_user
    user = pl.col("user_id")
    for key in ("truth", "recommendations"):
        inputs[key] = inputs[key].with_columns((user % 3).alias(name), user // 3)
    results = evaluate(METRICS, cluster={"memory": memory}, **inputs)
    means = by_list.group_by("model", user // 3).mean().unpivot(index=["model", "user_id"])
    assert_same(per_user_of(results), {(metric, model, user): value for model, user, metric, value in means.rows()})


def test_a_column_that_only_one_side_has_tells_no_lists_apart():
    truth = table("user_id item_id session_id", (1, "a", "x"), (1, "b", None))
    for column in ("request_id", "other"):
        lists = table(f"user_id item_id rank {column}", (1, "a", 1, "r"), (1, "b", 2, "r"))
        assert evaluate(["precision@2"], truth=truth, recommendations=lists).summary["value"].to_list() == [1]


def test_list_ids_that_match_nothing_are_refused():
    truth = table("user_id item_id list_id", (1, "a", "x"), (1, "b", "y"))
    lists = table("user_id item_id rank list_id", (1, "a", 1, "p"), (1, "b", 1, "q"))
    with pytest.raises(evaljob.InputError, match="list_id"):
        evaluate(["mrr"], truth=truth, recommendations=lists)


def test_visits_of_one_user_do_not_pass_for_independent_evidence():
    """Equal models, but each suits some users on all their visits. Each segment is one A/A run."""
    random, runs, users, visits = np.random.default_rng(0), 100, 40, 15
    user = np.arange(runs * users).repeat(visits)
    truth = pl.DataFrame({"user_id": user, "list_id": np.arange(len(user)), "item_id": 1})
    lists = {
        name: truth.with_columns(item_id=1 * (random.random(len(user)) < random.beta(1, 1, runs * users)[user]), rank=1)
        for name in "ab"
    }
    groups = pl.DataFrame({"user_id": range(runs * users), "run": np.arange(runs).repeat(users)})
    results = evaluate(["hit_rate@1"], truth=truth, recommendations=lists, users=groups, segments=["run"])
    assert set(results.summary["n"]) == {users, runs * users}
    assert results.pairwise.filter("is_primary", pl.col("p_value") < 0.05).height <= 10


def test_a_model_without_the_list_id_of_the_others_is_named():
    truth = table("user_id item_id list_id", (1, "a", "s"), (1, "b", "t"))
    lists = {
        "new": table("user_id item_id rank list_id", (1, "b", 1, "s")),
        "old": table("user_id item_id rank", (1, "c", 1)),
    }
    with pytest.raises(evaljob.InputError, match="'old' has no column 'list_id'"):
        evaluate(["recall@1"], truth=truth, recommendations=lists)
    results = evaluate(["recall@1"], truth=evaljob.Truth(truth, columns={"list_id": ""}), recommendations=lists)
    assert results.summary["value"].to_list() == [0.5, 0]
