"""Figures with a line for each model: over cutoffs, folds and nights."""

import datetime
from collections.abc import Callable

import polars as pl
from matplotlib.axes import Axes
from matplotlib.dates import date2num
from matplotlib.ticker import NullLocator

from evaljob.report.blocks import Plot
from evaljob.report.findings import Findings
from evaljob.report.plots import canvas
from evaljob.report.words import left_out, notes

MOST_DATES = 180


def cutoffs(findings: Findings) -> Plot | None:
    def label_axis(axes: Axes, rows: pl.DataFrame) -> None:
        ticks = rows["x"].unique().sort().to_list()
        axes.set(xscale="log" if ticks[-1] >= 20 * ticks[0] else "linear", xlabel="k")
        ticks = ticks[:: -(-len(ticks) // 10)]
        axes.set_xticks(ticks, map(str, ticks))
        axes.xaxis.set_minor_locator(NullLocator())

    described = [(name, one["series"], one["k"]) for name, one in findings.results.manifest["metrics"].items()]
    cuts = pl.DataFrame(described, {"metric": pl.String, "series": pl.String, "x": pl.Int64}, orient="row")
    cuts = cuts.drop_nulls("x").filter(pl.len().over("series") > 1)
    rows = cuts.join(findings.results.summary.filter(segment="all"), "metric").with_columns(metric="series")
    panels = cuts["series"].unique(maintain_order=True).to_list()
    return _curves(findings, "Metric against cutoff", rows, label_axis, panels) if panels else None


def folds(findings: Findings) -> Plot | None:
    def label_axis(axes: Axes, _: pl.DataFrame) -> None:
        if findings.holdout in places:
            axes.axvline(len(places) - 1.5, color="#888888", linewidth=0.8)
        ticks = findings.folds[:: -len(places) // 8][::-1]  # counted from the end, to keep the holdout
        names = [canvas.label(name.removeprefix("fold="), 12) for name in ticks]
        axes.set_xticks([places[name] for name in ticks], names, rotation=30 if len("".join(names)) > 30 else 0)
        axes.set_xlabel("fold")

    if not (places := {name: place for place, name in enumerate(findings.folds)}):
        return None
    rows = findings.results.summary.with_columns(x=pl.col("segment").replace_strict(places, default=None))
    return _curves(findings, "Folds", rows.drop_nulls("x"), label_axis)


def trend(findings: Findings) -> Plot | None:
    """The nights up to this run. Later ones, and a later run of the same date, are another report's."""

    def label_axis(axes: Axes, _: pl.DataFrame) -> None:
        days = (today - shown[0]).days
        ticks = [today - datetime.timedelta(back) for back in range(0, days + 1, -(-days // 4))]
        axes.set_xticks(date2num(ticks), [f"{day:%b %d}" if days < 300 else f"{day:%Y-%m}" for day in ticks])  # type: ignore[no-untyped-call]

    if findings.history is None or findings.history.is_empty():
        return None
    today, summary = datetime.date.fromisoformat(str(findings.results.manifest["date"])), findings.results.summary
    nights = [findings.history.filter(pl.col("date") < today), summary.with_columns(date=today)]
    rows = pl.concat(nights, how="diagonal").filter(segment="all").rename({"date": "x"})
    dates = rows["x"].unique().sort()
    if len(shown := dates.tail(MOST_DATES)) < 2:
        return None
    # A model that misses a night gets a gap in its line.
    every = summary.filter(segment="all").select("segment", "model", "metric").join(shown.to_frame(), how="cross")
    plot = _curves(findings, "Trend", every.join(rows, every.columns, "left"), label_axis)
    span = f"The newest run of each date from {shown[0]} to {shown[-1]}."
    return plot._replace(note=notes(span, plot.note, left_out(MOST_DATES, len(dates), "dates", "history")))


def _curves(
    findings: Findings,
    title: str,
    rows: pl.DataFrame,
    label_axis: Callable[[Axes, pl.DataFrame], None],
    metrics: list[str] | None = None,
) -> Plot:
    """A panel for each metric, with each model's line over column `x` in the band of its interval."""
    metrics, models = metrics or list(findings.results.manifest["metrics"]), findings.shortlist(canvas.MOST_MODELS)
    figure, panels = canvas.panels(min(len(metrics), canvas.MOST_PANELS))
    for axes, metric in zip(panels, metrics, strict=False):
        here = rows.filter(metric=metric).sort("x")
        for place, model in enumerate(models):
            # No line leads from the folds to the holdout.
            for _, points in here.filter(model=model).group_by(
                pl.col("segment") == findings.holdout, maintain_order=True
            ):
                x, value, low, high = (points[name].to_numpy() for name in ("x", "value", "ci_low", "ci_high"))
                axes.plot(x, value, markersize=4.5 if len(x) < 30 else 2, **canvas.pen(place))
                if len(x) == 1:
                    axes.vlines(x, low, high, color=canvas.COLOURS[place], alpha=0.25, linewidth=6)
                else:
                    axes.fill_between(x, low, high, color=canvas.COLOURS[place], alpha=0.12, linewidth=0)
        axes.set_title(canvas.label(metric, 36))
        axes.grid(axis="y")
        label_axis(axes, here)
    canvas.legend(figure, models)
    bands = f"Bands are {findings.confidence} intervals of each value, not tests of the differences."
    return Plot(title, figure, notes(bands, canvas.limits(findings, len(metrics))))
