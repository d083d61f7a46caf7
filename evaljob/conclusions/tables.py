"""All the tables of a run."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from evaljob.conclusions.audit import audit_table
from evaljob.conclusions.bins import bins_table, residuals_table
from evaljob.conclusions.design import check_split, cross_validated, recognise
from evaljob.conclusions.estimates import estimates_of
from evaljob.conclusions.gates import Gatekeeper
from evaljob.conclusions.holdout import holdout_table
from evaljob.conclusions.omnibus import models_left_out, omnibus_table
from evaljob.conclusions.pairwise import pairwise_table
from evaljob.conclusions.summary import summary_table
from evaljob.errors import InputError
from evaljob.results.levels import Levels
from evaljob.scoring.study import Audit, Measurements, RankSums, Study
from evaljob.stats import designs

_NOBODY = {
    "recommendations": "No user in [truth] has a relevant item. Check `threshold` and `where`.",
    "predictions": "There is no row that all models predict. Check the ids in [predictions], and `where`.",
}


def refuse_no_users(study: Study, audit: Audit) -> None:
    for family in study.families:
        if not audit[family.table, None, "users"]:
            raise InputError(_NOBODY.get(family.table, f"[{family.table}] has no rows. Check `where`."))


@np.errstate(all="ignore")
def conclude(
    study: Study, measured: Measurements, ranks: RankSums, catalogues: Sequence[pl.Series], earlier: Levels
) -> tuple[dict[str, pl.DataFrame], dict[str, Any]]:
    """The tables by name, and the design for the manifest."""
    pairing, asked = recognise(study, measured), study.job.statistics
    reason, has_seeds = pairing.reason, any(family.seeds for family in study.families)
    design = designs.choose(pairing.kind, asked.pairwise, asked.omnibus, has_seeds)
    estimates, split = estimates_of(study, measured, ranks, catalogues, pairing), check_split(study, measured, pairing)
    summary = summary_table(estimates)
    holdout = holdout_table(study, summary)
    tables = {
        "summary": summary,
        "pairwise": pairwise_table(study, estimates),
        "omnibus": omnibus_table(study, estimates),
        "audit": audit_table(study, measured, design, holdout, [*split.notices, *models_left_out(study, estimates)]),
        "gates": Gatekeeper(study, measured, estimates, pairing, split, earlier).table(),
        "bins": bins_table(study, measured),
        "residuals": residuals_table(study, measured),
        "holdout": holdout,
    }
    if has_seeds:
        reason += " A user's value is the mean over a model's seeds; intervals and verdicts cover users and seeds."
    if study.folds:
        design = designs.choose("folds", asked.pairwise, asked.omnibus, has_seeds)
        reason = f"Values are means over {len(cross_validated(study))} folds, which share training data. {reason}"
    elif all(metric.kind != "mean" for metric in study.metrics):
        design = design.for_pooled()
    return tables, {
        "kind": design.kind,
        "reason": reason,
        "pairwise": list(design.pairwise),
        "omnibus": list(design.omnibus),
    }
