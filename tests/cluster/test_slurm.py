"""Workers on Slurm."""

import os
import signal
import subprocess
import time
import urllib.request

import psutil
import pytest
from cluster.graphs import run
from cluster.rig import listening, slurm_jobs, until

from evaljob.engine.clusters import connect
from evaljob.errors import RunError
from evaljob.job import Cluster

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("slurm")]


def start(logs, **settings):
    cluster = Cluster(**{"kind": "slurm", "host": "127.0.0.1", "workers": 1, "timeout": 60} | settings)
    return connect(cluster, visible=[], logs=str(logs))


def test_workers_are_private_follow_cores_and_leave_only_logs(tmp_path):
    def task(i):
        import distributed
        import polars

        return os.getpid(), polars.thread_pool_size(), distributed.get_worker().address

    logs = tmp_path / """it's 100%j "odd" #$(touch x) ~"""
    with start(logs, cores=3) as runner:
        [(pid, threads, address)] = set(run(runner, task, 4))
        assert (runner.workers, threads, address[:6]) == (3, 3, "tls://")
        ports = listening(os.getpid(), pid, psutil.Process(pid).ppid())
        assert len(ports) >= 3
        assert {host for host, _ in ports} == {"127.0.0.1"}
        [keys] = logs.glob(".tls-*")
        assert all(path.stat().st_mode & 0o077 == 0 for path in (keys, *keys.iterdir()))
    until(lambda: not slurm_jobs(), 15)
    assert [path.suffix for path in logs.iterdir()] == [".log"]


def test_http_stays_on_loopback_when_the_cluster_listens_elsewhere(tmp_path):
    with start(tmp_path, host="127.0.0.2") as runner:
        [worker] = run(runner, lambda i: os.getpid(), 1)
        [(_, port)] = [one for one in listening(os.getpid()) if one[0] != "127.0.0.2"]
        with pytest.raises(urllib.error.HTTPError, match="404"):
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}/info")
        assert sorted(host for host, _ in listening(worker)) == ["127.0.0.1", "127.0.0.2"]


def test_a_killed_worker_is_replaced_and_cancelled_jobs_end_the_run(tmp_path):
    def die_once(i):
        if not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return i

    def cancel(i):
        subprocess.run(["scancel", os.environ["SLURM_JOB_ID"]], check=True)
        time.sleep(60)

    with start(tmp_path) as runner:
        assert run(runner, die_once, 3) == [0, 1, 2]
        with pytest.raises(RunError, match=r"(?s)All workers died.*closes with"):
            run(runner, cancel, 1)


def test_workers_that_stay_in_the_queue_are_cancelled(tmp_path):
    with pytest.raises(RunError, match=r"No worker started.*PENDING"), start(tmp_path, queue="closed", timeout=2):
        pass
    assert not slurm_jobs()


def test_a_refusal_by_slurm_is_passed_on(tmp_path):
    with pytest.raises(RunError, match="invalid partition"), start(tmp_path, queue="absent"):
        pass
    assert not list(tmp_path.iterdir())


def test_workers_that_crash_at_once_show_their_log(tmp_path, monkeypatch):
    (tmp_path / "distributed.py").write_text("raise SystemExit('a broken installation')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(RunError, match=r"(?s)No worker started\. .*a broken installation"), start(tmp_path / "logs"):
        pass
