"""A source as fragments of bounded size, with what the Parquet footer says of each."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import polars as pl

from evaljob.config.idle import without_effect
from evaljob.errors import InputError
from evaljob.inputs import text
from evaljob.inputs.columns.names import is_text, match
from evaljob.inputs.describe import columns_in_sql, describe, is_left_out
from evaljob.inputs.discovery.files import File
from evaljob.inputs.parquet import ParquetFile, WrongFooter
from evaljob.inputs.sources import LABELS, JobInput, Source, reading

_SMALL_FILE = 1 << 18
_SMALL_GROUP = 1 << 16  # smaller row groups are read together


@dataclass(frozen=True, eq=False)
class Fragment:
    """`weight` counts the items of a list column as rows.

    `ranges` are by our name, for columns without nulls. They are bounds, which no value need reach, and are checked
    against the rows: labels when the file is opened, ids and ranks in `scanning.rows_of`.
    """

    source: Source
    offset: int
    rows: int
    weight: int
    ranges: dict[str, tuple[Any, Any]] = field(default_factory=dict)
    first_row: int = 0  # in the whole input
    is_whole_file: bool = False
    may_be_padded: bool = True  # unless the footer rules out an item −1

    @property
    def labels(self) -> dict[str, str]:
        constant = {
            name: str(low)
            for name, (low, high) in self.ranges.items()
            if name in LABELS and low == high and type(low) in (str, int)
        }
        return constant | self.source.labels

    def scan(self) -> pl.LazyFrame:
        return self.source.scan().slice(self.offset, self.rows)

    def wrong_bounds(self, name: str) -> WrongFooter:
        return WrongFooter(self.source.input, self.source.name, f"the values of {self.source.columns[name]!r}")

    def part(self, start: int, stop: int) -> Self:
        return replace(
            self,
            offset=self.offset + start,
            rows=stop - start,
            weight=self.weight * (stop - start) // self.rows,
            first_row=self.first_row + start,
            is_whole_file=self.is_whole_file and stop - start == self.rows,
        )


@dataclass(frozen=True)
class OpenedFile:
    """A file's fragments. One without columns still says which model it belongs to."""

    source: Source | None = None
    fragments: tuple[Fragment, ...] = ()
    empty_model: str | None = None
    is_unread: bool = False  # only its header was looked at
    is_guess: bool = False  # `empty_model` is only the name of a file or folder


def open_file(
    job_input: JobInput, file: File, staged: str | None, most_rows: int, trusts_footer: bool = True
) -> OpenedFile:
    """What Polars cannot read as it is, such as text, is copied to `staged`; with None, only its header is read."""
    spec, path = job_input.spec, file.entry.path
    kind = spec.format or text.format_of(path) or ("csv" if spec.separator or spec.names else "parquet")
    data: str | pl.DataFrame = pl.DataFrame() if file.entry.is_folder else path
    if isinstance(data, str) and kind != "parquet":
        text_file = text.TextFile(path, job_input.input, kind, spec)
        if staged is None:
            data = pl.DataFrame(schema=text.header(text_file))
        else:
            text.to_parquet(text_file, data := staged, columns_in_sql(job_input))
    parquet = None
    with reading(path):
        if isinstance(data, str):
            parquet = ParquetFile.open(data)
            schema = parquet.schema(odd := parquet.odd_columns())
            if odd:
                parquet = parquet.copy(staged, without=odd) if staged else None
                data = parquet.path if parquet else pl.DataFrame(schema=schema).drop(odd)
        else:
            schema = data.schema
        if not schema:
            return _without_columns(job_input, file)
        facts: dict[str, Any] = {"keys": file.keys, "model": file.name, "origin": file.origin, "fold": file.fold}
        source = describe(job_input, path, data, schema, **facts, format=kind)
    if source is None or parquet is None:
        return OpenedFile(source, is_unread=source is not None)
    if staged:
        source, parquet = _verified(source, parquet, staged, trusts_footer)
    fragments = [part for fragment in _row_groups(source, parquet.footer) for part in _cut(fragment, most_rows)]
    return _opened(source, [*map(_confirmed if trusts_footer else _measured, fragments)])


