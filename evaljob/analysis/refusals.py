"""Jobs that only the merged measurements show to be unsound."""

from collections.abc import Mapping, Sequence

from evaljob.analysis.measurements import Measurements
from evaljob.analysis.pairing import pairing_of
from evaljob.errors import InputError, counted
from evaljob.inputs.columns.names import NONE
from evaljob.inputs.declared import provider_of
from evaljob.inputs.text.totals import INDEX
from evaljob.metrics.usual_names import meaning_of
from evaljob.plan.evaluation import EvaluationPlan
from evaljob.scoring.audit import Audit, InputCounts
from evaljob.scoring.rules import Rule

_MOST_FOLDS = 100  # ten times tenfold
_NOBODY = {
    "recommendations": "No user in truth has a relevant item. Check `threshold`, `where` and `exclude`.",
    "predictions": "There is no row that all models predict. Check the ids in [predictions], and `where`.",
}


def refuse_unsound(plan: EvaluationPlan, measured: Measurements) -> None:
    for family in plan.families:
        if not measured.audit.inputs[family.input].users:
            problem = _NOBODY.get(family.input, f"[{family.input}] has no rows. Check `where`.")
            raise InputError(problem + _removals(measured.audit))
    lists = measured.audit.inputs["recommendations"]
    if plan.has_several_lists and (unmatched := [model for model in +lists.matched if not lists.lists[model]]):
        raise InputError(
            f"No list of model {min(unmatched)!r} has a list_id of truth. If that column does not tie a list to its "
            f'truth, set columns = {{ list_id = "" }} in [{provider_of("truth", plan.job.inputs)}].'
        )
    _refuse_lost_rows(measured.audit.inputs["log"])
    if spec := plan.job.scores:
        if spec.missing is None:
            _refuse_many_nulls(plan, measured.audit.inputs["scores"])
        is_unlabelled = not (spec.wide or plan.folds or "user_id" in plan.inputs["scores"].columns)
        if is_unlabelled and NONE not in (spec.columns.get("fold"), spec.columns.get("user_id")):
            _refuse_unseen_folds(plan, measured.audit.inputs["scores"])
    if plan.job.slices and pairing_of(plan, measured).kind != "paired":
        raise InputError(
            "A slice has only the users with a relevant item of it, and in separate arms the model decides who those "
            "are. Remove `slices`. To compare the arms on some items, choose those with [items] where."
        )
    _refuse_identical_folds(plan.folds, measured.truth_digests)


def _removals(audit: Audit) -> str:
    steps = {
        Rule.USERS_FILTERED: ("[users] where", "user"),
        Rule.ITEMS_FILTERED: ("[items] where", "row"),
        Rule.SEEN_EXCLUDED: ("`exclude`", "row"),
    }
    return "".join(
        f" {steps[rule][0]} removed {counted(count, steps[rule][1])}."
        for (rule, _, model), count in audit.fired.items()
        if rule in steps and count and model is None
    )


def _refuse_lost_rows(counts: InputCounts) -> None:
    """Models that each served rows of their own share few ids, if any."""
    if counts.partial_rows and counts.common_rows > counts.pairable_rows / 2:
        raise InputError(
            f"By row_id, the log's models scored the same {counted(counts.common_rows, 'row')}, but one lacks "
            f"{counts.partial_rows:,} more, so they would be judged on different rows. Score those, or remove them "
            'for all models. If each model served rows of its own, set columns = { row_id = "" } in [log].'
        )


def _refuse_identical_folds(folds: Sequence[str], digests: Mapping[int, int]) -> None:
    """Tests over folds take each for a new sample of the data. On one sample they would find false differences."""
    first_with: dict[int, int] = {}
    for fold, digest in sorted(digests.items()):
        if digest and first_with.setdefault(digest, fold) != fold:
            raise InputError(
                f"The folds {folds[first_with[digest]]!r} and {folds[fold]!r} have the same truth, so they are not "
                "splits of the data. If they are repeated trainings, give truth once, without folds, and mark the "
                "models' rows with a `seed` column or seed=N folders."
            )


def _refuse_many_nulls(plan: EvaluationPlan, counts: InputCounts) -> None:
    """A model with no value at all gets none, which misleads nobody."""
    for column in sorted(plan.columns):
        for model, count in sorted(counts.rows.items()):
            if count / 10 < (nulls := counts.nulls[model, column]) < count:
                raise InputError(
                    f"[scores] {column} is null in {nulls:,} of the {count:,} rows of {model!r}. If null means zero, "
                    'as after a left join, set missing = 0 in [scores]; to leave those rows out, missing = "drop". '
                    "`compare` takes --missing."
                )


def _refuse_unseen_folds(plan: EvaluationPlan, counts: InputCounts) -> None:
    """Rows without labels are separate users, unless they look like what cross_validate returns."""
    count, *others = (counts.rows[model] for model in plan.models)
    is_offline = any(meaning_of(metric.name).is_offline for metric in plan.metrics)
    if is_offline and set(others) == {count} and 2 < count <= _MOST_FOLDS:
        raise InputError(
            f"[scores] has {count} rows for each model, and no column fold or user_id. If they are folds, add a column "
            f'fold, or name the index that pandas or R saved in a CSV file: columns = {{ fold = "{INDEX}" }}. '
            'If they are separate users, set columns = { fold = "" }.'
        )
