"""Accuracy within slices of the items.

A set of relevant items falls into parts, one for each slice that it has an item of. A list is scored once on each
part of its set, from the hits that it already has.
"""

from dataclasses import replace

import polars as pl

from evaljob.inputs.declared import DECLARED
from evaljob.kernels.arrays import stacked
from evaljob.kernels.groups import Groups
from evaljob.kernels.indexes import counting, counts_of, grid, number_pairs, rows_of, spread, take
from evaljob.kernels.order import order
from evaljob.plan.evaluation import EvaluationPlan
from evaljob.scoring.accuracy import Accuracy, by_cutoff, joined
from evaljob.scoring.formulas import MetricValues, mean_by
from evaljob.scoring.lists import Lists
from evaljob.scoring.relevant import Relevant
from evaljob.scoring.user_values import SliceValues


class Slices:
    """For the metrics of one threshold, batch after batch."""

    def __init__(self, whole: Accuracy) -> None:
        relevant, catalogue = whole.relevant, whole.catalogue
        groups, slices = relevant.groups, catalogue.slices
        counts = counts_of(slices["row"], catalogue.columns.height)
        items = catalogue.index_of(groups.column("item_id"))
        row, entry = rows_of(counts, items)
        # A member is a relevant item in one of its slices. Sorted, those of a part lie together.
        members = pl.DataFrame(
            {"set": take(groups.column("truth_index"), row), "segment": take(slices["segment"], entry)}
        )
        by_part = pl.Series(order(members["set"].to_numpy(), members["segment"].to_numpy()))
        self.parts = Groups.of(members[by_part], ["set", "segment"])
        own = self.parts.with_keys(truth_index=pl.int_range(len(self.parts), eager=True))
        sliced = replace(groups.reordered(take(row, by_part).to_numpy()), keys=own.keys)
        metrics = [metric for metric in whole.metrics if metric.is_sliced]
        self.accuracy = Accuracy(metrics, Relevant(sliced, len(sliced)), catalogue)

        self.members_of_row = take(counts, items)
        self.sorted_member = spread(pl.int_range(len(row), eager=True), by_part, len(row))
        self.parts_of_set = counts_of(self.parts.keys["set"], relevant.size)
        self.place_in_set = take(counting(self.parts_of_set), own.column("truth_index"))  # of each member's part
        self.scored: list[tuple[pl.DataFrame, MetricValues]] = []
        self.lists: list[pl.DataFrame] = []  # the keys of each batch

    def score(self, lists: Lists, hits: pl.DataFrame) -> None:
        batch, counts = lists.batch, take(self.parts_of_set, lists.batch.keys["truth_index"])
        origin, part = rows_of(self.parts_of_set, batch.keys["truth_index"])
        keys = pl.DataFrame({name: take(batch.keys[name], origin) for name in ("training", "user_index")})
        keys = keys.with_columns(truth_index=part)
        # Only a log's lists are looked at again, to rank each among its own rows.
        is_reread = DECLARED[batch.input].has_several_lists and by_cutoff(self.accuracy.metrics, "relevant")
        ranking = lists.ranking.repeated(origin if is_reread else origin.clear())
        repeated = Lists(replace(batch, keys=keys), ranking, take(lists.last, origin), take(lists.is_given, origin))
        self.scored.append((keys, self.accuracy.score(repeated, self._hits(hits, counts.cum_sum() - counts))))
        self.lists.append(batch.keys)

    def by_user(self, plan: EvaluationPlan, users: int) -> SliceValues:
        """After the last batch. A user's lists are averaged; in a log, one with nothing of the slice scores 0."""
        family, segment = plan.family_of(self.accuracy.metrics[0]), self.parts.keys["segment"]
        values, is_log = joined([values for _, values in self.scored]), DECLARED[family.input].has_several_lists
        if not (is_log or plan.has_several_lists):
            return SliceValues(self.parts.keys["set"], segment, values)
        keys, lists, trainings = stacked(keys for keys, _ in self.scored), stacked(self.lists), len(family.trainings)
        segment = take(segment, keys["truth_index"])
        user, cell = number_pairs(keys["user_index"], segment)
        row, size = keys["training"].cast(pl.Int64) * len(user) + cell, trainings * len(user)
        training, of_row = grid(range(trainings), len(user))
        shown = counts_of(lists["training"].cast(pl.Int64) * users + lists["user_index"], trainings * users)
        others = take(shown, training * users + take(user, of_row)) - counts_of(row, size)
        means = {
            one.name: mean_by(values[one.name], row, size, zeros=others if is_log and one.table == "hits" else 0)
            for one in self.accuracy.metrics
        }
        return SliceValues(user, spread(segment, cell, len(user)), means)

    def _hits(self, hits: pl.DataFrame, first_of_list: pl.Series) -> pl.DataFrame:
        hit, member = rows_of(self.members_of_row, hits["match"])
        member = take(self.sorted_member, member)
        index = take(first_of_list, take(hits["list_index"], hit)) + take(self.place_in_set, member)
        in_order = pl.Series(order(None, index.to_numpy()))
        hit, index = take(hit, in_order), take(index, in_order)
        lengths = Groups.of(index.to_frame("list_index"), ["list_index"]).keys["length"]
        places = {column.name: take(column, hit) for column in hits.drop("list_index", "match", "above")}
        return pl.DataFrame(
            {"list_index": index, "match": take(member, in_order), "above": counting(lengths), **places}
        )
