"""Rows in which a spreadsheet or a script summed a table up. They would pass for one more user or fold."""

import re
from collections.abc import Collection

import polars as pl

from evaljob.errors import InputError, examples
from evaljob.inputs.declared import DECLARED
from evaljob.inputs.text.file import LINE, TextFile

INDEX = "unnamed first column"  # where pandas and R put the labels of rows
LAST_ROWS = 12

_TOTALS = ("Total", "TOTAL", "Totals", "Grand Total")
_SUMMARY = re.compile(
    r"(?i)(?:(?:grand|overall|macro|micro|weighted)[ _-])?"
    r"(?:totals?|sum|mean|average|avg|median|overall|all|sd|std\.?[ _]?(?:dev|err)?|stdev|standard (?:deviation|error)"
    r"|variance)[.:]?(?:\s*[±(/+].*)?"
)
_BESIDE_SUMMARY = re.compile(r"(?i)min(imum)?|max(imum)?|count|n|var|sem?|\d+%.*")  # alone, these may be users


def refuse(file: TextFile, ends: pl.DataFrame) -> None:
    """`ends` is the file's first row and its last ones."""
    cells = ends.drop(LINE, strict=False)
    for at, column in enumerate(cells if len(cells) and cells.width > 1 else ()):
        labels, is_model = column.fill_null("").to_list(), file.stands_for(column.name, "model")
        is_first = at <= (INDEX in cells)
        names_rows = not is_model and (is_first or file.stands_for(column.name, "user_id", "fold"))
        if names_rows and DECLARED[file.input].has_values:
            row = _first_summary(labels)
        else:
            words = _TOTALS if is_model else (*_TOTALS, "Sum", "Average")
            row = -1 if is_first and labels[-1] in words else None
        if row is not None:
            raise InputError(
                f"{file.path}, line {ends[LINE][row]:,} is a row of totals or other summaries "
                f"({examples(cells.row(row))}). Remove such rows; if this is a real name, change it."
            )


def summaries_among(folds: Collection[str]) -> list[str]:
    found = sorted(filter(_SUMMARY.fullmatch, folds))
    return found if len(found) < len(folds) else []


def _first_summary(labels: list[str]) -> int | None:
    if _SUMMARY.fullmatch(labels[0]):
        return None  # such words are this column's ordinary values
    for at, label in enumerate(labels):
        is_at_end = all(_SUMMARY.fullmatch(later) or _BESIDE_SUMMARY.fullmatch(later) for later in labels[at:])
        if _SUMMARY.fullmatch(label) and (is_at_end or labels[0][-1:].isdigit()):
            return at
    return None
