"""What a job asks of an input, and one file or frame of it."""

import contextlib
import datetime
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import polars as pl
import pyarrow as pa

from evaljob import storage
from evaljob.config import Input, Job, Log, Scores, Truth, dates
from evaljob.config.splits import SplitPlan, plan_split
from evaljob.errors import InputError, RunError, setting
from evaljob.inputs.declared import DECLARED, InputKind
from evaljob.inputs.filters import Filter
from evaljob.metrics import Metric
from evaljob.notices import Notice

LABELS = ("model", "seed", "fold", "date", "list_id")  # always text, and often the same for a whole file

# Prefixes of the columns that the job names: a segment's attribute, and a score.
SEGMENT, VALUE = "segment:", "value:"
SCORE = "score:"  # and a model of a log's `models`; alone, the score of whichever model the row is of
TAGS = "tags:"  # a column of [items] that groups them
FURTHER = "further:"  # a column that only a plug-in reads
SCORE_BESIDE_RANK = "score beside rank"  # a score beside ranks that go by another name: the two must agree
# What fills a short list: −1, also as an unsigned integer, and the tokens of sequence models.
PADDING = ("-1", str(2**32 - 1), str(2**64 - 1), "", "[PAD]", "<PAD>", "<pad>")
IN_LISTS = ("items", "rank", "score", SCORE_BESIDE_RANK)  # beside a list column of items, these are lists too


class Training(NamedTuple):
    """One model, or one of its repeated trainings. Each is scored on its own."""

    model: str
    seed: str | None = None

    def __str__(self) -> str:
        return repr(self.model) + ("" if self.seed is None else f" (seed {self.seed})")


def is_wide(spec: Input | None) -> bool:
    return (isinstance(spec, Scores) and spec.wide) or (isinstance(spec, Log) and bool(spec.models))


@dataclass(frozen=True)
class JobInput:
    """What a job wants of one input."""

    input: str
    job: Job
    date: datetime.date
    features: bool = False  # whether a metric compares items
    metrics: tuple[Metric, ...] = ()
    tagged: tuple[str, ...] = ()  # the columns of [items] that group them

    @property
    def kind(self) -> InputKind:
        return DECLARED[self.input]

    @property
    def spec(self) -> Input:
        return self.job.inputs[self.input]

    @cached_property
    def split(self) -> SplitPlan | None:
        return plan_split(self.job.split, self.date) if self.job.split and self.kind.is_split else None

    @property
    def is_wide(self) -> bool:
        """Whether each column is a model."""
        return is_wide(self.spec)

    @property
    def metric_columns(self) -> set[str]:
        return {column for metric in self.metrics for column in metric.columns}

    @property
    def where(self) -> str | None:
        if self.spec.where is None:
            return None
        where, *more = dates.expand(self.spec.where, self.date)
        if more:
            raise InputError(f"[{self.input}] where takes no range. Write BETWEEN '{{date-7}}' AND '{{date-1}}'.")
        return where

    @property
    def rating(self) -> str | None:
        """As SQL."""
        rating = self.spec.rating if isinstance(self.spec, Truth) else None
        return None if rating is None else rating if isinstance(rating, str) else f"{rating:.15g}"


@dataclass(frozen=True, eq=False)
class Source:
    """One file or frame, and how our columns are made from it."""

    input: str
    name: str  # as the user knows it
    data: str | list[str] | pl.DataFrame  # Parquet, or rows in memory
    keys: dict[str, str | None]  # from the path; they read as columns
    columns: dict[str, str]  # our name to theirs
    types: dict[str, pl.DataType]  # by our name
    labels: dict[str, str] = field(default_factory=dict)
    filter: Filter | None = None
    fields: dict[str, str] = field(default_factory=dict)  # in a list of structs, by our name
    filtered_labels: frozenset[str] = frozenset()  # the path's labels that `where` looks at
    name_origin: str | None = None  # set if the model is named after a file or folder
    is_untyped: bool = False  # delimited text, in which 7 is no more a number than 007
    rating: pl.Expr | None = None  # if it is computed; `columns` then has its SQL
    is_unrated: bool = False  # neither a column nor the job says which rows of truth are relevant
    where: str | None = None  # as the job has it, for hints
    unused: dict[str, pl.DataType] = field(default_factory=dict)
    notices: tuple[Notice, ...] = ()

    @property
    def kind(self) -> InputKind:
        return DECLARED[self.input]

    def has(self, column: str) -> bool:
        return column in self.columns or column in self.labels

    @property
    def has_scores(self) -> bool:
        return any(name == "score" or name.startswith(SCORE) for name in self.columns)

    def is_list(self, column: str) -> bool:
        return "items" in self.columns and column in IN_LISTS

    @property
    def is_by_fold(self) -> bool:
        """Whether it holds one score for each model and fold, and no users."""
        is_labelled = self.has("model") or self.has("seed")
        return self.kind.has_values and self.has("fold") and is_labelled and not self.has("user_id")

    @property
    def selectors(self) -> dict[str, pl.Expr]:
        """Each of our columns, from the file's."""
        stored = {ours: pl.col(theirs) for ours, theirs in self.columns.items()}
        return stored if self.rating is None else stored | {"rating": self.rating}

    def filter_hint(self, condition: str) -> str:
        """The job's `where` with one more condition."""
        return setting("where", f"({self.where}) AND {condition}" if self.where else condition)

    def scan(self) -> pl.LazyFrame:
        return scan_with_keys(self.data, self.keys)


def scan_with_keys(data: str | list[str] | pl.DataFrame, keys: dict[str, str | None]) -> pl.LazyFrame:
    if isinstance(data, pl.DataFrame):
        rows = data.lazy()
    else:  # with statistics, a wrong footer would hide rows from every filter, also from those that check it
        rows = pl.scan_parquet(data, glob=False, hive_partitioning=False, use_statistics=False)
    return rows.with_columns(pl.lit(value, pl.String).alias(key) for key, value in keys.items()) if keys else rows


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn a reader's failure into a message that names the file."""
    try:
        yield
    except InputError as error:  # raised inside a query, it gets Polars' account of the expression
        raise InputError(str(error).partition("\n\nThis error occurred")[0]) from None
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, pa.ArrowException, OSError) as error:
        if isinstance(error, MemoryError):
            raise
        # Over a network the fault may pass, so the finished shards are kept for the next try.
        if storage.is_remote(name) and (
            isinstance(error, OSError) or re.search(r"(?i)object.store|s3 error", str(error))
        ):
            raise RunError(f"Cannot read {name}: {str(error).splitlines()[0]}") from None
        raise InputError(
            f"Cannot read {name}: {str(error).splitlines()[0].rstrip('.')}. If it is cut off or damaged, write it "
            "again; if it is not Parquet, set `format`."
        ) from None
