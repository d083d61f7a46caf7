"""The level that each `max_drop` gate guards, from the stored runs."""

import datetime
import posixpath
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import polars as pl

from evaljob.config import Gate, Job, Split
from evaljob.config.resolve import find_metric
from evaljob.config.splits import plan_split
from evaljob.inputs.declared import DECLARED
from evaljob.metrics import Metric, plain_name
from evaljob.results import runs
from evaljob.results.manifest import Manifest

_DAY = re.compile(r"(?<!\d)20\d\d[-/]?[01]\d[-/]?[0-3]\d(?!\d)")


class Level(NamedTuple):
    date: str
    value: float
    passed: bool | None  # None if that run had no such gate
    reference: float | None  # what its gate compared it with


Levels = dict[Gate, Level | None]


def levels_of(job: Job, metrics: tuple[Metric, ...], date: datetime.date) -> Levels:
    """What each `max_drop` gate compares with on this date."""
    levels: Levels = {}
    for gate in (gate for gate in job.gates if gate.max_drop is not None):
        metric = plain_name(gate.metric) if job.scores else find_metric(gate.metric, metrics).name
        since = str(gate.since) if gate.since and gate.since <= date else ""
        level = _choose(_earlier_levels(job, gate, metric, since, date))
        if level and level.passed is False and level.reference is not None and not since:
            level = level._replace(value=level.reference)  # the run that set it has been removed
        levels[gate] = level
    return levels


def _choose(newest_first: Iterator[Level]) -> Level | None:
    """The latest that passed. If none did, the last before the first failure, or else that failure."""
    chosen, failed = None, set()
    for level in newest_first:
        if level.date in failed:  # a rerun has overruled it
            continue
        if level.passed:
            return level
        if level.passed is False:
            failed.add(level.date)
        if level.passed is False or chosen is None or chosen.passed is False:
            chosen = level
    return chosen


def _earlier_levels(job: Job, gate: Gate, metric: str, since: str, today: datetime.date) -> Iterator[Level]:
    """From the runs that measured the same thing, newest first. A run is opened only when it is asked for."""
    ours, where = msgspec.to_builtins(job), {"segment": gate.segment, "metric": metric, "model": gate.model}
    for date, run in runs.newest_first(job.output):
        if not (since <= date < str(today) and runs.is_whole(run)):
            continue
        theirs = runs.read_manifest(run)
        if not _measure_alike(ours, theirs.job, metric) or not _split_alike(job.split, today, theirs):
            continue
        for value in runs.read_table(run, "summary").filter(**where)["value"].drop_nulls():
            rulings = runs.read_table(run, "gates").filter(**where, condition="max_drop")
            # Of several limits on one value, the nearest to this gate's.
            nearest = rulings.sort((pl.col("target").cast(pl.Float64) - gate.max_drop).abs())
            yield Level(date, value, *next(nearest.select("passed", "reference").iter_rows(), (None, None)))


def _measure_alike(ours: dict[str, Any], theirs: dict[str, Any], metric: str) -> bool:
    """The output may have moved, alone or along with the inputs."""
    roots = (("/", "/"), (ours["output"], theirs["output"]))
    return any(_measurement(ours, metric, one) == _measurement(theirs, metric, other) for one, other in roots)


def _split_alike(split: Split | None, date: datetime.date, other: Manifest) -> bool:
    """A day in `at` says nothing, as a scheduler may write it for each night. {date-7} and {date-1} do differ."""
    if not split or not other.job.get("split"):
        return not split and not other.job.get("split")
    earlier = msgspec.convert(other.job["split"], Split)
    ours, theirs = plan_split(split, date), plan_split(earlier, other.date)
    if all("{date" in (one.at or "") for one in (split, earlier)):
        return ours.measure == theirs.measure and ours.windows[0].start - theirs.windows[0].start == date - other.date
    return ours.measure == theirs.measure


def _measurement(job: dict[str, Any], metric: str, root: str) -> list[object]:
    """The settings of a job that say what a metric measures, with paths from `root`. Those of models say nothing.

    Nor do dates, which a scheduler may write into each night's job in place of {date}.
    """
    inputs = {table: job[table] for table in DECLARED if job.get(table)}
    truth = next(inputs[table] for table in inputs if DECLARED[table].has_evaluated_users)
    paths = [truth["path"]] if isinstance(truth["path"], str) else truth["path"]
    return [
        {
            _DAY.sub("{date}", posixpath.relpath(path, root))
            for path in paths
            if {"truth", "events", "log"} & inputs.keys()
        },
        {table: _DAY.sub("{date}", spec["where"]) for table, spec in inputs.items() if spec["where"]},
        [
            job["ties"],
            job.get("exclude") or None,
            *(truth.get(key) for key in ("columns", "threshold", "rating", "repeats")),
        ],
        [plain_name(text) for name, text in truth.get("ratios", {}).items() if plain_name(name) == metric],
        [spec["missing"] for spec in inputs.values() if spec.get("missing") not in (None, "drop", "refuse")],
    ]
