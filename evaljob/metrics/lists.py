"""What a list is like, whether or not it is right: its variety, its change over time, its popularity."""

import polars as pl

from evaljob.metrics.registry import POSITIVE, SHARE, metric
from evaljob.metrics.terms import total

listed, k, item_users, train_users = pl.col("listed"), pl.col("k"), pl.col("item_users"), pl.col("train_users")

HEAD = 0.2


def head_size(share: float, train_items: pl.Expr) -> pl.Expr:
    return (share * train_items).round(6).ceil()


@metric("list", direction="lower")
def ils() -> pl.Expr:
    """Σ cosine similarity over the unordered pairs of the list

    An item without features is like no other. Ziegler, McNee, Konstan and Lausen 2005.
    """
    return pl.col("similarity")


@metric("list", bounds=(0, 2))
def diversity() -> pl.Expr:
    """1 − the mean cosine similarity over the pairs of the list

    Null for a list of one item.
    """
    return 1 - ils() / (listed * (listed - 1) / 2)


@metric("list", bounds=SHARE)
def temporal_diversity() -> pl.Expr:
    """Items of the list not in the user's latest earlier top k / k

    Null without an earlier list from the same model. Lathia, Hailes, Capra and Amatriain 2010.
    """
    return total(~pl.col("in_latest")) / k


@metric("list", bounds=SHARE)
def temporal_novelty() -> pl.Expr:
    """Items of the list in none of the user's earlier top k / k

    Null without an earlier list from the same model. Lathia, Hailes, Capra and Amatriain 2010.
    """
    return total(~pl.col("in_earlier")) / k


@metric("list", direction="lower", bounds=SHARE)
def popularity() -> pl.Expr:
    """The mean share of train users who had the item"""
    return total(item_users / train_users) / listed


@metric("list", bounds=POSITIVE)
def novelty() -> pl.Expr:
    """The mean −log2 of the share of train users who had the item

    An item that is not in train counts one user.
    """
    return total((train_users / item_users.clip(lower_bound=1)).log(2)) / listed


@metric("list", bounds=SHARE)
def long_tail(head: float = HEAD) -> pl.Expr:
    """The share of the list outside the most popular 20% of items

    The head is that share of train's items, rounded up; equally popular items are cut by id.
    """
    if not 0 < head < 1:
        raise ValueError("head must lie between 0 and 1.")
    return total(pl.col("popularity_rank") > head_size(head, pl.col("train_items"))) / listed


@metric("list", direction="lower", bounds=SHARE)
def seen() -> pl.Expr:
    """The share of the list that is already in the user's train rows"""
    return total(pl.col("seen")) / listed


@metric("list", direction="lower", bounds=POSITIVE)
def miscalibration(by: str = "") -> pl.Expr:
    """Σ p · ln(p / (0.99 q + 0.01 p)) over the values of a column of [items]

    p is a value's share of the user's train items, and q of the list's. An item with several tags is shared out
    equally among them, and one without any is left out. Null if the user has no such train item. Steck 2018.
    """
    return pl.col("divergence")


@metric("list", direction="neither", bounds=SHARE)
def overlap() -> pl.Expr:
    """The share of the list that the baseline's top k holds too

    Needs `baseline` in [statistics]. 0 where the baseline has no list.
    """
    return total(pl.col("in_baseline")) / listed
