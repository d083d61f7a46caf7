"""The leaderboard as booktabs tables with significance marks, for a paper."""

import re

from evaljob.errors import printable
from evaljob.report import prose, tables
from evaljob.report.findings import Findings, Standing
from evaljob.report.words import number
from evaljob.results.tables import Results

# What fits a page; more continues in further tables.
COLUMNS, ROWS = 4, 36
MARKS = {
    "better": ("+", "significantly better"),
    "worse": ("-", "significantly worse"),
    "higher": (">", "significantly higher"),
    "lower": ("<", "significantly lower"),
    "equivalent": (r"\equiv", "equivalent within the margin"),
    "inconclusive": (r"\circ", "no significant difference"),
}
ARROWS = {"higher": r" $\uparrow$", "lower": r" $\downarrow$", "neither": ""}
ESCAPES = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {char: f"{{{char}}}" for char in "[]*`"}  # after \\ these would be read as its options, or form a ligature
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def write(results: Results) -> str:
    findings = Findings(results)
    parts = [
        _table(findings, standings, models)
        for standings in tables.blocks(findings.overall, COLUMNS)
        for models in tables.blocks(findings.models, ROWS)
    ]
    head = [printable(prose.origin(findings)), r"Needs \usepackage{booktabs}."]
    head += [printable(f"{level}: {text}") for level, text in prose.audit(findings) if level == "warning"]
    return "".join(f"% {line}\n" for line in head) + "\n\n".join(parts) + "\n"


def escaped(text: str) -> str:
    return re.sub("-(?=-)", "-{}", printable(text).translate(ESCAPES))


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
    if model in standing.leaders:
        text = rf"\textbf{{{text}}}"
    test = standing.comparisons.get(model)
    return rf"{text}\rlap{{$^{{{MARKS[test.verdict][0]}}}$}}" if test else text


def _caption(findings: Findings, standings: list[Standing]) -> str:
    folds = "Means over folds." if findings.results.manifest["design"]["kind"] == "folds" else ""
    bold = "The best value of a column is bold." if any(standing.leaders for standing in standings) else ""
    used = {comparison.verdict for standing in standings for comparison in standing.comparisons.values()}
    marks = ""
    if used:
        meanings = ", ".join(f"$^{{{sign}}}$~{words}" for verdict, (sign, words) in MARKS.items() if verdict in used)
        marks = f"Against {escaped(tables.reference(standings))}: {meanings}; no mark, not tested."
    tests = escaped(prose.tests(findings, standings))
    return tables.notes(folds, escaped(prose.directions(standings)), bold, marks, tests)
