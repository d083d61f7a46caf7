import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from kernels.groupings import end_to_end, groups_of

from evaljob.kernels import arrays


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 4))))
def test_spans_and_places(pairs):
    starts, lengths = np.array(pairs, np.int64).reshape(-1, 2).T
    assert arrays.spans(starts, lengths).tolist() == [start + at for start, length in pairs for at in range(length)]
    assert arrays.places(lengths).tolist() == [at for _, length in pairs for at in range(length)]


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 1))))
def test_ranges_end_where_any_column_changes(rows):
    starts, lengths = arrays.equal_ranges(*np.array(rows, np.int64).reshape(-1, 2).T)
    assert starts.tolist() == [at for at, row in enumerate(rows) if not at or row != rows[at - 1]]
    assert (starts + lengths).tolist() == [*starts[1:], len(rows)][: len(starts)]


@given(groups_of(st.integers(0, 3)))
def test_with_previous_never_looks_across_groups(groups):
    values, lengths = end_to_end(groups, np.int64)
    expected = [at > 0 and value < group[at - 1] for group in groups for at, value in enumerate(group)]
    assert arrays.with_previous(np.less, values, arrays.starts_of(lengths)).tolist() == expected
