"""The report's table of contents. A section added to `outline` shows in the terminal, in Markdown and on the page."""

from typing import Literal

from evaljob.report import answer, grids, prose
from evaljob.report.blocks import Block, Line, Lines, Paragraph, Section, shown
from evaljob.report.findings import Findings, Standing
from evaljob.report.words import chunks, left_out, notes

FEW_MODELS, FEW_METRICS, FEW_SEGMENTS = 20, 24, 20  # in text
MOST_MODELS, MOST_METRICS, MOST_DETAILED, MOST_SEGMENTS, COLUMNS = 100, 48, 12, 40, 7  # on the page
FORESTS = 6  # models
CORRECTED = (
    "Verdicts are corrected for the number of segments and, beyond the first metric, for the number of metrics too."
)


def outline(findings: Findings, format: Literal["terminal", "markdown", "html"]) -> list[Block]:
    """All that follows the heading."""
    is_page, audit = format == "html", prose.audit(findings)
    warnings = [line for line in audit if line.label == "warning"]
    formulas = [Line(name, about["formula"]) for name, about in findings.results.manifest["metrics"].items()]
    found, explanation = Lines([]), None
    if findings.explains and findings.pair:
        from evaljob.report import why  # which loads SciPy

        found, explanation = why.in_report(findings, is_page)
    return shown(
        [
            *opening(findings, found),
            Lines(warnings) if is_page else Paragraph(answer.alerts(findings), "alert"),
            *(
                _in_depth(findings, explanation)
                if is_page
                else [*_in_brief(findings, format == "terminal"), explanation]
            ),
            _tests(findings, is_page),
            Section("Audit", [Paragraph("No rule fired.") if is_page and not audit else Lines(audit)]),
            Section("Inputs", [Lines(prose.inputs(findings), is_glossary=True)]),
            Section("Definitions", [Lines(formulas[:MOST_METRICS], is_glossary=True)]) if is_page else None,
        ]
    )


def opening(findings: Findings, found: Lines | None = None) -> list[Block | None]:
    """The answer, gravest first."""
    first, *others = answer.paragraphs(findings) or [""]
    return [
        *map(Paragraph, answer.mismatches(findings)),
        Lines(prose.gates(findings)),
        Paragraph(first),
        Paragraph(answer.unbeaten_reference(findings), "alert"),
        found,
        *map(Paragraph, [*others, prose.segments(findings), prose.holdout(findings)]),
    ]


def _forests(findings: Findings, standings: list[Standing], most: int, wide: bool = True) -> list[Section]:
    """The pair on each of these metrics, then the other models against any baseline on the first."""
    if findings.pair is None or not findings.segments:
        return []
    (model, rival), metrics = findings.pair, [standing.metric for standing in standings]
    names = ["all", *findings.segments]
    by_metric = list(zip(*(findings.standings(name, metrics) for name in names), strict=True))
    others = [one for one in findings.shortlist(FORESTS) if one not in findings.pair and findings.headline.baseline]
    sections = []
    for one, rows in [*((model, rows) for rows in by_metric), *((other, by_metric[0]) for other in others)]:
        if grid := grids.forest(findings, dict(zip(names, rows, strict=True)), (one, rival), most, wide):
            sections.append(Section(f"{one} against {rival} on {rows[0].metric}", [grid]))
    return sections


