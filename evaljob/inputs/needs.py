"""Which columns a job needs of each input."""

import polars as pl

from evaljob.errors import InputError, examples, unknown
from evaljob.inputs import columns
from evaljob.inputs.sources import SEGMENT, Request


def choose_columns(request: Request, found: dict[str, str], schema: pl.Schema, name: str) -> dict[str, str]:
    """Drop from `found` what the job will not read, and refuse a file that lacks what it must.

    Returns the fields to read from a list of structs, by our name.
    """
    table, job, fields = request.table, request.job, {}

    def require(*choices: str) -> None:
        if not any(choice in found for choice in choices):
            raise InputError(
                f"{name} has no column {' or '.join(choices)}; it has {examples(schema, 12)}. "
                f'In [{table}], name yours: columns = {{ {choices[0]} = "your column" }}.'
            )

    def drop(*unread: str) -> None:
        for column in unread:
            found.pop(column, None)

    if table in ("recommendations", "previous", "log"):
        lists = [ours for ours in ("item_id", "items") if ours in found and schema[found[ours]] in (pl.List, pl.Array)]
        if lists and table != "log":
            found["items"] = found[lists[0]]
            drop("item_id")
            fields = _choose_list_order(table, found, schema, name)
        else:
            if "items" in found and "item_id" not in found:
                raise InputError(
                    f"{name}: column {found['items']!r} is {schema[found['items']]}. Give one row for each item, with "
                    "item_id and rank or score" + ("." if table == "log" else ", or lists in Parquet or JSON Lines.")
                )
            drop("items")
            require("item_id")
            require("rank", "score")
            drop("score" if "rank" in found else "rank")
        if table == "log":
            require("rating")
            drop("date" if "list_id" in found else "list_id")
        require("date" if table == "previous" else "user_id")
    if table == "predictions":
        require("prediction")
        if "user_id" in found and "item_id" in found:
            drop("row_id")
        elif "actual" not in found:
            require("actual" if "row_id" in found or job.truth is None else "user_id")
            require("item_id")
        else:
            # Each row is its own unit.
            if "row_id" not in found and "user_id" in found:
                require("item_id", "row_id")
            drop("user_id", "item_id")
            found.update({"user_id": found.pop("row_id")} if "row_id" in found else {})
        if job.truth is None:
            require("actual")
    elif table not in ("items", "scores"):
        require("user_id")
    if table == "scores" and "seed" in found and not {"user_id", "fold"} & {*found}:
        found["user_id"] = found.pop("seed")  # one score for each training: the trainings are the units
    if table in ("truth", "train", "items"):
        require("item_id")
    if table == "truth" and job.truth and job.truth.threshold is not None:
        require("rating")
    if table == "truth" and "rating" not in found:
        drop("timestamp")
    if table == "items":
        require("features") if request.features else drop("features")
    if table == "users":
        for segment in (name for name in job.segments if name != "activity" or not job.train):
            theirs = [column for column in schema if columns.plain(column) == columns.plain(segment)]
            if theirs:
                found[SEGMENT + segment] = segment if segment in theirs else theirs[0]
            elif segment != "activity":
                raise InputError(f"{name}: {unknown('segment column', segment, schema)}")
    return fields


def _choose_list_order(table: str, found: dict[str, str], schema: pl.Schema, name: str) -> dict[str, str]:
    """Keep the ranks, or else the scores, that lie in the structs of a list column or in a list beside it."""
    fields = {}
    if isinstance(inner := getattr(schema[found["items"]], "inner", None), pl.Struct):
        fields = columns.match(table, list(inner.to_schema()), ["item_id", "rank", "score"], {}, name)
        if "item_id" not in fields:
            raise InputError(f"{name}: the structs in {found['items']!r} have no field item_id. Rename it.")
        fields["items"] = fields.pop("item_id")
    lists = {columns.plain(column): column for column, dtype in schema.items() if dtype in (pl.List, pl.Array)}
    for ours in ("rank", "score"):
        theirs = found.pop(ours, None)
        beside = theirs if theirs in lists.values() else lists.get(f"{ours}s")
        if "rank" not in found and (column := beside or (ours in fields and found["items"])):
            found[ours] = column
    return {ours: field for ours, field in fields.items() if found.get(ours) == found["items"]}
