"""One file or frame: which of its columns and path keys are ours."""

import contextlib
import datetime
from collections.abc import Iterator
from dataclasses import dataclass, field

import polars as pl
import pyarrow as pa

from evaljob import storage
from evaljob.errors import InputError, examples, unknown
from evaljob.inputs import columns
from evaljob.inputs.filters import Filter, compile_filter
from evaljob.job import Input, Job, Scores, dates

_LISTS = ("model", "user_id", "item_id", "items", "rank", "score", "fold", "date")
COLUMNS = {
    "truth": ("user_id", "item_id", "rating", "timestamp", "fold"),
    "recommendations": _LISTS,
    "previous": _LISTS,
    "log": ("model", "user_id", "item_id", "rating", "rank", "score", "list_id", "fold", "date"),
    "predictions": ("model", "user_id", "item_id", "row_id", "prediction", "actual", "fold"),
    "train": ("user_id", "item_id", "fold"),
    "items": ("item_id", "features"),
    "users": ("user_id",),
    "scores": ("model", "user_id", "fold"),
}
LABELS = ("model", "fold", "date", "list_id")  # always text, and often the same for a whole file

# Prefixes of the columns that the job names: a segment's attribute, and a score.
SEGMENT, VALUE = "segment:", "value:"


@dataclass(frozen=True)
class Request:
    """What a job wants of one input."""

    table: str
    job: Job
    date: datetime.date
    features: bool = False

    @property
    def spec(self) -> Input:
        return self.job.inputs[self.table]

    @property
    def where(self) -> str | None:
        if self.spec.where is None:
            return None
        where, *more = dates.expand(self.spec.where, self.date)
        if more:
            raise InputError(f"[{self.table}] where takes no range. Write BETWEEN '{{date-7}}' AND '{{date-1}}'.")
        return where


@dataclass(frozen=True, eq=False)
class Source:
    table: str
    name: str  # as the user knows it
    data: str | pl.DataFrame  # Parquet, or rows in memory
    keys: dict[str, str | None]  # from the path; they read as columns
    columns: dict[str, str]  # our name to theirs
    types: dict[str, pl.DataType]  # by our name
    labels: dict[str, str] = field(default_factory=dict)
    filter: Filter | None = None
    item_field: str | None = None  # in a list of structs
    filtered_labels: frozenset[str] = frozenset()  # the path's labels that `where` looks at
    name_origin: str | None = None  # set if the model is named after a file or folder

    def has(self, column: str) -> bool:
        return column in self.columns or column in self.labels

    @property
    def is_by_fold(self) -> bool:
        """Whether it holds one score for each model and fold, and no users."""
        return self.table == "scores" and self.has("fold") and self.has("model") and not self.has("user_id")

    def scan(self) -> pl.LazyFrame:
        return _scan(self.data, self.keys)


def _scan(data: str | pl.DataFrame, keys: dict[str, str | None]) -> pl.LazyFrame:
    rows = data.lazy() if isinstance(data, pl.DataFrame) else pl.scan_parquet(data, glob=False, hive_partitioning=False)
    return rows.with_columns(pl.lit(value, pl.String).alias(key) for key, value in keys.items()) if keys else rows


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn a reader's failure into a message that names the file."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, pa.ArrowException, OSError) as error:
        if isinstance(error, MemoryError) or (isinstance(error, OSError) and storage.is_remote(name)):
            raise
        raise InputError(
            f"Cannot read {name}: {str(error).splitlines()[0].rstrip('.')}. If it is cut off or damaged, write it "
            "again; if it is not Parquet, set `format`."
        ) from None


def score_name(column: str) -> str:
    return "".join(column.lower().split())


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
    is_text: bool = False,
) -> Source | None:
    """Match a file's columns to ours. None if the keys in its path fail `where`.

    `model` is the name taken from `origin`, for want of a column or key; without an origin it overrules both.
    """
    table, spec = request.table, request.spec
    keys = {key: value for key, value in keys.items() if columns.plain(key) not in map(columns.plain, schema)}
    untyped = {*keys, *(column for column in schema if is_text and schema[column] == pl.String)}
    schema = pl.Schema({**schema, **dict.fromkeys(keys, pl.String())})
    wanted = [column for column in COLUMNS[table] if column != "features" or request.features or column in spec.columns]
    is_wide = isinstance(spec, Scores) and spec.wide
    found = columns.match(table, schema.names(), wanted[is_wide:], spec.columns, name)
    item_field = _choose_columns(request, found, schema, name)
    if isinstance(spec, Scores):
        found |= _score_columns(request.job, schema, {*found.values(), *keys}, untyped, name)

    row_filter = compile_filter(where, _scan(data, keys), untyped, name) if (where := request.where) else None
    if row_filter and row_filter.columns <= set(keys):
        if row_filter.apply(_scan(pl.DataFrame({"one row": [0]}), keys)).collect().is_empty():
            return None
        row_filter = None

    filtered = frozenset(label for label in LABELS if row_filter and found.get(label) in row_filter.columns)
    labels = {} if fold is None or "fold" not in wanted else {"fold": fold}
    for label in LABELS:
        if label in found and found[label] in keys:
            if (value := keys[found.pop(label)]) is None:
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
    types = {ours: _element_type(schema[theirs], ours, item_field) for ours, theirs in found.items()}
    keys = {key: value for key, value in keys.items() if key in used}
    name_origin = origin if is_named else None
    return Source(table, name, data, keys, found, types, labels, row_filter, item_field, filtered, name_origin)