def _verified(source: Source, parquet: ParquetFile, staged: str, trusts_footer: bool) -> tuple[Source, ParquetFile]:
    used = {name for selector in source.selectors.values() for name in selector.meta.root_names()}
    used = used.union(source.filter.columns if source.filter else ()) - {*source.keys}
    with reading(source.name):
        parquet.verify(used)
        if not (claim := parquet.false_claim(used)):
            return source, parquet
        if not trusts_footer:
            return replace(source, data=staged), parquet.copy(staged, without=())
    raise WrongFooter(source.input, source.name, claim)


def _confirmed(fragment: Fragment) -> Fragment:
    """Checks the bounds that the job rests on before any shard has read the rows."""
    early = (*LABELS, "user_id") if fragment.source.kind.is_read_on_demand else LABELS
    for name, (low, high) in fragment.ranges.items():
        if low > high:
            raise fragment.wrong_bounds(name)
        if name in early:
            confirm(fragment, name)
    return fragment


def confirm(fragment: Fragment, name: str) -> None:
    """Reads one column, for any value beyond its bounds."""
    column, (low, high) = pl.col(fragment.source.columns[name]), fragment.ranges[name]
    column = column.cast(pl.String) if is_text(fragment.source.types[name]) else column
    is_inside = column == low if low == high else column.is_between(pl.lit(low), pl.lit(high))
    with reading(fragment.source.name):
        inside = fragment.scan().filter(is_inside).select(pl.len()).collect().item()
    if inside != fragment.rows:
        raise fragment.wrong_bounds(name)


def _measured(fragment: Fragment) -> Fragment:
    """With the ranges that its rows have."""
    source = fragment.source
    names = [name for name in _bounded(source) if source.types[name].is_numeric() or source.types[name] == pl.String]
    with reading(source.name):
        rows = fragment.scan().select(source.selectors[name].alias(name) for name in names).collect()
    return replace(fragment, ranges={one.name: (one.min(), one.max()) for one in rows if not one.has_nulls()})


def is_wide(dtype: pl.DataType) -> bool:
    """Whether only their bounds can tell that ids of this type fit Int64."""
    return dtype in (pl.UInt64, pl.Int128, pl.UInt128) or dtype.is_decimal()


def _bounded(source: Source) -> list[str]:
    """The columns whose bounds are of use. Each costs a check."""
    return [
        name
        for name, dtype in source.types.items()
        if (name in ("user_id", "rank", *LABELS) or (name == "item_id" and not is_text(dtype)))
        and (dtype.is_numeric() if name == "rank" else dtype.is_integer() or is_wide(dtype) or is_text(dtype))
        and not source.is_list(name)
    ]


def _opened(source: Source, fragments: list[Fragment]) -> OpenedFile:
    return OpenedFile(source, tuple(replace(fragment, is_whole_file=len(fragments) == 1) for fragment in fragments))


def _without_columns(job_input: JobInput, file: File) -> OpenedFile:
    if not job_input.kind.has_models or is_left_out(job_input, file.keys, file.entry.path):
        return OpenedFile()
    given = {ours: theirs for ours, theirs in job_input.spec.columns.items() if ours == "model" and theirs in file.keys}
    key = match(job_input.input, list(file.keys), ["model"], given, file.entry.path).get("model")
    if key is None or file.origin is None:
        return OpenedFile(empty_model=file.name, is_guess=file.origin is not None)
    return OpenedFile(empty_model=file.keys[key])


