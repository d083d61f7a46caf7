"""The real plan and task graph for a job far too large to run here, from a simulated list of files.

python graph_size.py [--users N] [--models M] [--workers W] [--memory SIZE]
"""

import argparse
import datetime
import resource
import time
from dataclasses import replace

import numpy as np
import polars as pl
from dask.utils import parse_bytes

from evaljob.config import build
from evaljob.config.resolve import resolve
from evaljob.execution import graph
from evaljob.inputs.describe import describe
from evaljob.inputs.fragments import Fragment
from evaljob.inputs.listing import Dataset
from evaljob.inputs.profile.record import InputProfile
from evaljob.inputs.sources import JobInput, Training
from evaljob.plan import shards
from evaljob.plan.partition import UserSample
from evaljob.plan.planning import plan_evaluation
from evaljob.results.workspace import new_workspace

METRICS = [f"{name}@{k}" for k in (10, 100) for name in ("precision", "recall", "hit_rate", "mrr", "map", "ndcg")]
FILE_ROWS = 10_000_000


def simulated(request, models, users, rows_per_user, is_sorted, most_rows):
    """Files of ten row groups, all standing on the same real rows, from which the plan learns their order."""
    group = min(FILE_ROWS // 10, most_rows)
    row = pl.int_range(group)
    rows = pl.select(user_id=row // rows_per_user, item_id=1, rank=row % rows_per_user + 1)
    rows = rows if is_sorted else rows.reverse()
    step, sources, pieces = group // rows_per_user, [], []
    for model in models:
        template = describe(request, "", rows, rows.schema, keys={}, model=model, origin=model)
        for number, low in enumerate(range(0, users, step)):
            if number % 10 == 0:
                sources.append(replace(template, name=f"model={model}/part-{number // 10}.parquet"))
            ranges = {"user_id": (low, low + step - 1) if is_sorted else (0, users), "rank": (1, rows_per_user)}
            pieces.append(Fragment(sources[-1], 0, group, group, ranges))
    return Dataset(sources, pieces, frozenset(), has_rows=True, profile=InputProfile({*map(Training, models)}))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layout", choices=["sorted", "scattered"])
    for option, default in (("--users", 100_000_000), ("--models", 100), ("--workers", 200)):
        parser.add_argument(option, type=int, default=default)
    parser.add_argument("--memory", type=parse_bytes, default="8GiB")
    options = parser.parse_args()
    job = build({"metrics": METRICS, "truth": {"path": "truth"}, "recommendations": {"path": "recs"}})
    date, models = datetime.date(2026, 1, 1), [f"m{model:03}" for model in range(options.models)]
    layout = (options.layout == "sorted", shards.rows_in(options.memory))
    contents = {
        "truth": simulated(JobInput("truth", job, date), ["truth"], options.users, 10, *layout),
        "recommendations": simulated(JobInput("recommendations", job, date), models, options.users, 100, *layout),
    }
    started = time.perf_counter()
    study = plan_evaluation(job, date, resolve(job).metrics, contents)
    sample = None
    for low in range(0, options.users, 1_000_000):
        part = UserSample.of(pl.Series("user_id", np.arange(low, min(low + 1_000_000, options.users))))
        sample = part if sample is None else sample + part
    chosen = shards.choose_partition(study, contents, sample, options.memory, options.workers)
    made = shards.make_plan(study, contents, *chosen, options.memory)
    workspace = new_workspace("/simulated", None, date)
    checkpoints = [workspace.checkpoint("key", number) for number in range(made.partition.shards)]
    tasks = graph.build(study, made, [], checkpoints, set(), workspace.scratch)[0].tasks
    figures = {
        "files": sum(len(one.sources) for one in contents.values()),
        "shards": made.partition.shards,
        "tasks": len(tasks),
        "dependencies": sum(len(task.dependencies) for task in tasks.values()),
        "shuffle files": len(made.shuffled),
        "seconds": round(time.perf_counter() - started),
        "driver MiB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10,
    }
    print(", ".join(f"{name} {value:,}" for name, value in figures.items()))


if __name__ == "__main__":
    main()
