"""Workers as Slurm jobs, around a scheduler in this process. All traffic between them is TLS."""

import contextlib
import logging
import os
import shutil
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import dask
from dask_jobqueue.slurm import SLURMCluster, SLURMJob
from distributed import Client, Security
from distributed.core import Status

from evaljob.engine.clusters.remote import Remote
from evaljob.engine.clusters.runner import worker_count, workers_of
from evaljob.errors import InputError, RunError, counted
from evaljob.job import Cluster
from evaljob.launch import resources, sbatch

log = logging.getLogger(__name__)
LOOPBACK = "127.0.0.1:0"  # Dask always serves HTTP, and TLS does not cover it
SECONDS_BETWEEN_LOOKS = 3


class _Jobs:
    """The workers' jobs, known by a name that they alone share."""

    def __init__(self, cluster: Cluster, logs: str, keys: str) -> None:
        self.name = f"{sbatch.own_options(cluster).get('job-name', 'evaljob')}-worker-{uuid.uuid4().hex[:8]}"
        self.refusal: Exception | None = None
        self._cluster, self._logs, self._keys = cluster, logs, keys
        self._next_look = 0.0
        self._homes: dict[str, sbatch.Queued] = {}  # a job on each of Slurm's clusters that took any

    def queue(self, scheduler: str, worker: str) -> str:
        cluster, keys = self._cluster, self._keys
        command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler, f"--name={worker}"]
        # Shards are sized to fit, and Dask cannot weigh them: its memory manager would only pause the worker.
        command += [f"--nthreads={cluster.cores}", "--memory-limit=0", "--death-timeout=60", "--protocol=tls"]
        command += ["--no-dashboard", f"--dashboard-address={LOOPBACK}"]
        command += [f"--tls-ca-file={keys}/cert.pem", f"--tls-cert={keys}/cert.pem", f"--tls-key={keys}/key.pem"]
        if cluster.interface:
            command += [f"--interface={cluster.interface}"]
        elif cluster.host and cluster.host.startswith(("127.", "localhost")):
            command += [f"--host={cluster.host}"]  # any other address is the driver's alone
        memory = resources.request(cluster)
        queued = sbatch.queue(
            sbatch.script(cluster, command, name=self.name, logs=self._logs, cores=cluster.cores, memory=memory)
        )
        self._homes[queued.cluster] = queued
        return queued.id

    def any_left(self) -> bool:
        if time.monotonic() < self._next_look:
            return True
        self._next_look = time.monotonic() + SECONDS_BETWEEN_LOOKS
        return self._states() != []

    def advice(self) -> str:
        if states := self._states():
            return f"Slurm has their jobs as {', '.join(states)}. Their logs go to {self._logs}."
        files = sorted(Path(self._logs).glob(f"{self.name}-*.log"))
        if not files:
            return f"Their jobs ended and left no log in {self._logs}. Is that folder on a disk that all nodes share?"
        ending = "\n".join(files[0].read_text(errors="replace").splitlines()[-8:])
        return f"Their jobs ended. The log {files[0]} closes with:\n{ending}"

    def cancel(self) -> None:
        if not shutil.which("scancel"):
            return
        try:
            self._call("scancel")
        except RunError as error:
            log.warning("%s The workers will stop by themselves.", error)

    def _states(self) -> list[str] | None:
        try:
            listing = self._call("squeue", "--all", "--noheader", "--format=%T (%r)")  # also hidden partitions
        except RunError:
            return None  # a busy controller says nothing about the jobs
        return sorted({line for line in listing.splitlines() if line and not line.startswith("CLUSTER:")})

    def _call(self, *command: str) -> str:
        calls = [queued.call for queued in self._homes.values()] or [sbatch.call]
        return "\n".join(call(*command, f"--name={self.name}") for call in calls)


class _WorkerJob(SLURMJob):  # type: ignore[misc]
    """Submits our script, since dask-jobqueue's own quotes nothing."""

    def __init__(self, scheduler: str, name: str, *, jobs: _Jobs, **_: Any) -> None:
        super().__init__(scheduler, name, cores=1, memory="1GB", processes=1)  # required, and unused
        self._jobs = jobs

    async def start(self) -> None:
        try:
            self.job_id = self._jobs.queue(self.scheduler, self.name)
        except (InputError, RunError) as error:
            self._jobs.refusal = error  # raised here, it would leave a cluster that cannot be closed
        self.status = Status.running

    async def close(self) -> None:
        self.status = Status.closed  # one scancel ends them all


@contextlib.contextmanager
def start(cluster: Cluster, visible: Sequence[str], logs: str) -> Iterator[Remote]:
    logs = sbatch.log_folder(logs)
    os.makedirs(logs, exist_ok=True)
    with contextlib.ExitStack() as stack:
        keys = stack.enter_context(tempfile.TemporaryDirectory(prefix=".tls-", dir=logs))
        security, jobs = _new_keys(keys), _Jobs(cluster, logs, keys)
        stack.callback(jobs.cancel)  # by name, so also a job whose id had not yet come back
        pool = stack.enter_context(contextlib.closing(_pool(cluster, security, jobs)))
        client = stack.enter_context(contextlib.closing(Client(pool, security=security, set_as_default=False)))
        pool.scale(jobs=worker_count(cluster))
        pool.sync(_submitted, pool)
        if jobs.refusal:
            raise jobs.refusal
        log.info("Waiting for the first of %s from Slurm; logs in %s", counted(worker_count(cluster), "worker"), logs)
        runner = Remote(client, visible, timeout=cluster.timeout, advice=jobs.advice, may_come=jobs.any_left)
        runner.workers = workers_of(cluster)  # the others join as the queue lets them
        yield runner


def _new_keys(folder: str) -> Security:
    """One certificate for every role, good for this run alone."""
    made = Security.temporary()
    cert, key = f"{folder}/cert.pem", f"{folder}/key.pem"
    for path, content in ((cert, made.tls_worker_cert), (key, made.tls_worker_key)):
        with open(path, "w", opener=partial(os.open, mode=0o600)) as file:
            file.write(content)
    roles = ("client", "scheduler", "worker")
    files = {f"tls_{role}_cert": cert for role in roles} | {f"tls_{role}_key": key for role in roles}
    return Security(require_encryption=True, tls_ca_file=cert, **files)


def _pool(cluster: Cluster, security: Security, jobs: _Jobs) -> SLURMCluster:
    listen = {"host": cluster.host} if cluster.host else {"interface": cluster.interface}
    try:
        with dask.config.set({"distributed.scheduler.http.routes": []}):
            return SLURMCluster(
                job_cls=_WorkerJob,
                jobs=jobs,
                security=security,
                scheduler_options={"port": 0, "dashboard": False, "dashboard_address": LOOPBACK, **listen},
                silence_logs=logging.CRITICAL,
            )
    except RuntimeError as error:
        raise RunError(f"{error}. Check cluster.host and cluster.interface.") from None


async def _submitted(pool: SLURMCluster) -> None:
    await pool
