"""Small task graphs."""

import uuid

from dask.task_spec import Task, TaskRef


def fan(function, count):
    """A graph that lists function(0), function(1) and so on, and its key."""
    name = uuid.uuid4().hex
    graph = {(name, i): Task((name, i), function, i) for i in range(count)}
    last = (f"list-{name}", 0)
    return graph | {last: Task(last, lambda *values: list(values), *map(TaskRef, graph))}, [last]


def run(backend, function, count):
    return backend.compute(*fan(function, count), lambda key: None)[0]
