"""The work on one shard: score its users, store their values, and return what is measured."""

from collections.abc import Iterator

import polars as pl

from evaljob.analysis.measurements import Measurements, SummaryKey
from evaljob.execution import per_user, value_counts, whole_log
from evaljob.execution.shard_reader import Assignment, ShardReader
from evaljob.execution.shuffle import ShuffleFile
from evaljob.kernels.arrays import Array
from evaljob.kernels.seeded import seeded_numbers
from evaljob.metrics import Metric
from evaljob.plan.evaluation import EvaluationPlan, Family
from evaljob.plan.partition import UserSample
from evaljob.plan.shards import Sharding
from evaljob.results.workspace import Checkpoint
from evaljob.scoring.catalogue import Catalogue
from evaljob.scoring.context import Context
from evaljob.scoring.log import score_log
from evaljob.scoring.predictions import score_predictions
from evaljob.scoring.recommendations import score_recommendations
from evaljob.scoring.scores import line_up_scores
from evaljob.scoring.user_values import UserValues
from evaljob.stats import user_arrays
from evaljob.stats.summary import Sample, add, allowing_nan, histogram_of, summarise
from evaljob.stats.user_arrays import Completeness, Overlap, by_training
from evaljob.stats.weights import Weights

SCORERS = {
    "recommendations": score_recommendations,
    "log": score_log,
    "predictions": score_predictions,
    "scores": line_up_scores,
}


@allowing_nan
def score_shard(
    sharding: Sharding,
    assignment: Assignment,
    shuffled: list[ShuffleFile] | None,
    catalogue: Catalogue | None,
    checkpoint: Checkpoint,
) -> Measurements:
    plan, fold = sharding.plan, assignment.fold or 0
    context = Context(plan, shard := ShardReader(sharding, assignment, shuffled), catalogue or Catalogue.empty())
    tasks = sharding.partition.shards * plan.fold_count
    with value_counts.writing(plan, checkpoint.value_counts, checkpoint.number, tasks) as writer:
        measured = Measurements(context.audit, writer.splitters, splits=shard.split_counts())
        frames = []
        for family in plan.families:
            scored = SCORERS[family.input](family, context)
            frames.append(_measure(plan, fold, family, scored, measured, writer))
    if scored.impressions:  # then the log is the job's only family
        whole_log.measure(plan, fold, scored, measured)
    if plan.ranked_with:
        measured.score_splitters = whole_log.store_scores(plan, fold, scored, checkpoint, tasks)
    per_user.store(plan, assignment.fold, frames, checkpoint.per_user)
    checkpoint.save(measured)
    return measured


def _measure(
    plan: EvaluationPlan, fold: int, family: Family, scored: UserValues, into: Measurements, writer: value_counts.Writer
) -> pl.DataFrame:
    """Adds one family's values to the measurements, and gives its rows of `per_user`."""
    counts = into.audit.inputs[family.input]
    counts.users += len(scored.users)
    counts.eligible.update({name: int(is_eligible.sum()) for name, is_eligible in scored.eligible.items()})
    into.truth_digests[fold] = scored.digest
    if plan.folds and plan.names_users(family.input):
        into.users[family.input, fold] = UserSample.of(scored.users)
    into.exposure |= {(fold, scope): exposure for scope, exposure in scored.exposure.items()}
    if fold in plan.averaged_folds:
        into.items = add(into.items, scored.items)
        for (model, _), residuals in zip(family.trainings, scored.residuals, strict=False):
            into.residuals[model] = add(into.residuals.get(model), residuals)
    if (served := _served(family, scored)) is not None:
        into.overlaps[fold] = Overlap.of(served)

    segments, stored = dict(user_arrays.users_by_segment(scored.segments)) if len(scored.users) else {}, {}
    for name, sample in _summarise(plan, fold, family, scored, segments, into, writer):
        if name in plan.per_user_metrics:
            stored[name] = sample.values
            if fold in plan.averaged_folds:
                into.histograms[name] = histogram_of(sample, plan.specs[name])
    for sliced in (scored.within(one, len(family.trainings)) for one in scored.slices):
        slices = {at: users for at, users in user_arrays.users_by_segment(sliced.segments) if at}
        for _ in _summarise(plan, fold, family, sliced, slices, into, writer):
            pass  # a slice's values are summed up, but not stored
    return per_user.frame_of(plan, family, scored, stored, served)


def _served(family: Family, scored: UserValues) -> Array | None:
    trainings = len(family.trainings)
    return None if scored.served is None else user_arrays.served_by_model(scored.served, trainings, family.seeds)


def _summarise(
    plan: EvaluationPlan,
    fold: int,
    family: Family,
    scored: UserValues,
    segments: dict[int, Array | None],
    into: Measurements,
    writer: value_counts.Writer,
) -> Iterator[tuple[str, Sample]]:
    """Adds each metric within each of these segments, and then yields its values."""
    trainings, served, units = len(family.trainings), _served(family, scored), None
    if "randomization" in (plan.job.statistics.pairwise or ()):
        units = seeded_numbers(scored.users, plan.job.statistics.seed)
    gated = {plan.metric(gate.metric).name for gate in plan.job.gates}
    for number, metric in ((at, one) for at, one in enumerate(plan.metrics) if one in family.metrics):
        if metric.name in gated and (metric.name in scored.values or 0 in segments):
            # Such a metric has a value also in a segment without evaluated users.
            empty = dict.fromkeys(range(len(plan.segments) * metric.of_all_users), user_arrays.NOBODY)
            found = _completeness(metric, scored, trainings, empty | segments)
            into.completeness |= {SummaryKey(fold, segment, number): one for segment, one in found.items()}
        if metric.name in scored.values:
            spec = plan.specs[metric.name]
            sample = user_arrays.sample_of(scored.values[metric.name], trainings, spec, served, units)
            for segment, users in segments.items():
                key = SummaryKey(fold, segment, number)
                into.summaries[key], to_rank = summarise(sample.take(users), spec)
                writer.add(key, to_rank)
                if metric.name in scored.weights:
                    into.weights[key] = Weights.of(scored.weights[metric.name], trainings, family.seeds, users)
            yield metric.name, sample


def _completeness(
    metric: Metric, scored: UserValues, trainings: int, segments: dict[int, Array | None]
) -> dict[int, Completeness]:
    covered = scored.served if scored.covered is None else scored.covered
    covered = pl.repeat(True, trainings * len(scored.users), eager=True) if covered is None else covered
    has_value = scored.values[metric.name][:, 0].is_not_null() if metric.name in scored.values else covered
    listed = covered if scored.listed is None else scored.listed.clip(0, metric.k)
    amounts = [by_training(column, trainings) for column in (covered, has_value, listed)]
    is_eligible = scored.eligible[metric.name].to_numpy() if scored.eligible else None
    return {at: Completeness.of(amounts, is_eligible, users) for at, users in segments.items()}
