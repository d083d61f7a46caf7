"""Refusing models whose ids are not truth's: they would score 0 without a word."""

import polars as pl

from evaljob.engine.clusters import Runner
from evaljob.engine.tasks import Graph
from evaljob.errors import InputError, counted, examples
from evaljob.inputs import read
from evaljob.inputs.listing import Contents
from evaljob.inputs.pieces import Piece
from evaljob.inputs.read import Layout
from evaljob.scoring.study import Audit, Study
from evaljob.stats.summary import Sums

_MOST_UNKNOWN_ITEMS = 100
_FIX = "Check that both sides use the same ids, and that `columns` names the right ones."


def _ids(piece: Piece, layout: Layout, model: int | None, column: str) -> Sums:
    runs = read.read([piece], layout)
    runs = runs if model is None else runs.filter(pl.col("model") == model)
    ids = runs.heads[column].head(1000) if column == "user_id" else runs.rows[column]
    return Sums(ids.unique().to_frame().with_columns(pieces=1), (column,))


def refuse_mismatched_ids(study: Study, contents: dict[str, Contents], audit: Audit, runner: Runner) -> None:
    """The inputs are read again only for a model that matched no user, or no relevant item."""

    def ids(table: str, model: int | None, column: str) -> tuple[pl.Series, str]:
        layout, graph = study.layouts[table], Graph()
        name = None if model is None else layout.models[model]
        pieces = [piece for piece in contents[table].pieces if piece.labels.get("model") in (name, None)]
        parts = [
            graph.add(_ids, piece, layout, model, column) for piece in pieces[: 16 if column == "user_id" else None]
        ]
        [found] = graph.compute(runner, "Checking ids", [graph.total(parts)])
        return found.frame[column].sort(), pieces[0].source.name

    for family in study.families if "truth" in contents else ():
        table, truth_items = family.table, None
        for model, name in enumerate(family.models):
            strangers = audit[table, name, "users_not_in_truth"] + audit[table, name, "predictions_not_in_truth"]
            if strangers and not audit[table, name, "has users of truth"]:
                (theirs, file), (ours, truth) = ids(table, model, "user_id"), ids("truth", None, "user_id")
                if ours.is_empty():
                    raise InputError(f"{truth}: `where` leaves no rows of [truth]. Check it, and --date.")
                what = "user" if table == "recommendations" else "pair of user_id and item_id"
                raise InputError(
                    f"{file}: model {name!r} has no {what} of truth, among {strangers:,}. Its user_id is like "
                    f"{examples(theirs)}; in {truth} it is like {examples(ours)}. {_FIX}"
                )
            if (
                table == "recommendations"
                and audit[table, name, "has users of truth"]
                and not audit[table, name, "hits"]
            ):
                theirs, file = ids(table, model, "item_id")
                if len(theirs) > _MOST_UNKNOWN_ITEMS:
                    ours, truth = truth_items = truth_items or ids("truth", None, "item_id")
                    if not theirs.is_in(ours.implode()).any():
                        raise InputError(
                            f"{file}: model {name!r} has {counted(len(theirs), 'distinct item')}, none of them in "
                            f"truth. Its item_id is like {examples(theirs)}; in {truth} it is like {examples(ours)}. "
                            + _FIX
                        )
