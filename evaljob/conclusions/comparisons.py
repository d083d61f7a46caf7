"""The `summary`, `pairwise`, `omnibus` and `holdout` tables."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from evaljob.arrays import Array
from evaljob.conclusions.design import cross_validated
from evaljob.conclusions.exposure import over_all_lists
from evaljob.conclusions.rows import Rows
from evaljob.job.resolve import find_metric
from evaljob.metrics import Metric
from evaljob.scoring.sheet import formula_of
from evaljob.scoring.study import ALL, Cell, Family, Measurements, RankSums, Study
from evaljob.stats import designs, verdicts
from evaljob.stats.designs import Design
from evaljob.stats.duels import seeded_numbers
from evaljob.stats.evidence import Evidence, estimate
from evaljob.stats.summary import Sample, rank, summarise


class Comparisons:
    def __init__(self, study: Study, design: Design) -> None:
        self.study, self.design, self.statistics = study, design, study.job.statistics
        self.summary, self.pairwise, self.omnibus = Rows("summary"), Rows("pairwise"), Rows("omnibus")
        self.holdout = Rows("holdout")
        self.families = {metric.name: family for family in study.families for metric in family.metrics}
        self.margins = {
            find_metric(name, study.metrics).name: margin for name, margin in self.statistics.margins.items()
        }
        self.across_folds = designs.choose("folds", self.statistics.pairwise, self.statistics.omnibus)

    def fill(self, measured: Measurements, ranks: RankSums, catalogues: Sequence[pl.Series]) -> None:
        study = self.study
        described = dict(self._over_all_lists(measured, catalogues))
        evidence = {}
        for cell, summary in measured.summaries.items():
            metric = study.metrics[cell[2]]
            formula = formula_of(metric) if metric.kind == "pooled" else None
            described[cell] = verdicts.describe(estimate(summary.everyone, formula), self.statistics.alpha)
            evidence[cell] = Evidence(
                summary, ranks.get(cell, {}), study.recipes[metric.name], self.design.kind, formula
            )
        if study.folds:
            by_fold: dict[tuple[int, int], dict[int, Array]] = defaultdict(dict)
            for (fold, segment, number), columns in sorted(described.items()):
                by_fold[segment, number][fold] = columns["value"]
            for (segment, number), values in sorted(by_fold.items()):
                self._fill_across_folds(study.segments[segment], study.metrics[number], values)
        for cell, columns in sorted(described.items()):
            name, metric = study.within_fold(cell[0], study.segments[cell[1]]), study.metrics[cell[2]]
            self.summary.add(segment=name, metric=metric.name, model=self.families[metric.name].models, **columns)
            if cell in evidence and study.has_users:
                design = self.design.for_pooled() if metric.kind == "pooled" else self.design.for_means()
                self._test(name, metric, evidence[cell], design)

    def _over_all_lists(
        self, measured: Measurements, catalogues: Sequence[pl.Series]
    ) -> Iterator[tuple[Cell, dict[str, Array]]]:
        numbers = {metric.name: number for number, metric in enumerate(self.study.metrics)}
        for fold, k in dict.fromkeys(key[:2] for key in measured.exposure):
            metrics = [metric for metric in self.study.metrics if metric.kind == "global" and metric.k == k]
            counts = {key[2]: sums for key, sums in measured.exposure.items() if key[:2] == (fold, k)}
            models, catalogue = len(self.families[metrics[0].name].models), catalogues[fold] if catalogues else None
            for segment, name, values, users in over_all_lists(metrics, models, counts, catalogue):
                yield (fold, segment, numbers[name]), {"value": values, "n": users}

    def _fill_across_folds(self, segment: str, metric: Metric, by_fold: dict[int, Array]) -> None:
        study, models = self.study, self.families[metric.name].models
        folds, recipe = cross_validated(study), study.recipes[metric.name]
        values = np.stack([by_fold.get(fold, np.full(len(models), np.nan)) for fold in folds], axis=1)
        units = seeded_numbers(pl.Series([study.folds[fold] for fold in folds]), self.statistics.seed)
        summary, tallies = summarise(Sample(values, units=units), recipe)
        ranks = {key: one for kind, counts in tallies.items() for key, one in rank(kind, counts, recipe).items()}
        columns = verdicts.describe(estimate(summary.everyone, None), self.statistics.alpha)
        self.summary.add(segment=segment, metric=metric.name, model=models, **columns)
        self._test(segment, metric, Evidence(summary, ranks, recipe, "folds"), self.across_folds.for_means())
        for fold in by_fold.keys() - folds if segment == ALL else ():
            mean, holdout = columns["value"], by_fold[fold]
            gap = np.where(holdout == mean, 0, (holdout - mean) / np.abs(mean))
            self.holdout.add(model=models, metric=metric.name, folds=mean, holdout=holdout, gap=gap)

    def _test(self, segment: str, metric: Metric, evidence: Evidence, design: Design) -> None:
        family: Family = self.families[metric.name]
        if len(family.models) < 2:
            return
        statistics, names = self.statistics, np.array(family.models, object)
        where = {"segment": segment, "metric": metric.name}
        for test in design.omnibus:
            self.omnibus.add(
                **where, test=test, is_primary=test == design.omnibus[0], **verdicts.overall(evidence, test)
            )
        pairs = family.pairs(statistics.baseline)
        a, b = names[np.array(pairs).T]
        margin = self.margins.get(metric.name)
        criteria = verdicts.Criteria(metric.direction, statistics.alpha, statistics.correction, margin)
        for test in design.pairwise:
            columns = verdicts.compare(evidence, test, pairs, criteria)
            self.pairwise.add(
                **where, test=test, model_a=a, model_b=b, is_primary=test == design.pairwise[0], **columns
            )
