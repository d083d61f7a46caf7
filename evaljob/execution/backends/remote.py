"""A graph on a Dask cluster, watched so that a cluster in trouble ends the job instead of hanging it."""

import asyncio
import concurrent.futures
import queue
import time
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from dask.task_spec import Task
from distributed import Client, KilledWorker, get_worker
from distributed.comm.core import CommClosedError

from evaljob.errors import RunError
from evaljob.execution.backends import fitness
from evaljob.execution.backends.backend import Inputs, Key, Tasks, deadly, routed
from evaljob.results.manifest import versions

LOST = "The connection to the Dask scheduler was lost. Run the job again: it resumes."


class Remote:
    """`advice` follows the error about absent workers; `may_come` says whether any can still arrive."""

    def __init__(
        self,
        client: Client,
        visible: Sequence[str],
        *,
        timeout: float,
        advice: Callable[[], str],
        may_come: Callable[[], bool] = lambda: True,
    ) -> None:
        self._client, self._timeout, self._advice, self._may_come = client, timeout, advice, may_come
        self._needs = fitness.Needs(uuid.uuid4().hex, tuple(versions().items()), tuple(visible))
        self._last_seen = time.monotonic()
        while not (threads := self._threads("No worker started")):
            time.sleep(0.2)
        self.workers = threads
        self._inspect()

    def compute(self, graph: Tasks, keys: list[Key], on_done: Callable[[Key], None]) -> list[Any]:
        client = self._client
        if client.status != "running":
            raise RunError(LOST)
        # Workers announce their tasks: a future for each would pin its result in memory.
        topic, unheard = f"evaljob-{uuid.uuid4().hex}", dict.fromkeys(graph, True)
        heard: queue.SimpleQueue[Key] = queue.SimpleQueue()
        client.subscribe_topic(topic, lambda event: heard.put(tuple(event[1]["key"])))
        futures = client.get(routed(graph, partial(_call, self._needs, topic)), keys, sync=False)
        # Gathered on Dask's own thread, so that this one can watch for workers.
        results = asyncio.run_coroutine_threadsafe(_gather(client, futures), client.loop.asyncio_loop)  # type: ignore[union-attr]
        self._last_seen = next_look = time.monotonic()
        try:
            while not concurrent.futures.wait([results], timeout=0.1).done:
                while not heard.empty():
                    if unheard.pop(key := heard.get(), False):
                        on_done(key)
                if time.monotonic() > next_look:
                    self._threads("All workers died, and no other started")
                    next_look = time.monotonic() + 1
            values = results.result()
        except KilledWorker as error:
            raise deadly(error.task) from None
        except (concurrent.futures.CancelledError, CommClosedError):
            raise RunError(LOST) from None
        finally:
            results.cancel()
            if client.status == "running":
                for future in futures:
                    future.release()
                client.unsubscribe_topic(topic)
        for key in unheard:
            on_done(key)
        return values

    def _threads(self, failure: str) -> int:
        """How many tasks can run now. Raises once there has been no worker for too long."""
        try:
            threads: int = sum(self._client.nthreads().values())
        except (OSError, AttributeError, RuntimeError):  # a closed client has no scheduler
            raise RunError(LOST) from None
        if threads:
            self._last_seen = time.monotonic()
        elif not self._may_come():
            raise RunError(f"{failure}. {self._advice()}")
        elif time.monotonic() - self._last_seen > self._timeout:
            raise RunError(f"{failure} within {self._timeout:g} seconds (cluster.timeout). {self._advice()}")
        return threads

    def _inspect(self) -> None:
        # Dask's own report comes first, as it needs no evaljob on the other side.
        found: Any = self._client.get_versions(packages=fitness.PACKAGES)
        others = {f"The worker at {address}": report for address, report in found["workers"].items()}
        for who, report in (others | {"The scheduler": found["scheduler"]}).items():
            fitness.compare(who, report["packages"], found["client"]["packages"])
        for outcome in self._client.run(fitness.check, self._needs, on_error="return").values():
            if isinstance(outcome, RunError):
                raise outcome


async def _gather(client: Client, futures: list[Any]) -> list[Any]:
    return list(await client.gather(futures, asynchronous=True))


def _call(needs: fitness.Needs, topic: str, task: Task, inputs: Inputs) -> Any:
    fitness.check(needs)  # this worker may have joined after the inspection
    value = task(inputs)
    get_worker().log_event(topic, {"key": task.key})
    return value
