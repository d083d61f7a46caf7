"""Errors of predicted ratings. y is the actual rating and ŷ the prediction."""

import math

import polars as pl

from evaljob.metrics.registry import POSITIVE, metric
from evaljob.metrics.terms import pooled, total

actual, prediction, rated = pl.col("actual"), pl.col("prediction"), pl.col("rated")
error = actual - prediction
rows = pooled(pl.lit(1.0))


@metric("ratings", direction="lower", bounds=POSITIVE)
def mse() -> pl.Expr:
    """mean (y − ŷ)², over all rows"""
    return pooled(error**2) / rows


@metric("ratings", direction="lower", bounds=POSITIVE)
def rmse() -> pl.Expr:
    """√mean (y − ŷ)², over all rows"""
    return mse().sqrt()


@metric("ratings", direction="lower", bounds=POSITIVE)
def mae() -> pl.Expr:
    """mean |y − ŷ|, over all rows"""
    return pooled(error.abs()) / rows


@metric("ratings", bounds=(-math.inf, 1))
def r2() -> pl.Expr:
    """1 − Σ (y − ŷ)² / Σ (y − mean y)², over all rows

    Null if all ratings are equal.
    """
    y = pl.col("centred_actual")
    spread = pooled(y**2) - pooled(y) ** 2 / rows
    return pl.when(spread > 1e-12 * pooled(y**2)).then(1 - pooled(error**2) / spread)


@metric("ratings", direction="lower", bounds=POSITIVE)
def rmsle() -> pl.Expr:
    """√mean (log(1 + y) − log(1 + ŷ))², over all rows

    A rating or prediction of −1 or less is refused.
    """
    return (pooled((actual.log1p() - prediction.log1p()) ** 2) / rows).sqrt()


@metric("ratings", direction="lower", bounds=POSITIVE)
def mape() -> pl.Expr:
    """100 · mean |(y − ŷ) / y|, over all rows

    Rows with y = 0 are left out, and counted in the audit.
    """
    return 100 * pooled(pl.when(actual != 0).then((error / actual).abs()).otherwise(0)) / pooled(actual != 0)


@metric("ratings", direction="lower", bounds=POSITIVE)
def user_rmse() -> pl.Expr:
    """√mean (y − ŷ)², over the user's rows"""
    return (total(error**2) / rated).sqrt()


@metric("ratings", direction="lower", bounds=POSITIVE)
def user_mae() -> pl.Expr:
    """mean |y − ŷ|, over the user's rows"""
    return total(error.abs()) / rated
