"""Matplotlib figures as images for the page, in one style whatever the user's own settings."""

import base64
import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from evaljob.errors import printable
from evaljob.report.findings import Findings
from evaljob.report.words import left_out, notes

# Okabe and Ito's colours. Markers and dashes differ too, so that colour is never the only clue.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#333333")
MARKERS = "osD^vP"
DASHES = ("-", "--", "-.", ":", "-", "--")
MOST_MODELS = len(COLOURS)
MOST_PANELS = 6
STYLE = {
    "text.parse_math": False,
    "svg.fonttype": "none",  # the browser draws the text, so any script works
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.hashsalt": "evaljob",
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#888888",
    "axes.formatter.useoffset": False,
    "figure.constrained_layout.hspace": 0.06,
    "figure.constrained_layout.wspace": 0.04,
    "grid.color": "#e8e8e8",
    "lines.linewidth": 1.4,
    "lines.markersize": 4.5,
}


def limits(findings: Findings, metrics: int) -> str:
    return notes(left_out(MOST_MODELS, len(findings.models), "models"), left_out(MOST_PANELS, metrics, "metrics"))


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def panels(count: int, height: float = 2.8) -> tuple[Figure, list[Axes]]:
    columns = 2 if count in (2, 4) else min(count, 3)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(7 if count == 1 else 11, height * rows + 0.4), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def label(name: str, most: int = 28) -> str:
    """Long names lose their middle: they tend to differ at the ends."""
    name = printable(name)
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def labels(models: Sequence[str]) -> list[str]:
    """Labels that tell the models apart, in full if need be."""
    short = [label(model) for model in models]
    return short if len(set(short)) == len(short) else [printable(model) for model in models]


def pen(place: int) -> dict[str, Any]:
    return {"color": COLOURS[place], "marker": MARKERS[place], "linestyle": DASHES[place]}


def legend(figure: Figure, models: Sequence[str]) -> None:
    handles = [Line2D([], [], **pen(place)) for place in range(len(models))]
    box = figure.legend(handles, ["x"] * len(models), loc="outside upper left", ncols=3, frameon=False, handlelength=3)
    # Set afterwards, since a label that starts with an underscore would be left out.
    for text, name in zip(box.get_texts(), labels(models), strict=True):
        text.set_text(name)


def drawn(figure: Figure, format: str) -> bytes:
    """As "svg" or "pdf", the same bytes each time."""
    buffer, stamps = io.BytesIO(), ("CreationDate",) if format == "pdf" else ("Date", "Creator", "Format", "Type")
    with styled():
        figure.savefig(buffer, format=format, metadata=dict.fromkeys(stamps))
    return buffer.getvalue()


def image(figure: Figure) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(drawn(figure, 'svg')).decode()}"
