"""Which models share their users, and whether the arms of an A/B test have their planned sizes."""

import functools
import itertools
import math
import operator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from evaljob.errors import InputError, examples
from evaljob.notices import Notice
from evaljob.scoring.study import Measurements, Study
from evaljob.stats import tails

HOLDOUT = "holdout"
MISMATCH_BELOW = 0.001


def cross_validated(study: Study) -> list[int]:
    """The folds that are averaged. A job without folds counts as one."""
    return [at for at in range(study.fold_count) if study.fold_count == 1 or study.folds[at].lower() != HOLDOUT]


@dataclass(frozen=True)
class Pairing:
    kind: Literal["paired", "independent"]  # of all models together: paired if every two are
    reason: str
    paired: list[list[bool]] | None = None  # [a, b], if not all are
    met: list[list[int]] | None = None  # [a, b]: the users whom both served, where models need not share their users


def _are_paired(table: str, first: int, second: int, both: int) -> bool:
    """Scores are paired by user_id even if a model lacks most users, unless the shared ones are mere strays."""
    fewest = min(first, second)
    return both >= 0.9 * fewest or both > (fewest / 10 if table == "scores" else (first + second - both) / 2)


def recognise(study: Study, measured: Measurements) -> Pairing:
    table, audit = study.families[0].table, measured.audit
    if not measured.met:
        return Pairing("paired", "Every model is scored on the same users.")
    if not study.has_users:
        return Pairing("paired", "The scores are paired by fold.")
    met = functools.reduce(operator.add, measured.met.values()).tolist()
    paired = [
        [_are_paired(table, met[a][a], met[b][b], both) for b, both in enumerate(row)] for a, row in enumerate(met)
    ]
    served = [model for model, row in enumerate(met) if row[model]]
    kinds, users = {paired[a][b] for a, b in itertools.combinations(served, 2)}, audit[table, None, "users"]
    if False not in kinds:
        unit = "users" if "user_id" in study.layouts[table].columns else "rows"
        shared = f"{audit[table, None, 'users of every model']:,} of {users:,} {unit} have values from every model"
        return Pairing("paired", f"{shared}. Each pair is tested on those that both have.", None, met)
    alone = f"{audit[table, None, 'users of one model']:,} of {users:,} met only one"
    reason = f"The models have separate users: {alone}. Each pair is tested without those who met both."
    if True in kinds:
        reason = f"Some models share their users and others do not, so each pair has its own design; {alone}."
    return Pairing("independent", reason, paired, met)


class Split(NamedTuple):
    notices: tuple[Notice, ...] = ()
    mismatched: tuple[str, ...] = ()  # all arms, if their numbers of users depart from the planned shares


def check_split(study: Study, measured: Measurements, pairing: Pairing) -> Split:
    family, shares = study.families[0], study.job.statistics.shares
    paired = [[True]] if pairing.met and len(family.models) == 1 else pairing.paired  # the other arms may be lost
    if paired is None or (family.table == "scores" and "user_id" not in study.layouts["scores"].columns):
        message = "`shares` has no effect: the models are not arms with users of their own."
        return Split((Notice("statistics", "key_without_effect", message),) if shares else ())
    # Folds may hold the same users, so only the largest is counted.
    users = dict(
        zip(family.models, max((one.diagonal().tolist() for one in measured.met.values()), key=sum), strict=True)
    )
    served = [count > 0 for count in users.values()]
    arms = [model for model, row in zip(users, paired, strict=True) if sum(itertools.compress(row, served)) == 1]
    if shares and (unplanned := [arm for arm in arms if arm not in shares]):
        raise InputError(f"[statistics] shares lacks {examples(unplanned)}. Give each arm its planned share of users.")
    planned = shares or dict.fromkeys(arms, 1.0)
    total = sum(users.get(arm, 0) for arm in planned)
    expected = {arm: total * share / sum(planned.values()) for arm, share in planned.items()}
    if len(planned) > 1 and total:
        statistic = sum((users.get(arm, 0) - count) ** 2 / count for arm, count in expected.items())
        if (p := math.exp(tails.chi_squared(statistic, len(planned) - 1)[0])) < MISMATCH_BELOW:
            found = ", ".join(
                f"{arm} has {users.get(arm, 0):,} for {count:,.0f} expected" for arm, count in expected.items()
            )
            message = (
                f"The arms do not have their {'planned' if shares else 'equal'} shares of users: {found} "
                f"({f'p = {p:.2g}' if p else 'p < 1e-300'}). Users may have been lost or misassigned, which biases "
                "every comparison. If this split was planned, give it in [statistics] shares."
            )
            return Split((Notice(family.table, "sample_ratio_mismatch", message, "warning", total),), tuple(planned))
    return Split()
