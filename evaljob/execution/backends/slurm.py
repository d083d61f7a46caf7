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
from typing import cast

import dask
from distributed import Client, Scheduler, Security, SpecCluster

from evaljob.config import Cluster
from evaljob.errors import RunError, counted
from evaljob.execution.backends.remote import Remote
from evaljob.execution.launch import resources, sbatch
from evaljob.progress import log

LOOPBACK = "127.0.0.1:0"  # Dask always serves HTTP, and TLS does not cover it
SECONDS_BETWEEN_LOOKS = 3


class _Jobs:
    """The workers' jobs, known by a name that they alone share."""

    def __init__(self, cluster: Cluster, logs: str) -> None:
        self.name = f"{sbatch.job_name(cluster)}-worker-{uuid.uuid4().hex[:8]}"
        self._cluster, self._logs = cluster, logs
        self._next_look = 0.0
        self._homes: set[str] = set()  # those of Slurm's clusters that took a job

    def queue(self, command: list[str]) -> None:
        cores, memory = self._cluster.cores, resources.request(self._cluster)
        script = sbatch.script(self._cluster, command, name=self.name, logs=self._logs, cores=cores, memory=memory)
        self._homes.add(sbatch.queue(script).cluster)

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
        return "\n".join(sbatch.call(*command, f"--name={self.name}", on=home) for home in self._homes or {""})


@contextlib.contextmanager
def start(cluster: Cluster, visible: Sequence[str], logs: str) -> Iterator[Remote]:
    logs, count = sbatch.log_folder(logs), resources.worker_count(cluster)
    os.makedirs(logs, exist_ok=True)
    with contextlib.ExitStack() as stack:
        keys = stack.enter_context(tempfile.TemporaryDirectory(prefix=".tls-", dir=logs))
        security, jobs = _new_keys(keys), _Jobs(cluster, logs)
        stack.callback(jobs.cancel)  # by name, so also a job whose id had not yet come back
        scheduler = stack.enter_context(contextlib.closing(_scheduler(cluster, security)))
        client = stack.enter_context(contextlib.closing(Client(scheduler, security=security, set_as_default=False)))
        for _ in range(count):
            jobs.queue(_worker_command(cluster, scheduler.scheduler_address, keys))
        log.info("Waiting for the first of %s from Slurm; logs in %s", counted(count, "worker"), logs)
        backend = Remote(client, visible, timeout=cluster.timeout, advice=jobs.advice, may_come=jobs.any_left)
        backend.workers = resources.workers_of(cluster)  # the others join as the queue lets them
        yield backend


def _worker_command(cluster: Cluster, scheduler: str, keys: str) -> list[str]:
    command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler]
    # Shards are sized to fit, and Dask cannot weigh them: its memory manager would only pause the worker.
    command += [f"--nthreads={cluster.cores}", "--memory-limit=0", "--death-timeout=60", "--protocol=tls"]
    command += ["--no-dashboard", f"--dashboard-address={LOOPBACK}"]
    command += [f"--tls-ca-file={keys}/cert.pem", f"--tls-cert={keys}/cert.pem", f"--tls-key={keys}/key.pem"]
    if cluster.interface:
        command += [f"--interface={cluster.interface}"]
    elif cluster.host and cluster.host.startswith(("127.", "localhost")):
        command += [f"--host={cluster.host}"]  # any other address is the driver's alone
    return command


def _new_keys(folder: str) -> Security:
    """One certificate for every role, good for this job alone. The workers read it from `folder`."""
    security = Security.temporary()
    for name, content in (("cert", security.tls_worker_cert), ("key", security.tls_worker_key)):
        with open(f"{folder}/{name}.pem", "w", opener=partial(os.open, mode=0o600)) as file:
            file.write(content)
    return cast(Security, security)


def _scheduler(cluster: Cluster, security: Security) -> SpecCluster:
    """Without workers: dask-jobqueue could queue them, but its scripts quote nothing."""
    listen = {"host": cluster.host} if cluster.host else {"interface": cluster.interface}
    options = {"protocol": "tls://", "port": 0, "security": security, "dashboard_address": LOOPBACK, **listen}
    try:
        with dask.config.set({"distributed.scheduler.http.routes": []}):
            spec = {"cls": Scheduler, "options": options}
            return SpecCluster(scheduler=spec, security=security, silence_logs=logging.CRITICAL)
    except RuntimeError as error:
        raise RunError(f"{error}. Check cluster.host and cluster.interface.") from None
