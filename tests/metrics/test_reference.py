"""Every metric against plain Python, on random jobs that mix all kinds of input."""

import random

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from metrics import reference
from metrics.worlds import (
    ACCURACY,
    EVERY_METRIC,
    EXPOSURE,
    GROUPED,
    JUDGMENTS,
    MIXES,
    OF_ALL_USERS,
    POPULARITY,
    SIMILARITY,
    audit_of,
    evaluate,
    frames,
    per_user_of,
    random_list,
    random_world,
    summary_of,
)
from same import assert_same

from evaljob.metrics.registry import DEFINITIONS
from evaljob.metrics.schemas import TABLES

SEEDS, ORDERINGS = st.integers(0, 2**32), st.sampled_from(["score", "rank"])


def assert_as_reference(results, world, metrics, threshold):
    summary, per_user = reference.expected(world, metrics, threshold)
    found = per_user_of(results)
    assert_same({key: value for key, value in found.items() if key[0] not in reference.POOLED_ERRORS}, per_user)
    assert_same(summary_of(results), summary)


def test_every_metric_and_option_is_checked_against_the_reference():
    checked = [reference.split(metric) for metric in (*EVERY_METRIC, *JUDGMENTS, *MIXES, *GROUPED, *OF_ALL_USERS)]
    built_in = {name: definition for name, definition in DEFINITIONS.items() if definition.is_built_in}
    built_in = {name: one for name, one in built_in.items() if TABLES[one.table].needs != ("log",)}  # test_rankers.py
    del built_in["ips_dcg"]  # test_policies.py
    assert {name for name, _, _ in checked} == set(built_in)
    assert {(name, option) for name, options, _ in checked for option in options} == {
        (name, option) for name, definition in built_in.items() for option in definition.defaults
    }


