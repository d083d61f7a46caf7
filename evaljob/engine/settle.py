"""From the survey's facts to the Study: models, folds, segments, id types and what to summarise."""

import datetime
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

from evaljob import limits
from evaljob.engine.recipes import recipe_of
from evaljob.engine.score_columns import score_metrics, score_names
from evaljob.errors import InputError, examples, unknown
from evaljob.inputs import read, scanning
from evaljob.inputs.facts import Facts
from evaljob.inputs.ids import id_type, is_stored_as_text
from evaljob.inputs.listing import Contents
from evaljob.inputs.read import Layout
from evaljob.inputs.sources import LABELS, SEGMENT, Training
from evaljob.inputs.text.totals import summaries_among
from evaljob.job import Job
from evaljob.job.resolve import find_metric
from evaljob.metrics import Metric
from evaljob.scoring.segments import ABSENT, ACTIVITY, NULL
from evaljob.scoring.study import ALL, Family, Study
from evaljob.stats import designs

_BY_FOLD = ("truth", "recommendations", "predictions", "train", "log", "scores")


def without_unread_truth(contents: dict[str, Contents]) -> dict[str, Contents]:
    """Predictions that bring their own `actual` use truth only if they can be joined to its ratings."""
    predictions, truth = contents.get("predictions"), contents.get("truth")
    if predictions is None or truth is None or (predictions.has("item_id") and truth.has("rating")):
        return contents
    if not predictions.has("actual"):
        raise InputError(
            f"{truth.sources[0].name} has no column rating, which predictions are scored against. "
            'In [truth], name yours: columns = { rating = "your column" }.'
        )
    if "recommendations" in contents:
        raise InputError("Beside [recommendations], [predictions] need user_id and item_id, and [truth] a rating.")
    return {table: one for table, one in contents.items() if table != "truth"}


def settle(
    job: Job, date: datetime.date, metrics: tuple[Metric, ...], contents: dict[str, Contents], facts: Facts
) -> Study:
    if "scores" in contents:
        metrics = score_metrics(job, contents["scores"])
    families = tuple(_families(job, metrics, contents, facts))
    folds, segments = _folds(contents, facts), _segments(job, contents, facts)
    user_type, item_type = (id_type(contents, facts, column) for column in ("user_id", "item_id"))
    layouts = {}
    for table, one in contents.items():
        models = next((family.models for family in families if family.table == _evaluated(table)), ())
        names = _previous_models(models, one, facts) if table == "previous" else models
        _refuse_ranks_beside_scores(table, one, facts)
        layouts[table] = Layout(
            user_type,
            item_type,
            names,
            folds,
            labels=tuple(
                label for label in LABELS if one.has(label) or (label == "model" and models and not one.pieces)
            ),
            timestamp_as_text=len({source.types.get("timestamp") for source in one.sources}) > 1,
            ranked_from_zero=frozenset(at for at, name in enumerate(names) if name in facts[table, "ranked from zero"]),
            columns=tuple(one.sources[0].columns) if one.sources else (),
            scored=frozenset(at for at, name in enumerate(names) if name in facts[table, "scored"]),
            marks_lists=any(source.has("items") and source.has("score") for source in one.sources),
            threshold=getattr(job.inputs[table], "threshold", None),
        )
    recipes = {
        metric.name: recipe_of(job, metric, family, contents, facts) for family in families for metric in family.metrics
    }
    has_users = not any(source.is_by_fold for one in contents.values() for source in one.sources)
    text_ids = frozenset(column for column in ("user_id", "item_id") if is_stored_as_text(contents, column))
    notices = tuple(notice for one in contents.values() for notice in one.notices)
    study = Study(job, date, metrics, families, layouts, folds, segments, recipes, has_users, text_ids, notices=notices)
    _check(study, contents)
    return replace(study, typical_rating=_typical_rating(contents)) if "centred_actual" in study.columns else study


def _refuse_ranks_beside_scores(table: str, contents: Contents, facts: Facts) -> None:
    if both := _names(facts[table, "ranked"] & facts[table, "scored"]):
        own = (piece.source for piece in contents.pieces if piece.labels.get("model") in (both[0], None))
        files = {"score" in source.columns: source.name for source in own}
        raise InputError(
            f"Model {both[0]!r} has ranks in {files[False]}, but only scores in {files[True]}. Use one for all."
        )


def _evaluated(table: str) -> str:
    return "recommendations" if table == "previous" else table


def _names(values: Iterable[Any]) -> tuple[str, ...]:
    return tuple(sorted(values))


def _families(job: Job, metrics: tuple[Metric, ...], contents: dict[str, Contents], facts: Facts) -> Iterable[Family]:
    def table_of(metric: Metric) -> str:
        return {"ratings": "predictions", "scores": "scores"}.get(metric.table, "log" if job.log else "recommendations")

    for table in dict.fromkeys(map(table_of, metrics)):
        is_wide = job.scores is not None and job.scores.wide
        models = _names(
            score_names(contents[table]) if is_wide else facts[table, "model"] | contents[table].empty_models
        )
        if not models:
            raise InputError(f"[{table}] names no model: its `model` is null in every row, or `where` leaves none.")
        limits.enforce("models", len(models), "Split the job.")
        yield Family(
            table, tuple(metric for metric in metrics if table_of(metric) == table), tuple(map(Training, models))
        )


