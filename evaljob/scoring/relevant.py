"""Which items are relevant, and the `relevant` table: where a list puts each of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from evaljob.kernels.groups import Groups
from evaljob.kernels.indexes import spread, sums_by, take
from evaljob.kernels.match import ItemSets
from evaljob.kernels.ranking import Ranking
from evaljob.scoring.audit import InputCounts
from evaljob.scoring.formulas import MetricTable, of_list


def is_relevant(rated: Groups, threshold: float | None) -> pl.Series:
    if "rating" not in rated:
        return pl.repeat(True, rated.height, eager=True)
    return rated.column("rating") > 0 if threshold is None else rated.column("rating") >= threshold


def relevant_rows(rated: Groups, threshold: float | None) -> Groups:
    return rated.filter_rows(is_relevant(rated, threshold))


def count_grades(relevant: Groups, counts: InputCounts) -> None:
    """Without a threshold, the audit warns if relevant items have different ratings."""
    if "rating" in relevant and relevant.height:
        ratings = relevant.column("rating")
        counts.positive_ratings, counts.grades = len(ratings), (ratings.min(), ratings.max())  # type: ignore[assignment]


@dataclass(frozen=True)
class Relevant:
    """Sets of relevant items: one for each user or, where a user has several lists, for each list."""

    groups: Groups  # with the key `truth_index`; an empty set has none
    size: int
    marks: str | None = None  # the column of a log's lists that has 1 + the row of `groups`, or 0
    others: "Relevant | None" = None  # truth's other rows for the same sets, if a metric reads them

    @cached_property
    def sets(self) -> ItemSets:
        return ItemSets(self.groups, self.groups.keys["truth_index"], self.size)

    @cached_property
    def counts(self) -> pl.Series:
        return spread(self.groups.keys["length"], self.groups.keys["truth_index"], self.size)

    @cached_property
    def gains(self) -> pl.Series:
        """For each row."""
        if "rating" not in self.groups:
            return pl.Series("gain", [1.0]).new_from_index(0, self.groups.height)
        return self.groups.column("rating").clip(0).alias("gain")

    @cached_property
    def first_rows(self) -> pl.Series:
        lengths = self.groups.keys["length"]
        return spread(lengths.cum_sum() - lengths, self.groups.keys["truth_index"], self.size)

    def hits(self, ranking: Ranking, truth_index: pl.Series) -> pl.DataFrame:
        """As Ranking.hits gives them. `truth_index` has one for each list of the batch."""
        if self.marks:
            return ranking.marked_hits(self.marks)
        return ranking.hits(self.sets, take(truth_index, ranking.groups.keys["list_index"]))


def whole_lists(relevant: Relevant, hits: pl.DataFrame, lists: pl.DataFrame, further: list[pl.Series]) -> MetricTable:
    """The table of lists that hold all their relevant items, as a log's do. `lists` has `relevant` and `catalogue`."""
    middle = (pl.col("tie_size") - 1) / 2 if "tie_size" in hits else 0
    of_items = (pl.lit(one).gather("match").alias(one.name) for one in (relevant.gains, *further))
    rows = hits.lazy().select("list_index", *of_items, pl.col("position") + middle)
    return MetricTable(rows, lists, (lists["relevant"] > 0) & (lists["catalogue"] > 1))


def relevant_tables(
    relevant: Relevant, hits: pl.DataFrame, lists: pl.DataFrame, further: list[pl.Series]
) -> Iterator[MetricTable]:
    """A model at a time, as every list has all its relevant items as rows.

    `lists` has `truth_index`, the number of positions `shown`, and the number of items to rank among, `catalogue`.
    """
    for start in range(0, lists.height or 1, relevant.size or 1):
        index = pl.col("list_index")
        own = hits.filter(index.is_between(start, start + relevant.size, "left")).with_columns(index - start)
        yield _table(relevant, own, lists.slice(start, relevant.size), further)


def _table(relevant: Relevant, hits: pl.DataFrame, lists: pl.DataFrame, further: list[pl.Series]) -> MetricTable:
    count, first = (take(column, lists["truth_index"]) for column in (relevant.counts, relevant.first_rows))
    position, size = pl.col("position"), pl.col("tie_size") if "tie_size" in hits else pl.lit(1)
    shown = (of_list(lists["shown"]) - position + 1).clip(0, size)  # of the places of an item's tie
    hits = hits.select(
        "list_index",
        row=pl.col("match") + of_list(count.cum_sum() - count - first),
        chance=shown / size,
        place=position + (shown - 1) / 2,
    )
    # Ranks with gaps may pass the number of items; the relevant items below them still need places.
    left_out = count - sums_by(hits.select("chance"), hits["list_index"], lists.height).to_series()
    needed = pl.col("shown") + left_out.round(9).ceil()
    lists = lists.with_columns(relevant=count, catalogue=pl.max_horizontal("catalogue", needed))
    below = of_list((lists["shown"] + 1 + lists["catalogue"]) / 2)
    chance, place = (pl.lit(spread(hits[name], hits["row"], int(count.sum()))) for name in ("chance", "place"))
    rows = (
        pl.LazyFrame({"first": first, "end": first + count})
        .select(list_index=pl.int_range(pl.len()), match=pl.int_ranges("first", "end"))
        .explode("match", empty_as_null=False)
        .select(
            "list_index",
            *(pl.lit(one).gather("match").alias(one.name) for one in (relevant.gains, *further)),
            position=chance * place + (1 - chance) * below,
        )
    )
    has_order = (count > 0) & (lists["catalogue"] > 1)
    return MetricTable(rows, lists.select("relevant", "catalogue"), has_order)
