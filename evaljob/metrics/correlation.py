"""Rank correlation between a user's N ratings and their predictions."""

import polars as pl

from evaljob.metrics.registry import metric
from evaljob.metrics.terms import total

concordant, rated = pl.col("concordant"), pl.col("rated")
predicted_above, truly_above = pl.col("predicted_above"), pl.col("truly_above")
agreement = concordant - pl.col("discordant")


@metric("ratings", bounds=(-1, 1))
def kendall() -> pl.Expr:
    """Kendall's tau-b between the user's ratings and predictions

    Null if either side is constant, as it is for a single rating. Kendall 1945.
    """
    return total(agreement) / (total(predicted_above) * total(truly_above)).sqrt()


@metric("ratings", bounds=(-1, 1))
def spearman() -> pl.Expr:
    """Spearman's rho between the user's ratings and predictions

    Ties take their mean rank. Null if either side is constant.
    """
    x = predicted_above + (pl.col("predicted_ties") - rated) / 2
    y = truly_above + (pl.col("true_ties") - rated) / 2
    return total(x * y) / (total(x**2) * total(y**2)).sqrt()


@metric("ratings", bounds=(-1, 1))
def tau_ap() -> pl.Expr:
    """2 / (N − 1) · Σ over i = 2..N of C(i) / (i − 1) − 1

    C(i) counts the items predicted above position i that truly are above it. Predicted ties are averaged over
    their orders, and a true tie counts ½. Null for a single rating. Yilmaz, Aslam and Robertson 2008.
    """
    return total(agreement * pl.col("top_weight")) / (rated - 1)


@metric("ratings", bounds=(-1, 1))
def tau_ap_b() -> pl.Expr:
    """The symmetric form of tau_ap for ties: the mean of its two directions

    Each direction leaves out the items tied at its top. Null if either side is constant. Urbano and Marrero 2017.
    """

    def share_in_order(above: pl.Expr) -> pl.Expr:
        return total(concordant / above.clip(lower_bound=1)) / total(above > 0)

    return share_in_order(predicted_above) + share_in_order(truly_above) - 1
