"""What must be known of a whole input before any shard runs, from the footers or else from one narrow scan."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import polars as pl

from evaljob import limits
from evaljob.inputs import read, scanning
from evaljob.inputs.columns import is_text
from evaljob.inputs.pieces import Piece
from evaljob.inputs.sources import SEGMENT, VALUE

_TOO_MANY = {"model": "models", "fold": "folds"}

Key = tuple[str, str]  # an input and a column


@dataclass(frozen=True)
class Facts:
    """Small sets of values, by input and by what they are. They merge by union."""

    sets: dict[Key, frozenset[object]] = field(default_factory=dict)

    def __add__(self, other: Self) -> Self:
        merged = {key: self[key] | other[key] for key in {**self.sets, **other.sets}}
        for (table, column), values in merged.items():
            _enforce_limit(table, column, len(values))
        return type(self)(merged)

    def __getitem__(self, key: Key) -> frozenset[object]:
        return self.sets.get(key, frozenset())


def _enforce_limit(table: str, column: str, count: int) -> None:
    if column.startswith(SEGMENT):
        limits.enforce("segments", count, f"Group the values of {column.removeprefix(SEGMENT)!r} in [users].")
    elif column in _TOO_MANY:
        limits.enforce(_TOO_MANY[column], count, f"Check which column of [{table}] is the {column}.")


def gather(pieces: list[Piece], mixed_ids: frozenset[str]) -> Facts:
    """`mixed_ids` are the id columns that are text in one input and numbers in another."""
    facts = Facts()
    for piece in pieces:
        found = (*_labels(piece), *_first_ranks(piece), *_magnitudes(piece), *_id_forms(piece, mixed_ids))
        sets = {(piece.source.table, column): frozenset(values) for column, values in found}
        if piece.source.types.get("items") != pl.Null:  # lists that are all empty have neither
            order = "scored" if "score" in piece.source.columns else "ranked"
            sets[piece.source.table, order] = sets.get((piece.source.table, "model"), frozenset())
        facts += Facts(sets)
    return facts


Found = Iterator[tuple[str, list[object]]]


def _labels(piece: Piece) -> Found:
    source, constants = piece.source, piece.labels
    for column in ("model", "fold", *(name for name in source.columns if name.startswith(SEGMENT))):
        is_certain = column in source.labels or source.filter is None
        if column in constants and is_certain:
            if not (source.filter and column in source.filtered_labels and _is_empty(piece)):
                yield column, [constants[column]]
        elif column in source.columns:
            values = scanning.collect(piece, scanning.scan(piece, [column]).unique()).to_series()
            _enforce_limit(source.table, column, len(values) - 1)
            yield column, read.as_label(values).drop_nulls().to_list()


def _is_empty(piece: Piece) -> bool:
    return scanning.collect(piece, scanning.scan(piece, list(piece.source.columns)[:1]).head(1)).is_empty()


def _first_ranks(piece: Piece) -> Found:
    if "rank" not in piece.source.columns:
        return
    model = piece.labels.get("model")
    lowest = piece.ranges.get("rank", (None,))[0] if piece.source.types["rank"].is_numeric() else None
    if lowest is not None and lowest > 0:
        return
    if lowest == 0 and model is not None and piece.source.filter is None:
        yield "ranked from zero", [model]
        return
    rank = pl.col("rank")
    rank = rank.cast(pl.String).str.strip_chars() if is_text(piece.source.types["rank"]) else rank
    rows = scanning.scan(piece, ["rank", "model"][: 1 + (model is None)])
    if piece.source.is_list("rank"):
        rows = read.exploded(piece, rows, ["rank"])
    zeros = rows.filter(rank.cast(pl.Float64, strict=False) == 0)
    found = scanning.collect(piece, zeros.unique())
    yield "ranked from zero", read.as_label(found["model"]).to_list() if model is None else [model] * found.height


def _magnitudes(piece: Piece) -> Found:
    """The power of ten of each score's largest value, and the signs of its extremes."""
    for column, dtype in piece.source.types.items():
        if column.startswith(VALUE):
            ends: Any = piece.ranges.get(column) if dtype.is_numeric() and piece.source.filter is None else None
            if ends is None or not all(map(math.isfinite, ends)):
                frame = scanning.collect(piece, scanning.scan(piece, [column]))
                numbers = read.checker(piece, piece.is_whole_file).numbers(frame, column, nan=True).fill_nan(None)
                ends = numbers.min() or 0, numbers.max() or 0
            largest = max(abs(float(end)) for end in ends)
            yield column, [math.floor(math.log10(largest))] if largest else []
            yield f"signs of {column}", [1 if end > 0 else -1 for end in ends if end]


def _id_forms(piece: Piece, mixed_ids: frozenset[str]) -> Found:
    """Examples of text ids that are no integer, and of those that only look like one, such as "007"."""
    for stored, dtype in piece.source.types.items():
        column = "item_id" if stored == "items" else stored
        if column not in mixed_ids or not is_text(dtype):
            continue
        ids = read.stored_ids(piece, stored).cast(pl.String)
        odd = ids.filter(ids.cast(pl.Int64, strict=False).cast(pl.String).ne_missing(ids)).drop_nulls().sort()
        lookalikes = odd.filter(odd.str.contains(r"^\s*[+-]?\d+(\.0*)?\s*$") & ~odd.str.contains(r"^-?[1-9]\d*$"))
        yield f"{column} is text", [True] * bool(len(odd))
        yield f"{column} lookalikes", [(piece.source.name, tuple(lookalikes.head(3)))] * bool(len(lookalikes))
