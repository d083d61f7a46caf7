"""What a run was made from, and the key that tells whether it must be made again."""

import datetime
import hashlib
import importlib
import json
import platform
from collections.abc import Iterable
from typing import Any, Self

import msgspec

from evaljob import __version__
from evaljob.config import Job
from evaljob.inputs.readings import Reading
from evaljob.metrics import Metric

FORMAT_VERSION = 1


class InputFile(msgspec.Struct):
    path: str
    size: int
    modified_ns: int


class MetricDescription(msgspec.Struct):
    series: str  # the name without its cutoff
    k: int | None
    formula: str
    direction: str
    kind: str

    @classmethod
    def of(cls, metric: Metric) -> Self:
        series, _, k = metric.name.rpartition("@")
        series, cutoff = (series, int(k)) if series and k.isdecimal() else (metric.name, None)
        return cls(series, cutoff, metric.formula, metric.direction, metric.kind)


class Tasks(msgspec.Struct):
    """Each wrote one file of `per_user`."""

    computed: int
    reused: int


class Shards(msgspec.Struct):
    count: int
    shuffle_files: int


class Manifest(msgspec.Struct, kw_only=True):
    """What manifest.json holds. A new field needs a default, so that older runs still open."""

    format_version: int = FORMAT_VERSION
    run_id: str
    date: datetime.date
    key: str
    job: dict[str, Any]  # not a Job, whose keys change between versions
    readings: list[Reading] = []
    models: list[str]
    tables: list[str] = msgspec.field(
        default_factory="summary pairwise omnibus audit gates bins residuals holdout".split
    )
    design: dict[str, Any]
    metrics: dict[str, MetricDescription]
    versions: dict[str, str]
    timings: dict[str, float]  # seconds, by phase
    tasks: Tasks
    shards: Shards
    inputs: dict[str, list[InputFile]]


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]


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


def versions() -> dict[str, str]:
    packages = ("evaljob", "polars", "pyarrow", "numpy", "scipy", "dask")
    loaded = {name: importlib.import_module(name).__version__ for name in packages}
    return {"python": platform.python_version(), **loaded}
