"""Sizes past which a job is refused. All lie well above real use."""

from evaljob.errors import InputError

MOST = {
    "models": 1_000,
    "metrics": 500,
    "cutoffs": 100,
    "segments": 1_000,
    "slices": 200,
    "folds": 100,
    "positions in a list": 10_000_000,
    "comparisons (folds × segments × metrics × models²)": 50_000_000,
}


def enforce(what: str, count: int, fix: str) -> None:
    if count > MOST[what]:
        raise InputError(f"The job has {count:,} {what}, and the limit is {MOST[what]:,}. {fix}")
