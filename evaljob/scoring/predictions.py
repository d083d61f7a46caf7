"""Scoring predicted ratings, with all models on the same rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NoReturn

import polars as pl

from evaljob.errors import InputError, counted, examples
from evaljob.kernels import concordance
from evaljob.kernels.groups import Groups
from evaljob.kernels.indexes import index_in, sums_by, take
from evaljob.kernels.repeats import later_rows, without_repeats
from evaljob.plan.evaluation import Family
from evaljob.scoring.accuracy import joined
from evaljob.scoring.context import Context
from evaljob.scoring.formulas import MetricTable, evaluate, finite
from evaljob.scoring.further import further_columns
from evaljob.scoring.interactions import Interactions
from evaljob.scoring.rules import Rule
from evaljob.scoring.segments import segments_of
from evaljob.scoring.user_values import UserValues
from evaljob.stats.residuals import Residuals


def score_predictions(family: Family, context: Context) -> UserValues:
    plan, parts = context.plan, context.read_by_training("predictions")
    has_truth = "truth" in plan.inputs
    truth = context.truth("latest") if has_truth else context.kept_of("predictions", _own_truth(parts))
    context.audit_leakage("truth" if has_truth else "predictions", truth.groups, truth.user_of_group)
    predictions = list(_in_order_of(truth, parts, context))
    groups, predictions, covered = _without_missing(truth, predictions, context)

    users, actual = take(truth.users, groups.keys["owner"]), groups.column("rating").alias("actual")
    if any(metric.name == "mape" for metric in family.metrics):
        context.audit.fired[Rule.ZERO_ACTUAL, "truth", None] += int((actual == 0).sum())
    lists = pl.DataFrame({"rated": groups.keys["length"]})
    list_index = groups.with_keys(list_index=pl.int_range(len(users), eager=True)).column("list_index")
    ordering = concordance.Concordance(groups) if plan.columns & concordance.COLUMNS else None
    values, residuals, centred = [], [], pl.col("actual") - plan.typical_rating
    further = further_columns(family.metrics, groups)
    for prediction in predictions:
        rows = pl.DataFrame([actual, prediction])
        rows = (ordering.columns(rows) if ordering else rows).hstack([list_index, *further])
        values.append(
            evaluate(family.metrics, MetricTable(rows.lazy().with_columns_seq(centred_actual=centred), lists))
        )
        residuals += [Residuals.of(actual.to_numpy(), prediction.to_numpy())] if len(users) else []
    segments, digest = segments_of(users, context), truth.digest() if plan.folds else 0
    return UserValues(users, joined(values), segments, covered=covered, residuals=residuals, digest=digest)


def _have_same_rows(first: Groups, second: Groups) -> bool:
    if "item_id" in first and not first.column("item_id").equals(second.column("item_id")):
        return False
    return all(first.keys[name].equals(second.keys[name]) for name in ("user_id", "length"))


def _own_truth(parts: list[Groups]) -> Interactions:
    """Every row that some model predicts, with its `actual`."""
    groups = Groups.concat([one for at, one in enumerate(parts) if not at or not _have_same_rows(one, parts[at - 1])])
    truth = Interactions.of(replace(groups, source=groups.source.rename({"actual": "rating"})))
    return replace(truth, groups=without_repeats(truth.groups) if "item_id" in groups else truth.groups.first_rows())


def _in_order_of(truth: Interactions, parts: list[Groups], context: Context) -> Iterator[pl.Series]:
    """Each training's prediction for each row of truth, or null."""
    models, rows = context.plan.inputs["predictions"].models, None
    wanted = truth.groups.with_keys(user_id=truth.user_of_group)
    for training, part in enumerate(parts):
        if not training or not _have_same_rows(part, parts[training - 1]):
            rows = None if _have_same_rows(part, wanted) else _rows_for(truth, part, training, context)
        columns = {one.name: one if rows is None else take(one, rows) for one in part.rows if one.name != "item_id"}
        matched = part.height if rows is None else rows.count()
        context.audit.inputs["predictions"].matched[models[training]] += matched
        context.audit.fired[Rule.PREDICTIONS_NOT_IN_TRUTH, "predictions", models[training]] += part.height - matched
        if "truth" not in context.plan.inputs and (differs := columns["actual"] != wanted.column("rating")).any():
            fix = "Models are compared on the same rows, so the ids must mean the same in every file."
            shown = truth.frame("item_id").filter(differs)
            _refuse(context, training, "has another 'actual' than other models", shown, fix)
        yield finite(columns["prediction"])  # NaN is missing too


def _rows_for(truth: Interactions, part: Groups, training: int, context: Context) -> pl.Series:
    """For each row of truth, the row of `part` that predicts it, or null."""
    own = Interactions.of(Groups(part.keys, part.rows))
    if len(later_rows(own.groups)) if "item_id" in part else len(own.users) < part.height:
        keys = part.frame(*(name for name in ("user_id", "item_id") if name in part))
        repeated = keys.filter(keys.is_duplicated()).unique(maintain_order=True)
        _refuse(context, training, "has several values in column 'prediction'", repeated, "Choose one with `where`.")
    if "item_id" not in part:
        return index_in(part.column("user_id"), truth.user_of_group)
    return truth.sets.rows_in(own.groups, index_in(truth.users, own.user_of_group))


def _without_missing(
    truth: Interactions, predictions: list[pl.Series], context: Context
) -> tuple[Groups, list[pl.Series], pl.Series | None]:
    """The rows to score, their predictions and, if some are filled in, which users have any of the model's own."""
    assert context.plan.job.predictions is not None
    groups, missing = truth.groups, context.plan.job.predictions.missing
    user = groups.with_keys(user=pl.int_range(len(groups), eager=True))
    own = []
    for training, (model, column) in enumerate(
        zip(context.plan.inputs["predictions"].models, predictions, strict=True)
    ):
        if column.has_nulls() and missing == "refuse":
            fix = (
                'In [predictions], set missing = "common" to use the rows that all models predict, '
                "or a number to fill in."
            )
            _refuse(context, training, "has no 'prediction'", truth.frame("item_id").filter(column.is_null()), fix)
        rule = Rule.MISSING_PREDICTIONS_DROPPED if missing == "common" else Rule.MISSING_PREDICTIONS_FILLED
        context.audit.fired[rule, "predictions", model] += column.null_count()
        own.append(groups.keys["length"])
        if column.has_nulls():
            own[-1] = (
                sums_by(column.is_not_null().to_frame(), user.column("user"), len(groups)).to_series().cast(pl.Int64)
            )
        context.audit.inputs["predictions"].lists[model] += int((own[-1] > 0).sum())
    if not any(column.has_nulls() for column in predictions):
        return groups, predictions, None
    if missing != "common":
        return groups, [column.fill_null(float(missing)) for column in predictions], pl.concat(own) > 0
    is_common = pl.select(pl.all_horizontal(column.is_not_null() for column in predictions)).to_series()
    return groups.filter_rows(is_common), [column.filter(is_common) for column in predictions], None


def _refuse(context: Context, training: int, problem: str, keys: pl.DataFrame, fix: str) -> NoReturn:
    model = context.plan.inputs["predictions"].models[training]
    raise InputError(
        f"{context.shard.files('predictions', training)}: model {model!r} {problem} for at least "
        f"{counted(keys.height, 'row')}, such as {examples(keys.head(3).iter_rows(named=True))}. {fix}"
    )
