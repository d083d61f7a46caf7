"""Scores that were computed elsewhere, lined up by user."""

from typing import NoReturn

import polars as pl

from evaljob.errors import InputError, counted, examples
from evaljob.inputs.sources import VALUE
from evaljob.metrics import Metric
from evaljob.scoring.groups import distinct
from evaljob.scoring.segments import Population
from evaljob.scoring.study import Audit, Family, Scored


def line_up_scores(family: Family, population: Population, audit: Audit) -> Scored:
    parts, spec = _rows_by_training(family, population), population.study.job.scores
    assert spec is not None
    users, scores = distinct([part["user_id"] for part in parts]), pl.exclude("user_id")
    lined_up = []
    for number, (training, part) in enumerate(zip(family.trainings, parts, strict=True)):
        part = part.with_columns(scores.fill_nan(None))
        audit["scores", training.model, "rows"] += part.height
        for name, nulls in part.select(scores.null_count()).row(0, named=True).items():
            audit["scores", training.model, f"nulls in {name}"] += nulls
        if isinstance(spec.missing, float):
            audit["scores", training.model, "missing_scores_filled"] += sum(part.null_count().row(0))
            part = part.with_columns(scores.fill_null(spec.missing))
        rows = part.with_columns(pl.lit(True).alias("IS SERVED"))  # no score's name has capitals
        if not rows["user_id"].equals(users):
            rows = users.to_frame("user_id").join(rows, "user_id", "left", maintain_order="left")
        if rows.height > len(users):
            _refuse_repeats(family, population, number, part["user_id"])
        for metric in family.metrics:
            audit["scores", training.model, f"values of {metric.name}"] += part.select(_terms(metric)[0]).count().item()
        lined_up.append(rows)

    table, shape = pl.concat(lined_up), (len(parts), len(users))
    values = {
        metric.name: table.select(terms).to_numpy(writable=True).T.reshape(len(terms), *shape).swapaxes(0, 1)
        for metric in family.metrics
        for terms in [_terms(metric)]
    }
    served = table["IS SERVED"].is_not_null().to_numpy().reshape(shape)
    return Scored(users, values, population.segments(users, audit), served)


def _rows_by_training(family: Family, population: Population) -> list[pl.DataFrame]:
    """Each has user_id, and the scores under their own names."""
    shard = population.shard
    if "model" in population.study.layouts["scores"].labels:
        names = (name for name in population.study.layouts["scores"].columns if name.startswith(VALUE))
        scores = [pl.col(name).alias(name.removeprefix(VALUE)) for name in names]
        return [part.frame().select("user_id", *scores) for part in shard.read_by_model("scores")]
    wide, [metric] = shard.read("scores").frame(), family.metrics
    return [
        (wide if seed is None else wide.filter(seed=seed)).select("user_id", pl.col(VALUE + model).alias(metric.name))
        for model, seed in family.trainings
    ]


def _terms(metric: Metric) -> list[pl.Expr]:
    """A ratio's two columns, null in both if in either. Or else the score, and any covariate."""
    if parts := [term.expression for term in metric.terms.values()]:
        return [pl.when(*(one.is_not_null() for one in parts)).then(part) for part in parts]
    return [pl.col(name) for name in (metric.name, metric.covariate) if name]


def _refuse_repeats(family: Family, population: Population, number: int, users: pl.Series) -> NoReturn:
    repeated = users.filter(users.is_duplicated()).unique().sort()
    unit = f"at least {counted(len(repeated), 'user')}, such as {examples(repeated)}"
    raise InputError(
        f"{population.shard.files('scores', number)}: model {family.trainings[number]} has several rows for "
        f"{unit if population.study.has_users else 'a fold'}. Give one row for each model, user_id, fold and seed."
    )
