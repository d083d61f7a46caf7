"""The `bins` and `residuals` tables, from which the plots are drawn."""

from typing import Any

import numpy as np
import polars as pl

from evaljob.conclusions.rows import Rows
from evaljob.scoring.study import Findings, Study
from evaljob.stats.histogram import Histogram
from evaljob.stats.summary import add


def _add_bins(rows: Rows, histogram: Histogram, models: tuple[str, ...], **names: Any) -> None:
    layer, *bins = filled = np.nonzero(histogram.sums)
    edges: dict[str, Any] = {}
    for name, axis, at in zip("xy", histogram.axes, bins, strict=False):
        edges |= {f"{name}_low": axis.edges[at], f"{name}_high": axis.edges[at + 1]}
    rows.add(model=np.array(models, object)[layer], count=histogram.sums[filled], **edges, **names)


def bins_table(study: Study, findings: Findings) -> pl.DataFrame:
    """For the segment of all users, with the folds together."""
    rows = Rows("bins")
    for family in study.families:
        for metric in family.metrics:
            histogram, number = None, study.metrics.index(metric)
            for fold in range(study.fold_count):
                if summary := findings.summaries.get((fold, 0, number)):
                    histogram = add(histogram, summary.histogram)
            if histogram is not None:
                _add_bins(rows, histogram, family.models, kind="score", metric=metric.name)
    for model, residuals in sorted(findings.residuals.items()):
        for kind, histogram in residuals.histograms.items():
            _add_bins(rows, histogram, (model,), kind=kind)
    return rows.frame()


def residuals_table(findings: Findings) -> pl.DataFrame:
    rows = Rows("residuals")
    for model, residuals in sorted(findings.residuals.items()):
        rows.add(model=model, **residuals.describe())
    return rows.frame()
