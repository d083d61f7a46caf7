"""All the tables of a run."""

from collections.abc import Sequence

import polars as pl

from evaljob.analysis.audit import audit_rows
from evaljob.analysis.bins import bins_rows
from evaljob.analysis.curves import curves_rows
from evaljob.analysis.estimates import estimates_of
from evaljob.analysis.gates import gates_rows
from evaljob.analysis.holdout import holdout_table
from evaljob.analysis.items import items_table
from evaljob.analysis.measurements import Measurements, RankSums
from evaljob.analysis.omnibus import models_left_out, omnibus_rows
from evaljob.analysis.pairing import Pairing
from evaljob.analysis.pairwise import pairwise_rows
from evaljob.analysis.residuals import residuals_rows
from evaljob.analysis.rows import table
from evaljob.analysis.sample_ratio import check_sample_ratio
from evaljob.analysis.summary import summary_rows
from evaljob.plan.evaluation import EvaluationPlan
from evaljob.results.levels import Levels
from evaljob.scoring.catalogue import Listed
from evaljob.stats.summary import allowing_nan


@allowing_nan
def analyse(
    plan: EvaluationPlan,
    measured: Measurements,
    pairing: Pairing,
    ranks: RankSums,
    catalogues: Sequence[Listed],
    levels: Levels,
) -> dict[str, pl.DataFrame]:
    estimates = estimates_of(plan, measured, ranks, catalogues, pairing)
    mismatch = check_sample_ratio(plan, measured, pairing)
    notices = [*([mismatch.notice] if mismatch else ()), *models_left_out(plan, estimates)]
    explanation = {"items": items_table(plan, measured.items)} if measured.items else {}
    return explanation | {
        "summary": (summary := table("summary", summary_rows(estimates))),
        "pairwise": table("pairwise", pairwise_rows(plan, estimates)),
        "omnibus": table("omnibus", omnibus_rows(plan, estimates)),
        "gates": table("gates", gates_rows(plan, measured, estimates, pairing, mismatch, levels)),
        "bins": table("bins", bins_rows(plan, measured)),
        "curves": table("curves", curves_rows(plan, measured)),
        "residuals": table("residuals", residuals_rows(measured)),
        "holdout": (holdout := holdout_table(plan, summary)),
        "audit": table("audit", audit_rows(plan, measured, pairing, holdout, notices)),
    }
