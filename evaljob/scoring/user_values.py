"""What scoring gives for one family of metrics in one shard."""

from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from evaljob.kernels.indexes import grid, take
from evaljob.scoring.exposure import Exposure, Scope
from evaljob.scoring.formulas import MetricValues
from evaljob.scoring.impressions import Impressions
from evaljob.stats.residuals import Residuals
from evaljob.stats.summary import Sums


class SliceValues(NamedTuple):
    """A user comes once for each slice that they have a relevant item of."""

    user_index: pl.Series
    segment: pl.Series
    values: MetricValues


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
    exposure: dict[Scope, Exposure] = field(default_factory=dict)
    residuals: list[Residuals] = field(default_factory=list)  # for each training
    digest: int = 0  # of truth
    weights: dict[str, pl.DataFrame] = field(default_factory=dict)  # by metric, the sums of its `weight_terms`
    impressions: Impressions | None = None  # the rows of a log
    slices: list[SliceValues] = field(default_factory=list)  # for each threshold
    items: Sums | None = None  # by training and item_id: the counts of the `items` table

    def within(self, sliced: SliceValues, trainings: int) -> "UserValues":
        """With the slices as the only segments."""
        training, at = grid(range(trainings), len(sliced.user_index))
        rows = training * len(self.users) + take(sliced.user_index, at)
        served, covered, listed = (
            None if column is None else take(column, rows) for column in (self.served, self.covered, self.listed)
        )
        return UserValues(take(self.users, sliced.user_index), sliced.values, [sliced.segment], served, covered, listed)