def open_frame(job_input: JobInput, frame: pl.DataFrame, model: str | None, most_rows: int) -> OpenedFile:
    name = f"The {job_input.input} frame" + (f" of {model!r}" if model else "")
    origin = None if model else name
    with reading(name):
        source = describe(job_input, name, frame, frame.schema, keys={}, model=model or "model", origin=origin)
    if source and job_input.spec.format:
        source = replace(
            source, notices=(*source.notices, without_effect(job_input.input, "format", "it is for files"))
        )
    if source is None or frame.is_empty():
        return OpenedFile(source)
    weight = frame.height
    if "items" in source.columns:
        weight += frame.select(pl.col(source.columns["items"]).explode().len()).item()
    return _opened(source, [*map(_measured, _cut(Fragment(source, 0, frame.height, weight), most_rows // 2))])


def _row_groups(source: Source, footer: Any) -> Iterator[Fragment]:
    leaves = {footer.schema.column(at).path: at for at in range(footer.num_columns)}
    if len(leaves) < footer.num_columns:
        raise InputError(f"{source.name} has two columns of one name. Rename one.")
    wanted = {ours: leaves[source.columns[ours]] for ours in _bounded(source) if source.columns[ours] in leaves}
    items = [at for path, at in leaves.items() if path.startswith(f"{source.columns.get('items')}.")]
    ids = [at for path, at in leaves.items() if path == source.columns.get("item_id")]
    ids += [at for at in items if source.fields.get("items") in (None, footer.schema.column(at).name)]
    pending, offset = None, 0
    for group in map(footer.row_group, range(footer.num_row_groups)):
        if not group.num_rows:
            continue
        ranges = {ours: found for ours, at in wanted.items() if (found := _range(ours, group.column(at).statistics))}
        weight = group.column(items[0]).num_values if items else group.num_rows
        may_be_padded = len(ids) != 1 or _may_hold_padding(group.column(ids[0]).statistics)
        fragment = Fragment(source, offset, group.num_rows, weight, ranges, may_be_padded=may_be_padded)
        offset += group.num_rows
        if pending and pending.weight + fragment.weight <= _SMALL_GROUP:
            fragment = _joined(pending, fragment)
        elif pending:
            yield pending
        pending = fragment
    if pending:
        yield pending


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
    low = statistics.min_raw
    return bool(low <= b"-1" or statistics.converted_type == "DECIMAL" if isinstance(low, bytes) else low < 0)


def _joined(first: Fragment, second: Fragment) -> Fragment:
    ranges = {
        name: (min(low, second.ranges[name][0]), max(high, second.ranges[name][1]))
        for name, (low, high) in first.ranges.items()
        if name in second.ranges
    }
    rows, weight = first.rows + second.rows, first.weight + second.weight
    may_be_padded = first.may_be_padded or second.may_be_padded
    return replace(first, rows=rows, weight=weight, ranges=ranges, is_whole_file=False, may_be_padded=may_be_padded)


def bundles(fragments: Iterable[Fragment]) -> Iterator[list[Fragment]]:
    """Neighbours that one scan can read: parts of a file, or small files. A scan costs as much as 150,000 rows."""
    bundle: list[Fragment] = []
    for fragment in fragments:
        if bundle and not _continues(bundle[-1], fragment):
            yield bundle
            bundle = []
        bundle.append(fragment)
    if bundle:
        yield bundle


def _continues(first: Fragment, second: Fragment) -> bool:
    if first.labels != second.labels:
        return False
    if first.source is second.source:
        return first.offset + first.rows == second.offset

    def likeness(source: Source) -> object:
        where = source.filter and [str(source.filter.predicate), *map(str, source.filter.readings.values())]
        return source.columns, source.types, source.keys, where, [*map(str, source.selectors.values())]

    are_small_files = all(
        fragment.is_whole_file and fragment.weight < _SMALL_FILE and isinstance(fragment.source.data, str)
        for fragment in (first, second)
    )
    return are_small_files and first.source.has("user_id") and likeness(first.source) == likeness(second.source)


def as_one(bundle: list[Fragment]) -> Fragment:
    whole = functools.reduce(_joined, bundle)
    if whole.source is bundle[-1].source:
        return whole
    return replace(whole, source=replace(whole.source, data=[str(fragment.source.data) for fragment in bundle]))


def _cut(fragment: Fragment, most_rows: int) -> Iterator[Fragment]:
    parts = min(-(-fragment.weight // most_rows), fragment.rows)
    for start, stop in itertools.pairwise(fragment.rows * part // parts for part in range(parts + 1)):
        yield fragment.part(start, stop)
