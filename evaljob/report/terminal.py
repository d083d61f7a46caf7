"""A run in the terminal. Columns are laid out here: rich's own tables are slow and cut numbers short."""

import textwrap
from collections.abc import Iterator

from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from evaljob.errors import printable
from evaljob.report import answer, prose, tables
from evaljob.report.findings import Findings
from evaljob.results.tables import Results

MOST_MODELS = 20
GAP = "  "
BOLD, DIM = Style(bold=True), Style(dim=True)
GOOD, BAD = Style(color="bright_blue", bold=True), Style(color="red")
MARKS = {"winner": GOOD, "better": GOOD, "worse": BAD}
LEVELS = {"pass": GOOD, "fail": BAD + BOLD, "warning": Style(color="yellow", bold=True), "note": DIM}

Row = list[Segment]


def show(results: Results) -> None:
    """Print the answer, the leaderboard, the tests, the inputs, the gates and the audit to standard output."""
    console = Console()
    segments = []
    for row in _rows(Findings(results), console.width):
        # A name that the output's encoding lacks must not break a finished run.
        texts = (part.text.encode(console.encoding, "backslashreplace").decode(console.encoding) for part in row)
        segments += [*(Segment(text, part.style) for text, part in zip(texts, row, strict=True)), Segment.line()]
    console.print(Segments(segments), end="", crop=False)


def _rows(findings: Findings, width: int) -> Iterator[Row]:
    measure = min(width, 100)
    yield from _wrapped(answer.heading(findings), measure, BOLD)
    for paragraph in (*answer.paragraphs(findings), prose.holdout(findings)):
        yield from _wrapped(paragraph, measure)
    yield from _wrapped(answer.alerts(findings), measure, LEVELS["warning"])
    shown = [tables.ranking(findings, findings.headline, findings.models)]
    if len(findings.overall) > 1:
        shown.append(tables.leaderboard(findings, findings.overall[1:], MOST_MODELS, "Other metrics"))
    shown.append(tables.holdout(findings, findings.headline, findings.shortlist(MOST_MODELS)))
    for table in shown:
        if table.rows:
            yield from ([], [Segment(printable(table.title), BOLD)])
            yield from _laid_out(table, width)
            yield from _wrapped(table.note, measure, DIM)
    for title, text in (
        ("Segments", prose.segments(findings)),
        ("Tests", tables.notes(prose.method(findings), prose.omnibus(findings))),
    ):
        if text:
            yield from ([], [Segment(title, BOLD)], *_wrapped(text, measure))
    for title, lines_of in (("Inputs", prose.inputs), ("Gates", prose.gates), ("Audit", prose.audit)):
        if lines := lines_of(findings):
            yield from ([], [Segment(title, BOLD)])
            indent = max(len(line.level) for line in lines) + len(GAP)
            for level, text in lines:
                for place, row in enumerate(_wrapped(text, measure - indent)):
                    yield [Segment(("" if place else level.upper()).ljust(indent), LEVELS.get(level)), *row]


def _wrapped(text: str, width: int, style: Style | None = None) -> list[Row]:
    lines = textwrap.wrap(printable(text), max(width, 20), break_long_words=False, break_on_hyphens=False)
    return [[Segment(line, style)] for line in lines]


def _laid_out(table: tables.Table, width: int) -> Iterator[Row]:
    """Columns that do not fit continue in a block below, with the names again."""
    names, *columns = (
        _column(name, [row[place] for row in table.rows], place < table.labels)
        for place, name in enumerate(table.header)
    )
    blocks: list[list[list[Row]]] = [[names]]
    for column in columns:
        needed = sum(Segment.get_line_length(each[0]) + len(GAP) for each in (*blocks[-1], column)) - len(GAP)
        if needed > width and len(blocks[-1]) > 1:
            blocks.append([names])
        blocks[-1].append(column)
    for place, block in enumerate(blocks):
        if place:
            yield []
        for first, *cells in zip(*block, strict=True):
            row = [*first, *(part for cell in cells for part in (Segment(GAP), *cell))]
            while len(row) > 1 and not row[-1].text.strip():
                row.pop()
            yield [*row[:-1], Segment(row[-1].text.rstrip(), row[-1].style)]


def _column(name: str, cells: list[tables.Cell], is_label: bool) -> list[Row]:
    """The heading and the cells, padded to one width."""
    name, texts = printable(name), [printable(cell.text) for cell in cells]
    words = max(len(cell.word) + 1 if cell.mark else 0 for cell in cells)
    width = max(cell_len(name) - words, *map(cell_len, texts))

    def padded(text: str, width: int, left: bool) -> str:
        space = " " * (width - cell_len(text))
        return text + space if left else space + text

    column = [[Segment(padded(name, width + words, is_label or words > 0), DIM)]]
    for text, cell in zip(texts, cells, strict=True):
        word = Segment(f" {cell.word}".ljust(words) if words else "", MARKS.get(cell.mark))
        column.append([Segment(padded(text, width, is_label)), word])
    return column
