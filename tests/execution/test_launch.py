"""Batch scripts and timer entries, run by a real shell around a Python that prints what it was given."""

import datetime
import fcntl
import json
import os
import re
import shutil
import subprocess
import sys
import time

import pytest

from evaljob.config import load
from evaljob.errors import InputError, RunError
from evaljob.execution.launch.schedule import entry
from evaljob.execution.launch.submit import submit

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="cron, systemd and Slurm need Linux")
DAY = datetime.date(2026, 3, 4)
FILTER = "truth.where=name like '5%' and \"$HOME\" = '`id`; é'"


@pytest.fixture
def job_file(tmp_path, monkeypatch):
    folder = tmp_path / "it's 100% $x"
    folder.mkdir()
    (folder / "job.toml").write_text('metrics = ["ndcg@10"]\n[truth]\npath = "truth"')
    # `python -m evaljob` finds this one first, in the working folder.
    (folder / "evaljob.py").write_text("import json, os, sys; print(json.dumps([sys.argv[1:], dict(os.environ)]))")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hush-hush")
    return "job.toml"


@pytest.fixture
def zone(monkeypatch):
    def set_zone(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    yield set_zone
    monkeypatch.undo()
    time.tzset()


def script(job_file, capsys, *overrides):
    assert submit(job_file, load(job_file, overrides), DAY, list(overrides), wait=False, dry_run=True) == 0
    return capsys.readouterr().out


def schedule(job_file, format, *overrides, at=None):
    at = at or f"{datetime.datetime.now(datetime.UTC):%H:%M}"
    return entry(job_file, load(job_file, overrides), at, format, list(overrides))


def run_as_cron(text):
    command = text.splitlines()[-1].split(maxsplit=5)[5]
    assert not re.search(r"(?<!\\)%", command)
    return subprocess.run(["/bin/sh", "-c", command.replace(r"\%", "%")], env={}, cwd="/", capture_output=True)


def test_the_script_fixes_the_date_and_passes_every_word_on(job_file, capsys):
    text = script(job_file, capsys, FILTER, "cluster.kind=slurm")
    words, _ = json.loads(subprocess.run(["sh"], input=text, capture_output=True, text=True).stdout)
    settings = ["--set", FILTER, "--set", "cluster.kind=slurm"]
    assert words == ["run", os.path.abspath(job_file), *settings, "--date", "2026-03-04"]
    assert "hush" not in text
    assert not os.path.exists("results")


def test_a_job_on_one_node_asks_for_its_workers_too(job_file, capsys):
    text = script(job_file, capsys, "cluster.workers=3", "cluster.cores=2", "cluster.memory=2GiB", "cluster.queue=q")
    assert {"#SBATCH --cpus-per-task=6", "#SBATCH --mem=13312M", "#SBATCH --partition=q"} <= set(text.splitlines())
    text = script(job_file, capsys, "cluster.workers=3", "cluster.cores=2", "cluster.kind=processes")
    assert "#SBATCH --mem=13312M" in text  # 4 GiB for the driver, and 1.5 GiB for each of six processes


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ('cluster.queue="q\\ntouch x"', "line break"),
        ("cluster.memory=lots", "no size"),
        ('cluster.sbatch=["qos=x"]', "long options"),
        ('cluster.sbatch=["--array=0-3"]', "cannot take --array"),
    ],
)
def test_bad_settings_for_slurm(job_file, capsys, override, message):
    with pytest.raises(InputError, match=message):
        script(job_file, capsys, override)


def test_a_machine_without_slurm(job_file, monkeypatch):
    monkeypatch.setenv("PATH", "/absent")
    with pytest.raises(RunError, match="sbatch is not on the PATH"):
        submit(job_file, load(job_file), DAY, [], wait=False, dry_run=False)


def test_cron_passes_every_word_on_and_never_overlaps(job_file, tmp_path):
    text = schedule(job_file, "cron", FILTER)
    assert run_as_cron(text).returncode == 0
    [log] = tmp_path.glob("*/results/logs/*.log")
    assert json.loads(log.read_text())[0] == ["run", os.path.abspath(job_file), "--set", FILTER]
    with log.with_suffix(".lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        busy = run_as_cron(text)
    assert (busy.returncode, log.read_text().count("\n")) == (75, 1)
    assert str(log).encode() in busy.stdout


def test_cron_keeps_utc_in_another_zone(job_file, zone, tmp_path):
    zone("NPT-5:45")
    assert schedule(job_file, "cron", at="02:20").splitlines()[-1].startswith("5,20,35,50 * * * * ")
    now = datetime.datetime.now(datetime.UTC)
    for minutes, runs in ((-16, 0), (15, 0), (345, 0), (0, 1)):
        at = f"{now + datetime.timedelta(minutes=minutes):%H:%M}"
        assert run_as_cron(schedule(job_file, "cron", at=at)).returncode == 0
        assert len(list(tmp_path.glob("*/results/logs/*.log"))) == runs


def test_cron_submits_a_slurm_job_and_carries_settings_but_no_secret(job_file, monkeypatch, tmp_path):
    settings = {"SLURM_CONF": "/etc/my slurm.conf", "SBATCH_QOS": "low", "AWS_ENDPOINT_URL": "http://127.0.0.1:1"}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    text = schedule(job_file, "cron", "cluster.kind=slurm", "output=s3://bucket/out")
    run_as_cron(text)
    [log] = tmp_path.glob("*/evaljob-logs/*.log")
    words, environment = json.loads(log.read_text())
    assert (words[0], words[-1]) == ("submit", "--wait")
    assert settings.items() <= environment.items()
    assert "hush" not in text


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd-analyze is not installed")
def test_systemd_accepts_the_units(job_file, tmp_path):
    text = schedule(job_file, "systemd", FILTER, "cluster.kind=slurm", at="2:05")
    _, *parts = re.split(r"^# ~/\.config/systemd/user/(\S+)$", text, flags=re.MULTILINE)
    units = [tmp_path / name for name in parts[::2]]
    for unit, content in zip(units, parts[1::2], strict=True):
        unit.write_text(content)
    done = subprocess.run(["systemd-analyze", "verify", "--recursive-errors=no", *units], capture_output=True)
    assert (done.returncode, done.stderr, len(units)) == (0, b"", 2)
    assert "OnCalendar=*-*-* 02:05:00 UTC" in text
    assert r"""like '5%%' and \"$$HOME\" =""" in text


@pytest.mark.parametrize(
    ("at", "override", "message"),
    [
        ("24:00", FILTER, "HH:MM"),
        ("2am", FILTER, "HH:MM"),
        ("02:00", "truth.where=a\nb", "line break"),
        ("02:00", "truth.where=" + "x" * 1000, "too long"),
    ],
)
def test_what_cron_cannot_take(job_file, at, override, message):
    with pytest.raises(InputError, match=message):
        schedule(job_file, "cron", override, at=at)
