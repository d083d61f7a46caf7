"""The `pairwise` table: does model a differ from model b?"""

import polars as pl

from evaljob.analysis.estimates import Estimate
from evaljob.analysis.rows import Blocks
from evaljob.plan.evaluation import EvaluationPlan
from evaljob.stats import verdicts
from evaljob.stats.designs import DEFAULT_T
from evaljob.stats.pairs import pairs_of


def margins_of(plan: EvaluationPlan) -> dict[str, verdicts.Margin]:
    margins = plan.job.statistics.margins
    return {plan.metric(name).name: verdicts.Margin.parse(given) for name, given in margins.items()}


def pairwise_rows(plan: EvaluationPlan, estimates: list[Estimate]) -> Blocks:
    asked, margins = plan.job.statistics, margins_of(plan)
    for one in estimates:
        if one.test_input is None or not (tests := one.design(plan).pairwise):
            continue
        pairs = pairs_of(one.test_input, one.test_input.spec.pairs)
        differences = verdicts.Differences(one.test_input, pairs)
        criteria = verdicts.Criteria(one.metric.direction, asked.alpha, asked.correction, margins.get(one.metric.name))
        a, b = pl.Series(one.family.models).to_numpy()[pairs.models]
        names = {"segment": one.segment, "metric": one.metric.name, "model_a": a, "model_b": b}
        if one.test_input.paired is not None and tests[0] not in (asked.pairwise or ()):
            own = [DEFAULT_T["paired" if is_paired else "independent"] for is_paired in pairs.is_paired]
            yield {**names, "test": own, "is_primary": True, **verdicts.compare(differences, None, criteria)}
            continue
        for at, test in enumerate(tests):
            yield {**names, "test": test, "is_primary": at == 0, **verdicts.compare(differences, test, criteria)}
