"""Filling in the metrics of lists, whether they come from recommendations or from a log."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import groupby

import numpy as np
import polars as pl

from evaljob.arrays import Array
from evaljob.errors import InputError, counted, examples
from evaljob.inputs.columns import NONE, mapping
from evaljob.inputs.read import OPENS_LIST
from evaljob.inputs.sources import RIVAL
from evaljob.metrics import Metric
from evaljob.scoring.describing import Earlier, Top, cells
from evaljob.scoring.groups import Groups, locate
from evaljob.scoring.hits import Found, hits_table, relevant_in_lists, relevant_table
from evaljob.scoring.lists import Lists
from evaljob.scoring.segments import Population
from evaljob.scoring.sheet import Sheet, Table
from evaljob.scoring.study import Audit, Family
from evaljob.scoring.truth import Relevant
from evaljob.stats.summary import Sums, add

CHOOSE_ONE = (
    "That means several lists for one user. Choose one with `where` or with {date} in the path, "
    "or evaluate them all as a [log]."
)


@dataclass(frozen=True)
class Slots:
    """Where the value of each list goes. Modulo Relevant.owners, a slot is the owner of its relevant items."""

    size: int
    model: Callable[[Array], Array]
    user: Callable[[Array], Array]


def by_threshold(family: Family, default: float | None, audit: Audit) -> Iterator[tuple[float | None, Family, Audit]]:
    """The metrics of each threshold, which are scored as a job of their own. The audit is that of the first."""
    levels: dict[float | None, list[Metric]] = {default: []}
    for metric in family.metrics:
        levels.setdefault(default if metric.threshold is None else metric.threshold, []).append(metric)
    for threshold, metrics in levels.items():
        if metrics:
            yield threshold, replace(family, metrics=tuple(metrics)), audit
            audit = Audit()


class Scorer:
    """Fills a sheet from batches of lists."""

    def __init__(
        self, family: Family, population: Population, users: pl.Series, slots: Slots, relevant: Relevant, audit: Audit
    ) -> None:
        self.family, self.population, self.users, self.slots = family, population, users, slots
        self.relevant, self.audit = relevant, audit
        self.study, self.shard, self.catalogue = population.study, population.shard, population.catalogue
        self.sheet = Sheet([metric for metric in family.metrics if metric.kind != "global"], slots.size)
        self.segments = population.segments(users, audit)
        self.exposure: dict[tuple[int | None, str], Sums] = {}
        self._known_ideals: dict[int | None, dict[str, Array]] = {}

    def count(self, rule: str, slots: Array) -> None:
        """Add to the audit, by the model of each slot."""
        for model, count in enumerate(np.bincount(self.slots.model(slots)).tolist()):
            self.audit[self.family.table, self.family.trainings[model].model, rule] += int(count)

    def arrange(self, table: str, groups: Groups, slot_of: Callable[[Array], Array] = lambda slots: slots) -> Lists:
        def refuse(slots: Array, ranks: Array) -> None:
            models = self.slots.model(slot_of(slots))
            own = np.flatnonzero(models == models[0])
            shown = zip(self.users.gather(self.slots.user(slot_of(slots[own[:3]]))), ranks[own].tolist(), strict=False)
            fix = "Name the column that tells a user's lists apart as list_id." if table == "log" else CHOOSE_ONE
            raise InputError(
                f"{self.shard.files(table, int(models[0]))}: column 'rank' repeats for a user in at least "
                f"{counted(len(own), 'row')} of model {self.family.trainings[models[0]].model!r}, such as (user, rank) "
                f"{examples(shown)}. {fix} If the ranks are ties, give scores instead."
            )

        if OPENS_LIST in groups.source:
            self._refuse_several_rows(table, groups, slot_of)
        from_zero = list(self.study.layouts[table].ranked_from_zero)
        shifts = np.isin(self.slots.model(slot_of(groups.slots)), from_zero) if from_zero else None
        lists = Lists.of(groups, shifts, refuse)
        if RIVAL in groups.source:
            self._refuse_rival_order(table, lists.groups, slot_of)
        as_trec = self.study.job.ties == "trec"
        if lists.is_tied is not None and table == self.family.table:
            has_ties = np.logical_or.reduceat(lists.is_tied, lists.groups.starts)
            self.count("tied_scores_as_trec" if as_trec else "tied_scores", lists.groups.slots[has_ties])
        return lists.with_ties_cut(as_trec=True) if as_trec else lists

    def _refuse_rival_order(self, table: str, groups: Groups, slot_of: Callable[[Array], Array]) -> None:
        rows = pl.DataFrame({"slot": groups.slots[groups.group_of_row], "score": groups.series(RIVAL)}).drop_nulls()
        rising = rows.filter(pl.col("slot") == pl.col("slot").shift(), pl.col("score") > pl.col("score").shift())
        if len(slots := slot_of(rising["slot"].unique().sort().to_numpy())):
            models = self.slots.model(slots)
            users = self.users.gather(self.slots.user(slots[models == models[0]])).unique().sort()
            raise InputError(
                f"{self.shard.files(table, int(models[0]))}: model {self.family.trainings[models[0]].model!r} has "
                f"positions and scores in different orders for at least {counted(len(users), 'user')}, such as "
                f"{examples(users)}. In [{table}], set {mapping('rank', NONE)} to order by the scores, or "
                f"{mapping('score', NONE)} to order by the positions."
            )

    def _refuse_several_rows(self, table: str, groups: Groups, slot_of: Callable[[Array], Array]) -> None:
        rows = np.add.reduceat(groups.column(OPENS_LIST), groups.starts)
        if len(slots := slot_of(groups.slots[rows > 1])):
            models = self.slots.model(slots)
            users = self.users.gather(self.slots.user(slots[models == models[0]]))
            raise InputError(
                f"{self.shard.files(table, int(models[0]))}: model {self.family.trainings[models[0]].model!r} "
                f"has several rows of items for at least {counted(len(users), 'user')}, such as {examples(users)}. "
                f"{CHOOSE_ONE}"
            )

    def score(self, groups: Groups, first_slots: range, earlier: Callable[[], Earlier]) -> None:
        """`first_slots` are where the slots of each model in the batch begin."""
        lists = self.arrange(self.family.table, groups)
        self._audit_lists(lists)
        found = Found.of(lists, lists.groups.slots % max(self.relevant.owners, 1), self.relevant)
        self.count("hits", found.slot)
        described = cache(lists.with_ties_cut)
        tops = cache(lambda k: Top(described(), k, self.catalogue))
        ordered = sorted(self.family.metrics, key=lambda metric: (metric.table, metric.k or 0))
        for (table, k), alike in groupby(ordered, lambda metric: (metric.table, metric.k)):
            metrics = tuple(alike)
            if table == "hits":
                self._fill_misses(metrics, lists, k, first_slots)
                self._fill_hits(metrics, found, k)
            elif table == "relevant" and self.family.table == "log":
                self.sheet.fill(metrics, relevant_in_lists(lists, k, self.relevant))
            elif table == "relevant":
                assert self.catalogue is not None
                for first in first_slots:
                    self.sheet.fill(
                        metrics, relevant_table(found, lists, k, self.relevant, first, len(self.catalogue.items))
                    )
            elif table == "list":
                self.sheet.fill(metrics, tops(k).table(self._seen, earlier, text_ids="item_id" in self.study.text_ids))
            else:
                slots = tops(k).groups.slots
                for part, sums in tops(k).exposure(self.slots.model(slots), self._segments_of(slots)):
                    self.exposure[k, part] = add(self.exposure.get((k, part)), sums)
        self._audit_items(lists)
        if "train" in self.study.layouts:
            top = tops(self._deepest).groups
            self.count("top items", np.repeat(top.slots, top.lengths))
            self.count("seen items", np.repeat(top.slots, top.lengths)[self._seen(top)])

    @cached_property
    def _deepest(self) -> int | None:
        return max((metric.k for metric in self.family.metrics if metric.k), default=None)

    def _segments_of(self, slots: Array) -> list[Array]:
        """For each way of segmenting, and first for all users together, the segment of each slot."""
        return [np.zeros_like(slots), *(codes[self.slots.user(slots)] for codes in self.segments)]

    def _audit_lists(self, lists: Lists) -> None:
        groups = lists.groups
        self.count("lists", groups.slots)
        self.count("short_lists", groups.slots[lists.last < (self._deepest or 0)])
        self.count("repeated_items", lists.repeats)
        if lists.ranks is not None:
            repeats = np.bincount(lists.repeats, minlength=self.slots.size)[groups.slots] if len(lists.repeats) else 0
            self.count("rank_gaps", groups.slots[lists.last > groups.lengths + repeats])

    def _audit_items(self, lists: Lists) -> None:
        wants_catalogue = any("in_catalogue" in metric.columns for metric in self.family.metrics)
        if self.catalogue is not None and (wants_catalogue or self.catalogue.features is not None):
            groups = lists.groups
            places = locate(self.catalogue.items, groups.series("item_id"))
            if wants_catalogue:
                self.count(
                    "items_outside_catalogue", groups.slots[groups.group_of_row[~self.catalogue.is_listed[places]]]
                )
            if self.catalogue.features is not None:
                lacking = self.catalogue.has_features[places] == 0
                self.count("items_without_features", groups.slots[groups.group_of_row[lacking]])

    def _fill_misses(self, metrics: tuple[Metric, ...], lists: Lists, k: int | None, first_slots: range) -> None:
        """The values without a hit. Built-in metrics keep the sheet's 0, unless there is nothing to gain."""
        owners, ideals = self.relevant.groups.slots, self._ideals(metrics, k).values()
        if all(metric.is_built_in for metric in metrics) and all(sums.take(owners).all() for sums in ideals):
            return
        slots = np.add.outer(np.array(first_slots), owners).ravel()
        last = np.ones(self.slots.size)
        last[lists.groups.slots] = lists.last
        user_columns = {
            "k": lambda: k or last.take(slots),
            "relevant": lambda: self.relevant.counts.take(slots % self.relevant.owners),
        }
        self._fill(metrics, Table(slots, np.zeros_like(slots), {}, user_columns), k)

    def _fill_hits(self, metrics: tuple[Metric, ...], found: Found, k: int | None) -> None:
        self._fill(metrics, hits_table(found, k, self.relevant, lambda: self._popularity_ranks), k)

    def _fill(self, metrics: tuple[Metric, ...], table: Table, k: int | None) -> None:
        owners = table.slots % max(self.relevant.owners, 1)
        ideals = {name: lambda sums=sums: sums.take(owners) for name, sums in self._ideals(metrics, k).items()}
        self.sheet.fill(metrics, table, ideals)

    def _ideals(self, metrics: tuple[Metric, ...], k: int | None) -> dict[str, Array]:
        if k not in self._known_ideals:
            self._known_ideals[k] = self._ideal_totals(metrics, k)
        return self._known_ideals[k]

    def _ideal_totals(self, metrics: tuple[Metric, ...], k: int | None) -> dict[str, Array]:
        terms = {name: term for metric in metrics for name, term in metric.terms.items() if term.scope == "ideal"}
        if not terms:
            return {}
        table = hits_table(self._best, k, self.relevant, lambda: self._popularity_ranks)
        return {
            name: np.bincount(table.slots, sums, self.relevant.owners) for name, sums in table.totals(terms).items()
        }

    @cached_property
    def _best(self) -> Found:
        return Found.best(self.relevant)

    @cached_property
    def _popularity_ranks(self) -> Array:
        assert self.catalogue is not None
        return self.catalogue.popularity_rank[locate(self.catalogue.items, self.relevant.groups.series("item_id"))]

    @cached_property
    def _places_in_train(self) -> Array:
        return self.population.places_in_train(self.users, self.audit if "seen" in self.study.columns else Audit())

    def _seen(self, top: Groups) -> Array:
        return self.population.train_sets.holds(top, self._places_in_train[self.slots.user(top.slots)])

    def count_slots(self) -> None:
        """For `exposure`: the users of each segment and model, with or without a list."""
        for k in {metric.k for metric in self.family.metrics if metric.kind == "global"}:
            slots = np.arange(self.slots.size)
            for segment in self._segments_of(slots):
                users = pl.DataFrame({"cell": cells(segment, self.slots.model(slots))})
                sums = Sums(users.group_by("cell").agg(users=pl.len().cast(pl.Int64)), ("cell",))
                self.exposure[k, "users"] = add(self.exposure.get((k, "users")), sums)
