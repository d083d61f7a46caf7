"""Scoring the models' lists against truth: one for each user or, with `list_id`, several that are averaged."""

from collections import defaultdict
from dataclasses import replace

import polars as pl

from evaljob.config.references import Reference
from evaljob.errors import InputError, counted, examples
from evaljob.inputs.columns.names import NONE, mapping
from evaljob.kernels.arrays import stacked
from evaljob.kernels.groups import Groups
from evaljob.kernels.indexes import distinct, grid, index_in, rows_in, sums_by, take
from evaljob.kernels.stack import Stack
from evaljob.metrics import Metric
from evaljob.metrics.schemas import OF_JUDGMENTS
from evaljob.plan.evaluation import Family
from evaljob.scoring.baseline import Baseline
from evaljob.scoring.context import Context
from evaljob.scoring.earlier import Earlier
from evaljob.scoring.exposure import count_exposure
from evaljob.scoring.formulas import mean_by
from evaljob.scoring.interactions import Interactions
from evaljob.scoring.list_scorer import ListScorer, by_threshold
from evaljob.scoring.lists import CHOOSE_ONE, Batch, Lists, rank_lists
from evaljob.scoring.references import reference_lists
from evaljob.scoring.relevant import Relevant, count_grades, is_relevant, relevant_rows
from evaljob.scoring.rules import Rule
from evaljob.scoring.segments import segments_of
from evaljob.scoring.user_values import UserValues


def score_recommendations(family: Family, context: Context) -> UserValues:
    """An owner is whoever has one list from each model: a user, or with `list_id` one of a user's visits."""
    plan = context.plan
    truth = context.truth("max", by_list=plan.has_several_lists)
    context.audit_leakage("truth", truth.groups, truth.user_of_group)
    owners, levels = _relevant(truth, by_threshold(family.metrics, plan.job.truth_settings.threshold), context)
    _, first_relevant = levels[0]
    users = distinct([owners["user_id"]])
    context.audit.fired[Rule.USERS_WITHOUT_RELEVANT, "truth", None] = truth.users.n_unique() - len(users)
    if "seen" in plan.columns or plan.job.exclude:
        context.expect_in_train(users)

    user_of_owner, deepest = index_in(users, owners["user_id"]), max(metric.k or 0 for metric in family.metrics)

    def lists_of(context: Context, trainings: range) -> tuple[Lists, Earlier | None]:
        batch = _batch(context, trainings, users, user_of_owner)
        if reference := _reference(context, trainings):
            return reference_lists(reference, batch, deepest), None
        return _read_lists(batch, trainings, owners, truth.users)

    seeds = (range(at, at + 1) for at, one in enumerate(family.trainings) if one.model == plan.job.statistics.baseline)
    baseline = Baseline(family.metrics, (lists_of(context.unaudited(), seed)[0] for seed in seeds))
    scorer, coverage = ListScorer(context, levels, segments_of(users, context), baseline), []
    values = defaultdict[str, Stack](lambda: Stack(len(family.trainings) * len(users)))
    for trainings in context.shard.batches:
        if scopes := [scope for scope in scorer.scopes if scope.of_all_users]:
            lists = _everyones_lists(context.unaudited(), trainings, truth, deepest)
            segments = segments_of(lists.batch.users, lists.batch.context)
            for scope in scopes:
                top = lists.without_ties.top(scope.k)
                scorer.expose(scope, count_exposure(lists.batch, top, scope.k, segments, lists.is_given))
        lists, earlier = lists_of(context, trainings)
        training, user, owner = lists.batch.keys
        found = scorer.score(lists, take(first_relevant.counts, owner) > 0, earlier)
        given = pl.DataFrame({"covered": lists.is_given, "listed": lists.lengths})
        if plan.has_several_lists:
            rows = (training - trainings.start) * len(users) + user, len(trainings) * len(users)
            found = {name: mean_by(frame, *rows) for name, frame in found.items()}
            given = mean_by(given, *rows)
        for name, frame in found.items():
            values[name].add(frame)
        coverage.append(given)

    eligible = {
        metric.name: sums_by(relevant.counts.to_frame(), user_of_owner, len(users)).to_series() > 0
        for metrics, relevant in levels
        for metric in metrics
        if len(levels) > 1
    }
    covered, listed = stacked(coverage)
    scored = UserValues(
        users,
        {name: stack.frame() for name, stack in values.items()},
        scorer.segments,
        covered=covered.cast(pl.Boolean),
        listed=listed,
        eligible=eligible,
        digest=truth.digest() if plan.folds else 0,
    )
    return scorer.completed(scored)


def _batch(context: Context, trainings: range, users: pl.Series, user_of_owner: pl.Series) -> Batch:
    training, owner = grid(trainings, len(user_of_owner))
    keys = pl.DataFrame({"training": training, "user_index": take(user_of_owner, owner), "truth_index": owner})
    return Batch(context, "recommendations", users, keys)


