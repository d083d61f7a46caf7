"""From a file's schema and path to a Source."""

import functools
from collections.abc import Iterator

import polars as pl

from evaljob.config.idle import without_effect
from evaljob.errors import InputError
from evaljob.inputs.columns.choice import Choice, choose_columns
from evaljob.inputs.columns.names import NONE, plain
from evaljob.inputs.filters import columns_in, compile_filter, compile_value
from evaljob.inputs.scores.columns import score_columns
from evaljob.inputs.sources import FURTHER, IN_LISTS, LABELS, TAGS, JobInput, Source, scan_with_keys
from evaljob.notices import Notice

_DELIMITED = ("csv", "tsv")


def describe(
    job_input: JobInput,
    name: str,
    data: str | pl.DataFrame,
    schema: pl.Schema,
    *,
    keys: dict[str, str | None],
    model: str,
    origin: str | None,
    fold: str | None = None,
    format: str = "parquet",
) -> Source | None:
    """Match a file's columns to ours. None if the keys in its path fail `where`.

    `model` is the name taken from `origin`, for want of a column or key; without an origin it overrules both.
    """
    keys = {key: value for key, value in keys.items() if plain(key) not in map(plain, schema)}
    if is_left_out(job_input, keys, name):
        return None
    untyped = {*keys, *(column for column in schema if format != "parquet" and schema[column] == pl.String)}
    schema = pl.Schema({**schema, **dict.fromkeys(keys, pl.String())})
    choice = choose_columns(job_input, schema, name, is_named=origin is None)
    found, kind, where = choice.found, job_input.kind, job_input.where
    if kind.has_values:
        found |= score_columns(job_input.job, schema, {*found.values(), *keys}, untyped, name)
    in_sql = {plain(column) for column in columns_in_sql(job_input)}
    taken = {*found.values(), *(column for column in schema if plain(column) in in_sql)}
    _refuse_extensions(schema, taken, name)
    read = [*found.values(), *choice.fields.values()]
    notices = (*choice.notices, *_idle_keys(job_input, read, format, is_frame=isinstance(data, pl.DataFrame)))

    rows = functools.partial(scan_with_keys, data, keys)
    rating = compile_value(choice.rating, rows(), untyped, name) if choice.rating else None
    row_filter = compile_filter(where, rows(), untyped, name) if where and not _is_about_keys(where, keys) else None
    filtered = row_filter.columns if row_filter else set()
    filtered_labels = frozenset(label for label in LABELS if found.get(label) in filtered)

    # Labels that the path gives hold for the whole file, and are no columns to read.
    labels = {label: keys[found.pop(label)] for label in LABELS if found.get(label) in keys}
    if nulls := [label for label, value in labels.items() if value is None and label != "seed"]:
        raise InputError(f"{name} lies in the partition of rows whose {nulls[0]} is null. Leave it out with `where`.")
    is_named = kind.has_models and not job_input.is_wide and (origin is None or "model" not in {*found, *labels})
    if kind.has_several_lists and "list_id" in found and "date" not in job_input.spec.columns:
        labels |= {"date": keys.get("date")}  # it tells lists apart if the list_id turns out to name rows
    labels |= {"model": model} if is_named else {}
    labels |= {"fold": fold} if fold is not None and "fold" in kind.columns else {}
    found = {ours: theirs for ours, theirs in found.items() if ours not in labels}
    used = {*found.values(), *filtered, *(() if rating is None else rating.meta.root_names())}
    return Source(
        job_input.input,
        name,
        data,
        {key: value for key, value in keys.items() if key in used},
        found,
        {ours: _type_of(ours, choice) for ours in found},
        {label: value for label, value in labels.items() if value is not None},
        row_filter,
        choice.fields,
        filtered_labels,
        name_origin=origin if is_named else None,
        is_untyped=format not in ("parquet", "jsonl"),
        rating=rating,
        is_unrated=choice.is_unrated,
        where=job_input.spec.where,
        unused={column: dtype for column, dtype in schema.items() if column not in taken and column not in keys},
        notices=notices,
    )


def columns_in_sql(job_input: JobInput) -> list[str]:
    """Those that `where` and `rating` name."""
    settings = {"where": job_input.where, "rating": job_input.rating}
    if job_input.rating and job_input.rating.isidentifier():  # loading the parser would take half a second
        return [job_input.rating, *(columns_in(job_input.where) if job_input.where else ())]
    return [column for key, sql in settings.items() if sql is not None for column in columns_in(sql, key)]


def _idle_keys(job_input: JobInput, columns: list[str], format: str, *, is_frame: bool) -> Iterator[Notice]:
    read = {*map(plain, columns)}
    for ours, theirs in job_input.spec.columns.items():
        if theirs != NONE and plain(theirs) not in read:
            yield without_effect(job_input.input, f"columns.{ours}", f"the job does not need {theirs!r}")
    for key in ("encoding",) if is_frame else ("encoding", "date_order"):
        if getattr(job_input.spec, key) and format not in (*_DELIMITED, "jsonl"):
            yield without_effect(job_input.input, key, "it is for text files")
    for key in ("separator", "names", "decimal"):
        if getattr(job_input.spec, key) and format not in _DELIMITED:
            yield without_effect(job_input.input, key, "it is for delimited text")


def is_left_out(job_input: JobInput, keys: dict[str, str | None], name: str) -> bool:
    """Whether the keys in a file's path are enough to fail `where`."""
    if not (where := job_input.where) or not _is_about_keys(where, keys):
        return False
    row = scan_with_keys(pl.DataFrame({"one row": [0]}), keys)
    return compile_filter(where, row, set(keys), name).apply(row).collect().is_empty()


def _is_about_keys(where: str, keys: dict[str, str | None]) -> bool:
    return {plain(name) for name in columns_in(where)} <= {plain(key) for key in keys}


def _type_of(ours: str, choice: Choice) -> pl.DataType:
    """Of a list column, that of its elements."""
    dtype = pl.Float64() if ours == "rating" and choice.rating else choice.schema[choice.found[ours]]
    if "items" in choice.found and ours in IN_LISTS:
        elements = pl.Series(dtype=dtype).explode()
        dtype = (elements.struct.field(choice.fields[ours]) if ours in choice.fields else elements).dtype
    while ours.startswith(TAGS) and isinstance(dtype, pl.List | pl.Array):
        dtype = pl.Series(dtype=dtype).explode().dtype
    if not ours.startswith(("features", FURTHER)) and (dtype.is_nested() or dtype in (pl.Object, pl.Duration)):
        raise InputError(
            f"{choice.name}: column {choice.found[ours]!r} holds values of type {dtype}. Store plain numbers or text "
            "there, or name another column in `columns`."
        )
    return dtype


def _refuse_extensions(schema: pl.Schema, used: set[str], name: str) -> None:
    for column, dtype in schema.items():
        if (kind := _extension_in(dtype)) and plain(column) in map(plain, used):
            raise InputError(
                f"{name}: column {column!r} has the extension type {kind}. Store plain text, numbers or lists there: "
                f"in pandas, frame[{column!r}].astype(str) makes labels."
            )


def _extension_in(dtype: object) -> str | None:
    if isinstance(dtype, pl.BaseExtension):
        return dtype.ext_name()
    if isinstance(dtype, pl.Struct):
        return next(filter(None, (_extension_in(field.dtype) for field in dtype.fields)), None)
    return _extension_in(dtype.inner) if isinstance(dtype, pl.List | pl.Array) else None
