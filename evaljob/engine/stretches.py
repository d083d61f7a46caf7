"""Cutting a piece in user order where the shards meet: rows are read far faster by number than through a filter."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from evaljob.engine.partition import Partition
from evaljob.inputs import scanning
from evaljob.inputs.pieces import Piece

_LEAST_ROWS = 1 << 16  # below this, opening the file is most of a read


class Stretch(NamedTuple):
    start: int
    stop: int
    users: scanning.Span  # its first and last


def worth_cutting(pieces: list[Piece], partition: Partition) -> list[Piece]:
    """Finding the stretches takes one more read, which pays from three shards on."""
    return [
        piece
        for piece, shards in zip(pieces, partition.shards_reached(pieces), strict=True)
        if len(shards) > 2 and piece.weight >= _LEAST_ROWS and "user_id" in piece.source.columns
    ]


def find(pieces: list[Piece], cuts: pl.Series) -> list[list[Stretch]]:
    """For each piece, the rows of each shard; nothing if it is not in order."""
    return [_find(piece, cuts) for piece in pieces]


def _find(piece: Piece, cuts: pl.Series) -> list[Stretch]:
    unfiltered = replace(piece, source=replace(piece.source, filter=None))
    users = scanning.rows_of(unfiltered, ["user_id"], scanning.EVERYONE, cuts.dtype).to_series().cast(cuts.dtype)
    if users.has_nulls() or not users.is_sorted():
        return []
    edges = sorted({0, *users.search_sorted(cuts, side="left"), piece.rows})
    return [Stretch(start, stop, (users[start], users[stop - 1])) for start, stop in pairwise(edges)]


def cut(piece: Piece, stretches: list[Stretch]) -> list[Piece]:
    parts = [
        replace(piece.part(one.start, one.stop), ranges=piece.ranges | {"user_id": one.users}) for one in stretches
    ]
    return parts or [piece]
