"""From the inputs' profiles to the EvaluationPlan: models, folds, segments, id types and what to summarise."""

import datetime
from collections.abc import Collection, Iterable
from dataclasses import replace

import polars as pl

from evaljob import limits
from evaljob.config import Input, Job, Truth
from evaljob.config.references import parse_reference
from evaljob.config.resolve import find_metric
from evaljob.config.splits import plan_split
from evaljob.errors import InputError, examples, unknown
from evaljob.inputs import read, scanning, times
from evaljob.inputs.columns.names import mapping, plain
from evaljob.inputs.columns.values import Checker
from evaljob.inputs.declared import DECLARED, provider_of, provides
from evaljob.inputs.listing import Dataset, fragments_of
from evaljob.inputs.profile import behaviour, grades, positions
from evaljob.inputs.profile.ids import id_type
from evaljob.inputs.profile.record import InputProfile
from evaljob.inputs.read import InputPlan
from evaljob.inputs.sources import FURTHER, LABELS, SCORE_BESIDE_RANK, SEGMENT, Source, Training, is_wide
from evaljob.metrics import Metric
from evaljob.metrics.schemas import BIN_GAP
from evaljob.notices import Notice
from evaljob.plan.evaluation import ABSENT, ACTIVITY, NULL, EvaluationPlan, Family, Segment
from evaljob.plan.score_metrics import score_metrics, score_names, score_notices
from evaljob.plan.slices import slices_of
from evaljob.plan.summaries import summary_spec
from evaljob.stats import designs


def without_unread_truth(datasets: dict[str, Dataset]) -> dict[str, Dataset]:
    """Predictions that bring their own `actual` use truth only if they can be joined to its ratings."""
    predictions, truth = datasets.get("predictions"), datasets.get(provider_of("truth", datasets))
    if predictions is None or truth is None or (predictions.has("item_id") and truth.has("rating")):
        return datasets
    if truth.sources[0].kind.is_split and truth.has("rating"):
        raise InputError("Beside [events], [predictions] need user_id and item_id. Add them, or remove [events].")
    if not predictions.has("actual") or truth.sources[0].kind.is_split:
        raise InputError(
            f"{truth.sources[0].name} has no column rating, which predictions are scored against. "
            f'In [{truth.sources[0].input}], name yours: columns = {{ rating = "your column" }}.'
        )
    if "recommendations" in datasets:
        raise InputError("Beside [recommendations], [predictions] need user_id and item_id, and [truth] a rating.")
    unread = Notice("truth", "input_not_read", "The predictions bring their own `actual`, so this input is not read.")
    datasets = datasets | {"predictions": replace(predictions, notices=(*predictions.notices, unread))}
    return {input: one for input, one in datasets.items() if input != "truth"}


def plan_evaluation(
    job: Job, date: datetime.date, metrics: tuple[Metric, ...], datasets: dict[str, Dataset]
) -> EvaluationPlan:
    metrics = score_metrics(job, datasets["scores"]) if job.scores else metrics
    datasets = _with_references(job, datasets)
    families = tuple(_families(job, metrics, datasets))
    folds, segments = _folds(job, date, datasets), _segments(job, datasets) + slices_of(job, datasets)
    whole, fragments = sum((one.profile for one in datasets.values()), InputProfile()), fragments_of(datasets)
    user_type, has_text_users = id_type(fragments, whole, "user_id")
    item_type, has_text_items = id_type(fragments, whole, "item_id")
    inputs, notices = {}, []
    for input, one in datasets.items():
        today, sources, profile = DECLARED[input].history_of, one.sources, one.profile
        trainings = next((family.trainings for family in families if family.input == (today or input)), ())
        trainings = _earlier_trainings(trainings, one) if today else trainings
        _refuse_ranks_beside_scores(one)
        has_lists = not all(metric.is_of_rows for metric in metrics)
        behaviour.refuse_misread(one, job.inputs.get(input, Input()).columns, has_lists=has_lists)
        positions.refuse_mixed_starts(sources, profile)
        padding = [] if whole.has_item_minus_one else positions.padding_notices(input, profile)
        notices += [*one.notices, *grades.check_unrated(sources, profile), *padding]
        split_by = job.split.by if job.split and DECLARED[input].is_split else None
        inputs[input] = InputPlan(
            user_type,
            item_type,
            trainings,
            folds,
            labels=_labels(one, is_wide=is_wide(job.inputs.get(input))),
            timestamp_type=times.INSTANT if split_by == "time" else _timestamp_type(one),
            split_by=split_by,
            ranked_from_zero=_among(trainings, profile.rank_zero),
            columns=tuple(sources[0].columns) if sources else (),
            scored=_among(trainings, profile.scored),
            marks_lists=any(source.has("items") and source.has("score") for source in sources),
            has_scores_beside_ranks=one.has(SCORE_BESIDE_RANK),
            is_padded=bool(padding),
            rows_are_units=any(_rows_are_units(job, source) for source in sources),
            thresholds=_thresholds(job.inputs.get(input, Input()), metrics, one),
            has_probabilities=any(metric.columns & {"probability", "weight", BIN_GAP} for metric in metrics),
            has_integer_lists=DECLARED[input].has_several_lists and all(map(_has_integer_lists, sources)),
            further=dict(_further_types(one)),
        )
        inputs |= dict.fromkeys(DECLARED[input].stands_in_for if split_by else (), inputs[input])
    specs = {one.name: summary_spec(job, one, family, datasets) for family in families for one in family.metrics}
    has_users = not any(source.is_by_fold for one in datasets.values() for source in one.sources)
    text_ids = frozenset(["user_id"] * has_text_users + ["item_id"] * has_text_items)
    notices += score_notices(job, families[0], datasets["scores"]) if job.scores else ()
    plan = EvaluationPlan(
        job, date, metrics, families, inputs, folds, segments, specs, has_users, text_ids, notices=tuple(notices)
    )
    _check(plan, datasets)
    return replace(plan, typical_rating=_typical_rating(datasets)) if "centred_actual" in plan.columns else plan


