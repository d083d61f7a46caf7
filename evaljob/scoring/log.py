"""Scoring a log: each list on its own rows, then a user's lists averaged."""

from typing import NoReturn

import numpy as np

from evaljob.scoring.groups import Groups, distinct, locate
from evaljob.scoring.scorer import Scorer, Slots, by_threshold
from evaljob.scoring.segments import Population
from evaljob.scoring.study import Audit, Family, Scored
from evaljob.scoring.truth import Relevant, relevant_rows, without_repeats


def score_log(family: Family, population: Population, audit: Audit) -> Scored:
    job, shard = population.study.job, population.shard
    assert job.log is not None
    runs = shard.read("log")
    heads, models = runs.heads, len(family.trainings)
    users = distinct([heads["user_id"]])
    n = max(len(users), 1)
    cell = heads["model"].to_numpy().astype(np.int64) * n + locate(users, heads["user_id"])
    names = heads.get_column("list_id", default=None) if "list_id" in heads else heads.get_column("date", default=None)
    name = 0 if names is None else locate(names.unique().sort(), names)
    keys, slot = np.unique(cell << 32 | name, return_inverse=True)
    cell_of_list = keys >> 32

    groups = Groups.of(runs, slot)
    rated = without_repeats(groups, job.log.repeats or "max", shard.files("log"))[0]
    population.audit_leakage("log", users.gather(cell_of_list[rated.slots] % n), rated, audit)
    slots = Slots(len(keys), lambda slots: cell_of_list[slots] // n, lambda slots: cell_of_list[slots] % n)
    scorers = []
    for threshold, own, counts in by_threshold(family, job.log.threshold, audit):
        relevant = Relevant(relevant_rows(rated, threshold, "log", counts), len(keys))
        scorers.append(scorer := Scorer(own, population, users, slots, relevant, counts))
        scorer.count("lists_without_relevant", np.flatnonzero(relevant.counts == 0))
        scorer.score(groups, range(1), _no_earlier_lists)
        scorer.count_slots()

    cells = models * len(users)
    means = {}
    for metric, by_list in (pair for scorer in scorers for pair in scorer.sheet.values.items()):
        is_defined = ~np.isnan(by_list[0])
        own = cell_of_list[is_defined]
        sums = np.stack([np.bincount(own, term[is_defined], cells) for term in by_list])
        means[metric] = (sums / np.bincount(own, minlength=cells)).reshape(len(sums), models, len(users)).swapaxes(0, 1)
    served = (np.bincount(cell_of_list, minlength=cells) > 0).reshape(models, len(users))
    return Scored(users, means, scorers[0].segments, served, scorers[0].exposure)


def _no_earlier_lists() -> NoReturn:
    raise AssertionError("temporal metrics on a log are refused with the job")
