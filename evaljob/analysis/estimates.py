"""Each metric in each segment, ready to be described and tested: over users, and across folds."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from evaljob.analysis.exposure import over_all_lists
from evaljob.analysis.measurements import Measurements, RankSums, SummaryKey
from evaljob.analysis.pairing import Pairing
from evaljob.analysis.whole_log import over_all_rows
from evaljob.grouping import grouped
from evaljob.kernels.arrays import Array
from evaljob.kernels.seeded import seeded_numbers
from evaljob.metrics import Metric
from evaljob.plan.evaluation import EvaluationPlan, Family
from evaljob.scoring.catalogue import Listed
from evaljob.scoring.exposure import Scope
from evaljob.stats import designs, verdicts
from evaljob.stats.seeds import Seeds, mean_over_seeds, over_seeds
from evaljob.stats.summary import Sample, rank, summarise
from evaljob.stats.test_input import TestInput


@dataclass(frozen=True)
class Estimate:
    segment: str  # as the tables name it
    metric: Metric
    family: Family
    keys: tuple[SummaryKey, ...]  # that it rests on: one, or one for each fold
    by_training: Array  # the value of each seed of each model
    columns: dict[str, Array]  # of `summary`, for each model
    test_input: TestInput | None = None  # if it can be tested

    def design(self, plan: EvaluationPlan) -> designs.Design:
        """The tests to run."""
        if self.test_input is None or len(self.family.models) < 2:
            return designs.Design("paired", (), ())
        asked = plan.job.statistics
        design = designs.choose(self.test_input.kind, asked.pairwise, asked.omnibus, bool(self.family.seeds))
        return design.for_pooled() if self.test_input.formula else design.for_means()


def estimates_of(
    plan: EvaluationPlan, measured: Measurements, ranks: RankSums, catalogues: Sequence[Listed], pairing: Pairing
) -> list[Estimate]:
    """In the order of the tables: the means over folds first."""
    found = [*_over_users(plan, measured, ranks, pairing), *_over_all_lists(plan, measured, catalogues)]
    for key, users, values in over_all_rows(plan, measured):
        seeds = plan.families[0].seeds
        columns = {"value": mean_over_seeds(values, seeds), "n": over_seeds(np.fmax, users, seeds)}
        found.append(Estimate(*_names(plan, key), (key,), values, columns))
    found.sort(key=lambda one: one.keys)
    across = defaultdict[SummaryKey, list[Estimate]](list)
    for one in found if plan.folds else ():
        across[one.keys[0]._replace(fold=0)] += [one] * (one.keys[0].fold in plan.averaged_folds)
    recurring = {family.input for family in plan.families if _users_recur(plan, measured, family.input)}
    return [*(_across_folds(plan, key, own, recurring) for key, own in sorted(across.items())), *found]


def _users_recur(plan: EvaluationPlan, measured: Measurements, input: str) -> bool:
    """Whether some are in several folds. The folds' samples go by one hash, and so tend to hold the same users."""
    samples = [one.users for fold in plan.averaged_folds if (one := measured.users.get((input, fold)))]
    return bool(samples) and pl.concat(samples).is_duplicated().any()


def _names(plan: EvaluationPlan, key: SummaryKey) -> tuple[str, Metric, Family]:
    return plan.segment_name(key.fold, key.segment), plan.metrics[key.metric], plan.family_of(plan.metrics[key.metric])


def _over_users(plan: EvaluationPlan, measured: Measurements, ranks: RankSums, pairing: Pairing) -> Iterator[Estimate]:
    paired = None if pairing.paired is None else np.array(pairing.paired)
    for key, summary in measured.summaries.items():
        spec, means = plan.specs[plan.metrics[key.metric].name], (summary.trainings or summary.everyone).mean
        values = spec.formula(means) if spec.formula else means[:, 0]
        seeds = Seeds.of(values, spec.seeds)
        data = TestInput(
            summary,
            ranks.get(key, {}),
            spec,
            pairing.kind,
            spec.formula,
            paired,
            seeds,
            weights=measured.weights.get(key),
        )
        columns = verdicts.describe(data, plan.job.statistics.alpha)
        yield Estimate(*_names(plan, key), (key,), values, columns, data if plan.has_users else None)


def _over_all_lists(plan: EvaluationPlan, measured: Measurements, catalogues: Sequence[Listed]) -> Iterator[Estimate]:
    numbered = ((at, one) for at, one in enumerate(plan.metrics) if one.table == "exposure")
    alike = grouped(numbered, lambda pair: (Scope(pair[1].k, pair[1].of_all_users), pair[1].by))
    for fold, (scope, by) in itertools.product(range(plan.fold_count), alike):
        metrics, exposure = dict(alike[scope, by]), measured.exposure[fold, scope]
        family = plan.family_of(metrics[min(metrics)])
        users = np.zeros((len(plan.segments), len(family.trainings)))
        values = np.full((*users.shape, len(metrics)), np.nan)
        catalogue = catalogues[fold] if catalogues else None
        for segment, training, count, row in over_all_lists([*metrics.values()], exposure, catalogue):
            users[segment, training], values[segment, training] = count, row
        values[np.isinf(values)] = np.nan
        for segment in np.flatnonzero(users.any(axis=1)).tolist():
            n = over_seeds(np.fmax, users[segment], family.seeds)
            for number, own in zip(metrics, values[segment].T, strict=True):
                key = SummaryKey(fold, segment, number)
                yield Estimate(*_names(plan, key), (key,), own, {"value": mean_over_seeds(own, family.seeds), "n": n})


def _across_folds(plan: EvaluationPlan, key: SummaryKey, parts: list[Estimate], recurring: set[str]) -> Estimate:
    """Each fold's value is one unit of the tests, as a user's is within a fold."""
    _, metric, family = _names(plan, key)
    statistics, spec, keys = plan.job.statistics, plan.specs[metric.name], tuple(one.keys[0] for one in parts)
    values = np.reshape([one.by_training for one in parts], (len(parts), len(family.trainings))).T
    by_training = np.nansum(values, axis=1) / np.count_nonzero(~np.isnan(values), axis=1)
    units = seeded_numbers(pl.Series([plan.folds[one.fold] for one in keys]), statistics.seed)
    sample = Sample(mean_over_seeds(values, spec.seeds), units=units if "randomization" in spec.tests else None)
    summary, to_rank = summarise(sample, spec)
    ranks = {rank_set: rank(rank_set, counts, spec) for rank_set, counts in to_rank.items()}
    within = tuple(one.test_input for one in parts if one.test_input)
    seeds, users_recur = Seeds.of(by_training, spec.seeds), family.input in recurring
    data = TestInput(summary, ranks, spec, "folds", seeds=seeds, folds=within, users_recur=users_recur)
    columns = verdicts.describe(data, statistics.alpha)
    return Estimate(str(plan.segments[key.segment]), metric, family, keys, by_training, columns, data)
