"""The `gates` table: may this model ship? What cannot be shown fails."""

import functools
import math
import operator
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import polars as pl

from evaljob.conclusions.design import Pairing, Split
from evaljob.conclusions.drops import rule_on_drop
from evaljob.conclusions.estimates import Estimate
from evaljob.conclusions.pairwise import margins_of
from evaljob.conclusions.rows import Rows
from evaljob.job import Gate
from evaljob.job.resolve import find_metric
from evaljob.results.levels import Levels
from evaljob.scoring.study import ALL, Measurements, Study, Turnout
from evaljob.stats.guard import Uncertainty
from evaljob.stats.pairs import pairs_of
from evaljob.stats.verdicts import Differences, Margin

DEFAULT_MARGIN = Margin(0.05, is_relative=True)
LEAST_SHARE_OF_LISTS, LEAST_SHARE_OF_LENGTH = 0.99, 0.8
_SLACK = 1e-12  # a value that equals its bound but for rounding meets it
Number = TypeVar("Number", int, float)


class Ruling(NamedTuple):
    passed: bool
    reference: float | None
    message: str


@dataclass(frozen=True)
class Gatekeeper:
    study: Study
    measured: Measurements
    estimates: list[Estimate]
    pairing: Pairing
    split: Split
    earlier: Levels

    def table(self) -> pl.DataFrame:
        rows = Rows("gates")
        for gate in self.study.job.gates:
            metric = find_metric(gate.metric, self.study.metrics)
            estimate = self._find(gate.segment, metric.name)
            where = {"segment": gate.segment, "metric": metric.name, "model": gate.model}
            for condition, target in gate.conditions.items():
                names = [gate.model, target] if isinstance(target, str) else [gate.model]
                values = [_value(estimate, name) for name in names]
                if None in values:
                    absent = f"The model {names[values.index(None)]} is absent, or has no value of {metric.name}"
                    ruling = Ruling(False, None, f"{absent} in the segment {gate.segment}.")
                else:
                    assert estimate is not None
                    ruling = self._rule(gate, estimate, condition, target)
                if {*names} & {*self.split.mismatched}:
                    ruling = Ruling(False, ruling.reference, self.split.notices[0].message)
                rows.add(**where, condition=condition, target=str(target), value=values[0], **ruling._asdict())
        return rows.frame()

    def _find(self, segment: str, metric: str) -> Estimate | None:
        return next((one for one in self.estimates if (one.segment, one.metric.name) == (segment, metric)), None)

    def _rule(self, gate: Gate, estimate: Estimate, condition: str, target: str | float) -> Ruling:
        value = _value(estimate, gate.model)
        assert value is not None
        if isinstance(target, str):
            reference, pair = (
                _value(estimate, target),
                (estimate.family.models.index(gate.model), estimate.family.models.index(target)),
            )
            if shortfall := self._shortfall(estimate, *pair):
                return Ruling(False, reference, shortfall)
            passed, message = _compare(self.study, estimate, pair, condition)
            return Ruling(passed, reference, message)
        if condition == "max_drop":
            return Ruling(*rule_on_drop(gate, estimate.metric, value, self.earlier[gate]))
        covered, users = self._coverage(estimate, estimate.family.models.index(gate.model))
        if covered < users / 2:
            return Ruling(False, target, f"The value {value:.6g} covers only {covered:,} of {users:,} evaluated users.")
        passed = (value - target if condition == "at_least" else target - value) >= -_SLACK * abs(target)
        return Ruling(
            passed, target, f"{value:.6g} {'is' if passed else 'is not'} {condition.replace('_', ' ')} {target:g}."
        )

    def _turnout(self, estimate: Estimate) -> Turnout:
        parts = (self.measured.turnouts[fold, segment, estimate.family.table] for fold, segment, _ in estimate.cells)
        return functools.reduce(operator.add, parts)

    def _with_values(self, estimate: Estimate, model: int) -> list[int]:
        """For each of the model's seeds, the users who have a value; or a list, if the metric is over all lists."""
        if estimate.metric.kind == "global":
            return _of_model(estimate, model, self._turnout(estimate).covered.tolist())
        summaries = (self.measured.summaries[cell] for cell in estimate.cells)
        counts = functools.reduce(operator.add, ((one.trainings or one.everyone).n for one in summaries))
        return _of_model(estimate, model, counts.tolist())

    def _coverage(self, estimate: Estimate, model: int) -> tuple[int, int]:
        """The users that a model's value rests on, and those that it should."""
        turnout, metric = self._turnout(estimate), estimate.metric
        users = turnout.eligible.get(metric.name, turnout.users)
        if self.pairing.paired is not None:  # an arm answers only for its own
            users = max(_of_model(estimate, model, turnout.covered.tolist()))
        counts_everyone = metric.kind == "global" and "users" in metric.columns
        return users if counts_everyone else min(self._with_values(estimate, model)), users

    def _shortfall(self, estimate: Estimate, model: int, rival: int) -> str | None:
        """Why either model looks half written, in all or in the gate's segment."""
        table, metric, met = estimate.family.table, estimate.metric, self.pairing.met
        name, other = estimate.family.models[model], estimate.family.models[rival]
        # Arms may differ in size. But where most users of either model also met the other, those are no arms.
        is_paired = self.pairing.paired is None or self.pairing.paired[model][rival]
        if met and not is_paired and met[model][rival] <= min(met[model][model], met[rival][rival]) / 2:
            return None
        for part in (self._find(ALL, metric.name) or estimate, estimate):
            turnout, where = self._turnout(part), "" if part.segment == ALL else f" in {part.segment}"
            covered, listed = turnout.covered.tolist(), turnout.listed.get(metric.k)
            ours, theirs = (
                self._with_values(part, one) if table == "scores" else _of_model(part, one, covered)
                for one in (model, rival)
            )
            if min(theirs) < LEAST_SHARE_OF_LISTS * max(ours):
                return f"{other} covers only {min(theirs):,} users against {max(ours):,}{where}: it may be incomplete."
            if listed is not None:
                lengths = [items / max(users, 1) for items, users in zip(listed, covered, strict=True)]
                long, short = max(_of_model(part, model, lengths)), min(_of_model(part, rival, lengths))
                if short < LEAST_SHARE_OF_LENGTH * long:
                    scored = f"{short:.3g} items that {metric.name} scores, against {long:.3g}{where}"
                    return (
                        f"The lists of {other} hold on average only {scored}. Make them as long, or lower the cutoff."
                    )
        if table != "log" and metric.kind != "global":
            within = [one for one in self.estimates if len(one.cells) == 1 and one.cells[0] in estimate.cells]
            shared = sum(
                int(pairs_of(one.evidence, [(model, rival)]).users[0])
                for one in within
                if one.evidence and one.evidence.kind != "folds"
            )
            if self.study.has_users and shared < (users := max(self._with_values(estimate, rival))) / 2:
                return f"{name} has values for only {shared:,} of the {users:,} users of {other}: it may be incomplete."
        return None


