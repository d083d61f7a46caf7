"""What scoring gives for one family of metrics in one shard."""

from dataclasses import dataclass, field

import polars as pl

from evaljob.scoring.exposure import Exposure
from evaljob.scoring.formulas import MetricValues
from evaljob.scoring.impressions import Impressions
from evaljob.stats.residuals import Residuals


@dataclass(frozen=True)
class UserValues:
    """`values`, `served`, `covered` and `listed` have a row for each user under one training, then under the next."""

    users: pl.Series
    values: MetricValues
    segments: list[pl.Series]  # for each way of segmenting, each user's segment
    served: pl.Series | None = None  # where models need not share their users
    covered: pl.Series | None = None  # whether the model gave the user anything, where they are scored either way
    listed: pl.Series | None = None  # the length of the list
    eligible: dict[str, pl.Series] = field(default_factory=dict)  # by metric, its users, if thresholds differ
    exposure: dict[int | None, Exposure] = field(default_factory=dict)  # by cutoff
    residuals: list[Residuals] = field(default_factory=list)  # for each training
    digest: int = 0  # of truth
    impressions: Impressions | None = None  # the rows of a log
