"""The `gates` table: may this model ship? What cannot be shown fails."""

import math

from evaljob.analysis.estimates import Estimate
from evaljob.analysis.gates.comparisons import compare
from evaljob.analysis.gates.completeness import shortfall_against, shortfall_of
from evaljob.analysis.gates.limits import check_bound, check_drop
from evaljob.analysis.logs import why_unsafe
from evaljob.analysis.measurements import Measurements
from evaljob.analysis.pairing import Pairing
from evaljob.analysis.rows import Blocks
from evaljob.analysis.sample_ratio import Mismatch
from evaljob.errors import unknown
from evaljob.plan.evaluation import ALL, EvaluationPlan
from evaljob.results.levels import Levels


def gates_rows(
    plan: EvaluationPlan,
    measured: Measurements,
    estimates: list[Estimate],
    pairing: Pairing,
    mismatch: Mismatch | None,
    levels: Levels,
) -> Blocks:
    for gate in plan.job.gates:
        metric = plan.metric(gate.metric)
        by_segment = {one.segment: one for one in estimates if one.metric.name == metric.name}
        estimate, models = by_segment.get(gate.segment), plan.family_of(metric).models
        values = dict(zip(models, estimate.columns["value"].tolist(), strict=True)) if estimate else {}
        values = {model: value for model, value in values.items() if not math.isnan(value)}
        for condition, target in gate.conditions.items():
            named = [gate.model, target] if isinstance(target, str) else [gate.model]
            absent, reference = [model for model in named if model not in values], None
            if gate.segment not in by_segment and by_segment:
                passed, message = False, str(unknown(f"segment of {metric.name}", gate.segment, by_segment))
            elif absent or estimate is None:
                message = f"The model {absent[0]} is absent, or has no value of {metric.name}"
                passed, message = False, f"{message} in the segment {gate.segment}."
            elif isinstance(target, str):
                reference, pair = values[target], (models.index(gate.model), models.index(target))
                shortfall = shortfall_against(estimate, by_segment.get(ALL, estimate), pair, measured, pairing)
                if target in plan.references and metric.k:  # it lists all that it has, however few
                    shortfall = None
                passed, message = (False, shortfall) if shortfall else compare(plan, estimate, pair, condition)
            elif condition == "max_drop":
                reference = level.value if (level := levels[gate]) else None
                passed, message = check_drop(gate, metric, values[gate.model], level)
            else:
                reference, shortfall = target, shortfall_of(estimate, models.index(gate.model), measured, pairing)
                passed, message = (
                    (False, shortfall) if shortfall else check_bound(values[gate.model], condition, target)
                )
            if estimate and not absent and (unsafe := _unsafe_weights(estimate, named, measured)):
                passed, message = False, unsafe
            if mismatch and {*named} & {*mismatch.arms}:
                passed, message = False, mismatch.notice.message
            names = {"segment": gate.segment, "metric": metric.name, "model": gate.model, "condition": condition}
            numbers = {"target": str(target), "value": values.get(gate.model), "reference": reference}
            yield {**names, **numbers, "passed": passed, "message": message}


def _unsafe_weights(estimate: Estimate, named: list[str], measured: Measurements) -> str | None:
    for weights in (measured.weights[key] for key in estimate.keys if key in measured.weights):
        for model in named:
            if weights.are_unsafe[at := estimate.family.models.index(model)]:
                return f"{model}: {why_unsafe(weights, at)}"
    return None