def _reference(context: Context, trainings: range) -> Reference | None:
    return context.plan.references.get(context.plan.inputs["recommendations"].models[trainings.start])


def _list_index(keys: pl.DataFrame, trainings: range, owners: pl.DataFrame) -> pl.Series:
    return (keys["training"].cast(pl.Int64) - trainings.start) * owners.height + rows_in(owners, keys)


def _everyones_lists(context: Context, trainings: range, truth: Interactions, deepest: int) -> Lists:
    """Evaluated or not. A reference has one for each user of train or truth."""
    if reference := _reference(context, trainings):
        train = context.of_chosen_users("train", context.train.groups.with_keys(user_id=context.train.user_of_group))
        users = distinct([train.keys["user_id"], truth.users])
        return reference_lists(reference, _batch(context, trainings, users, index_in(users, users)), deepest)
    groups = context.read("recommendations", trainings)
    owners, users = groups.keys.select(truth.owners.columns).unique(), distinct([groups.keys["user_id"]])
    batch = _batch(context, trainings, users, index_in(users, owners["user_id"]))
    _refuse_several_lists(batch, groups.keys, owners.columns)
    return rank_lists(batch, groups.with_keys(list_index=_list_index(groups.keys, trainings, owners)))


def _relevant(
    truth: Interactions, metrics: dict[float | None, list[Metric]], context: Context
) -> tuple[pl.DataFrame, list[tuple[list[Metric], Relevant]]]:
    """The owners that are evaluated, and each threshold's metrics with their relevant items."""
    rows = {threshold: relevant_rows(truth.groups, threshold) for threshold in metrics}
    if None in rows:
        count_grades(rows[None], context.audit.inputs["truth"])
    evaluated = max(rows.values(), key=len).keys["owner"].sort()  # the lowest threshold's include the others'

    def sets(groups: Groups, others: Relevant | None = None) -> Relevant:
        groups = groups.with_keys(truth_index=index_in(evaluated, groups.keys["owner"]))
        return Relevant(groups.filter(pl.col("truth_index").is_not_null()), len(evaluated), others=others)

    levels = []
    for threshold, own in metrics.items():
        reads_others = any(metric.columns & OF_JUDGMENTS for metric in own)
        others = sets(truth.groups.filter_rows(~is_relevant(truth.groups, threshold))) if reads_others else None
        levels.append((own, sets(rows[threshold], others)))
    return truth.owners[evaluated], levels


def _read_lists(
    batch: Batch, trainings: range, owners: pl.DataFrame, users_of_truth: pl.Series
) -> tuple[Lists, Earlier | None]:
    def read(input: str) -> Groups:
        groups = batch.context.read(input, trainings)
        return replace(groups, keys=groups.keys.with_columns(list_index=_list_index(groups.keys, trainings, owners)))

    groups = read("recommendations")
    _refuse_several_lists(batch, groups.keys, owners.columns)
    _count_users(batch, groups.keys, users_of_truth)
    lists = rank_lists(batch, groups.with_keys(list_index=groups.keys["list_index"]))
    return lists, Earlier.of(lists, groups.keys, read("previous")) if "previous" in batch.context.plan.inputs else None


def _count_users(batch: Batch, keys: pl.DataFrame, users_of_truth: pl.Series) -> None:
    models, unscored = batch.context.plan.inputs[batch.input].models, keys.filter(pl.col("list_index").is_null())
    strangers = unscored.filter(~pl.col("user_id").is_in(users_of_truth.implode())) if unscored.height else unscored
    for training, count in keys["training"].value_counts().iter_rows():
        own = strangers["user_id"].filter(strangers["training"] == training)
        batch.counts.matched[models[training]] += count - len(own)
        batch.context.audit.fired[Rule.USERS_NOT_IN_TRUTH, batch.input, models[training]] += own.n_unique()


def _refuse_several_lists(batch: Batch, keys: pl.DataFrame, owner: list[str]) -> None:
    for label in (label for label in ("date", "list_id") if label in keys and label not in owner):
        if keys.is_empty() or (keys[label] == keys[label].first()).all():
            continue
        values = keys.group_by("training", *owner).agg(pl.col(label).unique().sort().head(3))
        if len(several := values.filter(pl.col(label).list.len() > 1).sort("training", *owner)):
            training = several["training"][0]
            several = several.filter(training=training).drop("training")
            raise InputError(
                f"{batch.source_of(training)} has at least {counted(several.height, 'user')} under several values of "
                f"{label!r}, such as {examples(several.iter_rows())}. {CHOOSE_ONE} If they are one list, set "
                f"{mapping(label, NONE)}."
            )
