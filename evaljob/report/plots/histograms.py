"""Figures from the `bins` table: per-user scores, and the errors of rating models."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.ticker import PercentFormatter

from evaljob.report.blocks import Plot
from evaljob.report.findings import Findings
from evaljob.report.plots import canvas
from evaljob.report.plots.canvas import MOST_MODELS, MOST_PANELS
from evaljob.report.words import notes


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
    if any(findings.results.manifest["metrics"][metric]["kind"] == "pooled" for metric in metrics[:MOST_PANELS]):
        note += " A metric pooled over rows is not the mean of these values."
    if findings.folds:
        note += " The folds count together, without any holdout."
    return Plot("Per-user scores", figure, notes(note, canvas.limits(findings, len(metrics))))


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
    width, origin = (high - low)[widest], low[widest]
    places = np.floor(((low + high) / 2 - origin) / width).astype(int)
    if not np.ptp(places):
        origin, width = _visible(origin)
    first, size = places.min(), np.ptp(places) + 1
    # Models that lie far apart could need any number of bins.
    merged = -(-size // 128)
    places = (places - first) // merged
    counts = np.zeros((len(models), places.max() + 1))
    np.add.at(counts, ([models.index(model) for model in bins["model"]], places), bins["count"].to_numpy())
    edges = origin + width * (first + merged * np.arange(places.max() + 2))
    return edges, counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)


def _visible(constant: float) -> tuple[float, float]:
    """The start and width of a bin for values that are all the same: their own is too thin to draw."""
    width = max(abs(constant), 1) / 50
    return constant - width / 2, width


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
    return Plot(model, figure, note)


def _heat(axes: Axes, bins: pl.DataFrame) -> None:
    """Bins over x and y as an image, with a pixel for each."""
    if bins.is_empty():
        return
    extent, places, limits = [], [], {}
    for side in "xy":
        low, high = bins[f"{side}_low"].to_numpy(), bins[f"{side}_high"].to_numpy()
        start, width = (low.min(), high[0] - low[0]) if np.ptp(low) else _visible(low[0])
        extent += [start, start + np.ptp(low) + width]
        if not np.ptp(low):  # or the one bin would fill the plot, as if the values had a range
            limits[f"{side}lim"] = (start - 12 * width, start + 13 * width)
        places.append(np.rint((low - low.min()) / width).astype(int))
    counts = np.full((places[1].max() + 1, places[0].max() + 1), np.nan)
    counts[places[1], places[0]] = bins["count"].to_numpy()
    # The scale starts below 1, so that a bin with one row still shows.
    norm = LogNorm(0.2, np.nanmax(counts))
    left, right, bottom, top = extent
    axes.imshow(
        counts, "Blues", norm, aspect="auto", interpolation="none", origin="lower", extent=(left, right, bottom, top)
    )
    axes.set(**limits)
