"""Cutting the users into shards that fit in memory: by ranges where the files allow it, else by hash."""

import itertools
import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from evaljob.execution.tasks import batches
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


@dataclass(frozen=True)
class ShardPlan:
    partition: Partition
    direct: list[list[Fragment]]  # for each shard, the fragments that it reads itself
    splits: list[list[Fragment]]  # for each task of the shuffle, the fragments that it splits by shard
    batches: list[range]  # of models whose lists are scored together


class Stream(NamedTuple):
    """Fragments of one stream have the same columns, and are read together."""

    input: str
    training: Training | None  # None if its rows may be of several
    has_scores: bool

    @classmethod
    def of(cls, fragment: Fragment) -> Self:
        return cls(fragment.source.input, training_of(fragment), "score" in fragment.source.columns)


def _sharded(datasets: dict[str, Dataset]) -> dict[str, Dataset]:
    return {input: one for input, one in datasets.items() if DECLARED[input].is_sharded}


def _shares(datasets: dict[str, Dataset]) -> dict[str, float]:
    """For each input, the share of its rows that a shard holds at once."""
    shares = dict.fromkeys(datasets, 1.0)
    for input in (input for input in datasets if DECLARED[input].is_read_by_model):
        rows = Counter[Training | None]()
        for fragment in datasets[input].fragments:
            rows[training_of(fragment)] += fragment.weight
        mixed = rows.pop(None, 0)
        shares[input] = (mixed + max(rows.values(), default=0)) / max(datasets[input].rows, 1)
    return shares


def _bytes_per_user(plan: EvaluationPlan) -> int:
    terms = {metric.name: len(metric.terms) + 1 if metric.kind == "pooled" else 1 for metric in plan.metrics}
    # Half as much again is spare, and summarising one metric takes a few more arrays of its size.
    differences = max(
        len(recipe.pairs) * (("wilcoxon" in recipe.tests) + 2 * ("mann_whitney" in recipe.tests))
        for recipe in plan.specs.values()
    )
    trainings = max(len(plan.models), *(len(family.trainings) for family in plan.families))
    return 12 * (trainings * (sum(terms.values()) + 4) + differences) + 64


def _anchor(datasets: dict[str, Dataset]) -> Dataset:
    """The input whose users are evaluated."""
    return next(one for input, one in datasets.items() if DECLARED[input].has_evaluated_users)


def _count_shards(plan: EvaluationPlan, datasets: dict[str, Dataset], users: float, memory: int, workers: int) -> int:
    datasets, folds = _sharded(datasets), plan.fold_count
    shares = _shares(datasets)
    held = sum(one.rows * shares[input] * _width(one) for input, one in datasets.items()) / folds
    needed = held / rows_in(memory) + users * _bytes_per_user(plan) / memory
    if needed <= 1 and sum(one.rows for one in datasets.values()) < _WORTH_SHARING:
        return 1
    step = workers // math.gcd(workers, folds)  # a whole number of rounds for the workers
    return min(
        math.ceil(needed / step) * step, math.ceil(needed) + sum(one.rows for one in datasets.values()) // 100_000 + 1
    )


def _width(dataset: Dataset) -> float:
    """The weight of a row. Little is derived from a row of scores, but it may be wide."""
    source = dataset.sources[0] if dataset.sources else None
    return (len(source.columns) + 2) / 20 if source and source.kind.has_values else 1


def fragments_to_sample(
    plan: EvaluationPlan, datasets: dict[str, Dataset], memory: int, workers: int
) -> list[Fragment]:
    """Those whose users the plan needs a sample of; none if one shard will do."""
    anchor = _anchor(datasets)
    if _count_shards(plan, datasets, anchor.rows, memory, workers) == 1:
        return []
    # Where the models have like fragments, one model's will do.
    seen, chosen = Counter[object](), {}
    for fragment in anchor.fragments:
        likeness = fragment.rows, fragment.ranges.get("user_id", fragment)
        seen[key := (training_of(fragment), likeness)] += 1
        chosen[likeness, seen[key]] = fragment
    return list(chosen.values())


def choose_partition(
    plan: EvaluationPlan, datasets: dict[str, Dataset], sample: UserSample | None, memory: int, workers: int
) -> tuple[Partition, list[Fragment], list[Fragment]]:
    """The partition, the fragments that shards read themselves, and those that must be shuffled."""
    datasets, user_type = _sharded(datasets), plan.user_type
    shards = _count_shards(plan, datasets, sample.estimate, memory, workers) if sample else 1
    fragments = [fragment for one in datasets.values() for fragment in one.fragments]
    if sample is None or shards == 1:
        return Partition(1, pl.Series(dtype=user_type)), fragments, []

    low, high = user_ranges(fragments, user_type)
    weight = np.array([fragment.weight for fragment in fragments], np.float64)
    per_row = {input: share * _width(datasets[input]) / rows_in(memory) for input, share in _shares(datasets).items()}
    held = weight * np.array([per_row[fragment.source.input] for fragment in fragments])
    per_sampled_user = sample.estimate / max(len(sample.users), 1) * _bytes_per_user(plan) / memory
    cuts = choose_cuts(low, high, held, sample.users, per_sampled_user, shards)
    partition = Partition(len(cuts) + 1, cuts)

    is_sorted = {
        input: stored_users(max(one.fragments, key=lambda fragment: fragment.weight), user_type).is_sorted()
        for input, one in datasets.items()
        if one.fragments
    }
    # A fragment in no order costs a full read for each shard that it reaches.
    most_reads = np.where(
        [is_sorted[fragment.source.input] for fragment in fragments], np.maximum(weight / _SHORT_READ, _MOST_READS), 2
    )
    is_direct = low.is_not_null().to_numpy() & (partition.shard_of(high) - partition.shard_of(low) < most_reads)
    if weight[is_direct].sum() < weight.sum() / 2:
        return Partition(shards, None), [], fragments
    return partition, list(itertools.compress(fragments, is_direct)), list(itertools.compress(fragments, ~is_direct))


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
    streams = defaultdict[Stream, list[Fragment]](list)
    for fragment in shuffled:
        streams[Stream.of(fragment)].append(fragment)
    splits = [
        part
        for stream in streams.values()
        for part in batches(stream, lambda fragment: fragment.weight, rows_in(memory))
    ]
    return ShardPlan(partition, direct, splits, _model_batches(plan, datasets, partition.shards, memory))


def _model_batches(plan: EvaluationPlan, datasets: dict[str, Dataset], shards: int, memory: int) -> list[range]:
    """A batch's models all have ranks or all have scores."""
    rows, inputs = Counter[int | None](), [input for input in datasets if DECLARED[input].is_read_by_model]
    if not inputs:
        return []
    for fragment in (fragment for input in inputs for fragment in datasets[input].fragments):
        training = training_of(fragment)
        rows[None if training is None else plan.inputs[fragment.source.input].number(training)] += fragment.weight
    scored = [plan.inputs[input].scored for input in inputs]
    models = plan.inputs[inputs[0]].models
    # Where files mix the models, each batch would decode them all again.
    most = math.inf if rows[None] > rows.total() / 2 else min(_BATCH, rows_in(memory)) * shards
    return [
        range(batch[0], batch[-1] + 1)
        for _, alike in itertools.groupby(range(len(models)), lambda model: [model in own for own in scored])
        for batch in batches(list(alike), lambda model: rows[model], most)
    ]
