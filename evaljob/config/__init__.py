"""The job file: its models, how it is read, and its date templates."""

from evaljob.config.load import build, load
from evaljob.config.model import Cluster, Gate, Input, Job, Log, Predictions, Scores, Split, Statistics, Truth

__all__ = [
    "Cluster",
    "Gate",
    "Input",
    "Job",
    "Log",
    "Predictions",
    "Scores",
    "Split",
    "Statistics",
    "Truth",
    "build",
    "load",
]
