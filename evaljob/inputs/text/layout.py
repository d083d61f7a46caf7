"""How a delimited file is laid out, from its first lines: the separator, the header and the column names."""

import csv
import re
import statistics
from collections import Counter
from dataclasses import dataclass
from itertools import chain, islice

from evaljob.errors import InputError, examples
from evaljob.inputs.columns.names import is_known, plain
from evaljob.inputs.declared import DECLARED
from evaljob.inputs.text.file import TextFile
from evaljob.inputs.text.totals import INDEX

BLANKS = " "  # as a separator: any number of spaces and tabs
UNIT = "\x1f"  # stands in for a separator, as CSV parsers take only one character
_SEPARATORS = ("\t", "::", ",", ";", "|")
_QRELS = ["user_id", "", "item_id", "rating"]
_RUN = ["user_id", "", "item_id", "", "score", "tag"]  # without its rank: trec_eval orders a run by its scores


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]  # of each field; empty for one that is left out
    skip: int = 0  # lines above the first row
    has_header: bool = False

    @property
    def columns(self) -> list[str]:
        return [name for name in self.names if name]


def find(file: TextFile) -> Layout:
    lines = dict(enumerate(islice(chain.from_iterable(block.split("\n", 100)[:-1] for block in file.blocks()), 100), 1))
    if any("\0" in line for line in lines.values()):
        raise file.undecodable("it holds NUL bytes")
    if file.format == "trec":
        if not (trec := DECLARED[file.input].trec):
            raise InputError(f'{file.path}: format = "trec" is for judgments and runs, not for [{file.input}].')
        return Layout(BLANKS, _QRELS if trec == "qrels" else _RUN)

    declared = re.fullmatch(r'(?i)"?sep=(.)"?[\s,;]*', lines.get(1, ""))
    separator = file.spec.separator or (declared[1] if declared else _separator(file, [*filter(None, lines.values())]))
    separator = separator.replace(r"\t", "\t")
    if set(separator) & set('"\r\n'):
        raise InputError(f'{file.path}: {separator!r} cannot be the separator. Give one such as "," or "\\t".')
    rows = {at: fields for at, line in lines.items() if at > bool(declared) and (fields := _fields(line, separator))}
    layout = _layout(file, separator, rows) if rows else Layout(separator, file.spec.names or [], len(lines))
    if layout.names[:1] == [""] and INDEX in file.spec.columns.values():
        layout.names[0] = INDEX

    if repeated := [name for name, count in Counter(layout.columns).items() if count > 1]:
        raise InputError(f"{file.path} has more than one column named {examples(repeated)}. Give each its own name.")
    if patterns := [name for name in layout.columns if re.fullmatch(r"\*|\^.*\$", name)]:  # Polars would expand them
        raise InputError(f"{file.path} has a column named {examples(patterns)}, which reads as a pattern. Rename it.")
    return layout


def _separator(file: TextFile, lines: list[str]) -> str:
    for line in lines:  # a header that names two of our columns settles it, whatever titles and values hold
        present = [separator for separator in _SEPARATORS if separator in line]
        if len(present) == 1 and _known(file, _fields(line, present[0])) >= 2:
            return present[0]

    # Otherwise it is the one that divides most lines. Tabs and :: are seldom part of a value, so they win a tie.
    widths = {separator: [len(_fields(line, separator)) for line in lines] for separator in _SEPARATORS}
    wanted = len(file.spec.names) if file.spec.names else -1
    fits = {separator: (sum(n > 1 for n in found), found.count(wanted)) for separator, found in widths.items()}
    best, *tied = (separator for separator in fits if fits[separator] == max(fits.values()))
    if 2 * fits[best][0] <= len(lines) and all(len(line.split()) > 1 for line in lines) and not _known(file, lines[:1]):
        return BLANKS
    if fits[best][0] and tied and best not in ("\t", "::"):
        raise InputError(
            f"{file.path} could be divided at {examples([best, *tied])}. Set `separator` in [{file.input}]."
        )
    return best if fits[best][0] else ","


def _fields(line: str, separator: str) -> list[str]:
    """A line's fields, less the empty ones at its end."""
    line = (" ".join(line.split()) if separator == BLANKS else line[:100_000]).replace(separator, UNIT)
    fields = (
        next(csv.reader([line], delimiter=UNIT, skipinitialspace=True)) if len(separator) == 1 else line.split(UNIT)
    )
    fields = [field.strip() for field in fields]
    while fields and not fields[-1]:
        fields.pop()
    return [field.replace(UNIT, separator) for field in fields]


def _known(file: TextFile, fields: list[str]) -> int:
    theirs = {plain(name) for name in (*file.spec.columns.values(), *(file.spec.names or ())) if name}
    return sum(is_known(field) or plain(field) in theirs for field in fields)


def _layout(file: TextFile, separator: str, rows: dict[int, list[str]]) -> Layout:
    top = min(rows)
    if names := file.spec.names:  # a header that `names` repeats or replaces must not become a row
        return Layout(separator, names, skip=top - (_known(file, rows[top]) < min(2, len(names))))

    # The header is the first line that names our columns, else the first as wide as the table. Titles are narrower.
    width = max(statistics.multimode(map(len, rows.values())))
    wide = [at for at, fields in rows.items() if len(fields) >= width]
    for at, fields in rows.items():
        may_be_note = at not in wide or any(field[:1].isdigit() for field in fields)  # as in `Date,2024-01-31`
        if _known(file, fields) > may_be_note:
            return Layout(separator, fields, skip=at, has_header=True)
    # The columns of a table of scores are often named run1, run2 or p@10.
    value = r"(?i)^[-+]?[\d.,]*\d(e[-+]?\d+)?$" if DECLARED[file.input].has_values else r"\d"
    if _known(file, rows[wide[0]]) or not any(re.search(value, field) for field in rows[wide[0]]):
        return Layout(separator, rows[wide[0]], skip=wide[0], has_header=True)

    # Without a header, only the files of MovieLens are known.
    is_rating = re.fullmatch(r"\d+ \d+ \d\d?(\.\d+)? \d{9,10}", " ".join(rows[top]))
    if DECLARED[file.input].trec == "qrels" and separator in ("\t", "::") and is_rating:
        return Layout(separator, ["user_id", "item_id", "rating", "timestamp"], skip=top - 1)
    if file.input == "items" and separator == "::" and len(rows[top]) == 3:
        return Layout(separator, ["item_id", "title", "features"], skip=top - 1)
    raise InputError(
        f"{file.path} seems to have no header: line {top} holds {examples(rows[top], 6)}. Name its columns in order "
        f'under [{file.input}], as in names = ["user_id", "item_id"], or set format = "trec" for a TREC file. '
        "If that line is the header, set `columns`."
    )
