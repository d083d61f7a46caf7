import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kernels.groupings import ITEMS, grouped, item_rows
from polars.testing import assert_frame_equal

from evaljob.kernels.groups import Groups
from evaljob.kernels.repeats import as_sets, repeated_pairs, without_repeats

PAIR = pl.struct("list_index", "item_id")


@pytest.mark.parametrize("dtype", ITEMS)
@given(st.data())
def test_repeats_are_those_that_polars_finds(dtype, data):
    rows = data.draw(item_rows(dtype))
    assert_frame_equal(without_repeats(grouped(rows)).frame(), rows.filter(PAIR.is_first_distinct()))
    plain = rows.with_row_index("row").filter(PAIR.is_duplicated()).group_by(PAIR).agg("row")["row"]
    assert sorted(repeated_pairs(grouped(rows)).group_by("pair").agg("row")["row"].to_list()) == sorted(plain.to_list())


@given(st.lists(st.tuples(st.integers(0, 5), st.sampled_from([0, 1, 2, 2**32 - 1]))), st.sampled_from([0, 1, -1]))
def test_regrouped_sets_are_the_distinct_pairs(pairs, shift):
    rows = pl.DataFrame(pairs, {"user_id": pl.Int64, "item_id": pl.Int64}, orient="row") + shift
    sets = as_sets(Groups.of(rows, ["user_id"]).regrouped())
    assert sorted(sets.frame().rows()) == sorted(set(rows.rows()))
    assert sets.keys["user_id"].is_unique().all()
