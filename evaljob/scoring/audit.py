"""What scoring counts besides the metrics. The counts of shards add up."""

from collections import Counter
from dataclasses import dataclass, field

from evaljob.inputs.declared import DECLARED
from evaljob.scoring.rules import Rule
from evaljob.stats.summary import Additive


@dataclass
class InputCounts(Additive):
    """Warnings, refusals and gates are decided from these. A Counter is by model."""

    users: int = 0  # that are evaluated
    users_sought: int = 0  # of those, in train
    users_found: int = 0
    pairs: int = 0  # of a user and an item
    pairs_in_train: int = 0
    positive_ratings: int = 0
    common_rows: int = 0  # row_ids of a long log that all of their user's trainings scored
    partial_rows: int = 0  # those that some did not
    pairable_rows: int = 0  # the most that could be common: for each user, the fewest rows of any training
    grades: tuple[float, ...] = ()  # each shard's lowest and highest positive rating
    eligible: Counter[str] = field(default_factory=Counter)  # by metric, its users, if thresholds differ
    matched: Counter[str] = field(default_factory=Counter)  # its rows that truth has a user or pair for
    lists: Counter[str] = field(default_factory=Counter)  # that have items
    short_lists: Counter[str] = field(default_factory=Counter)  # that end before the largest cutoff
    hits: Counter[str] = field(default_factory=Counter)
    top_items: Counter[str] = field(default_factory=Counter)  # within the largest cutoff
    seen_items: Counter[str] = field(default_factory=Counter)  # those of them that the user had in train
    rows: Counter[str] = field(default_factory=Counter)
    nulls: Counter[tuple[str, str]] = field(default_factory=Counter)  # by model and column
    labels: Counter[tuple[str, float | None, bool]] = field(default_factory=Counter)  # by model, threshold and kind


@dataclass
class Audit(Additive):
    fired: Counter[tuple[Rule, str, str | None]] = field(default_factory=Counter)  # by rule, input and model
    inputs: dict[str, InputCounts] = field(default_factory=lambda: {name: InputCounts() for name in DECLARED})
