"""The findings as tables for the reader, which each format lays out in its own way."""

from collections.abc import Iterable, Sequence

import polars as pl

from evaljob.report import prose, words
from evaljob.report.blocks import Bar, Cell, Column, Grid, Matrix, Section
from evaljob.report.findings import Comparison, Findings, Standing
from evaljob.report.words import MISSING, SIGNS, interval, left_out, notes, number, p_value, percent, span, whole

MOST_IN_MATRIX = 20
MEANINGS = {
    "inconclusive": "unclear: no significant difference, which does not show that there is none",
    "equivalent": "equiv.: any difference is within the margin",
}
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


def column(name: str, texts: Iterable[str], is_label: bool = False) -> Column:
    return Column(name, [Cell(text) for text in texts], is_label)


def _value(standing: Standing, model: str, decimals: int) -> Cell:
    return Cell(number(standing.scores[model].value, decimals), standing.mark(model))


def reference(standings: Sequence[Standing], within: str = "column") -> str:
    undirected = any(standing.direction == "neither" for standing in standings)
    top = f"the {'best, or else highest,' if undirected else 'best'} of the {within}"
    baselines = [standing.baseline for standing in standings if standing.baseline is not None]
    if not baselines:
        return top
    return f"the baseline, {baselines[0]}" + (f", or without it {top}" if len(baselines) < len(standings) else "")


def _key(standings: Sequence[Standing], within: str = "column") -> str:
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


def ranking(findings: Findings, standing: Standing, models: Sequence[str], wide: bool) -> Grid:
    """One metric: each model's value and interval, and its difference from the reference."""
    everyone, decimals = standing.scores.values(), standing.decimals
    scores, marks = [standing.scores[model] for model in models], [standing.mark(model) for model in models]
    bars = tuple(Bar(one.value, one.ci_low, one.ci_high, mark) for one, mark in zip(scores, marks, strict=True))
    values = Column("value", [_value(standing, model, decimals) for model in models], bars=bars)
    columns, caution = [column("model", models, True), values], ""
    if any(score.ci_low is not None for score in everyone):
        columns.append(column(f"{findings.confidence} interval", (interval(x.low, x.high, decimals) for x in bars)))
    if any(score.seed_std is not None for score in everyone):
        columns.append(column("seed std", (number(score.seed_std, decimals) for score in scores)))
    if standing.comparisons:
        tests = [standing.comparisons.get(model) for model in models]
        spans = ((test.difference, test.ci_low, test.ci_high) if test else (None, None, None) for test in tests)
        bars = tuple(Bar(*span, mark) for span, mark in zip(spans, marks, strict=True))
        gaps = [Cell(number(test.difference, decimals, "+") if test else "") for test in tests]
        columns.append(Column("difference", gaps, bars=bars, shows_zero=True))
        if wide:
            bounds = (interval(test.ci_low, test.ci_high, decimals, "+") if test else "" for test in tests)
            columns.append(column("its interval", bounds))
            rival = standing.baseline or next(iter(standing.values))
            changes = (
                standing.change(model, rival) if test else None for model, test in zip(models, tests, strict=True)
            )
            columns.append(column("change", (percent(change.share) if change else "" for change in changes)))
            caution = "Intervals are not corrected for multiple tests."
        columns.append(column("adj. p", (p_value(test.p) if test else "" for test in tests)))
    counts = {score.n for score in everyone}
    if len(counts) > 1:
        columns.append(column("n", (whole(score.n) for score in scores)))
    unit = " folds" if findings.is_over_folds else ""
    size = f"n = {whole(scores[0].n)}{unit}." if len(counts) == 1 and None not in counts else ""
    more = left_out(len(models), len(everyone), "models")
    return Grid(columns, notes(prose.directions([standing]), size, _key([standing]), caution, more))


def matrix(standing: Standing) -> Matrix | None:
    """Every pair's verdict; None where the ranking holds every test, as with a baseline or two models."""
    if standing.pairs.height <= len(standing.comparisons):
        return None

    def cell(test: Comparison) -> Cell:
        hint = f"{number(test.difference, standing.decimals, '+')}, {p_value(test.p, label=True)}"
        return Cell(SIGNS[test.verdict], test.verdict, hint)

    models = standing.shortlist(MOST_IN_MATRIX)
    columns = [standing.against(model) for model in models]
    rows = {model: [cell(tests[model]) if model in tests else Cell("") for tests in columns] for model in models}
    used = {cell.mark for row in rows.values() for cell in row}
    key = "; ".join(f"{sign} {words.VERDICTS[verdict]}" for verdict, sign in SIGNS.items() if verdict in used)
    more = left_out(len(models), len(standing.scores), "models", "pairwise")
    return Matrix(rows, notes(f"The row's model against the column's: {key}.", more))


def leaderboard(findings: Findings, standings: list[Standing], most: int) -> Grid:
    """Models against metrics. Past `most` models, those that a verdict refers to are still shown."""
    needed = {*findings.shortlist(most), *(model for standing in standings for model in list(standing.values)[:1])}
    models = [model for model in findings.models if model in needed]
    columns = [Column(one.metric, [_value(one, model, one.decimals) for model in models]) for one in standings]
    note = notes(prose.directions(standings), _key(standings), left_out(len(models), len(findings.models), "models"))
    return Grid([column("model", models, True), *columns], note)


