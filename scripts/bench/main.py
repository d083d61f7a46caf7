"""Time evaljob as a whole process beside its rivals, check that their answers agree, and print Markdown tables.

main       ranked, scattered, many and small, beside a DuckDB and SciPy script
logs       spark, events and impressions: jobs that start from production logs, beside DuckDB scripts
peers      four published libraries, each installed under .tools/
families   each family of metrics, and `compare`, beside scikit-learn, SciPy or RecTools
growth     time and memory at ten times the users
cluster    ten segments, ten slices, worker processes, and one worker against two
memory     the peak with a quarter of the default cluster.memory
shapes     time for each row, on inputs of many shapes and formats
billions   two billion rows, once

calibration  times nothing: error rates and power on simulated jobs, beside SciPy's t-tests. Fails if one is off
"""

import argparse
import json
import math
import os
import shutil
import sys
import tempfile
from pathlib import Path

import calibration
import polars as pl
from families import FAMILIES
from make_logs import SHAPES as LOGS
from make_workload import ITEMS
from make_workload import SHAPES as WORKLOADS
from measure import PEER_PACKAGES, evaljob, medians, peer_python, script
from shapes import SHAPES


def row(*cells):
    print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def header(*names):
    print()
    row(*names)
    print("|---" * len(names) + "|")


def check(folder, means, model=None):
    """Speed counts only with the same answer. `means` are those of one model, by default the last."""
    summary = pl.read_parquet(folder / "results/latest/summary.parquet").filter(segment="all")
    ours = dict(summary.filter(model=model or pl.col("model").max()).select("metric", "value").iter_rows())
    for metric, theirs in means.items():
        if not math.isclose(ours[metric], theirs, rel_tol=1e-9):
            sys.exit(f"{folder}: {metric} is {ours[metric]}, and the rival's {theirs}")


