"""The `pairwise` table: does model a differ from model b?"""

import polars as pl

from evaljob.analysis.estimates import Estimate
from evaljob.analysis.rows import Rows
from evaljob.config.resolve import find_metric
from evaljob.plan.evaluation import EvaluationPlan
from evaljob.stats import verdicts
from evaljob.stats.designs import DEFAULT_T
from evaljob.stats.pairs import pairs_of


def margins_of(plan: EvaluationPlan) -> dict[str, verdicts.Margin]:
    margins = plan.job.statistics.margins
    return {find_metric(name, plan.metrics).name: verdicts.Margin.parse(given) for name, given in margins.items()}


def pairwise_table(plan: EvaluationPlan, estimates: list[Estimate]) -> pl.DataFrame:
    rows, statistics, margins = Rows("pairwise"), plan.job.statistics, margins_of(plan)
    for one in estimates:
        if one.evidence is None or not (tests := one.design(plan).pairwise):
            continue
        pairs = pairs_of(one.evidence, one.evidence.recipe.pairs)
        differences = verdicts.Differences(one.evidence, pairs)
        criteria = verdicts.Criteria(
            one.metric.direction, statistics.alpha, statistics.correction, margins.get(one.metric.name)
        )
        a, b = pl.Series(one.family.models).to_numpy()[pairs.models]
        where = {"segment": one.segment, "metric": one.metric.name, "model_a": a, "model_b": b}
        if one.evidence.paired is not None and tests[0] not in (statistics.pairwise or ()):
            names = [DEFAULT_T["paired" if is_paired else "independent"] for is_paired in pairs.is_paired]
            rows.add(**where, test=names, is_primary=True, **verdicts.compare(differences, None, criteria))
            continue
        for test in tests:
            rows.add(**where, test=test, is_primary=test == tests[0], **verdicts.compare(differences, test, criteria))
    return rows.frame()
