"""Exact ranks in bounded memory: shards store their value counts, and workers rank one range of values each.

The values that are ranked together form a rank set. All rank sets of a job are numbered, so that its entries have one
order, by rank set and then by value, which can be cut anywhere.
"""

import bisect
import contextlib
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np
import polars as pl
import pyarrow as pa

from evaljob import storage
from evaljob.analysis.measurements import RankSet, RankSums, Splitters, SummaryKey
from evaljob.execution import chunks
from evaljob.kernels.arrays import Array, equal_ranges
from evaljob.plan.evaluation import EvaluationPlan
from evaljob.stats.ranks import Counts
from evaljob.stats.summary import KINDS, rank

Bound = tuple[int, float]  # a rank set, and a value

_BOUND = pl.Schema({"set": pl.Int64, "value": pl.Float64})
_CHUNK = 1 << 17  # entries


def _shape(plan: EvaluationPlan) -> tuple[int, ...]:
    sets_of_summary = KINDS * max(len(spec.pairs) + spec.models + sum(spec.seeds) for spec in plan.specs.values())
    return plan.fold_count, len(plan.segments), len(plan.metrics), sets_of_summary


class Writer:
    """Writes a shard's value counts as they come, small ones together, so that it never holds them all."""

    def __init__(self, plan: EvaluationPlan, append: Callable[[pl.DataFrame], None], task: int, tasks: int) -> None:
        self._shape, self._append = _shape(plan), append
        self._pending: dict[int, Counts] = {}
        self._size = 0
        self._stride = max(256, 16 * tasks)
        self._first = int(task * 0.618034 % 1 * self._stride)  # staggered, so that small shards sample evenly
        self.splitters = Splitters([], 0)
        self.extents: list[tuple[int, float, int, float]] = []  # of each chunk: its lowest and highest bound

    def add(self, key: SummaryKey, to_rank: dict[int, Counts]) -> None:
        for rank_set, counts in to_rank.items():
            self._pending[int(np.ravel_multi_index((*key, rank_set), self._shape))] = counts
            self._size += len(counts.value)
            if self._size >= _CHUNK:
                self.flush()

    def flush(self) -> None:
        if not self._pending:
            return
        numbers, parts = zip(*sorted(self._pending.items()), strict=True)
        sets = np.repeat(_narrow(np.array(numbers)), [len(part.value) for part in parts])
        group, value, times = Counts.concat(parts)
        frame = pl.DataFrame({"set": sets, "group": _narrow(group), "value": value, "times": _narrow(times)})
        for chunk in frame.iter_slices(_CHUNK):
            self._append(chunk)
            self.extents.append((chunk["set"][0], chunk["value"][0], chunk["set"][-1], chunk["value"][-1]))
        picked = np.arange((self._first - self.splitters.entries) % self._stride, len(sets), self._stride)
        self.splitters.bounds.append(pl.DataFrame([sets[picked], value[picked]], _BOUND, orient="col"))
        self.splitters.entries += len(sets)
        self._pending, self._size = {}, 0


def _narrow(numbers: Array) -> Array:
    return numbers.astype(np.min_scalar_type(numbers.max()))


@contextlib.contextmanager
def writing(plan: EvaluationPlan, path: str, task: int, tasks: int) -> Iterator[Writer]:
    """The file holds chunks of entries, each in ascending order, and last a table of their extents."""
    with chunks.writing(path) as append:
        yield (writer := Writer(plan, append, task, tasks))
        writer.flush()
        append(pl.DataFrame(writer.extents, orient="row"))


def ranges(splitters: Splitters, most_entries: int, workers: int) -> list[tuple[Bound, Bound]]:
    """Of about equal size, and one for each worker if they are large enough to be worth it."""
    if not splitters.entries:
        return []
    count = -(-splitters.entries // min(most_entries, max(splitters.entries // workers + 1, 100_000)))
    bounds = pl.concat(splitters.bounds).sort("set", "value")
    inner = dict.fromkeys(bounds.row(at * bounds.height // count) for at in range(1, count) if bounds.height)
    return list(itertools.pairwise([(0, -np.inf), *inner, (2**63 - 1, np.inf)]))


def _entries_between(file: pa.NativeFile, low: Bound, high: Bound) -> list[tuple[int, Counts]]:
    """By rank set, those from `low` up to but without `high`."""
    extents = chunks.read(file, 1, 1)[0].rows()
    wanted = [at for at, extent in enumerate(extents) if extent[2:] >= low and extent[:2] < high]
    found = []
    for chunk in (chunk for at in wanted for chunk in chunks.read(file, len(extents) + 1 - at, 1)):
        sets, *columns = (column.to_numpy() for column in chunk)
        entries = Counts(*columns)
        first, end = (_place_of(bound, sets, entries.value) for bound in (low, high))
        starts, lengths = equal_ranges(sets[first:end])
        for start, length in zip((starts + first).tolist(), lengths.tolist(), strict=True):
            found.append((int(sets[start]), entries.take(slice(start, start + length))))
    return found


def _place_of(bound: Bound, sets: Array, value: Array) -> int:
    return bisect.bisect_left(range(len(sets)), bound, key=lambda at: (int(sets[at]), float(value[at])))


def read_range(
    plan: EvaluationPlan, paths: list[str], low: Bound, high: Bound
) -> dict[RankSet, list[tuple[int, Counts]]]:
    """The rank sets in order, each with its parts and the places of their paths."""
    parts, shape = defaultdict[int, list[tuple[int, Counts]]](list), _shape(plan)
    for at, entries in enumerate(storage.read_each(paths, lambda file: _entries_between(file, low, high))):
        for number, counts in entries:
            parts[number].append((at, counts))
    found = {}
    for number in sorted(parts):
        *key, rank_set = map(int, np.unravel_index(number, shape))
        found[RankSet(SummaryKey(*key), rank_set)] = parts[number]
    return found


def rank_range(plan: EvaluationPlan, paths: list[str], low: Bound, high: Bound) -> RankSums:
    found: RankSums = {}
    for (key, rank_set), parts in read_range(plan, paths, low, high).items():
        ordered, spec = (
            Counts.concat(counts for _, counts in parts).by_value(),
            plan.specs[plan.metrics[key.metric].name],
        )
        found.setdefault(key, {})[rank_set] = rank(rank_set, ordered, spec)
    return found
