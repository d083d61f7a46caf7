"""What to summarise for each metric."""

import functools
import itertools
import re

from evaljob.config import Job
from evaljob.config.references import parse_reference
from evaljob.inputs.listing import Dataset
from evaljob.metrics import Metric
from evaljob.plan.evaluation import Family
from evaljob.plan.score_metrics import decimals_of
from evaljob.scoring.formulas import pooled_value
from evaljob.stats import designs
from evaljob.stats.placements import DELONG
from evaljob.stats.summary import Formula, SummarySpec


def summary_spec(job: Job, metric: Metric, family: Family, datasets: dict[str, Dataset]) -> SummarySpec:
    statistics, models = job.statistics, family.models
    design = designs.choose("paired", statistics.pairwise, statistics.omnibus, bool(family.seeds))
    pairs = list(itertools.combinations(range(len(models)), 2))
    if statistics.baseline in models:
        pairs = [(at, models.index(statistics.baseline)) for at, one in enumerate(models) if one != statistics.baseline]
        references = {parse_reference(text).name for text in job.references} & {*models}
        own = [at for at, one in enumerate(models) if one not in references and one != statistics.baseline]
        pairs += itertools.product(own, map(models.index, sorted(references - {statistics.baseline})))
    gated = dict.fromkeys((gate.model, rival) for gate in job.gates for rival in gate.rivals)
    return SummarySpec(
        len(models),
        tuple(pairs),
        frozenset(design.pairwise + design.omnibus),
        decimals_of(job, metric, datasets["scores"]) if family.input == "scores" else 12,
        statistics.permutations,
        tuple((models.index(model), models.index(rival)) for model, rival in gated if {model, rival} <= {*models}),
        metric.bounds,
        family.seeds,
        metric.covariate is not None,
        bool(statistics.margins),
        family.input == "scores" and _units_are_seeds(job, datasets["scores"]),
        _formula(metric) if metric.kind == "pooled" else None,
        is_normalised=all("weight" in term.expression.meta.root_names() for term in metric.terms.values()),
    )


def _formula(metric: Metric) -> Formula:
    if metric.is_of_whole_log:
        return DELONG
    # One row has no r2 or normalized_entropy, and the same snips under every model.
    compares_terms = metric.table == "impressions" or "centred_actual" in metric.columns
    return Formula(functools.partial(pooled_value, metric), tuple(metric.terms), compares_terms)


def _units_are_seeds(job: Job, scores: Dataset) -> bool:
    assert job.scores is not None
    unit = scores.sources[0].columns.get("user_id", "")
    is_named_so = re.fullmatch(r"(random_?)?seed|random_?state", unit.lower())
    return bool(unit and (is_named_so or unit == job.scores.columns.get("seed")))
