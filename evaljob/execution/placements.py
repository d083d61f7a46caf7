"""roc_auc and pr_auc in bounded memory, from the counts of scores that the shards have stored.

A rank set here holds one training's scores in one segment. Workers take a range of scores each: first to count its
classes, and then, knowing what lies above it, to place its entries. Each writes those to a file with a chunk for
every shard, and the shards add them up by user.
"""

import polars as pl
import pyarrow as pa

from evaljob import storage
from evaljob.analysis.measurements import Placed, RankSet, Splitters, SummaryKey
from evaljob.execution import chunks, value_counts
from evaljob.execution.backends import Backend
from evaljob.execution.tasks import Graph
from evaljob.execution.value_counts import Bound
from evaljob.kernels.arrays import Array, stacked
from evaljob.plan.evaluation import EvaluationPlan
from evaljob.results.workspace import Checkpoint
from evaljob.stats import placements
from evaljob.stats.placements import Areas
from evaljob.stats.ranks import Counts
from evaljob.stats.summary import Summary, add, allowing_nan, summarise, total

_BYTES_PER_ENTRY = 256  # placing takes a third of that; the allocators still hold what scoring took


def place_all(
    plan: EvaluationPlan,
    splitters: Splitters,
    checkpoints: list[Checkpoint],
    backend: Backend,
    memory: int,
    scratch: str,
) -> tuple[Placed, dict[SummaryKey, Summary]]:
    """The areas under the curves, and the summaries of roc_auc."""
    if not (ranges := value_counts.ranges(splitters, max(memory // _BYTES_PER_ENTRY, 16), backend.workers)):
        return Placed({}, {}), {}
    graph, paths = Graph(), [checkpoint.score_counts for checkpoint in checkpoints]
    shared = graph.share(plan), graph.share(paths)
    counted = graph.compute(backend, "Counting scores", [graph.add(_count, *shared, *ends) for ends in ranges])

    graph, sizes, parts = Graph(), total(counted), []
    shared, files = (graph.share(plan), graph.share(paths)), [f"{scratch}/placements-{at}" for at in range(len(ranges))]
    higher: dict[RankSet, Array] = {}
    for ends, own, file in reversed(list(zip(ranges, counted, files, strict=True))):
        known = {one: (higher.get(one, 0 * sizes[one]), sizes[one]) for one in own}
        parts.append(graph.add(_place, *shared, *ends, graph.share(known), file))
        higher |= {one: add(higher.get(one), size) for one, size in own.items()}
    placed = Placed(sizes, graph.compute(backend, "Ranking scores", [graph.total(parts)])[0])

    graph = Graph()
    common = graph.share(plan), graph.share(placed), graph.share(files), len(checkpoints)
    parts = [graph.add(_summarise, *common, checkpoint) for checkpoint in checkpoints]
    return placed, graph.compute(backend, "Summing by user", [graph.total(parts)])[0]


def _count(plan: EvaluationPlan, paths: list[str], low: Bound, high: Bound) -> dict[RankSet, Array]:
    found = value_counts.read_range(plan, paths, low, high)
    return {one: total(placements.class_sizes(counts) for _, counts in parts) for one, parts in found.items()}


def _place(
    plan: EvaluationPlan,
    paths: list[str],
    low: Bound,
    high: Bound,
    known: dict[RankSet, tuple[Array, Array]],
    path: str,
) -> dict[RankSet, Areas]:
    """`known` has the class sizes above this range, and those of the whole rank set."""
    areas, of_shards = {}, [pl.Series("placement", dtype=pl.Float64) for _ in paths]
    for one, parts in value_counts.read_range(plan, paths, low, high).items():
        found, areas[one] = placements.place(Counts.concat(counts for _, counts in parts), *known[one])
        placed, start = pl.Series(found), 0
        for shard, counts in parts if plan.metrics[one.key.metric].kind == "pooled" else ():
            of_shards[shard].append(placed.slice(start, len(counts.value)))
            start += len(counts.value)
    with chunks.writing(path) as append:
        for column in of_shards:
            append(column.rechunk().to_frame())
    return areas


@allowing_nan
def _summarise(
    plan: EvaluationPlan, placed: Placed, files: list[str], shards: int, checkpoint: Checkpoint
) -> dict[SummaryKey, Summary]:
    """The ranges' chunks, end to end, are this shard's entries by rank set and then by score."""
    trainings = len(plan.families[0].trainings)

    def read_blocks(file: pa.NativeFile) -> list[tuple[SummaryKey, int, list[pl.DataFrame]]]:
        table, size = chunks.read(file, 1, 1)[0].rows(), trainings + 1
        frames = chunks.read(file, len(table) * size + 1, len(table) * size)
        return [(SummaryKey(*row[:3]), row[3], frames[at * size : (at + 1) * size]) for at, row in enumerate(table)]

    [blocks], summaries, start = storage.read_each([checkpoint.way_back], read_blocks), {}, 0
    parts = storage.read_each(files, lambda file: chunks.read(file, shards - checkpoint.number, 1)[0])
    entries = stacked([pl.DataFrame(schema={"placement": pl.Float64}), *(part for part in parts if part.height)])
    for key, users, (served, *ways_back) in sorted(blocks, key=lambda block: block[0]):
        spec, sets = plan.specs[plan.metrics[key.metric].name], [RankSet(key, at) for at in range(trainings)]
        sizes, sums = total(map(placed.sizes.get, sets)), []
        rare = 1 if sizes is None else int(sizes.argmin())
        for one, way_back in zip(sets, ways_back, strict=True):
            count = int(way_back["opens"].sum()) if way_back.height else 0
            own, auc = entries["placement"].slice(start, count), placed.areas[one].roc_auc if count else 0
            sums.append(placements.user_sums(way_back, own.to_numpy(), users, auc, rare))
            start += count
        is_served = served.to_series().to_numpy().reshape(-1, users) if served.height else None
        summaries[key] = summarise(placements.sample_of(sums, spec, is_served), spec)[0]
    return summaries
