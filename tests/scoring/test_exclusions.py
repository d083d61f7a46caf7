"""`exclude`, and `where` on items and users, against the same job on files from which the rows were taken by hand."""

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from metrics import reference
from metrics.worlds import (
    ACCURACY,
    EXPOSURE,
    RATINGS,
    SIMILARITY,
    audit_of,
    evaluate,
    frames,
    lists_of,
    per_user_of,
    random_world,
    summary_of,
    table,
    truth_of,
    values_of,
)
from same import assert_same

import evaljob
from evaljob import Input

SEEDS, ORDERINGS = st.integers(0, 2**32), st.sampled_from(["score", "rank"])
MEMORY = st.sampled_from(["1GB", "30kB"])
AMONG_ITEMS = [name for name in ACCURACY if name.startswith(("auc", "mpr"))]
METRICS = [name for name in (*ACCURACY, *SIMILARITY, *EXPOSURE) if name not in AMONG_ITEMS]
fewer = settings(max_examples=settings().max_examples // 3)


def taken_out(world, is_removed):
    lists = []
    for rows in reference.grouped(world["recommendations"], "model", "user_id").values():
        for row in (row for row in rows if not is_removed(row)):
            above = sum(is_removed(other) and other["rank"] < row["rank"] for other in rows) if "rank" in row else 0
            lists.append(row | ({"rank": row["rank"] - above} if above else {}))
    truth = [row for row in world["truth"] if not is_removed(row)]
    return world | {"recommendations": lists, "truth": truth}


def is_seen_in(world):
    seen = {(row["user_id"], row["item_id"]) for row in world["train"]}
    return lambda row: (row["user_id"], row["item_id"]) in seen


def assert_as_by_hand(results, world, metrics):
    summary, per_user = reference.expected(world, metrics, None)
    assert_same(
        {key: value for key, value in per_user_of(results).items() if key[0] not in reference.POOLED_ERRORS}, per_user
    )
    assert_same(summary_of(results), summary)


@fewer
@given(SEEDS, ORDERINGS, MEMORY)
def test_seen_items_leave_lists_and_truth(seed, by, memory):
    world, metrics = random_world(seed, by), [*METRICS, *RATINGS]
    results = evaluate(metrics, exclude=["seen"], cluster={"memory": memory}, **frames(world))
    assert_as_by_hand(results, taken_out(world, is_seen_in(world)), metrics)


@fewer
@given(SEEDS, ORDERINGS, MEMORY)
def test_items_that_fail_where_leave_lists_truth_and_catalogue(seed, by, memory):
    world = random_world(seed, by)
    metrics = [name for name in (*METRICS, *AMONG_ITEMS, *RATINGS) if "serendipity" not in name]
    inputs = frames(world) | {"items": Input(frames(world)["items"], where="item_id % 3 > 0")}
    results = evaluate(metrics, cluster={"memory": memory}, **inputs)
    world = taken_out(world, lambda row: row["item_id"] % 3 == 0)
    world |= {name: [row for row in world[name] if row["item_id"] % 3] for name in ("items", "train")}
    assert_as_by_hand(results, world, metrics)


@fewer
@given(SEEDS, MEMORY)
def test_only_users_that_pass_where_are_evaluated_and_all_of_train_counts(seed, memory):
    world, metrics = random_world(seed), ["ndcg@3", "novelty@3", "coverage@3", "rmse"]
    users = Input(pl.DataFrame({"user_id": range(9), "age": range(9)}), where="age <> 4")
    results = evaluate(metrics, users=users, cluster={"memory": memory}, **frames(world))
    assert_as_by_hand(
        results, world | {"truth": [row for row in world["truth"] if row["user_id"] in {*range(9)} - {4}]}, metrics
    )
    assert audit_of(results)["users_filtered"] == 4 + 4  # of truth, and of the predictions
    assert audit_of(results).get("users_not_in_truth", 0) <= 2  # the lists of user 1


def test_auc_and_mpr_rank_among_the_items_that_the_user_has_not_seen():
    inputs = {"truth": truth_of("c"), "recommendations": lists_of("abdce"), "train": truth_of("ab")}
    assert values_of(evaluate(["auc", "mpr", "mrr"], exclude=["seen"], **inputs)) == {
        "auc": 0.5,
        "mpr": 0.5,
        "mrr": 0.5,
    }
    assert values_of(evaluate(["auc", "mpr", "mrr"], **inputs)) == {"auc": 0.25, "mpr": 0.75, "mrr": 0.25}


def test_a_list_column_and_its_audit():
    lists = pl.DataFrame({"user_id": [0, 1], "items": [["a", "b", "c"], ["a"]]})
    results = evaluate(
        ["mrr"], truth=truth_of("ac", "a"), recommendations=lists, train=truth_of("a", "a"), exclude=["seen"]
    )
    assert results.summary.select("value", "n").row(0) == (0.5, 1)
    rows = results.audit.select("input", "rule", "count").rows()
    assert {("truth", "seen_excluded", 2), ("recommendations", "seen_excluded", 1)} <= {*rows}
    assert ("truth", "users_without_relevant", 1) in rows


def test_a_log_loses_its_seen_rows():
    log = table("user_id item_id rank rating", (0, "a", 1, 1), (0, "b", 2, 0), (0, "c", 3, 1))
    found = values_of(evaluate(["mrr", "recall@2", "auc"], log=log, train=truth_of("a"), exclude=["seen"]))
    assert found == {"mrr": 0.5, "recall@2": 1, "auc": 0}


def test_a_model_that_keeps_seen_items_is_put_on_an_equal_footing():
    lists = {"keeps": lists_of(*["abcd"] * 50), "drops": lists_of(*["cd"] * 50)}
    inputs = {"truth": truth_of(*["c"] * 50), "recommendations": lists, "train": truth_of(*["ab"] * 50)}
    assert "seen_items_differ" in audit_of(evaluate(["mrr@2"], **inputs))
    results = evaluate(["mrr@2"], exclude=["seen"], **inputs)
    assert results.summary["value"].to_list() == [1, 1]
    assert results.audit.filter(level="warning").is_empty()


def test_exclude_needs_train_and_says_when_it_leaves_nothing():
    inputs = {"truth": truth_of("a"), "recommendations": lists_of("ab"), "exclude": ["seen"]}
    with pytest.raises(evaljob.InputError, match=r"`exclude` needs .*\[train\]"):
        evaluate(["mrr"], **inputs)
    with pytest.raises(evaljob.InputError, match="`exclude`"):
        evaluate(["mrr"], train=truth_of("a"), **inputs)


def test_lists_that_are_emptied_count_as_short():
    inputs = {"truth": truth_of("b", "b"), "recommendations": lists_of("a", "a"), "train": truth_of("a", "a")}
    assert audit_of(evaluate(["recall@5"], exclude=["seen"], **inputs))["short_lists"] == 2


def test_a_filter_that_leaves_nobody_is_named():
    users = Input(pl.DataFrame({"user_id": [0, 5], "country": ["DE", "de"]}), where="country = 'de'")
    with pytest.raises(evaljob.InputError, match=r"\[users\] where removed 1 user"):
        evaluate(["mrr"], truth=truth_of("a"), recommendations=lists_of("a"), users=users)
