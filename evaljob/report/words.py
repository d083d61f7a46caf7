"""How numbers, lists and users' text are written in every format."""

import math
from collections.abc import Callable, Iterable, Sequence
from statistics import median
from typing import TypeVar

T = TypeVar("T")

MISSING = "n/a"
VERDICTS = {
    "better": "significantly better",
    "worse": "significantly worse",
    "higher": "significantly higher",
    "lower": "significantly lower",
    "equivalent": "equivalent within the margin",
    "inconclusive": "no clear difference",
    "": "not tested",
}
SIGNS = {"better": "+", "worse": "−", "higher": ">", "lower": "<", "equivalent": "=", "inconclusive": "?"}
SHORT = {"inconclusive": "unclear", "equivalent": "equiv.", "winner": "best"}  # to fit beside a number


def notes(*sentences: str) -> str:
    return " ".join(sentence for sentence in sentences if sentence)


def left_out(shown: int, total: int, things: str, table: str = "summary") -> str:
    return f"Showing {shown:,} of {total:,} {things}; the {table} table has them all." if shown < total else ""


def chunks(items: list[T], most: int) -> list[list[T]]:
    """`items` in as few lists of at most `most` as will do, of about one length."""
    size = math.ceil(len(items) / math.ceil(len(items) / most))
    return [items[start : start + size] for start in range(0, len(items), size)]


def listed(names: Sequence[str], most: int = 5) -> str:
    """As in "a, b and c", or "a, b and 7 more"."""
    words = [*names[: most - 1], f"{len(names) - most + 1:,} more"] if len(names) > most else list(names)
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else "".join(words)


def decimals_for(values: Iterable[float]) -> int:
    """Decimals that suit a column. By the median, so that one wild model does not blur the rest."""
    typical = median([abs(value) for value in values if value and math.isfinite(value)] or [1])
    return 2 if typical >= 10 else min(max(4, 2 - math.floor(math.log10(typical))), 8)


def number(value: float | None, decimals: int = 4, sign: str = "") -> str:
    """Only zero is written as zero."""
    if value is None:
        return MISSING
    if value and not 10**-decimals <= abs(value) < 1e9:
        return f"{value:{sign}.2e}"
    return f"{value:{sign}.{decimals}f}" if value else f"{0:.{decimals}f}"


def interval(low: float | None, high: float | None, decimals: int, sign: str = "") -> str:
    if low is None or high is None:
        return MISSING
    return f"[{number(low, decimals, sign)}, {number(high, decimals, sign)}]"


def span(low: float | None, high: float | None, write: Callable[[float], str]) -> str:
    return "" if low is None or high is None else f"{write(low)} to {write(high)}"


def percent(share: float | None) -> str:
    if share is None:
        return MISSING
    if not share:
        return "0%"
    return f"{100 * share:+.2g}%" if abs(share) < 0.01 else f"{share:+,.1%}"


def p_value(p: float | None, label: bool = False) -> str:
    if p is not None and p < 1e-4:
        return "p < 0.0001" if label else "<0.0001"
    text = MISSING if p is None else f"{p:.3g}"
    return f"p = {text}" if label else text


def whole(count: int | None) -> str:
    return MISSING if count is None else f"{count:,}"
