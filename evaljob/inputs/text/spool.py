"""Parsed chunks that wait on a disk, and the Parquet file that they become."""

import contextlib
import os
import tempfile
from collections.abc import Iterator

import polars as pl
import pyarrow.parquet as pq

from evaljob import storage

GROUP_ROWS = 500_000
_GROUP_BYTES = 64 << 20  # wide rows end a group early


class Spool:
    def __init__(self, folder: str, target: str) -> None:
        self._folder, self._target = folder, target
        self._files: list[str] = []

    def add(self, chunk: pl.DataFrame) -> None:
        self._files.append(f"{self._folder}/{len(self._files)}.arrow")
        chunk.write_ipc(self._files[-1], compression="lz4")

    def write(self, schema: pl.Schema, corrections: list[pl.Expr]) -> None:
        layout = pl.DataFrame(schema=schema).to_arrow().schema
        with storage.create(self._target) as sink, pq.ParquetWriter(sink, layout, use_dictionary=False) as writer:
            for group in self._groups(schema):
                writer.write_table(group.with_columns(corrections).to_arrow(), row_group_size=len(group))

    def _groups(self, schema: pl.Schema) -> Iterator[pl.DataFrame]:
        group = pl.DataFrame(schema=schema)
        for file in self._files:
            chunk = pl.read_ipc(file)
            os.remove(file)
            chunk = chunk.with_columns(pl.lit(None).alias(name) for name in schema if name not in chunk)
            # Only a lax cast matches the keys of nested objects by name.
            casts = (pl.col(name).cast(to, strict=not to.is_nested()) for name, to in schema.items())
            group = group.vstack(chunk.select(casts))
            if len(group) >= GROUP_ROWS or group.estimated_size() >= _GROUP_BYTES:
                yield group
                group = group.clear()
        if len(group):
            yield group


@contextlib.contextmanager
def open_for(target: str) -> Iterator[Spool]:
    # Beside the target there is room for the data, while the system's temporary folder is often small or in memory.
    beside = None if storage.is_remote(target) else os.path.dirname(target)
    with tempfile.TemporaryDirectory(prefix=".spool-", dir=beside) as folder:
        yield Spool(folder, target)
