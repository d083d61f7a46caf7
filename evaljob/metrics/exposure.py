"""How a model spreads its recommendations, over many users' lists."""

from typing import Literal

import polars as pl

from evaljob.metrics.registry import POSITIVE, SHARE, metric

# The options `by` and `users` choose the table's rows, and so leave the expressions alone.
Users = Literal["evaluated", "all"]

exposure = pl.col("exposure")
of_catalogue = exposure.filter(pl.col("in_catalogue"))


@metric("exposure", bounds=SHARE)
def coverage(by: str = "", users: Users = "evaluated") -> pl.Expr:
    """The share of the catalogue that is recommended

    Items outside the catalogue do not count.
    """
    return (of_catalogue > 0).mean()


@metric("exposure", cutoff="required", bounds=SHARE)
def user_coverage() -> pl.Expr:
    """The share of evaluated users with k items"""
    return pl.col("full_lists").first() / pl.col("users").first()


@metric("exposure", direction="lower", bounds=SHARE)
def gini(by: str = "", users: Users = "evaluated") -> pl.Expr:
    """The Gini index of exposure over the whole catalogue

    Items never recommended count. The divisor is n, so the most unequal spread gives 1 − 1/n.
    """
    n = of_catalogue.len().cast(pl.Float64)
    return ((2 * of_catalogue.rank() - n - 1) * of_catalogue).sum() / (n * of_catalogue.sum())


@metric("exposure", bounds=POSITIVE)
def entropy(by: str = "", users: Users = "evaluated") -> pl.Expr:
    """The Shannon entropy of exposure, in bits

    Null if nothing is recommended.
    """
    return pl.when(exposure.sum() > 0).then(exposure.filter(exposure > 0).entropy(base=2).abs())


@metric("exposure", cutoff="required", bounds=SHARE)
def personalization(users: Users = "evaluated") -> pl.Expr:
    """1 − the mean overlap of two users' lists / k

    Over the users who have a list, so that serving nobody does not look personal. Null for fewer than two.
    """
    lists = pl.col("lists").first()
    return 1 - (exposure * (exposure - 1)).sum() / (lists * (lists - 1) * pl.col("k").first())
