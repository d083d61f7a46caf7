"""Scoring a log: each list on its own rows, then a user's lists averaged."""

import polars as pl

from evaljob.kernels.indexes import distinct, index_in, number_pairs, sums_by, take
from evaljob.plan.evaluation import Family
from evaljob.scoring.accuracy import by_cutoff
from evaljob.scoring.context import Context, any_of
from evaljob.scoring.formulas import mean_by, only_where
from evaljob.scoring.interactions import once_each
from evaljob.scoring.list_scorer import ListScorer, by_threshold
from evaljob.scoring.lists import Batch, rank_lists
from evaljob.scoring.relevant import Relevant, count_grades, relevant_rows
from evaljob.scoring.rules import Rule
from evaljob.scoring.segments import segments_of
from evaljob.scoring.user_values import UserValues


def score_log(family: Family, context: Context) -> UserValues:
    log, groups = context.plan.job.log, context.read("log")
    assert log is not None
    keys, users = groups.keys, distinct([groups.keys["user_id"]])
    # A list is told by its row of the result, which stands for a training and a user, and by its id or else its date.
    row = keys["training"].cast(pl.Int64) * len(users) + index_in(users, keys["user_id"])
    names = next((keys[name] for name in ("list_id", "date") if name in keys), keys["training"])
    row, list_index = number_pairs(row, index_in(names.unique().sort(), names))
    lists = pl.DataFrame({"training": row // len(users), "user_index": row % len(users)})
    batch = Batch(context, "log", users, lists.with_columns(truth_index=pl.int_range(pl.len())))

    groups = groups.with_keys(list_index=list_index).merged("list_index")
    rated = once_each(groups, log.repeats or "max", context.shard.files("log"))
    rated = rated.with_keys(truth_index=rated.keys["list_index"])
    user_of_list = take(users, lists["user_index"])
    if excluded := context.excluded(rated, take(user_of_list, rated.keys["truth_index"])):
        rated = rated.filter_rows(~any_of(excluded))
    context.audit_leakage("log", rated, take(user_of_list, rated.keys["truth_index"]))
    if "seen" in context.plan.columns:
        context.expect_in_train(users)
    levels = []
    for threshold, metrics in by_threshold(family.metrics, log.threshold).items():
        levels.append((metrics, relevant := Relevant(relevant_rows(rated, threshold), len(batch))))
        if threshold is None:
            count_grades(relevant.groups, batch.counts)
    batch.fire(Rule.LISTS_WITHOUT_RELEVANT, levels[0][1].counts == 0)

    scorer = ListScorer(context, levels, segments_of(users, context))
    values = scorer.score(rank_lists(batch, groups), everyone := row.is_not_null())
    for metrics, relevant in levels:
        for alike in by_cutoff(metrics, "hits").values():
            values |= only_where(relevant.counts > 0, {one.name: values[one.name] for one in alike}, otherwise=0)
    size = len(family.trainings) * len(users)
    means = {name: mean_by(frame, row, size) for name, frame in values.items()}
    served = sums_by(everyone.to_frame(), row, size).to_series() > 0
    return UserValues(users, means, scorer.segments, served=served, exposure=scorer.exposure)
