"""Gates that compare a model with a rival: `better_than` and `not_worse_than`."""

import math

from evaljob.analysis.estimates import Estimate
from evaljob.analysis.pairwise import margins_of
from evaljob.plan.evaluation import EvaluationPlan
from evaljob.stats.guard import Uncertainty, of_pairs
from evaljob.stats.pairs import pairs_of
from evaljob.stats.summary import Pair
from evaljob.stats.test_input import TestInput
from evaljob.stats.verdicts import Differences, Margin

DEFAULT_MARGIN = Margin(0.05, is_relative=True)


def users_compared(data: TestInput, pair: Pair) -> int:
    return sum(int(pairs_of(fold, [pair]).users[0]) for fold in data.folds or [data])


def compare(plan: EvaluationPlan, estimate: Estimate, pair: Pair, condition: str) -> tuple[bool, str]:
    """Whether it passes, and why. By the t-test of the pair's own design, guarded, without a correction."""
    if estimate.test_input is None:
        return False, f"{estimate.metric.name} has no value for each user, so only folds could test the difference."
    found, alpha = Differences(estimate.test_input, pairs_of(estimate.test_input, [pair])), plan.job.statistics.alpha
    difference, (low, high), p = found.pairs.difference[0], (end[0] for end in found.interval(alpha)), found.p[0]
    if math.isnan(low):
        return False, "There are too few users or folds, or too few different values, to test the difference."
    plain = math.exp(found.plain.log_p[0])
    p_text = f"p = {plain:.2g}" + (f", but {p:.2g} when guarded" if plain < alpha <= p else "")
    sign = 1 if estimate.metric.direction == "higher" else -1
    gain, numbers = sign * difference, f"the difference is {difference:+.3g} ({low:+.3g} to {high:+.3g}), {p_text}."
    if condition == "better_than":
        if p < alpha and gain > 0:
            return True, f"A significant win: {numbers}"
        return False, f"No significant win: {numbers}{_advice(found, found.error, gain, alpha)}"
    given = margins_of(plan).get(estimate.metric.name)
    if given is None and p < alpha and gain < 0:
        return False, f"A significant loss: {numbers}"
    margin = given or DEFAULT_MARGIN
    size = found.size_of(margin)[0]
    loss = f"A loss beyond {f'{100 * margin.size:g}% ({size:.3g})' if margin.is_relative else f'{size:g}'}"
    if found.p_beyond(margin, -sign)[0] < alpha / 2:
        return True, f"{loss} is ruled out: {numbers}"
    if min(sign * low, sign * high) > -size:
        numbers += " That interval is too narrow if a few users, not yet seen, lose much."
    if gain <= -size and p >= alpha:
        advice = _advice(found, found.error_at_margins, size, alpha, "the models are in truth equally good")
    else:
        advice = _advice(found, found.error_at_margins, gain + size, alpha)
    return False, f"{loss} is not ruled out: {numbers}{advice}"


def _folds_differ(found: Differences) -> bool:
    """Whether most of the variance between them would stay with any number of users."""
    pair = found.pairs.models.T.tolist()
    within = [of_pairs(fold, pairs_of(fold, pair)).sampled.sum() for fold in found.data.folds]
    return bool(within and found.pairs.gap_variance[0] > 2 * sum(within) / len(within))


def _advice(
    found: Differences, error: Uncertainty, effect: float, alpha: float, premise: str = "the difference stays as it is"
) -> str:
    """How much more data would show an effect of that size."""
    if not effect > 0:
        return ""
    if _folds_differ(found):
        return (
            " The folds are the unit of this test, and differ by more than their users explain. Add folds, not users."
        )
    now = users_compared(found.data, tuple(found.pairs.models[:, 0]))
    growth = max(error.growth_to_show(effect, alpha)[0], 1.2)
    amount = f"{float(f'{now * growth + 1:.2g}'):,.0f} {'seeds' if found.data.spec.units_are_seeds else 'users'}"
    if found.data.kind == "folds" and not found.data.folds:  # more folds of the same data would not help
        amount = f"{math.ceil(growth):,} times as many users"
    seeds = " (with more seeds too, if they truly differ)" if error.seeds.any() else ""
    return f" If {premise}, about {amount} would do{seeds}."
