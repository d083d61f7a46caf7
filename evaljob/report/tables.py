"""The findings as tables of text, which each format lays out in its own way."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import polars as pl

from evaljob.report import prose
from evaljob.report.findings import Findings, Standing
from evaljob.report.words import MISSING, decimals_for, interval, number, p_value, percent, whole

T = TypeVar("T")

# Verdicts are words, which need no colour, and short ones, which fit beside a number.
SHORT = {"inconclusive": "unclear", "equivalent": "equiv.", "winner": "best"}
MEANINGS = {
    "inconclusive": "unclear: no significant difference, which does not show that there is none",
    "equivalent": "equiv.: any difference is within the margin",
}


class Cell(NamedTuple):
    text: str
    mark: str = ""

    @property
    def word(self) -> str:
        return SHORT.get(self.mark, self.mark)


class Table(NamedTuple):
    """The first `labels` columns name the row; the others hold numbers."""

    title: str
    header: list[str]
    rows: list[list[Cell]]
    note: str = ""
    labels: int = 1


def blocks(items: list[T], most: int) -> list[list[T]]:
    """`items` in as few runs of at most `most` as will do, of about one length."""
    size = math.ceil(len(items) / math.ceil(len(items) / most))
    return [items[start : start + size] for start in range(0, len(items), size)]


def value(standing: Standing, model: str) -> Cell:
    return Cell(number(standing.scores[model].value, standing.decimals), standing.mark(model))


def reference(standings: Sequence[Standing], within: str = "column") -> str:
    undirected = any(standing.direction == "neither" for standing in standings)
    top = f"the {'best, or else highest,' if undirected else 'best'} of the {within}"
    baselines = [standing.baseline for standing in standings if standing.baseline is not None]
    if not baselines:
        return top
    return f"the baseline, {baselines[0]}" + (f", or without it {top}" if len(baselines) < len(standings) else "")


def key(standings: Sequence[Standing], within: str = "column") -> str:
    """How to read the words beside the values."""
    verdicts = {comparison.verdict for standing in standings for comparison in standing.comparisons.values()}
    if not verdicts:
        return ""
    significant = [verdict for verdict in ("better", "worse", "higher", "lower") if verdict in verdicts]
    meanings = [f"{', '.join(significant)}: significantly so"] if significant else []
    meanings += [meaning for verdict, meaning in MEANINGS.items() if verdict in verdicts]
    if any(not standing.mark(model) for standing in standings for model in standing.values):
        meanings.append("no word: not tested")
    against = f"Verdicts are against {reference(standings, within)} ({'; '.join(meanings)})."
    return notes(against, prose.reasons(standings))


def left_out(shown: int, total: int, things: str, table: str = "summary") -> str:
    return f"Showing {shown:,} of {total:,} {things}; the {table} table has them all." if shown < total else ""


def notes(*sentences: str) -> str:
    return " ".join(sentence for sentence in sentences if sentence)


def ranking(findings: Findings, standing: Standing, models: Sequence[str], wide: bool = False) -> Table:
    """One metric: each model's value and interval, and its difference from the reference."""
    scores, decimals = standing.scores, standing.decimals
    columns = {"model": [Cell(model) for model in models], "value": [value(standing, model) for model in models]}
    if any(score.ci_low is not None for score in scores.values()):
        bounds = (interval(scores[model].ci_low, scores[model].ci_high, decimals) for model in models)
        columns[f"{findings.confidence} interval"] = [Cell(text) for text in bounds]
    if any(score.seed_std is not None for score in scores.values()):
        columns["seed std"] = [Cell(number(scores[model].seed_std, decimals)) for model in models]
    if standing.comparisons:
        tests = [standing.comparisons.get(model) for model in models]
        columns["difference"] = [Cell(number(test.difference, decimals, "+") if test else "") for test in tests]
        if wide:
            bounds = (interval(test.ci_low, test.ci_high, decimals, "+") if test else "" for test in tests)
            columns["its interval"] = [Cell(text) for text in bounds]
        columns["adj. p"] = [Cell(p_value(test.p) if test else "") for test in tests]
    counts = {score.n for score in scores.values()}
    if len(counts) > 1:
        columns["n"] = [Cell(whole(scores[model].n)) for model in models]
    unit = " folds" if findings.results.manifest["design"]["kind"] == "folds" else ""
    size = f"n = {whole(counts.pop())}{unit}." if len(counts) == 1 and None not in counts else ""
    caution = "Intervals are not corrected for multiple tests." if "its interval" in columns else ""
    note = notes(
        prose.directions([standing]), size, key([standing]), caution, left_out(len(models), len(scores), "models")
    )
    return Table(standing.metric, list(columns), [list(row) for row in zip(*columns.values(), strict=True)], note)