@settings(max_examples=settings().max_examples // 2)
@given(SEEDS, ORDERINGS, st.sampled_from([None, 3]))
def test_every_metric_in_one_job(seed, by, threshold):
    world = random_world(seed, by)
    assert_as_reference(evaluate(EVERY_METRIC, threshold=threshold, **frames(world)), world, EVERY_METRIC, threshold)


@pytest.mark.parametrize("features", ["text", "vectors", "many tags"])
def test_similarity_on_each_kind_of_features(features):
    world = random_world(1, features=features, users=40)
    del world["items"][8]
    assert_as_reference(evaluate(SIMILARITY, **frames(world)), world, SIMILARITY, None)


def test_without_items_the_catalogue_is_train_and_truth():
    world, metrics = random_world(2, features=None, users=40), ["auc", "mpr", "mpr@3", *EXPOSURE, *POPULARITY]
    assert_as_reference(evaluate(metrics, threshold=4, **frames(world)), world, metrics, 4)


def test_a_threshold_of_zero_makes_ndcg_null_for_users_with_nothing_to_gain():
    world, metrics = random_world(3, users=200), ["ndcg@3", "ndcg(gain=binary)@3", "recall"]
    assert_as_reference(evaluate(metrics, threshold=0, **frames(world)), world, metrics, 0)


@pytest.mark.parametrize("memory", ["1GB", "30kB"])
def test_one_model_with_ranks_from_zero_beside_one_with_scores(memory):
    world, ranked = random_world(6, "score"), random_world(6, "rank")
    inputs = frames(world)
    for name in ("recommendations", "previous"):
        rows = {"a": world[name], "b": ranked[name]}
        rows = {model: [row for row in own if row["model"] == model] for model, own in rows.items()}
        world[name] = rows["a"] + rows["b"]
        inputs[name] = {
            model: frame.drop("model").with_columns(pl.col("^rank$") - 1) for model, frame in frames(rows).items()
        }
    assert_as_reference(evaluate(EVERY_METRIC, cluster={"memory": memory}, **inputs), world, EVERY_METRIC, None)


def test_every_metric_within_segments():
    world = random_world(4, users=30)
    users = pl.DataFrame({"user_id": range(24), "country": ["DE", "FR"] * 12})
    results = evaluate(EVERY_METRIC, users=users, segments=["country"], cluster={"memory": "80kB"}, **frames(world))
    for segment, among in {"DE": range(0, 24, 2), "FR": range(1, 24, 2), "(not in users)": range(24, 30)}.items():
        assert_same(summary_of(results, f"country={segment}"), reference.expected(world, EVERY_METRIC, None, among)[0])


@pytest.mark.parametrize("features", ["tags", None])
def test_each_fold_stands_on_its_own_rows(features):
    worlds = {fold: random_world(seed, features=features) for seed, fold in enumerate("xy")}
    worlds["y"]["train"].append({"user_id": 99, "item_id": 99})
    metrics = [metric for metric in EVERY_METRIC if features or metric not in SIMILARITY]
    inputs = {
        name: pl.concat(frames(world)[name].with_columns(fold=pl.lit(fold)) for fold, world in worlds.items())
        for name in worlds["x"]
    }
    if features:
        worlds["y"]["items"], inputs["items"] = worlds["x"]["items"], frames(worlds["x"])["items"]
    results = evaluate(metrics, **inputs)
    x, y = (reference.expected(world, metrics)[0] for world in worlds.values())
    assert_same(summary_of(results, "fold=x"), x)
    assert_same(summary_of(results, "fold=y"), y)
    assert_same(summary_of(results), {key: (x[key] + y[key]) / 2 for key in x})


@pytest.mark.parametrize(
    ("by", "key", "memory"), [("rank", "list_id", "1GB"), ("score", "date", "1GB"), ("score", "list_id", "60kB")]
)
def test_a_log_scores_each_list_on_its_own_rows_and_averages_by_user(by, key, memory):
    rng, world = random.Random(5), random_world(5)
    world = {"train": world["train"], "items": world["items"], "log": []}
    for user in range(30):
        for model in rng.choice(["a", "b", "ab"]):
            for day in range(1, rng.randint(2, 4)):
                rows = random_list(rng, by, model=model, user_id=user, **{key: f"2026-01-0{day}"})
                world["log"] += [{**row, "rating": rng.choice([0, 0, 1, 3, 4])} for row in rows]
    metrics = [*ACCURACY, *SIMILARITY, *POPULARITY]
    results = evaluate([*metrics, *EXPOSURE], threshold=3, cluster={"memory": memory}, **frames(world))

    facts, per_user, summary = reference.InputProfile(world), {}, {}
    for (model, user), rows in reference.grouped(world["log"], "model", "user_id").items():
        lists = [(own, reference.relevant_of(own, 3)) for own in reference.grouped(rows, key).values()]
        for metric in metrics:
            values = [reference.of_list(metric, own, relevant, user, [], facts) for own, relevant in lists]
            per_user[metric, model, user] = reference.mean(values)
            if metric.startswith("mpr"):
                weights = [
                    sum(one.values()) * (value is not None) for (_, one), value in zip(lists, values, strict=True)
                ]
                weighted = sum(value * weight for value, weight in zip(values, weights, strict=True) if weight)
                per_user[metric, model, user] = reference.ratio(weighted, sum(weights))
    assert_same(per_user_of(results), per_user)

    lists = reference.grouped(world["log"], "model", "user_id", key)
    for model in "ab":
        for metric in metrics:
            summary[metric, model] = reference.mean(per_user[at] for at in per_user if at[:2] == (metric, model))
        served = [reference.flat(reference.ties_of(rows)) for at, rows in lists.items() if at[0] == model]
        for metric in EXPOSURE:
            name, _, k = reference.split(metric)
            summary[metric, model] = getattr(reference.Spread(served, k, facts), name)()
    found = summary_of(results)
    assert all(0 < found["mpr", model] < 1 for model in "ab")
    assert_same(*({at: value for at, value in one.items() if "mpr" not in at[0]} for one in (found, summary)))
    without_relevant = sum(not reference.relevant_of(rows, 3) for rows in lists.values())
    assert audit_of(results)["lists_without_relevant"] == without_relevant
