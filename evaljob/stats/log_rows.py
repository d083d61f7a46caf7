"""From a log's rows, as scoring gives them, to arrays for each segment and training."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from evaljob.kernels.arrays import Array
from evaljob.kernels.indexes import take
from evaljob.stats.summary import of_users
from evaljob.stats.user_arrays import users_by_segment


class Rows(NamedTuple):
    """One training's, in one segment."""

    users: Array  # each row's place among the users of the segment
    is_positive: Array
    scores: Array


def by_segment(frames: list[pl.DataFrame], segments: list[pl.Series]) -> Iterator[tuple[int, Array | None, list[Rows]]]:
    """Each segment that has users here, with their places and their rows. There is a frame for each training."""
    whole = [Rows(*(rows[name].to_numpy() for name in ("user_index", "positive", "score"))) for rows in frames]
    yield 0, None, whole
    for numbers in segments:
        place, nothing = np.empty(len(numbers), np.int64), np.empty(0, np.int64)
        found = [dict(users_by_segment([take(numbers, rows["user_index"])])) for rows in frames]
        for segment, users in list(users_by_segment([numbers]))[1:]:
            assert users is not None
            place[users], parts = np.arange(len(users)), []
            for rows, at in zip(whole, found, strict=True):
                own = Rows(*(of_users(column, at.get(segment, nothing)) for column in rows))
                parts.append(own._replace(users=place.take(own.users)))
            yield segment, users, parts


def sizes(trainings: list[Rows]) -> Array:
    """[2, training]: the users and the rows."""
    return np.transpose([(np.count_nonzero(np.bincount(rows.users)), len(rows.users)) for rows in trainings])
