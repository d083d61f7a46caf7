import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from evaljob.kernels.stack import Stack


@given(st.lists(st.lists(st.none() | st.floats(-9, 9), max_size=5), min_size=1, max_size=4))
def test_a_stack_is_its_parts_end_to_end(columns):
    parts = [pl.DataFrame({"a": pl.Series(one, dtype=pl.Float64)}).with_columns(b=-pl.col("a")) for one in columns]
    stack = Stack(sum(map(len, parts)))
    for part in parts:
        stack.add(part)
    assert stack.frame().equals(pl.concat(parts))
