"""The `bins` table, from which the histograms are drawn. It is of all users, in all folds but the holdout."""

from evaljob.analysis.measurements import Measurements
from evaljob.analysis.rows import Blocks
from evaljob.plan.evaluation import EvaluationPlan


def bins_rows(plan: EvaluationPlan, measured: Measurements) -> Blocks:
    for metric in plan.metrics:
        if histogram := measured.histograms.get(metric.name):
            yield {"kind": "score", "metric": metric.name, **histogram.filled_bins(plan.family_of(metric).models)}
    for model, residuals in sorted(measured.residuals.items()):
        for kind, histogram in residuals.histograms.items():
            yield {"kind": kind, **histogram.filled_bins([model])}