def _of_model(estimate: Estimate, model: int, by_training: list[Number]) -> list[Number]:
    family = estimate.family
    return [own for own, one in zip(by_training, family.trainings, strict=True) if one.model == family.models[model]]


def _value(estimate: Estimate | None, model: str) -> float | None:
    if estimate is None or model not in estimate.family.models:
        return None
    value = float(estimate.columns["value"][estimate.family.models.index(model)])
    return None if math.isnan(value) else value


def _compare(study: Study, estimate: Estimate, pair: tuple[int, int], condition: str) -> tuple[bool, str]:
    """By the t-test of the pair's own design, guarded, without a correction."""
    if estimate.evidence is None:
        return False, f"{estimate.metric.name} has no value for each user, so only folds could test the difference."
    found, alpha = Differences(estimate.evidence, pairs_of(estimate.evidence, [pair])), study.job.statistics.alpha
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
    given = margins_of(study).get(estimate.metric.name)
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


def _advice(
    found: Differences, error: Uncertainty, effect: float, alpha: float, premise: str = "the difference stays as it is"
) -> str:
    """How much more evidence would show an effect of that size."""
    if not effect > 0:
        return ""
    samples = [pairs_of(fold, found.pairs.models.T.tolist()) for fold in found.evidence.folds] or [found.pairs]
    now, growth = sum(pairs.users[0] for pairs in samples), max(error.growth_to_show(effect, alpha)[0], 1.2)
    amount = f"{float(f'{now * growth + 1:.2g}'):,.0f} {'seeds' if found.evidence.recipe.units_are_seeds else 'users'}"
    if found.evidence.kind == "folds" and not found.evidence.folds:  # more folds of the same data would not help
        amount = f"{math.ceil(growth):,} times as many users"
    seeds = " (with more seeds too, if they truly differ)" if error.seeds.any() else ""
    return f" If {premise}, about {amount} would do{seeds}."
