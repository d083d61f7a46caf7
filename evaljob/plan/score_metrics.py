"""Columns of scores that were computed elsewhere, as metrics: their directions, bounds and precision."""

import math
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from evaljob import limits
from evaljob.config import Job, Scores
from evaljob.config.resolve import check_references, how_to_direct
from evaljob.errors import InputError, examples, unknown
from evaljob.inputs.columns.names import is_text, mapping
from evaljob.inputs.listing import Dataset
from evaljob.inputs.scores.columns import covariates_of, metric_names, ratios_of
from evaljob.inputs.scores.labels import refuse_labels
from evaljob.inputs.sources import VALUE
from evaljob.metrics import Direction, Metric, plain_name, pooled
from evaljob.metrics.registry import POSITIVE, SHARE, UNBOUNDED
from evaljob.metrics.terms import terms_in
from evaljob.metrics.usual_names import meaning_of
from evaljob.notices import Notice
from evaljob.plan.evaluation import Family


def score_names(dataset: Dataset) -> list[str]:
    return [name.removeprefix(VALUE) for name in dataset.sources[0].columns if name.startswith(VALUE)]


def score_metrics(job: Job, scores: Dataset) -> tuple[Metric, ...]:
    spec, names = job.scores, metric_names(job, score_names(scores))
    assert spec is not None
    limits.enforce("metrics", len(names), "If the columns are models, set wide = true; else list some in `metrics`.")
    for key in ("lower_is_better", "higher_is_better", "covariates"):
        if odd := set(map(plain_name, getattr(spec, key))) - set(names):
            raise unknown(f"metric in {key}:", min(odd), names)
    _check_covariates(spec, scores)
    refuse_labels(job, scores)
    metrics = tuple(_metric(spec, name) for name in names)
    check_references(job, metrics)
    if not scores.profile.extremes:  # `evaljob check` reads no rows
        return metrics
    return tuple(_bounded(job, metric, scores) for metric in metrics)


def _metric(spec: Scores, name: str) -> Metric:
    formula, expression = "Computed elsewhere", pl.col(name)
    if ratio := ratios_of(spec).get(name):
        formula, expression = "Σ {} / Σ {}".format(*ratio), pooled(pl.col(ratio[0])) / pooled(pl.col(ratio[1]))
    if covariate := covariates_of(spec).get(name):
        formula += f"; its differences are adjusted for {covariate} (CUPED)"
    direction = _listed_directions(spec).get(name, meaning_of(name).direction)
    return Metric(name, "scores", direction, formula, expression, terms_in(expression), covariate=covariate)


def _listed_directions(spec: Scores) -> dict[str, Direction]:
    lower: dict[str, Direction] = dict.fromkeys(map(plain_name, spec.lower_is_better), "lower")
    higher: dict[str, Direction] = dict.fromkeys(map(plain_name, spec.higher_is_better), "higher")
    if both := lower.keys() & higher.keys():
        raise InputError(f"[scores] lists {min(both)!r} in both lower_is_better and higher_is_better. Remove one.")
    return lower | higher


def _check_covariates(spec: Scores, scores: Dataset) -> None:
    for name, covariate in covariates_of(spec).items():
        if name in ratios_of(spec):
            raise InputError(f"[scores] covariates: {name} is a ratio, and only a mean takes a covariate. Remove it.")
        if name == covariate:
            raise InputError(f"[scores] covariates: {name} cannot adjust itself. Name a column from before the test.")
        if scores.has("seed") or (scores.has("fold") and not scores.has("user_id")):
            raise InputError("[scores] covariates adjust the values of users, not those of folds or seeds. Remove it.")


def score_notices(job: Job, family: Family, scores: Dataset) -> Iterator[Notice]:
    if names := [metric.name for metric in family.metrics if metric.direction == "neither"]:
        message = f"No good direction is known for {examples(names, 12)}. {how_to_direct(names[0])}"
        yield Notice("scores", "direction_unknown", message, number=len(names))
    elif job.scores and job.scores.wide and not job.metrics and not _listed_directions(job.scores):
        message = "The table names no metric, so higher is taken as better. Name it in `metrics`, as in -m rmse."
        yield Notice("scores", "direction_assumed", message)
    # Scores are given to be compared, so a sole model is seldom what was meant.
    words = [name for name, dtype in scores.sources[0].unused.items() if is_text(dtype)]
    if len(family.models) == 1 and scores.sources[0].name_origin and words:
        message = f"All rows are read as one model. If {words[0]!r} names several, set {mapping('model', words[0])}."
        yield Notice("scores", "sole_model", message, "warning")


def _columns(job: Job, metric: Metric, scores: Dataset) -> list[str]:
    return [VALUE + name for name in (score_names(scores) if job.scores and job.scores.wide else metric.columns)]


def _extremes(job: Job, metric: Metric, scores: Dataset) -> tuple[float, float]:
    """The lowest and highest value in the metric's columns, or 0 if that lies beyond them."""
    assert job.scores is not None
    ends = [end for name in _columns(job, metric, scores) for end in scores.profile.extremes.get(name, ())]
    ends += [0, job.scores.missing if isinstance(job.scores.missing, int | float) else 0]
    return min(ends), max(ends)


def _bounded(job: Job, metric: Metric, scores: Dataset) -> Metric:
    """A bound that the name suggests holds only if no value passes it: ndcg may be in percent."""
    assert job.scores is not None
    lowest, highest = _extremes(job, metric, scores)
    if metric.direction == "lower" and lowest < 0 == highest and metric.name not in _listed_directions(job.scores):
        raise InputError(  # scikit-learn negates errors, under whatever name it is given
            f"[scores] {metric.name!r} is named like an error, but its values are negative. If they were negated, "
            f"name it neg_{metric.name} or list it in `higher_is_better`; if lower is better, in `lower_is_better`."
        )
    if metric.kind == "pooled":
        return replace(metric, bounds=POSITIVE if lowest == 0 else UNBOUNDED)
    types = {source.types[name] for source in scores.sources for name in _columns(job, metric, scores)}
    low, high = meaning_of(metric.name).bounds
    if types == {pl.Boolean} or ((low, high) == UNBOUNDED and lowest == 0 and highest <= 1):
        low, high = SHARE
    return replace(metric, bounds=(low if low <= lowest else -math.inf, high if highest <= high else math.inf))


def decimals_of(job: Job, metric: Metric, scores: Dataset) -> int:
    """As many as make 12 significant digits of the largest value, or 6 of a Float32."""
    if metric.kind == "pooled":
        return 12
    is_single = any(one.types[name] == pl.Float32 for one in scores.sources for name in _columns(job, metric, scores))
    largest = max(map(abs, _extremes(job, metric, scores))) or 1
    return (6 if is_single else 12) - 1 - math.floor(math.log10(largest))
