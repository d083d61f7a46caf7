"""Inputs and keys that have no effect on a job. None is passed over in silence."""

from collections.abc import Iterator

from evaljob.config.model import Job, Truth
from evaljob.inputs.declared import DECLARED, provider_of
from evaljob.metrics import Metric
from evaljob.metrics.schemas import LABELLED
from evaljob.notices import Notice


def idle_settings(job: Job, metrics: tuple[Metric, ...], read: tuple[str, ...]) -> Iterator[Notice]:
    for input in (input for input in job.inputs if input not in read):
        yield Notice(input, "input_not_read", "No metric or segment needs this input, so it is not read.")

    lists = [metric for metric in metrics if metric.table != "ratings"]
    truth = job.inputs.get(input := provider_of("truth", job.inputs))
    if (
        isinstance(truth, Truth)
        and truth.threshold is not None
        and all(one.threshold is not None or (one.is_of_rows and not one.columns & LABELLED) for one in lists)
    ):
        yield without_effect(input, "threshold", "every metric has its own, or scores all ratings")
    if job.ties != Job().ties and all(metric.is_of_rows for metric in lists):
        yield without_effect("job", "ties", "no metric ranks a list")
    if job.explain and not (lists or job.segments):
        yield without_effect("job", "explain", "the job has neither lists nor segments")
    for input, key, is_used, reason in _conditional_keys(job):
        settings = getattr(job, input)
        if settings and not is_used and getattr(settings, key) != getattr(type(settings)(), key):
            yield without_effect(input, key, reason)


def _conditional_keys(job: Job) -> Iterator[tuple[str, str, bool, str]]:
    """Each with its table, whether this job uses it, and why not."""
    is_random, kind = "randomization" in (job.statistics.pairwise or ()), job.cluster.kind
    for key in ("permutations", "seed"):
        yield "statistics", key, is_random, "`pairwise` does not list randomization"
    has_arms = any(DECLARED[input].has_arms for input in job.inputs)
    yield "statistics", "shares", has_arms, "only a [log] or [scores] has arms"
    for key in ("rating", "repeats"):
        yield "train", key, False, "every pair in [train] counts as seen, once. Choose its rows with `where`"
    for key in ("address", "tls_ca_file", "tls_cert", "tls_key"):
        yield "cluster", key, kind == "scheduler", '`kind` is not "scheduler"'
    for key in ("host", "interface"):
        yield "cluster", key, kind == "slurm", '`kind` is not "slurm"'


def without_effect(input: str, key: str, reason: str) -> Notice:
    return Notice(input, "key_without_effect", f"`{key}` has no effect: {reason}.")
