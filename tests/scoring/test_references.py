"""Reference models against lists that were made by hand."""

import datetime
import random
from collections import Counter

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from metrics.worlds import evaluate, lists_of, per_user_of, summary_of, truth_of
from same import assert_same
from scipy import stats

import evaljob
from evaljob import Input

START = datetime.datetime(2026, 3, 1)
METRICS = ["ndcg@4", "recall@2", "map", "novelty@4", "coverage@4", "auc"]


def random_rows(rng, users, most):
    return [
        {
            "user_id": user,
            "item_id": rng.choice([*range(1, 13), 1, 2, 100]),
            "timestamp": START + datetime.timedelta(hours=rng.randrange(0, 240, 12)),
        }
        for user in users
        for _ in range(rng.randint(1, most))
    ]


def by_popularity(rows):
    users = Counter(item for _, item in {(row["user_id"], row["item_id"]) for row in rows})
    return sorted(users, key=lambda item: (-users[item], item))


def by_hand(train, name, user):
    if name == "popular":
        return by_popularity(train)
    if name == "repeat":
        latest = {
            row["item_id"]: row["timestamp"]
            for row in sorted(train, key=lambda row: row["timestamp"])
            if row["user_id"] == user
        }
        return sorted(sorted(latest), key=latest.get, reverse=True)
    last = max(row["timestamp"] for row in train).date()
    return by_popularity([row for row in train if (last - row["timestamp"].date()).days < 3])


@settings(max_examples=settings().max_examples // 2)
@given(
    st.integers(0, 2**32),
    st.booleans(),
    st.booleans(),
    st.sampled_from(["1GB", "20kB"]),
    st.sampled_from([pl.Int64, pl.String]),
)
def test_references_are_the_lists_that_their_definitions_give(seed, excludes, filters, memory, dtype):
    rng, names = random.Random(seed), ["popular", "repeat", "trending(days=3)"]
    train, truth = random_rows(rng, range(2, 20), 9), random_rows(rng, range(16), 4)
    seen = {(row["user_id"], row["item_id"]) for row in train if excludes}
    schema = {"user_id": pl.Int64, "items": pl.List(pl.Int64)}

    def lists(name):
        def kept(user):
            return [
                item for item in by_hand(train, name, user) if (user, item) not in seen and (item != 2 or not filters)
            ][:4]

        return pl.DataFrame([(user, kept(user)) for user in range(16)], schema, orient="row")

    inputs = {
        "train": pl.DataFrame(train).cast({"item_id": dtype}).sample(fraction=1, shuffle=True, seed=0),
        "truth": pl.DataFrame(truth).cast({"item_id": dtype}),
        "items": Input(pl.DataFrame({"item_id": [*range(1, 13), 100]}), where="item_id <> 2" if filters else None),
        "exclude": ["seen"] * excludes,
    }
    found = evaluate(METRICS, references=names, cluster={"memory": memory}, **inputs)
    expected = evaluate(METRICS, recommendations={name: lists(name) for name in names}, **inputs)
    assert_same(per_user_of(found), per_user_of(expected))
    assert_same(summary_of(found), summary_of(expected))


def random_hits(train, truth, name="random", **settings):
    results = evaluate(["hit_rate@1", "precision@3"], train=train, truth=truth, references=[name], **settings)
    return results.per_user.with_columns(pl.col("user_id").cast(pl.Int64)).sort("user_id").drop("model")


@pytest.mark.parametrize("items", [5, 70, 1000])
def test_random_is_uniform_over_unseen_items_and_follows_from_ids_and_seed(items):
    users = pl.int_range(20_000, eager=True)
    train = pl.DataFrame({"user_id": users, "item_id": users % items})
    truth = train.with_columns((pl.col("item_id") + 1) % items)
    hits = random_hits(train, truth, exclude=["seen"])
    assert stats.binomtest(int(hits["hit_rate@1"].sum()), len(users), 1 / (items - 1)).pvalue > 0.001
    assert stats.binomtest(round(3 * hits["precision@3"].sum()), len(users), 3 / (items - 1)).pvalue > 0.001
    assert hits.equals(
        random_hits(train.reverse().cast(pl.String), truth.cast(pl.String), exclude=["seen"], cluster={"memory": "2MB"})
    )
    assert not hits.equals(random_hits(train, truth, "random(seed=1)", exclude=["seen"]))


def test_random_lists_are_full_and_repeat_no_item():
    inputs = {"train": truth_of("abcde"), "truth": truth_of(*["abcde"] * 200), "references": ["random"]}
    assert evaluate(["recall@5"], **inputs).per_user["recall@5"].unique().to_list() == [1]


def test_with_a_baseline_each_model_is_also_tested_against_each_reference():
    lists = {"new": lists_of(*["b"] * 30), "old": lists_of(*["c"] * 30)}
    inputs = {"train": truth_of(*["a"] * 30), "truth": truth_of(*["b"] * 30), "statistics": {"baseline": "old"}}
    results = evaluate(["mrr@1"], recommendations=lists, references=["popular"], **inputs)
    assert results.pairwise.filter("is_primary").select("model_a", "model_b", "verdict").sort(pl.all()).rows() == [
        ("new", "old", "better"),
        ("new", "popular", "better"),
        ("popular", "old", "inconclusive"),
    ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"references": ["populr"]}, "Did you mean 'popular'"),
        ({"references": ["popular(days=3)"]}, "Unknown option of popular"),
        ({"references": ["trending"]}, "timestamp"),
        ({"references": ["popular"], "train": None}, r"\[train\]"),
        ({"references": ["popular"], "metrics": ["mrr"]}, "cutoff"),
        ({"references": ["popular"], "recommendations": {"popular": lists_of("a")}}, "'popular' is both"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(evaljob.InputError, match=message):
        evaluate(**{"metrics": ["mrr@2"], "truth": truth_of("a"), "train": truth_of("ab"), **settings})


def test_a_reference_is_no_rival_on_a_metric_without_a_cutoff():
    inputs = {"train": truth_of(*["a"] * 40, "b"), "truth": truth_of(*["b"] * 40), "references": ["popular"]}
    gates = [{"metric": metric, "model": "model", "better_than": "popular"} for metric in ("recall", "recall@1")]
    results = evaluate(["recall", "recall@1"], recommendations=lists_of(*["bcdef"] * 40), gates=gates, **inputs)
    assert results.gates["passed"].to_list() == [False, True]
    assert "reference_cut_short" in results.audit.filter(level="warning")["rule"]


@pytest.mark.parametrize(("truth", "rules"), [("b", ["nothing_to_repeat"]), ("abc", ["truth_in_train"])])
def test_repeat_is_not_blamed_for_its_seen_items(truth, rules):
    inputs = {"train": truth_of("a").with_columns(timestamp=1), "truth": truth_of(truth), "references": ["repeat"]}
    assert evaluate(["mrr@1"], recommendations=lists_of("b"), **inputs).audit["rule"].to_list() == rules
