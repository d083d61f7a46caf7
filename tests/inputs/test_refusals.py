"""Ids that match and rows that are refused: in one shard, in shards read by range, and in shuffled ones."""

import polars as pl
import pytest
from inputs.samples import GOOD, SHARDED, TRUTH, lay_out, many_users, means, mrr, named, refusal, scored, write

import evaljob

MANY_TRUTH, LISTS = many_users()
USER, ITEM, RANK = pl.col("user_id"), pl.col("item_id"), pl.col("rank")


def spoilt(frame, column, value):
    """With that value in one row."""
    is_spoilt = (USER == 77) & (ITEM == 3 * 77 + 2)
    return frame.with_columns(pl.when(is_spoilt).then(pl.lit(value)).otherwise(column).alias(column))


@pytest.fixture(params=["whole", "sorted", "scattered"])
def evaluate(request, tmp_path):
    def evaluate(truth, lists):
        paths = [lay_out(tmp_path / name, rows, request.param) for name, rows in (("truth", truth), ("als", lists))]
        return evaljob.evaluate(*paths, ["mrr"], cluster={} if request.param == "whole" else SHARDED)

    return evaluate


@pytest.mark.parametrize(
    "dtype", [pl.Int16, pl.UInt64, pl.Float32, pl.Decimal(38, 0), pl.Decimal(10, 2), pl.String, pl.Categorical], ids=str
)
def test_ids_match_by_value(evaluate, dtype):
    ids = pl.col("user_id", "item_id")
    lists = LISTS.with_columns((ids.cast(pl.String) if dtype == pl.Categorical else ids).cast(dtype))
    assert means(evaluate(MANY_TRUTH, lists)) == {"als": 0.5}


def test_ids_past_int64_stay_apart(evaluate):
    huge = pl.col("user_id", "item_id").cast(pl.UInt64) + pl.lit(2**63 - 60, pl.UInt64)
    assert means(evaluate(MANY_TRUTH.with_columns(huge.cast(pl.String)), LISTS.with_columns(huge))) == {"als": 0.5}


def test_text_keeps_its_leading_zeros(tmp_path):
    truth = pl.DataFrame({"user_id": ["NA"], "item_id": ["007"]})
    lists = pl.DataFrame({"user_id": "NA", "item_id": ["7", "007"], "rank": [1, 2]})
    assert mrr(write(tmp_path / "truth.csv", truth), write(tmp_path / "als.csv", lists)) == {"als": 0.5}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_whole_floats_match_in_text_files_too(tmp_path, suffix):
    lists = write(tmp_path / "als.csv", GOOD.cast({"item_id": pl.Float64}))
    assert mrr(write(tmp_path / f"truth.{suffix}", TRUTH), lists) == {"als": 1}


DATED = pl.concat(LISTS.filter(day == RANK).with_columns(date=pl.lit(f"2026-03-0{day}")) for day in (1, 2))
BAD_LISTS = {
    "repeated rank": (spoilt(LISTS, "rank", 1), r"'rank' repeats.*1 row.*\(77, 1\).*`where`"),
    "two dates": (DATED, r"users under several values of 'date'.*2026-03-01.*`where`"),
    "zeros": (LISTS.with_columns(USER.cast(pl.String).str.zfill(3)), r"text such as '0\d\d'.*numbers such as \d"),
    "other users": (LISTS.with_columns(USER + 1000), r"no user of truth, among 120.*like 1000.*like 0"),
    "other items": (LISTS.with_columns(ITEM + 1000), r"360 distinct items, none of them in truth.*like 1001.*like 2"),
    "null user": (spoilt(LISTS, "user_id", None), r"'user_id' is null in (at least )?1 row.*233.*IS NOT NULL"),
    "null item": (spoilt(LISTS, "item_id", None), r"'item_id' is null in (at least )?1 row.*77"),
    "null rank": (spoilt(LISTS, "rank", None), r"'rank' is null in (at least )?1 row.*77"),
    "null model": (spoilt(named(LISTS, "als"), "model", None), r"'model' is null in (at least )?1 row.*77"),
    "NaN model": (spoilt(named(LISTS, 1.0), "model", float("nan")), r"'model' is NaN in (at least )?1 row.*77"),
    "null score": (spoilt(scored(LISTS), "score", None), r"'score' is null in (at least )?1 row.*77"),
    "NaN score": (spoilt(scored(LISTS), "score", float("nan")), r"'score' is NaN in (at least )?1 row.*77"),
    "NaN user": (spoilt(LISTS, "user_id", float("nan")), r"'user_id' is not a whole number in (at least )?1 row"),
}


