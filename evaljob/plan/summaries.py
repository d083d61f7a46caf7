"""What to summarise for each metric."""

import re

from evaljob.config import Job
from evaljob.inputs.listing import Dataset
from evaljob.metrics import Metric
from evaljob.plan.evaluation import Family
from evaljob.plan.score_metrics import decimals_of
from evaljob.stats import designs
from evaljob.stats.summary import SummarySpec


def summary_spec(job: Job, metric: Metric, family: Family, datasets: dict[str, Dataset]) -> SummarySpec:
    statistics, models = job.statistics, family.models
    design = designs.choose("paired", statistics.pairwise, statistics.omnibus, bool(family.seeds))
    decimals = 12
    if family.input == "scores":
        decimals = decimals_of(job, metric, datasets["scores"])
    gated = dict.fromkeys((gate.model, rival) for gate in job.gates for rival in gate.rivals)
    return SummarySpec(
        len(models),
        tuple(family.pairs(statistics.baseline)),
        frozenset(design.pairwise + design.omnibus),
        decimals,
        statistics.permutations,
        tuple((models.index(model), models.index(rival)) for model, rival in gated if {model, rival} <= {*models}),
        metric.bounds,
        family.seeds,
        metric.covariate is not None,
        bool(statistics.margins),
        family.input == "scores" and _units_are_seeds(job, datasets["scores"]),
    )


def _units_are_seeds(job: Job, scores: Dataset) -> bool:
    assert job.scores is not None
    unit = scores.sources[0].columns.get("user_id", "")
    return bool(re.fullmatch(r"(random_?)?seed|random_?state", unit.lower())) or unit == job.scores.columns.get("seed")
