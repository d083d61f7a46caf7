"""The `audit` table: each rule that fired, how often, and what it did."""

from collections import Counter
from collections.abc import Iterator

import polars as pl

from evaljob.analysis.logs import log_notices
from evaljob.analysis.measurements import Measurements
from evaljob.analysis.pairing import Pairing
from evaljob.analysis.rows import Blocks
from evaljob.notices import Notice
from evaljob.plan.evaluation import EvaluationPlan
from evaljob.scoring.audit import Audit
from evaljob.scoring.rules import Rule
from evaljob.splitting.counts import split_notices
from evaljob.stats.designs import FOR_POOLED, NEED_FOLDS
from evaljob.stats.summary import total

HOLDOUT_GAP = 0.05
_MANY_SEEN, _TIMES_AS_MANY = 0.02, 10


def audit_rows(
    plan: EvaluationPlan, measured: Measurements, pairing: Pairing, holdout: pl.DataFrame, notices: list[Notice]
) -> Blocks:
    fired = measured.audit.fired + _from_all_shards(plan, measured.audit, pairing, holdout)  # which drops the zeros
    order = sorted(fired, key=lambda key: (list(Rule).index(key[0]), key[1], key[2] or ""))
    for notice in (
        *notices,
        *plan.notices,
        *(split_notices(plan.split, measured.splits) if plan.split else ()),
        *_overlap_with_train(plan, measured.audit),
        *_weak_references(plan, measured.audit),
        *(rule.notice(input, model, fired[rule, input, model]) for rule, input, model in order),
        *log_notices(plan, measured),
        *_undefined_values(plan, measured, pairing),
        *_not_applied(plan, pairing),
    ):
        yield {**notice._asdict(), "count": notice.number}


def _from_all_shards(
    plan: EvaluationPlan, audit: Audit, pairing: Pairing, holdout: pl.DataFrame
) -> Counter[tuple[Rule, str, str | None]]:
    """The rules that no shard can judge alone."""
    fired = Counter[tuple[Rule, str, str | None]]()
    for input, layout in plan.inputs.items():
        counts = audit.inputs[input]
        if len(set(counts.grades)) > 1 and all(metric.threshold is None for metric in plan.metrics):
            fired[Rule.GRADED_WITHOUT_THRESHOLD, input, None] = counts.positive_ratings
        fired.update((Rule.RANKS_FROM_ZERO, input, layout.models[training]) for training in layout.ranked_from_zero)
        for model in {*layout.models} - {*plan.references}:
            if counts.short_lists[model] > counts.lists[model] / 2:
                fired[Rule.SHORT_LISTS, input, model] = counts.short_lists[model]
            if input == "recommendations" and not counts.matched[model]:
                fired[Rule.EMPTY_MODEL, input, model] = audit.fired[Rule.USERS_WITHOUT_LIST, input, model]
    input, baseline = plan.families[0].input, plan.job.statistics.baseline
    if pairing.overlap and pairing.kind == "paired":
        fired[Rule.USERS_MISSING_A_MODEL, input, None] = audit.inputs[input].users - pairing.overlap.of_every_model
    elif pairing.overlap and not plan.units_are_seeds:
        fired[Rule.STRAY_USERS, input, None] = audit.inputs[input].users - pairing.overlap.of_one_model
    fired[Rule.BASELINE_ABSENT, "statistics", baseline] = baseline not in (None, *plan.models)
    differing = holdout.filter(pl.col("gap").abs() > HOLDOUT_GAP)["model"]
    fired.update((Rule.HOLDOUT_DIFFERS, input, model) for model in differing)
    return fired


