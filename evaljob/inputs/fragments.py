"""A fragment: consecutive rows of one source, few enough to hold in memory."""

import functools
import itertools
from dataclasses import dataclass, field, replace
from typing import Any, Self

import polars as pl

from evaljob.inputs.sources import LABELS, Source


@dataclass(frozen=True, eq=False)
class Fragment:
    source: Source
    offset: int
    rows: int
    weight: int  # counts the items of a list column as rows
    # By our name, for columns without nulls: bounds, which no value need reach. See footers.py.
    ranges: dict[str, tuple[Any, Any]] = field(default_factory=dict)
    first_row: int = 0  # in the whole input
    file_rows: int = 0
    may_be_padded: bool = True  # unless the footer rules out an item −1

    @property
    def is_whole_file(self) -> bool:
        return self.rows == self.file_rows

    @functools.cached_property
    def labels(self) -> dict[str, str]:
        """Those that all its rows share."""
        bounds = ((name, *self.ranges[name]) for name in LABELS if name in self.ranges)
        constant = {name: str(low) for name, low, high in bounds if low == high and type(low) in (str, int)}
        return constant | self.source.labels

    def scan(self) -> pl.LazyFrame:
        """Polars decodes only these rows of the file."""
        return self.source.scan().slice(self.offset, self.rows)

    def with_source(self, source: Source) -> Self:
        """The same rows under another choice of columns. Bounds stay only for those that are the same."""
        ranges = {
            name: ends for name, ends in self.ranges.items() if source.columns.get(name) == self.source.columns[name]
        }
        return replace(self, source=source, ranges=ranges)

    def part(self, start: int, stop: int) -> Self:
        rows, weight = stop - start, self.weight * (stop - start) // self.rows
        return replace(self, offset=self.offset + start, rows=rows, weight=weight, first_row=self.first_row + start)

    def cut(self, most_rows: int) -> list[Self]:
        parts = min(-(-self.weight // most_rows), self.rows)
        return [self.part(*ends) for ends in itertools.pairwise(self.rows * at // parts for at in range(parts + 1))]


def joined(fragments: list[Fragment]) -> Fragment:
    """Neighbouring parts of one file, or whole files with the same columns, as one."""
    first, ranges = fragments[0], {}
    for name in set(first.ranges).intersection(*(one.ranges for one in fragments)):
        lows, highs = zip(*(one.ranges[name] for one in fragments), strict=True)
        ranges[name] = min(lows), max(highs)
    if first.source is not fragments[-1].source:
        first = replace(first, source=replace(first.source, data=[str(one.source.data) for one in fragments]))
    rows, weight = sum(one.rows for one in fragments), sum(one.weight for one in fragments)
    may_be_padded = any(one.may_be_padded for one in fragments)
    return replace(first, rows=rows, weight=weight, ranges=ranges, may_be_padded=may_be_padded)
