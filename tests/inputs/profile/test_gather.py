import datetime
from collections import Counter

import polars as pl
import pytest

from evaljob.cli.check import describe_plan
from evaljob.config import build
from evaljob.inputs.describe import describe
from evaljob.inputs.fragments import Fragment
from evaljob.inputs.profile.gather import doubts_about, gather
from evaljob.inputs.profile.record import InputProfile
from evaljob.inputs.sources import JobInput, Training

A, B = Training("a", "1"), Training("b")
LISTS = pl.DataFrame(
    {
        "model": ["a", "a", "a", "a", "b", "b"],
        "seed": [1, 1, 1, 1, None, None],
        "fold": ["x", "x", "y", "y", "x", "x"],
        "user_id": 1,
        "item_id": [5, 6, 5, 6, 5, -1],
        "rank": [0, 1, 0, 1, 1, 2],
    }
)


def profile_of(input, rows, size):
    """With a task for every `size` rows."""
    job_input = JobInput(input, build({input: {}}), datetime.date(2026, 1, 1))
    source = describe(job_input, "rows", rows, rows.schema, keys={}, model="model", origin="rows")
    fragments = [Fragment(source, at, size, size) for at in range(0, len(rows), size)]
    return sum((gather([one], doubts_about(fragments))[input] for one in fragments), InputProfile())


@pytest.mark.parametrize("size", [1, 2, 3, 6])
def test_a_profile_is_the_same_however_the_rows_are_cut(size):
    assert profile_of("recommendations", LISTS, size) == InputProfile(
        trainings={A, B},
        ranked={A, B},
        seed_folds={(A, "x"), (A, "y")},
        folds={"x", "y"},
        rank_zero=Counter({A: 2}),
        rank_one=Counter({A: 2, B: 1}),
        padding=Counter({B: 1}),
    )


@pytest.mark.parametrize("size", [1, 2, 4])
def test_the_extremes_of_scores_leave_out_nan(size):
    scores = pl.DataFrame({"user_id": range(4), "ndcg": [-2, float("nan"), 7, None]}, strict=False)
    [ends] = profile_of("scores", scores, size).extremes.values()
    assert (min(ends), max(ends)) == (-2, 7)


def test_check_infers_nothing_from_scores_that_it_has_not_read(tmp_path):
    pl.DataFrame({"user_id": [1, 2], "rmse": [0.5, None]}).write_parquet(tmp_path / "als.parquet")
    job = build({"output": str(tmp_path), "scores": {"path": str(tmp_path / "als.parquet"), "missing": -1}})
    assert "Metrics   rmse" in describe_plan(job, datetime.date(2026, 1, 1))
