"""Opening a file or a frame: from its columns to a source, and from its rows to fragments."""

from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from evaljob.config.idle import without_effect
from evaljob.grouping import batches
from evaljob.inputs import footers, text
from evaljob.inputs.columns.names import match
from evaljob.inputs.describe import columns_in_sql, describe, is_left_out
from evaljob.inputs.discovery.files import File
from evaljob.inputs.fragments import Fragment, joined
from evaljob.inputs.parquet import ParquetFile
from evaljob.inputs.sources import JobInput, Source, reading
from evaljob.inputs.text import dates

_SMALL_GROUP = 1 << 16  # smaller row groups are joined


@dataclass(frozen=True)
class OpenedFile:
    """A file's fragments. One without columns still says which model it belongs to."""

    source: Source | None = None
    fragments: tuple[Fragment, ...] = ()
    empty_model: str | None = None
    is_unread: bool = False  # only its header was looked at
    is_guess: bool = False  # `empty_model` is only the name of a file or folder


def open_file(job_input: JobInput, file: File, staged: str | None, most_rows: int, trusts_footer: bool) -> OpenedFile:
    """What Polars cannot read as it is, such as text, is copied to `staged`; with None, only its header is read."""
    spec, path = job_input.spec, file.entry.path
    format = spec.format or text.format_of(path) or ("csv" if spec.separator or spec.names else "parquet")
    schema, parquet = (None, None) if file.entry.is_folder else _as_parquet(job_input, path, format, staged)
    if not schema:
        return _without_columns(job_input, file)
    with reading(path):
        data = parquet.path if parquet else pl.DataFrame(schema=schema)
        named: dict[str, Any] = {"keys": file.keys, "model": file.name, "origin": file.origin, "fold": file.fold}
        source = describe(job_input, path, data, schema, **named, format=format)
    if source is None or parquet is None:
        return OpenedFile(source, is_unread=source is not None)
    if staged:
        source, parquet = _verified(source, parquet, staged, trusts_footer)
    groups = map(joined, batches(footers.row_groups(source, parquet), lambda group: group.weight, _SMALL_GROUP))
    fragments = (part for group in groups for part in group.cut(most_rows))
    return OpenedFile(source, tuple(map(footers.confirmed if trusts_footer else footers.measured, fragments)))


def _as_parquet(
    job_input: JobInput, path: str, format: str, staged: str | None
) -> tuple[pl.Schema, ParquetFile | None]:
    stored = path
    if format != "parquet":
        text_file = text.TextFile(path, job_input.input, format, job_input.spec)
        if staged is None:
            return text.header(text_file), None
        text.to_parquet(text_file, stored := staged, columns_in_sql(job_input))
    with reading(path):
        if (parquet := ParquetFile.open(stored)).odd_columns:
            return parquet.schema(), parquet.copy(staged) if staged else None
        return parquet.schema(), parquet


def _verified(source: Source, parquet: ParquetFile, staged: str, trusts_footer: bool) -> tuple[Source, ParquetFile]:
    used = {name for selector in source.selectors.values() for name in selector.meta.root_names()}
    used = used.union(source.filter.columns if source.filter else ()) - {*source.keys}
    with reading(source.name):
        parquet.verify(used)
        if not (claim := parquet.false_claim(used)):
            return source, parquet
        if not trusts_footer:
            return replace(source, data=staged), parquet.copy(staged)
    raise footers.WrongFooter(source.input, source.name, claim)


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
        if job_input.spec.date_order or job_input.kind.is_split:  # dates in text are settled as those of a text file
            as_file = text.TextFile(name, job_input.input, "csv", job_input.spec)
            frame = frame.with_columns(dates.corrections(as_file, frame.lazy(), columns_in_sql(job_input)))
        source = describe(job_input, name, frame, frame.schema, keys={}, model=model or "model", origin=origin)
    if source and job_input.spec.format:
        source = replace(source, notices=(*source.notices, without_effect(source.input, "format", "it is for files")))
    if source is None or frame.is_empty():
        return OpenedFile(source)
    weight = frame.height
    if "items" in source.columns:
        weight += frame.select(pl.col(source.columns["items"]).explode().len()).item()
    whole = Fragment(source, 0, frame.height, weight, file_rows=frame.height)
    return OpenedFile(source, tuple(map(footers.measured, whole.cut(most_rows // 2))))
