"""Recognising whether the models share their users."""

from typing import Literal

from evaljob.scoring.study import Audit, Study

HOLDOUT = "holdout"


def cross_validated(study: Study) -> list[int]:
    """The folds that are averaged. A job without folds counts as one."""
    return [at for at in range(study.fold_count) if study.fold_count == 1 or study.folds[at].lower() != HOLDOUT]


def are_paired(table: str, users: int, shared: int, fewest: int) -> bool:
    """Of the `users` of some models, `shared` met them all, and `fewest` met the smallest."""
    # Scores are paired by user_id even if a model lacks most users, unless the shared ones are mere strays.
    return shared > (fewest / 10 if table == "scores" else users / 2)


def recognise(study: Study, audit: Audit) -> tuple[Literal["paired", "independent"], str]:
    """The design over users, and why."""
    table = study.families[0].table
    if table not in ("log", "scores"):
        return "paired", "Every model is scored on the same users."
    if not study.has_users:
        return "paired", "The scores are paired by fold."
    users, shared = audit[table, None, "users"], audit[table, None, "users of every model"]
    if are_paired(table, users, shared, min(audit[table, model, "served"] for model in study.families[0].models)):
        unit = "users" if "user_id" in study.layouts[table].columns else "rows"
        return "paired", f"{shared:,} of {users:,} {unit} have values from every model, and the tests use those."
    alone = audit[table, None, "users of one model"]
    used = f"{alone:,} of {users:,} met only one, and the tests use those."
    if alone > users / 2:
        return "independent", f"The models have separate users: {used}"
    return "independent", f"Few users met every model, yet most met several: {used} Choose fewer models with `where`."
