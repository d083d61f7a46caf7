"""The page's figures. Each is None when the run has nothing to draw in it."""

import datetime
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.ticker import NullLocator, PercentFormatter

from evaljob.report import canvas
from evaljob.report.findings import Findings
from evaljob.report.tables import left_out, notes

MOST_MODELS = len(canvas.COLOURS)
MOST_PANELS = 6
MOST_DATES = 180


class Plot(NamedTuple):
    title: str
    source: str
    note: str


def scores(findings: Findings) -> Plot | None:
    """A histogram of per-user values for each model, one above the other."""
    bins = findings.results.bins.filter(kind="score")
    stored = set(bins["metric"])
    metrics = [standing.metric for standing in findings.overall if standing.metric in stored]
    if not metrics:
        return None
    models = findings.shortlist(MOST_MODELS)
    figure, panels = canvas.panels(len(metrics[:MOST_PANELS]), height=0.9 + 0.38 * len(models))
    for axes, metric in zip(panels, metrics, strict=False):
        _ridges(axes, bins.filter(pl.col("model").is_in(models), metric=metric), models)
        axes.set_title(canvas.label(metric, 36))
        if axes.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            axes.set_yticks([0.3 - place for place in range(len(models))], canvas.labels(models))
    note = "The share of users at each value. A bar that would dwarf the rest is cut short and labelled with its share."
    return Plot("Per-user scores", canvas.image(figure), notes(note, _left_out(findings, len(metrics))))


def _ridges(axes: Axes, bins: pl.DataFrame, models: list[str]) -> None:
    axes.set(yticks=[], ylim=(0.9 - len(models), 1))
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    if bins.is_empty():
        return
    edges, shares = _histograms(bins, models)
    # Most users often score 0. At full height that bar would flatten all the others.
    ceiling = min(shares.max(), 1.5 * np.sort(shares, axis=1)[:, :-1].max(initial=0) or 1)
    for place, share in enumerate(shares):
        heights = 0.8 * np.minimum(share / ceiling, 1) - place
        axes.stairs(heights, edges, baseline=-place, fill=True, color=canvas.COLOURS[place])
        axes.axhline(-place, color="#cccccc", linewidth=0.6, zorder=0)
        if share.max() > ceiling:
            at = edges[share.argmax() + 1]
            axes.annotate(f"{share.max():.1%}", (at, 0.8 - place), (2, 0), textcoords="offset points", va="top", size=8)


def _histograms(bins: pl.DataFrame, models: list[str]) -> tuple[Any, Any]:
    """Edges, and each model's shares, on the widest of the models' grids: only then do heights compare."""
    low, high = bins["x_low"].to_numpy(), bins["x_high"].to_numpy()
    widest = (high - low).argmax()
    width, origin = (high - low)[widest] or 1, low[widest]
    cells = np.floor(((low + high) / 2 - origin) / width).astype(int)
    first, size = cells.min(), np.ptp(cells) + 1
    # Models that lie far apart could need any number of cells.
    merged = -(-size // 128)
    cells = (cells - first) // merged
    counts = np.zeros((len(models), cells.max() + 1))
    np.add.at(counts, ([models.index(model) for model in bins["model"]], cells), bins["count"].to_numpy())
    edges = origin + width * (first + merged * np.arange(cells.max() + 2))
    return edges, counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)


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
        "Metric against cutoff", canvas.image(figure), notes(_bands(findings), _left_out(findings, len(series)))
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
        _lines(axes, here.filter(pl.col("segment") != "fold=holdout"), models, standing.metric)
        if "fold=holdout" in places:
            _lines(axes, here.filter(segment="fold=holdout"), models, standing.metric)
            axes.axvline(len(places) - 1.5, color="#888888", linewidth=0.8)
        names = [canvas.label(name.removeprefix("fold="), 12) for name in ticks]
        axes.set_xticks([places[name] for name in ticks], names, rotation=30 if len("".join(names)) > 30 else 0)
        axes.set_xlabel("fold")
    canvas.legend(figure, models)
    return Plot("Folds", canvas.image(figure), notes(_bands(findings), _left_out(findings, len(findings.overall))))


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
    note = notes(span, _bands(findings), _left_out(findings, len(findings.overall)), more)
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


def _left_out(findings: Findings, metrics: int) -> str:
    models = len(findings.models)
    return notes(
        left_out(min(models, MOST_MODELS), models, "models"), left_out(min(metrics, MOST_PANELS), metrics, "metrics")
    )


def ratings(findings: Findings, model: str) -> Plot | None:
    """One rating model: actual against predicted, the residuals, and those against the predictions."""
    bins = findings.results.bins.filter(pl.col("kind") != "score", model=model)
    if bins.is_empty():
        return None
    figure, (fit, histogram, spread) = canvas.panels(3, height=2.5)
    _heat(fit, bins.filter(kind="prediction_actual"))
    fit.set(
        xlabel="prediction", ylabel="actual", title="Actual against predicted", xlim=fit.get_xlim(), ylim=fit.get_ylim()
    )
    fit.axline((0, 0), slope=1, color=canvas.COLOURS[1], linewidth=1)
    if not (residuals := bins.filter(kind="residual")).is_empty():
        edges, [shares] = _histograms(residuals, [model])
        histogram.stairs(shares, edges, fill=True, color=canvas.COLOURS[0])
    histogram.axvline(0, color=canvas.COLOURS[1], linewidth=1)
    histogram.set(xlabel="actual − prediction", ylabel="share of rows", title="Residuals")
    histogram.yaxis.set_major_formatter(PercentFormatter(1))
    _heat(spread, bins.filter(kind="prediction_residual"))
    spread.axhline(0, color=canvas.COLOURS[1], linewidth=1)
    spread.set(xlabel="prediction", ylabel="actual − prediction", title="Residuals against predictions")
    note = "Darker cells hold more rows, on a log scale. The orange line is a perfect prediction."
    return Plot(model, canvas.image(figure), note)


def _heat(axes: Axes, bins: pl.DataFrame) -> None:
    if bins.is_empty():
        return
    extent, cells = [], []
    for side in "xy":
        low, high = bins[f"{side}_low"].to_numpy(), bins[f"{side}_high"].to_numpy()
        width = high[0] - low[0] or 1
        extent += [low.min(), low.max() + width]
        cells.append(np.rint((low - low.min()) / width).astype(int))
    counts = np.full((cells[1].max() + 1, cells[0].max() + 1), np.nan)
    counts[cells[1], cells[0]] = bins["count"].to_numpy()
    # The scale starts below 1, so that a cell with one row still shows.
    norm = LogNorm(0.2, np.nanmax(counts))
    left, right, bottom, top = extent
    axes.imshow(
        counts, "Blues", norm, aspect="auto", interpolation="none", origin="lower", extent=(left, right, bottom, top)
    )
