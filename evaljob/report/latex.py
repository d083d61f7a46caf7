"""The leaderboard as booktabs tables with significance marks, for a paper."""

import re

from evaljob.errors import printable
from evaljob.report import answer, grids, prose
from evaljob.report.findings import Findings, Standing
from evaljob.report.words import SIGNS, VERDICTS, chunks, notes, number

# What fits a page; more continues in further tables.
COLUMNS, ROWS = 4, 36
MARKS = SIGNS | {"worse": "-", "equivalent": r"\equiv", "inconclusive": r"\circ"}
MEANINGS = VERDICTS | {"inconclusive": "no significant difference"}
ARROWS = {"higher": r" $\uparrow$", "lower": r" $\downarrow$", "neither": ""}
ESCAPES = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {char: f"{{{char}}}" for char in "[]*`"}  # after \\ these would be read as its options, or form a ligature
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def write(findings: Findings) -> str:
    parts = [
        _table(findings, standings, models)
        for standings in chunks(findings.overall, COLUMNS)
        for models in chunks(findings.models, ROWS)
    ]
    head = [*_mismatch(findings), prose.origin(findings), r"Needs \usepackage{booktabs}."]
    head += [f"{level}: {text}" for level, text in prose.audit(findings) if level == "warning"]
    head += [f"{name}: {text}" for name, text in prose.inputs(findings)]
    return "".join(f"% {printable(line)}\n" for line in head) + "\n\n".join(parts) + "\n"


def escaped(text: str) -> str:
    return re.sub("-(?=-)", "-{}", printable(text).translate(ESCAPES))


def _mismatch(findings: Findings) -> list[str]:
    return [f"{answer.heading(findings)}."] if answer.mismatches(findings) else []


def _table(findings: Findings, standings: list[Standing], models: list[str]) -> str:
    header = ["Model", *(escaped(standing.metric) + ARROWS[standing.direction] for standing in standings)]
    rows = [[escaped(model), *(_cell(standing, model) for standing in standings)] for model in models]
    return "\n".join(
        [
            r"\begin{table}[htbp]",
            r"\centering\small\setlength{\belowcaptionskip}{6pt}",
            rf"\caption{{{_caption(findings, standings)}}}",
            rf"\begin{{tabular}}{{l{'r' * len(standings)}}}",
            r"\toprule",
            " & ".join(header) + r" \\",
            r"\midrule",
            *(" & ".join(row) + r" \\" for row in rows),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
        ]
    )


def _cell(standing: Standing, model: str) -> str:
    text = re.sub("^-", "$-$", number(standing.scores[model].value, standing.decimals))
    if model == standing.winner:
        text = rf"\textbf{{{text}}}"
    if (spread := standing.scores[model].seed_std) is not None:
        text += rf"\,$\pm$\,{number(spread, standing.decimals)}"
    test = standing.comparisons.get(model)
    return rf"{text}\rlap{{$^{{{MARKS[test.verdict]}}}$}}" if test else text


def _caption(findings: Findings, standings: list[Standing]) -> str:
    folds = "Means over folds." if findings.is_over_folds else ""
    has_seeds = any(score.seed_std is not None for standing in standings for score in standing.scores.values())
    seeds = r"After $\pm$, the standard deviation over seeds." if has_seeds else ""
    bold = "Bold: the best value, if it won all its tests." if any(standing.winner for standing in standings) else ""
    used = {comparison.verdict for standing in standings for comparison in standing.comparisons.values()}
    marks = ""
    if used:
        meanings = ", ".join(f"$^{{{sign}}}$~{MEANINGS[verdict]}" for verdict, sign in MARKS.items() if verdict in used)
        marks = f"Against {escaped(grids.reference(standings))}: {meanings}; no mark, not tested."
    tests = escaped(notes(prose.reasons(standings), prose.tests(findings, standings)))
    return notes(*_mismatch(findings), folds, seeds, escaped(prose.directions(standings)), bold, marks, tests)