def _element_type(dtype: pl.DataType, ours: str, item_field: str | None) -> pl.DataType:
    if ours == "items" and isinstance(dtype, pl.List | pl.Array):
        inner = dtype.inner
        return pl.Schema({"item": inner.to_schema()[item_field or ""] if isinstance(inner, pl.Struct) else inner})[
            "item"
        ]
    return dtype


def _choose_columns(request: Request, found: dict[str, str], schema: pl.Schema, name: str) -> str | None:
    """Drop from `found` what the job will not read, and refuse a file that lacks what it must."""
    table, job, item_field = request.table, request.job, None

    def require(*choices: str) -> None:
        if not any(choice in found for choice in choices):
            raise InputError(
                f"{name} has no column {' or '.join(choices)}; it has {examples(schema, 12)}. "
                f'In [{table}], name yours: columns = {{ {choices[0]} = "your column" }}.'
            )

    def drop(*unread: str) -> None:
        for column in unread:
            found.pop(column, None)

    if table in ("recommendations", "previous", "log"):
        lists = [ours for ours in ("item_id", "items") if ours in found and schema[found[ours]].is_nested()]
        if lists and table != "log":
            found["items"] = found[lists[0]]
            drop("item_id", "rank", "score")
            if isinstance(inner := getattr(schema[found["items"]], "inner", None), pl.Struct):
                item_field = columns.match(table, list(inner.to_schema()), ["item_id"], {}, name).get("item_id")
                if item_field is None:
                    raise InputError(f"{name}: the structs in {found['items']!r} have no field item_id. Rename it.")
        else:
            drop("items")
            require("item_id")
            require("rank", "score")
            drop("score" if "rank" in found else "rank")
        if table == "log":
            require("rating")
            drop("date" if "list_id" in found else "list_id")
        require("date" if table == "previous" else "user_id")
    if table == "predictions":
        require("prediction")
        if "user_id" in found and "item_id" in found:
            drop("row_id")
        elif "actual" not in found:
            require("actual" if "row_id" in found or job.truth is None else "user_id")
            require("item_id")
        else:
            # Each row is its own unit.
            if "row_id" not in found and "user_id" in found:
                require("item_id", "row_id")
            drop("user_id", "item_id")
            found.update({"user_id": found.pop("row_id")} if "row_id" in found else {})
        if job.truth is None:
            require("actual")
    elif table not in ("items", "scores"):
        require("user_id")
    if table in ("truth", "train", "items"):
        require("item_id")
    if table == "truth" and job.truth and job.truth.threshold is not None:
        require("rating")
    if table == "truth" and "rating" not in found:
        drop("timestamp")
    if table == "items":
        require("features") if request.features else drop("features")
    if table == "users":
        for segment in job.segments:
            theirs = [column for column in schema if columns.plain(column) == columns.plain(segment)]
            if theirs:
                found[SEGMENT + segment] = segment if segment in theirs else theirs[0]
            elif segment != "activity":
                raise InputError(f"{name}: {unknown('segment column', segment, schema)}")
    return item_field


def _score_columns(job: Job, schema: pl.Schema, taken: set[str], untyped: set[str], name: str) -> dict[str, str]:
    is_wide = job.scores is not None and job.scores.wide
    theirs = [
        column
        for column, dtype in schema.items()
        if column not in taken
        and not column.startswith("__index_level_")
        and (column in untyped or dtype.is_numeric() or dtype in (pl.Boolean, pl.Null))
    ]
    if not theirs:
        raise InputError(f"{name} has no column of scores; it has {examples(schema, 12)}.")
    found = {column if is_wide else score_name(column): column for column in theirs}
    if len(found) < len(theirs):
        raise InputError(f"{name} has columns that differ only in case or spaces: {examples(theirs, 12)}. Rename one.")
    wanted = list(found) if is_wide or not job.metrics else [score_name(metric) for metric in job.metrics]
    if absent := [metric for metric in wanted if metric not in found]:
        raise InputError(f"{name}: {unknown('column of scores', absent[0], found)}")
    return {VALUE + metric: found[metric] for metric in wanted}
