"""Whether the arms of an A/B test have their planned shares of the users."""

import itertools
import math
from typing import NamedTuple

from evaljob.analysis.measurements import Measurements
from evaljob.analysis.pairing import Pairing
from evaljob.errors import InputError, examples
from evaljob.notices import Notice
from evaljob.plan.evaluation import EvaluationPlan
from evaljob.stats import tails

MISMATCH_BELOW = 0.001


class Mismatch(NamedTuple):
    notice: Notice
    arms: tuple[str, ...] = ()  # whose gates fail


def check_sample_ratio(plan: EvaluationPlan, measured: Measurements, pairing: Pairing) -> Mismatch | None:
    family, shares = plan.families[0], plan.job.statistics.shares
    paired = [[True]] if pairing.overlap and len(family.models) == 1 else pairing.paired  # the other arms may be lost
    if paired is None or plan.units_are_seeds or (plan.job.scores and "user_id" not in plan.inputs["scores"].columns):
        message = "`shares` has no effect: the models are not arms with users of their own."
        return Mismatch(Notice("statistics", "key_without_effect", message)) if shares else None
    # Folds may hold the same users, so only the largest is counted.
    sizes = max((overlap.both.diagonal().tolist() for overlap in measured.overlaps.values()), key=sum)
    users = dict(zip(family.models, sizes, strict=True))
    arms = [model for model, row in zip(users, paired, strict=True) if sum(itertools.compress(row, sizes)) == 1]
    if shares and (unplanned := [arm for arm in arms if arm not in shares]):
        raise InputError(f"[statistics] shares lacks {examples(unplanned)}. Give each arm its planned share of users.")
    planned = shares or dict.fromkeys(arms, 1.0)
    if len(planned) < 2 or not (total := sum(users.get(arm, 0) for arm in planned)):
        return None
    expected = {arm: total * share / sum(planned.values()) for arm, share in planned.items()}
    statistic = sum((users.get(arm, 0) - count) ** 2 / count for arm, count in expected.items())
    if not (p := math.exp(tails.chi_squared(statistic, len(planned) - 1)[0])) < MISMATCH_BELOW:
        return None
    found = ", ".join(f"{arm} has {users.get(arm, 0):,} for {count:,.0f} expected" for arm, count in expected.items())
    message = (
        f"The arms do not have their {'planned' if shares else 'equal'} shares of users: {found} "
        f"({f'p = {p:.2g}' if p else 'p < 1e-300'}). Users may have been lost or misassigned, which biases "
        "every comparison. If these shares were planned, give them in [statistics] shares."
    )
    return Mismatch(Notice(family.input, "sample_ratio_mismatch", message, "warning", total), tuple(planned))
