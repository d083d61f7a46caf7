import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kernels.groupings import grouped

from evaljob.kernels.similarity import UnitVectors


@pytest.mark.parametrize("tags", [3, 200])
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 9)), min_size=1, unique=True))
def test_similarity_is_the_sum_over_a_self_join(tags, rows):
    rows = pl.DataFrame(sorted(rows), ["list_index", "item"], orient="row")
    random = np.random.default_rng(0)
    tagged = pl.DataFrame({"item": random.integers(0, 9, 3 * tags), "tag": random.integers(0, tags, 3 * tags)}).unique()
    weighted = rows.join(tagged.with_columns(weight=pl.len().over("item") ** -0.5), "item")
    pairs = weighted.join(weighted, ["list_index", "tag"]).filter(pl.col("item") < pl.col("item_right"))
    plain = dict(pairs.group_by("list_index").agg((pl.col("weight") * pl.col("weight_right")).sum()).rows())
    vectors, lists = UnitVectors.of_tags(tagged["item"], tagged["tag"], 10), grouped(rows)
    found = vectors.similarity(lists, rows["item"], vectors.has_features.gather(rows["item"]))
    assert found.to_list() == pytest.approx([plain.get(at, 0) for at in lists.keys["list_index"]])
