"""The rows of a piece as they are stored: those of a range of users that pass `where`."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from evaljob.errors import InputError
from evaljob.inputs.columns import is_text
from evaljob.inputs.pieces import Piece
from evaljob.inputs.sources import reading

Span = tuple[Any, Any]  # users from the first, up to but without the second; None is open


def scan(piece: Piece, names: Sequence[str], span: Span = (None, None)) -> pl.LazyFrame:
    """Those of our columns, as they are stored, for the rows that pass `where`."""
    source = piece.source
    rows = source.scan().slice(piece.offset, piece.rows)
    columns = source.selectors
    if "user_id" in names and "user_id" not in columns:
        rows = rows.with_row_index("row number")
        columns["user_id"] = pl.col("row number").cast(pl.Int64) + piece.first_row
        columns["user_id"] *= 0 if source.is_by_fold else 1
    low, high = span
    if low is not None or high is not None:
        user = (
            columns["user_id"].cast(pl.String) if isinstance(high if low is None else low, str) else columns["user_id"]
        )
        rows = rows.filter(*([] if low is None else [user >= low]), *([] if high is None else [user < high]))
    if source.filter:
        rows = source.filter.apply(rows)
    return rows.select(columns[name].alias(name) for name in names)


def collect(piece: Piece, rows: pl.LazyFrame) -> pl.DataFrame:
    with reading(piece.source.name):
        try:
            return rows.collect(engine="in-memory")
        except pl.exceptions.InvalidOperationError as error:
            if piece.source.filter is None:
                raise
            cause = str(error).splitlines()[0]
            raise InputError(f"{piece.source.name}: `where` fails: {cause}. Correct it, or those values.") from None


def rows_of(piece: Piece, names: Sequence[str], span: Span, user_type: pl.DataType) -> pl.DataFrame:
    return collect(piece, scan(piece, names, _inside(piece, user_type, span)))


def user_range(piece: Piece, user_type: pl.DataType) -> Span | None:
    """The lowest and highest user, if the footer's order is that of the job's ids."""
    stored = piece.source.types.get("user_id")
    if stored is None:
        is_numbered = user_type == pl.Int64 and not piece.source.is_by_fold
        return (piece.first_row, piece.first_row + piece.rows - 1) if is_numbered else None
    has_order = stored.is_integer() if user_type == pl.Int64 else is_text(stored)
    return piece.ranges.get("user_id") if has_order else None


def _inside(piece: Piece, user_type: pl.DataType, span: Span) -> Span:
    """The span less the bounds that the piece lies within anyway: a filter is not free."""
    low, high = span
    if (known := user_range(piece, user_type)) is None:
        return span
    return None if low is None or low <= known[0] else low, None if high is None or known[1] < high else high
