"""Scoring predicted ratings, with all models on the same rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import NoReturn

import numpy as np
import polars as pl

from evaljob.arrays import Array
from evaljob.errors import InputError, counted, examples
from evaljob.inputs.runs import Runs
from evaljob.scoring import concordance
from evaljob.scoring.groups import Groups, locate
from evaljob.scoring.matching import ItemSets
from evaljob.scoring.segments import Population
from evaljob.scoring.sheet import Sheet, Table
from evaljob.scoring.study import Audit, Family, Scored, Shard
from evaljob.scoring.truth import Truth, by_user
from evaljob.stats.residuals import Residuals
from evaljob.stats.summary import add


@dataclass(frozen=True)
class _Matcher:
    """Places one model's rows among the rows to be predicted."""

    shard: Shard
    family: Family
    truth: Truth
    keys: pl.DataFrame

    def refuse(self, model: int, problem: str, keys: pl.DataFrame, fix: str) -> NoReturn:
        name = self.family.trainings[model].model
        raise InputError(
            f"{self.shard.files('predictions', model)}: model {name!r} {problem} for at least "
            f"{counted(keys.height, 'row')}, such as {examples(keys.head(3).iter_rows(named=True))}. {fix}"
        )

    @cached_property
    def _sets(self) -> ItemSets:
        return ItemSets(self.truth.groups, len(self.truth.users))

    def _locate(self, runs: Runs, keys: pl.DataFrame) -> Array:
        if "item_id" not in keys or keys.equals(self.keys):
            return locate(self.keys, keys)
        groups = Groups.of(runs, locate(self.truth.users, runs.heads["user_id"]))
        rows, matches = self._sets.find(groups, groups.slots)
        places = np.full(keys.height, -1)
        places[rows if groups.source_rows is None else groups.source_rows.take(rows)] = matches
        return places

    def place(self, model: int, runs: Runs, keys: pl.DataFrame) -> Array:
        places = self._locate(runs, keys)
        if np.bincount(places + 1)[1:].max(initial=0) > 1 or keys.filter(places < 0).is_duplicated().any():
            repeated = keys.filter(keys.is_duplicated()).unique(maintain_order=True)
            self.refuse(model, "has several values in column 'prediction'", repeated, "Choose one with `where`.")
        return places


def _keys(runs: Runs) -> pl.DataFrame:
    return Runs(runs.heads.select("user_id", "length"), runs.rows.select(pl.col("^item_id$"))).frame()


def _own_truth(parts: list[Runs], keys: list[pl.DataFrame]) -> Truth:
    """Every row that some model predicts, with its `actual`."""
    runs = Runs.concat([part for at, part in enumerate(parts) if not at or not keys[at].equals(keys[at - 1])])
    users, groups = by_user(Runs(runs.heads, runs.rows.rename({"actual": "rating"})))
    if "item_id" in runs.rows:
        return Truth(users, groups.without(groups.repeats()))
    return Truth(users, groups.only(groups.starts) if len(users) < runs.rows.height else groups)


def score_predictions(family: Family, population: Population, truth: Truth | None, audit: Audit) -> Scored:
    study, shard, models = population.study, population.shard, [one.model for one in family.trainings]
    assert study.job.predictions is not None
    parts = shard.read_by_model("predictions")
    keys = [_keys(part) for part in parts]
    has_own_truth = truth is None
    if truth is None:
        truth = _own_truth(parts, keys)
    else:
        assert study.job.truth is not None
        truth = truth.deduplicated(study.job.truth.repeats or "latest", shard.files("truth"), audit)
    groups, table = truth.groups, "predictions" if has_own_truth else "truth"
    population.audit_leakage(table, truth.users.gather(groups.slots), groups, audit)
    wanted = pl.DataFrame([truth.users.gather(np.repeat(groups.slots, groups.lengths))])
    wanted = wanted.with_columns(groups.series("item_id")) if "item_id" in keys[0] else wanted
    matcher, actual = _Matcher(shard, family, truth, wanted), groups.column("rating")

    predictions = np.full((len(models), wanted.height + 1), np.nan)  # the last takes the rows that truth lacks
    for model, part in enumerate(parts):
        if not model or not keys[model].equals(keys[model - 1]):
            places = matcher.place(model, part, keys[model])
        predictions[model][places] = part.rows["prediction"].to_numpy()
        audit["predictions", models[model], "predictions_not_in_truth"] += int(np.count_nonzero(places < 0))
        audit["predictions", models[model], "has users of truth"] += bool((places >= 0).any())
        if has_own_truth and (differs := actual.take(places) != part.rows["actual"].to_numpy()).any():
            fix = "Models are compared on the same rows, so the ids must mean the same in every file."
            matcher.refuse(model, "has another 'actual' than other models", keys[model].filter(differs), fix)
    groups, predictions, covered = _settle_missing(matcher, predictions[:, :-1], study.job.predictions.missing, audit)

    actual, users = groups.column("rating"), truth.users.gather(groups.slots)
    if any(metric.name == "mape" for metric in family.metrics):
        audit["truth", None, "zero_actual"] += int(np.count_nonzero(actual == 0))
    sheet = Sheet(family.metrics, len(models) * len(users))
    residuals: dict[str, Residuals] = {}
    ordering = concordance.Concordance(actual, groups.lengths) if study.columns & concordance.COLUMNS else None
    for model, prediction in enumerate(predictions if len(users) else []):
        residuals[models[model]] = add(residuals.get(models[model]), Residuals.of(actual, prediction))
        rows, columns = ordering.columns(prediction) if ordering else (slice(None), {})
        columns |= {"actual": actual[rows], "prediction": prediction[rows]}
        getters = {name: column.view for name, column in columns.items()}
        getters["centred_actual"] = lambda rated=columns["actual"]: rated - study.typical_rating  # type: ignore[assignment]
        slots = np.arange(model * len(users), (model + 1) * len(users))
        sheet.fill(family.metrics, Table(slots, groups.lengths, getters, {"rated": lambda: groups.lengths}))
    segments = population.segments(users, audit)
    values, digest = sheet.by_model(len(models)), truth.digest() if study.folds else 0
    return Scored(users, values, segments, residuals=residuals, covered=covered, truth_digest=digest)


def _settle_missing(
    matcher: _Matcher, predictions: Array, missing: str | float, audit: Audit
) -> tuple[Groups, Array, Array | None]:
    """The rows to score, their predictions and, if some are filled in, which users have any of each model's own."""
    groups, is_missing = matcher.truth.groups, np.isnan(predictions)
    covered = np.logical_or.reduceat(~is_missing, groups.starts, axis=1) if is_missing.any() else None
    for model, ((name, _), absent) in enumerate(zip(matcher.family.trainings, is_missing, strict=True)):
        if absent.any():
            if missing == "refuse":
                fix = (
                    'In [predictions], set missing = "common" to use the rows that all models predict, '
                    "or a number to fill in."
                )
                matcher.refuse(model, "has no 'prediction'", matcher.keys.filter(absent), fix)
            rule = "missing_predictions_dropped" if missing == "common" else "missing_predictions_filled"
            audit["predictions", name, rule] += int(absent.sum())
        audit["predictions", name, "lists"] += len(groups.lengths) if covered is None else int(covered[model].sum())
    if covered is None:
        return groups, predictions, None
    if missing != "common":
        return groups, np.where(is_missing, float(missing), predictions), covered
    common = np.flatnonzero(~is_missing.any(axis=0))
    return groups.only(common), predictions[:, common], None
