"""A run as Markdown, short enough for a comment on a pull request."""

import re

from evaljob.errors import printable
from evaljob.report import answer, prose, tables
from evaljob.report.findings import Findings
from evaljob.results.tables import Results

MOST_MODELS = 20
MOST_METRICS = 24
# An underscore inside a word is no emphasis, and nor is a dash or a number that does not start a list.
MARKUP = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|^[-+](?=\s|$)")
NUMBERED = re.compile(r"^(\d+)([.)])(?=\s|$)")
# GitHub finds mentions, issue numbers and emoji after it has undone backslashes; a comment splits them.
LINKED = re.compile(r"(?<!\w)@(?=\w)|#(?=\d)|:(?=[\w+-]+:|//)")


def write(results: Results) -> str:
    findings = Findings(results)
    shortlist = findings.shortlist(MOST_MODELS)
    blocks = [f"## {escaped(answer.heading(findings))}", *map(escaped, answer.paragraphs(findings))]
    blocks.append(escaped(prose.holdout(findings)))
    if alerts := answer.alerts(findings):
        blocks.append(f"**{alerts}**")
    blocks += _lines("Gates", prose.gates(findings))
    blocks += _table(tables.ranking(findings, findings.headline, shortlist, wide=True))
    if others := findings.overall[1:MOST_METRICS]:
        blocks += _table(tables.leaderboard(findings, others, MOST_MODELS, "Other metrics"))
        blocks.append(tables.left_out(1 + len(others), len(findings.overall), "metrics"))
    blocks += _table(tables.holdout(findings, findings.headline, shortlist))
    if segments := prose.segments(findings):
        blocks += ["### Segments", escaped(segments)]
    blocks += ["### Tests", escaped(tables.notes(prose.method(findings), prose.omnibus(findings)))]
    blocks += _lines("Audit", prose.audit(findings)) + _lines("Inputs", prose.inputs(findings))
    blocks.append(escaped(prose.origin(findings)))
    return "\n\n".join(block for block in blocks if block) + "\n"


def escaped(text: str) -> str:
    text = NUMBERED.sub(r"\1\\\2", MARKUP.sub(r"\\\g<0>", printable(text).strip()))
    return LINKED.sub(r"\g<0><!-- -->", text)


def _lines(title: str, lines: list[prose.Line]) -> list[str]:
    items = [f"- **{level.capitalize()}:** {escaped(text)}" for level, text in lines]
    return [f"### {title}", "\n".join(items)] if items else []


def _table(table: tables.Table) -> list[str]:
    if not table.rows:
        return []
    # Values with a word after them line up on the left.
    left = [place < table.labels or any(row[place].mark for row in table.rows) for place in range(len(table.header))]
    rows = [
        [escaped(name) for name in table.header],
        [":--" if is_left else "--:" for is_left in left],
        *([_cell(cell) for cell in row] for row in table.rows),
    ]
    return [f"### {escaped(table.title)}", "\n".join(f"| {' | '.join(row)} |" for row in rows), escaped(table.note)]


def _cell(cell: tables.Cell) -> str:
    text = f"{escaped(cell.text)} {cell.word}".rstrip()
    return f"**{text}**" if cell.mark in ("winner", "better") else text
