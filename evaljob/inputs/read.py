"""A fragment to checked groups, with our column names and the job's id types."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import polars as pl

from evaljob.errors import InputError
from evaljob.inputs import footers, times
from evaljob.inputs.columns.names import is_text
from evaljob.inputs.columns.values import Checker
from evaljob.inputs.fragments import Fragment, joined
from evaljob.inputs.scanning import Span, bundles, rows_of
from evaljob.inputs.sources import FURTHER, LABELS, PADDING, SCORE, SCORE_BESIDE_RANK, SEGMENT, TAGS, VALUE, Training
from evaljob.kernels.groups import Groups, is_scattered

# 1 on the first item of a list column's row: two such rows of one user show in their ranks, but not in their scores.
IS_FIRST_ITEM = "is first item"

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)


@dataclass(frozen=True)
class InputPlan:
    """What all the fragments of an input become. A row's `training` and `fold` are its places in these lists."""

    user_type: pl.DataType
    item_type: pl.DataType
    trainings: tuple[Training, ...] = ()  # those of [previous] repeat, where several of today's share one
    folds: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    timestamp_type: pl.DataType = field(default_factory=pl.Float64)  # text, if the files differ
    split_by: str | None = None
    ranked_from_zero: frozenset[int] = frozenset()
    columns: tuple[str, ...] = ()  # as one of its files has them
    scored: frozenset[int] = frozenset()  # the models that have scores instead of ranks
    marks_lists: bool = False  # whether rows with scores get IS_FIRST_ITEM
    has_scores_beside_ranks: bool = False  # whether rows with ranks get SCORE_BESIDE_RANK
    is_padded: bool = False
    rows_are_units: bool = False  # it has neither users nor lists
    thresholds: tuple[float, ...] = ()
    has_probabilities: bool = False  # whether a log's scores must be
    has_integer_lists: bool = False  # whether list_id stays a number; as text, millions of them are slow
    further: dict[str, pl.DataType] = field(default_factory=dict)  # the types of the columns for plug-ins

    @functools.cached_property
    def models(self) -> tuple[str, ...]:
        """The model of each training."""
        return tuple(training.model for training in self.trainings)

    def number(self, training: Training) -> int:
        """Its first place, else that of its model without a seed, else −1."""
        return self._numbers.get(training, self._numbers.get(Training(training.model), -1))

    @functools.cached_property
    def _numbers(self) -> dict[Training, int]:
        return {training: at for at, training in reversed(list(enumerate(self.trainings)))}

    def no_rows(self) -> Groups:
        """What a shard reads where it has nothing of this input."""
        numbered = {"training": pl.Int32, "fold": pl.Int32} | ({"list_id": pl.Int64} if self.has_integer_lists else {})
        labels = {label: numbered.get(label, pl.String) for label in self.labels}
        rows: dict[str, Any] = {
            name: pl.String if name.startswith(SEGMENT) else self.further.get(name, pl.Float64)
            for name in self.columns
            if name not in ("user_id", SCORE_BESIDE_RANK, *LABELS)
        }
        rows |= {"timestamp": self.timestamp_type} if "timestamp" in rows else {}
        if not self.columns or {"items", "item_id"} & set(rows):
            rows |= {"item_id": self.item_type} | ({} if "prediction" in rows else {"rank": pl.Int32()})
        keys = pl.DataFrame(schema={"user_id": self.user_type, **labels, "length": pl.Int64})
        return Groups(keys, pl.DataFrame(schema=rows))


def training_of(fragment: Fragment) -> Training | None:
    """None if its rows may be of several."""
    labels = fragment.labels
    if "model" not in labels or ("seed" in fragment.source.columns and "seed" not in labels):
        return None
    return Training(labels["model"], labels.get("seed"))


def unnest(fragment: Fragment, frame: pl.DataFrame) -> pl.DataFrame:
    """One row for each item of a list column, with its rank or score. Without either, the first is the best."""
    if "items" not in frame:
        return frame
    source, length = fragment.source, pl.col("items").list.len()
    names = list(filter(source.is_list, frame.columns))
    frame = frame.with_columns(pl.col(name).arr.to_list() for name in names if frame[name].dtype == pl.Array)
    for name in (name for name in names if name != "items"):
        if (is_bad := frame["items"].list.len().fill_null(0) != frame[name].list.len().fill_null(0)).any():
            problem = f"is not as long as {source.columns['items']!r}"
            Checker(source).refuse(frame, name, is_bad, problem, "Give one for each item.")
    if "rank" not in names:
        names.append(IS_FIRST_ITEM if "score" in names else "rank")
        frame = frame.with_columns(pl.int_ranges(1, length + 1, dtype=pl.Int32).alias(names[-1]))
    rows = exploded(fragment, frame.filter(length > 0), names).rename({"items": "item_id"})
    return rows.with_columns((pl.col(IS_FIRST_ITEM) == 1).cast(pl.Int8)) if "score" in names else rows


