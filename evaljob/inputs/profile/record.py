"""What must be known of a whole input before any shard runs."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Self

from evaljob.inputs.sources import Training


@dataclass
class InputProfile:
    """Small sets and counts. Each task fills one from its fragments, and they add up."""

    trainings: set[Training] = field(default_factory=set)
    ranked: set[Training] = field(default_factory=set)  # those with ranks, or in list order
    scored: set[Training] = field(default_factory=set)  # those with only scores
    seed_folds: set[tuple[Training, str]] = field(default_factory=set)  # the folds of each training with a seed
    folds: set[str] = field(default_factory=set)
    segments: dict[str, set[str]] = field(default_factory=dict)  # the values of each attribute
    extremes: dict[str, set[float]] = field(default_factory=dict)  # of each column of [scores], in each fragment
    rank_zero: Counter[Training] = field(default_factory=Counter)  # rows
    rank_one: Counter[Training] = field(default_factory=Counter)
    padding: Counter[Training] = field(default_factory=Counter)  # rows of lists with the item −1
    has_item_minus_one: bool = False  # as a real item
    spare_numbers: set[str] = field(default_factory=set)  # the unused columns of unrated truth that hold numbers
    spare_words: set[str] = field(default_factory=set)
    spare_zeros: set[str] = field(default_factory=set)  # those that hold a number of 0 or less
    spare_nulls: set[str] = field(default_factory=set)
    spare_not_ones: set[str] = field(default_factory=set)  # those that hold a number other than 1
    further_words: set[str] = field(default_factory=set)  # the columns for plug-ins that hold text
    text_ids: set[str] = field(default_factory=set)  # the id columns with a value that is no integer
    lookalikes: set[tuple[str, str, str]] = field(default_factory=set)  # an id column, a file, and ids such as '007'

    def __add__(self, other: Self) -> Self:
        return type(self)(**_merged(vars(self), vars(other)))


def _merged(a: Any, b: Any) -> Any:
    if type(a) is dict:
        return a | b | {key: _merged(a[key], b[key]) for key in a.keys() & b.keys()}
    return a + b if isinstance(a, Counter) else a | b
