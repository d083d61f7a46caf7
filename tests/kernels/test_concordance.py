import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st
from kernels.groupings import end_to_end, grouped, groups_of
from polars.testing import assert_frame_equal

from evaljob.kernels.concordance import Concordance, smaller_before


@given(groups_of(st.integers(0, 4) | st.integers(0, 70_000)))
def test_smaller_before(groups):
    expected = [sum(other < level for other in group[:at]) for group in groups for at, level in enumerate(group)]
    assert smaller_before(*end_to_end(groups, np.int64)).tolist() == expected


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(1, 3), st.integers(1, 4)), min_size=1, max_size=25))
def test_counts_are_those_of_a_self_join(rows):
    rows = pl.DataFrame(sorted(rows, key=lambda row: row[0]), ["list_index", "rating", "prediction"], orient="row")
    rows = rows.with_row_index()
    rating, prediction = (pl.col(f"{name}_right") - pl.col(name) for name in ("rating", "prediction"))
    conditions = {
        "predicted_above": prediction > 0,
        "predicted_ties": prediction == 0,
        "truly_above": rating > 0,
        "true_ties": rating == 0,
        "concordant": (prediction > 0) & (rating > 0),
        "discordant": (prediction > 0) & (rating < 0),
    }
    plain = rows.join(rows, "list_index").group_by("index").agg(**{name: one.sum() for name, one in conditions.items()})
    found = Concordance(grouped(rows)).columns(rows).select(plain.columns)
    assert_frame_equal(found, plain, check_row_order=False, check_dtypes=False)
