"""The slices in which a difference is not what it is in their column's other slices."""

import math
from typing import NamedTuple

from evaljob.grouping import grouped
from evaljob.report.explanation.records import Finding, Part
from evaljob.report.findings import Findings
from evaljob.stats import tails

MOST_FINDINGS = 3  # in one column


class Slice(NamedTuple):
    column: str
    name: str
    n: int
    a: float
    b: float
    error: float  # the difference's standard error, with the guard, seeds and folds; 0 if it has none

    @property
    def part(self) -> Part:
        return Part(self.column, self.name, self.n, self.a, self.b, self.a - self.b)


def slices_of(findings: Findings, metric: str, pair: tuple[str, str]) -> list[Slice]:
    found = []
    for name in findings.slices:
        [standing] = findings.standings(name, [metric])
        a, b = (standing.scores[model] for model in pair)
        if a.value is None or b.value is None:
            continue
        test, n = standing.against(pair[1]).get(pair[0]), min(a.n or 0, b.n or 0)
        reach = (test.reach or 0) if test else (a.reach or 0) + (b.reach or 0)  # the sum is the most that it can be
        quantile = float(tails.t_quantile(1 - findings.statistics.alpha / 2, max(n - 1, 1)))
        found.append(Slice(name.partition("=")[0], name, n, a.value, b.value, reach / quantile))
    return found


def search(slices: list[Slice], alpha: float, searched: int) -> list[Finding]:
    """As among segments, each finding is set aside before the next is sought."""
    found = []
    for left in grouped((one for one in slices if one.error), lambda one: one.column).values():
        for _ in range(min(MOST_FINDINGS, len(left) - 1)):
            tests = {one: _against(one, [other for other in left if other is not one], searched) for one in left}
            # Of two slices, each differs from the other. The one that changes more is named.
            one = max(
                left, key=lambda one: (round(tests[one][0], 6), abs(one.a - one.b) / (abs(one.a) + abs(one.b) or 1))
            )
            if tests[one][1].p >= alpha:
                break
            found.append(tests[one][1])
            left.remove(one)
    return found


def _against(one: Slice, others: list[Slice], searched: int) -> tuple[float, Finding]:
    """With its t: the weaker of those on the amount of the difference, and on its share."""
    n = sum(other.n for other in others)
    a, b = sum(other.n * other.a for other in others) / n, sum(other.n * other.b for other in others) / n
    error = math.hypot(*(other.n * other.error for other in others)) / n
    level = (one.a + one.b) / (a + b) if min(one.a, one.b, a, b) >= 0 < a + b else 1
    # Slices share users, so their errors are added, as if they always pulled apart.
    amount, share = ((one.a - one.b - scale * (a - b)) / (one.error + scale * error) for scale in (1, level))
    t = min(abs(amount), abs(share)) if amount * share > 0 else 0
    p = math.exp(tails.student(t, max(one.n - 1, 1))[0]) * searched
    return t, Finding("slice", one.name, one.n, one.a, one.b, a, b, p)
