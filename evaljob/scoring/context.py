"""What the steps share while they score one shard."""

import copy
import operator
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Protocol

import polars as pl

from evaljob.config.model import Repeats
from evaljob.inputs.declared import DECLARED
from evaljob.kernels.groups import Groups
from evaljob.kernels.indexes import index_in
from evaljob.kernels.repeats import as_sets
from evaljob.plan.evaluation import EvaluationPlan
from evaljob.scoring.audit import Audit
from evaljob.scoring.catalogue import Catalogue
from evaljob.scoring.interactions import Interactions, latest_each
from evaljob.scoring.rules import Rule


class Shard(Protocol):
    """All rows of some users, in one fold."""

    def read(self, input: str, trainings: range | None = None) -> Groups: ...

    def read_by_training(self, input: str) -> list[Groups]: ...

    @property
    def batches(self) -> list[range]:
        """Consecutive trainings whose recommendations fit in memory together."""

    def files(self, input: str, training: int | None = None) -> str:
        """Where the rows come from, for a message."""


def any_of(excluded: dict[Rule, pl.Series]) -> pl.Series:
    return reduce(operator.or_, excluded.values())


@dataclass
class Context:
    plan: EvaluationPlan
    shard: Shard
    catalogue: Catalogue
    audit: Audit = field(default_factory=Audit)
    absent_users: list[pl.Series] = field(default_factory=list)  # from [users], for each family of metrics

    def read(self, input: str, trainings: range | None = None) -> Groups:
        return self.of_chosen_users(input, self.shard.read(input, trainings))

    def unaudited(self) -> "Context":
        """For a second look at the same rows, which the audit must not count again."""
        twin = copy.copy(self)
        twin.audit, twin.absent_users = Audit(), []
        return twin

    def of_chosen_users(self, input: str, groups: Groups) -> Groups:
        """Those who pass [users] where."""
        if not self.plan.filters("users"):
            return groups
        is_chosen = pl.col("user_id").is_in(self.attributes["user_id"].implode())
        if DECLARED[input].has_evaluated_users:
            key, others = (Rule.USERS_FILTERED, input, None), groups.keys.filter(~is_chosen)["user_id"].n_unique()
            self.audit.fired[key] = max(self.audit.fired[key], others)  # an input may be read again
        return groups.filter(is_chosen)

    def read_by_training(self, input: str) -> list[Groups]:
        return [self.of_chosen_users(input, part) for part in self.shard.read_by_training(input)]

    @cached_property
    def attributes(self) -> pl.DataFrame:
        return self.shard.read("users").frame()

    @cached_property
    def train(self) -> Interactions:
        """Each pair once."""
        train, kinds = Interactions.of(self.shard.read("train")), {one.kind for one in self.plan.references.values()}
        if not kinds & {"repeat", "trending"}:
            return replace(train, groups=as_sets(train.groups))
        return replace(
            train, groups=latest_each(train.groups, self.shard.files("train"), on_calendar="trending" in kinds)
        )

    def truth(self, repeats: Repeats, *, by_list: bool = False) -> Interactions:
        """Each pair once, less the excluded ones. `repeats` applies unless the job sets it."""
        given = Interactions.of(self.read("truth"), by_list=by_list)
        truth = given.once_each(self.plan.job.truth_settings.repeats or repeats, self.shard.files("truth"))
        self.audit.fired[Rule.REPEATED_TRUTH, "truth", None] = given.groups.height - truth.groups.height
        return self.kept_of("truth", truth)

    def kept_of(self, input: str, held_out: Interactions) -> Interactions:
        """Less the items that the job excludes, which the audit counts."""
        groups = held_out.groups
        if excluded := self.excluded(groups, held_out.user_of_group):
            for rule, is_excluded in excluded.items():
                self.audit.fired[rule, input, None] = int(is_excluded.sum())
            groups = groups.filter_rows(~any_of(excluded))
        return replace(held_out, groups=groups)

    def excluded(self, groups: Groups, users: pl.Series) -> dict[Rule, pl.Series]:
        """For each rule that the job has, the rows that it removes. `users` has one for each group."""
        found = {}
        if self.plan.filters("items") and "item_id" in groups:
            found[Rule.ITEMS_FILTERED] = index_in(self.catalogue.ids, groups.column("item_id")).is_null()
        if "seen" in self.plan.job.exclude and "item_id" in groups:
            found[Rule.SEEN_EXCLUDED] = self.train.sets.holds(groups, index_in(self.train.users, users))
        return found

    @cached_property
    def train_in_catalogue(self) -> Interactions:
        """The train rows whose items are in the catalogue."""
        groups = self.train.groups
        return replace(
            self.train, groups=groups.filter_rows(groups.column("item_id").is_in(self.catalogue.ids.implode()))
        )

    def audit_leakage(self, input: str, pairs: Groups, users: pl.Series) -> None:
        """Count the held-out pairs that train holds too. `users` has one for each group."""
        if "train" in self.plan.inputs and "item_id" in pairs:
            counts = self.audit.inputs[input]
            counts.pairs = pairs.height
            counts.pairs_in_train = int(self.train.sets.holds(pairs, index_in(self.train.users, users)).sum())

    def expect_in_train(self, users: pl.Series) -> None:
        """If no shard finds any, train has other ids."""
        counts = self.audit.inputs["train"]
        counts.users_sought, counts.users_found = len(users), index_in(self.train.users, users).count()
