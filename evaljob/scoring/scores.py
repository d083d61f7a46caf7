"""Scores that were computed elsewhere, lined up by user."""

import numpy as np

from evaljob.errors import InputError, counted, examples
from evaljob.inputs.sources import VALUE
from evaljob.scoring.groups import distinct, locate
from evaljob.scoring.segments import Population
from evaljob.scoring.study import Audit, Family, Scored


def line_up_scores(family: Family, population: Population, audit: Audit) -> Scored:
    study, shard, models = population.study, population.shard, family.models
    is_wide = "model" not in study.layouts["scores"].labels
    if is_wide:
        parts = [shard.read("scores").frame()] * len(models)
    else:
        parts = [part.frame() for part in shard.read_by_model("scores")]
    users = distinct([part["user_id"] for part in parts])
    values = {metric.name: np.full((len(models), 1, len(users)), np.nan) for metric in family.metrics}
    served = np.zeros((len(models), len(users)), bool)
    for model, part in enumerate(parts):
        ids = part["user_id"]
        if not model or not ids.equals(parts[model - 1]["user_id"]):
            places = slice(None) if ids.equals(users) else locate(users, ids)
        served[model][places] = True
        if np.count_nonzero(served[model]) < part.height:
            repeated = ids.filter(ids.is_duplicated()).unique().sort()
            unit = (
                f"at least {counted(len(repeated), 'user')}, such as {examples(repeated)}"
                if study.has_users
                else "a fold"
            )
            raise InputError(
                f"{shard.files('scores', model)}: model {models[model]!r} has several rows for {unit}. "
                "Give one row for each model, user_id and fold."
            )
        for name, by_user in values.items():
            by_user[model, 0][places] = part[VALUE + (models[model] if is_wide else name)].to_numpy()
            audit["scores", models[model], f"values of {name}"] += len(users) - int(np.isnan(by_user[model]).sum())
    return Scored(users, values, population.segments(users, audit), served)
