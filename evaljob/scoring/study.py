"""What is global to a job, settled once before any shard, and what a shard gives back."""

import datetime
import itertools
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol

import polars as pl

from evaljob.arrays import Array
from evaljob.inputs.read import Layout
from evaljob.inputs.runs import Runs
from evaljob.inputs.sources import Training
from evaljob.job import Job
from evaljob.job.resolve import find_metric
from evaljob.metrics import Metric
from evaljob.notices import Notice
from evaljob.stats.ranks import Ranks
from evaljob.stats.residuals import Residuals
from evaljob.stats.summary import Additive, Pair, Recipe, Summary, Sums

ALL = "all"


@dataclass(frozen=True)
class Family:
    """Metrics that share their input, and so their models and users."""

    table: str
    metrics: tuple[Metric, ...]
    trainings: tuple[Training, ...]  # sorted; the first axis of Scored

    @cached_property
    def models(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(training.model for training in self.trainings))

    def pairs(self, baseline: str | None) -> list[Pair]:
        """The pairs to report."""
        if baseline not in self.models:
            return list(itertools.combinations(range(len(self.models)), 2))
        return [(model, self.models.index(baseline)) for model, name in enumerate(self.models) if name != baseline]


class Contest(NamedTuple):
    """Two models that a gate sets against each other. It is judged as if the job had no others."""

    family: str  # by its table
    metric: str
    segment: str
    model: str
    rival: str


@dataclass(frozen=True)
class Study:
    job: Job
    date: datetime.date
    metrics: tuple[Metric, ...]
    families: tuple[Family, ...]
    layouts: dict[str, Layout]
    folds: tuple[str, ...]
    segments: tuple[str, ...]  # ALL comes first
    recipes: dict[str, Recipe]
    has_users: bool = True  # not so for scores that are one number for each fold
    text_ids: frozenset[str] = frozenset()  # shown as text, so that their type never depends on one day's values
    typical_rating: float = 0
    notices: tuple[Notice, ...] = ()  # from before any shard ran

    @property
    def fold_count(self) -> int:
        """A job without folds counts as one."""
        return max(len(self.folds), 1)

    @property
    def user_type(self) -> pl.DataType:
        return next(iter(self.layouts.values())).user_type

    @property
    def columns(self) -> set[str]:
        return {column for metric in self.metrics for column in metric.columns}

    @cached_property
    def models(self) -> list[str]:
        return sorted({model for family in self.families for model in family.models})

    @cached_property
    def contests(self) -> list[Contest]:
        """Those whose models are both present."""
        found = (
            Contest(family.table, metric.name, gate.segment, gate.model, rival)
            for gate in self.job.gates
            for metric in [find_metric(gate.metric, self.metrics)]
            for family in self.families
            for rival in gate.rivals
            if metric in family.metrics and {gate.model, rival} <= set(family.models)
        )
        return list(dict.fromkeys(found))

    def within_fold(self, fold: int, segment: str) -> str:
        """The name of a segment's part in one fold."""
        if not self.folds:
            return segment
        return f"fold={self.folds[fold]}" + ("" if segment == ALL else f"/{segment}")


class Shard(Protocol):
    """All rows of some users, in one fold."""

    def read(self, table: str, models: range | None = None) -> Runs: ...

    def read_by_model(self, table: str) -> list[Runs]: ...

    @property
    def batches(self) -> list[range]:
        """Consecutive models whose recommendations fit in memory together."""

    def files(self, table: str, model: int | None = None) -> str:
        """Where the rows come from, for a message."""


# Counts by (input, model or None, rule).
Audit = Counter[tuple[str, str | None, str]]


@dataclass
class Scored:
    """One family's per-user values in one shard: [model, term, user], with one term unless pooled."""

    users: pl.Series
    values: dict[str, Array]
    segments: list[Array]  # for each way of segmenting, each user's segment
    served: Array | None = None  # [model, user], where models need not share their users
    exposure: dict[tuple[int | None, str], Sums] = field(default_factory=dict)
    residuals: dict[str, Residuals] = field(default_factory=dict)
    covered: Array | None = None  # [model, user]: with rows of the model, where users without are scored too
    listed: Array | None = None  # [model, user]: the length of the list
    eligible: dict[str, Array] = field(default_factory=dict)  # the users of each metric with a threshold of its own
    truth_digest: int = 0


Cell = tuple[int, int, int]  # the numbers of a fold, a segment and a metric
RankSums = dict[Cell, dict[tuple[int, Pair | None], Ranks]]


@dataclass(frozen=True)
class Standoff(Additive):
    """The two models of a Contest, in one fold."""

    summary: Summary | None
    covered: Array  # the users of the segment that each has rows for
    served: Array  # the users of any segment that the first, the second and both served


@dataclass(frozen=True)
class Measurements(Additive):
    """What is kept of some shards."""

    summaries: dict[Cell, Summary]
    exposure: dict[tuple[int, int | None, str], Sums]  # by fold, cutoff and what is counted
    residuals: dict[tuple[int, str], Residuals]  # by fold and model
    standoffs: dict[tuple[int, Contest], Standoff]  # by fold
    audit: Audit
    truth_digests: dict[int, int]  # by fold
