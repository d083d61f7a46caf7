"""Cutting the users into shards that fit in memory: by ranges where the files allow it, else by hash."""

import itertools
import math
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple, Self

import polars as pl

from evaljob.grouping import batches, grouped
from evaljob.inputs.declared import DECLARED
from evaljob.inputs.fragments import Fragment
from evaljob.inputs.listing import Dataset
from evaljob.inputs.read import training_of
from evaljob.inputs.sources import Training
from evaljob.plan.evaluation import EvaluationPlan
from evaljob.plan.partition import Partition, UserSample, choose_cuts, stored_users, user_ranges

_BYTES_PER_ROW = 200  # a row with all that is derived from it while its batch is scored
_WORTH_SHARING = 500_000  # rows below which a second shard costs more than it saves
# A fragment in user order is read by several shards, as each decodes little but its own rows of it:
_MOST_READS, _SHORT_READ = 8, 1 << 15  # by so many, or as many as each get that many rows
_BATCH = 1 << 20  # rows scored at a time, if models can be read apart: about what the cache holds


def rows_in(memory: int) -> int:
    return max(memory // _BYTES_PER_ROW, 16)


@dataclass(frozen=True)
class Sharding:
    """What every shard task needs of the plan."""

    plan: EvaluationPlan
    partition: Partition
    batches: list[range]  # of models whose lists are scored together
    core: pl.Series | None = None  # the items of the k-core of [events]


@dataclass(frozen=True)
class ShardPlan:
    partition: Partition
    direct: list[list[Fragment]]  # for each shard, the fragments that it reads itself
    shuffled: list[list[Fragment]]  # for each task of the shuffle, the fragments that it deals out to the shards
    batches: list[range]  # of models whose lists are scored together


class Stream(NamedTuple):
    """Fragments of one stream have the same columns, and are read together."""

    input: str
    training: Training | None  # None if its rows may be of several
    has_scores: bool

    @classmethod
    def of(cls, fragment: Fragment) -> Self:
        return cls(fragment.source.input, training_of(fragment), "score" in fragment.source.columns)


def _load_of_row(input: str, dataset: Dataset, memory: int) -> float:
    """The share of a task's memory that each row of an input takes, on average."""
    kind, size = DECLARED[input], 1.0
    if kind.is_read_by_model:  # a shard holds one training's rows at a time, and those of files that mix them
        rows = _rows_by_training(dataset)
        size = (rows.pop(None, 0) + max(rows.values(), default=0)) / max(dataset.rows, 1)
    elif kind.has_values and dataset.sources:  # little is derived from a row of scores, but it may be wide
        size = (len(dataset.sources[0].columns) + 2) / 20
    elif dataset.sources:  # a log may have a column for each of many models
        size = max(len(dataset.sources[0].columns) / 10, 1)
    return size / rows_in(memory)


def _rows_by_training(dataset: Dataset) -> dict[Training | None, int]:
    return {key: sum(one.weight for one in own) for key, own in grouped(dataset.fragments, training_of).items()}


def _bytes_per_user(plan: EvaluationPlan) -> int:
    if not plan.metrics:  # the events are only split
        return 64
    terms = {metric.name: len(metric.terms) + 1 if metric.kind == "pooled" else 1 for metric in plan.metrics}
    # Half as much again is spare, and summarising one metric takes a few more arrays of its size.
    differences = max(
        len(spec.pairs) * (("wilcoxon" in spec.tests) + 2 * ("mann_whitney" in spec.tests))
        for spec in plan.specs.values()
    )
    trainings = max(len(plan.models), *(len(family.trainings) for family in plan.families))
    return 12 * (trainings * (sum(terms.values()) + 4) + differences) + 64


def _count_shards(plan: EvaluationPlan, datasets: dict[str, Dataset], users: float, memory: int, workers: int) -> int:
    rows = {input: one.rows for input, one in datasets.items() if DECLARED[input].is_sharded}
    loads = {input: rows[input] * _load_of_row(input, datasets[input], memory) for input in rows}
    load = sum(one / (1 if DECLARED[input].is_split else plan.fold_count) for input, one in loads.items())
    needed = load + users * _bytes_per_user(plan) / memory
    if needed <= 1 and sum(rows.values()) < _WORTH_SHARING:
        return 1
    step = workers // math.gcd(workers, plan.fold_count)  # a whole number of rounds for the workers
    return min(math.ceil(needed / step) * step, math.ceil(needed) + sum(rows.values()) // 100_000 + 1)


def fragments_to_sample(
    plan: EvaluationPlan, datasets: dict[str, Dataset], memory: int, workers: int
) -> list[Fragment]:
    """Those whose users the plan needs a sample of; none if one shard will do."""
    evaluated = next(one for input, one in datasets.items() if DECLARED[input].has_evaluated_users)
    if _count_shards(plan, datasets, evaluated.rows, memory, workers) == 1:
        return []
    # Where the models have like fragments, one model's will do.
    seen, chosen = Counter[object](), {}
    for fragment in evaluated.fragments:
        likeness = fragment.rows, fragment.ranges.get("user_id", fragment)
        seen[key := (training_of(fragment), likeness)] += 1
        chosen[likeness, seen[key]] = fragment
    return list(chosen.values())


def choose_partition(
    plan: EvaluationPlan, datasets: dict[str, Dataset], sample: UserSample | None, memory: int, workers: int
) -> tuple[Partition, list[Fragment], list[Fragment]]:
    """The partition, the fragments that shards read themselves, and those that must be shuffled."""
    datasets = {input: one for input, one in datasets.items() if DECLARED[input].is_sharded and one.fragments}
    shards = _count_shards(plan, datasets, sample.estimate, memory, workers) if sample else 1
    fragments = [fragment for one in datasets.values() for fragment in one.fragments]
    if sample is None or shards == 1:
        return Partition(1, pl.Series(dtype=plan.user_type)), fragments, []

    table = pl.concat(_sizes(input, one, plan.user_type, memory) for input, one in datasets.items())
    per_sampled_user = sample.estimate / max(len(sample.users), 1) * _bytes_per_user(plan) / memory
    cuts = choose_cuts(table, sample.users, per_sampled_user, shards)
    partition = Partition(len(cuts) + 1, cuts)
    reads = partition.shard_of(table["high"]) - partition.shard_of(table["low"])
    is_direct = table["low"].is_not_null() & (reads < table["most_reads"])
    if table["rows"].filter(is_direct).sum() < table["rows"].sum() / 2:
        return Partition(shards, None), [], fragments
    return partition, list(itertools.compress(fragments, is_direct)), list(itertools.compress(fragments, ~is_direct))


def _sizes(input: str, dataset: Dataset, user_type: pl.DataType, memory: int) -> pl.DataFrame:
    """For each fragment: its range of users, its size, and how many shards may read it before a shuffle pays."""
    rows = pl.Series([fragment.weight for fragment in dataset.fragments])
    is_sorted = stored_users(max(dataset.fragments, key=lambda fragment: fragment.weight), user_type).is_sorted()
    most_reads = (rows / _SHORT_READ).clip(_MOST_READS) if is_sorted else 2.0  # else each shard decodes all of it
    load = rows * _load_of_row(input, dataset, memory)
    return user_ranges(dataset.fragments, user_type).with_columns(rows=rows, load=load, most_reads=most_reads)


def make_plan(
    plan: EvaluationPlan,
    datasets: dict[str, Dataset],
    partition: Partition,
    read: list[Fragment],
    shuffled: list[Fragment],
    memory: int,
) -> ShardPlan:
    direct: list[list[Fragment]] = [[] for _ in range(partition.shards)]
    for fragment, shards in zip(read, partition.shards_reached(read), strict=True):
        for shard in shards:
            direct[shard].append(fragment)
    streams = grouped(shuffled, Stream.of).values()
    tasks = [part for stream in streams for part in batches(stream, lambda one: one.weight, rows_in(memory))]
    return ShardPlan(partition, direct, tasks, _model_batches(plan, datasets, partition.shards, memory))


def _model_batches(plan: EvaluationPlan, datasets: dict[str, Dataset], shards: int, memory: int) -> list[range]:
    """A batch's models all have ranks or all have scores. A reference is a batch of its own."""
    rows, inputs = Counter[int | None](), [input for input in datasets if DECLARED[input].is_read_by_model]
    for input in inputs:
        for training, count in _rows_by_training(datasets[input]).items():
            rows[None if training is None else plan.inputs[input].number(training)] += count
    models = plan.inputs["recommendations"].models if "recommendations" in plan.inputs else ()

    def kind(training: int) -> object:
        return plan.references.get(models[training]), [training in plan.inputs[input].scored for input in inputs]

    # Where files mix the models, each batch would decode them all again.
    most = math.inf if rows[None] > rows.total() / 2 else min(_BATCH, rows_in(memory)) * shards
    return [
        range(batch[0], batch[-1] + 1)
        for _, alike in itertools.groupby(range(len(models)), kind)
        for batch in batches(alike, lambda model: rows[model], most)
    ]
