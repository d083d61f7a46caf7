"""What a report is made of. outline.py lists the blocks, and each format lays them out."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from evaljob.report.words import SHORT

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Paragraph(NamedTuple):
    text: str
    style: Literal["", "note", "alert"] = ""


class Line(NamedTuple):
    label: str  # "pass", "fail", "warning" or "note"; or the name that the text is about
    text: str


class Lines(NamedTuple):
    lines: list[Line]
    is_glossary: bool = False  # the labels are names


class Cell(NamedTuple):
    text: str
    mark: str = ""  # the verdict on the value, or what makes it the reference
    hint: str = ""  # under the mouse

    @property
    def word(self) -> str:
        return SHORT.get(self.mark, self.mark)


class Bar(NamedTuple):
    """A point in its interval."""

    point: float | None
    low: float | None
    high: float | None
    mark: str


class Column(NamedTuple):
    name: str
    cells: list[Cell]
    is_label: bool = False  # it names the row
    bars: tuple[Bar, ...] = ()  # the page draws one beside each cell
    shows_zero: bool = False  # on the scale of the bars

    @property
    def has_words(self) -> bool:
        return any(cell.mark for cell in self.cells)

    def place(self, x: float) -> float:
        """Where a value lies among the bars, in percent of their width."""
        ends = [end for bar in self.bars for end in bar[:3] if end is not None] + [0.0] * self.shows_zero
        return round(4 + 92 * (x - min(ends)) / (max(ends) - min(ends)), 1) if max(ends) > min(ends) else 50


class Grid(NamedTuple):
    """A table for the reader, as against one that is stored."""

    columns: list[Column]
    note: str = ""


class Matrix(NamedTuple):
    rows: dict[str, list[Cell]]  # each model against the others, in the same order
    note: str


class Plot(NamedTuple):
    title: str
    figure: "Figure"
    note: str


class Section(NamedTuple):
    title: str
    blocks: Sequence["Block | None"]
    folded: Literal["", "open", "closed"] = ""  # on the page
    subtitle: str = ""


Block = Paragraph | Lines | Grid | Matrix | Plot | Section


def shown(blocks: Iterable[Block | None]) -> list[Block]:
    """The blocks that have something to show. Notes alone do not keep a section."""
    found: list[Block] = []
    for block in blocks:
        match block:
            case Section(blocks=inner):
                if any(not isinstance(one, Paragraph) or one.style != "note" for one in shown(inner)):
                    found.append(block._replace(blocks=shown(inner)))
            case None | Paragraph("") | Lines([]) | Grid([Column(cells=[]), *_]):
                pass
            case _:
                found.append(block)
    return found
