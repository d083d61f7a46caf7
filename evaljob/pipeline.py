"""A run from top to bottom: list, survey, plan, score, rank, analyse, publish."""

import datetime
import time
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import polars as pl

from evaljob import report
from evaljob.analysis.analyse import analyse
from evaljob.analysis.pairing import describe_design, pairing_of
from evaljob.analysis.refusals import refuse_unsound
from evaljob.config import Job
from evaljob.config.resolve import Resolved, resolve
from evaljob.errors import InputError, counted
from evaljob.execution import backends, graph, profiling
from evaljob.execution.backends import Backend
from evaljob.execution.id_checks import check_ids
from evaljob.execution.launch.resources import memory_per_task
from evaljob.inputs.columns.list_ids import with_list_ids
from evaljob.inputs.footers import WrongFooter
from evaljob.inputs.listing import Given, Listing, list_inputs, refuse_changed
from evaljob.inputs.readings import reading_of
from evaljob.notices import Notice
from evaljob.plan.planning import plan_evaluation, without_unread_truth
from evaljob.plan.shards import rows_in
from evaljob.progress import log
from evaljob.results import runs
from evaljob.results.levels import Levels, levels_of
from evaljob.results.manifest import InputFile, Manifest, MetricDescription, Shards, Tasks, run_key, versions
from evaljob.results.publish import link_latest, publish
from evaljob.results.tables import SCHEMAS, Results
from evaljob.results.workspace import Workspace, new_workspace, occupied


@dataclass(frozen=True)
class _Attempt:
    job: Job
    date: datetime.date
    resolved: Resolved
    listings: dict[str, Listing]
    levels: Levels
    key: str
    workspace: Workspace
    wrong_footer: Notice | None


def execute(job: Job, date: datetime.date, client: Any = None, given: Given | None = None) -> Results:
    try:
        return _execute(job, date, client, given, None)
    except WrongFooter as error:  # again in a new workspace, as a cluster may still be writing to the first
        return _execute(job, date, client, given, error.notice)


def _execute(job: Job, date: datetime.date, client: Any, given: Given | None, wrong_footer: Notice | None) -> Results:
    started, resolved = time.perf_counter(), resolve(job)
    listings = list_inputs(job, resolved, date, given or {})
    inputs = {input: _input_files(listing) for input, listing in listings.items()}
    levels = levels_of(job, resolved.metrics, date)
    key = run_key(job, date, [inputs, *levels.values()], resolved.metrics, resolved.plugin_sources)
    workspace = new_workspace(job.output, job.cluster.scratch, date)
    run = _unchanged_run(job, date, key)
    if run is None:
        visible = [
            *workspace.folders,
            *(one.files[0].entry.path for one in listings.values() if one.files),
        ]
        cluster = backends.connect(job.cluster, client=client, visible=visible, logs=f"{job.output}/logs")
        with occupied(workspace):
            try:
                with cluster as backend:
                    tables, manifest = _compute(
                        _Attempt(job, date, resolved, listings, levels, key, workspace, wrong_footer), backend
                    )
            except InputError:
                refuse_changed(listings)  # the likelier cause
                raise
            refuse_changed(listings)
            manifest.timings["total"] = round(time.perf_counter() - started, 3)
            if given is not None:  # from evaluate(), which stores nothing
                return runs.results_of(tables, manifest, runs.scan_per_user(workspace.staging, manifest).collect())
            if (run := _unchanged_run(job, date, key)) is None:  # a twin may have finished first
                publish(workspace, tables, manifest, _report(tables, manifest, job) if job.report else None)
                run = workspace.published
                log.info("Published %s", run)
    link_latest(job.output)
    workspace.clear_abandoned()
    return runs.open_run(run)


def _input_files(listing: Listing) -> list[InputFile]:
    return [InputFile(file.entry.path, file.entry.size, file.entry.modified_ns) for file in listing.files]


def _unchanged_run(job: Job, date: datetime.date, key: str) -> str | None:
    if run := runs.reusable(job.output, date, key):
        log.info("Nothing has changed since %s", run)
    return run


def _compute(attempt: _Attempt, backend: Backend) -> tuple[dict[str, pl.DataFrame], Manifest]:
    job, workspace, memory = attempt.job, attempt.workspace, memory_per_task(attempt.job.cluster)
    clock = [time.perf_counter()]
    datasets = without_unread_truth(
        profiling.open_inputs(attempt.listings, backend, workspace.scratch, rows_in(memory), attempt.wrong_footer)
    )
    datasets = with_list_ids(job, datasets)
    plan = plan_evaluation(job, attempt.date, attempt.resolved.metrics, profiling.profile_inputs(datasets, backend))
    plan = replace(plan, notices=(*attempt.resolved.notices, *plan.notices))
    shard_plan = graph.plan_shards(plan, datasets, backend, memory)
    checkpoints, finished = graph.resume(plan, shard_plan, attempt.key, workspace, backend)
    workspace.clear_abandoned()
    resumed = f", {len(finished)} of them already finished" if finished else ""
    log.info("Scoring %s in %s%s", counted(len(plan.models), "model"), counted(len(checkpoints), "shard"), resumed)
    clock.append(time.perf_counter())

    items = datasets["items"].fragments if "items" in datasets else []
    tasks, wanted = graph.build(plan, shard_plan, items, checkpoints, finished, workspace.scratch)
    with profiling.doubting_footers(datasets, backend):
        measured, *catalogues = tasks.compute(backend, "Scoring", wanted)
    check_ids(plan, datasets, measured.audit, backend)
    refuse_unsound(plan, measured)
    clock.append(time.perf_counter())

    pairing = pairing_of(plan, measured)
    design = describe_design(plan, pairing)
    ranks = graph.rank_all(plan, measured.splitters, checkpoints, backend, memory)
    tables = analyse(plan, measured, pairing, ranks, catalogues, attempt.levels)
    clock.append(time.perf_counter())
    manifest = Manifest(
        run_id=workspace.run_id,
        date=attempt.date,
        key=attempt.key,
        job=msgspec.to_builtins(job),
        readings=[reading_of(attempt.listings[input], one) for input, one in datasets.items()],
        models=list(plan.models),
        design=design,
        metrics={metric.name: MetricDescription.of(metric) for metric in plan.metrics},
        versions=versions(),
        timings={name: round(clock[at + 1] - clock[at], 3) for at, name in enumerate(("survey", "score", "test"))},
        tasks=Tasks(computed=len(checkpoints) - len(finished), reused=len(finished)),
        shards=Shards(count=shard_plan.partition.shards, shuffle_files=len(shard_plan.shuffled)),
        inputs={input: _input_files(listing) for input, listing in attempt.listings.items()},
    )
    stamps = {"run_id": pl.lit(workspace.run_id), "date": pl.lit(attempt.date)}
    return {name: tables[name].with_columns(**stamps) for name in SCHEMAS}, manifest


def _report(tables: dict[str, pl.DataFrame], manifest: Manifest, job: Job) -> str:
    history = runs.history(job.output, skip_damaged=True)
    return report.render(runs.results_of(tables, manifest, pl.LazyFrame()), history, "html")
