import polars as pl

from evaljob.kernels.seeded import seeded_numbers


def test_the_numbers_behind_randomization_are_fixed_and_distinct():
    assert seeded_numbers(pl.Series(["7", "", "é"]), 0).tolist() == [
        6118480821970736641,
        3075248370257862008,
        1464186293010126649,
    ]
    assert len(set(seeded_numbers(pl.int_range(100_000, eager=True), 1))) == 100_000
