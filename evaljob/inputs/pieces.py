"""A source as pieces of bounded size, with what the Parquet footer says of each."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import polars as pl
import pyarrow.parquet as pq

from evaljob import storage
from evaljob.errors import InputError
from evaljob.inputs import text
from evaljob.inputs.columns import match
from evaljob.inputs.describe import describe, is_left_out
from evaljob.inputs.files import File
from evaljob.inputs.filters import columns_in
from evaljob.inputs.sources import COLUMNS, LABELS, Request, Source, reading

_SMALL_FILE = 1 << 18
_SMALL_GROUP = 1 << 16  # smaller row groups are read together


@dataclass(frozen=True, eq=False)
class Piece:
    """`weight` counts the items of a list column as rows. `ranges` are by our name, for columns without nulls."""

    source: Source
    offset: int
    rows: int
    weight: int
    ranges: dict[str, tuple[Any, Any]] = field(default_factory=dict)
    first_row: int = 0  # in the whole input
    is_whole_file: bool = False

    @property
    def labels(self) -> dict[str, str]:
        constant = {
            name: str(low)
            for name, (low, high) in self.ranges.items()
            if name in LABELS and low == high and type(low) in (str, int)
        }
        return constant | self.source.labels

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
class Opened:
    """A file's pieces. One without columns still says which model it belongs to."""

    source: Source | None = None
    pieces: tuple[Piece, ...] = ()
    empty_model: str | None = None
    is_unread: bool = False  # only its header was looked at
    is_guess: bool = False  # `empty_model` is only the name of a file or folder


def open_file(request: Request, file: File, staged: str | None, most_rows: int) -> Opened:
    """Text is parsed once, into Parquet at `staged`; with None, only its header is read."""
    spec, path = request.spec, file.entry.path
    kind = spec.format or text.format_of(path) or ("csv" if spec.separator or spec.names else "parquet")
    data: str | pl.DataFrame = pl.DataFrame() if file.entry.is_folder else path
    if isinstance(data, str) and kind != "parquet":
        options: dict[str, Any] = {"separator": spec.separator, "names": spec.names, "columns": spec.columns}
        if staged is None:
            data = pl.DataFrame(
                schema=dict.fromkeys(text.header(path, table=request.table, format=kind, **options), str)
            )
        else:
            filtered = columns_in(request.where) if request.where else []
            text.to_parquet(path, data := staged, table=request.table, format=kind, untyped=filtered, **options)
    footer = None
    with reading(path):
        if isinstance(data, str):
            with storage.open_file(data) as stream:
                footer = pq.read_metadata(stream)
        schema = pl.Schema(footer.schema.to_arrow_schema() if footer else data.schema)  # type: ignore[union-attr]
        if not schema:
            return _without_columns(request, file)
        facts: dict[str, Any] = {"keys": file.keys, "model": file.name, "origin": file.origin, "fold": file.fold}
        source = describe(request, path, data, schema, **facts, format=kind)
    if source is None or footer is None:
        return Opened(source, is_unread=source is not None)
    return _opened(source, [part for piece in _row_groups(source, footer) for part in _cut(piece, most_rows)])


def _opened(source: Source, pieces: list[Piece]) -> Opened:
    return Opened(source, tuple(replace(piece, is_whole_file=len(pieces) == 1) for piece in pieces))


def _without_columns(request: Request, file: File) -> Opened:
    if "model" not in COLUMNS[request.table] or is_left_out(request, file.keys, file.entry.path):
        return Opened()
    given = {ours: theirs for ours, theirs in request.spec.columns.items() if ours == "model" and theirs in file.keys}
    key = match(request.table, list(file.keys), ["model"], given, file.entry.path).get("model")
    if key is None or file.origin is None:
        return Opened(empty_model=file.name, is_guess=file.origin is not None)
    return Opened(empty_model=file.keys[key])


