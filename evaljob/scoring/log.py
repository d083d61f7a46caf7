"""Scoring a log: its rows, and each list on its own rows. What does not depend on a score is worked out once."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from evaljob.inputs.sources import SCORE
from evaljob.kernels.groups import Groups
from evaljob.kernels.indexes import distinct, index_in, number_pairs, spread, sums_by, take
from evaljob.kernels.repeats import repeated_pairs
from evaljob.metrics import Metric
from evaljob.metrics.schemas import LABELLED
from evaljob.plan.evaluation import Family
from evaljob.scoring.accuracy import by_cutoff, joined
from evaljob.scoring.baseline import Baseline
from evaljob.scoring.context import Context, any_of
from evaljob.scoring.formulas import MetricValues, mean_by, only_where
from evaljob.scoring.impressions import Impressions
from evaljob.scoring.interactions import once_each
from evaljob.scoring.list_scorer import ListScorer, by_threshold
from evaljob.scoring.lists import Batch, Lists, rank_lists
from evaljob.scoring.log_pairing import audit_pairing
from evaljob.scoring.relevant import Relevant, count_grades, relevant_rows
from evaljob.scoring.rules import Rule
from evaljob.scoring.segments import segments_of
from evaljob.scoring.user_values import UserValues


def score_log(family: Family, context: Context) -> UserValues:
    log, shown = context.plan.job.log, _read(family, context)
    assert log is not None
    if shown.sets > 1 and SCORE in shown.groups:
        audit_pairing(shown, context)
    scored = UserValues(shown.users, MetricValues(), segments_of(shown.users, context))
    if "seen" in context.plan.columns:
        context.expect_in_train(shown.users)
    if of_lists := [metric for metric in family.metrics if not metric.is_of_rows]:
        scored = _score_lists(of_lists, shown, scored.segments, context)
    rows = _without_excluded(shown, context, is_counted=not of_lists)
    for threshold, metrics in by_threshold((one for one in family.metrics if one.is_of_rows), log.threshold).items():
        if summed := [metric for metric in metrics if not metric.is_of_whole_log]:
            scored.values.update(rows.score(summed, threshold))
        if any(metric.columns & LABELLED for metric in metrics):
            _count_labels(rows, threshold, context)
    served = None if log.models and shown.sets == 1 else pl.concat([shown.counts > 0] * len(shown.scores))
    return replace(scored, served=served, weights=rows.weights(family.metrics), impressions=rows)


def _count_labels(rows: Impressions, threshold: float | None, context: Context) -> None:
    counts, positive = context.audit.inputs["log"], rows.positive(threshold)
    if threshold is None:
        count_grades(rows.groups.filter_rows(positive), counts)
    positives = sums_by(positive.to_frame(), rows.slots, rows.size).to_series()
    for training, model in enumerate(context.plan.inputs["log"].models):
        own = slice(start := training % rows.sets * len(rows.users), start + len(rows.users))
        counts.labels[model, threshold, True] += int(positives[own].sum())
        counts.labels[model, threshold, False] += int((rows.counts - positives)[own].sum())


def _read(family: Family, context: Context) -> Impressions:
    groups = context.read("log")
    keys, users = groups.keys, distinct([groups.keys["user_id"]])
    scores = [SCORE] if "training" in keys else [SCORE + model for model in family.models]
    sets, slot = len(family.trainings) // len(scores), index_in(users, keys["user_id"])
    if sets > 1:
        seeds = pl.Series([training.seed for training in family.trainings[:sets]], dtype=pl.String)
        slot += (keys["training"].cast(pl.Int64) if "training" in keys else index_in(seeds, keys["seed"])) * len(users)
    return Impressions(Groups(keys.with_columns(slot=slot), groups.rows.rechunk()), users, sets, scores)


def _without_excluded(shown: Impressions, context: Context, *, is_counted: bool) -> Impressions:
    if not (excluded := context.excluded(shown.groups, shown.groups.keys["user_id"])):
        return shown
    for rule, is_excluded in excluded.items() if is_counted else ():
        context.audit.fired[rule, "log", None] = int(is_excluded.sum())
    return replace(shown, groups=shown.groups.filter_rows(~any_of(excluded)))


def _score_lists(
    metrics: Sequence[Metric], shown: Impressions, segments: list[pl.Series], context: Context
) -> UserValues:
    """A user's lists are averaged."""
    keys, users = shown.groups.keys, shown.users
    # A list is told by its slot, and by its id or else its date.
    names = next((keys[name] for name in ("list_id", "date") if name in keys), keys["slot"])
    slots, list_index = number_pairs(keys["slot"], index_in(names.unique().sort(), names))
    lists = pl.DataFrame({"set": slots // len(users), "user_index": slots % len(users)}).with_columns(
        truth_index=pl.int_range(pl.len())
    )
    groups = shown.groups.with_keys(list_index=list_index).merged("list_index")
    groups = Groups(groups.keys, groups.rows)
    repeated = repeated_pairs(groups) if "item_id" in groups else pl.DataFrame()
    levels = _relevant(metrics, groups, take(users, lists["user_index"]), context, may_repeat=bool(repeated.height))
    rows = groups.rows.with_columns(_marks(relevant, groups.height, repeated) for _, relevant in levels)

    def lists_of(context: Context, at: int) -> Lists:
        batch = Batch(context, "log", users, lists.with_columns(training=pl.col("set") + at * shown.sets))
        batch.fire(Rule.LISTS_WITHOUT_RELEVANT, levels[0][1].counts == 0)
        column = shown.scores[at]
        scored = Groups(groups.keys, rows if column == SCORE else rows.with_columns(score=rows[column]))
        return rank_lists(batch, scored, may_repeat=bool(repeated.height))

    own_column = (at for at, one in enumerate(shown.scores) if one == f"{SCORE}{context.plan.job.statistics.baseline}")
    baseline = Baseline(metrics, (lists_of(context.unaudited(), at) for at in own_column))
    scorer, found = ListScorer(context, levels, segments, baseline), []
    for at in range(len(shown.scores)):
        values = scorer.score(lists_of(context, at), slots.is_not_null())
        for own, relevant in levels:
            for alike in by_cutoff(own, "hits").values():
                values |= only_where(relevant.counts > 0, {one.name: values[one.name] for one in alike}, otherwise=0)
        found.append({name: mean_by(frame, slots, shown.size) for name, frame in values.items()})
    return scorer.completed(UserValues(users, joined(found), segments))


def _relevant(
    metrics: Sequence[Metric], lists: Groups, users: pl.Series, context: Context, *, may_repeat: bool
) -> list[tuple[list[Metric], Relevant]]:
    """Each threshold's metrics, with each list's relevant items and their `row`. `users` has one for each list."""
    log, index = context.plan.job.log, lists.keys["list_index"]
    assert log is not None
    rated = Groups(lists.with_keys(truth_index=index).keys, lists.rows.with_row_index("row"))
    rated = once_each(rated, log.repeats or "max", context.shard.files("log")) if may_repeat else rated
    if excluded := context.excluded(rated, take(users, index)):
        rated = rated.filter_rows(~any_of(excluded))
    context.audit_leakage("log", rated, take(users, rated.keys["truth_index"]))
    levels = []
    for threshold, own in by_threshold(metrics, log.threshold).items():
        levels.append((own, relevant := Relevant(relevant_rows(rated, threshold), len(users), f"marks:{threshold}")))
        if threshold is None:
            count_grades(relevant.groups, context.audit.inputs["log"])
    return levels


def _marks(relevant: Relevant, rows: int, repeated: pl.DataFrame) -> pl.Series:
    """A relevant item is marked on all its rows, as any of them may be a model's best."""
    numbers = pl.int_range(1, relevant.groups.height + 1, dtype=pl.UInt32, eager=True)
    marks = spread(numbers, relevant.groups.column("row"), rows).alias(str(relevant.marks))
    if repeated.is_empty():
        return marks
    of_pair = repeated.select(pl.lit(marks).gather(pl.col("row")).alias("mark"), "pair")
    return marks.clone().scatter(repeated["row"], of_pair.select(pl.col("mark").max().over("pair")).to_series())
