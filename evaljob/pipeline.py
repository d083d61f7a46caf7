"""A run from top to bottom: list, profile, plan, score, rank, analyse, publish."""

import datetime
import time
from dataclasses import replace
from typing import Any

import msgspec
import polars as pl

from evaljob import report
from evaljob.analysis.analyse import analyse
from evaljob.analysis.pairing import describe_design, pairing_of
from evaljob.analysis.refusals import refuse_unsound
from evaljob.config import Job
from evaljob.config.resolve import resolve
from evaljob.errors import InputError, counted
from evaljob.execution import backends, graph, profiling
from evaljob.execution.backends import Backend
from evaljob.execution.core import find_core
from evaljob.execution.id_checks import check_ids
from evaljob.execution.launch.resources import memory_per_task
from evaljob.execution.placements import place_all
from evaljob.inputs.columns.list_ids import with_list_ids
from evaljob.inputs.columns.targets import without_items_as_ratings
from evaljob.inputs.footers import WrongFooter
from evaljob.inputs.listing import Given, list_inputs, refuse_changed
from evaljob.inputs.readings import reading_of
from evaljob.notices import Notice
from evaljob.plan.planning import plan_evaluation, without_unread_truth
from evaljob.plan.shards import rows_in
from evaljob.progress import log
from evaljob.results import runs
from evaljob.results.levels import levels_of
from evaljob.results.manifest import InputFile, Manifest, MetricDescription, Shards, Tasks, run_key, versions
from evaljob.results.publish import link_latest, publish
from evaljob.results.tables import SCHEMAS, Results
from evaljob.results.workspace import Workspace, new_workspace, occupied
from evaljob.splitting.counts import refuse_empty


def execute(job: Job, date: datetime.date, client: Any = None, given: Given | None = None) -> Results:
    try:
        return _Attempt(job, date, given).execute(client)
    except WrongFooter as error:  # again in a new workspace, as a cluster may still be writing to the first
        return _Attempt(job, date, given, error.notice).execute(client)


class _Attempt:
    def __init__(self, job: Job, date: datetime.date, given: Given | None, wrong_footer: Notice | None = None) -> None:
        self.job, self.date, self.given, self.wrong_footer = job, date, given, wrong_footer
        self.started, self.resolved = time.perf_counter(), resolve(job)
        self.listings = list_inputs(job, self.resolved, date, given or {})
        self.files = {
            input: [InputFile(file.entry.path, file.entry.size, file.entry.modified_ns) for file in listing.files]
            for input, listing in self.listings.items()
        }
        self.levels = levels_of(job, self.resolved.metrics, date)
        read = [self.files, *self.levels.values()]
        self.key = run_key(job, date, read, self.resolved.metrics, self.resolved.plugin_sources)
        self.workspace = new_workspace(job.output, job.cluster.scratch, date)

    def execute(self, client: Any) -> Results:
        job, workspace = self.job, self.workspace
        if (run := self._unchanged_run()) is None:
            visible = [*workspace.folders, *(files[0].path for files in self.files.values() if files)]
            cluster = backends.connect(job.cluster, client=client, visible=visible, logs=f"{job.output}/logs")
            with occupied(workspace):
                try:
                    with cluster as backend:
                        tables, manifest = self._compute(backend)
                except InputError:
                    refuse_changed(self.listings)  # the likelier cause
                    raise
                refuse_changed(self.listings)
                manifest.timings["total"] = round(time.perf_counter() - self.started, 3)
                if self.given is not None:  # from evaluate(), which stores nothing
                    return runs.results_of(tables, manifest, runs.scan_per_user(workspace.staging, manifest).collect())
                if (run := self._unchanged_run()) is None:  # a twin may have finished first
                    publish(workspace, tables, manifest, _report(tables, manifest, workspace) if job.report else None)
                    run = workspace.published
                    log.info("Published %s", run)
        link_latest(job.output)
        workspace.clear_abandoned()
        return runs.open_run(run)

    def _unchanged_run(self) -> str | None:
        if run := runs.reusable(self.job.output, self.date, self.key):
            log.info("Nothing has changed since %s", run)
        return run

    def _compute(self, backend: Backend) -> tuple[dict[str, pl.DataFrame], Manifest]:
        job, workspace, memory = self.job, self.workspace, memory_per_task(self.job.cluster)
        clock = [time.perf_counter()]
        # Profile the inputs, and plan.
        datasets = without_unread_truth(
            profiling.open_inputs(self.listings, backend, workspace.scratch, rows_in(memory), self.wrong_footer)
        )
        datasets = with_list_ids(job, without_items_as_ratings(job, datasets))
        plan = plan_evaluation(job, self.date, self.resolved.metrics, profiling.profile_inputs(datasets, backend))
        plan = replace(plan, notices=(*self.resolved.notices, *plan.notices))
        shard_plan = graph.plan_shards(plan, datasets, backend, memory)
        checkpoints, finished = graph.resume(plan, shard_plan, self.key, workspace, backend)
        workspace.clear_abandoned()
        resumed = f", {len(finished)} of them already finished" if finished else ""
        log.info("Scoring %s in %s%s", counted(len(plan.models), "model"), counted(len(checkpoints), "shard"), resumed)
        clock.append(time.perf_counter())

        # Score each shard, and merge what they measured.
        items = datasets["items"].fragments if "items" in datasets else []
        with profiling.doubting_footers(datasets, backend):
            core = find_core(plan, shard_plan, workspace.scratch, backend)
            tasks, wanted = graph.build(plan, shard_plan, items, checkpoints, finished, workspace.scratch, core)
            measured, *catalogues = tasks.compute(backend, "Scoring", wanted)
        if plan.split:
            refuse_empty(plan.split, measured.splits)
        check_ids(plan, datasets, measured.audit, backend)
        refuse_unsound(plan, measured)
        clock.append(time.perf_counter())

        # Rank across the shards, and test.
        pairing = pairing_of(plan, measured)
        design = describe_design(plan, pairing)
        ranks = graph.rank_all(plan, measured.splitters, checkpoints, backend, memory)
        measured.placed, summaries = place_all(
            plan, measured.score_splitters, checkpoints, backend, memory, workspace.scratch
        )
        measured.summaries |= summaries
        tables = analyse(plan, measured, pairing, ranks, catalogues, self.levels)
        clock.append(time.perf_counter())
        manifest = Manifest(
            run_id=workspace.run_id,
            date=self.date,
            key=self.key,
            job=msgspec.to_builtins(job),
            readings=[reading_of(self.listings[input], one) for input, one in datasets.items()],
            models=list(plan.models),
            tables=[name for name in SCHEMAS if name in tables],
            design=design,
            metrics={metric.name: MetricDescription.of(metric) for metric in plan.metrics},
            versions=versions(),
            timings={name: round(clock[at + 1] - clock[at], 3) for at, name in enumerate(("survey", "score", "test"))},
            tasks=Tasks(computed=len(checkpoints) - len(finished), reused=len(finished)),
            shards=Shards(count=shard_plan.partition.shards, shuffle_files=len(shard_plan.shuffled)),
            inputs=self.files,
        )
        stamps = {"run_id": pl.lit(workspace.run_id), "date": pl.lit(self.date)}
        return {name: table.with_columns(**stamps) for name, table in tables.items()}, manifest


def _report(tables: dict[str, pl.DataFrame], manifest: Manifest, workspace: Workspace) -> str:
    history = runs.history(workspace.output, skip_damaged=True)
    per_user = runs.scan_per_user(workspace.staging, manifest)
    return report.render(runs.results_of(tables, manifest, per_user, workspace.staging), history, "html")
