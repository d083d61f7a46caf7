"""The rules for missing lists, ties, ranks, repeats and missing predictions, and their counts in the audit."""

import datetime

import polars as pl
import pytest
from metrics.worlds import (
    EVERY_METRIC,
    TODAY,
    audit_of,
    evaluate,
    frames,
    lists_of,
    random_world,
    summary_of,
    table,
    truth_of,
    values_of,
)

import evaljob
from evaljob import InputError, Predictions


def test_users_with_a_relevant_item_are_evaluated_and_errors_use_all_rows():
    truth = truth_of({"a": 4, "b": 1}, {"a": 3}, {"a": 5})
    predictions = truth.select("user_id", "item_id", prediction=3.0)
    results = evaluate(
        ["recall@1", "mae"],
        truth=truth,
        threshold=4,
        recommendations={"m": lists_of("a", "a", "", "a")},
        predictions={"m": predictions},
    )
    assert results.summary.select("metric", "value", "n").rows() == [
        ("recall@1", 0.5, 2),
        ("mae", pytest.approx(1.25), 3),
    ]
    assert audit_of(results) == {"users_without_relevant": 1, "users_without_list": 1, "users_not_in_truth": 1}


def test_graded_ratings_without_a_threshold_draw_a_warning():
    results = evaluate(["recall"], truth=truth_of({"a": 5, "b": 1, "c": 0, "d": -1}), recommendations=lists_of("acd"))
    assert values_of(results) == {"recall": 0.5}
    assert results.audit.select("rule", "count", "level").rows() == [("graded_without_threshold", 2, "warning")]


def test_undefined_values_are_null_and_counted():
    predictions = table("user_id item_id actual prediction", (0, 1, 3, 1.0), (0, 2, 3, 2.0), (1, 1, 3, 1.0))
    results = evaluate(["kendall", "spearman", "tau_ap_b", "r2"], predictions=predictions)
    assert results.summary["value"].to_list() == [None] * 4
    assert results.per_user["kendall"].to_list() == [None] * 2
    assert audit_of(results) == {"undefined_values": 6}


def test_every_metric_copes_when_no_evaluated_user_has_a_list():
    inputs = frames(random_world(0))
    inputs["recommendations"] = inputs["recommendations"].filter(user_id=0)
    inputs["truth"] = inputs["truth"].with_columns(rating=pl.when(user_id=3).then(9.0).otherwise("rating"))
    found = summary_of(evaluate(EVERY_METRIC, threshold=9, **inputs))
    assert [found[metric, "a"] for metric in ("map", "auc", "ils", "temporal_novelty")] == [0, 0.5, None, None]


@pytest.mark.parametrize(
    ("ties", "mrr", "rule"), [("expected", 0.75, "tied_scores"), ("trec", 1, "tied_scores_as_trec")]
)
def test_tied_lists_are_counted(ties, mrr, rule):
    lists = lists_of([(10, 1.0), (9, 1.0)], by="score")
    results = evaluate(["mrr"], truth=truth_of([9]), recommendations=lists, ties=ties)
    assert values_of(results) == {"mrr": mrr}
    assert audit_of(results) == {rule: 1}


@pytest.mark.parametrize(
    ("high", "low", "dtype"),
    [
        (1 + 2.0**-52, 1.0, pl.Float64),
        (5e-324, -0.0, pl.Float64),
        (float("inf"), 1.7e308, pl.Float64),
        (-1.7e308, float("-inf"), pl.Float64),
        (2**53, 2**53 - 1, pl.Int64),
        (2**63, 1, pl.UInt64),
    ],
)
def test_scores_keep_their_full_precision(high, low, dtype):
    lists = pl.DataFrame({"user_id": 0, "item_id": ["z", "a"], "score": pl.Series([low, high], dtype=dtype)})
    assert values_of(evaluate(["mrr"], truth=truth_of("a"), recommendations=lists)) == {"mrr": 1}


