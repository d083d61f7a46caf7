import pytest
from hypothesis import given
from hypothesis import strategies as st
from kernels.groupings import ITEMS, grouped, item_rows

from evaljob.kernels.match import ItemSets


@pytest.mark.parametrize("dtype", ITEMS)
@given(st.data())
def test_matching_is_a_join(dtype, data):
    keys = ["list_index", "item_id"]
    wanted, listed = (data.draw(item_rows(dtype)).unique(keys, maintain_order=True) for _ in range(2))
    sets, lists = ItemSets(grouped(wanted), grouped(wanted).keys["list_index"], 5), grouped(listed)
    held = listed.join(wanted, keys, "left", maintain_order="left")["score_right"].is_not_null()
    assert sets.holds(lists, lists.keys["list_index"]).to_list() == held.to_list()
    rows = wanted.join(listed.with_row_index(), keys, "left", maintain_order="left")["index"]
    assert sets.rows_in(lists, lists.keys["list_index"]).to_list() == rows.to_list()
