"""Dealing scattered rows out to the shards, once. Each task writes one file, with a chunk for every shard."""

from dataclasses import dataclass

import polars as pl
from dask.task_spec import TaskRef

from evaljob import storage
from evaljob.execution import chunks
from evaljob.execution.tasks import Graph
from evaljob.inputs import read
from evaljob.inputs.fragments import Fragment
from evaljob.kernels.groups import Groups
from evaljob.plan.shards import Sharding, Stream


@dataclass(frozen=True)
class ShuffleFile:
    """It holds two frames for each shard: the keys of its groups, and their rows."""

    stream: Stream
    name: str  # of its first source
    path: str


def add_tasks(graph: Graph, sharding: TaskRef, parts: list[list[Fragment]], scratch: str) -> TaskRef:
    """One task lists the shuffle's files, so that dependencies grow as files + shards, not as their product."""
    return graph.total([graph.add(write, sharding, part, f"{scratch}/shuffle-{at}") for at, part in enumerate(parts)])


def write(sharding: Sharding, fragments: list[Fragment], path: str) -> list[ShuffleFile]:
    partition = sharding.partition
    groups = read.read(fragments, sharding.plan.inputs[fragments[0].source.input])
    parts = groups.partition(partition.shard_of(groups.keys["user_id"]))
    with chunks.writing(path) as append:
        for shard in range(partition.shards):
            part = parts.get(shard, Groups(pl.DataFrame(), pl.DataFrame()))
            append(part.keys)
            append(part.rows)
    return [ShuffleFile(Stream.of(fragments[0]), fragments[0].source.name, path)]


def fetch(shuffled: list[ShuffleFile], shard: int, shards: int) -> list[Groups]:
    found = storage.read_each([one.path for one in shuffled], lambda file: chunks.read(file, 2 * (shards - shard), 2))
    return [Groups(keys, rows) for keys, rows in found if keys.height]
