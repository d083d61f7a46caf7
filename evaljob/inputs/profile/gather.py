"""Filling the inputs' profiles, from the footers or else from narrow scans."""

from collections import defaultdict
from typing import NamedTuple

import polars as pl

from evaljob import limits
from evaljob.errors import InputError
from evaljob.inputs import read, scanning
from evaljob.inputs.columns.names import in_sql, is_text
from evaljob.inputs.columns.values import Checker, spelt_numbers
from evaljob.inputs.fragments import Fragment
from evaljob.inputs.profile import grades, ids, positions
from evaljob.inputs.profile.record import InputProfile
from evaljob.inputs.sources import FURTHER, SEGMENT, VALUE, Training


class Doubts(NamedTuple):
    """What the footers leave open, and so is looked for in the rows."""

    mixed_ids: set[str]  # the id columns that are text in one input and numbers in another
    first_rank: set[str]  # the inputs whose ranks may start at 0
    padding: bool


def doubts_about(fragments: list[Fragment]) -> Doubts:
    return Doubts(
        {column for column in ids.COLUMNS if ids.is_mixed(fragments, column)},
        {fragment.source.input for fragment in fragments if positions.may_start_at_zero(fragment)},
        positions.may_be_padded(fragments),
    )


def gather(fragments: list[Fragment], doubts: Doubts) -> dict[str, InputProfile]:
    profiles = defaultdict[str, InputProfile](InputProfile)
    for fragment in fragments:
        source, profile = fragment.source, profiles[fragment.source.input]
        profile.folds |= _distinct(fragment, "fold")
        for column in source.columns:
            if column.startswith(SEGMENT):
                profile.segments.setdefault(column.removeprefix(SEGMENT), set()).update(_distinct(fragment, column))
            elif column.startswith(VALUE):
                profile.extremes.setdefault(column, set()).update(_extremes(fragment, column))
            elif column.startswith(FURTHER) and _holds_words(fragment, column):
                profile.further_words.add(column)
        _add_trainings(profile, fragment)
        enforce_limits(source.input, profile)
        if source.input in doubts.first_rank and "rank" in source.columns:
            positions.add_first_ranks(profile, fragment)
        if doubts.padding and (fragment.may_be_padded or positions.has_text_items(fragment)):
            positions.add_padding(profile, fragment)
        grades.add_spare_columns(profile, fragment)
        for column in doubts.mixed_ids:
            ids.add_odd_ids(profile, fragment, column)
    return dict(profiles)


def enforce_limits(input: str, profile: InputProfile) -> None:
    limits.enforce("folds", len(profile.folds), f"Check which column of [{input}] is the fold.")
    for name, values in profile.segments.items():
        limits.enforce("segments", len(values), f"Group the values of {name!r} in [{input}].")
    fix = f"Check which column of [{input}] is the model."
    if any(training.seed for training in profile.trainings):
        fix += ' Seeds count too. If `seed` marks no repeated training, set columns = { seed = "" }.'
    limits.enforce("models", len(profile.trainings), fix)


def _label_rows(fragment: Fragment, names: list[str]) -> pl.DataFrame:
    """The distinct values of some labels. The rows are read only if the path and footer do not tell."""
    source, rows = fragment.source, pl.DataFrame({"one row": [0]})
    if stored := [name for name in names if name in source.columns and (source.filter or name not in fragment.labels)]:
        rows = scanning.collect(fragment, scanning.scan(fragment, stored).unique())
    elif source.filtered_labels & {*names}:  # `where` may leave nothing of this file
        rows = scanning.collect(fragment, scanning.scan(fragment, list(source.columns)[:1]).head(1))
    return rows


def _distinct(fragment: Fragment, label: str) -> set[str]:
    if not fragment.source.has(label):
        return set()
    return set(read.labelled(fragment, _label_rows(fragment, [label]), [label])[label].drop_nulls())


def _add_trainings(profile: InputProfile, fragment: Fragment) -> None:
    source = fragment.source
    rows = _label_rows(fragment, ["model", "seed", "fold"] if source.has("seed") else ["model"])
    for model, seed, fold in read.labelled(fragment, rows, ["model", "seed", "fold"]).rows():
        if model == "" and "model" in source.columns:
            where = source.filter_hint(f"{in_sql(source.columns['model'])} <> ''")
            raise InputError(f"{source.name}: some rows have an empty model. Name it, or leave them out with {where}.")
        if not model and source.has("model"):
            continue  # it is refused later, with its row
        profile.trainings.add(training := Training(model or "", seed))  # wide scores name no model here
        if seed and fold:
            profile.seed_folds.add((training, fold))
        if source.types.get("items") != pl.Null:  # lists that are all empty have neither ranks nor scores
            (profile.scored if "score" in source.columns else profile.ranked).add(training)


def _holds_words(fragment: Fragment, column: str) -> bool:
    """In delimited text, where only the values tell."""
    if not (is_text(fragment.source.types[column]) and fragment.source.is_untyped):
        return is_text(fragment.source.types[column])
    text = scanning.collect(fragment, scanning.scan(fragment, [column]).unique()).to_series()
    return spelt_numbers(text, nan=True).count() < text.count()


def _extremes(fragment: Fragment, column: str) -> set[float]:
    frame = scanning.collect(fragment, scanning.scan(fragment, [column]))
    numbers = Checker(fragment.source, fragment.is_whole_file).numbers(frame, column, nan=True).fill_nan(None)
    return set(pl.select(low=pl.lit(numbers).min(), high=pl.lit(numbers).max()).fill_null(0).row(0))
