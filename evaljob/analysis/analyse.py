"""All the tables of a run."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from evaljob.analysis.audit import audit_table
from evaljob.analysis.bins import bins_table, residuals_table
from evaljob.analysis.design import check_split, cross_validated, recognise
from evaljob.analysis.estimates import estimates_of
from evaljob.analysis.gates import Gatekeeper
from evaljob.analysis.holdout import holdout_table
from evaljob.analysis.omnibus import models_left_out, omnibus_table
from evaljob.analysis.pairwise import pairwise_table
from evaljob.analysis.summary import summary_table
from evaljob.errors import InputError
from evaljob.plan.evaluation import Audit, EvaluationPlan, Measurements, RankSums
from evaljob.results.levels import Levels
from evaljob.stats import designs

_NOBODY = {
    "recommendations": "No user in [truth] has a relevant item. Check `threshold` and `where`.",
    "predictions": "There is no row that all models predict. Check the ids in [predictions], and `where`.",
}


def refuse_no_users(plan: EvaluationPlan, audit: Audit) -> None:
    for family in plan.families:
        if not audit[family.input, None, "users"]:
            raise InputError(_NOBODY.get(family.input, f"[{family.input}] has no rows. Check `where`."))


@np.errstate(all="ignore")
def analyse(
    plan: EvaluationPlan, measured: Measurements, ranks: RankSums, catalogues: Sequence[pl.Series], earlier: Levels
) -> tuple[dict[str, pl.DataFrame], dict[str, Any]]:
    """The tables by name, and the design for the manifest."""
    pairing, asked = recognise(plan, measured), plan.job.statistics
    reason, has_seeds = pairing.reason, any(family.seeds for family in plan.families)
    design = designs.choose(pairing.kind, asked.pairwise, asked.omnibus, has_seeds)
    estimates, split = estimates_of(plan, measured, ranks, catalogues, pairing), check_split(plan, measured, pairing)
    summary = summary_table(estimates)
    holdout = holdout_table(plan, summary)
    tables = {
        "summary": summary,
        "pairwise": pairwise_table(plan, estimates),
        "omnibus": omnibus_table(plan, estimates),
        "audit": audit_table(plan, measured, design, holdout, [*split.notices, *models_left_out(plan, estimates)]),
        "gates": Gatekeeper(plan, measured, estimates, pairing, split, earlier).table(),
        "bins": bins_table(plan, measured),
        "residuals": residuals_table(plan, measured),
        "holdout": holdout,
    }
    if has_seeds:
        reason += " A user's value is the mean over a model's seeds; intervals and verdicts cover users and seeds."
    if plan.folds:
        design = designs.choose("folds", asked.pairwise, asked.omnibus, has_seeds)
        reason = f"Values are means over {len(cross_validated(plan))} folds, which share training data. {reason}"
    elif all(metric.kind != "mean" for metric in plan.metrics):
        design = design.for_pooled()
    return tables, {
        "kind": design.kind,
        "reason": reason,
        "pairwise": list(design.pairwise),
        "omnibus": list(design.omnibus),
    }
