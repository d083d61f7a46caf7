"""The job as Dask graphs: shuffle → catalogue → shards → merge, and then the ranks."""

import itertools
from collections.abc import Iterator
from functools import cache

import polars as pl
from dask.task_spec import TaskRef

from evaljob.analysis.measurements import RankSums, Splitters
from evaljob.execution import shuffle, value_counts
from evaljob.execution.backends import Backend
from evaljob.execution.core import Core
from evaljob.execution.shard_reader import Assignment, ShardReader
from evaljob.execution.shard_task import score_shard
from evaljob.execution.shuffle import ShuffleFile
from evaljob.execution.tasks import Graph
from evaljob.grouping import batches
from evaljob.inputs import read
from evaljob.inputs.fragments import Fragment
from evaljob.inputs.listing import Dataset
from evaljob.plan import row_ranges
from evaljob.plan import shards as planning
from evaljob.plan.evaluation import EvaluationPlan
from evaljob.plan.partition import Partition, sample_users
from evaljob.plan.shards import Sharding, ShardPlan
from evaljob.results.manifest import digest
from evaljob.results.workspace import Checkpoint, Workspace
from evaljob.scoring.catalogue import Catalogue, ItemCounts, Listed, build_catalogue
from evaljob.scoring.context import Context
from evaljob.scoring.item_counts import count_items, needs_item_counts


def plan_shards(plan: EvaluationPlan, datasets: dict[str, Dataset], backend: Backend, memory: int) -> ShardPlan:
    graph, fragments = Graph(), planning.fragments_to_sample(plan, datasets, memory, backend.workers)
    samples = [graph.add(sample_users, part, plan.user_type) for part in _shared_out(fragments, backend)]
    sample = graph.compute(backend, "Sampling users", [graph.total(samples)])[0] if samples else None
    partition, direct, shuffled = planning.choose_partition(plan, datasets, sample, memory, backend.workers)
    return planning.make_plan(plan, datasets, partition, _cut_by_shard(direct, partition, backend), shuffled, memory)


def _shared_out(fragments: list[Fragment], backend: Backend) -> Iterator[list[Fragment]]:
    most = min(1 << 23, sum(fragment.weight for fragment in fragments) / backend.workers)
    return batches(fragments, lambda fragment: fragment.weight + 20_000, most)


def _cut_by_shard(fragments: list[Fragment], partition: Partition, backend: Backend) -> list[Fragment]:
    graph, wide = Graph(), row_ranges.worth_cutting(fragments, partition)
    cuts = graph.share(partition.cuts)
    tasks = [graph.add(row_ranges.find, part, cuts) for part in _shared_out(wide, backend)]
    found = dict(zip(wide, itertools.chain(*graph.compute(backend, "Finding users", tasks)), strict=True))
    return [part for fragment in fragments for part in row_ranges.cut(fragment, found.get(fragment, []))]


def assignments(plan: EvaluationPlan, shard_plan: ShardPlan) -> list[Assignment]:
    folds = range(len(plan.folds)) or [None]
    return [Assignment(shard, fold, fragments) for fold in folds for shard, fragments in enumerate(shard_plan.direct)]


def resume(
    plan: EvaluationPlan, shard_plan: ShardPlan, run_key: str, workspace: Workspace, backend: Backend
) -> tuple[list[Checkpoint], set[int]]:
    """This run's checkpoints, and the numbers of those taken over from unfinished runs with the same shards."""
    partition, graph = shard_plan.partition, Graph()
    cuts = None if partition.cuts is None else partition.cuts.to_list()
    # The notices tell of a wrong footer: a shard that believed it may lack rows.
    key = digest(run_key, partition.shards, cuts, plan.notices, pl.__version__)
    checkpoints = [workspace.checkpoint(key, number) for number in range(len(assignments(plan, shard_plan)))]
    reusable = workspace.reusable(key)
    adoptions = [graph.add(checkpoints[number].adopt, other) for number, other in reusable.items()]
    return checkpoints, set(itertools.compress(reusable, graph.compute(backend, "Resuming", adoptions)))


def _count_items(sharding: Sharding, assignment: Assignment, shuffled: list[ShuffleFile] | None) -> ItemCounts:
    return count_items(Context(sharding.plan, ShardReader(sharding, assignment, shuffled), Catalogue.empty()))


def _catalogue(sharding: Sharding, items: list[Fragment], counts: ItemCounts | None) -> Catalogue:
    listed = read.read(items, sharding.plan.inputs["items"]).frame() if items else None
    return build_catalogue(sharding.plan, listed, counts, items[0].source.name if items else "")


def _listed(catalogue: Catalogue) -> Listed:
    return catalogue.listed


def build(
    plan: EvaluationPlan,
    shard_plan: ShardPlan,
    items: list[Fragment],
    checkpoints: list[Checkpoint],
    finished: set[int],
    scratch: str,
    core: Core | None = None,
) -> tuple[Graph, list[TaskRef]]:
    """The graph, and its tasks for the merged Measurements and each fold's catalogue. `finished` shards are loaded."""
    graph, work = Graph(), assignments(plan, shard_plan)
    sharding = graph.share(Sharding(plan, shard_plan.partition, shard_plan.batches, core.items if core else None))

    @cache
    def shuffled() -> TaskRef:
        return graph.share(core.shuffled) if core else shuffle.add_tasks(graph, sharding, shard_plan.shuffled, scratch)

    @cache
    def catalogue(fold: int | None) -> TaskRef | None:
        if needs_item_counts(plan):
            counts = [graph.add(_count_items, sharding, one, shuffled()) for one in work if one.fold == fold]
            return graph.add(_catalogue, sharding, items, graph.total(counts))
        if fold is not None:
            return catalogue(None)
        return graph.add(_catalogue, sharding, items, None) if items else None

    shards = [
        graph.add(checkpoint.load)
        if checkpoint.number in finished
        else graph.add(score_shard, sharding, assignment, shuffled(), catalogue(assignment.fold), checkpoint)
        for assignment, checkpoint in zip(work, checkpoints, strict=True)
    ]
    is_wanted = "in_catalogue" in plan.columns or any(metric.by for metric in plan.metrics)
    folds = dict.fromkeys(one.fold for one in work) if is_wanted else {}
    return graph, [graph.total(shards), *(graph.add(_listed, catalogue(fold)) for fold in folds)]


def rank_all(
    plan: EvaluationPlan, splitters: Splitters, checkpoints: list[Checkpoint], backend: Backend, memory: int
) -> RankSums:
    graph = Graph()
    shared, paths = graph.share(plan), graph.share([checkpoint.value_counts for checkpoint in checkpoints])
    # A third of the memory, as the allocators still hold what scoring took.
    ranges = value_counts.ranges(splitters, planning.rows_in(memory // 3), backend.workers)
    parts = [graph.add(value_counts.rank_range, shared, paths, low, high) for low, high in ranges]
    return graph.compute(backend, "Ranking", [graph.total(parts)])[0] if parts else {}
