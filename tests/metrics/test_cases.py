"""Small cases with known answers, each a kind of fault seen in evaluators."""

import itertools
import math

import polars as pl
import pytest
from metrics.worlds import audit_of, evaluate, lists_of, table, truth_of, values_of

from evaljob import InputError
from evaljob.metrics import parse


def tied(items):
    return lists_of([(item, 0.5) for item in items], by="score")


KNOWN = {
    "repeated truth rows add no hits": (
        table("user_id item_id", (0, "a"), (0, "a")),
        lists_of("axyz"),
        {"precision@4": 0.25, "recall@4": 1},
    ),
    "ids match across types": (
        table("user_id item_id", (7, 3)),
        table("user_id item_id rank", ("7", "3", 1)),
        {"hit_rate@1": 1},
    ),
    "both variants of map": (truth_of("abcd"), lists_of("ab"), {"map@2": 0.5, "map(norm=min)@2": 1}),
    "grades count": (
        truth_of({"a": 3, "b": 1}),
        lists_of("ba"),
        {"ndcg@2": 0.7967, "ndcg(gain=exponential)@2": 0.7098},
    ),
    "ndcg stays within 1": (truth_of("abc"), lists_of("abc"), {"ndcg@2": 1}),
    "a tie with a smaller id": (truth_of("m"), tied("mb"), {"hit_rate@1": 0.5}),
    "a tie with a larger id": (truth_of("m"), tied("my"), {"hit_rate@1": 0.5}),
    "expectations are not multiplied": (truth_of("a"), tied("ax"), {"map@2": 0.75}),
    "a constant model": (truth_of("a"), tied("abcdefghij"), {"hit_rate@1": 0.1, "mrr@10": 0.292897}),
    "short lists": (truth_of("abcd"), lists_of("xab"), {"precision@5": 0.4, "map@5": 0.291667, "ndcg@5": 0.4415}),
    "entropy is over all lists": (truth_of(*"aaaa"), lists_of(*"abcd"), {"entropy": 2}),
}


@pytest.mark.parametrize("case", KNOWN)
def test_known_answer(case):
    truth, lists, expected = KNOWN[case]
    assert values_of(evaluate(list(expected), truth=truth, recommendations=lists)) == pytest.approx(expected, abs=5e-5)


def test_order_survives_any_order_of_files(tmp_path):
    for rows in itertools.permutations([("y", 3), ("x", 2), ("a", 1)]):
        folder = tmp_path / ("model=" + "".join(item for item, _ in rows))
        folder.mkdir()
        for number, row in enumerate(rows):
            lists_of([row]).write_parquet(folder / f"{number}.parquet")
    assert evaluate(["mrr@3"], truth=truth_of("a"), recommendations=tmp_path).summary["value"].to_list() == [1] * 6


def test_users_without_a_list_stay_in_the_mean():
    results = evaluate(["precision@1"], truth=truth_of("a", "b"), recommendations=lists_of("a"))
    assert results.summary.select("value", "n").rows() == [(0.5, 2)]
    assert audit_of(results) == {"users_without_list": 1}


def test_a_file_without_rows_is_scored_on_empty_lists_with_a_warning(tmp_path):
    lists_of("a").clear().write_parquet(tmp_path / "empty.parquet")
    expected = {"precision@1": 0, "ndcg": 0, "auc": 0.5, "mpr": 0.5, "coverage": 0, "user_coverage@1": 0}
    expected |= dict.fromkeys(["ils", "novelty", "seen", "gini", "entropy", "personalization@1"])
    items = table("item_id features", *zip("abcd", "xxyy", strict=True))
    results = evaluate(
        list(expected),
        truth=truth_of("a"),
        recommendations=tmp_path / "empty.parquet",
        items=items,
        train=truth_of("b"),
    )
    assert values_of(results) == expected
    assert results.audit.filter(rule="empty_model")["level"].to_list() == ["warning"]


def test_gini_counts_items_never_recommended():
    inputs = {"truth": truth_of(*"aaaa"), "recommendations": lists_of(*"aaab")}
    assert values_of(evaluate(["gini"], items=pl.DataFrame({"item_id": list("abcd")}), **inputs)) == {"gini": 0.625}


