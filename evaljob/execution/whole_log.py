"""A shard's part in what is measured over a whole log: roc_auc, pr_auc, ece and the report's curves."""

from collections.abc import Iterator

import polars as pl

from evaljob.analysis.measurements import Measurements, Splitters, SummaryKey
from evaljob.execution import chunks, value_counts
from evaljob.kernels.arrays import Array
from evaljob.metrics.schemas import BIN_GAP
from evaljob.plan.evaluation import EvaluationPlan
from evaljob.results.workspace import Checkpoint
from evaljob.scoring.user_values import UserValues
from evaljob.stats import log_rows, placements, score_bins
from evaljob.stats.log_rows import Rows
from evaljob.stats.summary import of_users
from evaljob.stats.user_arrays import served_by_model


def measure(plan: EvaluationPlan, fold: int, scored: UserValues, into: Measurements) -> None:
    """All that needs no ranks."""
    if fold in plan.averaged_folds:
        _bin_for_curves(plan, scored, into)
    for number, metric in enumerate(plan.metrics):
        if metric.is_of_whole_log and metric.kind == "global":
            for segment, _, trainings in _by_segment(scored, plan.threshold_of(metric)):
                key = SummaryKey(fold, segment, number)
                into.log_sizes[key] = log_rows.sizes(trainings)
                if metric.bins:
                    into.gaps[key] = score_bins.gaps(trainings, metric.bins)


def store_scores(plan: EvaluationPlan, fold: int, scored: UserValues, checkpoint: Checkpoint, tasks: int) -> Splitters:
    """The counts of the scores, and for roc_auc the way back from them to the users.

    That file has a block for each metric and segment: who was served, and a frame for each training. A table of the
    blocks comes last.
    """
    family, blocks, served = plan.families[0], [], None
    if scored.served is not None:
        served = served_by_model(scored.served, len(family.trainings), family.seeds)
    with (
        value_counts.writing(plan, checkpoint.score_counts, checkpoint.number, tasks) as writer,
        chunks.writing(checkpoint.way_back) as append,
    ):
        for number in sorted({*plan.ranked_with.values()}):
            metric = plan.metrics[number]
            for segment, users, trainings in _by_segment(scored, plan.threshold_of(metric)):
                key, is_tested = SummaryKey(fold, segment, number), metric.kind == "pooled"
                if is_tested:
                    blocks.append((*key, len(scored.users if users is None else users)))
                    append(pl.DataFrame() if served is None else pl.DataFrame(of_users(served, users).ravel()))
                for training, rows in enumerate(trainings):
                    counts, way_back = placements.ascending(*rows)
                    writer.add(key, {training: counts} if way_back.height else {})
                    if is_tested:
                        append(way_back)
        append(pl.DataFrame(blocks, orient="row"))
    return writer.splitters


def _by_segment(scored: UserValues, threshold: float | None) -> Iterator[tuple[int, Array | None, list[Rows]]]:
    if scored.impressions and len(scored.users):
        yield from log_rows.by_segment([*scored.impressions.by_training(threshold)], scored.segments)


def _bin_for_curves(plan: EvaluationPlan, scored: UserValues, into: Measurements) -> None:
    for kind, column, read in (("reliability", "score", {"probability", BIN_GAP}), ("weights", "weight", {"weight"})):
        if scored.impressions and (readers := [metric for metric in plan.metrics if metric.columns & read]):
            frames = scored.impressions.by_training(plan.threshold_of(readers[0]))
            into.log_bins[kind] = score_bins.log_bins((rows[column], rows["positive"]) for rows in frames)
