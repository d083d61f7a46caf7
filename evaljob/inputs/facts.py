"""What must be known of a whole input before any shard runs, from the footers or else from one narrow scan."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import polars as pl

from evaljob import limits
from evaljob.inputs import grades, positions, read, scanning
from evaljob.inputs.columns import is_text
from evaljob.inputs.pieces import Piece
from evaljob.inputs.sources import SEGMENT, VALUE, Training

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
    elif column == "training":
        fix = f'Seeds count too. If `seed` marks no repeated training, set columns = {{ seed = "" }} in [{table}].'
        limits.enforce("models", count, fix)
    elif column in _TOO_MANY:
        limits.enforce(_TOO_MANY[column], count, f"Check which column of [{table}] is the {column}.")


@dataclass(frozen=True)
class Doubts:
    """What the footers leave open, and so is looked for in the rows."""

    mixed_ids: frozenset[str]  # the id columns that are text in one input and numbers in another
    first_rank: frozenset[str]  # the inputs whose ranks may start at 0
    padding: bool


def gather(pieces: list[Piece], doubts: Doubts) -> Facts:
    facts = Facts()
    for piece in pieces:
        found = (
            *_labels(piece),
            *_trainings(piece),
            *(positions.first_ranks(piece) if piece.source.table in doubts.first_rank else ()),
            *(positions.padding(piece) if doubts.padding else ()),
            *grades.spare_numbers(piece),
            *_extremes(piece),
            *_id_forms(piece, doubts.mixed_ids),
        )
        sets = defaultdict[Key, frozenset[object]](frozenset)
        for column, values in found:
            sets[piece.source.table, column] |= {*values}
        if piece.source.types.get("items") != pl.Null:  # lists that are all empty have neither
            order = "scored" if "score" in piece.source.columns else "ranked"
            sets[piece.source.table, order] = sets[piece.source.table, "training"]
        facts += Facts(sets)
    return facts


Found = Iterator[tuple[str, list[object]]]


def _labels(piece: Piece) -> Found:
    source, constants = piece.source, piece.labels
    for column in ("fold", *(name for name in source.columns if name.startswith(SEGMENT))):
        is_certain = column in source.labels or source.filter is None
        if column in constants and is_certain:
            if not (source.filter and column in source.filtered_labels and _is_empty(piece)):
                yield column, [constants[column]]
        elif column in source.columns:
            values = scanning.collect(piece, scanning.scan(piece, [column]).unique()).to_series()
            _enforce_limit(source.table, column, len(values) - 1)
            yield column, read.as_label(values).drop_nulls().to_list()


def _trainings(piece: Piece) -> Found:
    """Which seeds each model has, and in which folds."""
    source = piece.source
    names = ["model", "seed", "fold"] if source.has("seed") else ["model"]
    stored = [name for name in names if name in source.columns and (source.filter or name not in piece.labels)]
    if stored:
        rows = scanning.collect(piece, scanning.scan(piece, stored).unique())
        _enforce_limit(source.table, "model", rows["model"].n_unique() - 1 if "model" in stored else 0)
    elif source.filter and source.filtered_labels & {*names} and _is_empty(piece):
        return
    else:
        rows = pl.DataFrame({"one row": [0]})
    found = read.labelled(piece, rows, ["model", "seed", "fold"]).rows()
    # Wide scores name no model here. Elsewhere a null model is refused with its row.
    trainings = [(Training(model or "", seed), fold) for model, seed, fold in found if model or not source.has("model")]
    yield "training", [training for training, _ in trainings]
    yield "seeds of folds", [(training, fold) for training, fold in trainings if training.seed and fold]


def _is_empty(piece: Piece) -> bool:
    return scanning.collect(piece, scanning.scan(piece, list(piece.source.columns)[:1]).head(1)).is_empty()


def _extremes(piece: Piece) -> Found:
    """The lowest and highest value of each score."""
    for column, dtype in piece.source.types.items():
        if column.startswith(VALUE):
            ends: Any = piece.ranges.get(column) if dtype.is_numeric() and piece.source.filter is None else None
            if ends is None or not all(map(math.isfinite, ends)):
                frame = scanning.collect(piece, scanning.scan(piece, [column]))
                numbers = read.checker(piece, piece.is_whole_file).numbers(frame, column, nan=True).fill_nan(None)
                ends = numbers.min() or 0, numbers.max() or 0
            yield f"extremes of {column}", [float(end) for end in ends]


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
