"""Everything that the tests need of one metric's per-user values, in a size that does not depend on the users."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import polars as pl

from evaljob.kernels.arrays import Array
from evaljob.stats import within_user
from evaljob.stats.histogram import Histogram, axis_over, count
from evaljob.stats.moments import Extremes, Moments, cubed_differences, differences
from evaljob.stats.ranks import Counts, Ranks, rounded

Pair = tuple[int, int]

allowing_nan = np.errstate(all="ignore")  # a decorator: NaN stands for what is undefined, and needs no warning

# A rank set holds value counts that are ranked together. Its number is its kind + KINDS × an index.
KINDS = 5
COMPLETE, ALONE = 0, 1  # all models. The index of COMPLETE is the key in Summary.complete
SIGNED, SHARED, APART = 2, 3, 4  # by pair: its differences, its values on shared users, and on separate ones


def add(a: Any, b: Any) -> Any:
    """The sum of two parts of a summary: None is empty, and dicts add key by key."""
    if a is None or b is None:
        return b if a is None else a
    if type(a) is dict:
        return {key: add(a.get(key), b.get(key)) for key in {**a, **b}}
    return a + b


def total(parts: Iterable[Any]) -> Any:
    return functools.reduce(add, parts, None)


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
class Formula:
    """A pooled metric, as a function of the sums or means of its terms [row, term]."""

    on_frame: Callable[[pl.DataFrame], pl.Series]
    terms: tuple[str, ...]
    compares_terms: bool = False  # for one whose value for a single user says little, or is often undefined

    def __call__(self, sums: Array) -> Array:
        return self.on_frame(pl.DataFrame(dict(zip(self.terms, sums.T, strict=True)))).to_numpy()


@dataclass(frozen=True)
class SummarySpec:
    """What to summarise for one metric."""

    models: int
    pairs: tuple[Pair, ...]
    tests: frozenset[str]
    decimals: int = 12
    permutations: int = 10_000
    gated: tuple[Pair, ...] = ()  # further pairs, that only gates compare
    bounds: tuple[float, float] = (-np.inf, np.inf)
    seeds: tuple[int, ...] = ()  # how many each model has, 0 if it has no seed; empty if none has
    has_covariate: bool = False
    has_margin: bool = False
    units_are_seeds: bool = False  # one score for each training: a mean over users already, so no value is rare
    formula: Formula | None = None  # of a pooled metric
    is_normalised: bool = False  # whether it divides by a sum of weights, as snips does


@dataclass(frozen=True)
class Complete(Additive):
    """Over the users who have a value for each of some models."""

    joint: Moments  # of all those models' terms
    differences: Moments | None = None  # [a, b], of a mean
    within_ranks: Array | None = None
    flips: Array | None = None  # [flip, model]


@dataclass(frozen=True)
class Incomplete(Additive):
    """Over the users who lack some model's value: each pair on those who have both of its own."""

    pairs: Moments  # [a, b]
    differences: Moments | None = None  # [a, b], of a mean
    flips: Array | None = None  # [flip, pair]


@dataclass(frozen=True)
class Summary(Additive):
    """A pair's shared users are those of complete[0] and `incomplete`; its separate ones, `alone` and `apart`."""

    everyone: Moments  # for each model, the users whose value is defined
    extremes: Extremes
    # By the number of models that are left out, as they have no value in the shard. A shard that leaves out more
    # than the whole data does has no complete user, and its entry is never read.
    complete: dict[int, Complete]
    above: Array  # [a, b]: the users for whom a has the higher value
    incomplete: Incomplete | None = None
    alone: Moments | None = None  # for each model, the users whom only it served
    apart: Moments | None = None  # [a, b]: of a, the users whom it and others served, but not b
    trainings: Moments | None = None  # as `everyone`, for each seed of each model
    cubes: Array | None = None  # [a, b]: the sum of (a − b)³, if there is a margin
    unequal: Array | None = None  # [term, a, b]: the users whose sums differ, if the formula asks