def open_frame(request: Request, frame: pl.DataFrame, model: str | None, most_rows: int) -> Opened:
    name = f"The {request.table} frame" + (f" of {model!r}" if model else "")
    origin = None if model else name
    with reading(name):
        source = describe(request, name, frame, frame.schema, keys={}, model=model or "model", origin=origin)
    if source is None or frame.is_empty():
        return Opened(source)
    weight = frame.height
    if "items" in source.columns:
        weight += frame.select(pl.col(source.columns["items"]).explode().len()).item()
    pieces = []
    for piece in _cut(Piece(source, 0, frame.height, weight), most_rows // 2):
        rows = frame.slice(piece.offset, piece.rows)
        ids = (
            ours for ours in ("user_id", "rank", "model", "fold") if ours in source.columns and not source.is_list(ours)
        )
        known = {ours: rows[source.columns[ours]] for ours in ids if _has_order(source.types[ours])}
        ranges: dict[str, Any] = {
            ours: (column.min(), column.max()) for ours, column in known.items() if not column.has_nulls()
        }
        pieces.append(replace(piece, ranges=ranges))
    return _opened(source, pieces)


def _has_order(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype == pl.String


def _row_groups(source: Source, footer: Any) -> Iterator[Piece]:
    leaves = {footer.schema.column(at).path: at for at in range(footer.num_columns)}
    if len(leaves) < footer.num_columns:
        raise InputError(f"{source.name} has two columns of one name. Rename one.")
    wanted = {ours: leaves[theirs] for ours, theirs in source.columns.items() if theirs in leaves}
    items = [at for path, at in leaves.items() if path.startswith(f"{source.columns.get('items')}.")]
    pending, offset = None, 0
    for group in map(footer.row_group, range(footer.num_row_groups)):
        if not group.num_rows:
            continue
        ranges = {ours: found for ours, at in wanted.items() if (found := _range(group.column(at).statistics))}
        piece = Piece(
            source, offset, group.num_rows, group.column(items[0]).num_values if items else group.num_rows, ranges
        )
        offset += group.num_rows
        if pending and pending.weight + piece.weight <= _SMALL_GROUP:
            piece = _joined(pending, piece)
        elif pending:
            yield pending
        pending = piece
    if pending:
        yield pending


def _range(statistics: Any) -> tuple[Any, Any] | None:
    if statistics is None or not statistics.has_min_max or statistics.null_count != 0:
        return None
    try:
        return statistics.min, statistics.max
    except (UnicodeDecodeError, OverflowError, ValueError):  # text cut inside a character, a time out of range
        return None


def _joined(first: Piece, second: Piece) -> Piece:
    ranges = {
        name: (min(low, second.ranges[name][0]), max(high, second.ranges[name][1]))
        for name, (low, high) in first.ranges.items()
        if name in second.ranges
    }
    return Piece(
        first.source, first.offset, first.rows + second.rows, first.weight + second.weight, ranges, first.first_row
    )


def bundles(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    """Neighbours that one scan can read: parts of a file, or small files. A scan costs as much as 150,000 rows."""
    bundle: list[Piece] = []
    for piece in pieces:
        if bundle and not _continues(bundle[-1], piece):
            yield bundle
            bundle = []
        bundle.append(piece)
    if bundle:
        yield bundle


def _continues(first: Piece, second: Piece) -> bool:
    if first.labels != second.labels:
        return False
    if first.source is second.source:
        return first.offset + first.rows == second.offset

    def likeness(source: Source) -> object:
        where = source.filter and [str(source.filter.predicate), *map(str, source.filter.readings.values())]
        return source.columns, source.types, source.keys, where

    are_small_files = all(
        piece.is_whole_file and piece.weight < _SMALL_FILE and isinstance(piece.source.data, str)
        for piece in (first, second)
    )
    return are_small_files and first.source.has("user_id") and likeness(first.source) == likeness(second.source)


def as_one(bundle: list[Piece]) -> Piece:
    whole = functools.reduce(_joined, bundle)
    if whole.source is bundle[-1].source:
        return whole
    return replace(whole, source=replace(whole.source, data=[str(piece.source.data) for piece in bundle]))


def _cut(piece: Piece, most_rows: int) -> Iterator[Piece]:
    parts = min(-(-piece.weight // most_rows), piece.rows)
    for start, stop in itertools.pairwise(piece.rows * part // parts for part in range(parts + 1)):
        yield piece.part(start, stop)