def test_gaps_in_ranks_stay_gaps():
    results = evaluate(["mrr", "precision"], truth=truth_of("a"), recommendations=lists_of([("x", 2), ("a", 5)]))
    assert values_of(results) == {"mrr": 0.2, "precision": 0.2}
    assert audit_of(results) == {"rank_gaps": 1}


def test_ranks_from_zero_shift_the_whole_model_and_no_other():
    lists = {"one": lists_of("a", "a"), "zero": lists_of([("a", 0)], [("a", 127)])}
    lists = {model: frame.cast({"rank": pl.Int8}) for model, frame in lists.items()}
    results = evaluate(["mrr"], truth=truth_of("a", "a"), recommendations=lists)
    assert results.per_user.sort("model", "user_id")["mrr"].to_list() == [1, 1, 1, 1 / 128]
    assert results.audit.filter(rule="ranks_from_zero")["model"].to_list() == ["zero"]


def test_rank_wins_over_score():
    lists = lists_of("xa").with_columns(score=pl.Series([0.1, 0.9]))
    assert values_of(evaluate(["mrr"], truth=truth_of("a"), recommendations=lists)) == {"mrr": 0.5}


@pytest.mark.parametrize(("by", "values", "mrr"), [("rank", [1, 2, 3, 4], 1 / 3), ("score", [4, 3, 2, 1], 1 / 2)])
def test_a_repeated_item_wastes_its_rank_but_closes_up_by_score(by, values, mrr):
    results = evaluate(
        ["mrr", "recall"], truth=truth_of("a"), recommendations=lists_of(zip("xxaa", values, strict=True), by=by)
    )
    assert values_of(results) == {"mrr": mrr, "recall": 1}
    assert audit_of(results) == {"repeated_items": 2}


@pytest.mark.parametrize(("columns", "mae"), [(["rating", "timestamp"], 3), (["rating"], 5)])
def test_a_repeated_rating_is_the_latest_else_the_highest(columns, mae):
    truth = table("user_id item_id rating timestamp", (0, "a", 2, 10), (0, "a", 5, 9), (0, "a", 3, 10))
    predictions = table("user_id item_id prediction", (0, "a", 0.0))
    results = evaluate(["mae"], truth=truth.select("user_id", "item_id", *columns), predictions=predictions)
    assert values_of(results) == {"mae": mae}
    assert audit_of(results) == {"repeated_truth": 2}


def test_only_lists_from_before_the_evaluated_ones_are_earlier():
    days = [TODAY - datetime.timedelta(ago) for ago in (3, 2, 1, 0)]
    previous = pl.concat(lists_of(item).with_columns(date=day) for item, day in zip("abcd", days, strict=True))
    inputs = {"truth": truth_of("a", "a"), "previous": {"m": previous}}
    metrics, lists = ["temporal_diversity@4", "temporal_novelty@4"], lists_of("abcd", "a")
    undated = evaluate(metrics, recommendations={"m": lists}, **inputs)
    dated = evaluate(metrics, recommendations={"m": lists.with_columns(date=days[2])}, **inputs)
    assert list(values_of(undated).values()) == [0.75, 0.25]
    assert list(values_of(dated).values()) == [0.75, 0.5]
    assert audit_of(dated)["no_earlier_list"] == 1


def test_items_outside_the_catalogue_keep_their_positions_but_add_no_coverage():
    items = pl.DataFrame({"item_id": list("ab")})
    results = evaluate(["coverage", "mrr", "auc"], truth=truth_of("a"), recommendations=lists_of("xya"), items=items)
    assert values_of(results) == {"coverage": 0.5, "mrr": 1 / 3, "auc": pytest.approx(1 / 3)}
    assert audit_of(results) == {"items_outside_catalogue": 2}


RATED = truth_of({"a": 1, "b": 2}, {"a": 5})
PREDICTED = {
    "full": table("user_id item_id prediction", (0, "a", 2.0), (0, "b", 2.0), (1, "a", 2.0), (1, "z", 2.0)),
    "part": table("user_id item_id prediction", (0, "a", 4.0)),
}


def test_missing_predictions_are_refused_by_default():
    with pytest.raises(InputError, match=r"'part' has no 'prediction' for at least 2 rows.*missing"):
        evaluate(["mae"], truth=RATED, predictions=PREDICTED)


