"""What must be known of a whole input before any shard runs, from the footers or else from one narrow scan."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import polars as pl

from evaljob import limits
from evaljob.inputs import read, scanning
from evaljob.inputs.columns.names import is_text
from evaljob.inputs.fragments import Fragment
from evaljob.inputs.profile import grades, positions
from evaljob.inputs.sources import SEGMENT, VALUE, Training

_TOO_MANY = {"model": "models", "fold": "folds"}

Key = tuple[str, str]  # an input and a column


@dataclass(frozen=True)
class InputProfile:
    """Small sets of values, by input and by what they are. They merge by union."""

    sets: dict[Key, frozenset[object]] = field(default_factory=dict)

    def __add__(self, other: Self) -> Self:
        merged = {key: self[key] | other[key] for key in {**self.sets, **other.sets}}
        for (input, column), values in merged.items():
            _enforce_limit(input, column, len(values))
        return type(self)(merged)

    def __getitem__(self, key: Key) -> frozenset[object]:
        return self.sets.get(key, frozenset())


def _enforce_limit(input: str, column: str, count: int) -> None:
    if column.startswith(SEGMENT):
        limits.enforce("segments", count, f"Group the values of {column.removeprefix(SEGMENT)!r} in [users].")
    elif column == "training":
        fix = f'Seeds count too. If `seed` marks no repeated training, set columns = {{ seed = "" }} in [{input}].'
        limits.enforce("models", count, fix)
    elif column in _TOO_MANY:
        limits.enforce(_TOO_MANY[column], count, f"Check which column of [{input}] is the {column}.")


@dataclass(frozen=True)
class Doubts:
    """What the footers leave open, and so is looked for in the rows."""

    mixed_ids: frozenset[str]  # the id columns that are text in one input and numbers in another
    first_rank: frozenset[str]  # the inputs whose ranks may start at 0
    padding: bool


def gather(fragments: list[Fragment], doubts: Doubts) -> InputProfile:
    profile = InputProfile()
    for fragment in fragments:
        found = (
            *_labels(fragment),
            *_trainings(fragment),
            *(positions.first_ranks(fragment) if fragment.source.input in doubts.first_rank else ()),
            *(positions.padding(fragment) if doubts.padding else ()),
            *grades.spare_numbers(fragment),
            *_extremes(fragment),
            *_id_forms(fragment, doubts.mixed_ids),
        )
        sets = defaultdict[Key, frozenset[object]](frozenset)
        for column, values in found:
            sets[fragment.source.input, column] |= {*values}
        if fragment.source.types.get("items") != pl.Null:  # lists that are all empty have neither
            order = "scored" if "score" in fragment.source.columns else "ranked"
            sets[fragment.source.input, order] = sets[fragment.source.input, "training"]
        profile += InputProfile(sets)
    return profile


Found = Iterator[tuple[str, list[object]]]


def _labels(fragment: Fragment) -> Found:
    source, constants = fragment.source, fragment.labels
    for column in ("fold", *(name for name in source.columns if name.startswith(SEGMENT))):
        is_certain = column in source.labels or source.filter is None
        if column in constants and is_certain:
            if not (source.filter and column in source.filtered_labels and _is_empty(fragment)):
                yield column, [constants[column]]
        elif column in source.columns:
            values = scanning.collect(fragment, scanning.scan(fragment, [column]).unique()).to_series()
            _enforce_limit(source.input, column, len(values) - 1)
            yield column, read.as_label(values).drop_nulls().to_list()


def _trainings(fragment: Fragment) -> Found:
    """Which seeds each model has, and in which folds."""
    source = fragment.source
    names = ["model", "seed", "fold"] if source.has("seed") else ["model"]
    stored = [name for name in names if name in source.columns and (source.filter or name not in fragment.labels)]
    if stored:
        rows = scanning.collect(fragment, scanning.scan(fragment, stored).unique())
        _enforce_limit(source.input, "model", rows["model"].n_unique() - 1 if "model" in stored else 0)
    elif source.filter and source.filtered_labels & {*names} and _is_empty(fragment):
        return
    else:
        rows = pl.DataFrame({"one row": [0]})
    found = read.labelled(fragment, rows, ["model", "seed", "fold"]).rows()
    # Wide scores name no model here. Elsewhere a null model is refused with its row.
    trainings = [(Training(model or "", seed), fold) for model, seed, fold in found if model or not source.has("model")]
    yield "training", [training for training, _ in trainings]
    yield "seeds of folds", [(training, fold) for training, fold in trainings if training.seed and fold]


def _is_empty(fragment: Fragment) -> bool:
    return scanning.collect(fragment, scanning.scan(fragment, list(fragment.source.columns)[:1]).head(1)).is_empty()


def _extremes(fragment: Fragment) -> Found:
    """The lowest and highest value of each score."""
    for column, dtype in fragment.source.types.items():
        if column.startswith(VALUE):
            ends: Any = fragment.ranges.get(column) if dtype.is_numeric() and fragment.source.filter is None else None
            if ends is None or not all(map(math.isfinite, ends)):
                frame = scanning.collect(fragment, scanning.scan(fragment, [column]))
                numbers = read.checker(fragment, fragment.is_whole_file).numbers(frame, column, nan=True).fill_nan(None)
                ends = numbers.min() or 0, numbers.max() or 0
            yield f"extremes of {column}", [float(end) for end in ends]


def _id_forms(fragment: Fragment, mixed_ids: frozenset[str]) -> Found:
    """Examples of text ids that are no integer, and of those that only look like one, such as "007"."""
    for stored, dtype in fragment.source.types.items():
        column = "item_id" if stored == "items" else stored
        if column not in mixed_ids or not is_text(dtype):
            continue
        ids = read.stored_ids(fragment, stored).cast(pl.String)
        odd = ids.filter(ids.cast(pl.Int64, strict=False).cast(pl.String).ne_missing(ids)).drop_nulls().sort()
        lookalikes = odd.filter(odd.str.contains(r"^\s*[+-]?\d+(\.0*)?\s*$") & ~odd.str.contains(r"^-?[1-9]\d*$"))
        yield f"{column} is text", [True] * bool(len(odd))
        yield f"{column} lookalikes", [(fragment.source.name, tuple(lookalikes.head(3)))] * bool(len(lookalikes))
