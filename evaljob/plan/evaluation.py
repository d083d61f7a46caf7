"""What is global to a job, settled once before any shard, and what a shard gives back."""

import datetime
import itertools
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from evaljob.config import Job
from evaljob.inputs.read import InputPlan
from evaljob.inputs.sources import Training
from evaljob.kernels.arrays import Array
from evaljob.metrics import Metric
from evaljob.notices import Notice
from evaljob.stats.ranks import Ranks
from evaljob.stats.residuals import Residuals
from evaljob.stats.summary import Additive, Pair, Summary, SummarySpec, Sums

ALL = "all"
ABSENT, NULL = "(not in users)", "(null)"
ACTIVITY = ("new", "light", "heavy")


@dataclass(frozen=True)
class Family:
    """Metrics that share their input, and so their models and users."""

    input: str
    metrics: tuple[Metric, ...]
    trainings: tuple[Training, ...]  # sorted; the first axis of Scored

    @cached_property
    def models(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(training.model for training in self.trainings))

    @cached_property
    def seeds(self) -> tuple[int, ...]:
        """How many each model has; empty if none has several."""
        counts = Counter(training.model for training in self.trainings if training.seed is not None)
        return tuple(counts[model] for model in self.models) if len(self.trainings) > len(self.models) else ()

    def pairs(self, baseline: str | None) -> list[Pair]:
        """The pairs to report."""
        if baseline not in self.models:
            return list(itertools.combinations(range(len(self.models)), 2))
        return [(model, self.models.index(baseline)) for model, name in enumerate(self.models) if name != baseline]


@dataclass(frozen=True)
class EvaluationPlan:
    job: Job
    date: datetime.date
    metrics: tuple[Metric, ...]
    families: tuple[Family, ...]
    inputs: dict[str, InputPlan]
    folds: tuple[str, ...]
    segments: tuple[str, ...]  # ALL comes first
    specs: dict[str, SummarySpec]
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
        return next(iter(self.inputs.values())).user_type

    @property
    def item_type(self) -> pl.DataType:
        return next(iter(self.inputs.values())).item_type

    @property
    def columns(self) -> set[str]:
        return {column for metric in self.metrics for column in metric.columns}

    @cached_property
    def models(self) -> list[str]:
        return sorted({model for family in self.families for model in family.models})

    def within_fold(self, fold: int, segment: str) -> str:
        """The name of a segment's part in one fold."""
        if not self.folds:
            return segment
        return f"fold={self.folds[fold]}" + ("" if segment == ALL else f"/{segment}")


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
RankSums = dict[Cell, dict[int, Ranks]]  # then by tally


@dataclass(frozen=True)
class Turnout(Additive):
    """What the trainings of one family gave a segment's users. Gates ask this, to notice half-written input."""

    users: int
    covered: Array  # for each training, the users that it has rows for
    listed: dict[int | None, Array]  # by cutoff: for each training, the items in its lists
    eligible: dict[str, int]  # the users of each metric with a threshold of its own


@dataclass(frozen=True)
class Measurements(Additive):
    """What is kept of some shards."""

    summaries: dict[Cell, Summary]
    exposure: dict[tuple[int, int | None, str], Sums]  # by fold, cutoff and what is counted
    residuals: dict[tuple[int, str], Residuals]  # by fold and model
    turnouts: dict[tuple[int, int, str], Turnout]  # by fold, segment and family
    met: dict[int, Array]  # by fold, [a, b]: the users whom both served, where models need not share their users
    audit: Audit
    truth_digests: dict[int, int]  # by fold
