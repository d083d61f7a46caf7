"""Repeated trainings of one model, however the files mark them."""

import polars as pl
import pytest
from inputs.samples import GOOD, POOR, SHARDED, TRUTH, lay_out, many_users, means, mrr, named, refusal, scored, write

import evaljob

MANY_TRUTH, SECOND = many_users()
FIRST = SECOND.with_columns(rank=(pl.col("rank") + 1) % 3 + 1)


def seeded(lists, model, seed):
    return named(lists, model).with_columns(seed=pl.lit(seed, pl.Int64))


TRAININGS = [("als", 1, FIRST), ("als", 2, SECOND), ("als", 10, SECOND), ("bpr", 1, FIRST), ("pop", None, SECOND)]
EXPECTED = pytest.approx({"als": 2 / 3, "bpr": 1, "pop": 0.5})


@pytest.mark.parametrize("layout", ["sorted", "scattered"])
def test_a_seed_column_marks_trainings(tmp_path, layout):
    lists = pl.concat(seeded(lists, model, seed) for model, seed, lists in TRAININGS)
    assert mrr(MANY_TRUTH, lay_out(tmp_path / "recs", lists, layout), cluster=SHARDED) == EXPECTED


def test_a_seed_folder_marks_trainings(tmp_path):
    for model, seed, lists in TRAININGS:
        write(tmp_path / "recs" / model / (f"seed={seed}" if seed else "") / "part-0.parquet", lists)
    assert mrr(MANY_TRUTH, f"{tmp_path}/recs/*", cluster=SHARDED) == EXPECTED


def test_each_training_has_its_own_first_rank_and_padding():
    padded = GOOD.with_columns(pl.col("item_id").replace(10, -1))
    lists = pl.concat([seeded(POOR.with_columns(pl.col("rank") - 1), "als", 1), seeded(padded, "als", 2)])
    assert mrr(TRUTH, lists) == {"als": 0.5}


def test_errors_are_averaged_over_seeds_and_not_the_predictions():
    predictions = pl.concat(seeded(TRUTH.with_columns(prediction=value), "als", value) for value in (2, 4))
    assert means(evaljob.evaluate(TRUTH.with_columns(rating=3), predictions=predictions, metrics=["mae"])) == {"als": 1}


def test_a_model_has_seeds_in_all_rows_or_none():
    assert "and rows without" in refusal(TRUTH, pl.concat([seeded(GOOD, "als", 1), seeded(POOR, "als", None)]))


@pytest.mark.parametrize("wide", [False, True])
def test_scores_of_a_user_are_averaged_over_seeds(wide):
    scores = pl.DataFrame({"user_id": [1, 1, 2, 2], "seed": [1, 2, 1, 2], "a": [0, 1, 1, 1], "b": [0, 0, 0, 1]})
    long = scores.unpivot(index=["user_id", "seed"], variable_name="model", value_name="ndcg")
    results = evaljob.evaluate(scores=evaljob.Scores(scores if wide else long, wide=wide))
    assert means(results) == {"a": 0.75, "b": 0.25}
    assert results.summary["seed_std"].to_list() == pytest.approx([0.5**0.5 / 2] * 2)


@pytest.mark.parametrize("columns", [{}, {"user_id": "seed"}])
def test_without_users_the_seeds_are_the_units(columns):
    scores = pl.DataFrame({"seed": [1, 2, 3], "a": [0.5, 0.75, 1], "b": [0.25, 0.25, 0.25]})
    results = evaljob.evaluate(scores=evaljob.Scores(scores, wide=True, columns=columns))
    assert means(results) == {"a": 0.75, "b": 0.25}


@pytest.mark.parametrize(("seeds", "expected"), [([None], 0.5), ([7], 0.5), ([1, 2], 0)])
def test_earlier_lists_match_by_seed_or_else_by_model(seeds, expected):
    lists = {1: GOOD, 2: POOR}
    today = pl.concat(seeded(scored(rows), "als", seed) for seed, rows in lists.items())
    earlier = pl.concat(seeded(lists.get(seed, GOOD), "als", seed) for seed in seeds)
    previous = earlier.with_columns(date=pl.lit("2020-01-01"))
    assert means(evaljob.evaluate(TRUTH, today, ["temporal_diversity@1"], previous=previous)) == {"als": expected}
