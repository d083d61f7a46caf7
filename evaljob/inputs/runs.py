"""Rows held as runs that share a user and labels, so that those are stored and looked up once for each run."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from evaljob.arrays import Array, gather, lengths_of, runs, sort_packed, spans, stacked, starts_of


@dataclass(frozen=True)
class Runs:
    """`heads` has a row for each run, with its `length`. One user may have many runs."""

    heads: pl.DataFrame
    rows: pl.DataFrame

    @classmethod
    def of(cls, frame: pl.DataFrame, keys: Sequence[str], *, regroup: bool = False) -> Self:
        """With `regroup`, the rows are first brought together by user, in the order of its hash."""
        columns, rest = [frame[key] for key in keys], [column for column in frame if column.name not in keys]
        if regroup:
            order, stand_in = _by_user(frame["user_id"])
            starts = _starts([stand_in if column.name == "user_id" else gather(column, order) for column in columns])
            firsts, rest = order.take(starts), [gather(column, order) for column in rest]
        else:
            firsts = starts = _starts(columns)
            if len(starts) == frame.height:
                return cls(pl.DataFrame([*columns, pl.Series("length", np.ones_like(starts))]), pl.DataFrame(rest))
        heads = [gather(column, firsts) for column in columns]
        return cls(pl.DataFrame([*heads, pl.Series("length", lengths_of(starts, frame.height))]), pl.DataFrame(rest))

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        rows = [part.rows for part in parts]
        is_alike = all(one.dtypes == rows[0].dtypes for one in rows)  # widening takes a query
        return cls(
            stacked(part.heads for part in parts),
            stacked(rows) if is_alike else pl.concat(rows, how="vertical_relaxed"),
        )

    @functools.cached_property
    def lengths(self) -> Array:
        return self.heads["length"].to_numpy()

    def take(self, runs: Array) -> Self:
        lengths = self.lengths
        if len(runs) and runs[-1] - runs[0] == len(runs) - 1 and (runs[1:] > runs[:-1]).all():
            rows = self.rows.slice(int(lengths[: runs[0]].sum()), int(lengths[runs[0] : runs[-1] + 1].sum()))
            return type(self)(self.heads.slice(int(runs[0]), len(runs)), rows)
        their_rows = spans(starts_of(lengths).take(runs), lengths.take(runs))
        return type(self)(_gather_rows(self.heads, runs), _gather_rows(self.rows, their_rows))

    def filter(self, on_heads: pl.Expr) -> Self:
        runs = self.heads.select(on_heads.arg_true()).to_series()
        return self if len(runs) == self.heads.height else self.take(runs.to_numpy())

    def by_model(self) -> list[tuple[int, Self]]:
        model = self.heads["model"].to_numpy()
        if model.min() == model.max():
            return [(int(model[0]), self)]
        order = np.argsort(model.astype(np.int16), kind="stable")
        return [(int(model[own[0]]), self.take(own)) for own in np.split(order, runs(model[order])[0][1:])]

    def frame(self) -> pl.DataFrame:
        """Plain rows again."""
        heads = self.heads.drop("length")
        if heads.height != self.heads["length"].sum():
            heads = heads[np.repeat(np.arange(heads.height, dtype=np.uint32), self.lengths)]
        return heads.hstack(self.rows.get_columns())


def _gather_rows(frame: pl.DataFrame, rows: Array) -> pl.DataFrame:
    return pl.DataFrame([gather(column.rechunk(), rows) for column in frame])


def _starts(keys: list[pl.Series]) -> Array:
    return np.flatnonzero(functools.reduce(np.logical_or, map(_changes, keys)))


def _changes(column: pl.Series) -> Array:
    """Whether each value differs from the one above."""
    changes, row, last = np.empty(len(column), bool), 0, None
    for chunk in filter(len, column.get_chunks()):  # joining the chunks would copy them
        changes[row], rest = chunk[0] != last, changes[row + 1 : row + len(chunk)]
        if chunk.dtype == pl.Int64:
            np.not_equal((values := chunk.to_numpy())[1:], values[:-1], out=rest)
        else:
            rest[:] = (chunk[1:] != chunk[:-1]).to_numpy()
        row, last = row + len(chunk), chunk[-1]
    return changes


def _by_user(users: pl.Series) -> tuple[Array, pl.Series]:
    """The rows in the order of their user's hash, and a column in that order that changes where the user does."""
    hashes, order = sort_packed(users.hash().to_numpy(writable=True))
    starts, lengths = runs(hashes)
    order, twin = order.astype(np.uint32), np.empty(len(order), np.uint32)
    twin[order] = np.repeat(order.take(starts), lengths)
    # Comparing text is four times as fast in its stored order as in the new one.
    is_exact = gather(users, twin).equals(users)
    return order, pl.Series(hashes.view(np.int64)) if is_exact else gather(users, order)


def is_scattered(users: pl.Series) -> bool:
    sample = users.head(4096)
    return len(_starts([sample])) > len(sample) / 2 and not sample.is_sorted()
