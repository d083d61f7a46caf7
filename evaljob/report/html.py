"""A run as one self-contained page, whose size does not depend on the number of users."""

from collections.abc import Sequence
from typing import NamedTuple

import jinja2
import polars as pl

from evaljob.errors import printable
from evaljob.report import answer, canvas, curves, histograms, prose, tables
from evaljob.report.findings import Comparison, Findings, Score, Standing
from evaljob.report.words import number, p_value
from evaljob.results.tables import Results

COLUMNS = 7
MOST_MODELS = 100
MOST_METRICS = 48  # in the leaderboard and the omnibus tests
MOST_DETAILED = 12  # metrics with sections of their own
MOST_IN_MATRIX = 20
MOST_SEGMENTS = 40
SIGNS = {"better": "+", "worse": "−", "higher": ">", "lower": "<", "equivalent": "=", "inconclusive": "?"}


class Bar(NamedTuple):
    """A point, its interval and zero, each in percent of a cell's width."""

    point: float | None
    low: float | None
    high: float | None
    zero: float | None
    mark: str


class Square(NamedTuple):
    verdict: str = ""
    sign: str = ""
    hint: str = ""


class Detail(NamedTuple):
    """The section on one metric. `bars` go after the columns that they are named by."""

    title: str
    table: tables.Table
    bars: dict[str, list[Bar]]
    matrix: dict[str, list[Square]]
    matrix_note: str


def write(results: Results, history: pl.DataFrame) -> str:
    findings = Findings(results)
    standings, detailed = findings.overall[:MOST_METRICS], findings.overall[:MOST_DETAILED]
    few = findings.shortlist(canvas.MOST_MODELS)
    with canvas.styled():
        figures = {
            "scores": histograms.scores(findings),
            "cutoffs": curves.cutoffs(findings),
            "folds": curves.folds(findings),
            "trend": curves.trend(findings, history),
            "ratings": [plot for model in few if (plot := histograms.ratings(findings, model))],
        }
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    return environment.get_template("report.html").render(
        findings=findings,
        answer=answer,
        prose=prose,
        left_out=tables.left_out,
        figures=figures,
        metrics=[standing.metric for standing in standings],
        leaderboards=[tables.leaderboard(findings, block, MOST_MODELS) for block in tables.blocks(standings, COLUMNS)],
        details=[_detail(findings, standing) for standing in detailed],
        omnibus=tables.omnibus(findings, [standing.metric for standing in standings]),
        residuals=tables.residuals(findings),
        segments=_by_segment(findings, findings.segments, detailed, few),
        folds=_by_segment(findings, findings.folds, detailed, few),
        holdouts=[tables.holdout(findings, standing, findings.shortlist(MOST_MODELS)) for standing in detailed],
    )


def _by_segment(findings: Findings, names: list[str], shown: list[Standing], models: list[str]) -> list[tables.Table]:
    metrics = [standing.metric for standing in shown]
    found = {name: findings.standings(name, metrics) for name in names[:MOST_SEGMENTS]}
    return [
        tables.by_segment(findings, dict(zip(found, column, strict=True)), models, len(names))
        for column in zip(*found.values(), strict=True)
    ]


def _detail(findings: Findings, standing: Standing) -> Detail:
    models = standing.shortlist(MOST_MODELS)
    marks = [standing.mark(model) for model in models]
    bars = {
        "value": _bars([standing.scores[model] for model in models], marks, from_zero=False),
        "difference": _bars([standing.comparisons.get(model, Score()) for model in models], marks, from_zero=True),
    }
    # With a baseline, or with two models, the table already holds every test.
    has_matrix = standing.pairs.height > len(standing.comparisons)
    matrix = _matrix(standing, standing.shortlist(MOST_IN_MATRIX)) if has_matrix else {}
    used = {square.verdict for row in matrix.values() for square in row}
    key = "; ".join(f"{sign} {answer.VERDICTS[verdict]}" for verdict, sign in SIGNS.items() if verdict in used)
    more = tables.left_out(len(matrix), len(standing.scores), "models", "pairwise")
    note = tables.notes(f"The row's model against the column's: {key}.", more)
    return Detail(answer.title(standing), tables.ranking(findings, standing, models, wide=True), bars, matrix, note)


def _bars(rows: Sequence[Score | Comparison], marks: list[str], from_zero: bool) -> list[Bar]:
    spans = [(row.value if isinstance(row, Score) else row.difference, row.ci_low, row.ci_high) for row in rows]
    ends = [x for span in spans for x in span if x is not None] + [0.0] * from_zero
    start, stop = min(ends, default=0), max(ends, default=0)

    def place(x: float | None) -> float | None:
        return None if x is None else round(4 + 92 * (x - start) / (stop - start), 1) if stop > start else 50

    zero = place(0) if from_zero else None
    return [
        Bar(place(x), place(low), place(high), zero, mark) for (x, low, high), mark in zip(spans, marks, strict=True)
    ]


def _matrix(standing: Standing, models: list[str]) -> dict[str, list[Square]]:
    def square(test: Comparison | None) -> Square:
        if test is None:
            return Square()
        hint = f"{number(test.difference, standing.decimals, '+')}, {p_value(test.p, label=True)}"
        return Square(test.verdict, SIGNS[test.verdict], hint)

    columns = [standing.against(model) for model in models]
    return {model: [square(column.get(model)) for column in columns] for model in models}
