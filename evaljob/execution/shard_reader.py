"""Reading one shard: its ranges of the input files, and its chunks of the shuffle."""

from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from evaljob.execution import shuffle
from evaljob.execution.shuffle import ShuffleFile
from evaljob.inputs import read
from evaljob.inputs.declared import provider_of
from evaljob.inputs.fragments import Fragment
from evaljob.kernels.groups import Groups
from evaljob.plan.shards import Sharding, Stream
from evaljob.splitting.counts import SplitCounts
from evaljob.splitting.sides import Sides


@dataclass(frozen=True)
class Assignment:
    shard: int
    fold: int | None
    fragments: list[Fragment]


def _lent(groups: Groups, owner: int, training: int) -> Groups:
    """One training's groups, as if they were another's."""
    own = groups.filter(pl.col("training") == owner)
    return replace(own, keys=own.keys.with_columns(training=pl.lit(training, pl.Int32)))


class ShardReader:
    def __init__(self, sharding: Sharding, assignment: Assignment, shuffled: list[ShuffleFile] | None) -> None:
        self.sharding, self.assignment, self.shuffled = sharding, assignment, shuffled or []
        self.plan, self.batches = sharding.plan, sharding.batches

    def _sources(self, input: str, trainings: range | None) -> tuple[list[Fragment], list[ShuffleFile]]:
        """Those that may hold rows of these trainings, in this shard's fold."""
        plan, fold = self.plan.inputs[input], self.assignment.fold
        numbers = {plan.number(plan.trainings[at]) for at in trainings or ()}
        folds = {None, *self.plan.folds} if fold is None else {None, self.plan.folds[fold]}

        def is_wanted(stream: Stream) -> bool:
            training = stream.training
            return stream.input == input and (not trainings or not training or plan.number(training) in numbers)

        own = (one for one in self.assignment.fragments if one.source.input == input and is_wanted(Stream.of(one)))
        fragments = [fragment for fragment in own if fragment.labels.get("fold") in folds]
        return fragments, [file for file in self.shuffled if is_wanted(file.stream)]

    def _read_parts(self, input: str, trainings: range | None) -> list[Groups]:
        plan, partition, shard = self.plan.inputs[input], self.sharding.partition, self.assignment.shard
        fragments, shuffled = self._sources(input, trainings)
        parts = read.read_parts(fragments, plan, partition.span(shard))
        parts += shuffle.fetch(shuffled, shard, partition.shards)
        # Fragments of one model or fold were chosen as a whole; the rows of the others must be looked at.
        if "fold" in plan.labels and (shuffled or any("fold" not in fragment.labels for fragment in fragments)):
            parts = [part.filter(pl.col("fold") == self.assignment.fold) for part in parts]
        streams = [*map(Stream.of, fragments), *(file.stream for file in shuffled)]
        if trainings and len(set(plan.trainings)) < len(plan.trainings):  # several share their earlier lists
            parts = [_lent(part, plan.number(plan.trainings[at]), at) for at in trainings for part in parts]
        elif trainings and any(stream.training is None for stream in streams):
            parts = [part.filter(pl.col("training").is_between(trainings[0], trainings[-1])) for part in parts]
        return [part for part in parts if part.keys.height]

    @cached_property
    def sides(self) -> Sides:
        split, fold = self.plan.split, self.assignment.fold
        assert split is not None
        place = 0 if fold is None else split.folds.index(self.plan.folds[fold])
        return Sides(split, place, self.read("events").regrouped(), self.sharding.core, self.files("events"))

    def split_counts(self) -> dict[str, SplitCounts]:
        fold = self.assignment.fold
        return {"" if fold is None else self.plan.folds[fold]: self.sides.counts()} if self.plan.split else {}

    def read(self, input: str, trainings: range | None = None) -> Groups:
        if self.plan.split and input == "truth":
            job = self.plan.job
            unread = () if job.predictions or job.truth_settings.repeats == "latest" else ("timestamp",)
            return self.sides.read(input, *self.sides.events.source.drop(unread, strict=False).columns)
        if self.plan.split and input == "train":
            is_timed = any(reference.needs_times for reference in self.plan.references.values())
            return self.sides.read(input, "item_id", *["timestamp"] * is_timed)
        return Groups.concat(self._read_parts(input, trainings) or [self.plan.inputs[input].no_rows()])

    def read_by_training(self, input: str) -> list[Groups]:
        """The rows of each training. Those of wide scores are the rows of its seed, with every model's column."""
        input_plan = self.plan.inputs[input]
        if "training" not in input_plan.labels:
            groups, seeds = self.read(input), {training.seed for training in input_plan.trainings}
            of_seed = {seed: groups if seed is None else groups.filter(pl.col("seed") == seed) for seed in seeds}
            return [of_seed[training.seed] for training in input_plan.trainings]
        found: list[list[Groups]] = [[] for _ in input_plan.models]
        for part in self._read_parts(input, None):
            for training, own in part.partition(part.keys["training"]).items():
                found[training].append(own)
        return [Groups.concat(parts or [input_plan.no_rows()]) for parts in found]

    def files(self, input: str, training: int | None = None) -> str:
        input = provider_of(input, self.plan.job.inputs)
        fragments, shuffled = self._sources(input, None if training is None else range(training, training + 1))
        names = [*dict.fromkeys([*(one.source.name for one in fragments), *(file.name for file in shuffled)])]
        return ", ".join(names[:2]) + (" and other files" if len(names) > 2 else "") or f"[{input}]"
