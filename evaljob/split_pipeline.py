"""`evaljob split` from top to bottom: the steps of a run up to its shards, which write their sides and score none."""

import datetime

from evaljob import storage
from evaljob.config import Job
from evaljob.config.resolve import Resolved, refuse_unwritable
from evaljob.config.splits import check_split
from evaljob.errors import InputError
from evaljob.execution import backends, graph, profiling
from evaljob.execution.backends import Backend
from evaljob.execution.launch.resources import memory_per_task
from evaljob.execution.split_files import write_sides
from evaljob.inputs.columns.list_ids import with_own_list_ids
from evaljob.inputs.footers import WrongFooter
from evaljob.inputs.listing import Given, Listing, list_inputs, refuse_changed
from evaljob.notices import Notice
from evaljob.plan.planning import plan_evaluation
from evaljob.plan.shards import rows_in
from evaljob.results.workspace import Workspace, new_workspace, occupied
from evaljob.splitting.counts import refuse_empty, split_notices
from evaljob.splitting.folders import publish_sides, refuse_foreign


def write_split(job: Job, date: datetime.date, folder: str, given: Given | None = None) -> list[Notice]:
    """Write `folder`/train and `folder`/truth. Returns what the audit of a run would say of them."""
    check_split(job)
    if job.events is None:
        raise InputError("There is nothing to split. Give the job the tables [events] and [split].")
    for what, path in (("the split", folder), ("scratch files", job.cluster.scratch)):
        if path and not storage.is_remote(path):
            refuse_unwritable(path, what)
    job = Job(output=job.output, events=job.events, split=job.split, cluster=job.cluster)
    listings = list_inputs(job, Resolved((), ("events",), (), (), ()), date, given or {})
    try:
        return _attempt(listings, folder)
    except WrongFooter as error:
        return _attempt(listings, folder, error.notice)


def _attempt(listings: dict[str, Listing], folder: str, wrong_footer: Notice | None = None) -> list[Notice]:
    job_input, files = listings["events"].job_input, [file.entry.path for file in listings["events"].files]
    job = job_input.job
    refuse_foreign(folder, [*job_input.spec.paths, *files])
    workspace = new_workspace(folder, job.cluster.scratch, job_input.date)
    cluster = backends.connect(job.cluster, visible=[*workspace.folders, *files[:1]], logs=f"{job.output}/logs")
    with occupied(workspace):
        with cluster as backend:
            notices = _compute(listings, workspace, backend, wrong_footer)
        refuse_changed(listings)
        refuse_foreign(folder, [])  # again, as hours may have passed
        publish_sides(workspace.staging, folder)
    workspace.clear_abandoned()
    return notices


def _compute(
    listings: dict[str, Listing], workspace: Workspace, backend: Backend, wrong_footer: Notice | None
) -> list[Notice]:
    job_input = listings["events"].job_input
    job, spec, memory = job_input.job, job_input.spec, memory_per_task(job_input.job.cluster)
    events = profiling.open_inputs(listings, backend, workspace.scratch, rows_in(memory), wrong_footer)["events"]
    datasets = profiling.profile_inputs({"events": (events := with_own_list_ids(spec, events))}, backend)
    plan = plan_evaluation(job, job_input.date, (), datasets)
    shard_plan = graph.plan_shards(plan, datasets, backend, memory)
    # Lists are tied to truth by a column of the same name, so it keeps its own.
    list_id = "list_id" if "list_id" in spec.columns else events.sources[0].columns.get("list_id", "list_id")
    with profiling.doubting_footers(datasets, backend):
        counts = write_sides(plan, shard_plan, list_id, workspace, backend)
    assert plan.split is not None
    refuse_empty(plan.split, counts)
    return [*plan.notices, *split_notices(plan.split, counts)]
