"""Refusing inputs that share no id with the others: they would give plausible numbers without a word."""

import functools
from dataclasses import dataclass

import polars as pl

from evaljob.engine.clusters import Runner
from evaljob.engine.tasks import Graph
from evaljob.errors import InputError, counted, examples
from evaljob.inputs import read
from evaljob.inputs.listing import Contents
from evaljob.inputs.pieces import Piece
from evaljob.inputs.read import Layout
from evaljob.scoring.study import Audit, Family, Study
from evaljob.stats.summary import Sums

_MOST_UNKNOWN = 100  # ids; so few may miss by chance
_GLIMPSE = 20_000  # rows
_FIX = "Check that both sides use the same ids, and that `columns` names the right ones."


def _ids(piece: Piece, layout: Layout, model: int | None, column: str) -> Sums:
    groups = read.read([piece], layout)
    groups = groups if model is None else groups.filter(pl.col("model") == model)
    ids = (groups.keys if column in groups.keys else groups.rows)[column]
    ids = ids.head(1000) if column == "user_id" else ids
    return Sums(ids.unique().to_frame().with_columns(pieces=1), (column,))


@dataclass(frozen=True)
class _Ids:
    """Reads the inputs again, for their distinct ids."""

    study: Study
    contents: dict[str, Contents]
    runner: Runner

    def of(self, table: str, column: str, model: int | None = None, *, glimpse: bool = False) -> tuple[pl.Series, str]:
        """With the name of a file. Of users, only some; with `glimpse`, only those of the first rows."""
        layout, graph = self.study.layouts[table], Graph()
        pieces = self.contents[table].pieces
        if model is not None:
            pieces = [one for one in pieces if read.training_of(one) in (layout.trainings[model], None)]
        first = pieces[0]
        if glimpse:
            pieces = [first.part(0, min(first.rows, first.rows * _GLIMPSE // max(first.weight, 1) + 1))]
        parts = [
            graph.add(_ids, piece, layout, model, column) for piece in pieces[: 16 if column == "user_id" else None]
        ]
        [found] = graph.compute(self.runner, "Checking ids", [graph.total(parts)])
        return found.frame[column].sort(), first.source.name


def check_ids(study: Study, contents: dict[str, Contents], audit: Audit, runner: Runner) -> None:
    ids = _Ids(study, contents, runner)
    for family in study.families:
        if "truth" in contents:
            _against_truth(ids, family, audit)
        if family.table in ("recommendations", "log") and contents[family.table].pieces:
            _against_side_tables(ids, family, audit)
    sought = audit["train", None, "users sought"]
    if sought > _MOST_UNKNOWN and not audit["train", None, "users found"]:
        table = "truth" if "truth" in contents else study.families[0].table
        (theirs, file), (ours, evaluated) = ids.of("train", "user_id"), ids.of(table, "user_id")
        raise InputError(
            f"{file} has none of the {sought:,} evaluated users. Its user_id is like {examples(theirs)}; in "
            f"{evaluated} it is like {examples(ours)}. {_FIX} If all users are new, drop `seen` and `activity`."
        )


def _against_truth(ids: _Ids, family: Family, audit: Audit) -> None:
    """Ids are read only for a model that matched no user, or no relevant item."""
    table, truth_items = family.table, None
    for name in family.models:
        model = ids.study.layouts[table].models.index(name)
        strangers = audit[table, name, "users_not_in_truth"] + audit[table, name, "predictions_not_in_truth"]
        if strangers and not audit[table, name, "has users of truth"]:
            (theirs, file), (ours, truth) = ids.of(table, "user_id", model), ids.of("truth", "user_id")
            if ours.is_empty():
                raise InputError(f"{truth}: `where` leaves no rows of [truth]. Check it, and --date.")
            what = "user" if table == "recommendations" else "pair of user_id and item_id"
            raise InputError(
                f"{file}: model {name!r} has no {what} of truth, among {strangers:,}. Its user_id is like "
                f"{examples(theirs)}; in {truth} it is like {examples(ours)}. {_FIX}"
            )
        if table == "recommendations" and audit[table, name, "has users of truth"] and not audit[table, name, "hits"]:
            theirs, file = ids.of(table, "item_id", model)
            if len(theirs) > _MOST_UNKNOWN:
                ours, truth = truth_items = truth_items or ids.of("truth", "item_id")
                if not theirs.is_in(ours.implode()).any():
                    raise InputError(
                        f"{file}: model {name!r} has {counted(len(theirs), 'distinct item')}, none of them in "
                        f"truth. Its item_id is like {examples(theirs)}; in {truth} it is like {examples(ours)}. {_FIX}"
                    )


def _against_side_tables(ids: _Ids, family: Family, audit: Audit) -> None:
    """The first rows usually show an item in common, and then no more is read."""
    items = functools.cache(functools.partial(ids.of, column="item_id"))
    needs = {need for metric in family.metrics for need in metric.needs}
    needs |= {"items"} if "catalogue" in needs else set()
    for table in ("train", "items", "previous"):
        if table not in needs or table not in ids.contents or not ids.contents[table].pieces:
            continue
        for of_lists, of_table in ((True, True), (True, False), (False, False)):
            (ours, lists), (theirs, file) = items(family.table, glimpse=of_lists), items(table, glimpse=of_table)
            if has_match := ours.is_in(theirs.implode()).any():
                break
        if has_match or len(ours) <= _MOST_UNKNOWN:
            continue
        if table == "previous":  # news may well change whole overnight
            audit[table, None, "no_item_in_previous"] = len(ours) * (not theirs.is_empty())
        else:
            raise InputError(
                f"{file} has none of the {len(ours):,} listed items. Its item_id is like {examples(theirs)}; in "
                f"{lists} it is like {examples(ours)}. {_FIX}"
            )
