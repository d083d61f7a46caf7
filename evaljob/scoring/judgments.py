"""The columns of the `hits` table that are no sum over its rows. Each is the exact mean over the orders of ties."""

from collections.abc import Collection

import polars as pl

from evaljob.errors import InputError
from evaljob.kernels.indexes import counts_of, sums_by, take
from evaljob.metrics.schemas import OF_JUDGMENTS
from evaljob.scoring.formulas import of_list
from evaljob.scoring.lists import Lists, lengths_of
from evaljob.scoring.relevant import Relevant

index, position, size = pl.col("list_index"), pl.col("position"), pl.col("tie_size")


def _with_sizes(hits: pl.DataFrame) -> pl.DataFrame:
    return hits if "tie_size" in hits else hits.with_columns(tie_size=pl.lit(1, pl.Int64))


def _by_list(rows: pl.DataFrame, value: pl.Expr, lists: int) -> pl.Series:
    return sums_by(rows.select(value.cast(pl.Float64)), rows["list_index"], lists).to_series()


def of_judgments(
    lists: Lists, hits: pl.DataFrame, relevant: Relevant, k: int | None, wanted: Collection[str]
) -> list[pl.Series]:
    """`judged` and `preferred`, if they are wanted."""
    if relevant.others is None or OF_JUDGMENTS.isdisjoint(wanted):
        return []
    others, truth_index, count = relevant.others, lists.batch.keys["truth_index"], len(lists.batch)
    misses = others.hits(lists.ranking, truth_index)
    shown = (k - position + 1).clip(0, size) / size if k else size / size
    judged = _by_list(_with_sizes(pl.concat([hits, misses])), shown, count)
    columns = [(judged / lengths_of(lists.ranking.top(k), count).clip(1)).alias("judged")]
    if "preferred" in wanted:
        is_irrelevant = (
            others.groups.column("rating") >= 0 if "rating" in others.groups else pl.Series(dtype=pl.Boolean)
        )
        irrelevant = counts_of(others.groups.column("truth_index").filter(is_irrelevant), relevant.size)
        counts = (take(one, truth_index) for one in (relevant.counts, irrelevant))
        columns += [_preferred(hits, misses.filter(take(is_irrelevant, misses["match"])), *counts)]
    return columns


def _preferred(hits: pl.DataFrame, misses: pl.DataFrame, relevant: pl.Series, irrelevant: pl.Series) -> pl.Series:
    """Of the m irrelevant items in a hit's tie, any number from 0 to m is as likely to lie above it."""
    ties = (
        pl.concat([hits.with_columns(r=1, m=0), misses.with_columns(r=0, m=1)])
        .group_by(index, position)
        .agg(pl.col("r", "m").sum().cast(pl.Float64))
        .sort(index, position)
        .with_columns(above=pl.col("m").cum_sum().over(index) - pl.col("m"))
    )
    cases, above, most = pl.col("m") + 1, pl.col("above"), of_list(relevant)
    uncapped = (most - above + 1).clip(0, cases)
    mean_above = (uncapped * (above + (uncapped - 1) / 2) + (cases - uncapped) * most) / cases
    share = mean_above / pl.min_horizontal(most, of_list(irrelevant)).clip(1)
    return _by_list(ties, pl.col("r") * (1 - share), len(relevant)).alias("preferred")


def cascade(hits: pl.DataFrame, gains: pl.Series, top_grade: float, k: int, lists: int) -> pl.Series:
    """Each list's expected reciprocal rank.

    A user reads past the first p places of a tie with the mean, over all choices of p of its items, of the product of
    their chances to read on. That is 1 for the items that are not relevant. The hits then join those one at a time:
    among m items, the newest is one of the first p with the chance p / m.
    """
    if len(high := gains.filter(gains > top_grade)):
        raise InputError(f"err has max={top_grade:g}, but a rating is {high[0]:g}. Set max to the top of the scale.")
    hits = _with_sizes(hits).filter(position <= k)
    reads_on = (1 - 2.0 ** (take(gains, hits["match"]) - top_grade) + 2.0**-top_grade).alias("reads_on")
    reached = pl.col("reads_on").shift(fill_value=1).cum_prod().over(index)
    place, past = pl.col("place"), pl.col("past")
    before = pl.when(place == 1).then(1.0).otherwise(past.shift())
    rows = (
        hits.with_columns(reads_on)
        .with_columns(reached=reached, first=pl.int_range(pl.len()))
        .group_by(index, position, maintain_order=True)
        .agg(pl.col("first", "reached", "tie_size").first(), r=pl.len().cast(pl.Int64))
        .with_columns(place=pl.int_ranges(1, pl.min_horizontal(size, k - position + 1) + 1), past=1.0)
        .explode("place", empty_as_null=False)
    )
    done = [rows.clear()]
    while rows.height:
        hit = len(done) - 1
        share = (place / (size - pl.col("r") + hit + 1)).clip(0, 1)
        newest = pl.lit(reads_on).gather(pl.col("first") + hit)
        rows = rows.with_columns(past=(1 - share) * past + share * newest * before)
        done.append(rows.filter(r=hit + 1))
        rows = rows.filter(pl.col("r") > hit + 1)
    return _by_list(pl.concat(done), pl.col("reached") * (before - past) / (position + place - 1), lists)
