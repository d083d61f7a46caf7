"""The `gates` table: may this model ship? What cannot be shown fails."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from evaljob.conclusions.drops import rule_on_drop
from evaljob.conclusions.rows import Rows
from evaljob.conclusions.trial import Trial
from evaljob.job import Gate
from evaljob.job.resolve import find_metric
from evaljob.metrics import Metric
from evaljob.results.levels import Levels
from evaljob.scoring.study import Measurements, Study

_SLACK = 1e-12  # a value that equals its bound but for rounding meets it


class Ruling(NamedTuple):
    passed: bool
    reference: float | None
    message: str


@dataclass(frozen=True)
class Gatekeeper:
    study: Study
    measured: Measurements
    summary: pl.DataFrame
    margins: Mapping[str, float]
    earlier: Levels

    def table(self) -> pl.DataFrame:
        rows = Rows("gates")
        for gate in self.study.job.gates:
            metric = find_metric(gate.metric, self.study.metrics)
            value = _value(self.summary, gate.segment, metric, gate.model)
            for condition, target in gate.conditions.items():
                if value is None:
                    ruling = Ruling(False, None, _absent(gate.model, gate, metric))
                elif isinstance(target, str):
                    ruling = self._against(gate, metric, condition, target)
                elif condition == "max_drop":
                    ruling = Ruling(*rule_on_drop(gate, metric, value, self.earlier[gate]))
                else:
                    excess = value - target if condition == "at_least" else target - value
                    passed = excess >= -_SLACK * abs(target)
                    bound = f"{'is' if passed else 'is not'} {condition.replace('_', ' ')} {target:g}"
                    ruling = Ruling(passed, target, f"{value:.6g} {bound}.")
                where = {"segment": gate.segment, "metric": metric.name, "model": gate.model}
                rows.add(**where, condition=condition, target=str(target), value=value, **ruling._asdict())
        return rows.frame()

    def _against(self, gate: Gate, metric: Metric, condition: str, rival: str) -> Ruling:
        reference = _value(self.summary, gate.segment, metric, rival)
        if reference is None:
            return Ruling(False, None, _absent(rival, gate, metric))
        [contest] = (one for one in self.study.contests if one[1:] == (metric.name, gate.segment, gate.model, rival))
        trial = Trial(self.study, contest, metric, self.measured)
        if shortfall := trial.shortfall():
            return Ruling(False, reference, shortfall)
        test = trial.test(lambda segment, model: _value(self.summary, segment, metric, model))
        if test is None:
            return Ruling(False, reference, "There are too few users or folds to test the difference.")
        sign = 1 if metric.direction == "higher" else -1
        gain, least_gain = sign * test["difference"], min(sign * test["ci_low"], sign * test["ci_high"])
        is_real, margin = test["p_value"] < self.study.job.statistics.alpha, self.margins.get(metric.name)
        numbers = "difference {difference:+.3g} ({ci_low:+.3g} to {ci_high:+.3g}), p = {p_value:.2g}".format_map(test)
        if condition == "better_than":
            passed = is_real and gain > 0
            finding = "A significant win" if passed else "No significant win"
        elif margin is not None:
            passed = least_gain >= -margin
            finding = f"A loss beyond {margin:g} is {'' if passed else 'not '}ruled out"
        else:
            passed = not (is_real and gain < 0)
            finding = "No significant loss" if passed else "A significant loss"
        return Ruling(passed, reference, f"{finding}: {numbers}.")


def _value(summary: pl.DataFrame, segment: str, metric: Metric, model: str) -> float | None:
    values = summary.filter(segment=segment, metric=metric.name, model=model)["value"]
    return values[0] if len(values) else None


def _absent(model: str, gate: Gate, metric: Metric) -> str:
    return f"The model {model} is absent, or has no value of {metric.name} in the segment {gate.segment}."