def leaderboard(findings: Findings, standings: list[Standing], most: int, title: str = "Leaderboard") -> Table:
    """Models against metrics. Past `most` models, those that a verdict refers to are still shown."""
    needed = {*findings.shortlist(most), *(model for standing in standings for model in list(standing.values)[:1])}
    models = [model for model in findings.models if model in needed]
    rows = [[Cell(model), *(value(standing, model) for standing in standings)] for model in models]
    note = notes(prose.directions(standings), key(standings), left_out(len(models), len(findings.models), "models"))
    return Table(title, ["model", *(standing.metric for standing in standings)], rows, note)


def by_segment(findings: Findings, standings: dict[str, Standing], models: list[str], total: int) -> Table:
    """One metric in each segment or fold."""
    some = list(standings.values())
    first = "highest" if some[0].direction == "neither" else "best"
    hidden = len(models) < len(findings.models)  # then the row's first model may have no column
    rows = []
    for segment, standing in standings.items():
        top = [Cell(next(iter(standing.values), MISSING))] if hidden else []
        counts = sorted({score.n for score in standing.scores.values() if score.n is not None})
        size = whole(min(counts, default=None)) + (f" to {whole(counts[-1])}" if len(counts) > 1 else "")
        marked = (Cell(number(standing.scores[m].value, some[0].decimals), standing.mark(m)) for m in models)
        rows.append([Cell(segment), *top, Cell(size), *marked])
    note = notes(
        prose.directions(some[:1]),
        key(some, "row"),
        left_out(len(models), len(findings.models), "models"),
        left_out(len(standings), total, "rows"),
    )
    over_folds = findings.results.manifest["design"]["kind"] == "folds" and findings.folds[:1] != list(standings)[:1]
    return Table(
        some[0].metric,
        ["segment", *([first] if hidden else []), "folds" if over_folds else "n", *models],
        rows,
        note,
        1 + hidden,
    )


def holdout(findings: Findings, standing: Standing, models: Sequence[str]) -> Table:
    stored = findings.results.holdout.filter(metric=standing.metric).select("model", "folds", "holdout", "gap")
    found = {model: numbers for model, *numbers in stored.rows()}
    rows = [
        [Cell(model), *(Cell(number(x, standing.decimals)) for x in found[model][:2]), Cell(percent(found[model][2]))]
        for model in models
        if model in found
    ]
    note = left_out(len(rows), len(found), "models", "holdout")
    return Table(f"Holdout against folds: {standing.metric}", ["model", "folds", "holdout", "gap"], rows, note)


def omnibus(findings: Findings, metrics: Sequence[str]) -> Table:
    tests = findings.results.omnibus.filter(pl.col("metric").is_in(metrics), segment="all")
    rows = []
    for test in sorted(
        tests.iter_rows(named=True), key=lambda row: (metrics.index(row["metric"]), not row["is_primary"])
    ):
        freedom = ", ".join(f"{round(df, 2):.12g}" for df in (test["df1"], test["df2"]) if df is not None)
        statistic, effect = number(test["statistic"], 2), number(test["effect_size"])
        name = f"{test['test']} (primary)" if test["is_primary"] else test["test"]
        texts = (test["metric"], name, statistic, freedom or MISSING, p_value(test["p_value"]), effect)
        rows.append([Cell(text) for text in texts])
    return Table("Omnibus tests", ["metric", "test", "statistic", "df", "p", "effect size"], rows, labels=2)


RESIDUALS = {
    "bias": "bias",
    "bias_bottom_tenth": "bias, bottom tenth",
    "bias_top_tenth": "bias, top tenth",
    "std": "spread",
    "std_bottom_tenth": "spread, bottom tenth",
    "std_top_tenth": "spread, top tenth",
    "spread_correlation": "spread trend",
    "skew": "skew",
    "excess_kurtosis": "tail weight",
}


def residuals(findings: Findings) -> Table:
    found = {row["model"]: row for row in findings.results.residuals.iter_rows(named=True)}
    decimals = decimals_for(row["std"] or 0 for row in found.values())
    rows = []
    for model in (model for model in findings.models if model in found):
        texts = (number(found[model][name], decimals, "" if name.startswith("std") else "+") for name in RESIDUALS)
        rows.append([Cell(model), Cell(whole(found[model]["n"])), *map(Cell, texts)])
    note = (
        "A residual is actual - prediction, so a positive bias means predictions are too low. Tenths are of the "
        "predictions. Spread is the residuals' standard deviation; its trend is the correlation of their size with "
        "the prediction, positive when errors grow with it. Tail weight is excess kurtosis, 0 for a normal curve."
    )
    return Table("Residuals", ["model", "n", *RESIDUALS.values()], rows, note)
