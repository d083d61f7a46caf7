"""Exact ranks in bounded memory: shards store their value counts, and workers rank one range of values each."""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from evaljob import arrays, storage
from evaljob.arrays import Array
from evaljob.scoring.study import Cell, RankSums, Study
from evaljob.stats.ranks import Counts
from evaljob.stats.summary import FIRST_PAIR, rank

Bound = tuple[int, float]  # a tally's number, and a value

_SCHEMA = pl.Schema({"tally": pl.Int32(), "group": pl.Int16(), "value": pl.Float64(), "times": pl.Int32()})
_ROW_GROUP = 1 << 17


def _shape(study: Study) -> tuple[int, ...]:
    kinds = FIRST_PAIR + max(len(recipe.pairs) for recipe in study.recipes.values())
    return study.fold_count, len(study.segments), len(study.metrics), kinds


@dataclass(frozen=True)
class Fences:
    """Every so-manyth entry of the stored tallies, to cut them into ranges of about equal size."""

    tally: Array
    value: Array
    entries: int

    def __add__(self, other: "Fences") -> "Fences":
        return Fences(
            np.append(self.tally, other.tally), np.append(self.value, other.value), self.entries + other.entries
        )

    def ranges(self, most_entries: int, workers: int) -> list[tuple[Bound, Bound]]:
        count = -(-self.entries // max(min(most_entries, self.entries // workers + 1), min(most_entries, 100_000)))
        rows = np.lexsort((self.value, self.tally))
        picked = rows[np.arange(1, count) * len(rows) // count] if len(rows) else rows
        inner = dict.fromkeys(zip(self.tally[picked].tolist(), self.value[picked].tolist(), strict=True))
        return list(itertools.pairwise([(0, -np.inf), *inner, (2**31 - 1, np.inf)])) if self.entries else []


class TallyWriter:
    """Writes a shard's tallies as they come, small ones together, so that it never holds them all."""

    def __init__(self, study: Study, writer: pq.ParquetWriter, task: int, tasks: int) -> None:
        self._shape, self._writer = _shape(study), writer
        self._pending: list[tuple[int, Counts]] = []
        self._size = 0
        self._stride = max(256, 16 * tasks)
        self._first = int(task * 0.618034 % 1 * self._stride)  # staggered, so that small shards sample evenly
        self.fences = Fences(np.empty(0, np.int32), np.empty(0), 0)

    def add(self, cell: Cell, tallies: dict[int, Counts]) -> None:
        for kind, counts in tallies.items():
            self._pending.append((int(np.ravel_multi_index((*cell, kind), self._shape)), counts))
            self._size += len(counts.value)
            if self._size >= _ROW_GROUP:
                self.flush()

    def flush(self) -> None:
        if not self._pending:
            return
        numbers, parts = zip(*self._pending, strict=True)
        tally = np.repeat(np.array(numbers, np.int32), [len(part.value) for part in parts])
        columns = dict(zip(Counts._fields, map(np.concatenate, zip(*parts, strict=True)), strict=True))
        self._writer.write_table(pl.DataFrame({"tally": tally, **columns}, _SCHEMA).to_arrow(), _ROW_GROUP)
        picked = slice((self._first - self.fences.entries) % self._stride, None, self._stride)
        self.fences += Fences(tally[picked], columns["value"][picked], len(tally))
        self._pending, self._size = [], 0


@contextlib.contextmanager
def writing(study: Study, path: str, task: int, tasks: int) -> Iterator[TallyWriter]:
    packed = dict.fromkeys(("tally", "group", "times"), "DELTA_BINARY_PACKED")  # which halves the file, almost for free
    options = {"use_dictionary": False, "column_encoding": packed, "compression": "none"}
    with (
        storage.create(path) as file,
        pq.ParquetWriter(file, _SCHEMA.to_arrow(), write_statistics=["tally", "value"], **options) as parquet,
    ):
        yield (writer := TallyWriter(study, parquet, task, tasks))
        writer.flush()


def rank_range(study: Study, paths: list[str], low: Bound, high: Bound) -> RankSums:
    tally, value = pl.col("tally"), pl.col("value")
    inside = (
        tally.is_between(low[0], high[0])
        & ((tally > low[0]) | (value >= low[1]))
        & ((tally < high[0]) | (value < high[1]))
    )
    frame = pl.scan_parquet(paths, glob=False, hive_partitioning=False).filter(inside).collect()
    numbers = frame["tally"].to_numpy()
    counts = Counts(frame["group"].to_numpy(), frame["value"].to_numpy(), frame["times"].to_numpy())
    starts, lengths = arrays.runs(numbers)
    found: RankSums = {}
    for number, runs in itertools.groupby(np.argsort(numbers[starts], kind="stable"), lambda run: numbers[starts[run]]):
        fold, segment, metric, kind = map(int, np.unravel_index(number, _shape(study)))
        own = list(runs)
        ordered = counts.take(arrays.spans(starts[own], lengths[own])).by_value(two_runs=len(own) <= 2)
        found.setdefault((fold, segment, metric), {}).update(
            rank(kind, ordered, study.recipes[study.metrics[metric].name])
        )
    return found
