"""The job as Dask graphs: shuffle → catalogue → shards → merge, and then the ranks."""

import itertools
from collections.abc import Iterator
from functools import cache

import polars as pl
from dask.task_spec import TaskRef

from evaljob.engine import plan as planning
from evaljob.engine import shuffle, stretches, tallies
from evaljob.engine.clusters import Runner
from evaljob.engine.partition import Partition, sample_users
from evaljob.engine.plan import Plan, Sharding
from evaljob.engine.shard_task import score_shard
from evaljob.engine.shards import Assignment, ShardReader
from evaljob.engine.shuffle import Split
from evaljob.engine.tallies import Fences
from evaljob.engine.tasks import Graph, batches
from evaljob.inputs import read
from evaljob.inputs.listing import Contents
from evaljob.inputs.pieces import Piece
from evaljob.results.manifest import digest
from evaljob.results.workspace import Checkpoint, Workspace
from evaljob.scoring.catalogue import Catalogue, ItemCounts, build_catalogue
from evaljob.scoring.context import Context
from evaljob.scoring.item_counts import count_items, needs_item_counts
from evaljob.scoring.study import RankSums, Study


def plan_shards(study: Study, contents: dict[str, Contents], runner: Runner, memory: int) -> Plan:
    graph, pieces = Graph(), planning.pieces_to_sample(study, contents, memory, runner.workers)
    samples = [graph.add(sample_users, part, study.user_type) for part in _shared_out(pieces, runner)]
    sample = graph.compute(runner, "Sampling users", [graph.total(samples)])[0] if samples else None
    partition, direct, shuffled = planning.choose_partition(study, contents, sample, memory, runner.workers)
    return planning.make_plan(study, contents, partition, _cut_by_shard(direct, partition, runner), shuffled, memory)


def _shared_out(pieces: list[Piece], runner: Runner) -> Iterator[list[Piece]]:
    most = min(1 << 23, sum(piece.weight for piece in pieces) / runner.workers)
    return batches(pieces, lambda piece: piece.weight + 20_000, most)


def _cut_by_shard(pieces: list[Piece], partition: Partition, runner: Runner) -> list[Piece]:
    graph, wide = Graph(), stretches.worth_cutting(pieces, partition)
    cuts = graph.share(partition.cuts)
    tasks = [graph.add(stretches.find, part, cuts) for part in _shared_out(wide, runner)]
    found = dict(zip(wide, itertools.chain(*graph.compute(runner, "Finding users", tasks)), strict=True))
    return [part for piece in pieces for part in stretches.cut(piece, found.get(piece, []))]


def assignments(study: Study, plan: Plan) -> list[Assignment]:
    folds = range(len(study.folds)) or [None]
    return [Assignment(shard, fold, pieces) for fold in folds for shard, pieces in enumerate(plan.direct)]


def resume(
    study: Study, plan: Plan, run_key: str, workspace: Workspace, runner: Runner
) -> tuple[list[Checkpoint], set[int]]:
    """This run's checkpoints, and the numbers of those taken over from unfinished runs with the same shards."""
    partition, graph = plan.partition, Graph()
    cuts = None if partition.cuts is None else partition.cuts.to_list()
    # The notices tell of a wrong footer: a shard that believed it may lack rows.
    key = digest(run_key, partition.shards, cuts, study.notices, pl.__version__)
    checkpoints = [workspace.checkpoint(key, number) for number in range(len(assignments(study, plan)))]
    reusable = workspace.reusable(key)
    adoptions = [graph.add(checkpoints[number].adopt, other) for number, other in reusable.items()]
    return checkpoints, set(itertools.compress(reusable, graph.compute(runner, "Resuming", adoptions)))


def _census(sharding: Sharding, assignment: Assignment, splits: list[Split] | None) -> ItemCounts:
    return count_items(Context(sharding.study, ShardReader(sharding, assignment, splits), Catalogue.empty()))


def _catalogue(sharding: Sharding, items: list[Piece], census: ItemCounts | None) -> Catalogue:
    listed = read.read(items, sharding.study.layouts["items"]).frame() if items else None
    return build_catalogue(listed, census, items[0].source.name if items else "")


def _listed(catalogue: Catalogue) -> pl.Series:
    return catalogue.listed


def build(
    study: Study, plan: Plan, items: list[Piece], checkpoints: list[Checkpoint], finished: set[int], scratch: str
) -> tuple[Graph, list[TaskRef]]:
    """The graph, and its tasks for the merged Outcome and each fold's catalogue. `finished` shards are loaded."""
    graph, work = Graph(), assignments(study, plan)
    sharding = graph.share(Sharding(study, plan.partition, plan.batches))

    @cache
    def splits() -> TaskRef:
        # One task lists the split files, so that dependencies grow as splits + shards, not as their product.
        return graph.total(
            [
                graph.add(shuffle.split, sharding, pieces, f"{scratch}/split-{at}")
                for at, pieces in enumerate(plan.splits)
            ]
        )

    @cache
    def catalogue(fold: int | None) -> TaskRef | None:
        if needs_item_counts(study):
            census = graph.total([graph.add(_census, sharding, one, splits()) for one in work if one.fold == fold])
            return graph.add(_catalogue, sharding, items, census)
        if fold is not None:
            return catalogue(None)
        return graph.add(_catalogue, sharding, items, None) if items else None

    shards = [
        graph.add(checkpoint.load)
        if checkpoint.number in finished
        else graph.add(score_shard, sharding, assignment, splits(), catalogue(assignment.fold), checkpoint)
        for assignment, checkpoint in zip(work, checkpoints, strict=True)
    ]
    folds = dict.fromkeys(one.fold for one in work) if "in_catalogue" in study.columns else {}
    return graph, [graph.total(shards), *(graph.add(_listed, catalogue(fold)) for fold in folds)]


def rank_all(study: Study, fences: Fences, checkpoints: list[Checkpoint], runner: Runner, memory: int) -> RankSums:
    graph = Graph()
    shared, paths = graph.share(study), graph.share([checkpoint.tallies for checkpoint in checkpoints])
    # A third of the memory, as the allocators still hold what scoring took.
    ranges = fences.ranges(planning.rows_in(memory // 3), runner.workers)
    parts = [graph.add(tallies.rank_range, shared, paths, low, high) for low, high in ranges]
    if not parts:
        return {}
    ranks: RankSums = graph.compute(runner, "Ranking", [graph.total(parts)])[0]
    return ranks
