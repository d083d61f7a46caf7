import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kernels.groupings import ITEMS, grouped, item_rows
from polars.testing import assert_frame_equal

from evaljob.kernels.repeats import repeated_pairs, without_repeats

PAIR = pl.struct("list_index", "item_id")


@pytest.mark.parametrize("dtype", ITEMS)
@given(st.data())
def test_repeats_are_those_that_polars_finds(dtype, data):
    rows = data.draw(item_rows(dtype))
    assert_frame_equal(without_repeats(grouped(rows)).frame(), rows.filter(PAIR.is_first_distinct()))
    plain = rows.with_row_index("row").filter(PAIR.is_duplicated()).group_by(PAIR).agg("row")["row"]
    assert sorted(repeated_pairs(grouped(rows)).group_by("pair").agg("row")["row"].to_list()) == sorted(plain.to_list())
