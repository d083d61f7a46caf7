"""Shards, row order and files change no statistic."""

import functools
import operator

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from same import assert_same, assert_same_run
from scipy import stats as scipy
from stats.samples import PAIRED, UNPAIRED, assert_row, compare, draw, paired, ratings, separate

import evaljob
from evaljob.stats.histogram import Histogram, axis_over, count
from evaljob.stats.moments import Moments
from evaljob.stats.ranks import Counts, Ranks

TINY = {"memory": "20kB"}


def assert_sharded_alike(found, expected):
    assert found.manifest["tasks"]["computed"] > 3 * expected.manifest["tasks"]["computed"]
    assert_same_run(found, expected, abs_tol=1e-14)


@pytest.mark.parametrize(("layout", "tests"), [(paired, PAIRED), (separate, UNPAIRED)])
@pytest.mark.parametrize("order", ["sorted", "shuffled"])
def test_scores(layout, tests, order, tmp_path):
    values = draw("continuous", users=300) - 1
    values[1, :70] = np.nan  # whole shards without a complete user
    frame = layout(values).with_columns(
        discrete=draw("discrete", users=300).ravel(),
        offset=1e6 + draw("continuous", users=300, seed=1).ravel(),
        signed_zeros=np.resize([1e-15, -1e-15, 0, 1, -1], 1200),
    )
    users = frame.select("user_id", country=pl.col("user_id") % 100 // 97).unique()
    settings = {"statistics": tests | {"permutations": 500}, "users": users, "segments": ["country"]}
    moved = frame.sort("user_id") if order == "sorted" else frame.sample(fraction=1, shuffle=True, seed=0)
    for at, part in enumerate(moved.iter_slices(100)):
        part.write_parquet(tmp_path / f"{at}.parquet")
    found = evaljob.evaluate(scores=evaljob.Scores(tmp_path, missing="drop"), cluster=TINY, **settings)
    assert_sharded_alike(found, evaljob.evaluate(scores=evaljob.Scores(frame, missing="drop"), **settings))


def test_predictions():
    frame, metrics = ratings(), ["rmse", "mae", "r2", "mape", "user_mae"]
    found = evaljob.evaluate(predictions=frame.sample(fraction=1, shuffle=True, seed=0), metrics=metrics, cluster=TINY)
    assert_sharded_alike(found, evaljob.evaluate(predictions=frame, metrics=metrics))


def test_text_ids_flip_the_same_signs_as_integers():
    frame = paired(draw("discrete"))
    found, expected = (compare(rows, pairwise=["randomization"]) for rows in (frame.cast({"user_id": str}), frame))
    assert_same(found.pairwise, expected.pairwise)


def test_friedman_rounds_values_whatever_their_neighbours():
    values = np.tile([[0.1000004], [0.1000006], [0.3], [0.5]], 9).astype(np.float32)
    values[2, :4] = 0.05
    expected = scipy.friedmanchisquare(*values.astype(float).round(6))
    assert_row(compare(paired(values), omnibus=["friedman"]).omnibus, statistic=expected.statistic)


def test_the_last_digit_moves_no_value_to_another_bin():
    values = np.array([[0, 0.25, 0.5, 1]])
    assert_same(compare(paired(values * (1 - 2e-16))).bins, compare(paired(values)).bins)


PARTS = st.lists(st.lists(st.integers(-50, 50), max_size=8), min_size=2, max_size=5).filter(
    lambda parts: sum(map(len, parts)) > 1
)


def total(parts):
    return functools.reduce(operator.add, parts)


@given(PARTS, st.sampled_from([0, 1e12]))
def test_merged_moments_equal_the_whole(parts, offset):
    rows = [np.array([part, np.square(part)], float) for part in parts]
    merged = total(Moments.of(part + offset) for part in rows)
    assert_allclose(merged.mean, np.hstack(rows).mean(axis=1) + offset, rtol=1e-15, atol=1e-12)
    assert_allclose(merged.covariance, np.cov(np.hstack(rows)), rtol=1e-10, atol=1e-9)


@given(PARTS, st.sampled_from([1e-9, 0.1, 1e9]))
def test_merged_histograms_equal_the_whole(parts, scale):
    def histogram(values):
        axis = axis_over(values)
        return Histogram((axis,), count((axis,), axis.bins(values)))

    rows = [np.array(part) * scale for part in parts if part]
    merged, whole = total(map(histogram, rows)), np.concatenate(rows)
    assert merged.axes == histogram(whole).axes
    assert_array_equal(merged.sums[0], np.histogram(whole, merged.axes[0].edges)[0])


@given(st.lists(st.integers(0, 9), min_size=12, max_size=12), st.lists(st.integers(0, 9), max_size=4))
def test_merged_ranges_of_ranks_equal_the_whole(numbers, cuts):
    values = np.array(numbers, float).reshape(3, 4)
    counts = Counts.of(values).by_value()
    place = np.digitize(counts.value, sorted(cuts))
    merged = total(Ranks.of(counts.take(place == at), 3) for at in range(len(cuts) + 1))
    ranks = scipy.rankdata(values).reshape(3, 4) - 6.5
    assert_array_equal(merged.sums, ranks.sum(axis=1))
    assert (merged.squares, merged.distinct) == ((ranks**2).sum(), len(set(numbers)))


def test_moments_of_more_units_than_fit_in_one_block():
    values = np.random.default_rng(0).normal(1e6, 1, (2, 3, 100_001))
    included = values[:, 0] > 1e6
    found = Moments.of(values, included)
    for sample, kept, mean, covariance in zip(values, included, found.mean, found.covariance, strict=True):
        assert mean == pytest.approx(sample[:, kept].mean(axis=1), rel=1e-12)
        assert covariance == pytest.approx(np.cov(sample[:, kept]), abs=1e-9)
