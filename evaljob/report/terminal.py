"""A run in the terminal. Columns are laid out here: rich's own tables are slow and cut numbers short."""

import textwrap
from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from evaljob.errors import printable
from evaljob.report import answer
from evaljob.report.blocks import Block, Column, Grid, Lines, Paragraph, Section
from evaljob.report.findings import Findings
from evaljob.report.outline import outline
from evaljob.results.tables import Results

GAP = "  "
WIDEST_TEXT = 100
STYLES = {"note": "dim", "worse": "red", "fail": "bold red"}
STYLES |= dict.fromkeys(("winner", "better", "pass"), "bold bright_blue")
STYLES |= dict.fromkeys(("warning", "alert", "finding"), "bold yellow")


def show(results: Results) -> None:
    findings = Findings(results)
    show_blocks(answer.heading(findings), outline(findings, "terminal"))


def show_blocks(heading: str, blocks: list[Block]) -> None:
    console = Console()
    lines = _wrapped(heading, min(console.width, WIDEST_TEXT), "bold")
    lines += (line for block in blocks for line in _lines(block, console.width))
    with console.capture() as capture:
        for line in lines:
            line.rstrip()
            console.print(line, soft_wrap=True)
    # A name that the output's encoding lacks must not break a finished run.
    print(capture.get().encode(console.encoding, "backslashreplace").decode(console.encoding), end="", flush=True)


def _lines(block: Block | None, width: int) -> Iterator[Text]:
    measure = min(width, WIDEST_TEXT)
    match block:
        case Section(title, blocks):
            yield from (Text(), Text(printable(title), "bold"))
            yield from (line for inner in blocks for line in _lines(inner, width))
        case Paragraph(text, style):
            yield from _wrapped(text, measure, STYLES.get(style, ""))
        case Lines(lines):
            indent = max(len(line.label) for line in lines) + len(GAP)
            for label, text in lines:
                for place, line in enumerate(_wrapped(text, measure - indent)):
                    yield Text.assemble((("" if place else label.upper()).ljust(indent), STYLES.get(label, "")), line)
        case Grid(columns, note):
            yield from _side_by_side([_padded(column) for column in columns], width)
            yield from _wrapped(note, measure, "dim")
        case _:
            raise TypeError(f"Only the page can show a {type(block).__name__}.")


def _wrapped(text: str, width: int, style: str = "") -> list[Text]:
    lines = textwrap.wrap(printable(text), max(width, 20), break_long_words=False, break_on_hyphens=False)
    return [Text(line, style) for line in lines]


def _side_by_side(columns: list[list[Text]], width: int) -> Iterator[Text]:
    """Columns that do not fit continue below, with the names again."""
    names = rows = columns[0]
    for column in columns[1:]:
        if rows is not names and rows[0].cell_len + len(GAP) + column[0].cell_len > width:
            yield from (*rows, Text())
            rows = names
        rows = [Text.assemble(row, GAP, cell) for row, cell in zip(rows, column, strict=True)]
    yield from rows


def _padded(column: Column) -> list[Text]:
    """The heading and the cells, in one width. The words line up after the numbers."""
    room = max(len(cell.word) + 1 if cell.mark else 0 for cell in column.cells)
    texts = [Text(printable(column.name), "dim")]
    for cell in column.cells:
        word = f" {cell.word}".ljust(room) if room else ""
        texts.append(Text.assemble(printable(cell.text), (word, STYLES.get(cell.mark, ""))))
    width = max(text.cell_len for text in texts)
    for place, text in enumerate(texts):
        text.align("left" if column.is_label or (room and not place) else "right", width)
    return texts
