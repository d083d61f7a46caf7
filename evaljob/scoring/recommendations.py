"""Scoring each model's one list for each user, against truth."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
import polars as pl

from evaljob.arrays import Array
from evaljob.errors import InputError, counted, examples
from evaljob.inputs import times
from evaljob.inputs.columns import NONE, mapping
from evaljob.scoring.describing import Earlier
from evaljob.scoring.groups import Groups, locate
from evaljob.scoring.scorer import CHOOSE_ONE, Scorer, Slots, by_threshold
from evaljob.scoring.segments import Population
from evaljob.scoring.study import Audit, Family, Scored
from evaljob.scoring.truth import Relevant, Truth, relevant_rows


def score_recommendations(family: Family, population: Population, truth: Truth, audit: Audit) -> Scored:
    job, shard = population.study.job, population.shard
    assert job.truth is not None
    truth = truth.deduplicated(job.truth.repeats or "max", shard.files("truth"), audit)
    population.audit_leakage("truth", truth.users.gather(truth.groups.slots), truth.groups, audit)
    levels = by_threshold(family, job.truth.threshold, audit)
    parts = [_score(own, population, truth, threshold, counts) for threshold, own, counts in levels]
    scored = parts[0] if len(parts) == 1 else _united(parts)
    audit["truth", None, "users_without_relevant"] += len(truth.users) - len(parts[0].users)
    return replace(scored, truth_digest=truth.digest()) if population.study.folds else scored


def _united(parts: list[Scored]) -> Scored:
    """Over the users of the lowest threshold, who include the others. Those are null on the higher ones' metrics."""
    widest, values, eligible = max(parts, key=lambda part: len(part.users)), {}, {}
    for part in parts:
        is_own = widest.users.is_in(part.users.implode()).to_numpy()
        for name, own in part.values.items():
            values[name], eligible[name] = np.full((*own.shape[:2], len(is_own)), np.nan), is_own
            values[name][..., is_own] = own
    return replace(widest, values=values, eligible=eligible, exposure=parts[0].exposure)


def _score(family: Family, population: Population, truth: Truth, threshold: float | None, audit: Audit) -> Scored:
    shard, relevant = population.shard, relevant_rows(truth.groups, threshold, "truth", audit)
    is_evaluated = np.bincount(relevant.slots, minlength=len(truth.users)) > 0
    users = truth.users.filter(is_evaluated)
    audit["recommendations", None, "evaluated"] += len(users)
    user_of_truth = np.append(np.where(is_evaluated, is_evaluated.cumsum() - 1, -1), -1)

    n = max(len(users), 1)
    slots = Slots(len(family.trainings) * len(users), lambda slots: slots // n, lambda slots: slots % n)
    relevant = replace(relevant, slots=user_of_truth[relevant.slots])
    scorer = Scorer(family, population, users, slots, Relevant(relevant, len(users)), audit)
    listed = np.zeros(slots.size, np.int32)
    for models in shard.batches:
        runs = shard.read("recommendations", models)
        model, in_truth = runs.heads["model"].to_numpy().astype(np.int64), locate(truth.users, runs.heads["user_id"])
        for label in ("date", "list_id"):
            _refuse_several_lists(scorer, runs.heads, label)
        _count_users(scorer, runs.heads, model, in_truth)
        user = user_of_truth[in_truth]
        slot = np.where(user < 0, -1, model * n + user)
        groups = Groups.of(runs, slot)
        listed[groups.slots] = groups.lengths
        earlier = cache(partial(_earlier, scorer, models, runs.heads, slot))
        scorer.score(groups, range(models.start * n, models.stop * n, n), earlier)
    scorer.count_slots()
    values, listed = scorer.sheet.by_model(len(family.trainings)), listed.reshape(len(family.trainings), len(users))
    return Scored(users, values, scorer.segments, exposure=scorer.exposure, covered=listed > 0, listed=listed)


def _count_users(scorer: Scorer, heads: pl.DataFrame, model: Array, in_truth: Array) -> None:
    names, is_known = [one.model for one in scorer.family.trainings], in_truth >= 0
    for at in np.flatnonzero(np.bincount(model if is_known.all() else model[is_known])):
        scorer.audit["recommendations", names[at], "has users of truth"] += 1
    if not is_known.all():
        for at, count in heads.filter(~is_known).group_by("model").agg(pl.col("user_id").n_unique()).iter_rows():
            scorer.audit["recommendations", names[at], "users_not_in_truth"] += count


def _refuse_several_lists(scorer: Scorer, heads: pl.DataFrame, label: str) -> None:
    if label not in heads or heads.is_empty() or (heads[label] == heads[label].first()).all():
        return
    values = heads.group_by("model", "user_id").agg(pl.col(label).unique().sort().head(3))
    if len(several := values.filter(pl.col(label).list.len() > 1).sort("model", "user_id")):
        model = several["model"][0]
        several = several.filter(model=model).drop("model")
        raise InputError(
            f"{scorer.shard.files('recommendations', model)}: model {scorer.family.trainings[model].model!r} "
            f"has at least {counted(several.height, 'user')} under several values of {label!r}, such as "
            f"{examples(several.iter_rows())}. {CHOOSE_ONE} If they are one list, set {mapping(label, NONE)}."
        )


def _earlier(scorer: Scorer, models: range, heads: pl.DataFrame, slot: Array) -> Earlier:
    """The same models' lists from before the evaluated ones."""

    def days(table: str, heads: pl.DataFrame) -> Array:
        spelt = heads["date"].unique()
        numbers = times.days(spelt, column="date", source=scorer.shard.files(table)).to_physical().to_numpy()
        return numbers[locate(spelt, heads["date"])].astype(np.int64)

    n = len(scorer.users)
    first, size = models.start * n, len(models) * n
    today = np.full(size + 1, np.datetime64(scorer.study.date, "D").astype(np.int64))
    if "date" in heads:
        today[np.where(slot < 0, size, slot - first)] = days("recommendations", heads)
    runs = scorer.shard.read("previous", models)
    user, day = locate(scorer.users, runs.heads["user_id"]), days("previous", runs.heads)
    owner = np.where(user < 0, size, runs.heads["model"].to_numpy().astype(np.int64) * n + user - first)
    is_earlier = (user >= 0) & (day < today[owner])
    dates, date = np.unique(day, return_inverse=True)
    keys, number = np.unique((owner * len(dates) + date)[is_earlier], return_inverse=True)
    owners = keys // max(len(dates), 1)
    numbers = np.full(len(owner), -1)
    numbers[is_earlier] = number
    lists = scorer.arrange("previous", Groups.of(runs, numbers), lambda lists: owners[lists] + first).with_ties_cut()
    is_latest = np.append(owners[1:] != owners[:-1], True)
    scorer.count("no_earlier_list", np.setdiff1d(slot[slot >= 0], owners + first))
    return Earlier(lists, owners[lists.groups.slots], is_latest[lists.groups.slots], first, size)
