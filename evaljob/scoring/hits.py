"""The `hits` table. Ties are spread here, once, so that each metric stays a plain sum."""

from collections.abc import Sequence

import polars as pl

from evaljob.errors import InputError
from evaljob.kernels.groups import Groups
from evaljob.kernels.ranking import Ranking
from evaljob.scoring.formulas import MetricTable, of_list
from evaljob.scoring.relevant import Relevant

_MOST_EXPONENT = 900  # 2 ** 1024 overflows, and the sums need room

position = pl.col("position")
above = pl.col("above")  # how many hits come before this one in its list


def hits_table(
    hits: pl.DataFrame, items: pl.DataFrame, lists: pl.DataFrame, k: int | None, further: Sequence[str]
) -> MetricTable:
    """`hits` are as Ranking.hits gives them, and `items` the rows that they match. `lists` has `k` and `relevant`.

    The `further` columns of `items` are not spread over a tie, so there each hit keeps rows of its own.
    """
    of_item = {name: pl.lit(items[name]).gather(pl.col("match")) for name in items.columns}
    columns = {"hit": pl.lit(1.0), "gain": of_item["gain"], "exponential_gain": 2.0 ** of_item["gain"] - 1}
    if "popularity_rank" in items:
        columns["unexpected_hit"] = (of_item["popularity_rank"] > of_list(lists["k"])).cast(pl.Float64)
    rows = hits.lazy() if k is None or (hits["position"].max() or 0) <= k else hits.lazy().filter(position <= k)  # type: ignore[operator]
    rows = rows.with_columns_seq(**columns, hits_so_far=above + 1.0, first_hit=(above == 0).cast(pl.Float64))
    rows = rows.with_columns_seq(of_item[name].alias(name) for name in further)
    if "tie_size" in hits and (hits["tie_size"] > 1).any():
        tied = _over_orders(rows.filter(pl.col("tie_size") > 1), list(columns), further, k)
        rows = pl.concat([rows.filter(tie_size=1).select(tied.collect_schema().names()), tied], how="vertical_relaxed")
    return MetricTable(rows, lists, lists["relevant"] > 0)


def _over_orders(hits: pl.LazyFrame, summed: list[str], further: Sequence[str], k: int | None) -> pl.LazyFrame:
    """A tie of n items that holds r hits becomes a row for each of its places, with the means over all its orders."""
    n, r, place, tie = pl.col("n"), pl.col("r"), pl.col("place"), ("list_index", "position")
    # The chance that the place before holds no hit, given that none before that does.
    miss_above = pl.when(place > 0).then((n - place - r + 1).clip(0) / (n - place)).otherwise(1)
    if further:
        ties = hits.with_columns(above.min().over(tie), n="tie_size", r=pl.len().over(tie).cast(pl.Int64))
    else:
        ties = hits.group_by(tie, maintain_order=True).agg(
            pl.col(summed).sum(), above.min(), n=pl.col("tie_size").first(), r=pl.len().cast(pl.Int64)
        )
    own_rows = ["match"] if further else []  # `match` is the hit's row among the relevant items
    return (
        ties.with_columns(place=pl.int_ranges(n if k is None else pl.min_horizontal(n, k - position + 1)))
        .explode("place")
        .select(
            "list_index",
            position + place,
            pl.col(summed) / n,
            *(pl.col(name) for name in further),
            hits_so_far=above + 1 + place * (r - 1) / (n - 1),
            first_hit=(above == 0) * miss_above.cum_prod().over(*tie, *own_rows) * pl.col("hit") / n,
        )
    )


def best_hits(relevant: Relevant) -> pl.DataFrame:
    """Those of the best possible list for each set of relevant items."""
    rows = pl.DataFrame({"score": relevant.gains}).with_row_index("match")
    best = Ranking.of(Groups(relevant.groups.keys.rename({"truth_index": "list_index"}), rows))
    return best.groups.frame("list_index", "match").with_columns(best.positions, above=best.positions - 1)


def refuse_overflow(gains: pl.Series) -> None:
    if len(large := gains.filter(gains > _MOST_EXPONENT)):
        raise InputError(f"gain=exponential overflows on the rating {large[0]:g}. Use the linear or binary gain.")
