"""Exact ranks in bounded memory: shards store their value counts, and workers rank one range of values each."""

import itertools
from dataclasses import dataclass

import numpy as np
import polars as pl

from evaljob import arrays, storage
from evaljob.arrays import Array
from evaljob.scoring.study import Cell, RankSums, Study
from evaljob.stats.ranks import Counts
from evaljob.stats.summary import FIRST_PAIR, rank

Bound = tuple[int, float]  # a tally's number, and a value


def _shape(study: Study) -> tuple[int, ...]:
    kinds = FIRST_PAIR + max(len(recipe.pairs) for recipe in study.recipes.values())
    return max(len(study.folds), 1), len(study.segments), len(study.metrics), kinds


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


def store(study: Study, tallies: dict[tuple[Cell, int], Counts], path: str, task: int, tasks: int) -> Fences:
    shape = _shape(study)
    numbered = {int(np.ravel_multi_index((*cell, kind), shape)): counts for (cell, kind), counts in tallies.items()}
    parts = [numbered[number] for number in sorted(numbered)]
    tally = np.repeat(np.array(sorted(numbered), np.int32), [len(part.value) for part in parts])
    group, value, times = (
        np.concatenate([np.empty(0, kind), *(part[at] for part in parts)], dtype=kind, casting="unsafe")
        for at, kind in enumerate((np.int16, np.float64, np.int32))
    )
    with storage.create(path) as file:
        frame = pl.DataFrame({"tally": tally, "value": value, "group": group, "times": times})
        frame.write_parquet(file, compression="uncompressed", row_group_size=1 << 17)
    # Staggered starts make the fences of many small shards an even sample.
    stride = max(256, 16 * tasks)
    fences = slice(int(task * 0.618034 % 1 * stride), None, stride)
    return Fences(tally[fences].copy(), value[fences].copy(), len(value))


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
