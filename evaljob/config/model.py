"""The job file as typed, frozen models."""

import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from evaljob.inputs.declared import DECLARED

Format = Literal["parquet", "csv", "tsv", "jsonl", "trec"]
Correction = Literal["holm", "bonferroni", "bh", "by", "none"]
Repeats = Literal["max", "latest", "sum"]
Count = Annotated[int, Meta(ge=1)]
Amount = Annotated[float, Meta(ge=0)]
Percentage = Annotated[str, Meta(pattern=r"^(\d+\.?\d*|\.\d+) ?%$")]


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Input(Settings, frozen=True):
    path: str | list[str] = []
    where: str | None = None
    columns: dict[str, str] = {}
    format: Format | None = None
    separator: str | None = None
    names: list[str] | None = None
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None

    @property
    def paths(self) -> list[str]:
        return [self.path] if isinstance(self.path, str) else self.path


class Truth(Input, frozen=True):
    threshold: float | None = None
    rating: str | float | None = None
    repeats: Repeats | None = None


class Log(Truth, frozen=True):
    models: list[str] = []


class Train(Input, frozen=True):
    rating: str | float | None = None
    repeats: Repeats | None = None


class Predictions(Input, frozen=True):
    missing: Literal["refuse", "common"] | float = "refuse"


class Scores(Input, frozen=True):
    wide: bool = False
    lower_is_better: list[str] = []
    higher_is_better: list[str] = []
    missing: Literal["drop"] | float | None = None
    ratios: dict[str, str] = {}
    covariates: dict[str, str] = {}


class Split(Settings, frozen=True):
    """How [events] become train and truth. config/splits.py says which keys go with each `by`."""

    by: Literal["time", "last", "random"] = "time"
    at: str | None = None
    until: str | None = None
    days: Annotated[int, Meta(ge=1, le=100_000)] | None = None
    late_days: Annotated[int, Meta(ge=0, le=100_000)] | None = None
    folds: Count | None = None
    n: Annotated[int, Meta(ge=1, le=10**9)] | None = None
    share: Annotated[float, Meta(gt=0, lt=1)] | None = None
    seed: Annotated[int, Meta(ge=0)] | None = None
    core: Annotated[int, Meta(ge=1, le=10**9)] | None = None


class Statistics(Settings, frozen=True):
    alpha: Annotated[float, Meta(gt=0, lt=0.5)] = 0.05
    correction: Correction = "holm"
    baseline: str | None = None
    margins: dict[str, Amount | Percentage] = {}
    shares: dict[str, Annotated[float, Meta(gt=0)]] = {}
    pairwise: list[str] | None = None
    omnibus: list[str] | None = None
    permutations: Annotated[int, Meta(ge=100, le=1_000_000)] = 10_000
    seed: Annotated[int, Meta(ge=0)] = 0


class Cluster(Settings, frozen=True):
    kind: Literal["threads", "processes", "scheduler", "slurm"] = "threads"
    workers: Count | None = None
    cores: Count = 1
    memory: str | Count | None = None
    scratch: str | None = None
    address: str | None = None
    tls_ca_file: str | None = None
    tls_cert: str | None = None
    tls_key: str | None = None
    queue: str | None = None
    account: str | None = None
    walltime: str = "04:00:00"
    sbatch: list[str] = []
    driver_memory: str | Count = "4GiB"
    host: str | None = None
    interface: str | None = None
    timeout: Annotated[float, Meta(gt=0)] = 600


class Gate(Settings, frozen=True):
    metric: str
    model: str
    segment: str = "all"
    not_worse_than: str | None = None
    better_than: str | None = None
    at_least: float | None = None
    at_most: float | None = None
    max_drop: Annotated[float, Meta(ge=0, le=1)] | None = None
    since: datetime.date | None = None

    @property
    def conditions(self) -> dict[str, str | float]:
        names = ("not_worse_than", "better_than", "at_least", "at_most", "max_drop")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    @property
    def rivals(self) -> list[str]:
        return [model for model in (self.not_worse_than, self.better_than) if model is not None]


class Job(Settings, frozen=True):
    """What to evaluate and where to put it. The fields are the keys of the job file."""

    output: str = "results"
    metrics: list[str] = []
    ties: Literal["expected", "trec"] = "expected"
    exclude: list[Literal["seen"]] = []
    references: list[str] = []
    report: bool = False
    segments: list[str] = []
    slices: list[str] = []
    explain: bool = False
    plugins: list[str] = []
    truth: Truth | None = None
    events: Truth | None = None
    split: Split | None = None
    recommendations: Input | None = None
    predictions: Predictions | None = None
    train: Train | None = None
    items: Input | None = None
    users: Input | None = None
    previous: Input | None = None
    log: Log | None = None
    scores: Scores | None = None
    statistics: Statistics = Statistics()
    cluster: Cluster = Cluster()
    gates: list[Gate] = []

    @property
    def inputs(self) -> dict[str, Input]:
        return {name: getattr(self, name) for name in DECLARED if getattr(self, name) is not None}

    @property
    def truth_settings(self) -> Truth:
        """Those of [truth], or of the input that stands in for it."""
        return self.truth or self.events or self.log or Truth()
