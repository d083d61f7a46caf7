"""Offline evaluation of recommenders: per-user metrics at scale, and which models really differ."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from evaljob.api import evaluate, open_results, run, split
    from evaljob.config import Cluster, Gate, Input, Job, Log, Predictions, Scores, Split, Statistics, Truth
    from evaljob.errors import InputError, RunError
    from evaljob.metrics import ideal, metric, pooled, total
    from evaljob.results.tables import Results

__all__ = [
    "Cluster",
    "Gate",
    "Input",
    "InputError",
    "Job",
    "Log",
    "Predictions",
    "Results",
    "RunError",
    "Scores",
    "Split",
    "Statistics",
    "Truth",
    "evaluate",
    "ideal",
    "metric",
    "open_results",
    "pooled",
    "run",
    "split",
    "total",
]


def __getattr__(name: str) -> Any:
    """Import on first use: `--help` stays instant, and a worker can limit its threads before Polars loads."""
    if name in __all__:
        for module in ("errors", "config", "metrics", "api"):
            if hasattr(found := importlib.import_module(f"evaljob.{module}"), name):
                return getattr(found, name)
    raise AttributeError(f"module 'evaljob' has no attribute {name!r}")
