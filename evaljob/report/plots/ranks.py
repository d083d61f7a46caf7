"""The critical-difference diagram of scores across data sets (Demšar 2006)."""

import math
import re

import polars as pl
from matplotlib.figure import Figure

from evaljob.report.blocks import Plot
from evaljob.report.findings import Findings
from evaljob.report.plots import canvas

DATA_SETS = re.compile("data|task|corpus|benchmark|collection", re.IGNORECASE)


def critical_difference(findings: Findings) -> Plot | None:
    if (ranked := mean_ranks(findings)) is None:
        return None
    from scipy.stats import studentized_range  # slow to load

    ranks, sets = ranked
    k, alpha = len(ranks), findings.statistics.alpha
    critical = studentized_range.ppf(1 - alpha, k, math.inf) * math.sqrt(k * (k + 1) / (12 * sets))
    note = (
        f"Mean ranks on {findings.headline.metric} over the {sets:,} data sets that have every model; 1 is best. A bar "
        f"joins models whose ranks differ by less than {critical:.2f}, the critical difference of Nemenyi's test at "
        f"alpha = {alpha:g}. It compares ranks, so it can disagree with the verdicts on means."
    )
    return Plot("Critical difference", _diagram(ranks, critical), note)


def mean_ranks(findings: Findings) -> tuple[dict[str, float], int] | None:
    """Best first, and the number of data sets. None unless the scores name their units as data sets."""
    results, standing = findings.results, findings.headline
    columns: dict[str, str] = next(
        (one["columns"] for one in results.manifest.get("readings", ()) if one["input"] == "scores"), {}
    )
    if not standing.leaders:
        return None
    if DATA_SETS.search(columns.get("fold", "")):
        rows = results.summary.filter(
            pl.col("segment").is_in(set(findings.folds) - {findings.holdout}), metric=standing.metric
        )
        rows = rows.select("model", "value", unit="segment")
    elif DATA_SETS.search(columns.get("user_id", "")):
        by_set = results.per_user.lazy().group_by("model", unit="user_id")
        rows = by_set.agg(value=pl.col(standing.metric).mean()).collect()
    else:
        return None
    rows = rows.drop_nulls("value").filter(pl.len().over("unit") == len(standing.values))
    if (sets := rows["unit"].n_unique()) < 2:
        return None
    rank = pl.col("value").round_sig_figs(12).rank(descending=standing.direction == "higher").over("unit")
    means = rows.with_columns(rank=rank).group_by("model").agg(pl.col("rank").mean())
    return dict(means.sort("rank", "model").rows()), sets


def _diagram(ranks: dict[str, float], critical: float) -> Figure:
    values, k = list(ranks.values()), len(ranks)
    lasts = [max(at for at, other in enumerate(values) if other - value < critical) for value in values]
    bars = [(values[at], values[last]) for at, last in enumerate(lasts) if last > max([at, *lasts[:at]])]
    depth = 0.6 + 0.4 * len(bars)
    bottom = depth + (k + 1) // 2
    figure, [axes] = canvas.panels(1, height=0.7 + 0.22 * bottom)
    for at, (name, rank) in enumerate(zip(canvas.labels(list(ranks)), values, strict=True)):
        is_left = at < k / 2
        edge, y = (1 - k / 40, depth + at) if is_left else (k + k / 40, depth + k - 1 - at)
        axes.plot([rank, rank, edge], [0, y, y], color="#555555", linewidth=0.8, clip_on=False)
        axes.text(edge, y, f" {name} ({rank:.2f}) ", ha="right" if is_left else "left", va="center")
    for at, ends in enumerate(bars, 1):
        axes.plot(ends, [0.4 * at] * 2, color=canvas.COLOURS[0], linewidth=3.5, solid_capstyle="round", clip_on=False)
    axes.set(xlim=(1, k), ylim=(bottom, 0), yticks=[], xticks=range(1, k + 1, -(-k // 12)))
    axes.set_xlabel(f"mean rank (critical difference {critical:.2f})")
    axes.xaxis.set_ticks_position("top")
    axes.xaxis.set_label_position("top")
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.spines["top"].set_visible(True)
    return figure
