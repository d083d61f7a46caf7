"""Figures from the `curves` table: how well a log's scores order its rows, their calibration, and their weights."""

from typing import NamedTuple

import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter

from evaljob.report.blocks import Plot
from evaljob.report.findings import Findings
from evaljob.report.plots import canvas
from evaljob.report.words import notes


class Panel(NamedTuple):
    title: str
    xlabel: str
    ylabel: str
    note: str


PANELS = {
    "roc": Panel(
        "ROC curve", "false positive rate", "true positive rate", "On the ROC curve, the grey line is chance."
    ),
    "precision_recall": Panel("Precision against recall", "recall", "precision", ""),
    "reliability": Panel(
        "Reliability diagram",
        "mean score",
        "share of positive rows",
        "The reliability diagram has groups of about equally many rows. Below its grey line, scores are too high.",
    ),
    "weights": Panel(
        "Importance weights",
        "score / propensity",
        "share of rows with at least this weight",
        "Weights are shown before any clip. A long tail to the right means that few rows carry the estimate.",
    ),
}


def scores(findings: Findings) -> Plot | None:
    models = findings.shortlist(canvas.MOST_MODELS)
    curves = findings.results.curves.filter(pl.col("model").is_in(models))
    if not (kinds := [kind for kind in PANELS if kind in curves["kind"]]):
        return None
    figure, panels = canvas.panels(len(kinds), height=3.3)
    for axes, kind in zip(panels, kinds, strict=True):
        points = curves.filter(kind=kind)
        for place, model in enumerate(models):
            own = points.filter(model=model)
            drawstyle = "steps-pre" if kind in ("precision_recall", "weights") else "default"
            every = max(own.height // 8, 1) if own.height > 25 else 1
            axes.plot(own["x"], own["y"], drawstyle=drawstyle, markevery=(place % every, every), **canvas.pen(place))
        title, xlabel, ylabel, _ = PANELS[kind]
        axes.set(title=title, xlabel=xlabel, ylabel=ylabel)
        axes.grid()
        _scale(axes, kind)
    canvas.legend(figure, models)
    texts = (PANELS[kind].note for kind in kinds)
    return Plot("Curves of the scores", figure, notes(*texts, canvas.limits(findings, 0)))


def _scale(axes: Axes, kind: str) -> None:
    if kind == "weights":
        axes.set_xscale("symlog", linthresh=1)
        axes.set(yscale="log", xlim=(0, 1.3 * max(axes.dataLim.xmax, 1)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.yaxis.set(major_formatter=lambda share, _: f"{100 * share:g}%", minor_formatter=NullFormatter())
        return
    axes.set(xlim=(0, None), ylim=(0, None))
    if kind != "precision_recall":
        axes.axline((0, 0), slope=1, color="#888888", linewidth=0.8, zorder=1)
