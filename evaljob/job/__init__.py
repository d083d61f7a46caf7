"""The job file: its models, how it is read, and its date templates."""

from evaljob.job.load import build, load
from evaljob.job.model import Cluster, Gate, Input, Job, Predictions, Scores, Statistics, Truth

__all__ = ["Cluster", "Gate", "Input", "Job", "Predictions", "Scores", "Statistics", "Truth", "build", "load"]
