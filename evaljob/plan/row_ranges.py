"""Cutting a fragment in user order where the shards meet: rows are read far faster by number than through a filter."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from evaljob.inputs import scanning
from evaljob.inputs.fragments import Fragment
from evaljob.plan.partition import Partition

_LEAST_ROWS = 1 << 16  # below this, opening the file is most of a read


class RowRange(NamedTuple):
    start: int
    stop: int
    users: scanning.Span  # its first and last


def worth_cutting(fragments: list[Fragment], partition: Partition) -> list[Fragment]:
    """Finding the stretches takes one more read, which pays from three shards on."""
    return [
        fragment
        for fragment, shards in zip(fragments, partition.shards_reached(fragments), strict=True)
        if len(shards) > 2 and fragment.weight >= _LEAST_ROWS and "user_id" in fragment.source.columns
    ]


def find(fragments: list[Fragment], cuts: pl.Series) -> list[list[RowRange]]:
    """For each fragment, the rows of each shard; nothing if it is not in order."""
    return [_find(fragment, cuts) for fragment in fragments]


def _find(fragment: Fragment, cuts: pl.Series) -> list[RowRange]:
    unfiltered = replace(fragment, source=replace(fragment.source, filter=None))
    users = scanning.rows_of(unfiltered, ["user_id"], scanning.EVERYONE, cuts.dtype).to_series().cast(cuts.dtype)
    if users.has_nulls() or not users.is_sorted():
        return []
    edges = sorted({0, *users.search_sorted(cuts, side="left"), fragment.rows})
    return [RowRange(start, stop, (users[start], users[stop - 1])) for start, stop in pairwise(edges)]


def cut(fragment: Fragment, stretches: list[RowRange]) -> list[Fragment]:
    parts = [
        replace(fragment.part(one.start, one.stop), ranges=fragment.ranges | {"user_id": one.users})
        for one in stretches
    ]
    return parts or [fragment]
