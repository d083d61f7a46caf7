"""The bounds that a Parquet footer gives for its rows, and their checks. Some writers get them wrong.

The job is planned by the footers. Labels are checked when a file is opened, and ids and ranks when a shard reads them.
If a check fails, the job starts again with `measured` bounds.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import polars as pl

from evaljob.errors import InputError
from evaljob.inputs.columns.names import is_text
from evaljob.inputs.fragments import Fragment
from evaljob.inputs.parquet import ParquetFile
from evaljob.inputs.sources import LABELS, PADDING, Source, reading
from evaljob.notices import Notice


class WrongFooter(InputError):
    def __init__(self, input: str, file: str, claim: str) -> None:
        super().__init__(input, file, claim)
        message = f"The footer of {file} is wrong about {claim}, so no footer was believed. That takes longer."
        self.notice = Notice(input, "wrong_footer", message)

    def __str__(self) -> str:
        return self.notice.message


def row_groups(source: Source, file: ParquetFile) -> Iterator[Fragment]:
    """A fragment for each, with the footer's bounds."""
    leaves = {leaf.path: at for at, leaf in enumerate(file.footer.schema)}
    if len(leaves) < file.footer.num_columns:
        raise InputError(f"{source.name} has two columns of one name. Rename one.")
    wanted = {ours: leaves[source.columns[ours]] for ours in _bounded(source) if source.columns[ours] in leaves}
    items = file.leaves([source.columns[name] for name in ("items", "item_id") if name in source.columns])
    ids = [at for at in items if source.fields.get("items") in (None, file.footer.schema.column(at).name)]
    offset, file_rows = 0, file.footer.num_rows
    for group in file.groups.values():
        ranges = {ours: found for ours, at in wanted.items() if (found := _range(ours, group.column(at).statistics))}
        weight = group.column(items[0]).num_values if items else group.num_rows
        may_be_padded = len(ids) != 1 or _may_hold_padding(group.column(ids[0]).statistics)
        yield Fragment(source, offset, group.num_rows, weight, ranges, file_rows=file_rows, may_be_padded=may_be_padded)
        offset += group.num_rows


def measured(fragment: Fragment) -> Fragment:
    """With the bounds that its rows have."""
    source = fragment.source
    names = [name for name in _bounded(source) if source.types[name].is_numeric() or source.types[name] == pl.String]
    with reading(source.name):
        rows = fragment.scan().select(source.selectors[name].alias(name) for name in names).collect()
    ranges = {column.name: (column.min(), column.max()) for column in rows if not column.has_nulls()}
    return replace(fragment, ranges=ranges, may_be_padded=True)


def confirmed(fragment: Fragment) -> Fragment:
    """Checks the bounds that no shard will: of labels, and of users in an input that a shard may never read."""
    early = (*LABELS, "user_id") if fragment.source.kind.is_read_on_demand else LABELS
    for name, (low, high) in fragment.ranges.items():
        if name in early or low > high:
            confirm(fragment, name)
    return fragment


def confirm(fragment: Fragment, name: str) -> None:
    """Counts the stored values inside the bounds, which is far faster than reading them."""
    column, (low, high) = pl.col(fragment.source.columns[name]), fragment.ranges[name]
    column = column.cast(pl.String) if is_text(fragment.source.types[name]) else column
    is_inside = column == low if low == high else column.is_between(pl.lit(low), pl.lit(high))
    with reading(fragment.source.name):
        inside = fragment.scan().filter(is_inside).select(pl.len()).collect().item()
    if inside != fragment.rows:
        raise _wrong_bounds(fragment, name)


def check(fragment: Fragment, column: pl.Series) -> None:
    """Checks values that have been read anyway."""
    if column.name in fragment.ranges and len(column):
        low, high = fragment.ranges[column.name]
        column = column.cast(pl.String) if is_text(column.dtype) else column
        needs_high = column.name != "item_id" or is_wide(column.dtype)  # else it is only asked whether any is negative
        if column.has_nulls() or column.min() < low or (needs_high and column.max() > high):
            raise _wrong_bounds(fragment, column.name)


def is_wide(dtype: pl.DataType) -> bool:
    """Whether only their bounds can tell that ids of this type fit Int64."""
    return dtype in (pl.UInt64, pl.Int128, pl.UInt128) or dtype.is_decimal()


def _wrong_bounds(fragment: Fragment, name: str) -> WrongFooter:
    return WrongFooter(fragment.source.input, fragment.source.name, f"the values of {fragment.source.columns[name]!r}")


def _bounded(source: Source) -> list[str]:
    """The columns whose bounds are of use. Each costs a check."""
    return [
        name
        for name, dtype in source.types.items()
        if (name in ("user_id", "rank", *LABELS) or (name == "item_id" and not is_text(dtype)))
        and (dtype.is_numeric() if name == "rank" else dtype.is_integer() or is_wide(dtype) or is_text(dtype))
        and not source.is_list(name)
    ]


def _range(name: str, statistics: Any) -> tuple[Any, Any] | None:
    if statistics is None or not statistics.has_min_max or statistics.null_count != 0:
        return None
    try:
        low, high = statistics.min, statistics.max
    except (UnicodeDecodeError, OverflowError, ValueError):  # text cut inside a character, a time out of range
        return None
    # A bound of 0 does not show that any rank is 0. Of a label, only that it never changes is of use.
    is_useless = low <= 0 if name == "rank" else name in LABELS and low != high
    return None if is_useless or isinstance(low, bytes) else (low, high)


def _may_hold_padding(statistics: Any) -> bool:
    if statistics is None or not statistics.has_min_max:
        return True
    low, high = statistics.min_raw, statistics.max_raw  # raw integers are signed
    if isinstance(low, bytes):
        is_bound = any(token.encode() in (low, high) for token in PADDING)  # between them, only rows can tell
        return is_bound or low <= b"-1" or statistics.converted_type == "DECIMAL"
    return bool(min(low, high) < 0 or high == 2**32 - 1)
