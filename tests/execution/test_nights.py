"""Night after night: reruns, late data, backfills, gates and history."""

import datetime
import json
import os
import shutil
import subprocess
import sys

import pytest
from execution.jobs import DATE, contents, finish, lists, make_job, put, start, truth, whole_runs
from execution.rig import ROOT

import evaljob
from evaljob.config import load

USERS = 600  # enough to rule out the example's margin


def command(*words):
    return subprocess.run([sys.executable, "-m", "evaljob", *words], capture_output=True, text=True, check=True).stdout


def serve(folder, day, production=0.6, candidate=0.6):
    """The lists that the night of `day` evaluates."""
    served = day - datetime.timedelta(8)
    for model, share in {"production": production, "candidate": candidate}.items():
        put(lists(USERS, share), folder / f"recs/date={served}/model={model}/0.parquet")


def observe(folder, day, name="0", users=USERS):
    put(truth(users), folder / f"logs/date={day}/{name}.parquet")


@pytest.mark.slow
def test_seven_nights(tmp_path):
    job, output = shutil.copy(ROOT / "configs/nightly.toml", tmp_path), tmp_path / "results"
    days = [datetime.date(2026, 3, 10) + datetime.timedelta(night) for night in range(7)]
    for back in range(2, 8):
        observe(tmp_path, days[0] - datetime.timedelta(back))

    def night(number, status, **shares):
        serve(tmp_path, days[number], **shares)
        if status != 2:
            observe(tmp_path, days[number] - datetime.timedelta(1))
        return finish(start(job, date=str(days[number])), status)

    night(0, 0)
    night(1, 0, candidate=0.7)
    night(2, 3, candidate=0.4)  # a regression
    night(3, 0)
    observe(tmp_path, days[2], "late", USERS + 24)  # more users, who have no lists
    finish(start(job, date=str(days[3])))
    assert "2026-03-13" in night(4, 2)  # a day of logs is missing
    observe(tmp_path, days[3])
    night(5, 0)
    night(6, 0)
    newest = os.readlink(output / "latest")
    finish(start(job, date=str(days[4])))  # the backfill
    assert os.readlink(output / "latest") == newest

    sql = "select value, n from history where model = 'candidate' and metric = 'ndcg@10' order by date"
    history = json.loads(command("sql", output, sql, "--format", "json"))
    assert [row["n"] for row in history] == [600] * 3 + [624] * 4
    assert [row["value"] for row in history] == pytest.approx([0.6, 0.7, 0.4] + [360 / 624] * 4, abs=1e-12)
    assert len(whole_runs(output)) == 8
    assert not (output / "_work").exists()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("flock"), reason="flock is not installed")
@pytest.mark.parametrize("kind", ["threads", "slurm"])
def test_the_cron_command_runs_in_an_empty_environment(kind, tmp_path, request):
    if kind == "slurm":
        request.getfixturevalue("slurm")
    job = make_job(tmp_path / "100% it's", more=f'cluster = {{ kind = "{kind}", host = "127.0.0.1" }}')
    entry = command("schedule", job, "--at", f"{datetime.datetime.now(datetime.UTC):%H:%M}", "--format", "cron")
    line = entry.splitlines()[-1].split(maxsplit=5)[5].replace(r"\%", "%")
    assert subprocess.run(["/bin/sh", "-c", line], env={}, cwd="/", timeout=120).returncode == 0
    assert len(whole_runs(job.parent / "results")) == 1


def test_an_unchanged_rerun_adds_nothing_and_fails_the_same_gate(tmp_path):
    job = make_job(tmp_path, more='gates = [{ metric = "ndcg@10", model = "poor", at_least = 0.5 }]')
    first = evaljob.run(job, date=DATE)
    before = contents(tmp_path / "results")
    again = evaljob.run(load(job, ["cluster.kind=slurm", "cluster.queue=never-asked"]), date=DATE)
    assert (again.path, again.passed, contents(tmp_path / "results")) == (first.path, False, before)


def test_changed_data_settings_or_date_make_a_new_run(tmp_path):
    job = make_job(tmp_path)
    paths = [evaljob.run(job, date=DATE).path]
    before = contents(paths[0])
    put(lists(300, 0.9), tmp_path / "recs/model=poor/0.parquet")
    changed = evaljob.run(job, date=DATE)
    assert changed.summary.filter(model="poor", metric="ndcg@10")["value"].item() == pytest.approx(0.9)
    paths += [changed.path, evaljob.run(load(job, ["statistics.alpha=0.01"]), date=DATE).path]
    paths += [evaljob.run(job, date="2026-03-11").path]
    assert whole_runs(tmp_path / "results") == paths
    assert contents(paths[0]) == before
    evaljob.run(job, date="2026-03-01")
    assert os.path.realpath(tmp_path / "results/latest") == paths[-1]


def test_the_example_jobs_are_valid():
    assert load(ROOT / "configs/slurm.toml").cluster.kind == "slurm"
    assert len(load(ROOT / "configs/nightly.toml").gates) == 3
