"""What is global to a job, settled once before any shard."""

import datetime
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import polars as pl

from evaljob.config import Job
from evaljob.config.references import Reference, parse_reference
from evaljob.config.resolve import find_metric
from evaljob.config.splits import SplitPlan, plan_split
from evaljob.inputs.read import InputPlan
from evaljob.inputs.sources import Training
from evaljob.metrics import Metric
from evaljob.metrics.schemas import PLACEMENT, PRECISION
from evaljob.notices import Notice
from evaljob.stats.summary import SummarySpec

ALL = "all"
ABSENT, NULL = "(not in users)", "(null)"
ACTIVITY = ("new", "light", "heavy")
SLICE, UNLISTED, POPULARITY = "item.", "(not in items)", ("head", "tail", "new")


class Segment(NamedTuple):
    """The users who have this value in this column; by default, all users. Or a slice of the items."""

    column: str | None = None
    value: str | None = None
    is_slice: bool = False

    def __str__(self) -> str:
        return ALL if self.column is None else f"{SLICE * self.is_slice}{self.column}={self.value}"


@dataclass(frozen=True)
class Family:
    """Metrics that share their input, and so their models and users."""

    input: str
    metrics: tuple[Metric, ...]
    trainings: tuple[Training, ...]  # sorted

    @cached_property
    def models(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(training.model for training in self.trainings))

    @cached_property
    def seeds(self) -> tuple[int, ...]:
        """How many each model has; empty if none has several."""
        counts = Counter(training.model for training in self.trainings if training.seed is not None)
        return tuple(counts[model] for model in self.models) if len(self.trainings) > len(self.models) else ()


@dataclass(frozen=True)
class EvaluationPlan:
    job: Job
    date: datetime.date
    metrics: tuple[Metric, ...]
    families: tuple[Family, ...]
    inputs: dict[str, InputPlan]
    folds: tuple[str, ...]
    segments: tuple[Segment, ...]  # that of all users comes first
    specs: dict[str, SummarySpec]
    has_users: bool = True  # not so for scores that are one number for each fold
    text_ids: frozenset[str] = frozenset()  # shown as text, so that their type never depends on one day's values
    typical_rating: float = 0
    notices: tuple[Notice, ...] = ()  # from before any shard ran

    @property
    def fold_count(self) -> int:
        """A job without folds counts as one."""
        return max(len(self.folds), 1)

    @cached_property
    def averaged_folds(self) -> list[int]:
        """All but the holdout."""
        return [at for at in range(self.fold_count) if self.fold_count == 1 or self.folds[at].lower() != "holdout"]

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

    @property
    def units_are_seeds(self) -> bool:
        return any(spec.units_are_seeds for spec in self.specs.values())

    @cached_property
    def references(self) -> dict[str, Reference]:
        return {one.name: one for one in map(parse_reference, self.job.references)}

    @cached_property
    def split(self) -> SplitPlan | None:
        return plan_split(self.job.split, self.date) if self.job.split else None

    @property
    def has_several_lists(self) -> bool:
        """Whether truth, like the lists, tells a user's lists apart."""
        return "truth" in self.inputs and "list_id" in self.inputs["truth"].labels

    def rows_are_units(self, family: Family) -> bool:
        """Whether its input has no users, so that each row stands for itself."""
        return self.inputs[family.input].rows_are_units

    @cached_property
    def per_user_metrics(self) -> list[str]:
        """Those whose per-user values are stored and binned. One row's rmse would only repeat the input."""
        return [
            metric.name
            for metric in self.metrics
            if metric.kind != "global" and not metric.is_of_whole_log
            if metric.kind == "mean" or not self.rows_are_units(self.family_of(metric))
        ]

    @property
    def slices_by_popularity(self) -> bool:
        """Without train, `popularity` is a column like any other."""
        return "popularity" in self.job.slices and "train" in self.inputs

    @property
    def explained(self) -> Metric | None:
        """The metric at whose cutoff and threshold the `items` table counts."""
        of_lists = (one for one in self.metrics if one.table in ("hits", "relevant", "list", "exposure"))
        has_items = "log" not in self.inputs or "item_id" in self.inputs["log"].columns
        return next(of_lists, None) if self.job.explain and has_items else None

    @cached_property
    def ranked_with(self) -> dict[int, int]:
        """By the numbers of roc_auc and pr_auc, the one under which the scores are ranked: once for each threshold."""
        found, first = {}, dict[float | None, int]()
        for column in (PLACEMENT, PRECISION):
            for number, metric in enumerate(self.metrics):
                if column in metric.columns:
                    found[number] = first.setdefault(metric.threshold, number)
        return found

    def threshold_of(self, metric: Metric) -> float | None:
        """For a metric of a log."""
        assert self.job.log is not None
        return self.job.log.threshold if metric.threshold is None else metric.threshold

    def names_users(self, input: str) -> bool:
        """Whether its units are users, and not rows, which each fold may number anew."""
        columns = self.inputs[input].columns
        return not columns or ("user_id" in columns and ("item_id" in columns or input != "predictions"))

    def filters(self, input: str) -> bool:
        """Whether the `where` of [users] or [items] chooses among them."""
        return input in self.inputs and self.job.inputs[input].where is not None

    def family_of(self, metric: Metric) -> Family:
        return next(family for family in self.families if metric in family.metrics)

    def metric(self, written: str) -> Metric:
        """The one that a gate or a margin names."""
        return find_metric(written, self.metrics)

    def segment_name(self, fold: int, segment: int) -> str:
        """As the tables name a segment's part in one fold."""
        name = str(self.segments[segment])
        return f"fold={self.folds[fold]}" + f"/{name}" * (segment > 0) if self.folds else name
