"""All the metrics of lists, whether these come from recommendations or from a log."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache

import polars as pl

from evaljob.grouping import grouped
from evaljob.inputs.declared import DECLARED
from evaljob.kernels.indexes import take
from evaljob.metrics import Metric
from evaljob.scoring.accuracy import Accuracy, by_cutoff
from evaljob.scoring.baseline import Baseline
from evaljob.scoring.context import Context
from evaljob.scoring.earlier import Earlier
from evaljob.scoring.exposure import Exposure, Scope, count_exposure
from evaljob.scoring.formulas import MetricValues, evaluate
from evaljob.scoring.further import further_columns
from evaljob.scoring.items import count_items_shown
from evaljob.scoring.list_table import list_table, seen
from evaljob.scoring.lists import Lists, lengths_of
from evaljob.scoring.mixes import Mixes
from evaljob.scoring.relevant import Relevant
from evaljob.scoring.rules import Rule
from evaljob.scoring.slices import Slices
from evaljob.scoring.user_values import UserValues
from evaljob.stats.summary import Sums, add


def by_threshold(metrics: Iterable[Metric], default: float | None) -> dict[float | None, list[Metric]]:
    """The input's own threshold comes first, if any metric has it."""
    levels: dict[float | None, list[Metric]] = {default: []}
    for metric in metrics:
        levels.setdefault(default if metric.threshold is None else metric.threshold, []).append(metric)
    return {threshold: own for threshold, own in levels.items() if own}


class ListScorer:
    """Scores batch after batch. The metrics that describe lists are among those of the first level."""

    def __init__(
        self,
        context: Context,
        levels: list[tuple[list[Metric], Relevant]],
        segments: list[pl.Series],
        baseline: Baseline,
    ) -> None:
        self.segments, self.baseline = segments, baseline
        self.levels = [Accuracy(metrics, relevant, context.catalogue) for metrics, relevant in levels]
        self.metrics = [metric for metrics, _ in levels for metric in metrics]
        self.deepest = max((metric.k for metric in self.metrics if metric.k), default=None)
        self.exposure: dict[Scope, Exposure] = {}
        self.scopes = {Scope(one.k, one.of_all_users) for one in self.metrics if one.table == "exposure"}
        self.mixes = {by: Mixes(context, by) for by in {one.by for one in self.metrics if "divergence" in one.columns}}
        self.plan, sliced = context.plan, self.levels if context.plan.job.slices else []
        self.slices = {level: Slices(level) for level in sliced if any(one.is_sliced for one in level.metrics)}
        self.items: Sums | None = None

    def score(self, lists: Lists, is_described: pl.Series, earlier: Earlier | None = None) -> MetricValues:
        batch, values = lists.batch, MetricValues()
        for level in self.levels:
            hits = level.relevant.hits(lists.ranking, batch.keys["truth_index"])
            values |= level.score(lists, hits)
            batch.counts.hits += batch.by_model(hits["list_index"].is_not_null(), hits["list_index"])
            if level in self.slices:
                self.slices[level].score(lists, hits)
            if (explained := self.plan.explained) and explained in level.metrics:
                is_counted = take(level.relevant.counts, batch.keys["truth_index"]) > 0
                is_counted |= DECLARED[batch.input].has_several_lists
                self.items = add(self.items, count_items_shown(lists, level.relevant, explained.k, is_counted))

        is_kept = take(is_described, lists.ranking.groups.keys["list_index"])
        top = cache(lambda k: lists.without_ties.filter(is_kept).top(k))
        for k, metrics in by_cutoff(self.metrics, "list").items():
            for by, alike in grouped(metrics, lambda metric: metric.by).items():
                wanted = {name for metric in alike for name in metric.columns}
                table = list_table(lists, top(k), k, wanted, earlier, self.baseline, self.mixes.get(by))
                rows = table.rows.with_columns_seq(further_columns(alike, top(k).groups))
                values |= evaluate(alike, replace(table, rows=rows))
        for scope in self.scopes:
            if not scope.of_all_users or DECLARED[batch.input].has_several_lists:  # a log evaluates all its users
                self.expose(scope, count_exposure(batch, top(scope.k), scope.k, self.segments, is_described))
        _audit_lists(lists, self.deepest)
        _audit_items(lists)
        return values

    def expose(self, scope: Scope, exposure: Exposure) -> None:
        self.exposure[scope] = add(self.exposure.get(scope), exposure)

    def completed(self, scored: UserValues) -> UserValues:
        """With all that was gathered over the batches."""
        slices = [one.by_user(self.plan, len(scored.users)) for one in self.slices.values()]
        return replace(scored, exposure=self.exposure, slices=slices, items=self.items)


def _audit_lists(lists: Lists, deepest: int | None) -> None:
    batch = lists.batch
    batch.counts.short_lists += batch.by_model(lists.is_given & (lists.last < (deepest or 0)))
    if (
        "train" in batch.context.plan.inputs
        and "item_id" in lists.ranking.groups
        and "seen" not in batch.context.plan.job.exclude
    ):
        top = lists.without_ties.top(deepest)
        batch.counts.top_items += batch.by_model(lengths_of(top, len(batch)))
        batch.counts.seen_items += batch.by_model(top.groups.counts(seen(batch, top)), top.groups.keys["list_index"])


def _audit_items(lists: Lists) -> None:
    batch, groups, catalogue = lists.batch, lists.ranking.groups, lists.batch.context.catalogue
    lacking = {Rule.ITEMS_WITHOUT_FEATURES: "has_features"} if catalogue.features else {}
    if "in_catalogue" in batch.context.plan.columns:
        lacking[Rule.ITEMS_OUTSIDE_CATALOGUE] = "in_catalogue"
    index = catalogue.index_of(groups.column("item_id")) if lacking else pl.Series()
    for rule, column in lacking.items():
        if (is_lacking := ~catalogue.column(column, index)).any():
            batch.fire(rule, groups.counts(is_lacking), groups.keys["list_index"])