@dataclass(frozen=True)
class Sample:
    """One metric's values [model, user], NaN where undefined."""

    values: Array
    sums: Array | None = None  # of a pooled metric: [model, term, user]
    served: Array | None = None  # [model, user], where models need not share their users
    units: Array | None = None  # a seeded number for each user
    covariate: Array | None = None  # [model, user]
    trainings: Array | None = None  # [training, term, user], if there are seeds

    def take(self, users: Array | None) -> Self:
        if users is None:
            return self  # with its counts, which cost a sort
        return type(self)(*(of_users(getattr(self, field.name), users) for field in fields(self)))

    def where(self, is_kept: Array) -> Self:
        return self if is_kept.all() else self.take(np.flatnonzero(is_kept))

    @property
    def variables(self) -> Array:
        return self.values[:, None] if self.sums is None else self.sums

    @property
    def with_covariate(self) -> Array:
        """The variables; or the value, the covariate with 0 where it is unknown, and whether it is known."""
        if self.covariate is None:
            return self.variables
        return np.stack([self.values, np.nan_to_num(self.covariate), ~np.isnan(self.covariate)], axis=1)

    @functools.cached_property
    def counts(self) -> Counts:
        return Counts.of(self.values)


def of_users(values: Any, users: Array | None) -> Any:
    """Of values [..., user], if there are any. None stands for all users."""
    return values if values is None or users is None else values.take(users, axis=-1)


def _defined(variables: Array) -> Moments:
    return Moments.of(variables, ~np.isnan(variables[:, 0]))


def summarise(sample: Sample, spec: SummarySpec) -> tuple[Summary, dict[int, Counts]]:
    """The summary, and by rank set the value counts that the rank tests need.

    The users who have a value from every model are summarised at once, which is fast; the others pair by pair.
    """
    is_defined = ~np.isnan(sample.variables[:, 0])
    present, defined = np.flatnonzero(is_defined.any(axis=1)), is_defined.sum(axis=0, dtype=np.int16)
    absent, whole = spec.models - len(present), sample.where(defined == len(present))
    if absent:
        whole = Sample(whole.values[present], None if whole.sums is None else whole.sums[present], units=whole.units)
    complete, above, incomplete, to_rank = {}, np.zeros((spec.models,) * 2, np.int64), None, {}
    pairs, is_ranked = spec.pairs + spec.gated, sample.sums is None and spec.models > 1
    if len(present):
        is_worth_coding = sample.sums is None and len(present) > 3 and not within_user.are_few(whole.values, pairs)
        codes = within_user.narrowed(whole.values, whole.counts.value, spec.decimals) if is_worth_coding else None
        comparable = whole.values if codes is None else codes
        complete[absent] = summarise_complete(whole, comparable, spec)
        if pairs and not absent:
            above += within_user.count_above(comparable, pairs, spec.decimals)
    if (is_incomplete := (defined > 1) & (defined < spec.models)).any():
        rest = sample.where(is_incomplete)
        incomplete = _summarise_incomplete(rest, spec)
        above += within_user.count_above(rest.values, pairs, spec.decimals)

    alone = apart = None
    if is_ranked and spec.tests & {"kruskal", "dunn"}:
        counts = whole.counts._replace(group=present[whole.counts.group]) if absent else whole.counts
        to_rank[COMPLETE + KINDS * absent] = counts.rounded(spec.decimals).by_value()
    if sample.served is not None and spec.models > 1:
        # Two models' trainings are separate also where they have the same seed.
        served = np.ones_like(defined) if spec.units_are_seeds else sample.served.sum(axis=0, dtype=np.int16)
        single = sample.where(served == 1)
        alone = _defined(single.with_covariate)
        if is_ranked and spec.tests & {"kruskal", "dunn"}:
            to_rank[ALONE] = single.counts.rounded(spec.decimals).by_value()
        if len(users := np.flatnonzero((served > 1) & (served < spec.models))):
            apart = Moments.given(sample.take(users).with_covariate, ~sample.served[:, users])
    to_rank.update(_rank_sets_of_pairs(sample, spec) if is_ranked else ())

    summary = Summary(
        complete[0].joint.by_sample(spec.models) if whole is sample else _defined(sample.variables),
        Extremes.of(sample.values),
        complete,
        above,
        incomplete,
        alone,
        apart,
        None if sample.trainings is None else _defined(sample.trainings),
        cubed_differences(sample.values) if spec.has_margin and is_ranked else None,
        _count_unequal(sample.variables, pairs, spec) if spec.formula and spec.formula.compares_terms else None,
    )
    return summary, {number: counts for number, counts in to_rank.items() if len(counts.value)}


