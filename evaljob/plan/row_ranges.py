"""Cutting a fragment in user order where the shards meet: rows are read far faster by number than through a filter."""

from dataclasses import replace
from itertools import pairwise

import polars as pl

from evaljob.inputs import scanning
from evaljob.inputs.fragments import Fragment
from evaljob.plan.partition import Partition

_LEAST_ROWS = 1 << 16  # below this, opening the file is most of a read

RowRange = tuple[tuple[int, int], scanning.Span]  # its start and stop, and its first and last user


def worth_cutting(fragments: list[Fragment], partition: Partition) -> list[Fragment]:
    """Finding the rows of each shard takes one more read, which pays from three shards on."""
    reached = zip(fragments, partition.shards_reached(fragments), strict=True)
    return [one for one, shards in reached if len(shards) > 2 and one.weight >= _LEAST_ROWS and "user_id" in one.ranges]


def find(fragments: list[Fragment], cuts: pl.Series) -> list[list[RowRange]]:
    """For each fragment, the rows of each shard; nothing if it is not in order."""
    found = []
    for fragment in fragments:
        unfiltered = replace(fragment, source=replace(fragment.source, filter=None))
        users = scanning.rows_of(unfiltered, ["user_id"], scanning.EVERYONE, cuts.dtype).to_series().cast(cuts.dtype)
        is_sorted = users.is_sorted() and not users.has_nulls()
        edges = sorted({0, *users.search_sorted(cuts, side="left"), fragment.rows}) if is_sorted else []
        found.append([((start, stop), (users[start], users[stop - 1])) for start, stop in pairwise(edges)])
    return found


def cut(fragment: Fragment, found: list[RowRange]) -> list[Fragment]:
    parts = (replace(fragment.part(*rows), ranges=fragment.ranges | {"user_id": users}) for rows, users in found)
    return list(parts) or [fragment]
