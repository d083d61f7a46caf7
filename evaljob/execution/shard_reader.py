"""Reading one shard: its ranges of the input files, and its chunks of the shuffle."""

from dataclasses import dataclass, replace

import polars as pl

from evaljob.execution import shuffle
from evaljob.execution.shuffle import Split
from evaljob.inputs import read
from evaljob.inputs.fragments import Fragment
from evaljob.kernels.groups import Groups
from evaljob.plan.shards import Sharding, Stream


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
    def __init__(self, sharding: Sharding, assignment: Assignment, splits: list[Split] | None) -> None:
        self.sharding, self.plan, self.assignment, self.splits = sharding, sharding.plan, assignment, splits or []

    def _parts(self, input: str, trainings: range | None) -> tuple[list[Fragment], list[Split]]:
        input_plan, fold = self.plan.inputs[input], self.assignment.fold
        numbers = (
            None
            if trainings is None
            else {*map(input_plan.number, input_plan.trainings[trainings.start : trainings.stop])}
        )
        folds = {None, *self.plan.folds} if fold is None else {None, self.plan.folds[fold]}

        def is_wanted(stream: Stream) -> bool:
            if stream.input != input:
                return False
            return numbers is None or stream.training is None or input_plan.number(stream.training) in numbers

        fragments = [
            fragment
            for fragment in self.assignment.fragments
            if is_wanted(Stream.of(fragment)) and fragment.labels.get("fold") in folds
        ]
        return fragments, [split for split in self.splits if is_wanted(split.stream)]

    def _read_parts(self, input: str, trainings: range | None) -> list[Groups]:
        input_plan, partition, shard = self.plan.inputs[input], self.sharding.partition, self.assignment.shard
        fragments, splits = self._parts(input, trainings)
        parts = read.read_parts(fragments, input_plan, partition.span(shard))
        parts += shuffle.fetch(splits, shard, partition.shards)
        # Fragments of one model or fold were chosen as a whole; the rows of the others must be looked at.
        wanted, streams = [], [*map(Stream.of, fragments), *(split.stream for split in splits)]
        if "fold" in input_plan.labels and (splits or any("fold" not in fragment.labels for fragment in fragments)):
            wanted.append(pl.col("fold") == self.assignment.fold)
        if trainings is not None and len(set(input_plan.trainings)) < len(input_plan.trainings):
            parts = [
                _lent(part, input_plan.number(input_plan.trainings[training]), training)
                for training in trainings
                for part in parts
            ]
        elif trainings is not None and any(stream.training is None for stream in streams):
            wanted.append(pl.col("training").is_between(trainings.start, trainings.stop - 1))
        parts = [part.filter(pl.all_horizontal(wanted)) for part in parts] if wanted else parts
        return [part for part in parts if part.keys.height]

    def read(self, input: str, trainings: range | None = None) -> Groups:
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

    @property
    def batches(self) -> list[range]:
        return self.sharding.batches

    def files(self, input: str, training: int | None = None) -> str:
        fragments, splits = self._parts(input, None if training is None else range(training, training + 1))
        names = list(
            dict.fromkeys([*(fragment.source.name for fragment in fragments), *(split.name for split in splits)])
        )
        return ", ".join(names[:2]) + (" and other files" if len(names) > 2 else "") or f"[{input}]"
