"""Checking a job against the registries, before any input is opened."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from evaljob import limits, storage
from evaljob.config.idle import idle_settings
from evaljob.config.model import Job
from evaljob.config.plugins import load_plugins
from evaljob.config.references import parse_reference
from evaljob.config.splits import check_split
from evaljob.errors import InputError, unknown
from evaljob.inputs.declared import DECLARED, provider_of, provides
from evaljob.metrics import Metric, parse, plain_name
from evaljob.metrics.schemas import OF_JUDGMENTS
from evaljob.notices import Notice
from evaljob.stats import designs


@dataclass(frozen=True)
class Resolved:
    """With [scores], the metrics are the file's columns, and so not known yet."""

    metrics: tuple[Metric, ...]
    inputs: tuple[str, ...]  # the inputs to read
    plugin_sources: tuple[str, ...]
    notices: tuple[Notice, ...]
    tagged: tuple[str, ...] = ()  # the columns of [items] that group them


def resolve(job: Job) -> Resolved:
    sources = tuple(load_plugins(job.plugins))
    for what, folder in (("the output", job.output), ("scratch files", job.cluster.scratch)):
        if folder and not storage.is_remote(folder):
            refuse_unwritable(folder, what)
    _check_inputs(job)
    check_split(job)
    _check_tests(job)
    for gate in job.gates:
        if not gate.conditions:
            raise InputError(
                f"The gate on {gate.metric} has no condition. "
                "Add not_worse_than, better_than, at_least, at_most or max_drop."
            )
        if gate.since and gate.max_drop is None:
            raise InputError(f"The gate on {gate.metric} has `since`, which only max_drop reads. Remove it.")
        if gate.model in gate.rivals:
            raise InputError(f"The gate on {gate.metric} sets {gate.model!r} against itself. Name another model.")
    if not job.metrics and job.scores is None:
        raise InputError('The job has no metrics. Add some, as in metrics = ["ndcg@10"]; `evaljob metrics` lists all.')
    limits.enforce("metrics", len(job.metrics), "Split the job.")
    metrics = () if job.scores else tuple({metric.name: metric for metric in map(parse, job.metrics)}.values())
    limits.enforce("cutoffs", len({metric.k for metric in metrics}), "Choose fewer.")
    limits.enforce("positions in a list", max((metric.k or 0 for metric in metrics), default=0), "Leave out @k.")
    inputs = {input for metric in metrics for input in _inputs_of(metric, job)} | ({"scores"} & set(job.inputs))
    train = provider_of("train", job.inputs)
    inputs |= set() if job.scores else {train}  # to audit it for leaks
    inputs |= {input for input in ("users", "items") if input in job.inputs and job.inputs[input].where}
    _check_use_of_train(job, metrics)
    for segment in job.segments:
        input = train if segment == "activity" and (train in job.inputs or not job.users) else "users"
        if input not in job.inputs:
            raise InputError(f"The segment {segment!r} needs the table [{input}]. Add it, with its `path`.")
        inputs.add(input)
    tagged = _tagged_columns(job, metrics)
    inputs |= {"items"} if tagged else set()
    if metrics:
        check_references(job, metrics)
    read = tuple(input for input in job.inputs if input in inputs)
    return Resolved(metrics, read, sources, tuple(idle_settings(job, metrics, read)), tagged)


