"""The `audit` table: each rule that fired, how often, and what it did."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from evaljob.analysis.rows import Rows
from evaljob.notices import Notice
from evaljob.plan.evaluation import Audit, EvaluationPlan, Measurements
from evaljob.stats.designs import FOR_POOLED, NEED_FOLDS, Design

HOLDOUT_GAP = 0.05
_MANY_SEEN, _TIMES_AS_MANY = 0.02, 10

# Other keys of the shards' counts only serve to work these out.
RULES = {
    "empty_model": ("warning", "The model's files hold no rows for these users: it is scored on empty lists."),
    "graded_without_threshold": (
        "warning",
        "Ratings are graded, yet every rating above 0 counts as relevant. Set `threshold` to say what is good.",
    ),
    "users_without_list": ("warning", "Evaluated users without a list are scored on an empty one."),
    "short_lists": (
        "warning",
        "Most of the model's lists end before the largest cutoff, so it scores low there. Lower k, or list more items.",
    ),
    "repeated_items": ("warning", "An item repeated in a list counts once, at its best place."),
    "missing_predictions_dropped": ("warning", "Rows without a prediction are left out, for all models."),
    "missing_predictions_filled": ("warning", "Rows without a prediction take the value of `missing`."),
    "items_outside_catalogue": (
        "warning",
        "Listed items that the catalogue lacks keep their positions, but add nothing to coverage or gini.",
    ),
    "stray_users": (
        "warning",
        "Users served by several models count in the summary, but not in the tests between those models.",
    ),
    "holdout_differs": (
        "warning",
        "On some metrics, the holdout differs from the mean over folds by more than 5%.",
    ),
    "no_item_in_previous": (
        "warning",
        "No listed item is in any earlier list, so all count as new. Check that both use the same item ids.",
    ),
    "baseline_absent": ("warning", "The baseline is not among the models, so all pairs are tested."),
    "users_missing_a_model": (
        "note",
        "Users who lack some model are left out of its tests, and of those of all models.",
    ),
    "users_without_relevant": ("note", "Users without a relevant item are not evaluated on lists."),
    "users_not_in_truth": ("note", "The lists of users who are not in truth are not evaluated."),
    "lists_without_relevant": ("note", "Lists with nothing relevant score 0."),
    "repeated_truth": (
        "note",
        "A repeated pair counts once, as `repeats` says: by default its highest rating, and its latest for errors.",
    ),
    "tied_scores": ("note", "Lists with equal scores: accuracy is the mean over all their orders."),
    "tied_scores_as_trec": ("note", "Lists with equal scores: those are ordered by item id, descending as text."),
    "ranks_from_zero": ("note", "Ranks start at 0, and are shifted by one."),
    "rank_gaps": ("note", "Lists whose ranks skip positions: the gaps stay empty."),
    "no_earlier_list": ("note", "Users without an earlier list have null temporal metrics."),
    "items_without_features": ("note", "Listed items without features are like no other item."),
    "predictions_not_in_truth": ("note", "Predictions for rows that truth lacks are not evaluated."),
    "missing_scores_filled": ("note", "Null scores take the value of `missing`."),
    "zero_actual": ("note", "Rows whose actual value is 0 are left out of mape."),
    "users_without_attributes": ("note", "Users missing from [users] form the segment (not in users)."),
}


def audit_table(
    plan: EvaluationPlan, measured: Measurements, design: Design, holdout: pl.DataFrame, notices: Iterable[Notice] = ()
) -> pl.DataFrame:
    rows, counts = Rows("audit"), measured.audit + _derived(plan, measured.audit, design, holdout)
    for input, model, rule in list(counts):
        if rule == "short_lists" and counts[input, model, rule] <= counts[input, model, "lists"] / 2:
            del counts[input, model, rule]
    for notice in (*notices, *plan.notices):
        rows.add(**notice._asdict(), count=notice.number)
    for notice in _overlap_with_train(plan, counts):
        rows.add(**notice._asdict(), count=notice.number)
    order = list(RULES)
    for key in sorted(
        (key for key in counts if key[2] in RULES), key=lambda key: (order.index(key[2]), key[0], key[1] or "")
    ):
        level, message = RULES[key[2]]
        rows.add(input=key[0], model=key[1], rule=key[2], count=counts[key], message=message, level=level)

    for family in plan.families:
        for metric in (metric for metric in family.metrics if metric.kind == "mean"):
            number = plan.metrics.index(metric)
            defined = sum(summary.everyone.n for cell, summary in measured.summaries.items() if cell[1:] == (0, number))
            for model, count in zip(family.models, np.ravel(defined), strict=True):
                expected = (
                    counts[family.input, model, "served"]
                    if family.input in ("log", "scores")
                    else counts[family.input, None, "users"]
                )
                if eligible := [
                    one.eligible[metric.name]
                    for key, one in measured.turnouts.items()
                    if not key[1] and metric.name in one.eligible
                ]:
                    expected = sum(eligible)
                if count < expected:
                    message = f"{metric.name} is null for these users: the model's mean and tests leave them out."
                    is_most = bool(count < min(expected, np.max(defined)) / 2)
                    rows.add(
                        input=family.input,
                        model=model,
                        rule="undefined_values",
                        count=expected - count,
                        message=message + " That is most users." * is_most,
                        level="warning" if is_most else "note",
                    )
    asked = [*(plan.job.statistics.pairwise or ()), *(plan.job.statistics.omnibus or ())]
    pooled = [metric.name for metric in plan.metrics if metric.kind == "pooled"]
    if pooled and (unfit := [test for test in asked if test not in FOR_POOLED | NEED_FOLDS]):
        message = f"{', '.join(pooled)}: not a mean over users, so not tested by {', '.join(unfit)}."
        if any(metric.kind == "pooled" and metric.table == "ratings" for metric in plan.metrics):
            message += " Add user_rmse or user_mae for those."
        rows.add(input="statistics", rule="pooled_not_tested", count=len(pooled), message=message, level="note")
    return rows.frame()


def _derived(plan: EvaluationPlan, counts: Audit, design: Design, holdout: pl.DataFrame) -> Audit:
    found: Audit = Counter()
    for input in ("truth", "log") if all(metric.threshold is None for metric in plan.metrics) else ():
        if sum(key[0] == input and key[2].startswith("grade ") for key in counts) > 1:
            found[input, None, "graded_without_threshold"] = counts[input, None, "positive ratings"]
    for input, layout in plan.inputs.items():
        found.update((input, layout.models[model], "ranks_from_zero") for model in layout.ranked_from_zero)
    for family in plan.families:
        input, users = family.input, counts[family.input, None, "users"]
        for model in family.models:
            if input == "recommendations":
                expected = counts[input, None, "evaluated"] * sum(one.model == model for one in family.trainings)
                found[input, model, "users_without_list"] = expected - counts[input, model, "lists"]
                found[input, model, "empty_model"] = expected * (not counts[input, model, "has users of truth"])
        if input in ("log", "scores") and design.kind == "independent":
            found[input, None, "stray_users"] = users - counts[input, None, "users of one model"]
        elif input in ("log", "scores"):
            found[input, None, "users_missing_a_model"] = users - counts[input, None, "users of every model"]
    baseline = plan.job.statistics.baseline
    found["statistics", baseline, "baseline_absent"] = baseline is not None and baseline not in plan.models
    differing = holdout.filter(pl.col("gap").abs() > HOLDOUT_GAP)["model"]
    found.update((plan.families[0].input, model, "holdout_differs") for model in differing)
    return found


def _overlap_with_train(plan: EvaluationPlan, counts: Audit) -> Iterator[Notice]:
    for input in ("truth", "predictions", "log"):
        if leaked := counts[input, None, "pairs in train"]:
            share = leaked / counts[input, None, "pairs"]
            message = f"{share:.1%} of the pairs of user and item are in [train] too."
            advice = " Unless users mostly repeat themselves, the models have seen the answers: check the split."
            is_most = share > 0.5
            yield Notice(input, "truth_in_train", message + advice * is_most, "warning" if is_most else "note", leaked)
    for family in plan.families:
        seen = {
            model: counts[family.input, model, "seen items"] / listed
            for model in family.models
            if (listed := counts[family.input, model, "top items"])
        }
        fewest = min(seen, key=seen.__getitem__, default="")
        for model, share in seen.items():
            if share >= _MANY_SEEN and share > _TIMES_AS_MANY * seen[fewest]:
                message = (
                    f"{share:.1%} of its listed items are in the user's train rows, against {seen[fewest]:.1%} for "
                    f"{fewest}. A model that keeps seen items is not on an equal footing with one that drops them."
                )
                number = counts[family.input, model, "seen items"]
                yield Notice(family.input, "seen_items_differ", message, "warning", number, model)
