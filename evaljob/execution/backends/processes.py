"""Worker processes from loky, which opens no port and does not run the caller's script again.

Each has a pool to itself, since a death breaks the whole pool.
"""

import contextlib
import multiprocessing
import os
import pickle
import queue
import sys
import threading
import traceback
from collections.abc import Iterator
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import loky
from dask.task_spec import Task

from evaljob import tuning
from evaljob.execution.backends.backend import Inputs, Local, deadly
from evaljob.execution.launch.resources import thread_limits
from evaljob.progress import log

ATTEMPTS = 3
_ENVIRONMENT = {
    **tuning.ENVIRONMENT,
    **thread_limits(1),
    "PYTHONSAFEPATH": "1",  # or a random.py in the working folder would hide Python's
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18",  # what the allocators keep for the next task is no leak
}


@contextlib.contextmanager
def start(count: int) -> Iterator[Local]:
    idle: queue.SimpleQueue[loky.Executor] = queue.SimpleQueue()
    lifeline, drivers_end = multiprocessing.Pipe(duplex=False)  # the system closes it, however the driver ends

    def new_worker() -> loky.Executor:
        worker = loky.ProcessPoolExecutor(1, initializer=_prepare, initargs=(lifeline,), env=_ENVIRONMENT)
        stack.callback(worker.shutdown, kill_workers=True)
        worker.submit(int)  # starts the process now
        worker._result_queue._writer.close()  # or loky waits for ever if it dies halfway through an answer
        return worker

    def call(task: Task, inputs: Inputs) -> Any:
        request, worker = cloudpickle.dumps((task, inputs)), idle.get()
        try:
            for _ in range(ATTEMPTS):
                try:
                    return worker.submit(_answer, request).result()
                except loky.BrokenProcessPool:
                    log.warning("A worker process died. Starting another.")
                    worker = new_worker()
            raise deadly(task.key)
        finally:
            idle.put(worker)

    with lifeline, drivers_end, contextlib.ExitStack() as stack:
        for _ in range(count):
            idle.put(new_worker())
        yield Local(count, call)


def _prepare(lifeline: Connection) -> None:
    def end_with_driver() -> None:
        with contextlib.suppress(EOFError):
            lifeline.recv()
        os._exit(0)

    if sys.platform != "win32":
        os.setsid()  # Ctrl-C is for the driver, which then ends its workers
    threading.Thread(target=end_with_driver, daemon=True).start()
    os.dup2(2, 1)  # what a plug-in prints must stay out of the command's output
    sys.stdout = sys.stderr
    tuning.tune_process()
    with tuning.uncollected():
        import evaljob.execution.graph  # noqa: F401


def _answer(request: bytes) -> Any:
    """Loky would take a task or an error that cannot be unpickled for a death."""
    try:
        task, inputs = pickle.loads(request)
        return task(inputs)
    except BaseException as error:  # a panic in Polars is no Exception
        try:
            pickle.loads(cloudpickle.dumps(error))
        except Exception:
            account = "".join(traceback.format_exception(error))
        else:
            raise
    raise RuntimeError(account)  # out here, since the error would travel along as its context