def _with_references(job: Job, datasets: dict[str, Dataset]) -> dict[str, Dataset]:
    """To the plan they are models of [recommendations] that have no files."""
    if not (names := {parse_reference(text).name for text in job.references}):
        return datasets
    lists = datasets.get("recommendations", Dataset([], [], frozenset(), has_rows=False))
    if both := {model for model in (*_seeds(lists), *lists.empty_models) if model.lower() in names}:
        raise InputError(
            f"{min(both)!r} is both a model in [recommendations] and one of `references`. Rename the model, or "
            "remove the reference."
        )
    return datasets | {"recommendations": replace(lists, empty_models=lists.empty_models | names)}


def _timestamp_type(dataset: Dataset) -> pl.DataType:
    types = {source.types.get("timestamp", pl.Float64()) for source in dataset.sources}
    return types.pop() if len(types) == 1 else pl.String()


def _thresholds(spec: Input, metrics: tuple[Metric, ...], dataset: Dataset) -> tuple[float, ...]:
    if not isinstance(spec, Truth):
        return ()
    own = [metric for metric in metrics if metric.threshold is not None]
    if own and not dataset.has("rating"):
        raise InputError(
            f"{dataset.sources[0].name} has no column rating, which {own[0].name} sets against its threshold. "
            f'In [{dataset.sources[0].input}], name yours: rating = "your column".'
        )
    return tuple(sorted({one for one in (spec.threshold, *(metric.threshold for metric in own)) if one is not None}))


def _further_types(dataset: Dataset) -> Iterable[tuple[str, pl.DataType]]:
    for name, dtype in dataset.sources[0].types.items() if dataset.sources else ():
        if name in dataset.profile.further_words:
            yield name, pl.String()
        elif name.startswith(FURTHER):
            yield name, pl.Float64() if dtype.is_numeric() or dtype in (pl.String, pl.Null) else dtype


def _has_integer_lists(source: Source) -> bool:
    return source.types.get("list_id") in (pl.Int64, pl.Int32, pl.UInt32)


def _rows_are_units(job: Job, source: Source) -> bool:
    """A row_id has by now taken the place of user_id."""
    if source.input == "log" and job.log:
        row_id = job.log.columns.get("row_id", "row_id")
        return plain(source.columns.get("user_id", row_id)) == plain(row_id)
    return source.input == "predictions" and not source.has("item_id")


def _labels(dataset: Dataset, *, is_wide: bool) -> tuple[str, ...]:
    """Model and seed become the number of a training, unless the models are columns."""
    labels = {label for label in LABELS if dataset.has(label)} | ({"model"} if dataset.empty_models else set())
    kept = (label for label in LABELS if label in labels and label != ("model" if is_wide else "seed"))
    return tuple("training" if label == "model" else label for label in kept)


def _among(trainings: tuple[Training, ...], found: Collection[Training]) -> frozenset[int]:
    """The places of those that were found. One without a seed stands for any of its model."""
    found = {*found, *(Training(training.model) for training in found)}
    return frozenset(at for at, training in enumerate(trainings) if training in found)


def _refuse_ranks_beside_scores(dataset: Dataset) -> None:
    if both := dataset.profile.ranked & dataset.profile.scored:
        first = min(both, key=str)
        own = (fragment.source for fragment in dataset.fragments if read.training_of(fragment) in (first, None))
        files = {"score" in source.columns: source.name for source in own}
        raise InputError(
            f"Model {first} has ranks in {files[False]}, but only scores in {files[True]}. Use one for all."
        )


