"""What is kept of a shard. That of all shards is the sum."""

from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from evaljob.kernels.arrays import Array
from evaljob.plan.partition import UserSample
from evaljob.scoring.audit import Audit
from evaljob.scoring.exposure import Exposure, Scope
from evaljob.splitting.counts import SplitCounts
from evaljob.stats.histogram import Histogram
from evaljob.stats.placements import Areas
from evaljob.stats.ranks import Ranks
from evaljob.stats.residuals import Residuals
from evaljob.stats.summary import Additive, Summary, Sums
from evaljob.stats.user_arrays import Completeness, Overlap
from evaljob.stats.weights import Weights


class SummaryKey(NamedTuple):
    """By their numbers in the plan."""

    fold: int
    segment: int
    metric: int


class RankSet(NamedTuple):
    """Values that are ranked together."""

    key: SummaryKey
    number: int


RankSums = dict[SummaryKey, dict[int, Ranks]]  # then by rank set


@dataclass
class Splitters(Additive):
    bounds: list[pl.DataFrame]  # every so-manyth entry of the stored value counts, to cut them into equal ranges
    entries: int


@dataclass
class Placed(Additive):
    """A log's ranked scores. The number of a rank set is its training."""

    sizes: dict[RankSet, Array] = field(default_factory=dict)  # its negative and positive rows
    areas: dict[RankSet, Areas] = field(default_factory=dict)

    def of_both_classes(self, one: RankSet) -> Areas | None:
        return self.areas[one] if one in self.sizes and self.sizes[one].all() else None


@dataclass
class Measurements(Additive):
    audit: Audit
    splitters: Splitters
    summaries: dict[SummaryKey, Summary] = field(default_factory=dict)
    completeness: dict[SummaryKey, Completeness] = field(default_factory=dict)  # of the metrics that have gates
    exposure: dict[tuple[int, Scope], Exposure] = field(default_factory=dict)  # by fold
    weights: dict[SummaryKey, Weights] = field(default_factory=dict)  # of the metrics that read them
    overlaps: dict[int, Overlap] = field(default_factory=dict)  # by fold
    splits: dict[str, SplitCounts] = field(default_factory=dict)  # by the name of the fold
    users: dict[tuple[str, int], UserSample] = field(default_factory=dict)  # by input and fold, if there are folds
    truth_digests: dict[int, int] = field(default_factory=dict)  # by fold
    histograms: dict[str, Histogram | None] = field(default_factory=dict)  # by metric; without the holdout
    residuals: dict[str, Residuals] = field(default_factory=dict)  # by model; without the holdout
    items: Sums | None = None  # without the holdout
    # Of a log. The arrays have an axis of trainings.
    log_sizes: dict[SummaryKey, Array] = field(default_factory=dict)  # the users and the rows, for pr_auc and ece
    gaps: dict[SummaryKey, Array] = field(default_factory=dict)  # in the bins of ece
    log_bins: dict[str, Array] = field(default_factory=dict)  # by kind of curve; without the holdout
    score_splitters: Splitters = field(default_factory=lambda: Splitters([], 0))
    placed: Placed = field(default_factory=Placed)  # once all shards are done
