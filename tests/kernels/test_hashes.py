import numpy as np
import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from kernels.groupings import end_to_end, groups_of

from evaljob.kernels import hashes


@given(groups_of(st.integers(100, 120) | st.just(2**24 - 1)))
@example([[100, 101], [101, 101], [102, 103]])
@example([[100], [100], [100], [100], [100], [*range(100, 120), 100]])
def test_groups_with_equal_hashes(groups):
    expected = [at for at, group in enumerate(groups) if len(set(group)) < len(group)]
    values, lengths = end_to_end(groups, np.uint32)
    assert hashes.groups_with_equal_hashes(values << 8, lengths).tolist() == expected


@pytest.mark.parametrize("length", [2, 3, 10, 64, 65, 128, 129, 300])
@pytest.mark.parametrize("is_even", [True, False])
def test_a_repeat_is_found_in_whichever_group_it_lies(length, is_even):
    for culprit in (0, 1, 63, 64, 130):
        groups = [list(range(1000, 1000 + length - (at % 2 and not is_even))) for at in range(131)]
        groups[culprit] = [*range(1000, 999 + length), 1000]
        values, lengths = end_to_end(groups, np.uint32)
        assert hashes.groups_with_equal_hashes(values << 8, lengths).tolist() == [culprit]


def test_only_integers_of_32_bits_have_exact_hashes():
    narrow = [0, 1, 2**31, 2**32 - 1]
    hashed, is_exact = hashes.hashes(pl.Series(narrow))
    assert (len(set(hashed)), is_exact) == (4, True)
    for other in (-1, 2**32):
        with_other, is_exact = hashes.hashes(pl.Series([*narrow, other]))
        assert (with_other[:4].tolist(), is_exact) == (hashed.tolist(), False)
    assert not hashes.hashes(pl.Series(["1"]))[1]
