"""Gates on a model's value alone: `at_least`, `at_most` and `max_drop`. Each says whether it passes, and why."""

from evaljob.config import Gate
from evaljob.metrics import Metric
from evaljob.results.levels import Level

_SLACK = 1e-12  # a value that equals its limit but for rounding meets it


def check_bound(value: float, condition: str, bound: float) -> tuple[bool, str]:
    passed = (value - bound if condition == "at_least" else bound - value) >= -_SLACK * abs(bound)
    return passed, f"{value:.6g} {'is' if passed else 'is not'} {condition.replace('_', ' ')} {bound:g}."


def check_drop(gate: Gate, metric: Metric, value: float, level: Level | None) -> tuple[bool, str]:
    assert gate.max_drop is not None
    if level is None:
        dates = f"no earlier date since {gate.since}" if gate.since else "no earlier date"
        return True, f"This sets the level: {dates} has such a value from the same truth, filters and thresholds."
    loss = level.value - value if metric.direction == "higher" else value - level.value
    passed = loss <= (gate.max_drop + _SLACK) * abs(level.value)
    change = f"{(value - level.value) / abs(level.value):+.1%}, " if level.value else ""
    limit = f"it may worsen by {100 * gate.max_drop:g}%"
    message = f"From {level.value:.6g}, the level on {level.date}, to {value:.6g}: {change}and {limit}."
    return passed, message if passed else f"{message} To accept a new level, set the gate's `since` to its date."
