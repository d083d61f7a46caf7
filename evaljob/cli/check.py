"""The plan of a job, from its files' footers and headers alone."""

import datetime

from evaljob import limits
from evaljob.config import Cluster, Job
from evaljob.config.resolve import resolve
from evaljob.errors import counted, examples, printable, unknown
from evaljob.execution import backends, profiling
from evaljob.execution.launch.resources import memory_per_task
from evaljob.inputs.declared import DECLARED
from evaljob.inputs.listing import Dataset, Listing, list_inputs
from evaljob.inputs.readings import reading_of
from evaljob.plan.planning import check_baseline, folds_of_split, inputs_with_folds, without_unread_truth
from evaljob.plan.score_metrics import score_metrics, score_names
from evaljob.plan.shards import rows_in
from evaljob.progress import log
from evaljob.stats import designs


def describe_plan(job: Job, date: datetime.date) -> str:
    resolved, memory = resolve(job), memory_per_task(job.cluster)
    listings = list_inputs(job, resolved, date, {})
    with backends.connect(Cluster(), visible=[], logs="") as backend:
        datasets = without_unread_truth(profiling.open_inputs(listings, backend, None, rows_in(memory)))
    metrics = score_metrics(job, datasets["scores"]) if job.scores else resolved.metrics
    if (models := _known_models(job, datasets)) is not None:
        limits.enforce("models", len(models), "Split the job.")
        check_baseline(job, models)
        for model in sorted({name for gate in job.gates for name in (gate.model, *gate.rivals)} - models):
            log.warning("A gate will fail. %s", unknown("model", model, models))
    lines = [f"Date      {date}", f"Output    {job.output}"]
    for input in job.inputs:
        lines += (
            _describe_input(input, listings[input], datasets[input])
            if input in datasets
            else [f"[{input}]  not needed, and not read"]
        )
    notices = (*resolved.notices, *(notice for one in datasets.values() for notice in one.notices))
    for notice in dict.fromkeys(notice for notice in notices if notice.rule != "input_not_read"):
        lines.append(f"{notice.level.title():<10}[{notice.input}] {printable(notice.message)}")
    lines.append(f"Metrics   {', '.join(metric.name for metric in metrics)}")
    kind: designs.Kind = "folds" if folds_of_split(job, date, datasets) or inputs_with_folds(datasets) else "paired"
    design = designs.choose(kind, job.statistics.pairwise, job.statistics.omnibus)
    pairs = f"against {job.statistics.baseline!r}" if job.statistics.baseline else "on all pairs"
    has_arms = any(DECLARED[input].has_arms for input in datasets)
    caveat = "; those for separate groups, if the models share few users" if has_arms else ""
    tests = f"{', '.join(design.omnibus)}; {', '.join(design.pairwise)}"
    lines.append(f"Tests     {tests} {pairs} ({job.statistics.correction}){caveat}")
    if job.segments:
        lines.append(f"Segments  {', '.join(job.segments)}")
    if job.slices:
        lines.append(f"Slices    {', '.join(job.slices)}")
    if job.gates:
        lines.append(f"Gates     {len(job.gates)}")
    workers = backends.workers_of(job.cluster)
    lines.append(
        f"Cluster   {job.cluster.kind}, {counted(workers, 'task')} at once, {memory / 2**20:,.0f} MiB for each"
    )

    return "\n".join([*lines, "The job and the schemas are in order. The rows are checked when it runs."])


def _known_models(job: Job, datasets: dict[str, Dataset]) -> set[str] | None:
    """None if only the rows can tell."""
    if job.scores and job.scores.wide:
        return set(score_names(datasets["scores"]))
    models: set[str | None] = set()
    for one in (one for input, one in datasets.items() if DECLARED[input].serves):
        models |= {part.labels.get("model") for part in one.fragments} | one.empty_models
        read = {fragment.source for fragment in one.fragments}
        models |= {source.labels.get("model") for source in one.sources if source not in read}
    return None if None in models else set(filter(None, models))


def _describe_input(input: str, listing: Listing, dataset: Dataset) -> list[str]:
    rows = f", {counted(dataset.rows, 'row')}" if dataset.fragments else ""
    lines = [f"[{input}]  {counted(len(listing.files), 'file')}{rows}"]
    lines += [f"          {label:<10}{printable(text)}" for label, text in reading_of(listing, dataset).lines()]
    for label in ("model", "fold", "date"):
        known = {one.labels.get(label) for one in dataset.fragments or dataset.sources} - {None}
        if names := sorted(map(str, known | (dataset.empty_models if label == "model" else set()))):
            lines.append(f"          {counted(len(names), label)}: {examples(names, 12)}")
    return lines
