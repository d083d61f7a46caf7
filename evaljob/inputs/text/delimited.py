"""The rows of a delimited file, with every field as text."""

import csv
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice
from typing import TextIO

import polars as pl
import pyarrow as pa

from evaljob.errors import InputError, counted, examples
from evaljob.inputs.text import stream
from evaljob.inputs.text.layout import BLANKS, Layout
from evaljob.inputs.text.totals import INDEX, LAST_ROWS, refuse_totals

_FIELDS = pl.col("fields")


def chunks(
    text: TextIO, path: str, layout: Layout, table: str, given: Mapping[str, str]
) -> Iterator[tuple[pl.Series, pl.DataFrame]]:
    """Each block's line numbers and rows."""
    line = 1 + len(list(islice(text, layout.skip)))
    if table == "scores" and layout.names[:1] == [None]:
        layout = replace(layout, names=[INDEX, *layout.names[1:]])
    first, last, lines = None, pl.DataFrame(), pl.Series(dtype=pl.Int64)
    while block := stream.block(text):
        numbers, chunk, count = _tidy_block(block, line, layout) or _any_block(block, text, line, path, layout)
        line += count
        if len(chunk):
            last = (last.vstack(chunk.tail(LAST_ROWS)) if first else chunk).tail(LAST_ROWS)
            lines = lines.append(numbers.tail(LAST_ROWS).cast(pl.Int64)).tail(LAST_ROWS)
            first = first or chunk.row(0, named=True)
        yield numbers, chunk if INDEX in given.values() else chunk.drop(INDEX, strict=False)
    if first:
        refuse_totals(first, last, lines, path, table, given)


def _tidy_block(block: str, first: int, layout: Layout) -> tuple[pl.Series, pl.DataFrame, int] | None:
    """Polars' reader is several times as fast, and safe on full rows without quotes, blanks or empty fields."""
    if len(layout.separator) > 1 or not layout.separator.isascii() or None in layout.names[1:] * bool(layout.header):
        return None
    if not block.isascii() or any(mark in block for mark in {*'"# \t\v\f'} - {layout.separator}):
        return None
    try:
        schema = {str(at): pl.String for at in range(len(layout.names))}
        rows = pl.read_csv(block.encode(), has_header=False, separator=layout.separator, quote_char=None, schema=schema)
    except (pl.exceptions.PolarsError, OSError):  # it takes text that starts with x^ for a zlib stream
        return None
    count = block.count("\n") + (not block.endswith("\n"))
    is_full = rows.height == count and block.count(layout.separator) == count * (rows.width - 1)
    if not is_full or any(column.has_nulls() for column in rows):
        return None
    if layout.header and (rows[:, -1] == layout.header[rows.width - 1]).any():
        return None
    named = [column.alias(name) for name, column in zip(layout.names, rows, strict=True) if name is not None]
    return pl.int_range(first, first + count, eager=True), pl.DataFrame(named), count


def _any_block(block: str, text: TextIO, first: int, path: str, layout: Layout) -> tuple[pl.Series, pl.DataFrame, int]:
    """Line numbers, rows, and the number of lines taken."""
    lines = pl.Series("fields", [block.removesuffix("\n")]).str.split("\n").explode()
    if '"' not in block or layout.is_trec or len(layout.separator) > 1:
        rows, count = _split(lines, first, layout), len(lines)
    elif _quotes_are_idle(lines, layout.separator):
        rows, count = _split(lines.str.replace_all('"', "", literal=True), first, layout), len(lines)
    else:
        rows, count = _unquote(lines, text, first, path, layout.separator)
    return *_columns(rows, path, layout), count


def _split(lines: pl.Series, first: int, layout: Layout) -> pl.DataFrame:
    # The CSV readers of Polars and Arrow pad short rows or close open quotes in silence, and take no `::`.
    rows = lines.to_frame().with_row_index("line", first)
    if layout.is_trec:
        rows = rows.filter(~_FIELDS.str.starts_with("#"))
    if layout.separator == BLANKS:
        return rows.with_columns(_FIELDS.str.extract_all(r"[^ \t]+"))
    return rows.with_columns(_FIELDS.str.split(layout.separator))