def _previous_models(models: tuple[str, ...], previous: Contents, facts: Facts) -> tuple[str, ...]:
    theirs = _names(facts["previous", "model"])
    if len(models) == len(theirs) == 1 and all(source.name_origin for source in previous.sources):
        return theirs  # one model, named after two different folders
    if theirs and not set(theirs) & set(models):
        raise InputError(
            f"[previous] has the models {examples(theirs)}, and [recommendations] {examples(models)}. Name them alike."
        )
    return models


def tables_with_folds(contents: dict[str, Contents]) -> list[str]:
    """Refuses an input that lacks the folds of the others."""
    with_folds = [table for table in contents if contents[table].has("fold")]
    for table, one in contents.items():
        if with_folds and table in _BY_FOLD and table not in with_folds and one.has_rows:
            raise InputError(
                f"[{with_folds[0]}] has folds, but [{table}] has none. Give it a fold column, or {{fold}} in its path."
            )
    return with_folds


def _folds(contents: dict[str, Contents], facts: Facts) -> tuple[str, ...]:
    with_folds = tables_with_folds(contents)
    if not with_folds:
        return ()
    folds = facts[with_folds[0], "fold"]
    for table in (table for table in with_folds if contents[table].pieces):
        theirs = facts[table, "fold"]
        if theirs - folds or (folds - theirs and table != "previous"):
            raise InputError(
                f"[{with_folds[0]}] has the folds {examples(_names(folds), 12)}, but [{table}] "
                f"{examples(_names(theirs), 12)}. Give both the same, or choose some with `where`."
            )
    if "scores" in contents and (summaries := summaries_among(_names(folds))):
        raise InputError(
            f"[scores] has the fold {summaries[0]!r}, which looks like a summary of the others. "
            "Remove such rows; if this is a real name, change it."
        )
    return _names(folds)


def _segments(job: Job, contents: dict[str, Contents], facts: Facts) -> tuple[str, ...]:
    segments = [ALL]
    for name in dict.fromkeys(job.segments):
        if name == "fold":
            raise InputError("Folds are segments already. Remove 'fold' from `segments`.")
        if "users" in contents and contents["users"].has(SEGMENT + name):
            values = dict.fromkeys((*_names(facts["users", SEGMENT + name]), NULL, ABSENT))
        elif "train" in contents:
            values = dict.fromkeys(ACTIVITY)
        else:
            raise InputError("The segment 'activity' needs the table [train]. Add it, with its `path`.")
        segments += [f"{name}={value}" for value in values]
    limits.enforce("segments", len(segments) - 1 - 2 * len(job.segments), "Group the values, or split the job.")
    return tuple(segments)


def check_baseline(job: Job, models: Collection[str]) -> None:
    baseline = job.statistics.baseline
    # A baseline that a gate names may be absent: the run is then published, and that gate fails.
    if baseline is not None and baseline not in models and not any(baseline in gate.rivals for gate in job.gates):
        raise unknown("baseline", baseline, models)


def _check(study: Study, contents: dict[str, Contents]) -> None:
    job = study.job
    check_baseline(job, study.models)
    asked = {*(job.statistics.pairwise or ()), *(job.statistics.omnibus or ())}
    if (unfit := asked & designs.NEED_FOLDS) and not study.folds:
        raise InputError(f"{min(unfit)} tests across folds, and this job has none. Use paired_t and rm_anova.")
    for gate in job.gates:
        if gate.rivals and not study.folds and find_metric(gate.metric, study.metrics).kind == "global":
            raise InputError(
                f"{gate.metric} has no value for each user to test, so its gate takes at_least, at_most or max_drop."
            )
    predictions = contents.get("predictions")
    if predictions and not predictions.has("user_id") and len(study.models) > 1:
        raise InputError(
            f"{predictions.sources[0].name} has no column row_id, nor user_id and item_id, so the models' rows cannot "
            'be paired. In [predictions], name yours: columns = { row_id = "your column" }.'
        )
    size = study.fold_count * len(study.segments) * len(study.metrics) * len(study.models) ** 2
    limits.enforce("comparisons (folds × segments × metrics × models²)", size, "Split the job.")


def _typical_rating(contents: dict[str, Contents]) -> float:
    table, column = ("truth", "rating") if "truth" in contents else ("predictions", "actual")
    for piece in contents[table].pieces:
        ratings = scanning.collect(piece, scanning.scan(piece, [column]).drop_nulls().head(1000))
        if len(ratings):
            return float(read.checker(piece).numbers(ratings, column).sort()[len(ratings) // 2])
    return 0
