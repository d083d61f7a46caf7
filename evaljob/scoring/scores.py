"""Scores that were computed elsewhere, lined up by user."""

from typing import NoReturn

import polars as pl

from evaljob.errors import InputError, counted, examples
from evaljob.inputs.sources import VALUE
from evaljob.kernels.indexes import distinct
from evaljob.metrics import Metric
from evaljob.plan.evaluation import Family
from evaljob.scoring.context import Context
from evaljob.scoring.rules import Rule
from evaljob.scoring.segments import segments_of
from evaljob.scoring.user_values import UserValues


def line_up_scores(family: Family, context: Context) -> UserValues:
    parts, spec, counts = _rows_by_training(family, context), context.plan.job.scores, context.audit.inputs["scores"]
    assert spec is not None
    users, scores = distinct([part["user_id"] for part in parts]), pl.exclude("user_id")
    lined_up = []
    for number, ((model, _), part) in enumerate(zip(family.trainings, parts, strict=True)):
        part = part.with_columns(scores.fill_nan(None))
        counts.rows[model] += part.height
        counts.nulls.update({(model, column.name): column.null_count() for column in part})
        if isinstance(spec.missing, float):
            context.audit.fired[Rule.MISSING_SCORES_FILLED, "scores", model] += sum(part.null_count().row(0))
            part = part.with_columns(scores.fill_null(spec.missing))
        rows = part.with_columns(pl.lit(True).alias("IS SERVED"))  # no score's name has capitals
        if not rows["user_id"].equals(users):
            rows = users.to_frame("user_id").join(rows, "user_id", "left", maintain_order="left")
        if rows.height > len(users):
            _refuse_repeats(family, context, number, part["user_id"])
        lined_up.append(rows)

    table = pl.concat(lined_up)
    values = {metric.name: table.select(_terms(metric)) for metric in family.metrics}
    return UserValues(users, values, segments_of(users, context), served=table["IS SERVED"].is_not_null())


def _rows_by_training(family: Family, context: Context) -> list[pl.DataFrame]:
    """Each has user_id, and the scores under their own names."""
    if "training" in context.plan.inputs["scores"].labels:
        names = (name for name in context.plan.inputs["scores"].columns if name.startswith(VALUE))
        scores = [pl.col(name).alias(name.removeprefix(VALUE)) for name in names]
        return [part.frame().select("user_id", *scores) for part in context.read_by_training("scores")]
    wide, [metric] = context.read("scores").frame(), family.metrics
    return [
        (wide if seed is None else wide.filter(seed=seed)).select("user_id", pl.col(VALUE + model).alias(metric.name))
        for model, seed in family.trainings
    ]


def _terms(metric: Metric) -> list[pl.Expr]:
    """A ratio's two columns, null in both if in either. Or else the score, and any covariate."""
    if parts := [term.expression for term in metric.terms.values()]:
        return [pl.when(*(one.is_not_null() for one in parts)).then(part) for part in parts]
    return [pl.col(name) for name in (metric.name, metric.covariate) if name]


def _refuse_repeats(family: Family, context: Context, number: int, users: pl.Series) -> NoReturn:
    repeated = users.filter(users.is_duplicated()).unique().sort()
    unit = f"at least {counted(len(repeated), 'user')}, such as {examples(repeated)}"
    raise InputError(
        f"{context.shard.files('scores', number)}: model {family.trainings[number]} has several rows for "
        f"{unit if context.plan.has_users else 'a fold'}. Give one row for each model, user_id, fold and seed."
    )