def _families(job: Job, metrics: tuple[Metric, ...], datasets: dict[str, Dataset]) -> Iterable[Family]:
    served_by = {table: input for input in datasets for table in DECLARED[input].serves}
    for input in dict.fromkeys(served_by[metric.table] for metric in metrics):
        dataset, seeds = datasets[input], _seeds(datasets[input])
        _refuse_uneven_seeds(input, seeds, dataset.profile.seed_folds)
        if is_wide(job.inputs.get(input)):
            seeds = dict.fromkeys(job.log.models if job.log else score_names(dataset), seeds.get("", {None}))
        else:
            seeds |= {model: {None} for model in dataset.empty_models - seeds.keys()}
        if not seeds:
            raise InputError(f"[{input}] names no model: its `model` is null in every row, or `where` leaves none.")
        trainings = tuple(sorted(Training(model, seed) for model, own in seeds.items() for seed in own))
        limits.enforce("models", len(trainings), "Split the job.")
        yield Family(input, tuple(metric for metric in metrics if served_by[metric.table] == input), trainings)


def _seeds(dataset: Dataset) -> dict[str, set[str | None]]:
    """By model; {None} for one that has none."""
    seeds: dict[str, set[str | None]] = {}
    for model, seed in dataset.profile.trainings:
        seeds.setdefault(model, set()).add(seed)
    return seeds


def _refuse_uneven_seeds(input: str, seeds: dict[str, set[str | None]], in_folds: set[tuple[Training, str]]) -> None:
    """A training would be scored on rows that it was never meant to have."""
    for model, own in sorted(seeds.items()):
        who = f"[{input}] model {model!r}" if model else f"[{input}]"
        if None in own and len(own) > 1:
            raise InputError(
                f"{who} has rows with a seed, such as {min(filter(None, own))!r}, and rows without. "
                "Give all of them a seed, or remove those without."
            )
        folds = {fold for training, fold in in_folds if training.model == model}
        if lacking := [(seed, fold) for seed in own for fold in folds if (Training(model, seed), fold) not in in_folds]:
            seed, fold = min(lacking)
            raise InputError(
                f"{who} has no rows of seed {seed!r} in fold {fold!r}. Give each fold the same seeds. If each fold "
                'was trained once, set columns = { seed = "" }.'
            )


def _earlier_trainings(trainings: tuple[Training, ...], previous: Dataset) -> tuple[Training, ...]:
    """For each of today's trainings, the one that [previous] holds for it: that of the same seed, else its model."""
    seeds, models = _seeds(previous), sorted({training.model for training in trainings})
    if len(models) == len(seeds) == 1 and all(source.name_origin for source in previous.sources):
        trainings = tuple(Training(min(seeds), seed) for _, seed in trainings)  # named after two different folders
    elif seeds and not set(seeds) & set(models):
        raise InputError(
            f"[previous] has the models {examples(sorted(seeds))}, and [recommendations] {examples(models)}. "
            "Name them alike."
        )
    unmatched = {model for model, seed in trainings if seed is None or seed not in seeds.get(model, ())}
    for model in sorted(unmatched & {*seeds}):
        # Two trainings' ranks would clash, and be refused; their scores would mix.
        if sum(Training(model, seed) in previous.profile.scored for seed in seeds[model]) > 1:
            raise InputError(
                f"[previous] has other seeds of model {model!r} than [recommendations]. Choose one with `where`. "
                'If it has one for each date, set columns = { seed = "" }.'
            )
    return tuple(Training(one.model) if one.model in unmatched else one for one in trainings)


def inputs_with_folds(datasets: dict[str, Dataset]) -> list[str]:
    """Refuses an input that lacks the folds of the others."""
    with_folds = [input for input in datasets if datasets[input].has("fold")]
    for input, one in datasets.items():
        needs_folds = "fold" in DECLARED[input].columns and not DECLARED[input].history_of
        if with_folds and needs_folds and input not in with_folds and one.has_rows:
            raise InputError(
                f"[{with_folds[0]}] has folds, but [{input}] has none. Give it a fold column, or {{fold}} in its path."
            )
    return with_folds


