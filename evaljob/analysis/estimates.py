"""Each metric in each segment, ready to be described and tested: over users, and across folds."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from evaljob.analysis.design import Pairing, cross_validated
from evaljob.analysis.exposure import over_all_lists
from evaljob.kernels.arrays import Array
from evaljob.metrics import Metric
from evaljob.plan.evaluation import Cell, EvaluationPlan, Family, Measurements, RankSums
from evaljob.scoring.formulas import formula_of
from evaljob.stats import designs, verdicts
from evaljob.stats.seeds import Seeds, mean_over_seeds, over_seeds
from evaljob.stats.summary import Sample, rank, summarise
from evaljob.stats.test_input import TestInput
from evaljob.stats.within_user import seeded_numbers


@dataclass(frozen=True)
class Estimate:
    segment: str  # as the tables name it
    metric: Metric
    family: Family
    cells: tuple[Cell, ...]  # that it rests on: one, or one for each fold
    by_training: Array  # the value of each seed of each model
    columns: dict[str, Array]  # of `summary`, for each model
    evidence: TestInput | None = None  # if it can be tested

    def design(self, plan: EvaluationPlan) -> designs.Design:
        """The tests to run."""
        if self.evidence is None or len(self.family.models) < 2:
            return designs.Design("paired", (), ())
        asked = plan.job.statistics
        design = designs.choose(self.evidence.kind, asked.pairwise, asked.omnibus, bool(self.family.seeds))
        return design.for_pooled() if self.evidence.formula else design.for_means()


def estimates_of(
    plan: EvaluationPlan, measured: Measurements, ranks: RankSums, catalogues: Sequence[pl.Series], pairing: Pairing
) -> list[Estimate]:
    """In the order of the tables: the means over folds first."""
    found = [*_over_users(plan, measured, ranks, pairing), *_over_all_lists(plan, measured, catalogues)]
    found.sort(key=lambda one: one.cells)
    across, folds = defaultdict[tuple[int, int], list[Estimate]](list), cross_validated(plan)
    for one in found if plan.folds else ():
        across[one.cells[0][1:]] += [one] * (one.cells[0][0] in folds)
    return [*(_across_folds(plan, *key, own) for key, own in sorted(across.items())), *found]


def _names(plan: EvaluationPlan, cell: Cell) -> tuple[str, Metric, Family]:
    metric = plan.metrics[cell[2]]
    [family] = (family for family in plan.families if metric in family.metrics)
    return plan.within_fold(cell[0], plan.segments[cell[1]]), metric, family


def _seeds(by_training: Array, family: Family) -> Seeds | None:
    return Seeds.of(by_training, family.seeds) if family.seeds else None


def _over_users(plan: EvaluationPlan, measured: Measurements, ranks: RankSums, pairing: Pairing) -> Iterator[Estimate]:
    paired = None if pairing.paired is None else np.array(pairing.paired)
    for cell, summary in measured.summaries.items():
        segment, metric, family = _names(plan, cell)
        formula = formula_of(metric) if metric.kind == "pooled" else None
        means = (summary.trainings or summary.everyone).mean
        values = formula(means) if formula else means[:, 0]
        recipe, seeds = plan.specs[metric.name], _seeds(values, family)
        evidence = TestInput(summary, ranks.get(cell, {}), recipe, pairing.kind, formula, paired, seeds)
        columns = verdicts.describe(evidence, plan.job.statistics.alpha)
        yield Estimate(segment, metric, family, (cell,), values, columns, evidence if plan.has_users else None)


def _over_all_lists(
    plan: EvaluationPlan, measured: Measurements, catalogues: Sequence[pl.Series]
) -> Iterator[Estimate]:
    numbers = {metric.name: number for number, metric in enumerate(plan.metrics)}
    for fold, k in dict.fromkeys(key[:2] for key in measured.exposure):
        metrics = [metric for metric in plan.metrics if metric.kind == "global" and metric.k == k]
        counts = {key[2]: sums for key, sums in measured.exposure.items() if key[:2] == (fold, k)}
        family, catalogue = (
            _names(plan, (fold, 0, numbers[metrics[0].name]))[2],
            catalogues[fold] if catalogues else None,
        )
        for segment, name, values, users in over_all_lists(metrics, len(family.trainings), counts, catalogue):
            cell = (fold, segment, numbers[name])
            columns = {"value": mean_over_seeds(values, family.seeds), "n": over_seeds(np.fmax, users, family.seeds)}
            yield Estimate(*_names(plan, cell), (cell,), values, columns)


def _across_folds(plan: EvaluationPlan, segment: int, number: int, parts: list[Estimate]) -> Estimate:
    _, metric, family = _names(plan, (0, segment, number))
    statistics, recipe, cells = plan.job.statistics, plan.specs[metric.name], tuple(one.cells[0] for one in parts)
    values = np.reshape([one.by_training for one in parts], (len(parts), len(family.trainings))).T
    by_training = np.nansum(values, axis=1) / np.count_nonzero(~np.isnan(values), axis=1)
    units = seeded_numbers(pl.Series([plan.folds[cell[0]] for cell in cells]), statistics.seed)
    sample = Sample(mean_over_seeds(values, family.seeds), units=units if "randomization" in recipe.tests else None)
    summary, tallies = summarise(sample, recipe)
    ranks = {tally: rank(tally, counts, recipe) for tally, counts in tallies.items()}
    within = tuple(one.evidence for one in parts if one.evidence)
    evidence = TestInput(summary, ranks, recipe, "folds", seeds=_seeds(by_training, family), folds=within)
    columns = verdicts.describe(evidence, statistics.alpha)
    return Estimate(plan.segments[segment], metric, family, cells, by_training, columns, evidence)
