"""Splitting scattered rows by shard, once. Each task writes one file, with a chunk for every shard."""

from dataclasses import dataclass

import polars as pl

from evaljob import storage
from evaljob.engine import chunks
from evaljob.engine.plan import Sharding, Stream
from evaljob.inputs import read
from evaljob.inputs.pieces import Piece
from evaljob.kernels.groups import Groups


@dataclass(frozen=True)
class Split:
    """The file holds two frames for each shard: the heads of its groups, and their rows."""

    stream: Stream
    name: str  # of its first source
    path: str


def split(sharding: Sharding, pieces: list[Piece], path: str) -> list[Split]:
    partition = sharding.partition
    groups = read.read(pieces, sharding.study.layouts[pieces[0].source.table])
    parts = groups.partition(pl.Series(partition.shard_of(groups.keys["user_id"])))
    with chunks.writing(path) as append:
        for shard in range(partition.shards):
            part = parts.get(shard, Groups(pl.DataFrame(), pl.DataFrame()))
            append(part.keys)
            append(part.rows)
    return [Split(Stream.of(pieces[0]), pieces[0].source.name, path)]


def fetch(splits: list[Split], shard: int, shards: int) -> list[Groups]:
    paths = [split.path for split in splits]
    found = storage.read_each(paths, lambda file: chunks.read(file, 2 * (shards - shard), 2))
    return [Groups(heads, rows) for heads, rows in found if heads.height]
