"""Figures with a line for each model: over cutoffs, folds and nights. None if there is nothing to draw."""

import datetime
from collections.abc import Sequence

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from evaljob.report import canvas
from evaljob.report.canvas import MOST_MODELS, MOST_PANELS, Plot
from evaljob.report.findings import Findings
from evaljob.report.tables import left_out, notes

MOST_DATES = 180


def cutoffs(findings: Findings) -> Plot | None:
    series: dict[str, dict[str, int]] = {}
    for metric, about in findings.results.manifest["metrics"].items():
        if about["k"] is not None:
            series.setdefault(about["series"], {})[metric] = about["k"]
    series = {name: cuts for name, cuts in series.items() if len(cuts) > 1}
    if not series:
        return None
    models, summary = findings.shortlist(MOST_MODELS), findings.results.summary.filter(segment="all")
    figure, panels = canvas.panels(min(len(series), MOST_PANELS))
    for axes, (name, cuts) in zip(panels, series.items(), strict=False):
        rows = summary.filter(pl.col("metric").is_in(list(cuts)))
        _lines(axes, rows.with_columns(x=pl.col("metric").replace_strict(cuts)), models, name)
        ticks = sorted(cuts.values())
        axes.set(xscale="log" if ticks[-1] >= 20 * ticks[0] else "linear", xlabel="k")
        ticks = ticks[:: -(-len(ticks) // 10)]
        axes.set_xticks(ticks, map(str, ticks))
        axes.xaxis.set_minor_locator(NullLocator())
    canvas.legend(figure, models)
    return Plot(
        "Metric against cutoff", canvas.image(figure), notes(_bands(findings), canvas.limits(findings, len(series)))
    )


def folds(findings: Findings) -> Plot | None:
    if not findings.folds:
        return None
    models, places = findings.shortlist(MOST_MODELS), {name: place for place, name in enumerate(findings.folds)}
    rows = findings.results.summary.filter(pl.col("segment").is_in(findings.folds))
    rows = rows.with_columns(x=pl.col("segment").replace_strict(places))
    ticks = findings.folds[:: -len(places) // 8][::-1]  # counted from the end, to keep the holdout
    figure, panels = canvas.panels(len(findings.overall[:MOST_PANELS]))
    for axes, standing in zip(panels, findings.overall, strict=False):
        here = rows.filter(metric=standing.metric)
        _lines(axes, here.filter(pl.col("segment") != findings.holdout), models, standing.metric)
        if findings.holdout in places:
            _lines(axes, here.filter(segment=findings.holdout), models, standing.metric)
            axes.axvline(len(places) - 1.5, color="#888888", linewidth=0.8)
        names = [canvas.label(name.removeprefix("fold="), 12) for name in ticks]
        axes.set_xticks([places[name] for name in ticks], names, rotation=30 if len("".join(names)) > 30 else 0)
        axes.set_xlabel("fold")
    canvas.legend(figure, models)
    return Plot("Folds", canvas.image(figure), notes(_bands(findings), canvas.limits(findings, len(findings.overall))))


def trend(findings: Findings, history: pl.DataFrame) -> Plot | None:
    """The nights up to this run. Later ones, and a later run of the same date, are another report's."""
    today = datetime.date.fromisoformat(str(findings.results.manifest["date"]))
    if history.is_empty():
        return None
    columns = ("segment", "model", "metric", "value", "ci_low", "ci_high")
    earlier = history.filter(pl.col("date") < today).select(*columns, x="date")
    rows = pl.concat([earlier, findings.results.summary.select(*columns, x=today)]).filter(segment="all")
    dates = rows["x"].unique().sort().to_list()
    if len(dates) < 2:
        return None
    models, shown = findings.shortlist(MOST_MODELS), dates[-MOST_DATES:]
    days = (today - shown[0]).days
    ticks = np.array([today - datetime.timedelta(back) for back in range(0, days + 1, -(-days // 4))])
    # A model that misses a night gets a gap in its line.
    grid = pl.DataFrame({"x": shown}).join(pl.DataFrame({"model": models}), how="cross")
    figure, panels = canvas.panels(len(findings.overall[:MOST_PANELS]))
    for axes, standing in zip(panels, findings.overall, strict=False):
        _lines(axes, grid.join(rows.filter(metric=standing.metric), ["x", "model"], "left"), models, standing.metric)
        axes.set_xticks(ticks, [f"{day:%b %d}" if days < 300 else f"{day:%Y-%m}" for day in ticks])
    canvas.legend(figure, models)
    span = f"The newest run of each date from {shown[0]} to {shown[-1]}."
    more = left_out(len(shown), len(dates), "dates", "history")
    note = notes(span, _bands(findings), canvas.limits(findings, len(findings.overall)), more)
    return Plot("Trend", canvas.image(figure), note)


def _lines(axes: Axes, rows: pl.DataFrame, models: Sequence[str], title: str) -> None:
    """A line over column `x` for each model, in the band of its interval."""
    for place, model in enumerate(models):
        points = rows.filter(model=model).sort("x")
        x, value, low, high = (points[name].to_numpy() for name in ("x", "value", "ci_low", "ci_high"))
        axes.plot(x, value, markersize=4.5 if len(x) < 30 else 2, **canvas.pen(place))
        if len(x) == 1:
            axes.vlines(x, low, high, color=canvas.COLOURS[place], alpha=0.25, linewidth=6)
        else:
            axes.fill_between(x, low, high, color=canvas.COLOURS[place], alpha=0.12, linewidth=0)
    axes.set_title(canvas.label(title, 36))
    axes.grid(axis="y")


def _bands(findings: Findings) -> str:
    return f"Bands are {findings.confidence} intervals of each value, not tests of the differences."
