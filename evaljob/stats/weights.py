"""What the importance weights of ips and snips say of the estimate. docs/statistics.md explains the method."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from evaljob.kernels.arrays import Array
from evaljob.stats.seeds import mean_over_seeds
from evaljob.stats.summary import Additive, of_users

LEAST_EFFECTIVE = 100  # rows
MEAN_TOLERANCE, MEAN_ERRORS = 0.02, 3  # a mean weight is off if it is further from 1 than both
MISSING_REWARD = 1.5  # times the mean: what the missing weight is taken to carry
TAIL_FADES = 30  # where so many rewarded rows carry the variance, the heaviest have been seen


def weight_terms(clip: float) -> dict[str, pl.Expr]:
    """To be summed over each user's rows. c is the weight w after clipping, and r the rating."""
    w, r = pl.col("weight"), pl.col("rating")
    c = w.clip(upper_bound=clip)
    sums = {
        "w": w,
        "ww": w * w,
        "wwww": (w * w) ** 2,
        "c": c,
        "cc": c * c,
        "cr": c * r.abs(),
        "crr": c * r * r,
        "ccrr": (c * r) ** 2,
    }
    return {"rows": pl.lit(1.0), **sums, "clipped": (w - c) * r}


@dataclass(frozen=True)
class Weights(Additive):
    """For each model, the sums of `weight_terms`; with seeds, their means over those."""

    rows: Array
    w: Array
    ww: Array
    wwww: Array
    c: Array
    cc: Array
    cr: Array
    crr: Array
    ccrr: Array
    clipped: Array
    misses: Array  # Σ over users of (their weights − their rows)²

    @classmethod
    def of(cls, sums: pl.DataFrame, trainings: int, seeds: tuple[int, ...], users: Array | None) -> Self:
        """`sums` has a row for each user under the first training, then under the next."""
        columns = (*sums, (sums["w"] - sums["rows"]) ** 2)
        totals = (of_users(column.to_numpy().reshape(trainings, -1), users).sum(axis=1) for column in columns)
        return cls(*(mean_over_seeds(total, seeds) for total in totals))

    @property
    def effective(self) -> Array:
        """Kish's effective number of rows."""
        return np.asarray(np.nan_to_num(self.w**2 / self.ww))

    @property
    def mean(self) -> Array:
        """1 but for chance, if the propensities are right and the log has all that the policy would show."""
        return np.asarray(self.w / self.rows)

    @property
    def are_heavy(self) -> Array:
        return np.asarray(self.effective < np.minimum(LEAST_EFFECTIVE, self.rows / 2))

    @property
    def are_off(self) -> Array:
        return np.asarray(np.abs(self.mean - 1) > np.maximum(MEAN_TOLERANCE, self._chance_gap))

    @property
    def _chance_gap(self) -> Array:
        """How far from 1 the mean weight may be by chance."""
        return np.asarray(MEAN_ERRORS * np.sqrt(self.misses) / self.rows)

    @property
    def _doubt(self) -> Array:
        """From 1, if heavier rows may be unseen, to 0 for mild weights, which need no more than the plain test."""
        rewarded = self.ww**2 / self.wwww * self.cr**2 / (self.c * self.crr)
        return np.asarray(np.exp(-((np.nan_to_num(rewarded) / TAIL_FADES) ** 2)))

    @property
    def are_unsafe(self) -> Array:
        return np.asarray(self.are_heavy | self.are_off)

    @property
    def variance_factor(self) -> Array:
        """The heaviest rows may have had no reward by luck. This is what they would add at the usual rate."""
        usual = np.where(self.ccrr > 0, self.cc * self.crr / self.c / self.ccrr, 1)
        return np.asarray(1 + self._doubt * np.maximum(usual - 1, 0))

    def squared_bias(self, models: Array, *, is_normalised: bool) -> Array:
        """Of models [1, estimate] or differences [2, estimate], from the weight that is missing or clipped."""
        gap, mean, typical = 1 - self.mean, self.cr / self.c, self.crr / self.cr
        missing = gap * np.where(np.abs(gap) > self._chance_gap, 1, self._doubt) + (self.w - self.c) / self.rows
        reward, clipped = np.minimum(MISSING_REWARD * mean, typical), self.clipped
        if is_normalised:  # snips already gives that weight the mean reward
            reward = np.minimum(reward, np.sqrt(np.maximum(self.crr / self.c - mean**2, 0)))
            clipped = clipped - mean * (self.w - self.c)
        likely = np.nan_to_num([missing * reward, clipped / self.rows])[:, models]
        likely = likely[:, 0] - likely[:, 1:].sum(axis=1)
        # Where the weights are unsafe, all that is missing may have been rewarded.
        worst = self.are_unsafe * np.maximum(np.abs(missing), 1 / np.maximum(self.effective, 1)) * typical
        return np.asarray((likely**2).max(axis=0) + (np.nan_to_num(worst)[models] ** 2).sum(axis=0))
