"""The rows of a fragment as they are stored: those of a range of users that pass `where`."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from evaljob.errors import InputError
from evaljob.inputs.columns.names import is_text
from evaljob.inputs.fragments import Fragment, bundles, is_wide
from evaljob.inputs.sources import reading

Span = tuple[Any, Any]  # users from the first, up to but without the second; None is open
EVERYONE: Span = (None, None)


def scan(fragment: Fragment, names: Sequence[str], span: Span = EVERYONE) -> pl.LazyFrame:
    """Those of our columns, as they are stored, for the rows that pass `where`."""
    source = fragment.source
    rows = fragment.scan()
    columns = source.selectors
    if "user_id" in names and "user_id" not in columns:
        rows = rows.with_row_index("row number")
        columns["user_id"] = pl.col("row number").cast(pl.Int64) + fragment.first_row
        columns["user_id"] *= 0 if source.is_by_fold else 1
    low, high = span
    if low is not None or high is not None:
        user = (
            columns["user_id"].cast(pl.String) if isinstance(high if low is None else low, str) else columns["user_id"]
        )
        if low is None:  # the first reader also takes the nulls, which the footer may have left out
            rows = rows.filter((user < high) | user.is_null())
        else:
            rows = rows.filter(user >= low, *([] if high is None else [user < high]))
    if source.filter:
        rows = source.filter.apply(rows)
    return rows.select(columns[name].alias(name) for name in names)


def collect(fragment: Fragment, rows: pl.LazyFrame) -> pl.DataFrame:
    with reading(fragment.source.name):
        try:
            return rows.collect(engine="in-memory")
        except pl.exceptions.InvalidOperationError as error:
            if fragment.source.filter is None:
                raise
            cause = str(error).splitlines()[0]
            raise InputError(f"{fragment.source.name}: `where` fails: {cause}. Correct it, or those values.") from None


def rows_of(fragment: Fragment, names: Sequence[str], span: Span, user_type: pl.DataType) -> pl.DataFrame:
    """The rows, checked against what the footer says of them.

    The first shard to read a fragment sets no lower limit, and the last no upper one. So each row is seen by some
    shard, however wrong the bounds.
    """
    inside = _inside(fragment, user_type, span)
    frame = collect(fragment, scan(fragment, names, inside))
    if inside == EVERYONE and not fragment.source.filter and frame.height != fragment.rows:
        raise InputError(
            f"{fragment.source.name} has other rows than its footer counts. It is damaged: write it again."
        )
    for name in fragment.ranges.keys() & names if frame.height else ():
        if name == "user_id" and span == EVERYONE and not is_wide(frame[name].dtype):
            continue  # no row was left to another shard
        column, (low, high) = frame[name], fragment.ranges[name]
        column = column.cast(pl.String) if is_text(column.dtype) else column
        needs_high = name != "item_id" or is_wide(column.dtype)  # else it is only asked whether any item is negative
        if column.has_nulls() or column.min() < low or (needs_high and column.max() > high):
            raise fragment.wrong_bounds(name)
    return frame


def bundles_in(fragments: Sequence[Fragment], span: Span, user_type: pl.DataType) -> Iterator[list[Fragment]]:
    """Only fragments that need the same limits share a scan: another's would hide rows beyond their bounds."""
    for _, alike in itertools.groupby(fragments, lambda fragment: _inside(fragment, user_type, span)):
        yield from bundles(alike)


def user_range(fragment: Fragment, user_type: pl.DataType) -> Span | None:
    """The lowest and highest user, if the footer's order is that of the job's ids."""
    stored = fragment.source.types.get("user_id")
    if stored is None:
        is_numbered = user_type == pl.Int64 and not fragment.source.is_by_fold
        return (fragment.first_row, fragment.first_row + fragment.rows - 1) if is_numbered else None
    has_order = stored.is_integer() if user_type == pl.Int64 else is_text(stored)
    return fragment.ranges.get("user_id") if has_order else None


def _inside(fragment: Fragment, user_type: pl.DataType, span: Span) -> Span:
    """The span less the bounds that the fragment lies within anyway: a filter is not free."""
    low, high = span
    if (known := user_range(fragment, user_type)) is None:
        return span
    return None if low is None or low <= known[0] else low, None if high is None or known[1] < high else high
