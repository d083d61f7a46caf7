"""Inputs and keys that have no effect on a job. None is passed over in silence."""

from collections.abc import Iterator

from evaljob.errors import InputError
from evaljob.job.model import Job, Statistics
from evaljob.metrics import Metric
from evaljob.notices import Notice


def idle_settings(job: Job, metrics: tuple[Metric, ...], read: tuple[str, ...]) -> Iterator[Notice]:
    for table in (table for table in job.inputs if table not in read):
        if table in ("users", "items") and job.inputs[table].where:
            raise InputError(
                f"[{table}] has a `where`, but no metric or segment reads [{table}], so it would leave nothing out. "
                "Filter [truth] and [recommendations] instead, or remove it."
            )
        yield Notice(table, "input_not_read", "No metric or segment needs this input, so it is not read.")

    lists = [metric for metric in metrics if metric.table != "ratings"]
    table, truth = ("log", job.log) if job.log else ("truth", job.truth)
    if truth and truth.threshold is not None and all(metric.threshold is not None for metric in lists):
        yield _idle(table, "threshold", "every metric has its own, or scores all ratings")
    if job.ties != Job().ties and not lists:
        yield _idle("job", "ties", "no metric ranks a list")
    for key in ("permutations", "seed"):
        is_set = getattr(job.statistics, key) != getattr(Statistics(), key)
        if is_set and "randomization" not in (job.statistics.pairwise or ()):
            yield _idle("statistics", key, "`pairwise` does not list randomization")


def _idle(table: str, key: str, reason: str) -> Notice:
    return Notice(table, "key_without_effect", f"`{key}` has no effect: {reason}.")
