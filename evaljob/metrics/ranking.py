"""Accuracy of ranked lists. R is the number of a user's relevant items, and a hit is one of them in the top k."""

from typing import Literal

import polars as pl

from evaljob.metrics.registry import POSITIVE, SHARE, metric
from evaljob.metrics.terms import ideal, pooled, total

Gain = Literal["linear", "binary", "exponential"]
Norm = Literal["relevant", "min"]

hit, position, k, relevant = pl.col("hit"), pl.col("position"), pl.col("k"), pl.col("relevant")


def _most_hits(norm: Norm) -> pl.Expr:
    return pl.min_horizontal(k, relevant) if norm == "min" else relevant


def _discounted(gain: Gain) -> pl.Expr:
    column = {"linear": "gain", "binary": "hit", "exponential": "exponential_gain"}[gain]
    return pl.col(column) / (position + 1).log(2)


@metric("hits", bounds=SHARE)
def precision() -> pl.Expr:
    """hits / k

    A list shorter than k is still divided by k.
    """
    return total(hit) / k


@metric("hits", bounds=SHARE)
def recall(norm: Norm = "relevant") -> pl.Expr:
    """hits / R; with norm=min, hits / min(k, R)"""
    return total(hit) / _most_hits(norm)


@metric("hits", bounds=SHARE)
def f1() -> pl.Expr:
    """2 · hits / (k + R)

    The harmonic mean of each user's precision and recall, not of their means.
    """
    return 2 * total(hit) / (k + relevant)


@metric("hits", bounds=SHARE)
def hit_rate() -> pl.Expr:
    """1 if there is a hit, else 0"""
    return total(pl.col("first_hit"))


@metric("hits", bounds=SHARE)
def mrr() -> pl.Expr:
    """1 / position of the first hit

    0 without a hit.
    """
    return total(pl.col("first_hit") / position)


@metric("hits", bounds=SHARE)
def map(norm: Norm = "relevant") -> pl.Expr:
    """Σ precision at each hit / R; with norm=min, / min(k, R)

    By default a user with more than k relevant items cannot reach 1, as in trec_eval.
    """
    return total(hit * pl.col("hits_so_far") / position) / _most_hits(norm)


@metric("hits", bounds=POSITIVE)
def dcg(gain: Gain = "linear") -> pl.Expr:
    """Σ gain / log2(position + 1)

    A relevant item's gain is its rating (1 without ratings, 0 if negative); 1 with gain=binary; 2^rating − 1 with
    gain=exponential. Järvelin and Kekäläinen 2002.
    """
    return total(_discounted(gain))


@metric("hits", bounds=SHARE)
def ndcg(gain: Gain = "linear") -> pl.Expr:
    """dcg / the user's best possible dcg at k

    Without a cutoff, the best list holds all the relevant items. Järvelin and Kekäläinen 2002.
    """
    return total(_discounted(gain)) / ideal(_discounted(gain))


@metric("hits", bounds=POSITIVE)
def ips_dcg(gain: Gain = "linear") -> pl.Expr:
    """dcg, with each gain divided by its `propensity`

    That is the chance that the item was seen where it was logged, so clicks stand in for all that is relevant.
    Joachims, Swaminathan and Schnabel 2017.
    """
    return total(_discounted(gain) / pl.col("propensity"))


@metric("hits", bounds=SHARE)
def r_precision() -> pl.Expr:
    """hits in the first R positions / R"""
    return total(hit * (position <= relevant)) / relevant


@metric("hits", bounds=SHARE)
def rbp(p: float = 0.8) -> pl.Expr:
    """(1 − p) Σ over hits of p^(position − 1)

    p is the chance that the user reads on. Moffat and Zobel 2008.
    """
    if not 0 < p < 1:
        raise ValueError("p must lie between 0 and 1.")
    return (1 - p) * total(hit * pl.lit(p).pow(position - 1))


@metric("hits", cutoff="required", bounds=SHARE)
def err(max: int = 0) -> pl.Expr:
    """The expected reciprocal of the position at which the user stops

    A hit stops them with the chance (2^rating − 1) / 2^max. max=0 stands for the highest rating in truth, or 1 without
    ratings; TREC's gdeval has max=4. Chapelle, Metzler, Zhang and Grinspan 2009.
    """
    if max < 0:
        raise ValueError("max is the highest possible rating, and cannot be negative.")
    return pl.col("cascade")


@metric("hits", cutoff="none", bounds=SHARE)
def bpref() -> pl.Expr:
    """Σ over hits of (1 − min(R, the irrelevant items above it) / min(R, the user's irrelevant items)) / R

    Irrelevant items are those that truth rates, but too low. As in trec_eval, a negative rating counts as none.
    Buckley and Voorhees 2004.
    """
    return pl.col("preferred") / relevant


@metric("hits", direction="neither", bounds=SHARE)
def judged() -> pl.Expr:
    """The share of the list that truth has a row for, relevant or not

    A list shorter than k is divided by its own length, as in ir_measures. 0 without a list.
    """
    return pl.col("judged")


@metric("hits", cutoff="required", bounds=SHARE)
def serendipity() -> pl.Expr:
    """hits that the k most popular items lack / k

    An accuracy metric: equal scores are averaged over their orders, and a user without a list scores 0.
    """
    return total(pl.col("unexpected_hit")) / k


@metric("relevant", bounds=SHARE)
def auc() -> pl.Expr:
    """The chance that a relevant item ranks above an item that is not

    Among all the items that any input names; in a log, among those of the list. A tie counts ½, so a user without
    a list scores 0.5. Null if every item is relevant.
    """
    inversions = total(position) - relevant * (relevant + 1) / 2
    return 1 - inversions / (relevant * (pl.col("catalogue") - relevant))


@metric("relevant", direction="lower", bounds=SHARE)
def mpr() -> pl.Expr:
    """Σ rating · percentile / Σ rating, over all users' relevant items

    Percentile = (position − 1) / (items − 1), among the same items as auc: 0 is best and 0.5 is chance.
    Hu, Koren and Volinsky 2008.
    """
    gain = pl.col("gain")
    return pooled(gain * (position - 1) / (pl.col("catalogue") - 1)) / pooled(gain)