def _in_brief(findings: Findings, is_terminal: bool) -> list[Block]:
    """A terminal is narrow and may scroll; a comment on a pull request is wide and must be short."""
    headline, few = findings.headline, findings.shortlist(FEW_MODELS)
    ranking = grids.ranking(findings, headline, findings.models if is_terminal else few, wide=not is_terminal)
    others = findings.overall[1 : None if is_terminal else FEW_METRICS]
    leaderboard = grids.leaderboard(findings, others, FEW_MODELS) if others else None
    titles = {metric: f"{findings.segments_title} on {metric}" for metric in (headline.metric, *findings.scanned)}
    titles[headline.metric] = findings.segments_title
    return [
        Section(headline.metric, [ranking]),
        Section("Other metrics", [leaderboard, _metrics_left_out(findings, 1 + len(others))]),
        grids.holdout(findings, headline, few),
        *(
            Section(title, [*forest.blocks, Paragraph(prose.activity(findings), "note")])
            for metric, title in titles.items()
            for forest in _forests(findings, [findings.standing(metric)], FEW_SEGMENTS, wide=not is_terminal)[:1]
        ),
    ]


def _in_depth(findings: Findings, explanation: Section | None) -> list[Block | None]:
    from evaljob.report.plots import canvas, curves, histograms, rankers, ranks, tradeoffs  # Matplotlib is slow to load

    standings, detailed = findings.overall[:MOST_METRICS], findings.overall[:MOST_DETAILED]
    few, undetailed = findings.shortlist(canvas.MOST_MODELS), _metrics_left_out(findings, MOST_DETAILED)
    with canvas.styled():
        leading = [tradeoffs.goals(findings), ranks.critical_difference(findings)]
        plots = [
            rankers.scores(findings),
            histograms.scores(findings),
            curves.cutoffs(findings),
            curves.trend(findings),
        ]
        ratings = [Section(model, [plot]) for model in few if (plot := histograms.ratings(findings, model))]
        fold_plot = curves.folds(findings)
    boards = [grids.leaderboard(findings, some, MOST_MODELS) for some in chunks(standings, COLUMNS)]
    details = []
    for standing in detailed:
        ranking = grids.ranking(findings, standing, standing.shortlist(MOST_MODELS), wide=True)
        details.append(Section(standing.metric, [ranking, grids.matrix(standing)], subtitle=answer.title(standing)))
    unplotted = Paragraph(left_out(len(ratings), findings.results.residuals.height, "models", "bins"), "note")
    segments, folds = (
        _folded(grids.by_segment(findings, names, detailed, few, MOST_SEGMENTS))
        for names in (findings.segments, findings.folds)
    )
    forests = _folded(_forests(findings, detailed, MOST_SEGMENTS))
    values = Section(
        "Every model's values", [Paragraph(CORRECTED, "note"), *segments, undetailed], "closed" if forests else "open"
    )
    holdouts = _folded([grids.holdout(findings, standing, findings.shortlist(MOST_MODELS)) for standing in detailed])
    return [
        Section("Leaderboard", [*boards, _metrics_left_out(findings, MOST_METRICS)] if len(standings) > 1 else []),
        Section(findings.segments_title, [Paragraph(prose.activity(findings), "note"), *forests, values]),
        explanation,
        *(Section(plot.title, [plot]) for plot in leading if plot),
        Section("Intervals and differences", [*_folded(details), undetailed]),
        *(Section(plot.title, [plot]) for plot in plots if plot),
        Section("Rating errors", [grids.residuals(findings), *ratings, unplotted]),
        Section("Folds", [fold_plot, *folds, *holdouts, undetailed]),
    ]


def _tests(findings: Findings, is_page: bool) -> Section:
    blocks: list[Block] = [Paragraph(notes(prose.method(findings), prose.omnibus(findings)))]
    if is_page:
        grid = grids.omnibus(findings, [standing.metric for standing in findings.overall[:MOST_METRICS]])
        more = _metrics_left_out(findings, MOST_METRICS, "omnibus")
        blocks.append(Section("Omnibus tests", [grid, more], "closed"))
    return Section("Tests", blocks)


def _folded(sections: list[Section]) -> list[Section]:
    return [section._replace(folded="closed" if place else "open") for place, section in enumerate(sections)]


def _metrics_left_out(findings: Findings, most: int, table: str = "summary") -> Paragraph:
    return Paragraph(left_out(most, len(findings.overall), "metrics", table), "note")
