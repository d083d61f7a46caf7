"""What counts as relevant, what a list is ranked among, and the warnings on unequal or leaking inputs."""

import numpy as np
import polars as pl
import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st
from metrics.worlds import (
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
from sklearn.metrics import roc_auc_score

from evaljob import InputError, Truth

REPEATED = table("user_id item_id rating timestamp", (0, "a", 2, 10), (0, "a", 5, 9), (0, "a", 3, 10), (0, "b", 1, 1))


def warnings_of(results):
    return results.audit.filter(level="warning").select("rule", "model").rows()


@pytest.mark.parametrize(
    ("repeats", "dcg", "mae"), [(None, 5, 1.5), ("max", 5, 2.5), ("latest", 3, 1.5), ("sum", 10, 5)]
)
def test_repeats_are_the_highest_for_lists_and_the_latest_for_errors(repeats, dcg, mae):
    predictions = table("user_id item_id prediction", (0, "a", 0.0), (0, "b", 1.0))
    inputs = {"recommendations": lists_of("a"), "predictions": predictions}
    results = evaluate(["dcg", "mae"], truth=Truth(REPEATED, threshold=1, repeats=repeats), **inputs)
    assert values_of(results) == {"dcg": dcg, "mae": mae}
    assert audit_of(results) == {"repeated_truth": 2}


@pytest.mark.parametrize("name", ["truth", "log"])
def test_a_later_view_does_not_erase_a_purchase(name):
    events = table("user_id item_id rating timestamp rank", (0, "a", 5, 1, 1), (0, "a", 1, 2, 2))
    inputs = {name: events} | ({"recommendations": lists_of("a")} if name == "truth" else {})
    assert values_of(evaluate(["hit_rate@1"], threshold=5, **inputs)) == {"hit_rate@1": 1}


def test_a_sum_without_ratings_counts_rows():
    plays = Truth(REPEATED.select("user_id", "item_id"), repeats="sum", threshold=2)
    assert values_of(evaluate(["dcg", "recall"], truth=plays, recommendations=lists_of("ab"))) == {
        "dcg": 3,
        "recall": 1,
    }


@pytest.mark.slow
@given(st.integers(0, 1000), st.sampled_from(["score", "rank"]), st.sampled_from(["1GB", "30kB"]))
def test_a_metrics_threshold_is_a_job_of_its_own(seed, by, memory):
    inputs = frames(random_world(seed, by))
    del inputs["predictions"], inputs["previous"]
    plain, own = ["ndcg@3", "novelty@3", "coverage@3"], {1: "map(threshold=1)", 5: "mpr(threshold=5)@3"}
    results = evaluate([*plain, *own.values()], threshold=3, cluster={"memory": memory}, **inputs)
    jobs = [evaluate(plain, threshold=3, **inputs), *(evaluate([name], **inputs) for name in own.values())]
    for of in (summary_of, per_user_of):
        assert_same(of(results), {key: value for job in jobs for key, value in of(job).items()})
    renamed = {
        (own[1], model): value for (_, model), value in summary_of(evaluate(["map"], threshold=1, **inputs)).items()
    }
    assert_same(summary_of(jobs[1]), renamed)
    assert audit_of(results).get("users_without_list") == audit_of(jobs[1]).get("users_without_list")


def test_the_trec_deep_learning_convention():
    grades = {"0": {"a": 1, "b": 3, "c": 2}, "1": {"a": 2, "d": 1}, "2": {"a": 1}}
    run = {topic: {"a": 3.0, "b": 2.0, "d": 1.0} for topic in grades}
    expected = pytrec_eval.RelevanceEvaluator(grades, {"map", "ndcg_cut.10"}, relevance_level=2).evaluate(run)
    metrics = ["ndcg@10", "MAP(threshold=2.0)"]
    found = evaluate(metrics, truth=truth_of(*grades.values()), recommendations=lists_of(*["abd"] * 3)).per_user
    assert found["ndcg@10"].to_list() == pytest.approx([topic["ndcg_cut_10"] for topic in expected.values()])
    assert found["map(threshold=2)"].to_list() == pytest.approx([expected["0"]["map"], expected["1"]["map"], None])


def test_only_accuracy_takes_a_threshold():
    with pytest.raises(InputError, match="option of novelty"):
        evaluate(["novelty(threshold=2)"], truth=truth_of("a"), recommendations=lists_of("a"))


@pytest.mark.parametrize("by", ["rank", "score"])
def test_auc_of_a_log_is_within_each_list(by):
    random = np.random.default_rng(0)
    place = np.arange(600)
    values = 1 + 3 * (place % 6) if by == "rank" else random.integers(0, 3, 600)
    columns = {
        "user_id": place // 18,
        "list_id": place // 6,
        "item_id": place,
        "rating": random.integers(0, 4, 600) // 3,
    }
    log = pl.DataFrame(columns | {by: values})
    aucs = [
        (rows["user_id"][0], roc_auc_score(rows["rating"], rows[by] * (-1 if by == "rank" else 1)))
        for rows in log.partition_by("list_id")
        if rows["rating"].n_unique() == 2
    ]
    expected = table("user_id auc", *aucs).group_by("user_id").mean()["auc"].mean()
    assert values_of(evaluate(["auc"], log=log)) == {"auc": pytest.approx(expected)}


def test_a_click_on_the_last_row_is_the_worst_auc_and_mpr():
    log = pl.select(user_id=0, item_id=pl.int_range(10), score=-pl.int_range(10), rating=pl.int_range(10) // 9)
    alone = log.tail(1).with_columns(user_id=pl.lit(1, pl.Int32))
    found = evaluate(["auc", "mpr", "auc@5"], log=pl.concat([log, alone]), items=pl.select(item_id=pl.int_range(5000)))
    assert values_of(found) == {"auc": 0, "mpr": 1, "auc@5": pytest.approx(2 / 9)}


@pytest.mark.parametrize("items", ["a", "abwxyz"])
def test_auc_ranks_among_all_known_items_whatever_the_catalogue_holds(items):
    inputs = {"truth": truth_of("a", "b"), "recommendations": lists_of("xa", "y"), "train": truth_of("z", "w")}
    found = evaluate(["auc"], items=pl.DataFrame({"item_id": list(items)}), **inputs).per_user
    assert found["auc"].to_list() == pytest.approx([4 / 5, 2 / 5])


@pytest.mark.parametrize(("train", "level"), [(("ab", "c"), "warning"), (("ax", "y"), "note")])
@pytest.mark.parametrize("metric", ["mrr", "mae"])
def test_a_given_train_is_audited_for_leaks(train, level, metric):
    truth = truth_of("ab", "c")
    inputs = {"recommendations": lists_of("a", "a"), "predictions": truth.rename({"rating": "prediction"})}
    audit = evaluate([metric], truth=truth, train=truth_of(*train), **inputs).audit
    assert audit.filter(rule="truth_in_train").select("level", "count").rows() == [
        (level, 3 if level == "warning" else 1)
    ]


@pytest.mark.parametrize(("other", "expected"), [("ax", [("seen_items_differ", "keeps")]), ("as", [])])
def test_models_that_treat_seen_items_differently_draw_a_warning(other, expected):
    lists = {"keeps": lists_of("sa"), "other": lists_of(other)}
    assert warnings_of(evaluate(["mrr@2"], truth=truth_of("a"), train=truth_of("s"), recommendations=lists)) == expected


def test_lists_that_are_mostly_shorter_than_the_cutoff_draw_a_warning():
    lists = {"short": lists_of("a", "a", "abc"), "long": lists_of("a", "abc", "abc")}
    results = evaluate(["recall@1", "recall@3"], truth=truth_of("a", "a", "a"), recommendations=lists)
    assert warnings_of(results) == [("short_lists", "short")]


@pytest.mark.parametrize("name", ["users", "items"])
def test_an_input_that_is_not_read_is_named(name):
    inputs = {"truth": truth_of("a"), "recommendations": lists_of("a")}
    audit = evaluate(["mrr"], **inputs, **{name: truth_of("a")}).audit
    assert audit.select("input", "rule").rows() == [(name, "input_not_read")]


def test_keys_without_effect_are_named():
    truth = truth_of("a")
    settings = {"threshold": 1, "ties": "trec", "statistics": {"seed": 3}}
    audit = evaluate(["mae"], truth=truth, predictions=truth.rename({"rating": "prediction"}), **settings).audit
    assert [message.split()[0] for message in audit["message"]] == ["`threshold`", "`ties`", "`seed`"]


@pytest.mark.parametrize("memory", ["1GB", "4kB"])
def test_seeds_given_as_folds_are_refused_and_work_as_seeds(memory):
    truth, lists = truth_of(*"abcdefgh"), [lists_of(*"abcdxxxx"), lists_of(*"abxxxxxx")]
    seeded = pl.concat(one.with_columns(seed=seed) for seed, one in enumerate(lists))
    copies = pl.concat([truth.with_columns(fold=0), truth.reverse().with_columns(fold=1)])
    with pytest.raises(InputError, match=r"have the same truth.*`seed` column"):
        evaluate(["mrr"], truth=copies, recommendations=seeded.rename({"seed": "fold"}), cluster={"memory": memory})
    assert values_of(evaluate(["mrr"], truth=truth, recommendations=seeded)) == {"mrr": 0.375}


def test_the_recipes_that_reproduce_trec_eval():
    grades, scores = {"0": {"a": 1}, "1": {"a": 0}}, {"a": 1 + 1e-12, "b": 1.0}
    expected = pytrec_eval.RelevanceEvaluator(grades, {"map"}).evaluate(dict.fromkeys(grades, scores))
    lists = lists_of(scores.items(), scores.items(), by="score").cast({"score": pl.Float32})
    summary = evaluate(["map"], truth=truth_of(*grades.values()), recommendations=lists, ties="trec").summary
    assert (
        (summary["value"] * summary["n"] / 2).item() == np.mean([topic["map"] for topic in expected.values()]) == 0.25
    )
