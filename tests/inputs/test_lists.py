"""What orders a list, what tells lists apart, and what is no item at all."""

import polars as pl
import pytest
from inputs.samples import (
    GOOD,
    POOR,
    SHARDED,
    TRUTH,
    lay_out,
    many_users,
    means,
    mrr,
    refusal,
    rules,
    scored,
    write,
)

import evaljob
from evaljob import Input

FORMATS = ["parquet", "csv", "jsonl"]
MANY_TRUTH, MANY = many_users()


def as_structs(lists):
    return lists.group_by("user_id").agg(items=pl.struct(pl.exclude("user_id")))


@pytest.mark.parametrize("name", ["request_id", "impression_id", "session_id", "requestId"])
def test_each_request_of_a_log_is_a_list(name):
    log = pl.DataFrame({"user_id": 1, name: [7, 7, 8, 8], "item_id": [1, 2, 3, 4], "score": [9, 8, 2, 1]})
    log = log.with_columns(clicked=pl.Series([1, 0, 0, 1]))
    assert means(evaljob.evaluate(log=log, metrics=["mrr"])) == {"model": 0.75}
    assert "several values of 'list_id'" in refusal(TRUTH, log)


def test_a_request_is_finer_than_its_session():
    log = scored(GOOD).with_columns(request_id="user_id", user_id=1, session_id=1, click=pl.Series([1, 0, 0, 1]))
    assert means(evaljob.evaluate(log=log, metrics=["mrr"])) == {"model": 0.75}


@pytest.mark.parametrize("shape", [lambda rows: rows, as_structs])
def test_a_position_must_agree_with_the_score(shape):
    lists = POOR.rename({"rank": "position"})
    assert "different orders" in refusal(TRUTH, shape(lists.with_columns(score=pl.col("position"))))
    assert mrr(TRUTH, shape(lists.with_columns(score=0.5))) == {"model": 0.5}


@pytest.mark.parametrize("name", ["position", "rank"])
def test_what_columns_names_wins(name):
    lists = scored(GOOD).hstack([POOR["rank"].alias(name)])
    assert mrr(TRUTH, Input(lists, columns={"score": "score"})) == {"model": 1}
    assert mrr(TRUTH, Input(lists, columns={"rank": name})) == {"model": 0.5}


def test_a_true_rank_wins_with_a_note():
    found = evaljob.evaluate(TRUTH, scored(GOOD).hstack([POOR["rank"]]), ["mrr"])
    assert means(found) == {"model": 0.5}
    assert list(rules(found)) == ["rank_over_score"]


@pytest.mark.parametrize("layout", ["sorted", "scattered"])
def test_positions_are_checked_in_any_layout_and_beside_other_models(tmp_path, layout):
    lists = scored(MANY).hstack([MANY["rank"].alias("position")])
    models = {"a": lay_out(tmp_path / "a", lists, layout), "b": MANY, "c": scored(MANY)}
    assert mrr(MANY_TRUTH, models, cluster=SHARDED) == dict.fromkeys("abc", 0.5)
    lists[7, "score"] = 5
    assert "1 user, such as 2" in refusal(MANY_TRUTH, lay_out(tmp_path / "a", lists, layout), cluster=SHARDED)


@pytest.mark.parametrize("layout", ["sorted", "scattered"])
@pytest.mark.parametrize("users", [1, 60, 100])
def test_ranks_from_0_beside_ranks_from_1_are_refused(tmp_path, layout, users):
    lists = MANY.with_columns(pl.col("rank") - (pl.col("user_id") < users))
    assert "do not all start at 0" in refusal(MANY_TRUTH, lay_out(tmp_path, lists, layout))


def test_ranks_from_0_may_have_gaps():
    lists = MANY.filter(pl.col("item_id") != 1).with_columns(pl.col("rank") - 1)
    assert mrr(MANY_TRUTH, {"zero": lists, "one": MANY, "structs": as_structs(lists)}) == dict.fromkeys(
        ["zero", "one", "structs"], 0.5
    )


PADDED = pl.DataFrame({"user_id": [1, 1, 1, 2, 2, 2], "item_id": [10, -1, -1, -1, -1, -1], "rank": [1, 2, 3] * 2})
SHAPES = {
    "ranks": lambda rows: rows,
    "made-up ranks": lambda rows: rows.with_columns(rank=pl.Series([1, 0, 0, 0, 0, 0])),
    "scores": lambda rows: rows.drop("rank").with_columns(score=pl.Series([0.5, *[None] * 5])),
    "lists": lambda rows: rows.group_by("user_id").agg("item_id"),
    "structs": lambda rows: as_structs(scored(rows)),
}


@pytest.mark.parametrize("dtype", [pl.Int32, pl.String, pl.Float64])
@pytest.mark.parametrize("shape", SHAPES)
def test_padding_is_no_item(tmp_path, shape, dtype):
    lists, metrics = SHAPES[shape](PADDED.cast({"item_id": dtype})), ["user_coverage@3", "novelty@3", "mrr", "auc"]
    models = {"file": write(tmp_path / "a.parquet", lists), "frame": lists, "plain": PADDED.head(1)}
    found = evaljob.evaluate(TRUTH, models, metrics, train=POOR.with_columns(user_id=pl.col("item_id")))
    values = found.summary.pivot("model", index="metric", values="value")
    assert values["file"].to_list() == values["frame"].to_list() == values["plain"].to_list()
    assert found.audit.filter(rule="padding").select("model", "count").rows() == [("file", 5), ("frame", 5)]


def test_an_item_minus_1_of_another_input_is_an_item():
    assert mrr(TRUTH.with_columns(item_id=-1), PADDED) == {"model": 0.75}
    log = PADDED.with_columns(rating=pl.col("rank") == 2)
    assert means(evaljob.evaluate(log=log, metrics=["mrr"])) == {"model": 0.75}


def test_recboles_files_are_read_with_their_tags(tmp_path):
    (tmp_path / "ml.item").write_text("item_id:token\tclass:token_seq\n10\tAnimation Comedy\n11\tComedy\n")
    (tmp_path / "ml.inter").write_text("user_id:token\titem_id:token\trating:float\n1\t10\t0\n1\t11\t4\n")
    items = Input(str(tmp_path / "ml.item"), columns={"features": "class"})
    found = evaljob.evaluate(str(tmp_path / "ml.inter"), GOOD, ["mrr", "diversity@2"], items=items)
    assert found.summary["value"].to_list() == pytest.approx([0.5, 1 - 0.5**0.5])


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("column", ["user_id", "item_id"])
@pytest.mark.parametrize("spelling", ["9.78E+12", "9,78031E+12", "1e+05"])
def test_ids_spoilt_by_a_spreadsheet_are_refused(tmp_path, suffix, column, spelling):
    truth = write(tmp_path / f"truth.{suffix}", TRUTH.with_columns(pl.Series(column, ["a+b", spelling])))
    assert "scientific notation in 1 row" in refusal(truth, GOOD)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_sole_model_without_rows_scores_0(tmp_path, shape):
    write(tmp_path / "recs/date=2026-01-01/model=prod/part-0.parquet", SHAPES[shape](PADDED).clear())
    assert mrr(TRUTH, str(tmp_path / "recs")) == {"prod": 0}
