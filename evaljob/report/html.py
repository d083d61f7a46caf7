"""A run as one self-contained page, whose size does not depend on the number of users."""

import jinja2

from evaljob.errors import printable
from evaljob.report import answer, prose
from evaljob.report.findings import Findings
from evaljob.report.outline import outline


def write(findings: Findings) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    return environment.get_template("report.html").render(
        heading=answer.heading(findings),
        date=findings.results.manifest["date"],
        blocks=outline(findings, "html"),
        origin=prose.origin(findings),
    )
