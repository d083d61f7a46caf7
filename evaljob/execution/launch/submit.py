"""The whole job, driver included, as one Slurm job."""

import contextlib
import datetime
import os
import re
import sys
import time
from pathlib import Path

from evaljob.config import Job
from evaljob.errors import RunError
from evaljob.execution.launch import resources, sbatch

ENDED = re.compile("BOOT_FAIL|CANCELLED|COMPLETED|DEADLINE|FAILED|NODE_FAIL|OUT_OF_MEMORY|PREEMPTED|TIMEOUT")


def command(verb: str, job_file: str, overrides: list[str]) -> list[str]:
    settings = [word for override in overrides for word in ("--set", override)]
    return [sys.executable, "-m", "evaljob", verb, os.path.abspath(job_file), *settings]


def submit(job_file: str, job: Job, date: datetime.date, overrides: list[str], *, wait: bool, dry_run: bool) -> int:
    """Print the job's id, or with `dry_run` its script. With `wait`, return the run's exit status."""
    cluster, logs = job.cluster, sbatch.log_folder(f"{job.output}/logs")
    cores, memory = 1, resources.size("cluster.driver_memory", cluster.driver_memory)
    if cluster.kind in ("threads", "processes"):
        # The workers live in this job, so they must count its cores and not the node's.
        workers = cluster.workers or resources.WORKERS
        overrides = [*overrides, f"cluster.workers={workers}"]
        cores, memory = workers * cluster.cores, memory + workers * resources.request(cluster)
    words = [*command("run", job_file, overrides), "--date", date.isoformat()]
    name = sbatch.job_name(cluster)
    script = sbatch.script(cluster, words, name=name, logs=logs, cores=cores, memory=memory)
    if dry_run:
        print(script, end="")
        return 0
    os.makedirs(logs, exist_ok=True)
    queued = sbatch.queue(script)
    log = Path(
        sbatch.own_options(cluster).get("output", "").replace("%j", queued.id) or f"{logs}/{name}-{queued.id}.log"
    )
    try:
        print(queued.id, flush=True)
        print(f"Slurm job {queued.id}{queued.cluster and f' on {queued.cluster}'} logs to {log}", file=sys.stderr)
        return _wait(queued, log) if wait else 0
    except (KeyboardInterrupt, SystemExit):
        sbatch.call("scancel", queued.id, on=queued.cluster)
        raise


def _wait(queued: sbatch.Queued, log: Path) -> int:
    # `sbatch --wait` would not do: a job that is cancelled has no exit code, which reads as success.
    pause = 0.5
    while (outcome := _outcome(queued)) is None:
        time.sleep(pause)
        pause = min(pause * 1.1, 20)
    with contextlib.suppress(OSError):
        sys.stderr.write(log.read_text(errors="replace"))
    state, status = outcome
    if state == "COMPLETED":
        return 0
    print(f"Slurm job {queued.id} ended as {state}.", file=sys.stderr)
    return status if state == "FAILED" and status in (2, 3) else 1


def _outcome(queued: sbatch.Queued) -> tuple[str, int] | None:
    """The state and exit code of a job that has ended."""
    try:
        record = sbatch.call("scontrol", "--all", "--oneliner", "show", "job", queued.id, on=queued.cluster)
    except RunError as error:
        if "Invalid job id" in str(error):
            raise RunError(f"Slurm no longer knows job {queued.id}. Look it up with `sacct -j {queued.id}`.") from None
        print(f"{error} Trying again.", file=sys.stderr)
        return None
    found = re.search(r" JobState=(\w+) .*? ExitCode=(\d+):", record)
    if found is None:
        raise RunError(f"Cannot read the state of job {queued.id} from: {record}")
    return (found[1], int(found[2])) if ENDED.fullmatch(found[1]) else None
