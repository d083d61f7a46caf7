"""The k-core of [events], by rounds over the shards. Only its items are held whole: they settle each user's fate."""

from dataclasses import dataclass

import polars as pl

from evaljob import storage
from evaljob.errors import InputError, counted
from evaljob.execution import chunks, shuffle
from evaljob.execution.backends import Backend
from evaljob.execution.shard_reader import Assignment, ShardReader
from evaljob.execution.shuffle import ShuffleFile
from evaljob.execution.tasks import Graph
from evaljob.plan.evaluation import EvaluationPlan
from evaljob.plan.shards import Sharding, ShardPlan
from evaljob.stats.summary import Sums


@dataclass(frozen=True)
class Core:
    items: pl.Series
    shuffled: list[ShuffleFile] | None  # the rounds need the shuffle, so it is done already


def find_core(plan: EvaluationPlan, shard_plan: ShardPlan, scratch: str, backend: Backend) -> Core | None:
    if not plan.split or not (k := plan.split.core):
        return None
    graph, paths = Graph(), [f"{scratch}/pairs-{shard}" for shard in range(shard_plan.partition.shards)]
    sharding = graph.share(Sharding(plan, shard_plan.partition, shard_plan.batches))
    shuffled = shuffle.add_tasks(graph, sharding, shard_plan.shuffled, scratch)
    stored = [
        graph.add(_store_pairs, sharding, Assignment(shard, None, fragments), shuffled, paths[shard])
        for shard, fragments in enumerate(shard_plan.direct)
    ]
    files, counts = graph.compute(backend, "Collecting pairs", [shuffled, graph.total(stored)])
    everything = users = counts.frame
    if everything.is_empty():
        raise InputError("`where` leaves no rows of [events]. Check it, and --date.")
    items = None
    while items is None or (users["users"] < k).any():
        items, graph = users.filter(pl.col("users") >= k)["item_id"], Graph()
        shared = graph.share(items)
        parts = [graph.add(_count_users, path, shared, k) for path in paths]
        users = graph.compute(backend, "Finding the core", [graph.total(parts)])[0].frame
    if users.is_empty():
        raise InputError(
            f"[split] core = {k} leaves nothing of {counted(everything['users'].sum(), 'pair')} of a user and an item. "
            f"Of {counted(everything.height, 'item')}, {(everything['users'] >= k).sum():,} have {k} users to begin "
            "with. Lower `core`, or remove it."
        )
    return Core(users["item_id"], files)


def _store_pairs(sharding: Sharding, assignment: Assignment, shuffled: list[ShuffleFile] | None, path: str) -> Sums:
    pairs = ShardReader(sharding, assignment, shuffled).read("events").frame("user_id", "item_id").unique()
    with chunks.writing(path) as append:
        append(pairs.with_columns(pl.col("user_id").rank("dense")))
    return _users_by_item(pairs.lazy())


def _count_users(path: str, items: pl.Series, k: int) -> Sums | None:
    """For each of these items, its users who have k of them."""
    with storage.open_file(path) as file:
        [pairs] = chunks.read(file, 1, 1)
        if pairs.is_empty():
            return None
        kept = pairs.lazy().filter(pl.col("item_id").is_in(items.implode()))
        return _users_by_item(kept.filter(pl.len().over("user_id") >= k))


def _users_by_item(pairs: pl.LazyFrame) -> Sums:
    return Sums(pairs.group_by("item_id").agg(users=pl.len().cast(pl.Int64)).collect(), ("item_id",))