HALF_ALIKE = {
    "tags": pl.Series([["all", item] for item in "abcd"]),
    "categorical tags": pl.Series([["all", item] for item in "abcd"], dtype=pl.List(pl.Categorical)),
    "text": pl.Series([f"all | {item}|{item}|" for item in "abcd"]),
    "categorical text": pl.Series([f"all|{item}" for item in "abcd"], dtype=pl.Categorical),
    "flags": pl.Series([[1, *(int(at == own) for at in range(4))] for own in range(4)]),
    "booleans": pl.Series([[True, *(at == own for at in range(4))] for own in range(4)]),
    "arrays": pl.Series([[1, *(at == own for at in range(4))] for own in range(4)], strict=False).cast(
        pl.Array(pl.Float32, 5)
    ),
    "huge and tiny vectors": pl.Series(
        [[size, *(size * (at == own) for at in range(4))] for own, size in enumerate([1e200, 1e-200, 1.0, 3.0])]
    ),
}


def similarity(features, metrics=("ils@4", "diversity@4")):
    items = pl.DataFrame({"item_id": list("abcd"), "features": features})
    return evaluate(metrics, truth=truth_of("a"), recommendations=lists_of("abcd"), items=items)


@pytest.mark.parametrize("kind", HALF_ALIKE)
def test_ils_sums_pairs_and_diversity_averages_them(kind):
    assert values_of(similarity(HALF_ALIKE[kind])) == pytest.approx({"ils@4": 3, "diversity@4": 0.5})


@pytest.mark.parametrize("dtype", [pl.String, pl.List(pl.String), pl.List(pl.Float64)])
def test_items_without_features_are_like_no_other(dtype):
    results = similarity(pl.Series([None] * 4, dtype=dtype))
    assert values_of(results) == {"ils@4": 0, "diversity@4": 1}
    assert audit_of(results) == {"items_without_features": 4}


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ([[1.0], [1.0, 2.0], None, None], "different lengths"),
        ([[1.0, math.nan], [1.0, 2.0], None, None], "NaN"),
        ([[1, 7], [2, 7], None, None], "tags or vectors"),
        (["[0.1, 0.2]"] * 4, "saved as text"),
    ],
)
def test_unclear_features_are_refused(features, message):
    with pytest.raises(InputError, match=message):
        similarity(features)


def test_similarity_needs_features():
    with pytest.raises(InputError, match="features"):
        evaluate(["ils"], truth=truth_of("a"), recommendations=lists_of("ab"), items=table("item_id", ("a",)))


@pytest.mark.parametrize(
    ("text", "stored"),
    [
        (" MAP( Norm = MIN ) @ 10", "map(norm=min)@10"),
        ("ndcg(gain=linear)@010", "ndcg@10"),
        ("rbp(p=.80)", "rbp"),
        ("rbp(p=0.50)", "rbp(p=0.5)"),
    ],
)
def test_names_are_stored_in_one_spelling(text, stored):
    assert parse(text).name == stored


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ndgc@10", "ndcg"),
        ("ndcg@0", "at least 1"),
        ("ndcg@ten", "name@k"),
        ("rmse@5", "no cutoff"),
        ("serendipity", "needs a cutoff"),
        ("map(nrom=min)", "norm"),
        ("ndcg(gain=exponentail)", "exponential"),
        ("rbp(p=1)", "between 0 and 1"),
        ("rbp(p=high)", "float"),
        ("rbp(p=0.5,p=0.9)", "twice"),
    ],
)
def test_bad_names_are_refused_with_the_fix(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)


@pytest.mark.parametrize(
    ("metric", "needed"),
    [("ils", "items"), ("novelty", "train"), ("auc", "items"), ("temporal_novelty", "previous"), ("r2", "predictions")],
)
def test_a_metric_without_its_input_names_the_table(metric, needed):
    with pytest.raises(InputError, match=rf"\[{needed}\]"):
        evaluate([metric], truth=truth_of("a"), recommendations=lists_of("a"))
