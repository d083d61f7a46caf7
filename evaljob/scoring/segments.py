"""Which segments each user is in."""

from functools import cached_property

import numpy as np
import polars as pl

from evaljob.arrays import Array
from evaljob.errors import InputError, counted, examples
from evaljob.inputs.sources import SEGMENT
from evaljob.scoring.catalogue import Catalogue, train_groups
from evaljob.scoring.groups import Groups, locate
from evaljob.scoring.matching import ItemSets
from evaljob.scoring.study import Audit, Shard, Study

ABSENT, NULL = "(not in users)", "(null)"
ACTIVITY = ("new", "light", "heavy")


class Population:
    """What [users] and [train] say of a shard's users."""

    def __init__(self, study: Study, shard: Shard, catalogue: Catalogue | None) -> None:
        self.study, self.shard, self.catalogue = study, shard, catalogue
        self._absent: list[pl.Series] = []  # from [users], for each family of metrics

    @cached_property
    def train(self) -> tuple[pl.Series, Groups]:
        return train_groups(self.shard)

    @cached_property
    def train_sets(self) -> ItemSets:
        """By a user's place in train. One more set, the last, is empty."""
        return ItemSets(self.train[1], len(self.train[0]) + 1)

    def audit_leakage(self, table: str, users: pl.Series, pairs: Groups, audit: Audit) -> None:
        """Count the held-out pairs that train holds too. `users` has one for each group."""
        if "train" in self.study.layouts and "item_id" in pairs.source:
            audit[table, None, "pairs"] = int(pairs.lengths.sum())
            audit[table, None, "pairs in train"] = len(self.train_sets.find(pairs, locate(self.train[0], users))[0])

    def places_in_train(self, users: pl.Series, audit: Audit) -> Array:
        places = locate(self.train[0], users)
        audit["train", None, "users sought"] = len(users)
        audit["train", None, "users found"] += int(np.count_nonzero(places >= 0))
        return places

    @cached_property
    def attributes(self) -> pl.DataFrame:
        rows = self.shard.read("users").frame()
        if rows["user_id"].n_unique() < rows.height:
            rows = rows.unique()
            if len(repeated := rows["user_id"].filter(rows["user_id"].is_duplicated()).unique().sort()):
                raise InputError(
                    f"{self.shard.files('users')}: at least {counted(len(repeated), 'user')} with rows that disagree, "
                    f"such as {examples(repeated)}. Give each user one row, or choose one with `where`."
                )
        return rows

    def segments(self, users: pl.Series, audit: Audit) -> list[Array]:
        """For each entry of `segments` in the job, each user's number in Study.segments."""
        numbers = {name: number for number, name in enumerate(self.study.segments)}
        rows = locate(self.attributes["user_id"], users) if "users" in self.study.layouts else None
        if rows is not None:
            self._absent.append(users.filter(rows < 0))
            audit["users", None, "users_without_attributes"] = pl.concat(self._absent).n_unique()
        found = []
        for name in dict.fromkeys(self.study.job.segments):
            if rows is not None and SEGMENT + name in self.attributes:
                values = self.attributes[SEGMENT + name].fill_null(NULL)
                ours = {key.removeprefix(f"{name}="): at for key, at in numbers.items() if key.startswith(f"{name}=")}
                codes = values.replace_strict(ours, return_dtype=pl.Int16).to_numpy()
                found.append(np.append(codes, np.int16(ours[ABSENT]))[rows])
            else:
                assert self.catalogue is not None
                train_users, groups = self.train
                items = np.bincount(groups.slots, groups.lengths, len(train_users) + 1)
                items = items[self.places_in_train(users, audit)]
                level = (items > 0).astype(np.int16) + (items > self.catalogue.typical_activity)
                found.append(level + numbers[f"activity={ACTIVITY[0]}"])
        return found
