"""The page's figures as files, for a paper."""

import re
from collections.abc import Iterable, Iterator

from evaljob.report.blocks import Block, Grid, Plot, Section
from evaljob.report.findings import Findings
from evaljob.report.outline import outline
from evaljob.report.plots import canvas


def files(findings: Findings, format: str) -> dict[str, bytes]:
    """By file name, which keeps only the letters and digits of a title."""
    with canvas.styled():
        plots = list(_plots(outline(findings, "html")))
    names = (re.sub("[^a-z0-9]+", "-", plot.title.lower())[:80].strip("-") for plot in plots)
    return {
        f"{number:02}-{name}.{format}": canvas.drawn(plot.figure, format)
        for number, (name, plot) in enumerate(zip(names, plots, strict=True), 1)
    }


def _plots(blocks: Iterable[Block | None], title: str = "") -> Iterator[Plot]:
    """Of the tables with bars, only those that the page shows unfolded."""
    for block in blocks:
        if isinstance(block, Plot):
            yield block
        elif isinstance(block, Section) and block.folded != "closed":
            yield from _plots(block.blocks, block.title)
        elif isinstance(block, Grid) and any(column.shows_zero for column in block.columns):
            yield _forest(block, title)


def _forest(grid: Grid, title: str) -> Plot:
    names, column = [cell.text for cell in grid.columns[0].cells], next(one for one in grid.columns if one.shows_zero)
    figure, [axes] = canvas.panels(1, height=0.5 + 0.22 * len(names))
    axes.axvline(0, color="#888888", linewidth=0.8)
    for row, bar in enumerate(column.bars):
        colour = {"better": canvas.COLOURS[0], "worse": canvas.COLOURS[1]}.get(bar.mark, "#555555")
        if bar.low is not None and bar.high is not None:
            axes.hlines(row, bar.low, bar.high, color=colour)
        if bar.point is not None:
            axes.plot(
                bar.point, row, "o", color=colour, markerfacecolor="white" if bar.mark == "inconclusive" else colour
            )
    axes.set_yticks(range(len(names)), canvas.labels(names))
    axes.set(ylim=(len(names) - 0.5, -0.5), xlabel=column.name)
    axes.set_title(canvas.label(title, 70))
    return Plot(title, figure, grid.note)
