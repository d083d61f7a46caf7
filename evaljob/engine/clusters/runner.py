"""What every kind of cluster offers, and how large it is."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from dask.system import CPU_COUNT
from dask.task_spec import Task, TaskRef

from evaljob.errors import RunError
from evaljob.job import Cluster
from evaljob.launch import resources

Key = tuple[str, int]
Tasks = dict[Key, Any]
Inputs = dict[Key, Any]


class Runner(Protocol):
    @property
    def workers(self) -> int:
        """How many tasks run at once."""

    def compute(self, graph: Tasks, keys: list[Key], on_done: Callable[[Key], None]) -> list[Any]:
        """The values of `keys`. `on_done` hears once of each task that finishes."""


def worker_count(cluster: Cluster) -> int:
    is_local = cluster.kind in ("threads", "processes")
    return cluster.workers or (max(1, CPU_COUNT // cluster.cores) if is_local else resources.WORKERS)


def workers_of(cluster: Cluster) -> int:
    """How many tasks the cluster is expected to run at once: each worker runs one for each of its cores."""
    return worker_count(cluster) * cluster.cores


def routed(graph: Tasks, run: Callable[[Task, Inputs], Any]) -> Tasks:
    """The same graph, with each task and its inputs handed to `run`."""
    return {
        key: Task(key, partial(_route, run, task, list(task.dependencies)), *map(TaskRef, task.dependencies))
        for key, task in graph.items()
    }


def _route(run: Callable[[Task, Inputs], Any], task: Task, names: list[Key], *values: Any) -> Any:
    return run(task, dict(zip(names, values, strict=True)))


def deadly(key: object) -> RunError:
    return RunError(
        f"Every worker that took the task {key} died, most likely for lack of memory. "
        "Set cluster.memory well below what one worker really has."
    )
