"""What a run was made from, and the key that tells whether it must be made again."""

import datetime
import hashlib
import json
import platform
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from evaljob import __version__
from evaljob.job import Job
from evaljob.metrics import Metric
from evaljob.storage import Entry


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]


def fingerprints(files: Mapping[str, Iterable[Entry]]) -> dict[str, list[dict[str, Any]]]:
    return {
        table: [{"path": entry.path, "size": entry.size, "modified_ns": entry.modified_ns} for entry in entries]
        for table, entries in files.items()
    }


def run_key(
    job: Job, date: datetime.date, inputs: Any, metrics: Iterable[Metric], plugin_sources: Iterable[str]
) -> str:
    settings = msgspec.to_builtins(job)
    del settings["cluster"]
    # A metric registered in a notebook has no plug-in file, but its expression shows a change.
    expressions = [
        (hashlib.sha256(metric.expression.meta.serialize()).hexdigest(), metric.table, metric.direction)
        for metric in metrics
    ]
    return digest(date, settings, inputs, expressions, list(plugin_sources), __version__)


def describe_metrics(metrics: Iterable[Metric]) -> dict[str, dict[str, Any]]:
    described = {}
    for metric in metrics:
        series, _, k = metric.name.rpartition("@")
        described[metric.name] = {
            "series": series if series and k.isdecimal() else metric.name,
            "k": int(k) if series and k.isdecimal() else None,
            "formula": metric.formula,
            "direction": metric.direction,
            "kind": metric.kind,
        }
    return described


def versions() -> dict[str, str]:
    libraries = {name: sys.modules[name].__version__ for name in ("polars", "pyarrow", "numpy", "scipy", "dask")}
    return {"evaljob": __version__, "python": platform.python_version(), **libraries}
