"""Threads and processes."""

import multiprocessing.connection
import os
import signal
import subprocess
import sys
import time

import pytest
from execution.graphs import fan, run
from execution.rig import is_gone, listening, until

from evaljob.config import Cluster
from evaljob.errors import InputError, RunError
from evaljob.execution.backends import connect, workers_of

both = pytest.mark.parametrize("kind", ["threads", "processes"])


def local(kind, **settings):
    return connect(Cluster(kind=kind, **{"workers": 2} | settings), visible=[], logs="")


@both
def test_values_and_progress(kind):
    graph, keys = fan(lambda i: i * i, 9)
    done = []
    with local(kind) as backend:
        assert backend.compute(graph, keys, done.append) == [[i * i for i in range(9)]]
    assert sorted(done) == sorted(graph)


@both
def test_an_error_keeps_its_type_and_waits_for_running_tasks(kind, tmp_path):
    def task(i):
        if i == 0:
            while not (tmp_path / "started").exists():
                time.sleep(0.01)
            raise InputError("bad rows")
        (tmp_path / "started").touch()
        time.sleep(0.2)
        (tmp_path / "finished").touch()

    with local(kind) as backend:
        with pytest.raises(InputError, match=r"^bad rows$"):
            run(backend, task, 2)
        assert (tmp_path / "finished").exists()


def test_each_core_runs_a_task():
    assert workers_of(Cluster(workers=3, cores=2)) == 6
    assert workers_of(Cluster(kind="slurm", cores=8)) == 16


def test_processes_follow_cores_open_no_port_and_end(tmp_path, capfd):
    def task(i):
        import polars

        print("a plug-in's chatter")
        (tmp_path / str(os.getpid())).touch()
        while len(os.listdir(tmp_path)) < 3:
            time.sleep(0.01)
        return os.getpid(), polars.thread_pool_size()

    with local("processes", workers=1, cores=3) as backend:
        threads = dict(run(backend, task, 6))
        assert (backend.workers, [*threads.values()], listening(*threads)) == (3, [1, 1, 1], set())
    assert all(map(is_gone, threads))
    assert capfd.readouterr().out == ""


def test_a_process_killed_halfway_through_its_answer_is_replaced(tmp_path):
    def task(i):
        def die_after_the_header(self, content):
            os.write(self.fileno(), bytes(content)[:10])
            os.kill(os.getpid(), signal.SIGKILL)

        if not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            multiprocessing.connection.Connection._send = die_after_the_header
        return i

    with local("processes", workers=1) as backend:
        assert run(backend, task, 2) == [0, 1]


def test_a_killed_process_is_replaced(tmp_path):
    def task(i):
        if i == 2 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return i

    with local("processes", workers=1, cores=2) as backend:
        assert run(backend, task, 6) == list(range(6))
    assert (tmp_path / "killed").exists()


def test_a_task_that_always_kills_ends_the_run():
    with local("processes", workers=1) as backend, pytest.raises(RunError, match="lack of memory"):
        run(backend, lambda i: os.kill(os.getpid(), signal.SIGKILL), 1)


def test_an_error_that_cannot_be_unpickled_still_arrives():
    def task(i):
        class Odd(Exception):
            def __init__(self, one, two):
                super().__init__(f"{one} {two}")

        raise Odd("very", "odd")

    with local("processes", workers=1) as backend, pytest.raises(RuntimeError, match="very odd"):
        run(backend, task, 1)


SCRIPT = """
import os, sys, time
from dask.task_spec import Task
from evaljob.execution.backends import connect
from evaljob.config import Cluster

def task(i):
    os.write(2, b"%d\\n" % os.getpid())
    time.sleep(float(sys.argv[2]))

print("script", flush=True)
graph = {("t", i): Task(("t", i), task, i) for i in range(100)}
with connect(Cluster(kind=sys.argv[1], workers=1), visible=[], logs="") as backend:
    assert "distributed" not in sys.modules
    backend.compute(graph, list(graph), lambda key: None)
"""


@pytest.mark.parametrize(
    ("kind", "ending", "seconds"),
    [("threads", signal.SIGINT, 0.2), ("processes", signal.SIGINT, 0.2), ("processes", signal.SIGKILL, 100)],
)
def test_a_script_without_a_main_guard_runs_once_and_takes_its_workers_with_it(kind, ending, seconds, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, tmp_path / "script.py", kind, str(seconds)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as driver:
        worker = int(driver.stderr.readline())
        driver.send_signal(ending)
        assert driver.communicate(timeout=10)[0] == "script\n"
    until(lambda: is_gone(worker), 5)
