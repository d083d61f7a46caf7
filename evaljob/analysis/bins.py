"""The `bins` and `residuals` tables, from which the plots are drawn."""

from typing import Any

import numpy as np
import polars as pl

from evaljob.analysis.design import cross_validated
from evaljob.analysis.rows import Rows
from evaljob.plan.evaluation import EvaluationPlan, Measurements
from evaljob.stats.histogram import Histogram
from evaljob.stats.residuals import Residuals
from evaljob.stats.summary import add


def _add_bins(rows: Rows, histogram: Histogram, models: tuple[str, ...], **names: Any) -> None:
    layer, *bins = filled = np.nonzero(histogram.sums)
    edges: dict[str, Any] = {}
    for name, axis, at in zip("xy", histogram.axes, bins, strict=False):
        edges |= {f"{name}_low": axis.edges[at], f"{name}_high": axis.edges[at + 1]}
    rows.add(model=np.array(models, object)[layer], count=histogram.sums[filled], **edges, **names)


def _residuals(plan: EvaluationPlan, measured: Measurements) -> list[tuple[str, Residuals]]:
    by_model: dict[str, Residuals] = {}
    folds = cross_validated(plan)
    for (fold, model), residuals in measured.residuals.items():
        if fold in folds:
            by_model[model] = add(by_model.get(model), residuals)
    return sorted(by_model.items())


def bins_table(plan: EvaluationPlan, measured: Measurements) -> pl.DataFrame:
    """For the segment of all users: the folds together, without the holdout."""
    rows = Rows("bins")
    for family in plan.families:
        for metric in family.metrics:
            histogram, number = None, plan.metrics.index(metric)
            for fold in cross_validated(plan):
                if summary := measured.summaries.get((fold, 0, number)):
                    histogram = add(histogram, summary.histogram)
            if histogram is not None:
                _add_bins(rows, histogram, family.models, kind="score", metric=metric.name)
    for model, residuals in _residuals(plan, measured):
        for kind, histogram in residuals.histograms.items():
            _add_bins(rows, histogram, (model,), kind=kind)
    return rows.frame()


def residuals_table(plan: EvaluationPlan, measured: Measurements) -> pl.DataFrame:
    rows = Rows("residuals")
    for model, residuals in _residuals(plan, measured):
        rows.add(model=model, **residuals.describe())
    return rows.frame()
