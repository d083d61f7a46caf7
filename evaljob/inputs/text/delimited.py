"""The rows of a delimited file, with every field as text. Arrow parses them, once what it would stumble on is gone."""

import re
from collections.abc import Iterator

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
        rows = _parse(block, line, file, layout)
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
            block = _replace(_replace(block, r"[ \t]{2,}|\t", " "), r"(?m)^ | $", "")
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


def _tidied(block: str, file: TextFile, layout: Layout) -> str:
    """Without comments, blanks before quotes and surplus separators. Every line keeps its number."""
    mark, field = re.escape(_delimiter(layout)), _field(layout)
    if file.format == "trec":
        block = _replace(block, r"(?m)^#.*", "")
        return _replace(block, r"(?m)^((?:[^ \n]+ ){5}[^ \n]+) .*", "$1") if "tag" in layout.names else block
    if '"' in block and ' "' in block:
        block = _replace(block, rf"(?m)(^|{mark}) *({_QUOTED})", "$1$2")
    if pl.Series([block]).str.contains(rf"[ \t{mark}]\n").item():
        row = rf"(?:{field}{mark}){{{len(layout.names) - 1}}}{field}"
        block = _replace(block, rf"(?m)^[ \t{mark}]+$|^({row}){mark}[ {mark}]*$", "$1")
    return block


def _parse(block: str, line: int, file: TextFile, layout: Layout) -> pl.DataFrame:
    block, has_quotes, ragged = _tidied(block, file, layout), _has_quotes(block, file, layout), []
    names = [name or (f"unnamed column {at}" if at else totals.INDEX) for at, name in enumerate(layout.names)]
    table = csv.read_csv(
        pa.py_buffer(data := block.encode()),
        csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
        csv.ParseOptions(
            delimiter=_delimiter(layout),
            quote_char=has_quotes and '"',
            newlines_in_values=has_quotes,
            ignore_empty_lines=False,
            invalid_row_handler=lambda row: ragged.append(row) or "skip",  # type: ignore[func-returns-value]
        ),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True),
    )
    if ragged:
        line += block.count("\n", 0, f"\n{block}".find(f"\n{ragged[0].text}\n"))
        raise _misshapen(file, layout, line, ragged[0].actual_columns, ragged[0].text)

    rows, cells = pl.DataFrame(table).with_row_index(LINE, line), pl.col(names)
    if has_quotes and len(rows) < block.count("\n"):
        breaks = pl.sum_horizontal(cells.str.count_matches("\n", literal=True))
        rows = rows.with_columns(pl.col(LINE) + breaks.cum_sum() - breaks)
    if not block.isascii() or any(mark in block for mark in {" ", "\t"} - {layout.separator}):
        rows = rows.with_columns(cells.str.strip_chars().replace("", None))
    if has_quotes and _delimiter(layout) == UNIT:
        rows = rows.with_columns(cells.str.replace_all(UNIT, layout.separator, literal=True))
    rows = rows.filter(pl.any_horizontal(cells.is_not_null()))
    if layout.has_header:  # files joined end to end repeat it
        rows = rows.remove(pl.col(name) == name for name in layout.columns if name != totals.INDEX)

    # Under a header, only the first column may have values and no name: pandas and R keep row numbers there.
    for name in set(names[1:]) - set(layout.names) if layout.has_header else ():
        for row in rows.drop_nulls(name).head(1).rows():
            raise _misshapen(file, layout, row[0], len(names), layout.separator.join(cell or "" for cell in row[1:]))
    return rows


def _misshapen(file: TextFile, layout: Layout, line: int, width: int, text: str) -> InputError:
    if file.format == "trec":
        expected = "TREC judgments have topic, iteration, document and grade, and runs have six fields"
    else:
        expected = f"the columns are {examples(layout.names, 12)}"
    if width < len(layout.names):
        fix = "If the file is cut off, write it again; otherwise complete or remove the line."
    else:
        fix = (
            "Is this a run?"
            if file.format == "trec"
            else "Name every column, and quote values that hold the separator."
        )
    text = text[:100].replace(UNIT, layout.separator)
    return InputError(f"{file.path}, line {line:,} has {counted(width, 'field')} ({text!r}), but {expected}. {fix}")


def _replace(text: str, pattern: str, replacement: str) -> str:
    """As `re.sub`, but many times as fast, and in linear time."""
    return str(pl.Series([text]).str.replace_all(pattern, replacement).item())
