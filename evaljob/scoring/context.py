"""What the steps share while they score one shard."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import polars as pl

from evaljob.config.model import Repeats
from evaljob.kernels.groups import Groups
from evaljob.kernels.indexes import index_in
from evaljob.plan.evaluation import EvaluationPlan
from evaljob.scoring.audit import Audit
from evaljob.scoring.catalogue import Catalogue
from evaljob.scoring.interactions import Interactions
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


@dataclass
class Context:
    plan: EvaluationPlan
    shard: Shard
    catalogue: Catalogue
    audit: Audit = field(default_factory=Audit)
    absent_users: list[pl.Series] = field(default_factory=list)  # from [users], for each family of metrics

    @cached_property
    def train(self) -> Interactions:
        return Interactions.of(self.shard.read("train")).once_each("max", "")

    @cached_property
    def _truth(self) -> Interactions:
        return Interactions.of(self.shard.read("truth"))

    def truth(self, repeats: Repeats) -> Interactions:
        """`repeats` applies unless the job sets it."""
        assert self.plan.job.truth is not None
        truth = self._truth.once_each(self.plan.job.truth.repeats or repeats, self.shard.files("truth"))
        self.audit.fired[Rule.REPEATED_TRUTH, "truth", None] = self._truth.groups.height - truth.groups.height
        return truth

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
