import polars as pl
from hypothesis import given
from hypothesis import strategies as st
from kernels.groupings import grouped, item_rows
from polars.testing import assert_frame_equal

from evaljob.kernels.match import ItemSets
from evaljob.kernels.ranking import Ranking

KEYS = ["list_index", "item_id"]
PLACE = pl.int_range(1, pl.len() + 1).over("list_index")


def best_first(rows, *ties):
    return (
        rows.sort("list_index", -pl.col("score"), maintain_order=True)
        .unique(KEYS, keep="first", maintain_order=True)
        .sort("list_index", -pl.col("score"), *ties)
    )


@given(item_rows(pl.String), st.integers(1, 4))
def test_the_top_is_that_of_a_sort(rows, k):
    top = Ranking.of(grouped(rows)).without_repeats().with_ties_cut([pl.col("item_id")]).top(k)
    plain = best_first(rows, "item_id").with_columns(position=PLACE).filter(pl.col("position") <= k)
    assert_frame_equal(top.groups.frame().with_columns(top.positions), plain)


@given(item_rows(pl.Int64), item_rows(pl.Int64))
def test_hits_are_those_of_a_join(rows, relevant):
    relevant = relevant.unique(KEYS, maintain_order=True).select(KEYS)
    ranking, sets = Ranking.of(grouped(rows)).without_repeats(), grouped(relevant)
    found = ranking.hits(ItemSets(sets, sets.keys["list_index"], 5), ranking.groups.keys["list_index"])
    plain = best_first(rows).with_columns(
        position=pl.col("score").rank("min", descending=True).over("list_index"),
        tie_size=pl.len().over("list_index", "score"),
    )
    plain = plain.join(relevant.with_row_index("match"), KEYS).select(found.drop("above").columns)
    assert_frame_equal(found.drop("above"), plain, check_row_order=False, check_dtypes=False)
    assert found["above"].to_list() == found.select(PLACE - 1).to_series().to_list()
