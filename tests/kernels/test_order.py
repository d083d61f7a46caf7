import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaljob.kernels.order import order

NEAR_ONE = st.integers(-4, 4).map(lambda steps: 1 + steps * 2.0**-52)
EDGES = st.sampled_from([0.0, -0.0, math.inf, -math.inf, 5e-324, -5e-324, 1e308, -1e308])
VALUES = {
    np.float64: NEAR_ONE | EDGES | st.floats(allow_nan=False),
    np.float32: st.floats(allow_nan=False, width=32),
    np.int64: st.integers(-3, 3) | st.integers(2**63 - 4, 2**63 - 1) | st.just(-(2**63)),
    np.uint64: st.integers(0, 3) | st.integers(2**63 - 2, 2**63 + 2) | st.just(2**64 - 1),
    np.uint32: st.integers(0, 2**32 - 1),
}


@pytest.mark.parametrize("dtype", VALUES)
@given(st.data(), st.booleans())
def test_order_is_exact_and_stable(dtype, data, descending):
    rows = data.draw(st.lists(st.tuples(st.sampled_from([0, 0, 1, 2**30]), VALUES[dtype]), max_size=30))
    groups, values = np.array([row[0] for row in rows], np.int32), np.array([row[1] for row in rows], dtype)
    expected = sorted(range(len(rows)), key=lambda at: (rows[at][0], -rows[at][1] if descending else rows[at][1]))
    assert order(groups, values, descending=descending).tolist() == expected


def test_order_keeps_zeros_of_either_sign_tied_among_the_smallest_numbers():
    values = np.array([0.0, -0.0, 5e-324, 0.0, -0.0, math.inf, -math.inf, -5e-324])
    assert order(np.ones(8, np.int32), values).tolist() == [6, 7, 0, 1, 3, 4, 2, 5]
