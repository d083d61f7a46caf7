"""The metrics that set lists against their relevant items: those of the `hits` and `relevant` tables."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import polars as pl

from evaljob import limits
from evaljob.grouping import grouped
from evaljob.inputs.declared import DECLARED
from evaljob.kernels.arrays import stacked
from evaljob.kernels.indexes import take
from evaljob.metrics import Metric
from evaljob.scoring.catalogue import Catalogue
from evaljob.scoring.formulas import MetricValues, evaluate, totals
from evaljob.scoring.further import further_columns, stored_columns
from evaljob.scoring.hits import best_hits, hits_table, refuse_overflow
from evaljob.scoring.judgments import cascade, of_judgments
from evaljob.scoring.lists import Batch, Lists, lengths_of
from evaljob.scoring.relevant import Relevant, relevant_tables, whole_lists


def by_cutoff(metrics: Iterable[Metric], table: str) -> dict[int | None, list[Metric]]:
    """Those that read this table. Metrics of one cutoff share its rows."""
    return grouped((metric for metric in metrics if metric.table == table), lambda metric: metric.k)


def joined(parts: Sequence[MetricValues]) -> MetricValues:
    """The values of consecutive lists. The parts are emptied on the way, so that memory holds no second copy."""
    frames = ((name, stacked(part.pop(name) for part in parts)) for name in list(parts[0]))
    return {name: frame.rechunk() if frame.width == 1 else frame for name, frame in frames}  # sums are copied later


def _items_left(batch: Batch) -> pl.Series | int:
    """How many items each list could hold."""
    context = batch.context
    if "seen" not in context.plan.job.exclude:
        return len(context.catalogue.ids)
    seen = context.train_in_catalogue.items_of(batch.users).fill_null(0)
    return len(context.catalogue.ids) - take(seen, batch.keys["user_index"])


class Accuracy:
    """For metrics that agree on what is relevant. What depends on truth alone is worked out once, for all batches."""

    def __init__(self, metrics: Sequence[Metric], relevant: Relevant, catalogue: Catalogue) -> None:
        self.metrics, self.relevant, self.catalogue = metrics, relevant, catalogue

    def score(self, lists: Lists, hits: pl.DataFrame) -> MetricValues:
        truth_index, values = lists.batch.keys["truth_index"], MetricValues()
        relevant = take(self.relevant.counts, truth_index)
        for k, metrics in by_cutoff(self.metrics, "hits").items():
            ideals = {sums.name: take(sums, truth_index) for sums in self._ideals[k]}
            columns = pl.DataFrame({"k": lists.cutoff(k), "relevant": relevant, **ideals})
            wanted = {name for metric in metrics for name in metric.columns}
            columns = columns.hstack(of_judgments(lists, hits, self.relevant, k, wanted))
            by_options = grouped(metrics, lambda one: (one.top_grade, tuple(stored_columns(one))))
            for (top_grade, further), alike in by_options.items():
                if any("cascade" in metric.columns for metric in alike):
                    scale = top_grade or self.catalogue.top_grade, k or limits.MOST["positions in a list"]
                    columns = columns.with_columns(cascade=cascade(hits, self.relevant.gains, *scale, columns.height))
                values |= evaluate(alike, hits_table(hits, self._items, columns, k, further))
        for k, metrics in by_cutoff(self.metrics, "relevant").items():
            if DECLARED[lists.batch.input].has_several_lists:  # each list is ranked among its own rows
                if lists.ranking.is_ranked or not self.relevant.marks:
                    hits = self.relevant.hits(lists.ranking.closed_up(), truth_index)
                if k is None:
                    columns = pl.DataFrame({"relevant": relevant, "catalogue": lists.lengths})
                    values |= evaluate(metrics, whole_lists(self.relevant, hits, columns, self._further))
                    continue
                shown, catalogue = lengths_of(lists.ranking.top(k), len(truth_index)), pl.lit(lists.lengths)
            else:
                shown, catalogue = lists.last.clip(0, k), pl.lit(_items_left(lists.batch))
            columns = pl.DataFrame({"truth_index": truth_index, "shown": shown}).with_columns(catalogue=catalogue)
            tables = relevant_tables(self.relevant, hits, columns, self._further)
            values |= joined([evaluate(metrics, table) for table in tables])
        return values

    @cached_property
    def _further(self) -> list[pl.Series]:
        accurate = (metric for metric in self.metrics if metric.table in ("hits", "relevant"))
        return further_columns(accurate, self.relevant.groups)

    @cached_property
    def _items(self) -> pl.DataFrame:
        """What the metrics read of each relevant item."""
        items, wanted = (
            pl.DataFrame([self.relevant.gains, *self._further]),
            {name for metric in self.metrics for name in metric.columns},
        )
        if "exponential_gain" in wanted:
            refuse_overflow(items["gain"])
        if "unexpected_hit" in wanted:
            index = self.catalogue.index_of(self.relevant.groups.column("item_id"))
            return items.with_columns(self.catalogue.column("popularity_rank", index))
        return items

    @cached_property
    def _ideals(self) -> dict[int | None, pl.DataFrame]:
        """By cutoff, the sums of the `ideal` terms for each set of relevant items."""
        counts, best, found = self.relevant.counts, None, {}
        for k, metrics in by_cutoff(self.metrics, "hits").items():
            found[k] = pl.DataFrame()
            if terms := {name: term for one in metrics for name, term in one.terms.items() if term.scope == "ideal"}:
                best = best_hits(self.relevant) if best is None else best
                lists = counts.to_frame("relevant").with_columns(k=k or counts)
                found[k] = totals(terms, hits_table(best, self._items, lists, k, [one.name for one in self._further]))
        return found
