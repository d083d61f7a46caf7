"""Text inputs: CSV, TSV, JSON Lines and TREC. Each file is parsed once, into Parquet."""

import posixpath
from collections.abc import Collection, Mapping

import polars as pl

from evaljob.inputs.columns import plain
from evaljob.inputs.text import delimited, jsonl, layout, narrowing, spool, stream
from evaljob.inputs.text.spelling import Spelling

_FORMATS = {
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
    **dict.fromkeys((".csv", ".txt", ".dat", ".data", ".base", ".test", ".item", ".inter", ".user"), "csv"),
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
    untyped: Collection[str] = (),
) -> None:
    """Write a text file as Parquet under its own column names. The target appears whole or not at all.

    Ids and measures that are plain numbers become numbers, unless they are among the `untyped`.
    """
    shape = None if format == "jsonl" else layout.find(path, table, format, separator, names, columns)
    spelling, schema = Spelling(path, table, columns, shape.separator if shape else None), pl.Schema()
    kept_as_text = set(map(plain, untyped))

    # The last row may decide what a column's type is, or what 1,234 means in the first: so rows wait on a disk.
    with spool.open_for(target) as waiting, stream.open_text(path) as text:
        if shape:
            for lines, chunk in delimited.chunks(text, path, shape, table, columns):
                numbers = (one for one in spelling.observe(chunk, lines) if plain(one.name) not in kept_as_text)
                waiting.add(narrowed := chunk.with_columns(numbers))
                schema = narrowing.widen(schema, narrowed)
            schema = schema or pl.Schema(dict.fromkeys(shape.columns, pl.String))
        else:
            for chunk in jsonl.chunks(text, path):
                schema = jsonl.widen(schema, chunk, path)
                spelling.observe(chunk, None)
                waiting.add(chunk)
        corrections = spelling.corrections()
        waiting.write(pl.Schema({**schema, **dict.fromkeys(corrections, pl.String())}), list(corrections.values()))
