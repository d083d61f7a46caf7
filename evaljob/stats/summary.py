"""Everything that the tests need of one metric's per-user values, in a size that does not depend on the users."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import polars as pl

from evaljob.arrays import Array
from evaljob.stats import duels
from evaljob.stats.histogram import Histogram, axis_over, count
from evaljob.stats.moments import Moments, differences
from evaljob.stats.ranks import Counts, Ranks, rank_pairs, rounded

Pair = tuple[int, int]

# A tally is a set of value counts to be ranked together. From FIRST_PAIR on, the differences of each pair.
PAIRED, ALONE, FIRST_PAIR = 0, 1, 2


def add(a: Any, b: Any) -> Any:
    """The sum of two parts of a summary: None is empty, and dicts add key by key."""
    if a is None or b is None:
        return b if a is None else a
    if type(a) is dict:
        return {key: add(a.get(key), b.get(key)) for key in {**a, **b}}
    return a + b


class Additive:
    """A dataclass that adds field by field."""

    def __add__(self, other: Self) -> Self:
        names = [field.name for field in fields(self)]  # type: ignore[arg-type]
        return type(self)(*(add(getattr(self, name), getattr(other, name)) for name in names))


@dataclass(frozen=True)
class Sums:
    """A frame whose other columns add up by `keys`."""

    frame: pl.DataFrame
    keys: tuple[str, ...]

    @classmethod
    def of(cls, frame: pl.DataFrame, keys: tuple[str, ...]) -> Self:
        return cls(frame.group_by(keys).sum(), keys)

    def __add__(self, other: Self) -> Self:
        return self.of(pl.concat([self.frame, other.frame]), self.keys)


@dataclass(frozen=True)
class Recipe:
    """What to summarise for one metric."""

    models: int
    pairs: tuple[Pair, ...]
    tests: frozenset[str]
    decimals: int = 12
    permutations: int = 10_000

    def for_one_pair(self) -> "Recipe":
        """Enough for a t-test of two models."""
        return Recipe(2, ((0, 1),), frozenset(), self.decimals)


@dataclass(frozen=True)
class Summary(Additive):
    everyone: Moments  # for each model, the users whose value is defined
    alone: Moments | None = None  # for each model, the users whom only it served
    joint: Moments | None = None  # from here on, the users whose value is defined for every model
    above: Array | None = None
    differences: Moments | None = None
    within_ranks: Array | None = None
    flips: Array | None = None
    histogram: Histogram | None = None


@dataclass(frozen=True)
class Sample:
    """One metric's values [model, user], NaN where undefined."""

    values: Array
    sums: Array | None = None  # of a pooled metric: [model, term, user]
    is_alone: Array | None = None
    units: Array | None = None  # a seeded number for each user

    def take(self, users: Array) -> Self:
        parts = (self.values, self.sums, self.is_alone, self.units)
        return type(self)(*(None if part is None else part.take(users, axis=-1) for part in parts))  # type: ignore[arg-type]

    @property
    def variables(self) -> Array:
        return self.values[:, None] if self.sums is None else self.sums

    @functools.cached_property
    def counts(self) -> Counts:
        return Counts.of(self.values)


def summarise(sample: Sample, recipe: Recipe, *, histogram: bool = False) -> tuple[Summary, dict[int, Counts]]:
    """The summary, and the tallies that the rank tests need."""
    is_defined = ~np.isnan(sample.variables[:, 0])
    is_complete = bool(is_defined.all())
    paired = sample if is_complete else sample.take(np.flatnonzero(is_defined.all(axis=0)))
    models, terms, users = paired.variables.shape
    joint = Moments.of(paired.variables.reshape(models * terms, users))
    parts: dict[str, Any] = {
        "joint": joint,
        "everyone": joint.split(models) if is_complete else Moments.of(sample.variables, is_defined),
        "histogram": _histogram(sample, recipe) if histogram else None,
    }
    if models == 1:
        return Summary(**parts), {}

    is_mean = sample.sums is None
    is_worth_coding = is_mean and models > 3 and not duels.are_few(paired.values, recipe.pairs)
    codes = duels.narrowed(paired.values, paired.counts.value, recipe.decimals) if is_worth_coding else None
    comparable = paired.values if codes is None else codes
    parts["above"] = duels.count_above(comparable, recipe.pairs, recipe.decimals)
    alone = None
    if sample.is_alone is not None:
        alone = sample.take(np.flatnonzero(sample.is_alone))
        parts["alone"] = Moments.of(alone.variables, ~np.isnan(alone.variables[:, 0]))
    if not is_mean:
        return Summary(**parts), {}

    parts["differences"] = differences(paired.values, joint)
    if "friedman" in recipe.tests:
        parts["within_ranks"] = duels.within_ranks(comparable, recipe.decimals)
    if "randomization" in recipe.tests and paired.units is not None:
        parts["flips"] = duels.flipped_sums(paired.values, paired.units, recipe.permutations)
    return Summary(**parts), {kind: counts for kind, counts in _tallies(paired, alone, recipe) if len(counts.value)}


def _tallies(paired: Sample, alone: Sample | None, recipe: Recipe) -> Iterator[tuple[int, Counts]]:
    if recipe.tests & {"kruskal", "dunn", "mann_whitney"}:
        for kind, sample in ((PAIRED, paired), (ALONE, alone)):
            if sample is not None:
                yield kind, sample.counts.rounded(recipe.decimals).by_value()
    if "wilcoxon" in recipe.tests:
        for kind, (a, b) in enumerate(recipe.pairs, FIRST_PAIR):
            yield kind, Counts.of((paired.values[a] - paired.values[b])[None]).rounded(recipe.decimals).by_sign()


def _histogram(sample: Sample, recipe: Recipe) -> Histogram | None:
    counts = sample.counts if sample.sums is None else Counts.listed(sample.values)
    if not len(counts.value):
        return None
    values = rounded(counts.value, recipe.decimals)  # values such as 0.5 lie on the edges of bins
    axis = axis_over(values)
    bins = axis.bins(values)
    bins += counts.group.astype(np.int32) * (len(axis.edges) - 1)
    return Histogram((axis,), count((axis,), bins, len(sample.values), counts.times))


def rank(kind: int, counts: Counts, recipe: Recipe) -> dict[tuple[int, Pair | None], Ranks]:
    """Rank one range of a tally's values: all its groups together (None), and the pairs that are tested apart."""
    if kind >= FIRST_PAIR:
        return {(FIRST_PAIR, recipe.pairs[kind - FIRST_PAIR]): Ranks.of(counts, 2)}
    found: dict[tuple[int, Pair | None], Ranks] = {(kind, None): Ranks.of(counts, recipe.models)}
    if "mann_whitney" in recipe.tests:
        for pair, ranks in zip(recipe.pairs, rank_pairs(counts, recipe.models, recipe.pairs), strict=True):
            found[kind, pair] = ranks
    return found
