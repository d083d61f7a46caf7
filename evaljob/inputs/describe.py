"""From a file's schema and path to a Source."""

import polars as pl

from evaljob.errors import InputError
from evaljob.inputs import columns
from evaljob.inputs.filters import columns_in, compile_filter
from evaljob.inputs.needs import choose_columns
from evaljob.inputs.score_columns import score_columns
from evaljob.inputs.sources import COLUMNS, LABELS, Request, Source, scan_with_keys
from evaljob.job import Scores


def describe(
    request: Request,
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
    table, spec = request.table, request.spec
    keys = {key: value for key, value in keys.items() if columns.plain(key) not in map(columns.plain, schema)}
    if is_left_out(request, keys, name):
        return None
    untyped = {*keys, *(column for column in schema if format != "parquet" and schema[column] == pl.String)}
    schema = pl.Schema({**schema, **dict.fromkeys(keys, pl.String())})
    wanted = [column for column in COLUMNS[table] if column != "features" or request.features or column in spec.columns]
    is_wide = isinstance(spec, Scores) and spec.wide
    found = columns.match(table, schema.names(), wanted[is_wide:], spec.columns, name)
    fields = choose_columns(request, found, schema, name)
    if isinstance(spec, Scores):
        found |= score_columns(request.job, schema, {*found.values(), *keys}, untyped, name)

    where, row_filter = request.where, None
    _refuse_extensions(schema, {*found.values(), *(columns_in(where) if where else ())}, name)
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
    types = {ours: schema[theirs] for ours, theirs in found.items()}
    if "items" in found:
        types |= {ours: _element_type(types[ours], fields.get(ours)) for ours in {"items", "rank", "score"} & {*found}}
    _refuse_odd_types(types, found, name)
    keys = {key: value for key, value in keys.items() if key in used}
    name_origin, is_delimited = origin if is_named else None, format not in ("parquet", "jsonl")
    return Source(
        table, name, data, keys, found, types, labels, row_filter, fields, filtered, name_origin, is_delimited
    )


def is_left_out(request: Request, keys: dict[str, str | None], name: str) -> bool:
    """Whether the keys in a file's path are enough to fail `where`."""
    if not (where := request.where) or not _is_about_keys(where, keys):
        return False
    row = scan_with_keys(pl.DataFrame({"one row": [0]}), keys)
    return compile_filter(where, row, set(keys), name).apply(row).collect().is_empty()


def _is_about_keys(where: str, keys: dict[str, str | None]) -> bool:
    return {columns.plain(name) for name in columns_in(where)} <= {columns.plain(key) for key in keys}


def _element_type(dtype: pl.DataType, field: str | None) -> pl.DataType:
    items = pl.Series(dtype=dtype).explode()
    return (items.struct.field(field) if field else items).dtype


def _refuse_extensions(schema: pl.Schema, used: set[str], name: str) -> None:
    for column, dtype in schema.items():
        if (kind := _extension_in(dtype)) and columns.plain(column) in map(columns.plain, used):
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
