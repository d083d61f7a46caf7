"""Small jobs, run from the command line."""

import subprocess
import sys

import numpy as np
import polars as pl

from evaljob import storage
from evaljob.results import runs

DATE = "2026-03-10"
JOB = """
metrics = ["ndcg@10", "recall@5"]
truth.path = "truth"
recommendations.path = "recs"
"""


def truth(users):
    return pl.DataFrame({"user_id": np.arange(users), "item_id": 0, "rating": 5})


def lists(users, hit_share, seed=0):
    """Ten items for each user; the first is the right one for this share of them."""
    items = np.tile(np.arange(1, 11), (users, 1))
    items[np.random.default_rng(seed).permutation(users)[: round(users * hit_share)], 0] = 0
    ranks = np.tile(np.arange(1, 11), users)
    return pl.DataFrame({"user_id": np.arange(users).repeat(10), "item_id": items.ravel(), "rank": ranks})


def put(frame, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    frame.write_parquet(path, row_group_size=5_000)


def make_job(folder, users=300, more=""):
    put(truth(users), folder / "truth/0.parquet")
    put(lists(users, 0.6), folder / "recs/model=good/0.parquet")
    put(lists(users, 0.3, seed=1), folder / "recs/model=poor/0.parquet")
    (folder / "job.toml").write_text(JOB + more)
    return folder / "job.toml"


def settings(**tables):
    """--set options: settings(output="x", cluster={"kind": "slurm"})."""
    for table, value in tables.items():
        for key, one in value.items() if isinstance(value, dict) else [(None, value)]:
            yield from ("--set", f"{table}.{key}={one}" if key else f"{table}={one}")


def start(job, verb="run", *words, date=DATE, **tables):
    command = [sys.executable, "-m", "evaljob", verb, job, "--date", date, *words, *settings(**tables)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(driver, status=0):
    """What the driver wrote to standard error."""
    try:
        _, log = driver.communicate(timeout=120)
    finally:
        driver.kill()
    assert driver.returncode == status, log
    assert "Traceback" not in log, log
    return log


def whole_runs(output):
    return [entry.path for entry in storage.entries(f"{output}/runs") if runs.is_whole(entry.path)]


def latest(output):
    return runs.open_run(runs.latest(str(output)))


def contents(folder):
    files = (entry.path for entry in storage.entries(str(folder), recursive=True) if not entry.is_folder)
    return {path: storage.read(path) for path in files}
