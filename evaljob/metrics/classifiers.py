"""Metrics of a log in which a row's part depends on other users' rows too. They are worked out after the shards."""

import polars as pl

from evaljob.metrics.impressions import rows, y
from evaljob.metrics.registry import SHARE, metric
from evaljob.metrics.schemas import BIN_GAP, PLACEMENT, PRECISION
from evaljob.metrics.terms import pooled

MOST_BINS = 10_000


@metric("impressions", bounds=SHARE)
def roc_auc() -> pl.Expr:
    """The chance that a positive row outscores a negative one, over all rows

    Exact, and a tie counts ½. Null if all rows are of one kind. Intervals and tests are those of DeLong, DeLong and
    Clarke-Pearson 1988, with users as clusters.
    """
    return pooled(y * pl.col(PLACEMENT)) / pooled(y)


@metric("impressions", bounds=SHARE)
def pr_auc() -> pl.Expr:
    """Average precision: the mean, over positive rows, of the share of positives among all rows that score as high

    Exact and not interpolated, as in scikit-learn. Null if all rows are of one kind.
    """
    return pooled(y * pl.col(PRECISION)) / pooled(y)


@metric("impressions", direction="lower", bounds=SHARE)
def ece(bins: int = 10) -> pl.Expr:
    """Expected calibration error: |mean p − mean y| in each bin of p, weighted by the bin's rows

    The bins are of equal width, and a score on an edge is in the lower one. A score outside [0, 1] is refused.
    Naeini, Cooper and Hauskrecht 2015.
    """
    if not 1 <= bins <= MOST_BINS:
        raise ValueError(f"bins must be from 1 to {MOST_BINS:,}.")
    return pooled(pl.col(BIN_GAP)) / rows
