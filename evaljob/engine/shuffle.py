"""Splitting scattered rows by shard, once. Each task writes one file, with a chunk for every shard."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa

from evaljob import storage
from evaljob.engine.plan import Sharding, stream_of
from evaljob.inputs import read
from evaljob.inputs.pieces import Piece
from evaljob.inputs.runs import Runs


@dataclass(frozen=True)
class Split:
    """The file holds two Arrow streams for each shard, heads and rows, and ends with the offsets of them all."""

    stream: tuple[str, str | None, bool]
    name: str  # of its first source
    path: str


def split(sharding: Sharding, pieces: list[Piece], path: str) -> list[Split]:
    partition, offsets = sharding.partition, [0]
    runs = read.read(pieces, sharding.study.layouts[pieces[0].source.table], regroup=True)
    shard = partition.shard_of(runs.heads["user_id"])
    if (shard[1:] < shard[:-1]).any():
        runs = runs.take(np.argsort(shard.astype(np.min_scalar_type(partition.shards)), kind="stable"))
    head_edges = np.append(0, np.bincount(shard, minlength=partition.shards).cumsum())
    row_edges = np.append(0, runs.lengths.cumsum())[head_edges]
    with storage.create(path) as file:
        for at in range(partition.shards):
            for frame, edges in ((runs.heads, head_edges), (runs.rows, row_edges)):
                if edges[at] < edges[at + 1] and frame.width:
                    frame[edges[at] : edges[at + 1]].write_ipc_stream(file)
                offsets.append(file.tell())
        file.write(np.array(offsets, "<i8").tobytes())
    return [Split(stream_of(pieces[0]), pieces[0].source.name, path)]


def fetch(split: Split, shard: int, shards: int) -> Runs | None:
    with storage.open_file(split.path) as file:
        start, middle, end = np.frombuffer(
            file.read_at(24, file.size() - 8 * (2 * (shards - shard) + 1)), "<i8"
        ).tolist()
        if start == end:
            return None
        file.seek(start)
        chunk = file.read_buffer(end - start)
    return Runs(_frame(chunk[: middle - start]), _frame(chunk[middle - start :]))


def _frame(stream: pa.Buffer) -> pl.DataFrame:
    """Batch by batch, which copies nothing."""
    return pl.concat(map(pl.DataFrame, pa.ipc.open_stream(stream))) if stream.size else pl.DataFrame()
