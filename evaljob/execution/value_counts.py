"""Exact ranks in bounded memory: shards store their value counts, and workers rank one range of values each."""

import bisect
import contextlib
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa

from evaljob import storage
from evaljob.execution import chunks
from evaljob.kernels import arrays
from evaljob.kernels.arrays import Array
from evaljob.plan.evaluation import Cell, EvaluationPlan, RankSums
from evaljob.stats.ranks import Counts
from evaljob.stats.summary import KINDS, rank

Bound = tuple[int, float]  # a tally's number, and a value

_CHUNK = 1 << 17  # entries


def _shape(plan: EvaluationPlan) -> tuple[int, ...]:
    kinds = KINDS * max(len(recipe.pairs) + recipe.models for recipe in plan.specs.values())
    return plan.fold_count, len(plan.segments), len(plan.metrics), kinds


@dataclass(frozen=True)
class Splitters:
    """Every so-manyth entry of the stored tallies, to cut them into ranges of about equal size."""

    tally: Array
    value: Array
    entries: int

    def __add__(self, other: "Splitters") -> "Splitters":
        return Splitters(
            np.append(self.tally, other.tally), np.append(self.value, other.value), self.entries + other.entries
        )

    def ranges(self, most_entries: int, workers: int) -> list[tuple[Bound, Bound]]:
        count = -(-self.entries // max(min(most_entries, self.entries // workers + 1), min(most_entries, 100_000)))
        rows = np.lexsort((self.value, self.tally))
        picked = rows[np.arange(1, count) * len(rows) // count] if len(rows) else rows
        inner = dict.fromkeys(zip(self.tally[picked].tolist(), self.value[picked].tolist(), strict=True))
        return list(itertools.pairwise([(0, -np.inf), *inner, (2**63 - 1, np.inf)])) if self.entries else []


class TallyWriter:
    """Writes a shard's tallies as they come, small ones together, so that it never holds them all."""

    def __init__(self, plan: EvaluationPlan, append: Callable[[pl.DataFrame], None], task: int, tasks: int) -> None:
        self._shape, self._append = _shape(plan), append
        self._pending: list[tuple[int, Counts]] = []
        self._size = 0
        self._stride = max(256, 16 * tasks)
        self._first = int(task * 0.618034 % 1 * self._stride)  # staggered, so that small shards sample evenly
        self.splitters = Splitters(np.empty(0, np.int32), np.empty(0), 0)
        self.extents: list[tuple[int, float, int, float]] = []  # of each chunk: its lowest and highest bound

    def add(self, cell: Cell, tallies: dict[int, Counts]) -> None:
        for kind, counts in tallies.items():
            self._pending.append((int(np.ravel_multi_index((*cell, kind), self._shape)), counts))
            self._size += len(counts.value)
            if self._size >= _CHUNK:
                self.flush()

    def flush(self) -> None:
        if not self._pending:
            return
        numbers, parts = zip(*sorted(self._pending, key=lambda pair: pair[0]), strict=True)
        tally = np.repeat(_narrow(np.array(numbers)), [len(part.value) for part in parts])
        group, value, times = map(np.concatenate, zip(*parts, strict=True))
        frame = pl.DataFrame({"tally": tally, "group": _narrow(group), "value": value, "times": _narrow(times)})
        for start in range(0, frame.height, _CHUNK):
            self._append(chunk := frame.slice(start, _CHUNK))
            self.extents.append((chunk["tally"][0], chunk["value"][0], chunk["tally"][-1], chunk["value"][-1]))
        picked = slice((self._first - self.splitters.entries) % self._stride, None, self._stride)
        self.splitters += Splitters(tally[picked], value[picked], len(tally))
        self._pending, self._size = [], 0


def _narrow(numbers: Array) -> Array:
    return numbers.astype(np.min_scalar_type(numbers.max()))


@contextlib.contextmanager
def writing(plan: EvaluationPlan, path: str, task: int, tasks: int) -> Iterator[TallyWriter]:
    """The file holds chunks of entries, each in ascending order, and last a table of their extents."""
    with chunks.writing(path) as append:
        yield (writer := TallyWriter(plan, append, task, tasks))
        writer.flush()
        append(pl.DataFrame(writer.extents, orient="row"))


def _entries_between(file: pa.NativeFile, low: Bound, high: Bound) -> list[tuple[int, Counts]]:
    """By tally, those from `low` up to but without `high`."""
    extents = chunks.read(file, 1, 1)[0].rows()
    wanted = [at for at, extent in enumerate(extents) if extent[2:] >= low and extent[:2] < high]
    found = []
    for chunk in (chunk for at in wanted for chunk in chunks.read(file, len(extents) + 1 - at, 1)):
        tally, *columns = (column.to_numpy() for column in chunk)
        entries = Counts(*columns)
        first, end = (_place_of(bound, tally, entries.value) for bound in (low, high))
        starts, lengths = arrays.equal_ranges(tally[first:end])
        for start, length in zip((starts + first).tolist(), lengths.tolist(), strict=True):
            found.append((int(tally[start]), entries.take(slice(start, start + length))))
    return found


def _place_of(bound: Bound, tally: Array, value: Array) -> int:
    return bisect.bisect_left(range(len(tally)), bound, key=lambda at: (int(tally[at]), float(value[at])))


def rank_range(plan: EvaluationPlan, paths: list[str], low: Bound, high: Bound) -> RankSums:
    parts = defaultdict[int, list[Counts]](list)
    for number, counts in itertools.chain(*storage.read_each(paths, lambda file: _entries_between(file, low, high))):
        parts[number].append(counts)
    found: RankSums = {}
    for number, own in sorted(parts.items()):
        fold, segment, metric, kind = map(int, np.unravel_index(number, _shape(plan)))
        ordered = Counts(*map(np.concatenate, zip(*own, strict=True))).by_value()
        recipe = plan.specs[plan.metrics[metric].name]
        found.setdefault((fold, segment, metric), {})[kind] = rank(kind, ordered, recipe)
    return found
