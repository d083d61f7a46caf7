"""Rows in which a spreadsheet or a script summed a table up. They would pass for one more user or fold."""

import re
from collections.abc import Collection, Mapping

import polars as pl

from evaljob.errors import InputError, examples
from evaljob.inputs.columns import could_be

INDEX = "unnamed first column"  # where pandas and R put the labels of rows
LAST_ROWS = 12

_TOTALS = ("Total", "TOTAL", "Totals", "Grand Total")
_SUMMARY = re.compile(
    r"(?i)(?:(?:grand|overall|macro|micro|weighted)[ _-])?"
    r"(?:totals?|sum|mean|average|avg|median|overall|all|sd|std\.?[ _]?(?:dev|err)?|stdev|standard (?:deviation|error)"
    r"|variance)[.:]?(?:\s*[±(/+].*)?"
)
_BESIDE_SUMMARY = re.compile(r"(?i)min(imum)?|max(imum)?|count|n|var|sem?|\d+%.*")  # alone, these may be users


def refuse_totals(
    first: Mapping[str, str | None],
    last: pl.DataFrame,
    lines: pl.Series,
    path: str,
    table: str,
    given: Mapping[str, str],
) -> None:
    """`first` is the file's first row, and `last` its last ones."""
    for at, name in enumerate(last.columns if last.width > 1 else ()):
        is_model, *is_label = (could_be(table, name, ours, given) for ours in ("model", "user_id", "fold"))
        is_first = at == (INDEX in last) or name == INDEX
        labels = last[name].fill_null("").to_list()
        if table == "scores" and not is_model and (is_first or any(is_label)):
            row = _first_summary(first[name] or "", labels)
        else:
            words = _TOTALS if is_model else (*_TOTALS, "Sum", "Average")
            row = len(labels) - 1 if is_first and labels[-1] in words else None
        if row is not None:
            raise InputError(
                f"{path}, line {lines[row]:,} is a row of totals or other summaries ({examples(last.row(row))}). "
                "Remove such rows; if this is a real name, change it."
            )


def summaries_among(folds: Collection[str]) -> list[str]:
    found = sorted(filter(_SUMMARY.fullmatch, folds))
    return found if len(found) < len(folds) else []


def _first_summary(first: str, labels: list[str]) -> int | None:
    if _SUMMARY.fullmatch(first):
        return None  # such words are this column's ordinary values
    for at, label in enumerate(labels):
        is_at_end = all(_SUMMARY.fullmatch(later) or _BESIDE_SUMMARY.fullmatch(later) for later in labels[at:])
        if _SUMMARY.fullmatch(label) and (is_at_end or first[-1:].isdigit()):
            return at
    return None
