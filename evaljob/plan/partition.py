"""How users are divided among shards: a sample of them, the cuts between ranges, and each user's shard."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from evaljob.inputs import scanning
from evaljob.inputs.columns.values import Checker
from evaljob.inputs.fragments import Fragment
from evaljob.kernels.arrays import Array

_SAMPLE = 1 << 16
_LEEWAY = 0.25  # how far a shard may be from its size, to end where a file does


@dataclass(frozen=True)
class UserSample:
    """The distinct users with the smallest hashes: a uniform sample, and an estimate of their number."""

    users: pl.Series

    @classmethod
    def of(cls, users: pl.Series) -> Self:
        users = users.unique()
        return cls(
            users.filter(users.hash() <= users.hash().bottom_k(_SAMPLE).max()) if len(users) > _SAMPLE else users
        )

    def __add__(self, other: Self) -> Self:
        return self.of(pl.concat([self.users, other.users]))

    @property
    def estimate(self) -> float:
        return (
            len(self.users) if len(self.users) < _SAMPLE else _SAMPLE * 2**64 / int(self.users.hash().to_numpy().max())
        )


def stored_users(fragment: Fragment, user_type: pl.DataType) -> pl.Series:
    """A fragment's users in their stored order, once for each run."""
    frame = scanning.rows_of(fragment, ["user_id"], scanning.EVERYONE, user_type).drop_nulls()
    frame = frame.filter(pl.col("user_id").ne_missing(pl.col("user_id").shift()))
    return Checker(fragment.source).ids(frame, "user_id", user_type)


def user_ranges(fragments: list[Fragment], user_type: pl.DataType) -> tuple[pl.Series, pl.Series]:
    """Each fragment's lowest and highest user, or nulls."""
    ranges = [scanning.user_range(fragment, user_type) or (None, None) for fragment in fragments]
    return pl.Series([low for low, _ in ranges], dtype=user_type), pl.Series(
        [high for _, high in ranges], dtype=user_type
    )


def sample_users(fragments: list[Fragment], user_type: pl.DataType) -> UserSample:
    return UserSample.of(pl.concat(UserSample.of(stored_users(fragment, user_type)).users for fragment in fragments))


@dataclass(frozen=True)
class Partition:
    """Shard i holds the users from cuts[i − 1] up to cuts[i]; without cuts, the i-th range of their hashes."""

    shards: int
    cuts: pl.Series | None

    def shard_of(self, users: pl.Series) -> Array:
        if self.cuts is not None:
            return self.cuts.search_sorted(users, side="right").to_numpy().astype(np.int64)
        return np.asarray((users.hash().to_numpy() >> 32) * self.shards >> 32, np.int64)

    def shards_reached(self, fragments: list[Fragment]) -> list[range]:
        """For fragments whose range of users is known, unless there is only one shard."""
        if self.cuts is None or self.shards == 1:
            return [range(self.shards)] * len(fragments)
        first, last = (self.shard_of(ends).tolist() for ends in user_ranges(fragments, self.cuts.dtype))
        return [range(start, end + 1) for start, end in zip(first, last, strict=True)]

    def span(self, shard: int) -> scanning.Span:
        if self.cuts is None:
            return None, None
        return self.cuts[shard - 1] if shard else None, self.cuts[shard] if shard < len(self.cuts) else None


def choose_cuts(
    low: pl.Series, high: pl.Series, held: Array, sample: pl.Series, per_user: float, shards: int
) -> pl.Series:
    """Users at which the load reaches about equal steps, where the fewest rows are then read by two shards."""
    is_known = low.is_not_null()
    low, high, held = low.filter(is_known), high.filter(is_known), held[is_known.to_numpy()]
    points = pl.concat([low, sample]).unique().sort()
    if points.is_empty():
        return points
    start, stop = points.search_sorted(low).to_numpy(), points.search_sorted(high, side="right").to_numpy()
    density = held / (stop - start)
    rows = (np.bincount(start, density, len(points) + 1) - np.bincount(stop, density, len(points) + 1)).cumsum()[:-1]
    load = rows + per_user * points.is_in(sample.implode()).to_numpy()
    before, step = load.cumsum() - load, load.sum() / shards
    read_twice = (np.bincount(start + 1, held, len(points) + 1) - np.bincount(stop, held, len(points) + 1)).cumsum()
    cuts = [0]
    while (target := before[cuts[-1]] + step) < before[-1] + load[-1] - _LEEWAY * step:
        first, last = np.searchsorted(before, [target - _LEEWAY * step, target + _LEEWAY * step])
        near = np.arange(first, min(max(last, first + 1), len(points)))
        if not len(near):
            break
        cuts.append(near[np.argmin(read_twice[near] + np.abs(before[near] - target) / 4)])
    return points.gather(cuts[1:])
