"""Building a Dask graph and running it."""

import functools
import uuid
from collections.abc import Callable, Sequence
from typing import Any

from dask.task_spec import Task, TaskRef

from evaljob.execution.backends import Backend
from evaljob.progress import progress
from evaljob.stats.summary import add

_FAN_IN = 8


def _total(*parts: Any) -> Any:
    return functools.reduce(add, parts, None)


def _itself(value: Any) -> Any:
    return value


class Graph:
    """Tasks take references to other tasks as arguments."""

    def __init__(self) -> None:
        self.tasks: dict[tuple[str, int], Task] = {}
        self._token = uuid.uuid4().hex[:8]  # a shared scheduler must not take two runs' tasks for the same

    def add(self, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        key = (f"{function.__name__.strip('_')}-{self._token}", len(self.tasks))
        self.tasks[key] = Task(key, function, *arguments)
        return TaskRef(key)

    def share(self, value: Any) -> TaskRef:
        """A value that many tasks need, held in the graph once."""
        return self.add(_itself, value)

    def total(self, parts: Sequence[TaskRef]) -> TaskRef:
        """The sum of the parts, as a tree in their order, so that no task holds many and timing changes no digit."""
        while len(parts) > _FAN_IN:
            parts = [self.add(_total, *parts[at : at + _FAN_IN]) for at in range(0, len(parts), _FAN_IN)]
        return self.add(_total, *parts)

    def compute(self, backend: Backend, title: str, wanted: Sequence[TaskRef]) -> list[Any]:
        if not wanted:
            return []
        with progress(title, len(self.tasks)) as advance:
            return backend.compute(self.tasks, [ref.key for ref in wanted], lambda _: advance())  # type: ignore[misc]