def is_padding(items: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if is_text(dtype):
        return items.cast(pl.String).is_in(PADDING).fill_null(False)
    numbers = (
        pl.Series(PADDING).cast(dtype, strict=False).drop_nulls() if dtype.is_integer() else [-1] * dtype.is_numeric()
    )
    return pl.any_horizontal(False, *(items.eq_missing(pl.lit(number, dtype)) for number in numbers))


def exploded(fragment: Fragment, lists: Frame, names: list[str]) -> Frame:
    """A row for each element of these list columns; of a struct, only our field."""
    fields = fragment.source.fields
    return lists.explode(names).with_columns(
        pl.col(name).struct.field(fields[name]).alias(name) for name in names if name in fields
    )


def as_label(column: pl.Series) -> pl.Series:
    """Labels and attributes as text; 1.0 is "1"."""
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return column.bin.encode("hex") if column.dtype == pl.Binary else column.cast(pl.String)


def as_tags(column: pl.Series, theirs: str) -> pl.Series:
    """Labels, or a flat list of them for each item."""
    if not column.dtype.is_nested():
        return as_label(column).str.extract_all(r"\S+") if theirs.endswith(":token_seq") else as_label(column)
    rows = column.to_frame("tag").with_row_index()
    while rows["tag"].dtype.is_nested():
        rows = rows.explode("tag", empty_as_null=True)
    rows = rows.with_columns(as_label(rows["tag"]))
    return rows.group_by("index", maintain_order=True).agg("tag")["tag"].alias(column.name)


def labelled(fragment: Fragment, rows: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """These labels of some rows of a fragment, as text; null if it has none."""
    constants = [pl.Series(name, [fragment.labels.get(name)], pl.String).new_from_index(0, len(rows)) for name in names]
    return pl.DataFrame([as_label(rows[one.name]) if one.name in rows else one for one in constants])


def read(fragments: Sequence[Fragment], plan: InputPlan) -> Groups:
    """Fragments with the same columns, as one set of groups."""
    return Groups.concat(read_parts(fragments, plan, (None, None)))


def read_parts(fragments: Sequence[Fragment], plan: InputPlan, span: Span) -> list[Groups]:
    parts = []
    for alike in bundles(fragments, span, plan.user_type):
        if len(alike) > 1:
            # After a failure, reading the files one by one names the one at fault.
            with contextlib.suppress(InputError):
                parts.append(_read(joined(alike), plan, span))
                continue
        parts += [_read(fragment, plan, span) for fragment in alike]
    return parts


def _read(fragment: Fragment, plan: InputPlan, span: Span) -> Groups:
    """Rows are checked and grouped first. Users and labels are then converted once for each group."""
    source, constants, has_users = fragment.source, fragment.labels, fragment.source.kind.is_sharded
    names = [name for name in source.columns if name not in constants and name != "user_id"] + ["user_id"] * has_users
    frame = unnest(fragment, rows_of(fragment, names, span, plan.user_type))
    # All parts of an input need the same columns.
    if plan.marks_lists and "score" in frame and IS_FIRST_ITEM not in frame:
        frame = frame.with_columns(pl.lit(0, pl.Int8).alias(IS_FIRST_ITEM))
    if plan.has_scores_beside_ranks and "rank" in frame and SCORE_BESIDE_RANK not in frame:
        frame = frame.with_columns(pl.lit(None, pl.Float64).alias(SCORE_BESIDE_RANK))
    if plan.is_padded:  # before the checks, as its ranks and scores are made up too
        frame = frame.filter(~is_padding(pl.col("item_id"), frame["item_id"].dtype))
    if "list_id" in frame and not source.kind.has_several_lists:  # it only shows that a user has several
        frame = frame.with_columns(as_label(frame["list_id"]).fill_null(""))
    check = Checker(source, span == (None, None) and fragment.is_whole_file)
    optional = ("seed", "timestamp", "features", "prediction", SCORE_BESIDE_RANK, SEGMENT, TAGS, VALUE, FURTHER)
    check.without_nulls(frame, [name for name in frame.columns if not name.startswith(optional)])
    if regroup := has_users and is_scattered(frame["user_id"]):
        frame = pl.DataFrame([frame.drop_in_place(name).rechunk() for name in frame.columns])  # one copy at a time
    if "seed" in frame and frame["seed"].dtype != pl.Int64:
        frame = frame.with_columns(as_label(frame["seed"]))
    if "seed" in frame and frame["seed"].has_nulls():  # a model that was trained once
        frame = frame.with_columns(pl.col("seed").cast(pl.String).fill_null(""))
    key_names = [name for name in ("user_id", *LABELS) if name in frame]
    typed = {
        name: frame[name] if name in key_names else _typed(check, fragment, frame, name, plan)
        for name in sorted(frame.columns)
    }
    if has_users and (regroup or frame["user_id"].dtype.is_float()):
        typed["user_id"] = check.ids(frame, "user_id", plan.user_type)
    groups = Groups.of(pl.DataFrame(typed), key_names or ["item_id"], regroup=regroup)

    keys = groups.keys
    if "list_id" in keys:
        check.unspoilt(keys, "list_id")
    ids = check.ids(keys, "user_id", plan.user_type) if has_users else keys["item_id"]
    if span != (None, None):  # else no row was left to another shard
        footers.check(fragment, ids)
    labels = {label: _label(label, fragment, keys, plan) for label in plan.labels}
    return replace(groups, keys=keys.with_columns(ids, **labels).select(ids.name, *labels, "length"))


def _label(label: str, fragment: Fragment, keys: pl.DataFrame, plan: InputPlan) -> pl.Expr:
    """Text, or for a fold or training its number. That of a model that only [previous] has is null."""

    def text(name: str) -> pl.Expr:
        return pl.lit(as_label(keys[name]) if name in keys else fragment.labels.get(name, ""))

    def number(names: pl.Expr, known: dict[str, Training]) -> pl.Expr:
        return pl.lit(pl.Series([*map(plan.number, known.values())], dtype=pl.Int32)).gather(_places(names, [*known]))

    if label == "list_id" and plan.has_integer_lists:
        return (pl.col(label) if label in keys else text(label)).cast(pl.Int64)
    if label != "training":
        return _places(text(label), plan.folds) if label == "fold" else text(label)
    if training := training_of(fragment):
        return pl.lit(plan.number(training), pl.Int32)
    unseeded = number(text("model"), {one.model: one for one in plan.trainings if one.seed is None})
    if not fragment.source.has("seed"):
        return unseeded
    seeded = {f"{one.model}\0{one.seed}": one for one in plan.trainings if one.seed is not None}
    return pl.coalesce(unseeded, number(text("model") + "\0" + text("seed"), seeded))


def _places(labels: pl.Expr, known: Sequence[str]) -> pl.Expr:
    return labels.cast(pl.Enum(known), strict=False).to_physical().cast(pl.Int32)


def _typed(check: Checker, fragment: Fragment, frame: pl.DataFrame, name: str, plan: InputPlan) -> pl.Series:
    if name == "item_id":
        return check.ids(frame, name, plan.item_type)
    if name == "rank":
        return check.ranks(frame, None if "items" in fragment.source.columns else fragment.ranges.get("rank"))
    if name.startswith(SCORE) and plan.has_probabilities:
        return check.probabilities(frame, name)
    if name == "score" or name.startswith(SCORE):
        return check.scores(frame, name)
    if plan.further.get(name) == pl.Float64:
        return check.numbers(frame, name, finite=False, nan=True)
    if name in plan.further:
        return frame[name].cast(plan.further[name])
    if name == "propensity":
        return check.propensities(frame)
    if name == SCORE_BESIDE_RANK:
        return check.numbers(frame, name, finite=False, nan=True).fill_nan(None)
    if name == "rating":
        return check.ratings(frame, plan.thresholds)
    if name == "timestamp":
        return _timestamps(check, frame, plan)
    if name.startswith(SEGMENT):
        return as_label(frame[name])
    if name.startswith(TAGS):
        return as_tags(frame[name], fragment.source.columns[name])
    if name == "features" and is_text(frame[name].dtype):
        text = frame[name].cast(pl.String)
        return text.str.extract_all(r"\S+") if fragment.source.columns[name].endswith(":token_seq") else text
    if name == "features":
        return frame[name]
    return check.numbers(frame, name, nan=name.startswith(("prediction", VALUE)))  # `missing` settles those


def _timestamps(check: Checker, frame: pl.DataFrame, plan: InputPlan) -> pl.Series:
    """As they are stored, unless a split by time needs them on the calendar."""
    stamps = frame["timestamp"]
    if plan.split_by in ("time", "last"):
        check.without_nulls(frame, ["timestamp"])
        if (is_blank := times.without_blanks(stamps).is_null()).any():
            check.refuse_blank(frame, "timestamp", is_blank)
    if plan.split_by == "time":
        return times.moments(stamps, column=check.columns["timestamp"], source=check.source.name)
    return stamps.cast(pl.String) if plan.timestamp_type == pl.String else stamps
