"""Reading one shard: its ranges of the input files, and its chunks of the shuffle."""

from dataclasses import dataclass

import polars as pl

from evaljob.engine import shuffle
from evaljob.engine.plan import Sharding, stream_of
from evaljob.engine.shuffle import Split
from evaljob.inputs import read
from evaljob.inputs.pieces import Piece
from evaljob.inputs.runs import Runs


@dataclass(frozen=True)
class Assignment:
    shard: int
    fold: int | None
    pieces: list[Piece]


class ShardReader:
    def __init__(self, shared: Sharding, assignment: Assignment, splits: list[Split] | None) -> None:
        self.shared, self.study, self.assignment, self.splits = shared, shared.study, assignment, splits or []

    def _parts(self, table: str, models: range | None) -> tuple[list[Piece], list[Split]]:
        layout, fold = self.study.layouts[table], self.assignment.fold
        names = None if models is None else {None, *layout.models[models.start : models.stop]}
        folds = {None, *self.study.folds} if fold is None else {None, self.study.folds[fold]}

        def is_wanted(stream: tuple[str, str | None, bool]) -> bool:
            return stream[0] == table and (names is None or stream[1] in names)

        pieces = [
            piece
            for piece in self.assignment.pieces
            if is_wanted(stream_of(piece)) and piece.labels.get("fold") in folds
        ]
        return pieces, [split for split in self.splits if is_wanted(split.stream)]

    def read(self, table: str, models: range | None = None) -> Runs:
        layout, partition, shard = self.study.layouts[table], self.shared.partition, self.assignment.shard
        pieces, splits = self._parts(table, models)
        chunks = [shuffle.fetch(split, shard, partition.shards) for split in splits]
        parts = [read.read([piece], layout, partition.span(shard)) for piece in pieces] + [*filter(None, chunks)]
        wanted = [pl.col("fold") == self.assignment.fold] if "fold" in layout.labels else []
        if "model" in layout.labels:
            wanted.append(
                pl.col("model").is_between(models.start, models.stop - 1) if models else pl.col("model").is_not_null()
            )
        parts = [part.filter(pl.all_horizontal(wanted)) if wanted else part for part in parts]
        parts = [part for part in parts if part.heads.height]
        return Runs.concat(parts or [layout.no_rows()])

    @property
    def batches(self) -> list[range]:
        return self.shared.batches

    def files(self, table: str, model: int | None = None) -> str:
        pieces, splits = self._parts(table, None if model is None else range(model, model + 1))
        names = list(dict.fromkeys([*(piece.source.name for piece in pieces), *(split.name for split in splits)]))
        return ", ".join(names[:2]) + (" and other files" if len(names) > 2 else "") or f"[{table}]"
