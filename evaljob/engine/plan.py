"""Cutting the users into shards that fit in memory: by ranges where the files allow it, else by hash."""

import itertools
import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from evaljob.engine.partition import Partition, UserSample, choose_cuts, stored_users, user_ranges
from evaljob.engine.tasks import batches
from evaljob.inputs.listing import Contents
from evaljob.inputs.pieces import Piece
from evaljob.inputs.read import training_of
from evaljob.inputs.sources import Training
from evaljob.scoring.study import Study

_BYTES_PER_ROW = 200  # a row with all that is derived from it while its batch is scored
_WORTH_SHARING = 500_000  # rows below which a second shard costs more than it saves
# A piece in user order is read by several shards, as each decodes little but its own rows of it:
_MOST_READS, _SHORT_READ = 8, 1 << 15  # by so many, or as many as each get that many rows
_BATCH = 1 << 20  # rows scored at a time, if models can be read apart: about what the cache holds
_BY_MODEL = ("recommendations", "previous")  # inputs that a shard reads a few models at a time


def rows_in(memory: int) -> int:
    return max(memory // _BYTES_PER_ROW, 16)


@dataclass(frozen=True)
class Sharding:
    """What every shard task needs of the plan."""

    study: Study
    partition: Partition
    batches: list[range]  # of models whose lists are scored together


@dataclass(frozen=True)
class Plan:
    partition: Partition
    direct: list[list[Piece]]  # for each shard, the pieces that it reads itself
    splits: list[list[Piece]]  # for each task of the shuffle, the pieces that it splits by shard
    batches: list[range]  # of models whose lists are scored together


class Stream(NamedTuple):
    """Pieces of one stream have the same columns, and are read together."""

    table: str
    training: Training | None  # None if its rows may be of several
    has_scores: bool

    @classmethod
    def of(cls, piece: Piece) -> Self:
        return cls(piece.source.table, training_of(piece), "score" in piece.source.columns)


def _sharded(contents: dict[str, Contents]) -> dict[str, Contents]:
    return {table: one for table, one in contents.items() if table != "items"}


def _shares(contents: dict[str, Contents]) -> dict[str, float]:
    """For each input, the share of its rows that a shard holds at once."""
    shares = dict.fromkeys(contents, 1.0)
    for table in set(_BY_MODEL) & set(contents):
        rows = Counter[Training | None]()
        for piece in contents[table].pieces:
            rows[training_of(piece)] += piece.weight
        mixed = rows.pop(None, 0)
        shares[table] = (mixed + max(rows.values(), default=0)) / max(contents[table].rows, 1)
    return shares


def _bytes_per_user(study: Study) -> int:
    terms = {metric.name: len(metric.terms) + 1 if metric.kind == "pooled" else 1 for metric in study.metrics}
    # Half as much again is spare, and summarising one metric takes a few more arrays of its size.
    differences = max(
        len(recipe.pairs) * (("wilcoxon" in recipe.tests) + 2 * ("mann_whitney" in recipe.tests))
        for recipe in study.recipes.values()
    )
    trainings = max(len(study.models), *(len(family.trainings) for family in study.families))
    return 12 * (trainings * (sum(terms.values()) + 4) + differences) + 64


def _anchor(contents: dict[str, Contents]) -> Contents:
    """The input whose users are evaluated."""
    return next(contents[table] for table in ("truth", "log", "predictions", "scores") if table in contents)


def _count_shards(study: Study, contents: dict[str, Contents], users: float, memory: int, workers: int) -> int:
    contents, folds = _sharded(contents), study.fold_count
    shares = _shares(contents)
    held = sum(one.rows * shares[table] * _width(one) for table, one in contents.items()) / folds
    needed = held / rows_in(memory) + users * _bytes_per_user(study) / memory
    if needed <= 1 and sum(one.rows for one in contents.values()) < _WORTH_SHARING:
        return 1
    step = workers // math.gcd(workers, folds)  # a whole number of rounds for the workers
    return min(
        math.ceil(needed / step) * step, math.ceil(needed) + sum(one.rows for one in contents.values()) // 100_000 + 1
    )


def _width(contents: Contents) -> float:
    """The weight of a row. Little is derived from a row of scores, but it may be wide."""
    source = contents.sources[0] if contents.sources else None
    return (len(source.columns) + 2) / 20 if source and source.table == "scores" else 1


def pieces_to_sample(study: Study, contents: dict[str, Contents], memory: int, workers: int) -> list[Piece]:
    """Those whose users the plan needs a sample of; none if one shard will do."""
    anchor = _anchor(contents)
    if _count_shards(study, contents, anchor.rows, memory, workers) == 1:
        return []
    # Where the models have like pieces, one model's will do.
    seen, chosen = Counter[object](), {}
    for piece in anchor.pieces:
        likeness = piece.rows, piece.ranges.get("user_id", piece)
        seen[key := (training_of(piece), likeness)] += 1
        chosen[likeness, seen[key]] = piece
    return list(chosen.values())


def choose_partition(
    study: Study, contents: dict[str, Contents], sample: UserSample | None, memory: int, workers: int
) -> tuple[Partition, list[Piece], list[Piece]]:
    """The partition, the pieces that shards read themselves, and those that must be shuffled."""
    contents, user_type = _sharded(contents), study.user_type
    shards = _count_shards(study, contents, sample.estimate, memory, workers) if sample else 1
    pieces = [piece for one in contents.values() for piece in one.pieces]
    if sample is None or shards == 1:
        return Partition(1, pl.Series(dtype=user_type)), pieces, []

    low, high = user_ranges(pieces, user_type)
    weight = np.array([piece.weight for piece in pieces], np.float64)
    per_row = {table: share * _width(contents[table]) / rows_in(memory) for table, share in _shares(contents).items()}
    held = weight * np.array([per_row[piece.source.table] for piece in pieces])
    per_sampled_user = sample.estimate / max(len(sample.users), 1) * _bytes_per_user(study) / memory
    cuts = choose_cuts(low, high, held, sample.users, per_sampled_user, shards)
    partition = Partition(len(cuts) + 1, cuts)

    is_sorted = {
        table: stored_users(max(one.pieces, key=lambda piece: piece.weight), user_type).is_sorted()
        for table, one in contents.items()
        if one.pieces
    }
    # A piece in no order costs a full read for each shard that it reaches.
    most_reads = np.where(
        [is_sorted[piece.source.table] for piece in pieces], np.maximum(weight / _SHORT_READ, _MOST_READS), 2
    )
    is_direct = low.is_not_null().to_numpy() & (partition.shard_of(high) - partition.shard_of(low) < most_reads)
    if weight[is_direct].sum() < weight.sum() / 2:
        return Partition(shards, None), [], pieces
    return partition, list(itertools.compress(pieces, is_direct)), list(itertools.compress(pieces, ~is_direct))


def make_plan(
    study: Study,
    contents: dict[str, Contents],
    partition: Partition,
    read: list[Piece],
    shuffled: list[Piece],
    memory: int,
) -> Plan:
    direct: list[list[Piece]] = [[] for _ in range(partition.shards)]
    for piece, shards in zip(read, partition.shards_reached(read), strict=True):
        for shard in shards:
            direct[shard].append(piece)
    streams = defaultdict[Stream, list[Piece]](list)
    for piece in shuffled:
        streams[Stream.of(piece)].append(piece)
    splits = [
        part for stream in streams.values() for part in batches(stream, lambda piece: piece.weight, rows_in(memory))
    ]
    return Plan(partition, direct, splits, _model_batches(study, contents, partition.shards, memory))


def _model_batches(study: Study, contents: dict[str, Contents], shards: int, memory: int) -> list[range]:
    """A batch's models all have ranks or all have scores."""
    if "recommendations" not in contents:
        return []
    rows, tables = Counter[int | None](), [table for table in _BY_MODEL if table in contents]
    for piece in (piece for table in tables for piece in contents[table].pieces):
        training = training_of(piece)
        rows[None if training is None else study.layouts[piece.source.table].number(training)] += piece.weight
    scored = [study.layouts[table].scored for table in tables]
    models = study.layouts["recommendations"].models
    # Where files mix the models, each batch would decode them all again.
    most = math.inf if rows[None] > rows.total() / 2 else min(_BATCH, rows_in(memory)) * shards
    return [
        range(batch[0], batch[-1] + 1)
        for _, alike in itertools.groupby(range(len(models)), lambda model: [model in own for own in scored])
        for batch in batches(list(alike), lambda model: rows[model], most)
    ]
