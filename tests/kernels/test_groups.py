import polars as pl
from hypothesis import given
from hypothesis import strategies as st
from kernels.groupings import grouped, item_rows
from polars.testing import assert_frame_equal

from evaljob.kernels.groups import Groups

ROWS = item_rows(pl.String, scattered=True)


@given(ROWS, st.booleans(), st.sampled_from(["list_index", "item_id"]))
def test_grouping_loses_no_row(rows, regroup, key):
    groups = Groups.of(rows, [key], regroup=regroup)
    assert_frame_equal(groups.frame(*rows.columns), rows, check_row_order=not regroup)
    assert len(groups) == (rows[key].n_unique() if regroup else len(rows[key].rle()))


@given(ROWS)
def test_merging_is_a_group_by_without_the_nulls(rows):
    groups = grouped(rows)
    merged = groups.with_keys(list_index=groups.keys["list_index"].replace(2, None)).merged("list_index")
    plain = rows.filter(pl.col("list_index") != 2).group_by("list_index", maintain_order=True).all()
    assert merged.keys["length"].to_list() == plain["score"].list.len().to_list()
    assert_frame_equal(merged.frame(), plain.explode("item_id", "score"))


@given(ROWS)
def test_filters_and_partitions(rows):
    groups, odd = grouped(rows), pl.col("list_index") % 2 == 1
    assert_frame_equal(groups.filter(odd).frame(), rows.filter(odd))
    assert_frame_equal(groups.filter_rows(rows["score"] > 1).frame(), rows.filter(pl.col("score") > 1))
    parts = groups.partition(groups.keys["list_index"])
    plain = rows.partition_by("list_index", as_dict=True)
    assert {(key,): part.frame().rows() for key, part in parts.items()} == {
        key: one.rows() for key, one in plain.items()
    }