def _count_unequal(sums: Array, pairs: tuple[Pair, ...], spec: SummarySpec) -> Array:
    above = np.zeros((sums.shape[1], spec.models, spec.models), np.int64)
    for at, term in enumerate(sums.swapaxes(0, 1)):
        if not (term[1:] == term[0]).all():  # most, such as the number of rows, are the same for every model
            above[at] = within_user.count_above(term, pairs, spec.decimals)
    return np.asarray(above + above.swapaxes(1, 2))


def summarise_complete(sample: Sample, comparable: Array, spec: SummarySpec) -> Complete:
    """`comparable` has the order of the values."""
    models, terms, users = sample.variables.shape
    joint = Moments.of(sample.variables.reshape(models * terms, users))
    if sample.sums is not None or models == 1:
        return Complete(joint)
    return Complete(
        joint,
        differences(sample.values, joint.by_sample(models, *np.indices((models, models)))),
        within_user.within_ranks(comparable, spec.decimals) if "friedman" in spec.tests else None,
        None if sample.units is None else within_user.flipped_sums(sample.values, sample.units, spec.permutations),
    )


def _summarise_incomplete(sample: Sample, spec: SummarySpec) -> Incomplete:
    """Signs are flipped on each pair's differences, after a row of zeros that flipped_sums measures them from."""
    pairs, values = Moments.of_pairs(sample.variables), sample.values
    if sample.sums is not None:
        return Incomplete(pairs)
    flips = []
    for start in range(0, len(spec.pairs), spec.models):  # no more rows at a time than the values have
        if sample.units is not None:
            a, b = np.transpose([(0, 0), *spec.pairs[start : start + spec.models]])
            flips.append(
                within_user.flipped_sums(np.nan_to_num(values[a] - values[b]), sample.units, spec.permutations)
            )
    return Incomplete(pairs, differences(values, pairs), np.hstack([one[:, 1:] for one in flips]) if flips else None)


def _rank_sets_of_pairs(sample: Sample, spec: SummarySpec) -> Iterator[tuple[int, Counts]]:
    for test, (at, pair) in itertools.product(spec.tests & {"wilcoxon", "mann_whitney"}, enumerate(spec.pairs)):
        values = sample.values[list(pair)]
        gaps = values[:1] - values[1:]
        if test == "wilcoxon":
            yield SIGNED + KINDS * at, Counts.of(gaps).rounded(spec.decimals).by_sign()
            continue
        yield SHARED + KINDS * at, Counts.of(values[:, ~np.isnan(gaps[0])]).rounded(spec.decimals).by_value()
        if sample.served is not None:
            is_apart = (sample.served[pair[0]] != sample.served[pair[1]]) | spec.units_are_seeds
            yield APART + KINDS * at, Counts.of(values[:, is_apart]).rounded(spec.decimals).by_value()


def histogram_of(sample: Sample, spec: SummarySpec) -> Histogram | None:
    counts = sample.counts if sample.sums is None else Counts.listed(sample.values)
    if not len(counts.value):
        return None
    values = rounded(counts.value, spec.decimals)  # values such as 0.5 lie on the edges of bins
    axis = axis_over(values)
    bins = axis.bins(values)
    bins += counts.group.astype(np.int32) * (len(axis.edges) - 1)
    return Histogram((axis,), count((axis,), bins, len(sample.values), counts.times))


def rank(rank_set: int, counts: Counts, spec: SummarySpec) -> Ranks:
    """Rank one range of a rank set's values."""
    return Ranks.of(counts, spec.models if rank_set % KINDS in (COMPLETE, ALONE) else 2)
