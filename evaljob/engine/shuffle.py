"""Splitting scattered rows by shard, once. Each task writes one file, with a chunk for every shard."""

from dataclasses import dataclass

import numpy as np

from evaljob import storage
from evaljob.engine import chunks
from evaljob.engine.plan import Sharding, Stream
from evaljob.inputs import read
from evaljob.inputs.pieces import Piece
from evaljob.inputs.runs import Runs


@dataclass(frozen=True)
class Split:
    """The file holds two frames for each shard: the heads of its runs, and their rows."""

    stream: Stream
    name: str  # of its first source
    path: str


def split(sharding: Sharding, pieces: list[Piece], path: str) -> list[Split]:
    partition = sharding.partition
    runs = read.read(pieces, sharding.study.layouts[pieces[0].source.table])
    shard = partition.shard_of(runs.heads["user_id"])
    if (shard[1:] < shard[:-1]).any():
        runs = runs.take(np.argsort(shard.astype(np.min_scalar_type(partition.shards)), kind="stable"))
    head_edges = np.append(0, np.bincount(shard, minlength=partition.shards).cumsum())
    row_edges = np.append(0, runs.lengths.cumsum())[head_edges]
    with chunks.writing(path) as append:
        for at in range(partition.shards):
            append(runs.heads[head_edges[at] : head_edges[at + 1]])
            append(runs.rows[row_edges[at] : row_edges[at + 1]])
    return [Split(Stream.of(pieces[0]), pieces[0].source.name, path)]


def fetch(splits: list[Split], shard: int, shards: int) -> list[Runs]:
    paths = [split.path for split in splits]
    found = storage.read_each(paths, lambda file: chunks.read(file, 2 * (shards - shard), 2))
    return [Runs(heads, rows) for heads, rows in found if heads.height]
