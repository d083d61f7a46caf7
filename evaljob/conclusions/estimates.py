"""Each metric in each segment, ready to be described and tested: over users, and across folds."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from evaljob.conclusions.design import Pairing, cross_validated
from evaljob.conclusions.exposure import over_all_lists
from evaljob.kernels.arrays import Array
from evaljob.metrics import Metric
from evaljob.scoring.formulas import formula_of
from evaljob.scoring.study import Cell, Family, Measurements, RankSums, Study
from evaljob.stats import designs, verdicts
from evaljob.stats.duels import seeded_numbers
from evaljob.stats.evidence import Evidence
from evaljob.stats.seeds import Seeds, mean_over_seeds, over_seeds
from evaljob.stats.summary import Sample, rank, summarise


@dataclass(frozen=True)
class Estimate:
    segment: str  # as the tables name it
    metric: Metric
    family: Family
    cells: tuple[Cell, ...]  # that it rests on: one, or one for each fold
    by_training: Array  # the value of each seed of each model
    columns: dict[str, Array]  # of `summary`, for each model
    evidence: Evidence | None = None  # if it can be tested

    def design(self, study: Study) -> designs.Design:
        """The tests to run."""
        if self.evidence is None or len(self.family.models) < 2:
            return designs.Design("paired", (), ())
        asked = study.job.statistics
        design = designs.choose(self.evidence.kind, asked.pairwise, asked.omnibus, bool(self.family.seeds))
        return design.for_pooled() if self.evidence.formula else design.for_means()


def estimates_of(
    study: Study, measured: Measurements, ranks: RankSums, catalogues: Sequence[pl.Series], pairing: Pairing
) -> list[Estimate]:
    """In the order of the tables: the means over folds first."""
    found = [*_over_users(study, measured, ranks, pairing), *_over_all_lists(study, measured, catalogues)]
    found.sort(key=lambda one: one.cells)
    across, folds = defaultdict[tuple[int, int], list[Estimate]](list), cross_validated(study)
    for one in found if study.folds else ():
        across[one.cells[0][1:]] += [one] * (one.cells[0][0] in folds)
    return [*(_across_folds(study, *key, own) for key, own in sorted(across.items())), *found]


def _names(study: Study, cell: Cell) -> tuple[str, Metric, Family]:
    metric = study.metrics[cell[2]]
    [family] = (family for family in study.families if metric in family.metrics)
    return study.within_fold(cell[0], study.segments[cell[1]]), metric, family


def _seeds(by_training: Array, family: Family) -> Seeds | None:
    return Seeds.of(by_training, family.seeds) if family.seeds else None


def _over_users(study: Study, measured: Measurements, ranks: RankSums, pairing: Pairing) -> Iterator[Estimate]:
    paired = None if pairing.paired is None else np.array(pairing.paired)
    for cell, summary in measured.summaries.items():
        segment, metric, family = _names(study, cell)
        formula = formula_of(metric) if metric.kind == "pooled" else None
        means = (summary.trainings or summary.everyone).mean
        values = formula(means) if formula else means[:, 0]
        recipe, seeds = study.recipes[metric.name], _seeds(values, family)
        evidence = Evidence(summary, ranks.get(cell, {}), recipe, pairing.kind, formula, paired, seeds)
        columns = verdicts.describe(evidence, study.job.statistics.alpha)
        yield Estimate(segment, metric, family, (cell,), values, columns, evidence if study.has_users else None)


def _over_all_lists(study: Study, measured: Measurements, catalogues: Sequence[pl.Series]) -> Iterator[Estimate]:
    numbers = {metric.name: number for number, metric in enumerate(study.metrics)}
    for fold, k in dict.fromkeys(key[:2] for key in measured.exposure):
        metrics = [metric for metric in study.metrics if metric.kind == "global" and metric.k == k]
        counts = {key[2]: sums for key, sums in measured.exposure.items() if key[:2] == (fold, k)}
        family, catalogue = (
            _names(study, (fold, 0, numbers[metrics[0].name]))[2],
            catalogues[fold] if catalogues else None,
        )
        for segment, name, values, users in over_all_lists(metrics, len(family.trainings), counts, catalogue):
            cell = (fold, segment, numbers[name])
            columns = {"value": mean_over_seeds(values, family.seeds), "n": over_seeds(np.fmax, users, family.seeds)}
            yield Estimate(*_names(study, cell), (cell,), values, columns)


def _across_folds(study: Study, segment: int, number: int, parts: list[Estimate]) -> Estimate:
    _, metric, family = _names(study, (0, segment, number))
    statistics, recipe, cells = study.job.statistics, study.recipes[metric.name], tuple(one.cells[0] for one in parts)
    values = np.reshape([one.by_training for one in parts], (len(parts), len(family.trainings))).T
    by_training = np.nansum(values, axis=1) / np.count_nonzero(~np.isnan(values), axis=1)
    units = seeded_numbers(pl.Series([study.folds[cell[0]] for cell in cells]), statistics.seed)
    sample = Sample(mean_over_seeds(values, family.seeds), units=units if "randomization" in recipe.tests else None)
    summary, tallies = summarise(sample, recipe)
    ranks = {tally: rank(tally, counts, recipe) for tally, counts in tallies.items()}
    within = tuple(one.evidence for one in parts if one.evidence)
    evidence = Evidence(summary, ranks, recipe, "folds", seeds=_seeds(by_training, family), folds=within)
    columns = verdicts.describe(evidence, statistics.alpha)
    return Estimate(study.segments[segment], metric, family, cells, by_training, columns, evidence)