def _quotes_are_idle(lines: pl.Series, separator: str) -> bool:
    """Whether quotes only wrap whole fields that would read the same without them, as most writers' do."""
    mark = rf"\x{{{ord(separator):x}}}"
    field = rf'(?: *"[^"{mark}]*" *|[^"{mark}]*)'
    return separator != BLANKS and bool(lines.str.contains(rf"^{field}(?:{mark}{field})*$").all())


def _unquote(lines: pl.Series, rest: TextIO, first: int, path: str, separator: str) -> tuple[pl.DataFrame, int]:
    """The rows, and the lines that they took: a quoted field may run on past the block."""
    ended = (lines.str.strip_chars_end(" ") + "\n").to_list()
    reader = csv.reader(chain(ended, rest), delimiter=separator, skipinitialspace=True, strict=True)
    starts, rows = [first], []
    try:
        while reader.line_num < len(ended):
            rows.append(next(reader))
            starts.append(first + reader.line_num)
    except csv.Error as error:
        raise InputError(
            f"{path}, line {starts[-1]:,}: a quoted field does not close properly ({error}). If the file is cut off, "
            'write it again. Otherwise put the whole field in quotes, and write each quote inside it as "".'
        ) from None
    fields = pl.Series(pa.array(rows, pa.list_(pa.string())))
    return pl.DataFrame({"line": starts[:-1], "fields": fields}), reader.line_num


def _columns(rows: pl.DataFrame, path: str, layout: Layout) -> tuple[pl.Series, pl.DataFrame]:
    width = len(layout.names)
    cells = [pl.col(str(at)) for at in range(width)]
    rows = rows.with_columns(
        *(_FIELDS.list.get(at, null_on_oob=True).str.strip_chars().alias(str(at)) for at in range(width)),
        width=_FIELDS.list.len(),
        overflows=False,
    )
    if not layout.open_ended and (rows["width"] > width).any():
        rows = rows.with_columns(overflows=_FIELDS.list.slice(width).list.join("").str.strip_chars() != "")
    # Under a header, only the first column may have values and no name: pandas and R keep row numbers there.
    if layout.header and (unnamed := [cells[at] != "" for at in range(1, width) if layout.names[at] is None]):
        rows = rows.with_columns(overflows=pl.any_horizontal("overflows", *unnamed).fill_null(False))
    keep = pl.any_horizontal(pl.col("overflows"), *(cell.fill_null("") != "" for cell in cells))
    if layout.header:  # files joined end to end repeat it
        keep &= pl.any_horizontal(cell.ne_missing(name) for cell, name in zip(cells, layout.header, strict=True))
    rows = rows.filter(keep)

    if len(ragged := rows.filter(pl.col("overflows") | (pl.col("width") < width))):
        raise _ragged(path, ragged["line"][0], ragged["fields"][0].to_list(), layout)
    named = {name: cell.replace("", None) for name, cell in zip(layout.names, cells, strict=True) if name is not None}
    return rows["line"], rows.select(**named)


def _ragged(path: str, line: int, fields: list[str], layout: Layout) -> InputError:
    if layout.is_trec:
        expected = "a TREC run has topic, Q0, document, rank, score and tag"
        expected = expected if layout.open_ended else "TREC judgments have topic, iteration, document and grade"
    else:
        expected = f"the columns are {examples((name or '' for name in layout.names), 12)}"
    if len(fields) < len(layout.names):
        fix = "If the file is cut off, write it again; otherwise complete or remove the line."
    elif layout.is_trec:
        fix = "Is this a run?"
    else:
        fix = f"Name every column, and put quotes around a value that holds {layout.separator!r}."
    return InputError(
        f"{path}, line {line:,} has {counted(len(fields), 'field')} ({examples((f[:40] for f in fields), 8)}), "
        f"but {expected}. {fix}"
    )
