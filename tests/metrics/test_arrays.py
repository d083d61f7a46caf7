"""The NumPy kernels against plain loops."""

import math

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from evaljob import arrays

NEAR_ONE = st.integers(-4, 4).map(lambda steps: 1 + steps * 2.0**-52)
EDGES = st.sampled_from([0.0, -0.0, math.inf, -math.inf, 5e-324, -5e-324, 1e308, -1e308])
VALUES = {
    np.float64: NEAR_ONE | EDGES | st.floats(allow_nan=False),
    np.float32: st.floats(allow_nan=False, width=32),
    np.int64: st.integers(-3, 3) | st.integers(2**63 - 4, 2**63 - 1) | st.just(-(2**63)),
    np.uint64: st.integers(0, 3) | st.integers(2**63 - 2, 2**63 + 2) | st.just(2**64 - 1),
    np.uint32: st.integers(0, 2**32 - 1),
}


def groups_of(values):
    return st.lists(st.lists(values, min_size=1, max_size=12), max_size=8)


def end_to_end(groups, dtype):
    return np.array([value for group in groups for value in group], dtype), np.array(list(map(len, groups)), np.int64)


@pytest.mark.parametrize("dtype", VALUES)
@given(st.data(), st.booleans())
def test_order_is_exact_and_stable(dtype, data, descending):
    rows = data.draw(st.lists(st.tuples(st.sampled_from([0, 0, 1, 2**30]), VALUES[dtype]), max_size=30))
    groups, values = np.array([row[0] for row in rows], np.int32), np.array([row[1] for row in rows], dtype)
    expected = sorted(range(len(rows)), key=lambda at: (rows[at][0], -rows[at][1] if descending else rows[at][1]))
    assert arrays.order(groups, values, descending=descending).tolist() == expected


def test_order_keeps_zeros_of_either_sign_tied_among_the_smallest_numbers():
    values = np.array([0.0, -0.0, 5e-324, 0.0, -0.0, math.inf, -math.inf, -5e-324])
    assert arrays.order(np.ones(8, np.int32), values).tolist() == [6, 7, 0, 1, 3, 4, 2, 5]


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 4))))
def test_spans_and_places(pairs):
    starts, lengths = np.array(pairs, np.int64).reshape(-1, 2).T
    assert arrays.spans(starts, lengths).tolist() == [start + at for start, length in pairs for at in range(length)]
    assert arrays.places(lengths).tolist() == [at for _, length in pairs for at in range(length)]


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 1))))
def test_runs_end_where_any_column_changes(rows):
    starts, lengths = arrays.runs(*np.array(rows, np.int64).reshape(-1, 2).T)
    assert starts.tolist() == [at for at, row in enumerate(rows) if not at or row != rows[at - 1]]
    assert (starts + lengths).tolist() == [*starts[1:], len(rows)][: len(starts)]


@given(groups_of(st.integers(0, 3)))
def test_with_previous_never_looks_across_groups(groups):
    values, lengths = end_to_end(groups, np.int64)
    expected = [at > 0 and value < group[at - 1] for group in groups for at, value in enumerate(group)]
    assert arrays.with_previous(np.less, values, arrays.starts_of(lengths)).tolist() == expected


@given(groups_of(st.integers(100, 120) | st.just(2**24 - 1)))
@example([[100, 101], [101, 101], [102, 103]])
@example([[100], [100], [100], [100], [100], [*range(100, 120), 100]])
def test_groups_with_equal_hashes(groups):
    expected = [at for at, group in enumerate(groups) if len(set(group)) < len(group)]
    values, lengths = end_to_end(groups, np.uint32)
    assert arrays.groups_with_equal_hashes(values << 8, lengths).tolist() == expected


@pytest.mark.parametrize("length", [2, 3, 10, 64, 65, 128, 129, 300])
@pytest.mark.parametrize("is_even", [True, False])
def test_a_repeat_is_found_in_whichever_group_it_lies(length, is_even):
    for culprit in (0, 1, 63, 64, 130):
        groups = [list(range(1000, 1000 + length - (at % 2 and not is_even))) for at in range(131)]
        groups[culprit] = [*range(1000, 999 + length), 1000]
        values, lengths = end_to_end(groups, np.uint32)
        assert arrays.groups_with_equal_hashes(values << 8, lengths).tolist() == [culprit]


def test_only_integers_of_32_bits_have_exact_hashes():
    narrow = [0, 1, 2**31, 2**32 - 1]
    hashed, is_exact = arrays.hashes(pl.Series(narrow))
    assert (len(set(hashed)), is_exact) == (4, True)
    for other in (-1, 2**32):
        with_other, is_exact = arrays.hashes(pl.Series([*narrow, other]))
        assert (with_other[:4].tolist(), is_exact) == (hashed.tolist(), False)
    assert not arrays.hashes(pl.Series(["1"]))[1]


@given(groups_of(st.integers(0, 4) | st.integers(0, 70_000)))
def test_smaller_before(groups):
    expected = [sum(other < level for other in group[:at]) for group in groups for at, level in enumerate(group)]
    assert arrays.smaller_before(*end_to_end(groups, np.int64)).tolist() == expected
