"""The `hits` and `relevant` tables. Ties are spread here, once, so that each metric stays a plain sum."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from evaljob import arrays
from evaljob.arrays import Array
from evaljob.errors import InputError
from evaljob.scoring.lists import Lists
from evaljob.scoring.sheet import Columns, Table
from evaljob.scoring.truth import Relevant

_MOST_EXPONENT = 900


@dataclass(frozen=True)
class Found:
    """The relevant items that lists hold, in order of list and position."""

    slot: Array
    last: Array  # of the item's list
    position: Array  # the first of its tie
    tie_size: Array | None
    item: Array  # its row in Relevant

    @classmethod
    def of(cls, lists: Lists, owners: Array, relevant: Relevant) -> Self:
        rows, items = relevant.sets.find(lists.groups, owners)
        among = lists.groups.group_of(rows)
        position, tie_size = lists.places(rows, among)
        if tie_size is not None and not (tie_size > 1).any():
            tie_size = None
        return cls(lists.groups.slots.take(among), lists.last.take(among), position, tie_size, items)

    @classmethod
    def best(cls, relevant: Relevant) -> Self:
        """In each owner's best possible list."""
        groups, gains = relevant.groups, relevant.gains
        is_sorted = not arrays.with_previous(np.greater, gains, groups.starts).any()
        items = np.arange(len(gains)) if is_sorted else arrays.order_within(groups.lengths, gains, descending=True)
        slot, last = (np.repeat(column, groups.lengths) for column in (groups.slots, groups.lengths))
        return cls(slot, last, arrays.places(groups.lengths) + 1, None, items)

    def top(self, k: int | None) -> Self:
        if k is None or self.position.max(initial=0) <= k:
            return self
        kept = np.flatnonzero(self.position <= k)
        tie_size = None if self.tie_size is None else self.tie_size.take(kept)
        return type(self)(
            self.slot.take(kept), self.last.take(kept), self.position.take(kept), tie_size, self.item.take(kept)
        )


def hits_table(found: Found, k: int | None, relevant: Relevant, popularity_ranks: Callable[[], Array]) -> Table:
    found = found.top(k)
    starts, lengths = arrays.runs(found.slot)
    slots, before = found.slot.take(starts), arrays.places(lengths)
    user_columns = {
        "k": lambda: k or found.last.take(starts),
        "relevant": lambda: relevant.counts.take(slots % relevant.owners),
    }
    of_items: Columns = {
        "gain": lambda: relevant.gains.take(found.item),
        "exponential_gain": lambda: _exponential(relevant.gains.take(found.item)),
        "unexpected_hit": lambda: (popularity_ranks().take(found.item) > (k or found.last)).astype(np.float64),
    }
    if found.tie_size is None:
        certain = {
            "position": lambda: found.position,
            "hit": lambda: 1.0,
            "hits_so_far": lambda: before + 1.0,
            "first_hit": lambda: (before == 0).astype(np.float64),
        }
        return Table(slots, lengths, {**certain, **of_items}, user_columns)

    # A tie of n items holding r hits becomes a row for each of its places within the cutoff.
    ties, hits_in_tie = arrays.runs(found.slot, found.position)
    first, size = found.position[ties], found.tie_size[ties]
    spread = size if k is None else np.minimum(size, k - first + 1)
    place = arrays.places(spread)
    n, r, earlier = (np.repeat(column, spread).astype(np.float64) for column in (size, hits_in_tie, before[ties]))

    def first_hit() -> Array:
        miss_above = np.where(place > 0, np.maximum(n - place - r + 1, 0) / (n - place), 1)
        chances = pl.DataFrame({"tie": np.repeat(ties, spread), "step": miss_above})
        relative = chances.select(pl.col("step").cum_prod().over("tie")).to_series().to_numpy()
        return np.where(earlier == 0, relative * r / n, 0)

    def mean_over_tie(column: Callable[[], Array]) -> Callable[[], Array]:
        return lambda: np.repeat(np.add.reduceat(column(), ties) / size, spread)

    expected = {
        "position": lambda: np.repeat(first, spread) + place,
        "hit": lambda: r / n,
        "hits_so_far": lambda: earlier + 1 + place * (r - 1) / np.maximum(n - 1, 1),
        "first_hit": first_hit,
        **{name: mean_over_tie(column) for name, column in of_items.items()},
    }
    return Table(slots, np.add.reduceat(spread, np.searchsorted(ties, starts)), expected, user_columns)


def _exponential(ratings: Array) -> Array:
    if ratings.max(initial=0) > _MOST_EXPONENT:
        raise InputError(f"gain=exponential overflows on the rating {ratings.max():g}. Use the linear or binary gain.")
    return np.exp2(ratings) - 1


def relevant_table(
    found: Found, lists: Lists, k: int | None, relevant: Relevant, first_slot: int, catalogue: int
) -> Table:
    """For one model, whose slots begin at `first_slot`. Every owner has rows, with or without a list."""
    groups, owners = relevant.groups, relevant.owners

    def of_this_model(slots: Array) -> Array:
        return np.flatnonzero((slots >= first_slot) & (slots < first_slot + owners))

    last = np.zeros(owners)
    own = of_this_model(lists.groups.slots)
    last[lists.groups.slots[own] - first_slot] = np.minimum(lists.last[own], k or np.inf)
    found = found.top(k)
    own = of_this_model(found.slot)
    owner, first = found.slot[own] - first_slot, found.position[own]
    size = 1 if found.tie_size is None else found.tie_size[own]
    shown = np.minimum(size, last[owner] - first + 1)
    # Ranks with gaps may pass the number of items; the relevant items below them still need places.
    left_out = relevant.counts - np.bincount(owner, shown / size, owners)
    places = np.maximum(catalogue, last + np.ceil(left_out.round(9)))
    below = (last + 1 + places) / 2
    position = np.repeat(below[groups.slots], groups.lengths)
    position[found.item[own]] = (shown * (first + (shown - 1) / 2) + (size - shown) * below[owner]) / size
    return Table(
        groups.slots + first_slot,
        groups.lengths,
        {"position": lambda: position, "gain": lambda: relevant.gains},
        {"relevant": lambda: groups.lengths, "catalogue": lambda: places[groups.slots]},
    )


def relevant_in_lists(lists: Lists, k: int | None, relevant: Relevant) -> Table:
    """For a log, whose lists are each ranked among their own rows. A list of one row has no order."""
    groups = lists.groups
    found = Found.of(replace(lists, last=groups.lengths, ranks=None), groups.slots, relevant)
    shown = np.zeros(relevant.owners)
    shown[groups.slots] = np.bincount(groups.group_of_row, lists.positions <= (k or np.inf), len(groups.slots))
    rows = pl.DataFrame(
        {
            "slot": found.slot,
            "first": found.position,
            "size": 1 if found.tie_size is None else found.tie_size,
            "last": shown[found.slot],
            "catalogue": found.last,
            "gain": relevant.gains[found.item],
        }
    ).filter(pl.col("catalogue") > 1)
    first, size, last = pl.col("first"), pl.col("size"), pl.col("last")
    above = (last - first + 1).clip(0, size)
    position = (above * (first + (above - 1) / 2) + (size - above) * (last + 1 + pl.col("catalogue")) / 2) / size
    starts, lengths = arrays.runs(rows["slot"].to_numpy())
    columns = {"position": lambda: rows.select(position).to_series(), "gain": lambda: rows["gain"]}
    user_columns = {"relevant": lambda: lengths, "catalogue": lambda: rows["catalogue"].to_numpy()[starts]}
    return Table(rows["slot"].to_numpy()[starts], lengths, columns, user_columns)
