"""A run as one self-contained page, whose size does not depend on the number of users."""

from typing import Any

import jinja2

from evaljob.errors import printable
from evaljob.report import answer, grids, prose
from evaljob.report.blocks import Paragraph, shown
from evaljob.report.findings import Findings
from evaljob.report.outline import MOST_METRICS, MOST_MODELS, opening, outline
from evaljob.report.plots.canvas import image


def write(findings: Findings) -> str:
    about = {"date": findings.results.manifest["date"], "origin": prose.origin(findings)}
    return _filled("report.html", heading=answer.heading(findings), blocks=outline(findings, "html"), **about)


def cell(findings: Findings) -> str:
    """The answer and the leaderboard, for a notebook."""
    board = grids.leaderboard(findings, findings.overall[:MOST_METRICS], MOST_MODELS)
    blocks = shown([*opening(findings), Paragraph(answer.alerts(findings), "alert"), board])
    return _filled("cell.html", heading=answer.heading(findings), blocks=blocks)


def _filled(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters["image"] = image
    return environment.get_template(template).render(**values)