def folds_of_split(job: Job, date: datetime.date, datasets: dict[str, Dataset]) -> tuple[str, ...]:
    """Refuses models that have other folds. Before their rows are surveyed, only those that lack or need none."""
    folds = plan_split(job.split, date).folds if job.split else ()
    for input, one in datasets.items() if job.split else ():
        theirs, is_history = one.profile.folds, DECLARED[input].history_of
        if one.has("fold") and not folds:
            raise InputError(
                f"[{input}] has folds, but [split] makes none. Set `folds` there, or choose one with `where` and set "
                f"{mapping('fold', '')}."
            )
        is_lacking = folds and DECLARED[input].serves and one.has_rows and not one.has("fold")
        if is_lacking or theirs - {*folds} or (theirs and {*folds} - theirs and not is_history):
            raise InputError(
                f"[split] makes the folds {examples(folds, 100)}, but [{input}] has "
                f"{examples(sorted(theirs), 12) or 'none'}. Train on each fold that `evaljob split` writes, and give "
                "its name in a fold column or a fold=NAME folder."
            )
    return tuple(sorted(folds))


def _folds(job: Job, date: datetime.date, datasets: dict[str, Dataset]) -> tuple[str, ...]:
    if job.split:
        return folds_of_split(job, date, datasets)
    with_folds = inputs_with_folds(datasets)
    if not with_folds:
        return ()
    folds = datasets[with_folds[0]].profile.folds
    for input in (input for input in with_folds if datasets[input].fragments):
        theirs = datasets[input].profile.folds
        if theirs - folds or (folds - theirs and not DECLARED[input].history_of):
            raise InputError(
                f"[{with_folds[0]}] has the folds {examples(sorted(folds), 12)}, but [{input}] "
                f"{examples(sorted(theirs), 12)}. Give both the same, or choose some with `where`."
            )
    return tuple(sorted(folds))


def _segments(job: Job, datasets: dict[str, Dataset]) -> tuple[Segment, ...]:
    segments = [Segment()]
    for name in dict.fromkeys(job.segments):
        if name == "fold":
            raise InputError("Folds are segments already. Remove 'fold' from `segments`.")
        if "users" in datasets and datasets["users"].has(SEGMENT + name):
            values = dict.fromkeys((*sorted(datasets["users"].profile.segments.get(name, ())), NULL, ABSENT))
        elif provides(datasets, "train"):
            values = dict.fromkeys(ACTIVITY)
        else:
            raise InputError("The segment 'activity' needs the table [train]. Add it, with its `path`.")
        segments += [Segment(name, value) for value in values]
    limits.enforce("segments", len(segments) - 1 - 2 * len(job.segments), "Group the values, or split the job.")
    return tuple(segments)


def check_baseline(job: Job, models: Collection[str]) -> None:
    baseline = job.statistics.baseline
    # A baseline that a gate names may be absent: the run is then published, and that gate fails.
    if baseline is not None and baseline not in models and not any(baseline in gate.rivals for gate in job.gates):
        raise unknown("baseline", baseline, models)


def _check(plan: EvaluationPlan, datasets: dict[str, Dataset]) -> None:
    job = plan.job
    check_baseline(job, plan.models)
    asked = {*(job.statistics.pairwise or ()), *(job.statistics.omnibus or ())}
    if (unfit := asked & designs.NEED_FOLDS) and not plan.folds:
        raise InputError(f"{min(unfit)} tests across folds, and this job has none. Use paired_t and rm_anova.")
    for gate in job.gates:
        if gate.rivals and not plan.folds and find_metric(gate.metric, plan.metrics).kind == "global":
            raise InputError(
                f"{gate.metric} has no value for each user to test, so its gate takes at_least, at_most or max_drop."
            )
    if plan.has_several_lists and "previous" in plan.inputs:
        raise InputError(
            "Temporal metrics need one list for each user, but truth and the lists have a list_id. Drop those metrics, "
            f"or set {mapping('list_id', '')} in [{provider_of('truth', datasets)}] and choose one list with `where`."
        )
    predictions = datasets.get("predictions")
    if predictions and not predictions.has("user_id") and len(plan.inputs["predictions"].trainings) > 1:
        raise InputError(
            f"{predictions.sources[0].name} has no column row_id, nor user_id and item_id, so the models' rows cannot "
            'be paired. In [predictions], name yours: columns = { row_id = "your column" }.'
        )
    size = plan.fold_count * len(plan.segments) * len(plan.metrics) * len(plan.models) ** 2
    limits.enforce("comparisons (folds × segments × metrics × models²)", size, "Split the job.")


def _typical_rating(datasets: dict[str, Dataset]) -> float:
    """The median of the first ratings. Sums of squares around it do not cancel."""
    input, column = (
        (provider_of("truth", datasets), "rating") if provides(datasets, "truth") else ("predictions", "actual")
    )
    for fragment in datasets[input].fragments:
        ratings = scanning.collect(fragment, scanning.scan(fragment, [column]).drop_nulls().head(1000))
        if len(ratings):
            return float(Checker(fragment.source).numbers(ratings, column).sort()[len(ratings) // 2])
    return 0