def _weak_references(plan: EvaluationPlan, audit: Audit) -> Iterator[Notice]:
    """Beating a reference says little if it cannot do well."""
    uncut = [one.name for one in plan.metrics if one.table in ("hits", "relevant") and one.k is None]
    for name, reference in plan.references.items():
        if uncut:
            message = (
                f"References end at the largest cutoff, so longer lists have the advantage on {', '.join(uncut)}. "
                "Give those metrics a cutoff."
            )
            yield Notice("recommendations", "reference_cut_short", message, "warning", model=name)
        if reference.kind == "repeat" and not audit.inputs["truth"].pairs_in_train:
            message = "No evaluated item is one that its user had in train, so `repeat` can only score 0."
            yield Notice("recommendations", "nothing_to_repeat", message, model=name)


def _overlap_with_train(plan: EvaluationPlan, audit: Audit) -> Iterator[Notice]:
    is_split = plan.split is not None
    for input, counts in audit.inputs.items():
        if leaked := counts.pairs_in_train:
            message = f"{leaked / counts.pairs:.1%} of the pairs of user and item are in train too."
            advice = " Unless users mostly repeat themselves, the models have seen the answers: check the split."
            is_most = leaked > counts.pairs / 2 and not is_split
            message += ' Users came back to them. To judge only new items, set exclude = ["seen"].' * is_split
            yield Notice(input, "truth_in_train", message + advice * is_most, "warning" if is_most else "note", leaked)
        seen = {model: counts.seen_items[model] / listed for model, listed in sorted(counts.top_items.items())}
        if "repeat" in plan.references:
            seen.pop("repeat", None)  # seen items are all that it is meant to list
        fewest = min(seen, key=seen.__getitem__, default="")
        for model, share in seen.items():
            if share >= _MANY_SEEN and share > _TIMES_AS_MANY * seen[fewest]:
                message = (
                    f"{share:.1%} of its listed items are in the user's train rows, against {seen[fewest]:.1%} for "
                    f"{fewest}. A model that keeps seen items is not on an equal footing with one that drops them. "
                    'Set exclude = ["seen"].'
                )
                yield Notice(input, "seen_items_differ", message, "warning", counts.seen_items[model], model)


def _undefined_values(plan: EvaluationPlan, measured: Measurements, pairing: Pairing) -> Iterator[Notice]:
    for number, metric in ((at, metric) for at, metric in enumerate(plan.metrics) if metric.kind == "mean"):
        family = plan.family_of(metric)
        counts = measured.audit.inputs[family.input]
        defined = total(one.everyone.n for key, one in measured.summaries.items() if key[1:] == (0, number))
        for at, model in enumerate(family.models):
            expected = pairing.overlap.both[at, at] if pairing.overlap else counts.users
            expected = counts.eligible[metric.name] if counts.eligible else expected
            if (lacking := int(expected - defined[at])) > 0:
                message = f"{metric.name} is null for these users: the model's mean and tests leave them out."
                is_most = bool(defined[at] < min(expected, defined.max()) / 2)
                message += " That is most users." * is_most
                yield Notice(
                    family.input, "undefined_values", message, "warning" if is_most else "note", lacking, model
                )


def _not_applied(plan: EvaluationPlan, pairing: Pairing) -> Iterator[Notice]:
    """What the job asks for, but does not fit its metrics or its design."""
    asked = [*(plan.job.statistics.pairwise or ()), *(plan.job.statistics.omnibus or ())]
    pooled = [metric for metric in plan.metrics if metric.kind == "pooled"]
    if pooled and (unfit := [test for test in asked if test not in FOR_POOLED | NEED_FOLDS]):
        message = (
            f"{', '.join(one.name for one in pooled)}: not a mean over users, so not tested by {', '.join(unfit)}."
        )
        message += " Add user_rmse or user_mae for those." * any(metric.table == "ratings" for metric in pooled)
        yield Notice("statistics", "pooled_not_tested", message, number=len(pooled))
    if pairing.kind == "paired" and any(metric.covariate for metric in plan.metrics):
        message = "`covariates` has no effect: the models share their users, and pairing removes what it would explain."
        yield Notice("scores", "key_without_effect", message)
