"""The rows of a delimited file, with every field as text. Arrow parses them, once what it would stumble on is gone."""

import re
from collections.abc import Iterator
from typing import Any

import polars as pl
import pyarrow as pa
from pyarrow import csv

from evaljob.errors import InputError, counted, examples
from evaljob.inputs.text import totals
from evaljob.inputs.text.file import LINE, TextFile
from evaljob.inputs.text.layout import BLANKS, UNIT, Layout

_QUOTED = r'"(?:[^"]|"")*"'
_LONGEST_ROW = 1 << 22


def chunks(file: TextFile, layout: Layout) -> Iterator[pl.DataFrame]:
    ends = pl.DataFrame()  # the first row and the last ones
    for line, block in _whole_rows(file, layout):
        rows = _rows(block, line, file, layout)
        ends = pl.concat([ends, rows])
        ends = pl.concat([ends.head(1), ends.slice(1).tail(totals.LAST_ROWS)])
        yield rows.select(LINE, *layout.columns)
    totals.refuse(file, ends)


def _delimiter(layout: Layout) -> str:
    return layout.separator if len(layout.separator.encode()) == 1 else UNIT


def _has_quotes(block: str, file: TextFile, layout: Layout) -> bool:
    return '"' in block and file.format != "trec" and len(layout.separator) == 1


def _field(layout: Layout) -> str:
    """The pattern of a field. Only a quote at its start opens anything: 5" is text."""
    mark = re.escape(_delimiter(layout))
    return rf'(?: *{_QUOTED} *| *(?:[^ "\n{mark}][^\n{mark}]*)?)'


def _whole_rows(file: TextFile, layout: Layout) -> Iterator[tuple[int, str]]:
    """Blocks that end outside quotes, each with its first line. Arrow would close a stray quote in silence."""
    line, rest, delimiter = 1, "", _delimiter(layout)
    for block in file.blocks():
        if line <= layout.skip:
            *above, block = block.split("\n", layout.skip + 1 - line)
            line += len(above)
        if layout.separator == BLANKS:
            block = block.replace("\t", " ")
            if pl.Series([f"\n{block}"]).str.contains_any(["  ", "\n ", " \n"]).item():  # spares most a slow search
                quoted = f"|({_QUOTED})" if _has_quotes(block, file, layout) else ""
                block = _replace(block, rf"(?m)^ +| +$|( ) +{quoted}", "$1$2")
        block, rest = rest + block.replace(layout.separator, delimiter), ""
        if _has_quotes(block, file, layout):
            rows = rf"^(?:{_field(layout)}(?:{re.escape(delimiter)}{_field(layout)})*\n)*"
            rest = _replace(block, rows, "")
        if block := block.removesuffix(rest):
            yield line, block
            line += block.count("\n")
        if len(rest) > _LONGEST_ROW:
            break
    if rest:
        raise InputError(
            f"{file.path}, line {line:,}: a quoted field does not close properly. If the file is cut off, write it "
            'again. Otherwise put the whole field in quotes, and write each quote inside it as "".'
        )


def _rows(block: str, line: int, file: TextFile, layout: Layout) -> pl.DataFrame:
    has_quotes, mark = _has_quotes(block, file, layout), re.escape(_delimiter(layout))
    if file.format == "trec" and "#" in block:
        block = _replace(block, r"(?m)^#.*", "")
    if has_quotes and ' "' in block:  # Arrow sees no quote after a blank
        block = _replace(block, rf"(?m)(^|{mark}) *({_QUOTED})", "$1$2")
    names = [name or (f"unnamed column {at}" if at else totals.INDEX) for at, name in enumerate(layout.names)]
    rows, ragged = _parse(block, names, _delimiter(layout), has_quotes)
    if ragged:  # empty rows, surplus separators and what follows a TREC run's tag do no harm
        field = _field(layout) if has_quotes else rf"[^\n{mark}]*"
        surplus = ".*" if file.format == "trec" and "tag" in names else f"[ {mark}]*"
        full_row = rf"(?:{field}{mark}){{{len(names) - 1}}}{field}"
        block = _replace(block, rf"(?m)^[ \t{mark}]+$|^({full_row}){mark}{surplus}$", "$1")
        rows, ragged = _parse(block, names, _delimiter(layout), has_quotes)
    if ragged:
        line += block.count("\n", 0, f"\n{block}".find(f"\n{ragged.text}\n"))
        raise _misshapen(file, layout, line, ragged.actual_columns, ragged.text)

    rows, cells = rows.with_row_index(LINE, line), pl.col(names)
    if has_quotes and len(rows) < block.count("\n"):
        breaks = pl.sum_horizontal(cells.str.count_matches("\n", literal=True))
        rows = rows.with_columns(pl.col(LINE) + breaks.cum_sum() - breaks)
    if not block.isascii() or any(blank in block for blank in {" ", "\t"} - {layout.separator}):
        rows = rows.with_columns(cells.str.strip_chars().replace("", None))
    if has_quotes and _delimiter(layout) == UNIT:
        rows = rows.with_columns(cells.str.replace_all(UNIT, layout.separator, literal=True))
    rows = rows.filter(pl.any_horizontal(cells.is_not_null()))
    if not layout.has_header:
        return rows

    # Files joined end to end repeat the header. Only the first column may have values and no name.
    rows = rows.remove(pl.col(name) == name for name in layout.columns if name != totals.INDEX)
    for name in set(names[1:]) - set(layout.names):
        for line, *values in rows.drop_nulls(name).head(1).rows():
            raise _misshapen(file, layout, line, len(names), layout.separator.join(value or "" for value in values))
    return rows


def _parse(block: str, names: list[str], delimiter: str, has_quotes: bool) -> tuple[pl.DataFrame, Any]:
    """A row for each line, or else the first that has too few or too many fields."""
    data, ragged = block.encode(), []
    types = dict.fromkeys(names, pa.large_string())
    try:
        table = csv.read_csv(
            pa.py_buffer(data),
            csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
            csv.ParseOptions(
                delimiter=delimiter,
                quote_char=has_quotes and '"',
                newlines_in_values=has_quotes,
                ignore_empty_lines=False,
                invalid_row_handler=lambda row: ragged.append(row) or "error",  # type: ignore[func-returns-value]
            ),
            csv.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True, check_utf8=False),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise
        return pl.DataFrame(), ragged[0]
    return pl.DataFrame(table), None


def _misshapen(file: TextFile, layout: Layout, line: int, width: int, text: str) -> InputError:
    expected = f"the columns are {examples(layout.names, 12)}"
    fix = "Name every column, and quote values that hold the separator."
    if file.format == "trec":
        expected = "TREC judgments have topic, iteration, document and grade, and runs have six fields"
        fix = "Is this a run?"
    if width < len(layout.names):
        fix = "If the file is cut off, write it again; otherwise complete or remove the line."
    text = text[:100].replace(UNIT, layout.separator)
    return InputError(f"{file.path}, line {line:,} has {counted(width, 'field')} ({text!r}), but {expected}. {fix}")


def _replace(text: str, pattern: str, replacement: str) -> str:
    """As `re.sub`, but many times as fast, and in linear time."""
    return str(pl.Series([text]).str.replace_all(pattern, replacement).item())
