"""Where a task graph runs: on threads, on processes, on a running Dask cluster or on Slurm."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from evaljob.config import Cluster
from evaljob.execution.backends.backend import Backend, Local
from evaljob.execution.launch.resources import workers_of

__all__ = ["Backend", "connect", "workers_of"]


def connect(
    cluster: Cluster, *, client: Any = None, visible: Sequence[str], logs: str
) -> AbstractContextManager[Backend]:
    """Start or reach the workers. Each must see the paths in `visible`; Slurm's write their logs to `logs`."""
    # Each kind is imported on demand: `distributed` alone takes a quarter of a second.
    if client is not None or cluster.kind == "scheduler":
        from evaljob.execution.backends import scheduler

        return scheduler.reach(cluster, client, visible)
    if cluster.kind == "slurm":
        from evaljob.execution.backends import slurm

        return slurm.start(cluster, visible, logs)
    if cluster.kind == "processes":
        from evaljob.execution.backends import processes

        return processes.start(workers_of(cluster))
    return nullcontext(Local(workers_of(cluster)))
