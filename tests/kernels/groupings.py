"""Small groups of rows for Hypothesis, as Groups and as the plain frame that they stand for."""

import numpy as np
import polars as pl
from hypothesis import strategies as st

from evaljob.kernels.groups import Groups

# 32-bit integers have exact hashes; the wide ones here share theirs with small ones.
ITEMS = {
    pl.Int64: st.integers(0, 6) | st.sampled_from([-1, 2**32, 2**32 + 0x61C8864F, 2**63 - 1]),
    pl.String: st.sampled_from(["a", "b", "c", "", "10", "9"]),
}


def groups_of(values):
    return st.lists(st.lists(values, min_size=1, max_size=12), max_size=8)


def end_to_end(groups, dtype):
    return np.array([value for group in groups for value in group], dtype), np.array(list(map(len, groups)), np.int64)


@st.composite
def item_rows(draw, dtype, scattered=False):
    """With list_index, item_id and score."""
    row = st.tuples(st.integers(0, 4), ITEMS[dtype], st.sampled_from([0.0, 0.5, 1.0, 2.0, 3.0]))
    schema = {"list_index": pl.Int64, "item_id": dtype, "score": pl.Float64}
    rows = pl.DataFrame(draw(st.lists(row, max_size=30)), schema, orient="row")
    return rows if scattered else rows.sort("list_index", maintain_order=True)


def grouped(rows):
    return Groups.of(rows, ["list_index"])
