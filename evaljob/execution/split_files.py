"""Writing each shard's train and truth, on the workers."""

import polars as pl
import pyarrow.parquet as pq

from evaljob import storage
from evaljob.execution import shuffle
from evaljob.execution.backends import Backend
from evaljob.execution.core import find_core
from evaljob.execution.graph import assignments
from evaljob.execution.shard_reader import Assignment, ShardReader
from evaljob.execution.shuffle import ShuffleFile
from evaljob.execution.tasks import Graph
from evaljob.plan.evaluation import EvaluationPlan
from evaljob.plan.shards import Sharding, ShardPlan
from evaljob.results.workspace import Workspace
from evaljob.splitting.counts import ByFold
from evaljob.splitting.folders import SIDES, part_path


def write_sides(
    plan: EvaluationPlan, shard_plan: ShardPlan, list_id: str, workspace: Workspace, backend: Backend
) -> ByFold:
    """Into the workspace's staging folder. `list_id` is the name that such a column gets."""
    core, graph, scratch = find_core(plan, shard_plan, workspace.scratch, backend), Graph(), workspace.scratch
    sharding = graph.share(Sharding(plan, shard_plan.partition, shard_plan.batches, core.items if core else None))
    shuffled = graph.share(core.shuffled) if core else shuffle.add_tasks(graph, sharding, shard_plan.shuffled, scratch)
    work = assignments(plan, shard_plan)
    parts = [graph.add(_write_shard, sharding, one, shuffled, list_id, workspace.staging) for one in work]
    counts: ByFold = graph.compute(backend, "Splitting", [graph.total(parts)])[0]
    return counts


def _write_shard(
    sharding: Sharding, assignment: Assignment, shuffled: list[ShuffleFile] | None, list_id: str, folder: str
) -> ByFold:
    shard = ShardReader(sharding, assignment, shuffled)
    counts = shard.split_counts()
    [fold] = counts
    for side in SIDES:
        rows = shard.sides.read(side, "item_id", "rating", "timestamp").frame()
        rows = rows.sort(pl.all()).rename({"list_id": list_id}, strict=False)
        path = part_path(f"{folder}/{side}", fold, assignment.shard)
        storage.make_folder(path.rpartition("/")[0])
        with storage.create(path) as file:
            pq.write_table(rows.to_arrow(), file)
    return counts