@pytest.mark.parametrize("fault", BAD_LISTS)
def test_bad_lists_are_refused_with_file_column_and_examples(evaluate, fault):
    lists, message = BAD_LISTS[fault]
    with pytest.raises(evaljob.InputError, match=message) as caught:
        evaluate(MANY_TRUTH, lists)
    assert "als/part-" in str(caught.value)


@pytest.mark.parametrize(("column", "value"), [("rating", None), ("rating", float("nan")), ("user_id", None)])
def test_bad_truth_is_refused(evaluate, column, value):
    with pytest.raises(evaljob.InputError, match=rf"truth/part-\d.parquet: column '{column}' is (null|NaN) in"):
        evaluate(spoilt(MANY_TRUTH.with_columns(rating=5.0), column, value), LISTS)


def test_a_model_that_only_misses_is_not_refused():
    assert mrr(TRUTH, GOOD.with_columns(ITEM + 1000)) == {"model": 0}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (RANK - 2, "'rank' is negative in 2 rows"),
        (RANK / 2, "'rank' is not a whole number in 2 rows"),
        (RANK * 10**9, "the limit is 10,000,000"),
        (RANK.cast(pl.Date), "must be numbers"),
        (pl.concat_list(RANK), "'rank' holds values of type List"),
        (pl.struct(USER), "'user_id' holds values of type Struct"),
        (ITEM * 2.0**53, "may have lost digits"),
    ],
)
def test_values_that_are_no_ranks_or_ids_are_refused(change, message):
    assert message in refusal(TRUTH, GOOD.with_columns(change))


@pytest.mark.parametrize("column", ["model", "fold"])
def test_ids_taken_for_labels_are_refused_at_the_limit(column):
    lists = pl.DataFrame({"user_id": 1, "item_id": 10, "rank": 1, column: range(50_000)})
    assert f"Check which column of [recommendations] is the {column}" in refusal(TRUTH, lists)


@pytest.mark.parametrize("ours", ["user_id", "fold"])
@pytest.mark.parametrize(
    ("label", "values"),
    [("trial", [1, 2]), ("Run ID", [1, 2]), ("Dataset", ["ml", "yelp"]), ("Corpus", ["ml", "yelp"])],
)
def test_a_label_of_wide_scores_is_no_model(tmp_path, label, values, ours):
    path = write(tmp_path / "runs.csv", pl.DataFrame({label: values, "als": [0.25, 0.75], "run1": [0.5, 1]}))
    with pytest.raises(evaljob.InputError, match=f"--set '?scores.columns.user_id={label}") as caught:
        evaljob.evaluate(scores=evaljob.Scores(path, wide=True))
    assert f'columns = {{ {ours} = "{label}" }}' in str(caught.value)
    scores = evaljob.Scores(path, wide=True, columns={ours: label})
    assert means(evaljob.evaluate(scores=scores)) == {"als": 0.5, "run1": 0.75}


def test_too_many_segments_are_refused():
    users = pl.DataFrame({"user_id": range(5000), "zip": range(5000)})
    assert "Group the values of 'zip'" in refusal(TRUTH, GOOD, users=users, segments=["zip"])


@pytest.mark.parametrize("label", ["trial", "n_users"])
def test_a_label_of_long_scores_is_no_metric(label):
    scores = pl.DataFrame({"model": list("aabb"), label: [1, 2, 3, 4], "ndcg": [0.25, 0.75, 0, 0.5]})
    with pytest.raises(evaljob.InputError, match=f"'{label}' would be compared as a metric"):
        evaljob.evaluate(scores=scores)
    assert means(evaljob.evaluate(scores=scores, metrics=["ndcg"])) == {"a": 0.5, "b": 0.25}


def test_a_summary_is_no_fold_of_a_frame():
    scores = pl.DataFrame({"fold": ["1", "2", "Mean"], "als": [0.2, 0.4, 0.3], "bpr": [0.1, 0.1, 0.1]})
    with pytest.raises(evaljob.InputError, match="'Mean', which looks like a summary"):
        evaljob.evaluate(scores=evaljob.Scores(scores, wide=True))
