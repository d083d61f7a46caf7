"""The items on which one model has more hits than the other."""

import math
from statistics import NormalDist

import polars as pl

from evaljob.report.explanation.records import Finding, Item

A, B = pl.col("hits_a"), pl.col("hits_b")


def side_by_side(stored: pl.DataFrame, pair: tuple[str, str]) -> pl.DataFrame:
    """The items that either model hit."""
    a, b = (
        stored.filter(model=model).select("item_id", pl.col("relevant", "hits", "exposure").name.suffix(suffix))
        for model, suffix in zip(pair, ("_a", "_b"), strict=True)
    )
    rows = a.join(b, "item_id", "full", coalesce=True).fill_null(0)
    # The share of an item's hits that would be a's if the models were equal: a half, unless they are unequal arms.
    even = pl.col("relevant_a").sum() / (pl.col("relevant_a") + pl.col("relevant_b")).sum()
    return rows.with_columns(even=even, relevant=pl.max_horizontal("relevant_a", "relevant_b")).filter(A + B > 0)


def extremes(items: pl.DataFrame, most: int) -> list[Item]:
    """Those on which a lost the most hits, then those on which it won the most."""
    gap = A * (1 - pl.col("even")) - B * pl.col("even")
    ends = [items.filter(side * gap < 0).bottom_k(most, by=[side * gap, "item_id"]) for side in (1, -1)]
    return [Item(*row) for row in pl.concat(ends).sort(gap, "item_id").select(Item.__struct_fields__).rows()]


def search(items: pl.DataFrame, alpha: float, searched: int, most: int) -> list[Finding]:
    """Items whose hits are split further from even than those of the other items, by a binomial likelihood ratio.

    Hits that both models have count as if they were separate, which makes the test cautious.
    """
    others, hits = (A.sum() - A) / ((A + B).sum() - A - B), A + B
    expected = A.clip(hits * pl.min_horizontal(others, "even"), hits * pl.max_horizontal(others, "even"))
    seen = A - (A - expected).clip(-0.5, 0.5)  # for continuity
    terms = [(x * (x / y).log()).fill_nan(0) for x, y in ((seen, expected), (hits - seen, hits - expected))]
    rows = items.select(
        "item_id", "relevant", A, B, others_a=A.sum() - A, others_b=B.sum() - B, deviance=2 * (terms[0] + terms[1])
    )
    rows = rows.filter(pl.col("deviance") > NormalDist().inv_cdf(alpha / searched / 2) ** 2, pl.len() > 1)
    return [
        Finding("item", str(item), n, a, b, others_a, others_b, math.erfc(math.sqrt(deviance / 2)) * searched)
        for item, n, a, b, others_a, others_b, deviance in rows.sort(-pl.col("deviance"), "item_id").head(most).rows()
    ]
