"""A run as Markdown, short enough for a comment on a pull request."""

import re

from evaljob.errors import printable
from evaljob.report import answer, prose
from evaljob.report.blocks import Block, Cell, Grid, Lines, Paragraph, Section
from evaljob.report.findings import Findings
from evaljob.report.outline import outline

# An underscore inside a word is no emphasis, and nor is a dash or a number that does not start a list.
MARKUP = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|^[-+](?=\s|$)")
NUMBERED = re.compile(r"^(\d+)([.)])(?=\s|$)")
# GitHub finds mentions, issue numbers and emoji after it has undone backslashes; a comment splits them.
LINKED = re.compile(r"(?<!\w)@(?=\w)|#(?=\d)|:(?=[\w+-]+:|//)")


def write(findings: Findings) -> str:
    blocks = map(_written, outline(findings, "markdown"))
    return "\n\n".join([f"## {escaped(answer.heading(findings))}", *blocks, escaped(prose.origin(findings))]) + "\n"


def escaped(text: str) -> str:
    text = NUMBERED.sub(r"\1\\\2", MARKUP.sub(r"\\\g<0>", printable(text).strip()))
    return LINKED.sub(r"\g<0><!-- -->", text)


def _written(block: Block | None) -> str:
    match block:
        case Section(title, blocks):
            return "\n\n".join([f"### {escaped(title)}", *map(_written, blocks)])
        case Paragraph(text, style):
            return f"**{escaped(text)}**" if style == "alert" else escaped(text)
        case Lines(lines):
            return "\n".join(f"- **{escaped(label.capitalize())}:** {escaped(text)}" for label, text in lines)
        case Grid(columns, note):
            rules = (":--" if column.is_label or column.has_words else "--:" for column in columns)
            texts = (
                [escaped(one.name), rule, *map(_cell, one.cells)] for one, rule in zip(columns, rules, strict=True)
            )
            rows = "\n".join(f"| {' | '.join(row)} |" for row in zip(*texts, strict=True))
            return f"{rows}\n\n{escaped(note)}".rstrip()
    raise TypeError(f"Only the page can show a {type(block).__name__}.")


def _cell(cell: Cell) -> str:
    text = f"{escaped(cell.text)} {cell.word}".rstrip()
    return f"**{text}**" if cell.mark in ("winner", "better") else text
