"""Tasks on threads of this process: nothing to start, and no port."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import dask.threaded

from evaljob.engine.clusters.runner import Key, Tasks


@dataclass(frozen=True)
class Threads:
    workers: int

    def compute(self, graph: Tasks, keys: list[Key], on_done: Callable[[Key], None]) -> list[Any]:
        callbacks = [(None, None, None, lambda key, *_: on_done(key), None)]
        # A pool of our own: leaving it waits for the running tasks, so none writes after a failure.
        with ThreadPoolExecutor(self.workers, "evaljob") as pool:
            return list(dask.threaded.get(graph, keys, pool=pool, callbacks=callbacks, cache={}))
