"""Metrics of a log's rows. y is 1 on a positive row and 0 on the others, p the score, and w = p / propensity."""

import math
import sys

import polars as pl

from evaljob.metrics.registry import POSITIVE, SHARE, metric
from evaljob.metrics.terms import pooled

y, p, rating = pl.col("positive"), pl.col("probability"), pl.col("rating")
rows = pooled(pl.lit(1.0))
_EPSILON = sys.float_info.epsilon


def _weight(clip: float) -> pl.Expr:
    if not clip > 0:
        raise ValueError("clip must be above 0.")
    return pl.col("weight").clip(upper_bound=clip)


@metric("impressions", bounds=SHARE)
def gauc() -> pl.Expr:
    """The mean of each user's AUC over all their rows, weighted by the number of those

    A tie counts ½. Users with one kind of row are left out. Zhou and others 2018.
    """
    return pooled(pl.col("won") * pl.col("rows") / pl.col("positives")) / rows


@metric("impressions", direction="lower", bounds=POSITIVE)
def log_loss() -> pl.Expr:
    """−mean (y · ln p + (1 − y) · ln(1 − p)), over all rows

    A score outside [0, 1] is refused. One of 0 or 1 is moved in by 2.2e-16, as scikit-learn does in Float64.
    """
    return -pooled((1 - y - p).abs().clip(_EPSILON, 1 - _EPSILON).log()) / rows


@metric("impressions", direction="lower", bounds=SHARE)
def brier() -> pl.Expr:
    """mean (y − p)², over all rows

    A score outside [0, 1] is refused.
    """
    return pooled((y - p) ** 2) / rows


@metric("impressions", direction="lower", bounds=POSITIVE)
def normalized_entropy() -> pl.Expr:
    """log_loss / that of always predicting the share of positive rows

    Below 1, the model beats that constant. Null if all rows are of one kind. He and others 2014.
    """
    share, rest = ctr(), pooled(1 - y) / rows
    return -log_loss() / (share * share.log() + rest * rest.log())


@metric("impressions", direction="neither", bounds=POSITIVE)
def calibration() -> pl.Expr:
    """Σ p / Σ y, over all rows

    1 is right on average. Null without a positive row.
    """
    return pooled(p) / pooled(y)


@metric("impressions", bounds=SHARE)
def ctr() -> pl.Expr:
    """The share of positive rows

    It needs no score, and compares the arms of an A/B log.
    """
    return pooled(y) / rows


@metric("impressions")
def ips(clip: float = math.inf) -> pl.Expr:
    """mean rating · w, over all rows, with w = p / propensity and at most `clip`

    The mean rating had this policy served: p is its chance of the row's item at the row's place. Horvitz and
    Thompson 1952.
    """
    return pooled(rating * _weight(clip)) / rows


@metric("impressions")
def snips(clip: float = math.inf) -> pl.Expr:
    """Σ rating · w / Σ w, over all rows

    Steadier than ips, at the price of a small bias. Null if every weight is 0. Swaminathan and Joachims 2015.
    """
    return pooled(rating * _weight(clip)) / pooled(_weight(clip))
