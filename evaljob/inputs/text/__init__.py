"""Text inputs: CSV, TSV, JSON Lines and TREC. Each file is parsed once, into Parquet."""

import posixpath
from collections.abc import Iterator, Mapping
from typing import TextIO

import polars as pl

from evaljob.inputs.text import delimited, jsonl, layout, spool, stream
from evaljob.inputs.text.spelling import Spelling

_FORMATS = {
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
    **dict.fromkeys((".csv", ".txt", ".dat", ".data", ".base", ".test", ".item"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    ".tsv": "tsv",
}


def format_of(path: str) -> str | None:
    """The format that a file's suffix stands for. "csv" is any delimited text."""
    return _FORMATS.get(posixpath.splitext(path.lower().removesuffix(".gz"))[1])


def header(
    path: str, *, table: str, format: str, separator: str | None, names: list[str] | None, columns: Mapping[str, str]
) -> list[str]:
    """The column names, from the start of the file. An empty file has none."""
    if format != "jsonl":
        return layout.find(path, table, format, separator, names, columns).columns
    with stream.open_text(path) as text:
        return next(jsonl.chunks(text, path), pl.DataFrame()).columns


def to_parquet(
    path: str,
    target: str,
    *,
    table: str,
    format: str,
    separator: str | None,
    names: list[str] | None,
    columns: Mapping[str, str],
) -> None:
    """Write a text file as Parquet under its own column names. The target appears whole or not at all."""
    shape = None if format == "jsonl" else layout.find(path, table, format, separator, names, columns)
    spelling = Spelling(path, table, columns, shape.separator if shape else None)
    schema = pl.Schema(dict.fromkeys(shape.columns if shape else [], pl.String))

    def chunks(text: TextIO) -> Iterator[tuple[pl.Series | None, pl.DataFrame]]:
        if shape:
            return delimited.chunks(text, path, shape)
        return ((None, chunk) for chunk in jsonl.chunks(text, path))

    # The last row may decide what a column's type is, or what 1,234 means in the first: so rows wait on a disk.
    with spool.open_for(target) as waiting, stream.open_text(path) as text:
        for lines, chunk in chunks(text):
            schema = schema if shape else jsonl.widen(schema, chunk, path)
            spelling.observe(chunk, lines)
            waiting.add(chunk)
        waiting.write(schema, spelling.corrections())
