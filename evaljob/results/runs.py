"""Finding and opening the runs that an output folder holds."""

import datetime
import json
import posixpath
from typing import Any

import polars as pl

from evaljob import storage
from evaljob.errors import InputError
from evaljob.results.tables import FORMAT_VERSION, SCHEMAS, Results


def is_whole(run: str) -> bool:
    return storage.stat(f"{run}/summary.parquet") is not None


def newest_by_date(output: str) -> dict[str, str]:
    """The folder of each date's newest whole run, oldest date first."""
    newest: dict[str, str] = {}
    for entry in reversed(storage.entries(f"{output}/runs")):
        date = entry.name.partition("_")[0]
        if entry.is_folder and date not in newest and is_whole(entry.path):
            newest[date] = entry.path
    return dict(reversed(newest.items()))


def latest(output: str) -> str:
    """The newest run of the newest date. A run's own folder stands for itself."""
    if runs := newest_by_date(output):
        return runs[max(runs)]
    if is_whole(output):
        return output
    raise InputError(f"{output} holds no finished run. Give the folder that the job names as `output`.")


def read_manifest(run: str) -> dict[str, Any]:
    manifest: dict[str, Any] = json.loads(storage.read(f"{run}/manifest.json"))
    return manifest


def read_table(run: str, name: str) -> pl.DataFrame:
    return pl.read_parquet(storage.read(f"{run}/{name}.parquet"))


def open_run(run: str) -> Results:
    manifest = read_manifest(run)
    if manifest["format_version"] > FORMAT_VERSION:
        raise InputError(f"{run} was written by evaljob {manifest['versions']['evaljob']}. Upgrade to open it.")
    parts = [entry.path for entry in storage.entries(f"{run}/per_user") if entry.name.endswith(".parquet")]
    per_user = pl.scan_parquet(parts, glob=False, hive_partitioning=False)
    return Results(**{name: read_table(run, name) for name in SCHEMAS}, per_user=per_user, manifest=manifest, path=run)


def run_before(output: str, date: datetime.date) -> str | None:
    """The newest run of the latest earlier date."""
    earlier = [run for day, run in newest_by_date(output).items() if day < str(date)]
    return earlier[-1] if earlier else None


def history(output: str) -> pl.DataFrame:
    """The summary of each date's newest run. Given a run's own folder, that of the output around it."""
    parent = posixpath.dirname(output)
    runs = newest_by_date(posixpath.dirname(parent) if posixpath.basename(parent) == "runs" else output)
    summaries = (read_table(run, "summary") for run in runs.values())
    return pl.concat([pl.DataFrame(schema=SCHEMAS["summary"]), *summaries], how="diagonal")
