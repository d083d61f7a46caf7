"""Columns of scores that were computed elsewhere, as metrics: their names, directions and precision."""

from typing import Any

import polars as pl

from evaljob import limits
from evaljob.errors import InputError, unknown
from evaljob.inputs.facts import Facts
from evaljob.inputs.listing import Contents
from evaljob.inputs.sources import VALUE
from evaljob.job import Job
from evaljob.job.resolve import check_references
from evaljob.metrics import Metric, direction_of, plain_name


def score_names(contents: Contents) -> list[str]:
    return [name.removeprefix(VALUE) for name in contents.sources[0].columns if name.startswith(VALUE)]


def score_metrics(job: Job, scores: Contents) -> tuple[Metric, ...]:
    assert job.scores is not None
    names = [plain_name(name) for name in job.metrics or ["score"]] if job.scores.wide else score_names(scores)
    limits.enforce("metrics", len(names), "If the columns are models, set wide = true; else list some in `metrics`.")
    lower = {plain_name(name) for name in job.scores.lower_is_better}
    if odd := lower - set(names):
        raise unknown("metric in lower_is_better:", min(odd), names)
    metrics = tuple(
        Metric(
            name,
            "scores",
            "lower" if name in lower else direction_of(name) or "higher",
            "Computed elsewhere",
            pl.col(name),
        )
        for name in names
    )
    check_references(job, metrics)
    return metrics


def _columns(job: Job, metric: Metric, models: tuple[str, ...]) -> list[str]:
    return [VALUE + name for name in (models if job.scores and job.scores.wide else [metric.name])]


def decimals_of(job: Job, metric: Metric, models: tuple[str, ...], scores: Contents, facts: Facts) -> int:
    columns = _columns(job, metric, models)
    is_single = any(source.types[name] == pl.Float32 for source in scores.sources for name in columns)
    powers: list[Any] = [power for name in columns for power in facts["scores", name]]
    return int((6 if is_single else 12) - 1 - max(powers, default=0))


def refuse_negated(job: Job, metric: Metric, models: tuple[str, ...], facts: Facts) -> None:
    """scikit-learn negates errors, so that higher is better, under whatever name it is given."""
    assert job.scores is not None
    signs = {sign for name in _columns(job, metric, models) for sign in facts["scores", f"signs of {name}"]}
    if metric.direction == "lower" and signs == {-1} and metric.name not in map(plain_name, job.scores.lower_is_better):
        raise InputError(
            f"[scores] {metric.name!r} is named like an error, but its values are negative. If they were negated, "
            f"name it neg_{metric.name}; if lower is better, list it in `lower_is_better`."
        )
