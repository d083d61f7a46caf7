"""The program of a worker process: tasks come in on standard input, and answers leave on standard output."""

import os
import pickle
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import cloudpickle  # type: ignore[import-untyped]

from evaljob.errors import InputError, RunError
from evaljob.tuning import tune_process, uncollected


def answer(request: bytes) -> bytes:
    """A pickled pair: the task's value, and its error."""
    try:
        task, inputs = pickle.loads(request)
        return bytes(cloudpickle.dumps((task(inputs), None)))
    except BaseException as error:  # a panic in Polars is no Exception
        trace = f"In the worker process:\n{traceback.format_exc()}"
        if not isinstance(error, InputError | RunError):
            error.add_note(trace)
        try:
            content = bytes(cloudpickle.dumps((None, error)))
            pickle.loads(content)
        except Exception:
            return pickle.dumps((None, RuntimeError(trace)))
        return content


def serve(cores: int) -> None:
    tune_process()
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # What a plug-in reads or prints must stay out of the pipes.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    lock = threading.Lock()
    with uncollected():
        import evaljob.engine.graph  # noqa: F401

    def reply(number: int, request: bytes) -> None:
        try:
            content = answer(request)
            with lock:
                pickle.dump((number, content), answers)
                answers.flush()
        except BaseException:
            os._exit(1)  # the driver notices a death, but would wait for ever on silence

    pool = ThreadPoolExecutor(cores)
    try:
        while True:
            pool.submit(reply, *pickle.load(requests))
    finally:
        os._exit(0)  # the driver is gone, so no task may go on writing


if __name__ == "__main__":
    serve(int(sys.argv[1]))
