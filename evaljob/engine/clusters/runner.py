"""What every kind of cluster offers, and how large it is."""

from collections.abc import Callable
from typing import Any, Protocol

from dask.system import CPU_COUNT

from evaljob.job import Cluster

Key = tuple[str, int]
Graph = dict[Key, Any]
REMOTE_WORKERS = 2


class Runner(Protocol):
    @property
    def workers(self) -> int:
        """How many tasks run at once."""

    def compute(self, graph: Graph, keys: list[Key], on_done: Callable[[Key], None]) -> list[Any]:
        """The values of `keys`. `on_done` hears once of each task that finishes."""


def worker_count(cluster: Cluster) -> int:
    is_local = cluster.kind in ("threads", "processes")
    return cluster.workers or (max(1, CPU_COUNT // cluster.cores) if is_local else REMOTE_WORKERS)


def workers_of(cluster: Cluster) -> int:
    """How many tasks the cluster is expected to run at once: each worker runs one for each of its cores."""
    return worker_count(cluster) * cluster.cores
