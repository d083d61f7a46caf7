"""From the frames that scoring gives to arrays [training or model, user], which are views where they can be."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from evaljob.kernels.arrays import Array
from evaljob.stats.seeds import mean_over_seeds, over_seeds
from evaljob.stats.summary import Additive, Sample, SummarySpec, of_users

NOBODY: Array = np.empty(0, np.int64)


def by_training(column: pl.Series, trainings: int) -> Array:
    """The column has a row for each user under the first training, then under the next."""
    return column.to_numpy().reshape(trainings, len(column) // trainings)


def served_by_model(served: pl.Series, trainings: int, seeds: tuple[int, ...]) -> Array:
    return over_seeds(np.logical_or, by_training(served, trainings), seeds)


def sample_of(
    rows: pl.DataFrame, trainings: int, spec: SummarySpec, served: Array | None, units: Array | None
) -> Sample:
    """The columns are a pooled metric's sums, or a value and any covariate. A user's value is the mean over seeds."""
    given = _by_training_and_term(rows, trainings)
    sums, values = None, given[:, 0]
    if formula := spec.formula:
        terms = rows.rename(dict(zip(rows.columns, formula.terms, strict=True)))
        sums, values = mean_over_seeds(given, spec.seeds), by_training(formula.on_frame(terms), trainings)
    covariate = given[:, 1] if spec.has_covariate else None  # never beside seeds
    return Sample(mean_over_seeds(values, spec.seeds), sums, served, units, covariate, given if spec.seeds else None)


def _by_training_and_term(rows: pl.DataFrame, trainings: int) -> Array:
    """[training, term, user]. Several terms are copied once, from whatever chunks they lie in."""
    if rows.width == 1:
        return by_training(rows.to_series(), trainings)[:, None]
    users = rows.height // trainings
    parts = [column.to_numpy() for at in range(trainings) for column in rows.slice(at * users, users)]
    return np.concatenate(parts, dtype=np.float64).reshape(trainings, rows.width, users)


def users_by_segment(segments: list[pl.Series]) -> Iterator[tuple[int, Array | None]]:
    """The number of each segment that has users here, with their places. The first has all users."""
    yield 0, None
    for numbers in (column.to_numpy() for column in segments):
        users, sizes = np.argsort(numbers, kind="stable"), np.bincount(numbers)
        present = np.flatnonzero(sizes)
        yield from zip(present.tolist(), np.split(users, sizes[present].cumsum()[:-1]), strict=False)


@dataclass(frozen=True)
class Overlap(Additive):
    """Numbers of users, where models need not share them."""

    both: Array  # [a, b]: whom both served; on the diagonal, all of a model's
    of_one_model: int
    of_every_model: int

    @classmethod
    def of(cls, served: Array) -> Self:
        bits, models = np.packbits(served, axis=1), served.sum(axis=0, dtype=np.int16)
        both = np.array([np.bitwise_count(bits & row).sum(axis=1) for row in bits], np.int64)
        return cls(both, int(np.count_nonzero(models == 1)), int(np.count_nonzero(models == len(served))))


@dataclass(frozen=True)
class Completeness(Additive):
    """What each training gave the users of one metric and segment. Gates ask this, to notice half-written input."""

    users: int  # who should have a value
    covered: Array  # those that it has rows for
    with_value: Array
    listed: Array  # its rows within the cutoff

    @classmethod
    def of(cls, amounts: list[Array], is_eligible: Array | None, users: Array | None) -> Self:
        """`amounts` are those of the other fields, as [training, user]."""
        amounts = [of_users(one, users) for one in amounts]
        count = amounts[0].shape[1] if is_eligible is None else int(of_users(is_eligible, users).sum())
        return cls(count, *(one.sum(axis=1) for one in amounts))
