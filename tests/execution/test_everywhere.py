"""Real data gives the same results wherever it runs, and Slurm jobs end as they should."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from execution.jobs import contents, finish, latest, lists, make_job, put, start, whole_runs
from execution.rig import slurm_jobs, until
from same import assert_same_run

from evaljob import storage

pytestmark = pytest.mark.slow
SMALL = {"memory": "16MB"}
SLURM = {"kind": "slurm", "host": "127.0.0.1", "timeout": 60}


@pytest.fixture(params=["ranking", "ratings"])
def job(request, data):
    return data / "movietweetings" / f"{request.param}.toml"


@pytest.fixture
def expected(job, tmp_path):
    finish(start(job, output=tmp_path / "threads"))
    return latest(tmp_path / "threads")


def test_processes(job, expected, tmp_path):
    finish(start(job, output=tmp_path / "out", cluster={"kind": "processes", "workers": 2, **SMALL}))
    assert_same_run(latest(tmp_path / "out"), expected)


def test_a_scheduler(job, expected, dask_cluster, tmp_path):
    for _ in range(2):
        dask_cluster.add_worker()
    finish(start(job, output=tmp_path / "out", cluster=dask_cluster.settings | SMALL))
    assert_same_run(latest(tmp_path / "out"), expected)


def test_slurm(job, expected, slurm, tmp_path):
    output = tmp_path / "it's 100%j out"
    finish(start(job, "submit", "--wait", output=output, cluster=SLURM | SMALL))
    assert_same_run(latest(output), expected)
    until(lambda: not slurm_jobs(), 15)


@pytest.mark.parametrize("kind", ["threads", "slurm"])
def test_from_s3_to_s3_without_leaving_a_credential(job, expected, kind, s3, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    for path in job.parent.rglob("*.parquet"):
        storage.write(f"{s3}/{path.relative_to(job.parent)}", path.read_bytes())
    name, folder = ("recommendations", "recs") if job.stem == "ranking" else ("predictions", "predictions")
    tables = {"truth": {"path": f"{s3}/truth"}, name: {"path": f"{s3}/{folder}"}, "output": f"{s3}/out"}
    if kind == "slurm":
        request.getfixturevalue("slurm")
        log = finish(start(job, "submit", "--wait", **tables, cluster=SLURM | SMALL))
    else:
        log = finish(start(job, **tables, cluster=SMALL))
    assert_same_run(latest(f"{s3}/out"), expected)
    assert not contents(f"{s3}/out/_work")
    written = b"".join([log.encode(), *contents(f"{s3}/out").values(), *contents(tmp_path).values()])
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        assert os.environ[name].encode() not in written
    assert b"PRIVATE KEY" not in written


PLUGIN = """
import polars as pl
from evaljob import metric, total

def double(hits):
    return hits * 2

@metric("hits")
def twice():
    return total(pl.col("hit").map_batches(double, pl.Float64, is_elementwise=True))
"""


@pytest.mark.parametrize("kind", ["processes", "slurm"])
def test_plug_ins_and_refusals_cross_to_other_processes(kind, tmp_path, request):
    if kind == "slurm":
        request.getfixturevalue("slurm")
    job, cluster = make_job(tmp_path, more='plugins = ["twice.py"]'), SLURM | {"kind": kind, "workers": 1}
    (tmp_path / "twice.py").write_text(PLUGIN)
    finish(start(job, metrics='["twice@3"]', cluster=cluster))
    assert latest(tmp_path / "results").summary["value"].to_list() == pytest.approx([1.2, 0.6])
    put(lists(300, 0.5).with_columns(rank=1), tmp_path / "recs/model=poor/0.parquet")
    assert "rank" in finish(start(job, cluster=cluster), 2)


def test_waiting_gives_the_status_of_the_run(slurm, tmp_path):
    job = make_job(tmp_path, more='gates = [{ metric = "ndcg@10", model = "poor", at_least = 0.5 }]')
    finish(start(job, "submit", "--wait"), 3)
    (tmp_path / "truth/0.parquet").write_text("not Parquet")
    assert "0.parquet" in finish(start(job, "submit", "--wait"), 2)


def test_a_job_cancelled_in_the_queue_is_no_success(slurm, tmp_path):
    waiting = start(make_job(tmp_path), "submit", "--wait", cluster={"queue": "closed"})
    subprocess.run(["scancel", waiting.stdout.readline().strip()], check=True)
    assert "CANCELLED" in finish(waiting, 1)


def test_ending_the_wait_cancels_the_job(slurm, tmp_path):
    waiting = start(make_job(tmp_path), "submit", "--wait", cluster={"queue": "closed"})
    assert "logs to" in waiting.stderr.readline()
    waiting.terminate()
    waiting.communicate(timeout=30)
    assert waiting.returncode != 0
    assert not slurm_jobs()


@pytest.mark.parametrize(("ending", "queue"), [(signal.SIGTERM, "closed"), (signal.SIGKILL, "debug")])
def test_no_worker_outlives_its_driver(ending, queue, slurm, tmp_path):
    job = make_job(tmp_path, users=50_000)
    driver = start(job, cluster=SLURM | {"queue": queue, "workers": 1, "memory": "1MB"})
    until(slurm_jobs)
    if queue == "debug":
        until(lambda: any("Registered to" in log.read_text() for log in Path(tmp_path, "results/logs").glob("*.log")))
    driver.send_signal(ending)
    driver.communicate(timeout=30)
    until(lambda: not slurm_jobs(), 30)
    assert not whole_runs(tmp_path / "results")
    assert ending == signal.SIGKILL or not list(tmp_path.rglob("*.pem"))
