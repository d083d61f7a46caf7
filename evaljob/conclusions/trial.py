"""The test of a gate's two models, on their own users and under their own design."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from evaljob.conclusions.design import are_paired, cross_validated
from evaljob.metrics import Metric
from evaljob.scoring.sheet import formula_of
from evaljob.scoring.study import Contest, Measurements, Standoff, Study
from evaljob.stats import verdicts
from evaljob.stats.designs import DEFAULT_T
from evaljob.stats.evidence import Evidence
from evaljob.stats.summary import Sample, add, summarise

LEAST_SHARE_OF_LISTS = 0.99


@dataclass(frozen=True)
class Trial:
    study: Study
    contest: Contest
    metric: Metric
    measured: Measurements

    def _over(self, folds: Iterable[int]) -> Standoff:
        standoff: Standoff = functools.reduce(add, (self.measured.standoffs[fold, self.contest] for fold in folds))
        return standoff

    @property
    def _is_across_folds(self) -> bool:
        return bool(self.study.folds) and self.contest.segment in self.study.segments

    @functools.cached_property
    def _standoff(self) -> Standoff:
        """A segment within one fold has no users in the others."""
        return self._over(cross_validated(self.study) if self._is_across_folds else range(self.study.fold_count))

    @functools.cached_property
    def _is_paired(self) -> bool:
        first, second, both = self._over(range(self.study.fold_count)).served
        users, fewest = first + second - both, min(first, second)
        # Where most users of either model also met the other, those are no arms of an A/B test.
        return not self.study.has_users or both > fewest / 2 or are_paired(self.contest.family, users, both, fewest)

    def shortfall(self) -> str | None:
        """Why either model looks half written, in all or in the gate's segment."""
        table, _, segment, model, rival = self.contest
        if not self._is_paired:  # the arms of an A/B test may differ in size, and nobody is scored on an empty list
            return None
        rule = {"log": "served", "scores": f"values of {self.metric.name}"}.get(table, "lists")
        overall = [self.measured.audit[table, name, rule] for name in (model, rival)]
        for (ours, theirs), where in ((overall, ""), (self._standoff.covered.tolist(), f" in {segment}")):
            if theirs < LEAST_SHARE_OF_LISTS * ours:
                return f"{rival} covers only {theirs:,} users against {ours:,}{where}: it may be incomplete."
        summary = self._standoff.summary
        if table != "log" and summary and summary.joint and summary.joint.n < summary.everyone.n[1] / 2:
            shared, theirs = int(summary.joint.n), int(summary.everyone.n[1])
            return f"{model} has values for only {shared:,} of the {theirs:,} users of {rival}: it may be incomplete."
        return None

    def test(self, value_in: Callable[[str, str], float | None]) -> dict[str, float] | None:
        """The design's t-test, without a correction. `value_in` gives the value in a segment of a model."""
        study, contest, metric = self.study, self.contest, self.metric
        recipe = study.recipes[metric.name].for_one_pair()
        if self._is_across_folds:
            parts = [study.within_fold(fold, contest.segment) for fold in cross_validated(study)]
            values = [[value_in(part, model) for part in parts] for model in (contest.model, contest.rival)]
            evidence = Evidence(summarise(Sample(np.array(values, np.float64)), recipe)[0], {}, recipe, "folds")
        elif summary := self._standoff.summary:
            formula = formula_of(metric) if metric.kind == "pooled" else None
            evidence = Evidence(summary, {}, recipe, "paired" if self._is_paired else "independent", formula)
        else:
            return None
        criteria = verdicts.Criteria(metric.direction, study.job.statistics.alpha, "none", None)
        columns = verdicts.compare(evidence, DEFAULT_T[evidence.kind], recipe.pairs, criteria)
        test = {name: float(columns[name][0]) for name in ("difference", "ci_low", "ci_high", "p_value")}
        return None if np.isnan([*test.values()]).any() else test