@pytest.mark.parametrize(
    ("missing", "mae", "rule"),
    [("common", [1, 3], "dropped"), (3, [4 / 3, 2], "filled"), (0, [4 / 3, 10 / 3], "filled")],
)
def test_missing_predictions_are_dropped_for_all_models_or_filled(missing, mae, rule):
    results = evaluate(["mae"], truth=RATED, predictions=Predictions(PREDICTED, missing=missing))
    assert results.summary.sort("model")["value"].to_list() == pytest.approx(mae)
    assert audit_of(results) == {f"missing_predictions_{rule}": 2, "predictions_not_in_truth": 1}


def test_a_repeated_prediction_is_refused():
    with pytest.raises(InputError, match="several values"):
        evaluate(["mae"], truth=RATED, predictions=pl.concat(PREDICTED.values()))


def test_row_ids_pair_models_in_any_order_and_must_agree_on_actual():
    rows = table("row_id actual prediction", (1, 10.0, 11.0), (2, 20.0, 23.0), (3, 30.0, 35.0))
    results = evaluate(["mae"], predictions={"a": rows, "b": rows.reverse()})
    assert results.pairwise.select("difference", "ties").rows() == [(0, 3)]
    with pytest.raises(InputError, match="another 'actual'"):
        evaluate(["mae"], predictions={"a": rows, "b": rows.with_columns(pl.col("row_id").reverse())})
    with pytest.raises(InputError, match="several values"):
        evaluate(["mae"], predictions=rows.with_columns(row_id=1))


def test_rmsle_refuses_values_without_a_logarithm():
    with pytest.raises(InputError, match=r"rmsle.*undefined"):
        evaluate(["rmsle"], predictions=table("actual prediction", (1.0, -2.0), (1.0, 1.0)))


def test_in_a_log_list_id_wins_over_date_and_users_count_for_their_own_models():
    log = table(
        "model user_id list_id item_id rank rating",
        ("a", 0, 1, "x", 1, 1),
        ("a", 0, 2, "x", 1, 0),
        ("a", 0, 3, "x", 1, 0),
        ("a", 0, 4, "y", 1, 0),
        ("a", 1, 1, "x", 1, 1),
        ("b", 2, 1, "x", 1, 0),
    ).with_columns(date=TODAY)
    results = evaluate(["hit_rate"], log=log)
    assert results.summary.select("model", "value", "n").rows() == [("a", 0.625, 2), ("b", 0, 1)]
    assert audit_of(results) == {"lists_without_relevant": 4}
    with pytest.raises(InputError, match="list_id"):
        evaluate(["hit_rate"], log=log.drop("list_id"))


def test_mpr_of_a_log_pools_over_the_users_who_found_something_relevant():
    log = table("user_id item_id rank rating", (0, "a", 1, 3), (1, "a", 1, 0), (1, "b", 2, 1), (2, "a", 1, 0))
    results = evaluate(["mpr"], log=pl.concat([log, table("user_id item_id rank rating", (0, "b", 2, 0))]))
    assert results.summary.select("value", "n").rows() == [(0.25, 2)]


def test_the_latest_of_a_pair_is_found_across_seconds_and_milliseconds():
    rows = [(0, 2, 1_700_000_100), (0, 5, 1_700_000_000_000), (0, 4, None), (1, 2, 10**11), (1, 5, 10**11 - 1)]
    rows += [
        (2, 2, 1_700_000_000_000_000_001),
        (2, 5, 1_700_000_000_000_000_000),
        (3, 2, 1_700_000_000),
        (3, 5, 20240131),
    ]
    truth = pl.DataFrame(rows, ["user_id", "rating", "timestamp"], orient="row").with_columns(item_id=1)
    lists = pl.DataFrame({"user_id": range(4), "item_id": 1, "rank": 1})
    assert evaljob.evaluate(evaljob.Truth(truth, repeats="latest"), lists, ["dcg"]).per_user["dcg"].to_list() == [2] * 4
