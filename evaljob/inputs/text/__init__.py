"""Text inputs: CSV, TSV, JSON Lines and TREC. Each file is parsed once, into Parquet."""

import os
import tempfile
from collections.abc import Collection

import polars as pl

from evaljob import storage
from evaljob.inputs.text import dates, delimited, jsonl, layout, numbers
from evaljob.inputs.text.file import TextFile as TextFile

GROUP_ROWS = 500_000
_GROUP_BYTES = 64 << 20  # wide rows make smaller row groups
_FORMATS = {
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
    **dict.fromkeys((".csv", ".txt", ".dat", ".data", ".base", ".test", ".item", ".inter", ".user"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    ".tsv": "tsv",
}


def format_of(path: str) -> str | None:
    """The format that a file's suffix stands for. "csv" is any delimited text."""
    return _FORMATS.get(os.path.splitext(path.lower().removesuffix(".gz"))[1])


def header(file: TextFile) -> pl.Schema:
    """The columns at the start of the file. An empty file has none."""
    if file.format == "jsonl":
        return next(jsonl.chunks(file), pl.DataFrame()).schema
    return pl.Schema(dict.fromkeys(layout.find(file).columns, pl.String))


def to_parquet(file: TextFile, target: str, in_sql: Collection[str] = ()) -> None:
    """Write a text file as Parquet under its own column names. The columns `in_sql` are left for the SQL to type."""
    speller = None if file.format == "jsonl" else numbers.Speller(file, shape := layout.find(file), in_sql)
    chunks = map(speller.observe, delimited.chunks(file, shape)) if speller else jsonl.chunks(file)

    # The last row may decide a column's type, or what 1,234 means in the first, so rows wait on a disk.
    # Beside the target there is room for them, while the system's temporary folder is often small or in memory.
    beside = None if storage.is_remote(target) else os.path.dirname(target)
    with tempfile.TemporaryDirectory(prefix=".spool-", dir=beside) as folder:
        parts, group_rows = [], GROUP_ROWS
        for at, chunk in enumerate(chunks):
            chunk.write_ipc(part := f"{folder}/{at}.arrow")
            parts.append(pl.scan_ipc(part, glob=False, hive_partitioning=False))
            group_rows = min(group_rows, int(_GROUP_BYTES * len(chunk) / (chunk.estimated_size() + 1)) or group_rows)
        rows = pl.concat(parts or [pl.LazyFrame(schema=header(file))], how="diagonal_relaxed")
        rows = rows.with_columns(speller.corrections() if speller else [])
        rows = rows.with_columns(dates.corrections(file, rows, in_sql))
        with storage.create(target) as sink:
            rows.sink_parquet(sink, compression="lz4", row_group_size=group_rows)
