"""Scoring each model's one list for each user, against truth."""

import polars as pl

from evaljob.errors import InputError, counted, examples
from evaljob.inputs.columns.names import NONE, mapping
from evaljob.kernels.arrays import stacked
from evaljob.kernels.groups import Groups
from evaljob.kernels.indexes import grid, index_in, take
from evaljob.plan.evaluation import Family
from evaljob.scoring.accuracy import joined
from evaljob.scoring.context import Context
from evaljob.scoring.earlier import Earlier
from evaljob.scoring.list_scorer import ListScorer, by_threshold
from evaljob.scoring.lists import CHOOSE_ONE, Batch, rank_lists
from evaljob.scoring.relevant import Relevant, count_grades, relevant_rows
from evaljob.scoring.rules import Rule
from evaljob.scoring.segments import segments_of
from evaljob.scoring.user_values import UserValues


def score_recommendations(family: Family, context: Context) -> UserValues:
    plan, shard, truth = context.plan, context.shard, context.truth("max")
    assert plan.job.truth is not None
    context.audit_leakage("truth", truth.groups, truth.user_of_group)
    metrics = by_threshold(family.metrics, plan.job.truth.threshold)
    rows = {threshold: relevant_rows(truth.groups, threshold) for threshold in metrics}
    if None in rows:
        count_grades(rows[None], context.audit.inputs["truth"])

    # The users of the lowest threshold include those of the others.
    evaluated = max(rows.values(), key=len).keys["user_index"].sort()
    users, user_of_truth = take(truth.users, evaluated), index_in(evaluated, pl.int_range(len(truth.users), eager=True))
    context.audit.fired[Rule.USERS_WITHOUT_RELEVANT, "truth", None] = len(truth.users) - len(users)
    if "seen" in plan.columns:
        context.expect_in_train(users)
    levels = [
        (
            metrics[threshold],
            Relevant(own.with_keys(truth_index=take(user_of_truth, own.keys["user_index"])), len(users)),
        )
        for threshold, own in rows.items()
    ]
    scorer, values, lengths = ListScorer(context, levels, segments_of(users, context)), [], []

    def with_list_index(groups: Groups, in_truth: pl.Series, trainings: range) -> pl.DataFrame:
        first = (groups.keys["training"].cast(pl.Int64) - trainings.start) * len(users)
        return groups.keys.with_columns(list_index=first + take(user_of_truth, in_truth))

    for trainings in shard.batches:
        training, user = grid(trainings, len(users))
        keys = pl.DataFrame({"training": training, "user_index": user, "truth_index": user})
        batch, groups = Batch(context, "recommendations", users, keys), shard.read("recommendations", trainings)
        in_truth = index_in(truth.users, groups.keys["user_id"])
        for label in ("date", "list_id"):
            _refuse_several_lists(batch, groups.keys, label)
        _count_users(batch, groups.keys, in_truth.is_not_null())
        current = with_list_index(groups, in_truth, trainings)
        lists, earlier = rank_lists(batch, groups.with_keys(list_index=current["list_index"])), None
        if "previous" in plan.inputs:
            previous = shard.read("previous", trainings)
            keys = with_list_index(previous, index_in(truth.users, previous.keys["user_id"]), trainings)
            earlier = Earlier.of(lists, current, Groups(keys, previous.source, previous.order))
        values.append(scorer.score(lists, take(levels[0][1].counts, user) > 0, earlier))
        lengths.append(lists.lengths.to_frame())

    listed = stacked(lengths).to_series()
    eligible = {metric.name: relevant.counts > 0 for own, relevant in levels for metric in own if len(levels) > 1}
    digest = truth.digest() if plan.folds else 0
    return UserValues(
        users,
        joined(values),
        scorer.segments,
        listed=listed,
        eligible=eligible,
        exposure=scorer.exposure,
        digest=digest,
    )


def _count_users(batch: Batch, keys: pl.DataFrame, is_known: pl.Series) -> None:
    models = batch.context.plan.inputs[batch.input].models
    batch.counts.matched.update(models[training] for training in keys["training"].filter(is_known).unique())
    if not is_known.all():
        for training, count in (
            keys.filter(~is_known).group_by("training").agg(pl.col("user_id").n_unique()).iter_rows()
        ):
            batch.context.audit.fired[Rule.USERS_NOT_IN_TRUTH, batch.input, models[training]] += count


def _refuse_several_lists(batch: Batch, keys: pl.DataFrame, label: str) -> None:
    if label not in keys or keys.is_empty() or (keys[label] == keys[label].first()).all():
        return
    values = keys.group_by("training", "user_id").agg(pl.col(label).unique().sort().head(3))
    if len(several := values.filter(pl.col(label).list.len() > 1).sort("training", "user_id")):
        training = several["training"][0]
        several = several.filter(training=training).drop("training")
        raise InputError(
            f"{batch.source_of(training)} has at least {counted(several.height, 'user')} under several values of "
            f"{label!r}, such as {examples(several.iter_rows())}. {CHOOSE_ONE} If they are one list, set "
            f"{mapping(label, NONE)}."
        )
