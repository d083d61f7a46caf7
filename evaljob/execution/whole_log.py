"""A shard's part in what is measured over a whole log: roc_auc, pr_auc, ece and the report's curves."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from evaljob.analysis.measurements import Measurements, Splitters, SummaryKey
from evaljob.execution import chunks, value_counts
from evaljob.kernels.arrays import Array
from evaljob.kernels.indexes import take
from evaljob.metrics.schemas import BIN_GAP
from evaljob.plan.evaluation import EvaluationPlan
from evaljob.results.workspace import Checkpoint
from evaljob.scoring.user_values import UserValues
from evaljob.stats import placements, score_bins
from evaljob.stats.summary import of_users
from evaljob.stats.user_arrays import served_by_model, users_by_segment


class Rows(NamedTuple):
    """One training's, in one segment."""

    users: Array  # each row's place among the users of the segment
    is_positive: Array
    scores: Array


def measure(plan: EvaluationPlan, fold: int, scored: UserValues, into: Measurements) -> None:
    """All that needs no ranks."""
    if fold in plan.averaged_folds:
        _bin_for_curves(plan, scored, into)
    for number, metric in enumerate(plan.metrics):
        if metric.is_of_whole_log and metric.kind == "global":
            for segment, _, trainings in _by_segment(scored, plan.threshold_of(metric)):
                key = SummaryKey(fold, segment, number)
                sizes = [(np.count_nonzero(np.bincount(rows.users)), len(rows.users)) for rows in trainings]
                into.log_sizes[key] = np.transpose(sizes)
                if metric.bins:
                    into.gaps[key] = np.stack([score_bins.gaps(p, y, metric.bins) for _, y, p in trainings])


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
    """Each segment that has users here, with those and their rows."""
    if scored.impressions is None or not len(scored.users):
        return
    frames = [rows.select("user_index", "positive", "score") for rows in scored.impressions.by_training(threshold)]
    whole = [Rows(*(column.to_numpy() for column in rows)) for rows in frames]
    yield 0, None, whole
    place, nothing = np.empty(len(scored.users), np.int64), np.empty(0, np.int64)
    for numbers in scored.segments:
        found = [dict(users_by_segment([take(numbers, rows["user_index"])])) for rows in frames]
        for segment, users in list(users_by_segment([numbers]))[1:]:
            place[users] = np.arange(np.size(users))
            parts = (
                Rows(*(of_users(column, at.get(segment, nothing)) for column in rows))
                for rows, at in zip(whole, found, strict=True)
            )
            yield segment, users, [rows._replace(users=place.take(rows.users)) for rows in parts]


def _bin_for_curves(plan: EvaluationPlan, scored: UserValues, into: Measurements) -> None:
    for kind, columns in (("reliability", {"probability", BIN_GAP}), ("weights", {"weight"})):
        if scored.impressions and (readers := [metric for metric in plan.metrics if metric.columns & columns]):
            sums = []
            for rows in scored.impressions.by_training(plan.threshold_of(readers[0])):
                values = rows["weight" if kind == "weights" else "score"]
                sums.append(score_bins.log_bins(values.to_numpy(), rows["positive"].to_numpy()))
            into.log_bins[kind] = np.stack(sums)