class Suites:
    def __init__(self, options):
        self.options, self.repeats, self.scale = options, options.repeats, options.scale

    def chosen(self, names):
        return [name for name in names if not self.options.only or name in self.options.only]

    def made(self, name, make):
        folder = self.options.data / name.replace(" ", "-")
        if not (folder / "job.toml").exists():
            shutil.rmtree(folder, ignore_errors=True)
            make(folder)()
        return folder

    def workload(self, shape, times=1.0):
        users, seed = max(int(WORKLOADS[shape][0] * times * self.scale), 100), self.options.seed
        length = self.options.length or WORKLOADS[shape][2]
        options = (shape, "--users", users, "--seed", seed, "--length", length)
        folder = self.made(f"{shape}-{users}-{length}-{seed}", lambda at: script("make_workload.py", at, *options))
        return folder, users * length * WORKLOADS[shape][1]

    def family(self, name, times=1.0):
        scale = times * self.scale
        return self.made(f"{name}-{scale:g}", lambda at: script("families.py", "make", name, at, "--scale", scale))

    def main(self):
        header("Workload", "Rows", "Decoding alone, s", "Baseline, s", "evaljob, s", "Times as fast", "Peak, GiB")
        for shape in self.chosen(WORKLOADS):
            folder, rows = self.workload(shape)
            rivals = (script(name, folder) for name in ("floor.py", "baseline.py"))
            floor, baseline, ours = medians(self.repeats, *rivals, evaljob(folder))
            check(folder, json.loads(baseline.output)["means"])
            ratio = baseline.seconds / ours.seconds
            row(shape, f"{rows:,}", floor.seconds, baseline.seconds, ours.seconds, ratio, ours.peak_gib)

    def logs(self):
        header("Workload", "Users", "Baseline, s", "evaljob, s", "Times as fast", "Baseline, GiB", "Peak, GiB")
        for shape in self.chosen(LOGS):
            users, seed = max(int(LOGS[shape][1] * self.scale), 100), self.options.seed
            options = (shape, "--users", users, "--seed", seed)
            make = lambda at, options=options: script("make_logs.py", at, *options)  # noqa: E731
            folder = self.made(f"{shape}-{users}-{seed}", make)
            baseline, ours = medians(self.repeats, script("baseline_logs.py", folder), evaljob(folder))
            for model, values in json.loads(baseline.output)["values"].items():
                check(folder, values, model)
            ratio = baseline.seconds / ours.seconds
            row(shape, f"{users:,}", baseline.seconds, ours.seconds, ratio, baseline.peak_gib, ours.peak_gib)

    def peers(self):
        header("Library", "Its time, s", "evaljob, s", "Times as fast")
        folder, _ = self.workload("ranked", 0.25)
        for name in self.chosen(PEER_PACKAGES):
            theirs = script("peers.py", folder, name, python=peer_python(name))()
            (ours,) = medians(self.repeats, evaljob(folder))
            metric, value = theirs.output.splitlines()[-1].removeprefix("last model's ").split(": ")
            check(folder, {metric: float(value)})
            row(name, theirs.seconds, ours.seconds, theirs.seconds / ours.seconds)

    def families(self):
        header("Workload", "Rival", "Its time, s", "evaljob, s", "Times as fast")
        for name in self.chosen(FAMILIES):
            folder, library = self.family(name), FAMILIES[name][2]
            python = peer_python("rectools") if library == "RecTools" else sys.executable
            theirs = script("families.py", "rival", name, folder, python=python)()
            (ours,) = medians(self.repeats, evaljob(folder))
            check(folder, json.loads(theirs.output)["means"])
            row(name, library, theirs.seconds, ours.seconds, theirs.seconds / ours.seconds)

    def growth(self):
        header("Workload", "Time, s", "At 10×, s", "Ratio", "Peak, GiB", "At 10×, GiB", "Ratio")
        starts = {"ranked": 0.25, "scattered": 0.3, "many": 0.5}
        for name in self.chosen([*starts, *FAMILIES]):
            folders = [
                self.workload(name, starts[name] * times)[0] if name in starts else self.family(name, times)
                for times in (1, 10)
            ]
            small, large = medians(self.repeats, *map(evaljob, folders))
            times, peaks = (small.seconds, large.seconds), (small.peak_gib, large.peak_gib)
            row(name, *times, times[1] / times[0], *peaks, peaks[1] / peaks[0])
            shutil.rmtree(folders[1])

    def cluster(self):
        header("On `ranked`", "Against", "Time, s", "Against, s", "Ratio")
        folder, _ = self.workload("ranked")
        users = pl.scan_parquet(folder / "truth").select("user_id").unique().sort("user_id")
        users.with_columns(group=pl.col("user_id").hash() % 10).sink_parquet(folder / "users.parquet")
        segments = evaljob(folder, 'segments=["group"]', f"users.path={folder / 'users.parquet'}")
        items = pl.select(item_id=pl.int_range(ITEMS)).with_columns(category=pl.col("item_id").hash() % 10)
        items.write_parquet(folder / "items.parquet")
        slices = evaljob(folder, 'slices=["category"]', f"items.path={folder / 'items.parquet'}")
        large, _ = self.workload("ranked", 2.5)
        cores = sorted(os.sched_getaffinity(0))
        one, two = (evaljob(large, "cluster.kind=processes", f"cluster.workers={n}", cores=cores[:n]) for n in (1, 2))
        plain, segmented, sliced, one, two, threads = medians(
            self.repeats, evaljob(folder), segments, slices, one, two, evaljob(large, cores=cores[:2])
        )
        for name, against, first, second in (
            ("ten segments", "none", segmented, plain),
            ("ten slices", "none", sliced, plain),
            ("two processes", "two threads", two, threads),
            ("one process on one core", "two on two", one, two),
        ):
            row(name, against, first.seconds, second.seconds, first.seconds / second.seconds)

    def memory(self):
        header("Workload", "Time at 512 MiB, s", "Peak, GiB", "Time at 128 MiB, s", "Peak, GiB")
        for name in self.chosen(["ranked", "scattered", "many", "errors", "prices", "continuous"]):
            folder = self.workload(name)[0] if name in WORKLOADS else self.family(name)
            usual, frugal = medians(self.repeats, evaljob(folder), evaljob(folder, "cluster.memory=128MiB"))
            row(name, usual.seconds, usual.peak_gib, frugal.seconds, frugal.peak_gib)

    def shapes(self):
        header("Shape", "Time, s", "ns a row", "Peak, GiB")
        for name in self.chosen(SHAPES):
            make = lambda at, name=name: script("shapes.py", name, at, "--scale", self.scale)  # noqa: E731
            folder = self.made(f"{name}-{self.scale:g}", make)
            (ours,), rows = medians(self.repeats, evaljob(folder)), int((folder / "rows").read_text())
            row(name, ours.seconds, round(ours.seconds / rows * 1e9), ours.peak_gib)
            for kind in ("polars", "pandas", "arrow") if name == "plain" else ():
                seconds = float(script("frames.py", folder, kind)().output)
                row(f"`evaluate` on {kind} frames", seconds, round(seconds / rows * 1e9), "")

    def billions(self):
        header("Rows", "Time, s", "ns a row", "Peak, GiB")
        folder, rows = self.workload("ranked", 6.25)
        ours = evaljob(folder)()
        row(f"{rows:,}", ours.seconds, ours.seconds / rows * 1e9, ours.peak_gib)

    def calibration(self):
        header("Case", "Counted", "evaljob", "Plain t-test", "Covers difference", "Covers value", "Width")
        misses, only = [], self.options.only or [""]
        for case in (case for case in calibration.GRID if any(word in case for word in only)):
            cells, missed = calibration.measure(case, self.options.jobs, self.options.seed)
            row(*cells)
            misses += missed
        if misses:
            sys.exit("\n".join(misses))


if __name__ == "__main__":
    suites = ["main", "logs", "peers", "families", "growth", "cluster", "memory", "shapes", "billions", "calibration"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="*", default=["main"], metavar="SUITE")
    parser.add_argument(
        "--only", nargs="+", metavar="NAME", help="only these workloads; for calibration, a part of a case's name"
    )
    parser.add_argument("--repeats", type=int, default=3, help="a time is the median of this many")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of users")
    parser.add_argument("--seed", type=int, default=1, help="of ranked, scattered, many and small, and of calibration")
    parser.add_argument("--length", type=int, help="of the lists of those four")
    parser.add_argument("--jobs", type=int, default=1000, help="simulated for each cell of calibration")
    parser.add_argument("--data", type=Path, help="keep the workloads here (default: a temporary folder)")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(suites):
        parser.error(f"unknown suite {min(unknown)}")
    with tempfile.TemporaryDirectory() as scratch:
        options.data = (options.data or Path(scratch)).resolve()
        for suite in options.suites:
            getattr(Suites(options), suite)()
