"""Held-out interactions: one row for each pair, and which of them are relevant."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from evaljob.arrays import Array
from evaljob.inputs import times
from evaljob.inputs.runs import Runs
from evaljob.job.model import Repeats
from evaljob.scoring.groups import Groups, distinct, locate
from evaljob.scoring.matching import ItemSets
from evaljob.scoring.study import Audit, Shard


def without_repeats(groups: Groups, repeats: Repeats, files: str) -> tuple[Groups, int]:
    """One row for each pair, and the number of rows dropped. Without a timestamp, the latest is the highest."""
    has_time = repeats == "latest" and "timestamp" in groups.source

    def preferences(rows: Array, pairs: pl.Series) -> list[pl.Series]:
        latest = _times(groups.series("timestamp", rows), pairs, files) if has_time else []
        return [*latest, groups.series("rating", rows)]

    dropped = groups.repeats(preferences if "rating" in groups.source else None)
    return (_summed(groups) if repeats == "sum" else groups).without(dropped), len(dropped)


def _summed(groups: Groups) -> Groups:
    """Each row with the sum of its pair's ratings, added in ascending order so that row order changes no digit."""
    rating = groups.series("rating") if "rating" in groups.source else 1.0
    rows = pl.DataFrame({"group": groups.group_of_row, "item_id": groups.series("item_id"), "rating": rating})
    rows = rows.select("item_id", pl.col("rating").sort().sum().round(12).over("group", "item_id"))
    return Groups(groups.slots, groups.lengths, rows)


def _times(stamps: pl.Series, pairs: pl.Series, files: str) -> list[pl.Series]:
    """Keys to sort by. One file may count seconds and another milliseconds; other numbers are compared as they are."""
    instants = times.instants(stamps, column="timestamp", source=files)
    frame = pl.DataFrame({"pair": pairs, "epoch": times.epochs(stamps), "instant": instants})
    are_epochs = (pl.col("epoch").count() == pl.col("instant").count()).over("pair")
    return frame.select(pl.when(are_epochs).then("epoch"), "instant").get_columns()


def by_user(runs: Runs) -> tuple[pl.Series, Groups]:
    users = distinct([runs.heads["user_id"]])
    return users, Groups.of(runs, locate(users, runs.heads["user_id"]))


@dataclass(frozen=True)
class Truth:
    users: pl.Series
    groups: Groups

    @classmethod
    def of(cls, shard: Shard, audit: Audit) -> Self:
        return cls(*by_user(shard.read("truth")))

    def deduplicated(self, repeats: Repeats, files: str, audit: Audit) -> Self:
        groups, dropped = without_repeats(self.groups, repeats, files)
        audit["truth", None, "repeated_truth"] = dropped
        return type(self)(self.users, groups)

    def digest(self) -> int:
        """Adds up over shards to the same number for the same rows."""
        columns = [self.groups.series(name) for name in ("item_id", "rating") if name in self.groups.source]
        users = self.users.gather(np.repeat(self.groups.slots, self.groups.lengths))
        return int(pl.DataFrame([users, *columns]).hash_rows().cast(pl.Int128).sum())


def relevant_rows(groups: Groups, threshold: float | None, table: str, audit: Audit) -> Groups:
    if "rating" not in groups.source:
        return groups
    ratings = groups.column("rating")
    is_relevant = ratings > 0 if threshold is None else ratings >= threshold
    if threshold is None and is_relevant.any():
        grades = ratings[is_relevant]
        audit[table, None, "positive ratings"] += len(grades)
        audit.update((table, None, f"grade {grade!r}") for grade in (grades.min(), grades.max()))
    return groups if is_relevant.all() else groups.only(np.flatnonzero(is_relevant))


@dataclass(frozen=True)
class Relevant:
    """The relevant items of each of `owners` users, or of each list in a log."""

    groups: Groups
    owners: int

    @cached_property
    def sets(self) -> ItemSets:
        return ItemSets(self.groups, self.owners)

    @cached_property
    def counts(self) -> Array:
        return np.bincount(self.groups.slots, self.groups.lengths, self.owners)

    @cached_property
    def gains(self) -> Array:
        if "rating" not in self.groups.source:
            return np.ones(self.groups.lengths.sum())
        return np.maximum(self.groups.column("rating"), 0)
