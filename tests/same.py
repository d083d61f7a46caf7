"""Whether two ways to an answer agree."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal


def assert_same(found, expected):
    """Two stored tables in any order of rows, or two dicts of values, where a null is the same as an absent key."""
    if isinstance(expected, dict):
        found, expected = ({key: x for key, x in one.items() if x is not None} for one in (found, expected))
        assert expected
        assert found == pytest.approx(expected, rel=1e-12, abs=1e-12)
    else:
        keys = pl.selectors.string() | pl.selectors.by_name("x_low", "y_low", require_all=False)
        found, expected = (one.drop("run_id", "date").sort(keys) for one in (found, expected))
        assert_frame_equal(found, expected, rel_tol=1e-9, abs_tol=1e-14)


def assert_same_run(found, expected, abs_tol=1e-300):
    """By default even the smallest p-values must agree."""
    for name in ("summary", "pairwise", "omnibus", "audit"):
        left, right = (getattr(run, name).drop("run_id", "date") for run in (found, expected))
        assert_frame_equal(left, right, rel_tol=1e-9, abs_tol=abs_tol)
    assert_same(found.bins, expected.bins)
    assert_same(found.residuals, expected.residuals)
    left, right = (run.per_user.lazy().collect() for run in (found, expected))
    assert_frame_equal(left, right, check_row_order=False, rel_tol=0, abs_tol=1e-12)
