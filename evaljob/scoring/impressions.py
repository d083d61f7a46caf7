"""The `impressions` table: a log's rows, each of which counts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from evaljob.grouping import grouped
from evaljob.kernels.groups import Groups
from evaljob.kernels.indexes import spread, sums_by
from evaljob.kernels.ranking import Ranking
from evaljob.metrics import Metric, Term
from evaljob.metrics.schemas import SCORED
from evaljob.scoring.accuracy import joined
from evaljob.scoring.formulas import MetricTable, MetricValues, evaluate, of_list, totals
from evaljob.scoring.further import further_columns
from evaljob.stats.weights import weight_terms


@dataclass(frozen=True)
class Impressions:
    """A shard's rows. A long log has a set of rows for each training; one with `models`, a set for each seed.

    Each column of scores, taken on each set in turn, gives the trainings in their order.
    """

    groups: Groups  # with the key `slot`: the number of the set × len(users) + the user's index
    users: pl.Series  # or the lists or rows that stand for them
    sets: int
    scores: list[str]  # the columns

    @property
    def size(self) -> int:
        return self.sets * len(self.users)

    @cached_property
    def slots(self) -> pl.Series:
        """For each row."""
        return self.groups.column("slot")

    @cached_property
    def counts(self) -> pl.Series:
        """The rows of each slot."""
        return sums_by(self.groups.keys.select("length"), self.groups.keys["slot"], self.size).to_series()

    def positive(self, threshold: float | None) -> pl.Series:
        rating = self.groups.rows["rating"]
        return (rating > 0 if threshold is None else rating >= threshold).alias("positive")

    def by_training(self, threshold: float | None) -> Iterator[pl.DataFrame]:
        """Each one's `user_index`, `positive`, `score`, which may be a Float32, and any `weight`."""
        rows, users = pl.DataFrame([self.slots.alias("user_index"), self.positive(threshold)]), len(self.users)
        for column in self.scores:
            scored, index = rows.with_columns(score=self.groups.rows[column]), pl.col("user_index")
            if "propensity" in self.groups:
                scored = scored.with_columns(weight=pl.col("score") / self.groups.rows["propensity"])
            for start in (at * users for at in range(self.sets)):
                own = index.is_between(start, start + users, "left")
                yield scored if self.sets == 1 else scored.filter(own).with_columns(index - start)

    def score(self, metrics: Sequence[Metric], threshold: float | None) -> MetricValues:
        """For metrics that agree on what is positive."""
        positive = self.positive(threshold).cast(pl.Float64)
        positives = sums_by(positive.to_frame(), self.slots, self.size).to_series()
        users = pl.DataFrame({"rows": self.counts, "positives": positives})
        rows = self.groups.rows.with_columns(*further_columns(metrics, self.groups), positive, list_index=self.slots)
        ordering = [metric for metric in metrics if "won" in metric.columns]
        others = [metric for metric in metrics if metric not in ordering]
        terms = {name: term for metric in metrics for name, term in metric.terms.items()}
        shared = {name: term for name, term in terms.items() if SCORED.isdisjoint(term.expression.meta.root_names())}
        users, found = users.hstack(totals(shared, MetricTable(rows.lazy(), users)).get_columns()), []
        for column in self.scores:
            table = _scored(rows, column)
            found.append(evaluate(others, MetricTable(table, users, self.counts > 0)) if others else {})
            if ordering:
                table = table.with_columns_seq(won=self._won(column, positive, self.counts - positives))
                is_mixed = (positives > 0) & (positives < self.counts)
                found[-1] |= evaluate(ordering, MetricTable(table, users, is_mixed))
        return joined(found)

    def weights(self, metrics: Sequence[Metric]) -> dict[str, pl.DataFrame]:
        """For each metric that reads them, the sums by which they are judged."""
        rows, found = self.groups.rows.with_columns(list_index=self.slots), dict[str, pl.DataFrame]()
        for clip, own in grouped((one for one in metrics if "weight" in one.columns), lambda one: one.clip).items():
            terms = {name: Term("total", term) for name, term in weight_terms(clip).items()}
            tables = (MetricTable(_scored(rows, column), self.counts.to_frame("rows")) for column in self.scores)
            found |= dict.fromkeys((one.name for one in own), pl.concat(totals(terms, table) for table in tables))
        return found

    @cached_property
    def _by_slot(self) -> Groups:
        rows = pl.select(row=pl.int_range(self.groups.height, dtype=pl.UInt32))
        return Groups(self.groups.keys.select("length", list_index="slot"), rows).merged("list_index")

    def _won(self, column: str, positive: pl.Series, negatives: pl.Series) -> pl.Series:
        marks = pl.int_range(1, len(positive) + 1, eager=True) * positive.cast(pl.Int64)
        rows = pl.DataFrame({"score": self.groups.rows[column], "marks": marks})
        hits = Ranking.of(replace(self._by_slot, source=rows)).marked_hits("marks")
        # The negative rows above a hit are all rows above it less the hits, each counted from the middle of its tie.
        tie, position, above = (
            pl.col("tie_size") if "tie_size" in hits else pl.lit(1),
            pl.col("position"),
            pl.col("above"),
        )
        hits_above = above.mean().over("list_index", "position") if "tie_size" in hits else above
        lost = (position - 1 + (tie - 1) / 2 - hits_above) / of_list(negatives)
        return spread(hits.select(1 - lost).to_series(), hits["match"], len(positive))


def _scored(rows: pl.DataFrame, column: str) -> pl.LazyFrame:
    """With what follows from a column of scores, if the job reads any."""
    score = pl.col(column).cast(pl.Float64)
    weight = {"weight": score / pl.col("propensity")} if "propensity" in rows else {}
    return rows.lazy().with_columns_seq(score=score, probability=score, **weight) if column in rows else rows.lazy()
