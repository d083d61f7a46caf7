"""All the tables of a run."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from evaljob.conclusions.audit import audit_table
from evaljob.conclusions.bins import bins_table, residuals_table
from evaljob.conclusions.comparisons import Comparisons
from evaljob.conclusions.design import cross_validated, recognise
from evaljob.conclusions.gates import Gatekeeper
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
    kind, reason = recognise(study, measured.audit)
    design = designs.choose(kind, study.job.statistics.pairwise, study.job.statistics.omnibus)
    found = Comparisons(study, design)
    found.fill(measured, ranks, catalogues)
    summary, holdout = found.summary.frame(), found.holdout.frame()
    gatekeeper = Gatekeeper(study, measured, summary, found.margins, earlier)
    tables = {
        "summary": summary,
        "pairwise": found.pairwise.frame(),
        "omnibus": found.omnibus.frame(),
        "audit": audit_table(study, measured, design, holdout),
        "gates": gatekeeper.table(),
        "bins": bins_table(study, measured),
        "residuals": residuals_table(study, measured),
        "holdout": holdout,
    }
    if study.folds:
        design = found.across_folds
        reason = f"Values are means over {len(cross_validated(study))} folds, which share training data. {reason}"
    elif all(metric.kind != "mean" for metric in study.metrics):
        design = design.for_pooled()
    return tables, {
        "kind": design.kind,
        "reason": reason,
        "pairwise": list(design.pairwise),
        "omnibus": list(design.omnibus),
    }
