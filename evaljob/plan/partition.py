"""How users are divided among shards: a sample of them, the cuts between ranges, and each user's shard."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from evaljob.inputs import scanning
from evaljob.inputs.columns.values import Checker
from evaljob.inputs.fragments import Fragment

_SAMPLE = 1 << 16
_LEEWAY = 0.25  # how far a shard may be from its size, to end where a file does


@dataclass(frozen=True)
class UserSample:
    """The distinct users with the smallest hashes: a uniform sample, and an estimate of their number."""

    users: pl.Series

    @classmethod
    def of(cls, users: pl.Series) -> Self:
        users = users.unique()
        return cls(users.filter(users.hash() <= users.hash().bottom_k(_SAMPLE).max()) if len(users) else users)

    def __add__(self, other: Self) -> Self:
        return self.of(pl.concat([self.users, other.users]))

    @property
    def estimate(self) -> float:
        count = len(self.users)
        return count if count < _SAMPLE else _SAMPLE * 2**64 / float(self.users.hash().top_k(1).item())


def stored_users(fragment: Fragment, user_type: pl.DataType) -> pl.Series:
    """A fragment's users in their stored order, without those that repeat the row before."""
    frame = scanning.rows_of(fragment, ["user_id"], scanning.EVERYONE, user_type).drop_nulls()
    frame = frame.filter(pl.col("user_id").ne_missing(pl.col("user_id").shift()))
    return Checker(fragment.source).ids(frame, "user_id", user_type)


def user_ranges(fragments: list[Fragment], user_type: pl.DataType) -> pl.DataFrame:
    """Each fragment's lowest and highest user, or nulls."""
    ranges = [scanning.user_range(fragment, user_type) or (None, None) for fragment in fragments]
    return pl.DataFrame(ranges, {"low": user_type, "high": user_type}, orient="row")


def sample_users(fragments: list[Fragment], user_type: pl.DataType) -> UserSample:
    sample = UserSample(pl.Series("user_id", [], user_type))
    for users in (stored_users(fragment, user_type) for fragment in fragments):
        if len(sample.users) >= _SAMPLE:  # most cannot enter it, and need not be made distinct
            users = users.filter(users.hash() < sample.users.hash().max())
        sample += UserSample(users)
    return sample


@dataclass(frozen=True)
class Partition:
    """Shard i holds the users from cuts[i − 1] up to cuts[i]; without cuts, the i-th range of their hashes."""

    shards: int
    cuts: pl.Series | None

    def shard_of(self, users: pl.Series) -> pl.Series:
        if self.cuts is not None:
            return self.cuts.search_sorted(users, side="right")
        return (users.hash() // 2**32 * self.shards // 2**32).cast(pl.UInt32)

    def shards_reached(self, fragments: list[Fragment]) -> list[range]:
        """For fragments whose range of users is known, unless there is only one shard."""
        if self.cuts is None or self.shards == 1:
            return [range(self.shards)] * len(fragments)
        first, last = (self.shard_of(ends) for ends in user_ranges(fragments, self.cuts.dtype))
        return [range(start, end + 1) for start, end in zip(first, last, strict=True)]

    def span(self, shard: int) -> scanning.Span:
        if self.cuts is None:
            return None, None
        return self.cuts[shard - 1] if shard else None, self.cuts[shard] if shard < len(self.cuts) else None


def choose_cuts(fragments: pl.DataFrame, sample: pl.Series, per_user: float, shards: int) -> pl.Series:
    """Users at which the load reaches about equal steps, and the fewest rows are read by two shards.

    A fragment's `load` is taken to lie evenly on the known users from its `low` to its `high`. Each user of the
    sample adds `per_user`.
    """
    fragments = fragments.drop_nulls()
    users = pl.concat([fragments["low"], sample]).unique().sort()
    if users.is_empty():
        return users
    start, stop = users.search_sorted(fragments["low"]), users.search_sorted(fragments["high"], side="right")
    load = _spread(fragments["load"] / (stop - start), start, stop, len(users))
    load += users.is_in(sample.implode()).cast(pl.Float64) * per_user
    read_twice = _spread(fragments["load"], start + 1, stop, len(users))
    before, total = load.cum_sum() - load, float(load.sum())
    cuts, step = [0], total / shards
    while (target := before[cuts[-1]] + step) < total - _LEEWAY * step:
        first, last = before.search_sorted(pl.Series([target - _LEEWAY * step, target + _LEEWAY * step]))
        if first == len(users):
            break
        near = slice(first, max(last, first + 1))
        cuts.append(first + (read_twice[near] + (before[near] - target).abs() / 4).arg_min())
    return users.gather(cuts[1:])


def _spread(amounts: pl.Series, start: pl.Series, stop: pl.Series, length: int) -> pl.Series:
    """At each place, the sum of the amounts that hold from their `start` up to but without their `stop`."""
    changes = pl.DataFrame({"at": pl.concat([start, stop]), "by": pl.concat([amounts, -amounts])})
    sums = changes.sort("at", maintain_order=True).with_columns(pl.col("by").cum_sum()).unique("at", keep="last")
    return pl.Series(dtype=pl.Float64).clear(length + 1).scatter(*sums).forward_fill().fill_null(0).head(length)
