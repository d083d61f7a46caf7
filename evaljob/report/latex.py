"""The leaderboard as booktabs tables with significance marks, for a paper."""

import itertools
import re
import string
from collections.abc import Iterator

from evaljob.errors import InputError, printable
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


def write(findings: Findings, label: str | None = None, letters: bool = False) -> str:
    """With `letters`, each model has one, and a value carries those of the models that it beats."""
    if label is not None and not re.fullmatch(r"[A-Za-z0-9:._/-]+", label):
        raise InputError(f"The label {label!r} may hold only letters, digits and : . _ / -, as in tab:results.")
    names = dict(zip(findings.models, _letters(), strict=False)) if letters else {}
    pages = itertools.product(chunks(findings.overall, COLUMNS), chunks(findings.models, ROWS))
    parts = [
        _table(findings, standings, models, label and label + f"-{number}" * (number > 1), names)
        for number, (standings, models) in enumerate(pages, 1)
    ]
    head = [*_mismatch(findings), prose.origin(findings), r"Needs \usepackage{booktabs}."]
    head += [f"{level}: {text}" for level, text in prose.audit(findings) if level == "warning"]
    head += [f"{name}: {text}" for name, text in prose.inputs(findings)]
    return "".join(f"% {printable(line)}\n" for line in head) + "\n\n".join(parts) + "\n"


def escaped(text: str) -> str:
    return re.sub("-(?=-)", "-{}", printable(text).translate(ESCAPES))


def _letters() -> Iterator[str]:
    for length in itertools.count(1):
        yield from map("".join, itertools.product(string.ascii_lowercase, repeat=length))


def _mismatch(findings: Findings) -> list[str]:
    return [f"{answer.heading(findings)}."] if answer.mismatches(findings) else []


def _table(
    findings: Findings, standings: list[Standing], models: list[str], label: str | None, letters: dict[str, str]
) -> str:
    header = ["Model", *(escaped(standing.metric) + ARROWS[standing.direction] for standing in standings)]
    names = [f"({letters[model]})~{escaped(model)}" if letters else escaped(model) for model in models]
    rows = zip(names, *([_cell(standing, model, letters) for model in models] for standing in standings), strict=True)
    return "\n".join(
        [
            r"\begin{table}[htbp]",
            r"\centering\small\setlength{\belowcaptionskip}{6pt}",
            rf"\caption{{{_caption(findings, standings, bool(letters))}}}",
            *([rf"\label{{{label}}}"] if label else []),
            rf"\begin{{tabular}}{{l{('l' if letters else 'r') * len(standings)}}}",
            r"\toprule",
            " & ".join(header) + r" \\",
            r"\midrule",
            *(" & ".join(row) + r" \\" for row in rows),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
        ]
    )


def _number(value: float | None, standing: Standing) -> str:
    is_plain = value is not None and standing.digits is not None
    return re.sub("^-", "$-$", f"{value:z.{standing.digits}f}" if is_plain else number(value, standing.decimals))


def _cell(standing: Standing, model: str, letters: dict[str, str]) -> str:
    text = _number(standing.scores[model].value, standing)
    if model == standing.winner:
        text = rf"\textbf{{{text}}}"
    if (spread := standing.scores[model].seed_std) is not None:
        text += rf"\,$\pm$\,{_number(spread, standing)}"
    if letters:
        beaten = {other for other, test in standing.against(model).items() if test.verdict in ("worse", "lower")}
        marks = ("," if len(letters) > 26 else "").join(letter for other, letter in letters.items() if other in beaten)
        return rf"{text}\textsuperscript{{{marks}}}" if marks else text
    test = standing.comparisons.get(model)
    return rf"{text}\rlap{{$^{{{MARKS[test.verdict]}}}$}}" if test else text


def _caption(findings: Findings, standings: list[Standing], has_letters: bool) -> str:
    folds = "Means over folds." if findings.is_over_folds else ""
    has_seeds = any(score.seed_std is not None for standing in standings for score in standing.scores.values())
    seeds = r"After $\pm$, the standard deviation over seeds." if has_seeds else ""
    bold = "Bold: the best value, if it won all its tests." if any(standing.winner for standing in standings) else ""
    used = {comparison.verdict for standing in standings for comparison in standing.comparisons.values()}
    marks = ""
    if has_letters:
        marks = "Superscripts: the models that this one significantly beats, or exceeds where no direction is better."
    elif used:
        meanings = ", ".join(f"$^{{{sign}}}$~{MEANINGS[verdict]}" for verdict, sign in MARKS.items() if verdict in used)
        marks = f"Against {escaped(grids.reference(standings))}: {meanings}; no mark, not tested."
    tests = escaped(notes(prose.reasons(standings), prose.tests(findings, standings)))
    reference = escaped(answer.unbeaten_reference(findings)) if standings[0] is findings.headline else ""
    return notes(
        *_mismatch(findings), reference, folds, seeds, escaped(prose.directions(standings)), bold, marks, tests
    )
