"""Pairs of a user and an item, as truth and train hold them, and what a repeated pair counts as."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import polars as pl

from evaljob.config.model import Repeats
from evaljob.errors import InputError, counted
from evaljob.inputs import times
from evaljob.inputs.sources import FURTHER
from evaljob.kernels.groups import Groups
from evaljob.kernels.indexes import distinct, index_in, rows_in, spread, take
from evaljob.kernels.match import ItemSets
from evaljob.kernels.repeats import repeated_pairs, without_repeats


@dataclass(frozen=True)
class Interactions:
    owners: pl.DataFrame  # sorted: user_id, and list_id where a user has several lists
    groups: Groups  # at most one for each owner, with its row there as the key `owner`

    @classmethod
    def of(cls, groups: Groups, *, by_list: bool = False) -> Self:
        if by_list:
            owners = groups.keys.select("user_id", "list_id").unique().sort(pl.all())
        else:
            owners = distinct([groups.keys["user_id"]]).to_frame()
        return cls(owners, groups.with_keys(owner=rows_in(owners, groups.keys)).merged("owner"))

    @property
    def users(self) -> pl.Series:
        return self.owners["user_id"]

    def once_each(self, repeats: Repeats, files: str) -> Self:
        return replace(self, groups=once_each(self.groups, repeats, files))

    @cached_property
    def sets(self) -> ItemSets:
        return ItemSets(self.groups, self.groups.keys["owner"], len(self.users))

    @property
    def user_of_group(self) -> pl.Series:
        return take(self.users, self.groups.keys["owner"])

    def items_of(self, users: pl.Series) -> pl.Series:
        """How many rows each of these users has; null for a stranger."""
        counts = spread(self.groups.keys["length"], self.groups.keys["owner"], len(self.users))
        return take(counts, index_in(self.users, users))

    def frame(self, *names: str) -> pl.DataFrame:
        """Plain rows, with `user_id` and those of these columns that there are."""
        groups = self.groups.with_keys(user_id=self.user_of_group)
        return groups.frame("user_id", *(name for name in names if name in groups))

    def digest(self) -> int:
        """Adds up over shards to the same number for the same rows."""
        return int(self.frame("item_id", "rating").hash_rows().cast(pl.Int128).sum())


def once_each(groups: Groups, repeats: Repeats, files: str) -> Groups:
    """One row for each item of a group. Without a timestamp, the latest rating is the highest.

    Further columns settle what is left, so that the order of the rows does not.
    """
    further = [name for name in groups.source.columns if name.startswith(("propensity", FURTHER))]
    if "rating" not in groups and repeats != "sum" and not further:
        return without_repeats(groups)
    if "rating" not in groups:
        groups = replace(groups, source=groups.source.with_columns(rating=1.0))
    rows, pair = repeated_pairs(groups), pl.col("pair")
    if rows.is_empty():
        return groups
    if repeats == "latest" and "timestamp" in groups:
        rows = rows.hstack(_time_keys(rows, files)).sort(
            "epoch", "instant", "rating", *further, descending=True, nulls_last=True
        )
    else:
        rows = rows.sort("rating", *further, descending=True, nulls_last=True)
    if repeats == "sum":  # added in order of size, so that the order of the rows changes no digit
        groups = groups.with_values(rows["row"], rows.select(pl.col("rating").sum().round(12).over(pair)).to_series())
    return groups.without(rows.filter(~pair.is_first_distinct())["row"])


def latest_each(groups: Groups, files: str, *, on_calendar: bool) -> Groups:
    """One row for each item of a group, with its latest `timestamp` as a time."""
    as_times = times.moments if on_calendar else times.sortable
    stamps = as_times(groups.source["timestamp"], column="timestamp", source=files)
    if stamps.has_nulls():
        raise InputError(
            f"{files}: the time is null in at least {counted(stamps.null_count(), 'row')}, and the references `repeat` "
            "and `trending` need it. Fill it in, or leave those rows out with `where`."
        )
    groups = replace(groups, source=groups.source.select("item_id", timestamp=stamps))
    rows = repeated_pairs(groups).sort("timestamp", descending=True)
    return groups.without(rows.filter(~pl.col("pair").is_first_distinct())["row"])


def _time_keys(rows: pl.DataFrame, files: str) -> pl.DataFrame:
    """Keys to sort by. One file may count seconds and another milliseconds; other numbers are compared as they are."""
    instants = times.sortable(rows["timestamp"], column="timestamp", source=files)
    frame = pl.DataFrame({"pair": rows["pair"], "epoch": times.epochs(rows["timestamp"]), "instant": instants})
    are_epochs = (pl.col("epoch").count() == pl.col("instant").count()).over("pair")
    return frame.select(pl.when(are_epochs).then("epoch"), "instant")
