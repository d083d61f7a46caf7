"""From a file's schema and path to a Source."""

from collections.abc import Iterator

import polars as pl

from evaljob.config import Scores
from evaljob.config.idle import without_effect
from evaljob.errors import InputError
from evaljob.inputs.columns.choice import choose_columns
from evaljob.inputs.columns.names import NONE, plain
from evaljob.inputs.filters import columns_in, compile_filter, compile_value
from evaljob.inputs.scores.columns import score_columns
from evaljob.inputs.sources import LABELS, SCORE_BESIDE_RANK, JobInput, Source, scan_with_keys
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
    input, spec = job_input.input, job_input.spec
    keys = {key: value for key, value in keys.items() if plain(key) not in map(plain, schema)}
    if is_left_out(job_input, keys, name):
        return None
    untyped = {*keys, *(column for column in schema if format != "parquet" and schema[column] == pl.String)}
    schema = pl.Schema({**schema, **dict.fromkeys(keys, pl.String())})
    choice = choose_columns(job_input, schema, name, is_named=origin is None)
    found, fields, wanted = choice.found, choice.fields, job_input.kind.columns
    is_wide = isinstance(spec, Scores) and spec.wide
    if isinstance(spec, Scores):
        found |= score_columns(job_input.job, schema, {*found.values(), *keys}, untyped, name)

    where, row_filter = job_input.where, None
    in_sql = {plain(column) for column in columns_in_sql(job_input)}
    taken = {*found.values(), *(column for column in schema if plain(column) in in_sql)}
    _refuse_extensions(schema, taken, name)
    unused = {column: dtype for column, dtype in schema.items() if column not in taken and column not in keys}
    notices = (*choice.notices, *_idle_keys(job_input, found, format))
    rating = compile_value(choice.rating, scan_with_keys(data, keys), untyped, name) if choice.rating else None
    if where and not _is_about_keys(where, keys):
        row_filter = compile_filter(where, scan_with_keys(data, keys), untyped, name)
    filtered = frozenset(label for label in LABELS if row_filter and found.get(label) in row_filter.columns)
    labels = {} if fold is None or "fold" not in wanted else {"fold": fold}
    for label in LABELS:
        if label in found and found[label] in keys:
            if (value := keys[found.pop(label)]) is None:
                if label == "seed":
                    continue
                raise InputError(
                    f"{name} lies in the partition of rows whose {label} is null. Leave it out with `where`."
                )
            labels.setdefault(label, value)
    found = {ours: theirs for ours, theirs in found.items() if ours not in labels}
    is_named = "model" in wanted and not is_wide and (origin is None or "model" not in {**found, **labels})
    if is_named:
        found.pop("model", None)
        labels["model"] = model
    used = {*found.values(), *(row_filter.columns if row_filter else ())}
    used |= {*rating.meta.root_names()} if rating is not None else set()
    computed = {"rating": pl.Float64()} if choice.rating else {}
    types = {ours: computed.get(ours) or schema[theirs] for ours, theirs in found.items()}
    if "items" in found:
        types |= {
            ours: _element_type(types[ours], fields.get(ours))
            for ours in {"items", "rank", "score", SCORE_BESIDE_RANK} & {*found}
        }
    _refuse_odd_types(types, found, name)
    keys = {key: value for key, value in keys.items() if key in used}
    return Source(
        input,
        name,
        data,
        keys,
        found,
        types,
        labels,
        row_filter,
        fields,
        filtered,
        name_origin=origin if is_named else None,
        is_untyped=format not in ("parquet", "jsonl"),
        rating=rating,
        is_unrated=choice.is_unrated,
        where=spec.where,
        unused=unused,
        notices=notices,
    )


def columns_in_sql(job_input: JobInput) -> list[str]:
    """Those that `where` and `rating` name."""
    settings = {"where": job_input.where, "rating": job_input.rating}
    return [column for key, sql in settings.items() if sql is not None for column in columns_in(sql, key)]


def _idle_keys(job_input: JobInput, found: dict[str, str], format: str) -> Iterator[Notice]:
    read = {plain(theirs) for theirs in found.values()}
    for ours, theirs in job_input.spec.columns.items():
        if theirs != NONE and plain(theirs) not in read:
            yield without_effect(job_input.input, f"columns.{ours}", f"the job does not need {theirs!r}")
    for key in ("encoding", "date_order"):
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


def _element_type(dtype: pl.DataType, field: str | None) -> pl.DataType:
    items = pl.Series(dtype=dtype).explode()
    return (items.struct.field(field) if field else items).dtype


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


def _refuse_odd_types(types: dict[str, pl.DataType], found: dict[str, str], name: str) -> None:
    for ours, dtype in types.items():
        if ours != "features" and (dtype.is_nested() or dtype in (pl.Object, pl.Duration)):
            raise InputError(
                f"{name}: column {found[ours]!r} holds values of type {dtype}. Store plain numbers or text there, "
                "or name another column in `columns`."
            )