def refuse_unwritable(folder: str, what: str) -> None:
    """The folder need not exist yet."""
    nearest = next(path for path in (Path(folder), *Path(folder).parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(f"Cannot write {what} to {folder}: {nearest} is not a folder. Choose another path.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write {what} to {folder}: no permission to write in {nearest}. Choose another path.")


def _check_inputs(job: Job) -> None:
    for input in reversed(job.inputs):
        kind = DECLARED[input]
        if both := [other for other in (*kind.stands_in_for, *kind.excludes) if other in job.inputs]:
            raise InputError(f"[{input}] stands in for [{both[0]}]: a job takes one of the two.")
    if job.scores and job.scores.wide and len(job.metrics) > 1:
        raise InputError("Wide [scores] hold one metric, with a column for each model. Give `metrics` one name.")


def _check_use_of_train(job: Job, metrics: tuple[Metric, ...]) -> None:
    for key in (key for key in ("exclude", "references") if getattr(job, key)):
        if job.scores or provider_of("train", job.inputs) not in job.inputs:
            raise InputError(f"`{key}` needs lists to score, and [train] or [events]. Add those, or remove it.")
    if job.scores and job.items and job.items.where:
        raise InputError("[scores] have no items for [items] where to remove. Remove it.")
    if [*map(parse_reference, job.references)]:
        if job.log:
            raise InputError("A [log] holds only what was shown, so `references` cannot be scored on it. Remove it.")
        if not any(metric.k for metric in metrics):
            raise InputError("References are as long as the largest cutoff, and no metric has one. Add ndcg@10, say.")


def _tagged_columns(job: Job, metrics: tuple[Metric, ...]) -> tuple[str, ...]:
    if job.slices and not any(metric.is_sliced for metric in metrics):
        raise InputError("`slices` repeat accuracy metrics of lists, and the job has none. Add ndcg@10, say.")
    if clashes := {f"item.{column}" for column in job.slices} & {*job.segments}:
        raise InputError(f"The segment {min(clashes)!r} has the name of a slice. Rename that column of [users].")
    columns = [column for column in job.slices if column != "popularity" or not provides(job.inputs, "train")]
    if columns and not job.items:
        table = "train" if columns[0] == "popularity" else "items"
        raise InputError(f"The slice {columns[0]!r} needs the table [{table}]. Add it, with its `path`.")
    return tuple(dict.fromkeys([*columns, *(metric.by for metric in metrics if metric.by)]))


def _check_tests(job: Job) -> None:
    for kind, known in (("pairwise", designs.PAIRWISE), ("omnibus", designs.OMNIBUS)):
        for test in getattr(job.statistics, kind) or ():
            if test not in known:
                raise unknown(f"{kind} test", test, known)


def _inputs_of(metric: Metric, job: Job) -> Iterable[str]:
    if "divergence" in metric.columns and not metric.by:
        raise InputError(f"{metric.name} needs a column of [items], as in miscalibration(by=category)@10.")
    if "in_baseline" in metric.columns and job.statistics.baseline is None:
        raise InputError(f"The metric {metric.name} needs a model to compare with. Set `baseline` in [statistics].")
    if "in_baseline" in metric.columns and job.log and not job.log.models:
        raise InputError(f"{metric.name} needs two models' orders of the same list. In [log], name them in `models`.")
    if job.log and metric.columns & OF_JUDGMENTS:
        raise InputError(f"{metric.name} is for truth with gaps, and a [log] judges every row. Use auc or ndcg.")
    for need in metric.needs:
        if job.log and need == "previous":
            raise InputError(f"The metric {metric.name} needs [recommendations] and [previous], not a [log].")
        if need == "catalogue" and job.log and metric.table == "relevant":
            continue  # a log's lists are ranked among their own rows
        input = provider_of(("items" if job.items else "train") if need == "catalogue" else need, job.inputs)
        if input not in job.inputs and need == "recommendations" and job.references:
            continue
        if input not in job.inputs and need == "catalogue":
            raise InputError(f"The metric {metric.name} needs a catalogue. Add the table [items] or [train].")
        if input not in job.inputs:
            raise InputError(f"The metric {metric.name} needs the table [{input}]. Add it, with its `path`.")
        yield input
        if input == "predictions" and (truth := provider_of("truth", job.inputs)) in job.inputs:
            yield truth


def find_metric(text: str, metrics: Iterable[Metric]) -> Metric:
    """The job's metric that a gate or margin names, in any spelling."""
    by_name = {metric.name: metric for metric in metrics}
    name = plain_name(text)
    if name not in by_name and all(metric.table != "scores" for metric in by_name.values()):
        name = parse(text).name
        if name not in by_name:  # it may spell a column otherwise
            name = next((known for known in by_name if plain_name(known) == plain_name(name)), name)
    if name not in by_name:
        raise InputError(
            f"A gate or setting names a metric that is not in `metrics`. {unknown('metric', text, by_name)}"
        )
    return by_name[name]


def check_references(job: Job, metrics: tuple[Metric, ...]) -> None:
    for text in job.statistics.margins:
        find_metric(text, metrics)
    for gate in job.gates:
        metric = find_metric(gate.metric, metrics)
        if metric.direction == "neither" and (gate.rivals or gate.max_drop is not None):
            if metric.table == "scores":
                raise InputError(f"A gate needs the good direction of {metric.name}. {how_to_direct(metric.name)}")
            raise InputError(f"{metric.name} has no good direction, so its gate takes only at_least or at_most.")


def how_to_direct(name: str) -> str:
    return f'In [scores], set higher_is_better = ["{name}"] or lower_is_better; `compare` has flags of those names.'
