"""What an explanation holds. `evaljob explain --format json` prints these fields."""

from typing import Literal

from msgspec import Struct


class Part(Struct):
    """The two models in a segment or a slice."""

    column: str
    segment: str
    n: int
    value_a: float | None
    value_b: float | None
    difference: float | None
    contribution: float | None = None  # slices overlap, so they have none


class Item(Struct):
    item_id: int | str
    relevant: int
    hits_a: float
    hits_b: float
    exposure_a: float
    exposure_b: float


class User(Struct):
    user_id: int | str
    fold: str | None
    value_a: float
    value_b: float
    difference: float


class Finding(Struct):
    """Where the difference is not what it is elsewhere. An item's values are its hits."""

    kind: Literal["segment", "slice", "item"]
    name: str
    n: int
    value_a: float
    value_b: float
    others_a: float
    others_b: float
    p: float  # corrected for all that was searched
    contribution: float | None = None


class Explanation(Struct):
    run_id: str
    metric: str
    model_a: str
    model_b: str
    difference: float
    ci_low: float | None
    ci_high: float | None
    verdict: str | None
    searched: dict[str, int]  # by kind
    findings: list[Finding]
    segments: list[Part]
    slices: list[Part]
    items: list[Item]
    users: list[User]
    notes: list[str]