def by_segment(
    findings: Findings, segments: list[str], overall: list[Standing], models: list[str], most: int
) -> list[Section]:
    """For each metric, a row for each of the first `most` segments or folds."""
    metrics, sections = [standing.metric for standing in overall], []
    for rows in zip(*(findings.standings(segment, metrics) for segment in segments[:most]), strict=True):
        first, columns = rows[0], [column("segment", segments[:most], True)]
        if len(models) < len(findings.models):  # then a row's first model may have no column
            tops = (next(iter(row.values), MISSING) for row in rows)
            columns.append(column("highest" if first.direction == "neither" else "best", tops, True))
        unit = "folds" if findings.is_over_folds and segments != findings.folds else "n"
        columns.append(column(unit, map(_size, rows)))
        columns += [Column(model, [_value(row, model, first.decimals) for row in rows]) for model in models]
        more = left_out(len(models), len(findings.models), "models"), left_out(most, len(segments), "rows")
        note = notes(prose.directions([first]), _key(rows, "row"), *more)
        sections.append(Section(first.metric, [Grid(columns, note)]))
    return sections


def forest(
    findings: Findings, rows: dict[str, Standing], pair: tuple[str, str], most: int, wide: bool = True
) -> Grid | None:
    """One model less another in each segment or slice. Past `most` rows, those with the strongest evidence stay."""
    model, other = pair
    tests = {name: test for name, row in rows.items() if (test := row.against(other).get(model))}
    kept = {
        "all",
        *sorted(tests, key=lambda name: (name != "all", tests[name].verdict != "worse", tests[name].p))[: most + 1],
    }
    if not tests.keys() - {"all"}:
        return None
    names, decimals = [name for name in tests if name in kept], rows["all"].decimals
    shown, changes = [tests[name] for name in names], [rows[name].change(model, other) for name in names]
    bars = tuple(Bar(test.difference, test.ci_low, test.ci_high, test.verdict) for test in shown)
    gaps = [Cell(number(test.difference, decimals, "+"), test.verdict) for test in shown]
    columns = [
        column("segment", names, True),
        Column("difference", gaps, bars=bars, shows_zero=True),
        column(f"{findings.confidence} interval", (interval(bar.low, bar.high, decimals, "+") for bar in bars)),
        column("change", (percent(change.share if change else None) for change in changes)),
    ]
    if wide:
        columns.append(column("its interval", (span(x.low, x.high, percent) if x else "" for x in changes)))
    columns.append(
        column("folds" if findings.is_over_folds else "n", (whole(rows[name].scores[model].n) for name in names))
    )
    key = f"{model} less {other} on {rows['all'].metric}. Verdicts are corrected for all rows; intervals are not."
    return Grid(
        columns, notes(key, prose.directions([rows["all"]]), left_out(len(names), len(tests), "rows", "pairwise"))
    )


def _size(standing: Standing) -> str:
    counts = sorted({score.n for score in standing.scores.values() if score.n is not None})
    return whole(min(counts, default=None)) + (f" to {whole(counts[-1])}" if len(counts) > 1 else "")


def _in_order(stored: pl.DataFrame, models: Sequence[str]) -> pl.DataFrame:
    return pl.DataFrame({"model": models}, {"model": pl.String}).join(stored, "model", maintain_order="left")


def holdout(findings: Findings, standing: Standing, models: Sequence[str]) -> Section:
    stored = findings.results.holdout.filter(metric=standing.metric)
    rows = _in_order(stored, models)
    values = (column(name, (number(x, standing.decimals) for x in rows[name])) for name in ("folds", "holdout"))
    columns = [column("model", rows["model"], True), *values, column("gap", map(percent, rows["gap"]))]
    note = left_out(rows.height, stored.height, "models", "holdout")
    return Section(f"Holdout against folds: {standing.metric}", [Grid(columns, note)])


def omnibus(findings: Findings, metrics: Sequence[str]) -> Grid:
    tests = findings.results.omnibus.filter(pl.col("metric").is_in(metrics), segment="all")
    tests = tests.sort(pl.col("metric").cast(pl.Enum(metrics)), ~pl.col("is_primary"), maintain_order=True)
    freedom = (", ".join(f"{round(df, 2):.12g}" for df in row if df is not None) for row in tests["df1", "df2"].rows())
    columns = [
        column("metric", tests["metric"], True),
        column("test", (name + " (primary)" * primary for name, primary in tests["test", "is_primary"].rows()), True),
        column("statistic", (number(x, 2) for x in tests["statistic"])),
        column("df", (text or MISSING for text in freedom)),
        column("p", map(p_value, tests["p_value"])),
        column("effect size", map(number, tests["effect_size"])),
    ]
    return Grid(columns)


def residuals(findings: Findings) -> Grid:
    rows = _in_order(findings.results.residuals, findings.models)
    decimals = words.decimals_for(rows["std"].drop_nulls())
    columns = [column("model", rows["model"], True), column("n", map(whole, rows["n"]))]
    for name, title in RESIDUALS.items():
        columns.append(column(title, (number(x, decimals, "" if name.startswith("std") else "+") for x in rows[name])))
    note = (
        "A residual is actual - prediction, so a positive bias means predictions are too low. Tenths are of the "
        "predictions. Spread is the residuals' standard deviation; its trend is the correlation of their size with "
        "the prediction, positive when errors grow with it. Tail weight is excess kurtosis, 0 for a normal curve."
    )
    return Grid(columns, note)
