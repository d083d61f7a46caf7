"""What every kind of cluster offers, and the kind that is scheduled in this process."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import dask.threaded
from dask.task_spec import Task, TaskRef

from evaljob.errors import RunError

Key = tuple[str, int]
Tasks = dict[Key, Any]
Inputs = dict[Key, Any]


class Backend(Protocol):
    @property
    def workers(self) -> int:
        """How many tasks run at once."""

    def compute(self, graph: Tasks, keys: list[Key], on_done: Callable[[Key], None]) -> list[Any]:
        """The values of `keys`. `on_done` hears once of each task that finishes."""


@dataclass(frozen=True)
class Local:
    """Dask's threads. Each does its task itself, unless `call` hands that to a process."""

    workers: int
    call: Callable[[Task, Inputs], Any] | None = None

    def compute(self, graph: Tasks, keys: list[Key], on_done: Callable[[Key], None]) -> list[Any]:
        graph = routed(graph, self.call) if self.call else graph
        callbacks = [(None, None, None, lambda key, *_: on_done(key), None)]
        # A pool of our own: leaving it waits for the running tasks, so none writes after a failure.
        with ThreadPoolExecutor(self.workers, "evaljob") as pool:
            return list(dask.threaded.get(graph, keys, pool=pool, callbacks=callbacks, cache={}))


def routed(graph: Tasks, call: Callable[[Task, Inputs], Any]) -> Tasks:
    """The same graph, with each task and its inputs handed to `call`."""
    return {
        key: Task(key, partial(_route, call, task, list(task.dependencies)), *map(TaskRef, task.dependencies))
        for key, task in graph.items()
    }


def _route(call: Callable[[Task, Inputs], Any], task: Task, names: list[Key], *values: Any) -> Any:
    return call(task, dict(zip(names, values, strict=True)))


def deadly(key: object) -> RunError:
    return RunError(
        f"Every worker that took the task {key} died, most likely for lack of memory. "
        "Set cluster.memory well below what one worker really has."
    )
