"""Stored tables as a page, as Markdown, as LaTeX and in the terminal."""

from importlib import import_module
from typing import Any, Literal, get_args

import polars as pl

from evaljob.errors import unknown
from evaljob.report.findings import Findings
from evaljob.results.tables import Results

Format = Literal["html", "markdown", "latex"]


def render(results: Results, history: pl.DataFrame, format: Format, digits: int | None = None, **options: Any) -> str:
    """The report of a run. `history`, the summary of each date's newest run, gives the page its trend.

    `digits` is the number of decimals. LaTeX takes the options `label` and `letters`.
    """
    if format not in get_args(Format):
        raise unknown("report format", format, get_args(Format))
    # Imported late: every run loads this package, and only the page needs Jinja2 and Matplotlib.
    text: str = import_module(f"{__name__}.{format}").write(Findings(results, history, digits), **options)
    return text
