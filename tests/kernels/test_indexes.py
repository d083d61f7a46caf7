import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from evaljob.kernels.indexes import distinct, index_in, number_pairs, spread, sums_by, take

NUMBERS = st.lists(st.integers(0, 5), max_size=60) | st.lists(st.integers(0, 5), max_size=60).map(sorted)


@given(NUMBERS, NUMBERS, st.sampled_from([pl.Int64, pl.String]))
def test_index_in_and_take_are_a_left_join(known, wanted, dtype):
    known, wanted = (pl.Series("key", values, pl.Int64).cast(dtype) for values in (known, wanted))
    assert distinct([known, known, wanted]).equals(pl.concat([known, wanted]).unique().sort())
    known = distinct([known])
    plain = wanted.to_frame().join(known.to_frame().with_row_index(), "key", "left", maintain_order="left")["index"]
    assert index_in(known, wanted).to_list() == plain.to_list()
    assert take(known, index_in(known, wanted)).equals(known.gather(plain))


@given(NUMBERS)
def test_sums_by_is_a_group_by(index):
    rows = pl.DataFrame({"index": index, "value": range(len(index))}, {"index": pl.Int64, "value": pl.Float64})
    plain = rows.group_by("index").sum()
    expected = [dict(plain.rows()).get(at, 0) for at in range(6)]
    assert sums_by(rows.select("value"), rows["index"], 6).to_series().to_list() == expected
    assert spread(plain["value"], plain["index"], 6).to_list() == expected


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3))))
def test_pairs_are_numbered_by_their_dense_rank(pairs):
    rows = pl.DataFrame(pairs, {"first": pl.Int64, "second": pl.Int64}, orient="row")
    first, number = number_pairs(*rows)
    assert number.to_list() == rows.select(pl.struct(pl.all()).rank("dense") - 1).to_series().to_list()
    assert first.gather(number).equals(rows["first"])
