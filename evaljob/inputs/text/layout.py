"""How a delimited file is laid out, from its first lines: the separator, the header and the column names."""

import csv
import re
import statistics
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import islice

from evaljob.errors import InputError, examples
from evaljob.inputs.columns import is_known, plain
from evaljob.inputs.text import stream

BLANKS = " "  # as a separator: any run of spaces and tabs
_SEPARATORS = ",;\t|"
_SAMPLE_LINES = 100
_NUMBER = re.compile(r"[-+]?[\d.,]*\d(e[-+]?\d+)?", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str | None]  # of each field; None for one that is left out
    skip: int = 0  # lines above the first row
    header: list[str] | None = None
    is_trec: bool = False
    open_ended: bool = False  # whether a row may go on past the named fields

    @property
    def columns(self) -> list[str]:
        return [name for name in self.names if name is not None]


def find(
    path: str, table: str, format: str, separator: str | None, names: list[str] | None, given: Mapping[str, str]
) -> Layout:
    with stream.open_text(path) as text:
        lines = {number: line.rstrip("\n") for number, line in enumerate(islice(text, _SAMPLE_LINES), 1)}
    if any("\0" in line for line in lines.values()):
        raise InputError(f"{path} holds NUL bytes, so it is not UTF-8 text. Save it as UTF-8, or set `format`.")
    if format == "trec":
        return _trec(path, table)
    theirs = {plain(name) for name in (*given.values(), *(names or ()))}

    def known(fields: list[str]) -> int:
        return sum(is_known(field) or plain(field) in theirs for field in fields)

    separator = "\t" if separator == r"\t" else separator
    if separator and set(separator) & set('"\r\n'):
        raise InputError(f'{path}: {separator!r} cannot be the separator of [{table}]. Give one such as "," or "\\t".')
    if declared := re.fullmatch(r'"?sep=(.)"?[\s,;]*', lines.get(1, ""), re.IGNORECASE):
        separator = separator or declared[1]
        del lines[1]
    separator = separator or _separator([line for line in lines.values() if line.strip()], format, known)
    rows = {number: fields for number, line in lines.items() if (fields := _fields(line, separator))}
    if not rows:
        return Layout(separator, [*_distinct(path, names or [])], skip=len(lines) + bool(declared))

    at = min(rows) if names else _header_line(rows, known)
    first = rows[at]
    if names:
        # A header that `names` repeats or replaces must not become a row.
        is_header = known(first) >= min(2, len(names))
        return Layout(separator, [*_distinct(path, names)], skip=at if is_header else at - 1)
    if not known(first) and _is_data(first, table):
        at = min(rows)
        return Layout(separator, [*_movielens(path, table, separator, rows[at], at)], skip=at - 1)
    _distinct(path, [name for name in first if name])
    return Layout(separator, [name or None for name in first], skip=at, header=first)


def _trec(path: str, table: str) -> Layout:
    if table in ("truth", "train"):
        return Layout(BLANKS, ["user_id", None, "item_id", "rating"], is_trec=True)
    if table in ("recommendations", "previous"):
        # The rank is left out: trec_eval orders a run by its scores.
        return Layout(BLANKS, ["user_id", None, "item_id", None, "score", "tag"], is_trec=True, open_ended=True)
    raise InputError(f'{path}: format = "trec" is for judgments and runs, not for [{table}]. Choose another format.')


def _separator(lines: list[str], format: str, known: Callable[[list[str]], int]) -> str:
    # A header that names two of our columns settles it, whatever titles and values hold.
    for line in lines:
        present = [separator for separator in (*_SEPARATORS, "::") if separator in line]
        if len(present) == 1 and known(_fields(line, present[0])) >= 2:
            return present[0]
    if format == "tsv" and any("\t" in line for line in lines):
        return "\t"
    if lines and all(re.match(r"[^,;\t|]+::", line) for line in lines):
        return "::"

    from clevercsv import Sniffer

    # Its time grows quickly with the sample.
    sample = "\n".join(line[:1000] for line in lines[:30])
    dialect = Sniffer().sniff(sample, delimiters=list(_SEPARATORS)) if lines else None
    if dialect and dialect.delimiter:
        return str(dialect.delimiter)
    if lines and not known(lines[:1]) and all(len(line.split()) > 1 for line in lines):
        return BLANKS
    return ","


def _fields(line: str, separator: str) -> list[str]:
    """A line's fields, less the empty ones at its end."""
    if len(separator) > 1:
        fields = line.split(separator)
    else:
        line = line.replace("\t", " ").strip() if separator == BLANKS else line
        fields = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True))
    fields = [field.strip() for field in fields]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def _header_line(rows: dict[int, list[str]], known: Callable[[list[str]], int]) -> int:
    """The first line that names our columns, else the first as wide as the table. Titles are narrower."""
    width = max(statistics.multimode(map(len, rows.values())))
    wide = [number for number, fields in rows.items() if len(fields) >= width]
    for number, fields in rows.items():
        # One name alone may be a note, as in `Date,2024-01-31`.
        if known(fields) >= (1 if number in wide and not any(map(_is_value, fields)) else 2):
            return number
    return wide[0]


def _is_value(field: str) -> bool:
    return field[:1].isdigit()


def _is_data(fields: list[str], table: str) -> bool:
    # The columns of a table of scores are often named run1, run2 or p@10.
    looks_like_value = _NUMBER.fullmatch if table == "scores" else re.compile(r"\d").search
    return any(map(looks_like_value, fields))


def _movielens(path: str, table: str, separator: str, first: list[str], line: int) -> list[str]:
    """The names of a file without a header, if it is laid out as MovieLens does it."""
    is_rating = re.fullmatch(r"\d+ \d+ \d\d?(\.\d+)? \d{9,10}", " ".join(first))
    if table in ("truth", "train") and separator in ("\t", "::") and is_rating:
        return ["user_id", "item_id", "rating", "timestamp"]
    if table == "items" and separator == "::" and len(first) == 3:
        return ["item_id", "title", "features"]
    raise InputError(
        f"{path} seems to have no header: line {line} holds {examples(first, 6)}. Name its columns in order under "
        f'[{table}], as in names = ["user_id", "item_id"], or set format = "trec" for a TREC file. '
        "If that line is the header, set `columns`."
    )


def _distinct(path: str, names: list[str]) -> list[str]:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{path} has more than one column named {examples(repeated)}. Give each its own name.")
    if patterns := [name for name in names if re.fullmatch(r"\*|\^.*\$", name)]:  # Polars would expand them
        raise InputError(f"{path} has a column named {examples(patterns)}, which reads as a pattern. Rename it.")
    return names
