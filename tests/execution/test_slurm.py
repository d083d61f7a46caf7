"""Workers on Slurm."""

import os
import shutil
import signal
import subprocess
import sys
import time
import urllib.request

import psutil
import pytest
from execution.graphs import run
from execution.jobs import finish, make_job
from execution.jobs import start as start_command
from execution.rig import Server, listening, slurm_jobs, until

from evaljob.config import Cluster
from evaljob.errors import RunError
from evaljob.execution.backends import connect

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
    with start(logs, cores=3) as backend:
        [(pid, threads, address)] = set(run(backend, task, 4))
        assert (backend.workers, threads, address[:6]) == (3, 3, "tls://")
        ports = listening(os.getpid(), pid, psutil.Process(pid).ppid())
        assert len(ports) >= 3
        assert {host for host, _ in ports} == {"127.0.0.1"}
        [keys] = logs.glob(".tls-*")
        assert all(path.stat().st_mode & 0o077 == 0 for path in (keys, *keys.iterdir()))
    until(lambda: not slurm_jobs(), 15)
    assert [path.suffix for path in logs.iterdir()] == [".log"]


def test_http_stays_on_loopback_when_the_cluster_listens_elsewhere(tmp_path):
    with start(tmp_path, host="127.0.0.2") as backend:
        [worker] = run(backend, lambda i: os.getpid(), 1)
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

    with start(tmp_path) as backend:
        assert run(backend, die_once, 3) == [0, 1, 2]
        with pytest.raises(RunError, match=r"(?s)All workers died.*closes with"):
            run(backend, cancel, 1)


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


FAILING_GATE = 'gates = [{ metric = "ndcg@10", model = "poor", at_least = 0.5 }]\n'


def record_of(job_id):
    return subprocess.check_output(["scontrol", "show", "job", job_id], text=True).split()


@pytest.mark.parametrize(
    ("options", "variables", "expected"),
    [
        ('["--mem-per-cpu=100M", "--job-name=mine"]', {}, ["MinMemoryCPU=100M", "JobName=mine"]),
        ('["--mem=2G"]', {"SBATCH_MEM_PER_CPU": "100M", "SBATCH_ARRAY_INX": "0-3"}, ["MinMemoryNode=2G"]),
        ('["--mem-per-cpu=100M"]', {"SBATCH_MEM_PER_NODE": "1G"}, ["MinMemoryCPU=100M"]),
        ("[]", {"SBATCH_PARTITION": "debug", "SBATCH_TIMELIMIT": "1"}, ["Partition=closed", "TimeLimit=04:00:00"]),
        (
            "[]",
            {"SBATCH_ACCOUNT": "site", "SBATCH_WAIT": "1", "SBATCH_JOB_NAME": "x"},
            ["Account=site", "JobName=evaljob"],
        ),
    ],
)
def test_the_job_file_prevails_and_variables_fill_its_gaps(options, variables, expected, tmp_path, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    finish(start_command(make_job(tmp_path, more=f'cluster = {{ queue = "closed", sbatch = {options} }}'), "submit"))
    [job_id] = slurm_jobs()
    assert job_id.isdecimal()
    assert set(expected) <= set(record_of(job_id))


def test_workers_in_a_hidden_partition_are_seen_and_cancelled(tmp_path, monkeypatch):
    subprocess.run(["scontrol", "create", "PartitionName=unseen", "Nodes=ALL", "Hidden=YES", "State=DOWN"], check=True)
    # Nothing is hidden from root.
    (tmp_path / "squeue").write_text(f'#!/bin/sh\nexec setpriv --reuid=nobody {shutil.which("squeue")} "$@"')
    (tmp_path / "squeue").chmod(0o755)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
        for name, value in {"SBATCH_JOB_NAME": "other", "SQUEUE_STATES": "R", "SCANCEL_STATE": "RUNNING"}.items():
            patch.setenv(name, value)
        with (
            pytest.raises(RunError, match=r"No worker started within.*PENDING"),
            start(tmp_path, queue="unseen", timeout=2, sbatch=["--job-name=mine", "--mem-per-cpu=100M"]),
        ):
            pass
    assert not subprocess.check_output(["squeue", "--all", "--noheader"])


# Slurm finds other clusters in its accounting database. This stands in for that, between two real ones.
ROUTER = """#!{python}
import os, subprocess, sys
words = [word for word in sys.argv[1:] if word != "--clusters=far"]
is_far, program = len(words) < len(sys.argv[1:]), os.path.basename(sys.argv[0])
script = sys.stdin.read().replace("#SBATCH --clusters=far", "") if program == "sbatch" else ""
env = os.environ | ({{"SLURM_CONF": {conf!r}}} if is_far else {{}})
done = subprocess.run([{folder!r} + "/" + program, *words], input=script, env=env, stdout=subprocess.PIPE, text=True)
before, after = {{"squeue": ("CLUSTER: far\\n", ""), "sbatch": ("", ";far")}}.get(is_far and program, ("", ""))
print(before + done.stdout.strip() + after)
sys.exit(done.returncode)
"""


def test_jobs_on_another_cluster(tmp_path, monkeypatch, request):
    request.addfinalizer((far := Server("slurm", [0, 1])).close)
    far.start()
    # The far cluster's first job has the id 1, and so has one here, which is long over or stays queued.
    subprocess.run(["sbatch", "--partition=closed", "--wrap=true"], check=True)
    local, folder = slurm_jobs(), os.path.dirname(shutil.which("sbatch"))
    for program in ("sbatch", "squeue", "scontrol", "scancel"):
        (tmp_path / program).write_text(
            ROUTER.format(python=sys.executable, conf=far.environment["SLURM_CONF"], folder=folder)
        )
        (tmp_path / program).chmod(0o755)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
        job = make_job(tmp_path, more=FAILING_GATE + 'cluster.sbatch = ["--clusters=far"]')
        assert "job 1 on far" in finish(start_command(job, "submit", "--wait"), 3)
        with (
            pytest.raises(RunError, match=r"within.*their jobs as PENDING"),
            start(tmp_path, queue="closed", timeout=2, sbatch=["--clusters=far"]),
        ):
            pass
    assert not subprocess.check_output(["squeue", "--noheader"], env=os.environ | far.environment)
    assert slurm_jobs() == local
