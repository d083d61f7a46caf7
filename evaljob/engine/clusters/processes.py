"""Tasks in child processes, reached through pipes: there is no port that others could use.

`multiprocessing` would run the caller's script again in each child, and one death breaks its whole pool.
"""

import contextlib
import logging
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import IO, Any, cast

import cloudpickle  # type: ignore[import-untyped]
from dask.task_spec import Task

from evaljob import tuning
from evaljob.engine.clusters.runner import Inputs, Key, Tasks, deadly, routed, worker_count
from evaljob.engine.clusters.threads import Threads
from evaljob.job import Cluster
from evaljob.launch import resources

ATTEMPTS = 3
log = logging.getLogger(__name__)


class _Child:
    """One life of a worker process. Several threads may call it at once."""

    def __init__(self, cores: int) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "evaljob.engine.clusters.child", str(cores)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ
            | tuning.ENVIRONMENT
            | resources.thread_limits(cores)
            | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C is for the driver, which then ends its children
        )
        self._requests = cast(IO[bytes], self._process.stdin)
        self._waiting: dict[int, Future[bytes | None]] = {}
        self._lock = threading.Lock()
        self.alive = True
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def call(self, request: bytes) -> bytes | None:
        """The answer, or None if the process died first."""
        answer: Future[bytes | None] = Future()
        with self._lock:
            if not self.alive:
                return None
            self._waiting[id(answer)] = answer
            with contextlib.suppress(OSError):  # a death is the listener's to report
                pickle.dump((id(answer), request), self._requests)
                self._requests.flush()
        return answer.result()

    def _listen(self) -> None:
        with cast(IO[bytes], self._process.stdout) as answers, contextlib.suppress(Exception):
            while True:
                number, content = pickle.load(answers)
                self._waiting.pop(number).set_result(content)
        self._process.kill()
        self._process.wait()
        with self._lock, contextlib.suppress(OSError), self._requests:
            self.alive = False
            for answer in self._waiting.values():
                answer.set_result(None)

    def stop(self) -> None:
        self._process.kill()
        self._listener.join()


class Processes:
    """Threads schedule the graph, and each hands its task to a child."""

    def __init__(self, count: int, cores: int) -> None:
        self.workers = count * cores
        self._cores = cores
        self._children = [_Child(cores) for _ in range(count)]
        self._lock = threading.Lock()
        self._stopped = False
        self._free: queue.SimpleQueue[int] = queue.SimpleQueue()
        for slot in range(self.workers):
            self._free.put(slot % count)

    def compute(self, graph: Tasks, keys: list[Key], on_done: Callable[[Key], None]) -> list[Any]:
        return Threads(self.workers).compute(routed(graph, self._run), keys, on_done)

    def _run(self, task: Task, inputs: Inputs) -> Any:
        request = cloudpickle.dumps((task, inputs))
        index = self._free.get()
        try:
            for _ in range(ATTEMPTS):
                if answer := self._living(index).call(request):
                    value, error = pickle.loads(answer)
                    if error is not None:
                        raise error
                    return value
            raise deadly(task.key)
        finally:
            self._free.put(index)

    def _living(self, index: int) -> _Child:
        with self._lock:
            if not self._children[index].alive and not self._stopped:
                log.warning("A worker process died. Starting another.")
                self._children[index] = _Child(self._cores)
            return self._children[index]

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
        for child in self._children:
            child.stop()


@contextlib.contextmanager
def start(cluster: Cluster) -> Iterator[Processes]:
    runner = Processes(worker_count(cluster), cluster.cores)
    try:
        yield runner
    finally:
        runner.stop()
