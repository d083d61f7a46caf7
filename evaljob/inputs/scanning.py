"""The rows of a fragment as they are stored: those of a range of users that pass `where`."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from evaljob.errors import InputError
from evaljob.inputs import footers
from evaljob.inputs.columns.names import is_text
from evaljob.inputs.fragments import Fragment
from evaljob.inputs.sources import reading

Span = tuple[Any, Any]  # users from the first, up to but without the second; None is open
EVERYONE: Span = (None, None)
_SMALL_FILE = 1 << 18  # rows


def scan(fragment: Fragment, names: Sequence[str], span: Span = EVERYONE) -> pl.LazyFrame:
    """Those of our columns, as they are stored, for the rows that pass `where`."""
    source = fragment.source
    rows = fragment.scan()
    columns = source.selectors
    if "user_id" in names and "user_id" not in columns:
        rows = rows.with_row_index("row number")
        columns["user_id"] = pl.col("row number").cast(pl.Int64) + fragment.first_row
        columns["user_id"] *= 0 if source.is_by_fold else 1
    if span != EVERYONE:
        low, high = span
        user = columns["user_id"].cast(pl.String) if str in map(type, span) else columns["user_id"]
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
    """The rows, checked against the footer. Users are left to the caller, who needs to check each only once.

    The first shard to read a fragment sets no lower limit, and the last no upper one. So each row is seen by some
    shard, however wrong the bounds.
    """
    source, inside = fragment.source, _inside(fragment, user_type, span)
    frame = collect(fragment, scan(fragment, names, inside))
    if inside == EVERYONE and not source.filter and frame.height != fragment.rows:
        raise InputError(f"{source.name} has other rows than its footer counts. It is damaged: write it again.")
    for column in frame:
        if column.name != "user_id" or footers.is_wide(column.dtype):
            footers.check(fragment, column)
    return frame


def bundles(fragments: Sequence[Fragment], span: Span, user_type: pl.DataType) -> Iterator[list[Fragment]]:
    """Neighbours that one scan can read: parts of a file, or small files. A scan costs as much as 150,000 rows.

    They must need the same limits, as another's would hide rows that lie beyond wrong bounds.
    """
    rows_before = dict(zip(fragments, itertools.accumulate((one.rows for one in fragments), initial=0), strict=False))

    def likeness(one: Fragment) -> object:
        source, common = one.source, (one.labels, _inside(one, user_type, span))
        is_small_file = one.is_whole_file and one.weight < _SMALL_FILE and isinstance(source.data, str)
        # A rating that is computed from text rests on the types that were found in its own file.
        if not is_small_file or not source.has("user_id") or "python_udf" in str(source.rating):
            return common, source, one.offset - rows_before[one]  # this stays the same until rows are skipped
        where = [source.filter.predicate, *source.filter.readings.values()] if source.filter else []
        expressions = [*map(str, where), *map(str, source.selectors.values())]
        return common, source.columns, source.types, source.keys, expressions

    return (list(bundle) for _, bundle in itertools.groupby(fragments, likeness))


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
