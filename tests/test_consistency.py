"""A result depends on the data and the job, and not on what else is listed, stored or run."""

import polars as pl
import pytest

import evaljob
from evaljob import InputError, report
from evaljob.job import build

TRUTH = "user_id,item_id,rating\n1,1,4\n2,1,4\n3,1,4\n"
RECS = "user_id,item_id,rank\n1,1,1\n2,2,1\n3,1,1\n"


@pytest.fixture
def run(tmp_path):
    """Each input is the text of a CSV file, or a list of them."""

    def run(inputs, date="2026-03-01", **settings):
        for table, texts in inputs.items():
            (tmp_path / table).mkdir(exist_ok=True)
            for at, text in enumerate([texts] if isinstance(texts, str) else texts):
                if not (path := tmp_path / table / f"part-{at}.csv").exists() or path.read_text() != text:
                    path.write_text(text)
            settings[table] = {"path": str(tmp_path / table), **settings.get(table, {})}
        return evaljob.run(build({"output": str(tmp_path / "results"), **settings}), date=date)

    return run


def sizes(results, column):
    rows = results.summary.filter(pl.col("segment").str.starts_with(f"{column}="))
    return dict(rows.select("segment", "n").rows())


def test_an_attribute_named_like_a_measure_stays_as_it_is_written(run):
    users = ["user_id,rating\n1,1.10\n", "user_id,rating\n2,1.1\n3,none\n"]
    found = run({"truth": TRUTH, "recommendations": RECS, "users": users}, metrics=["mrr"], segments=["rating"])
    assert sizes(found, "rating") == {"rating=1.10": 1, "rating=1.1": 1, "rating=none": 1}


def test_ids_of_text_files_are_text_to_the_user(run):
    @evaljob.metric("list")
    def starts_with_one():
        return evaljob.total(pl.col("item_id").str.starts_with("1"))

    found = run({"truth": TRUTH, "recommendations": RECS}, metrics=["starts_with_one"]).per_user.collect()
    assert found.select("user_id", "starts_with_one").rows() == [("1", 1), ("2", 0), ("3", 1)]


@pytest.mark.parametrize("more", ["", "2,5,0.5\n"])
def test_scores_that_would_become_ties_are_refused_in_text(run, more):
    recs = f"user_id,item_id,score\n1,1,1700000000000000001\n1,2,1700000000000000000\n{more}"
    with pytest.raises(InputError, match="more digits"):
        run({"truth": TRUTH, "recommendations": recs}, metrics=["mrr"])


def test_activity_is_from_train_whatever_other_segments_there_are(run):
    users = "user_id,activity,country\n1,new,a\n2,new,a\n3,old,a\n"
    inputs = {"truth": TRUTH, "recommendations": RECS, "users": users, "train": "user_id,item_id\n1,9\n2,9\n"}
    for segments in (["activity"], ["activity", "country"]):
        found = run(inputs, metrics=["mrr"], segments=segments)
        assert sizes(found, "activity") == {"activity=new": 1, "activity=light": 2}


def test_without_train_activity_is_a_column_like_any_other(run):
    inputs = {"scores": "user_id,model,score\n1,a,1\n2,a,0\n", "users": "user_id,activity\n1,new\n2,old\n"}
    assert sizes(run(inputs, segments=["activity"]), "activity") == {"activity=new": 1, "activity=old": 1}


def test_a_user_without_attributes_counts_once(run):
    predictions = "model,user_id,item_id,prediction\nm,1,1,3\nm,2,1,3\nm,3,1,3\n"
    inputs = {"truth": TRUTH, "recommendations": RECS, "predictions": predictions, "users": "user_id,country\n1,a\n"}
    audit = run(inputs, metrics=["mrr", "rmse"], segments=["country"]).audit
    assert audit.filter(rule="users_without_attributes")["count"].item() == 2


def test_a_backfill_changes_the_next_dates_drop(run, tmp_path):
    for day, hit in ((1, 1), (2, 2)):
        (tmp_path / f"top_2026-03-0{day}.csv").write_text(f"user_id,item_id,rank\n1,1,1\n2,{hit},1\n")
    job = {"metrics": ["mrr"], "recommendations": {"path": str(tmp_path / "top_{date}.csv")}}
    job["gates"] = [{"metric": "mrr", "model": "top", "max_drop": 0.1}]
    assert [run({"truth": TRUTH}, f"2026-03-0{day}", **job).passed for day in (2, 1, 2)] == [True, True, False]


def test_a_rival_with_mostly_null_scores_lets_nothing_through(run):
    scores = "user_id,a,b\n" + "".join(f"{user},0.9,{user / 100 if user < 20 else ''}\n" for user in range(100))
    gates = [{"metric": "score", "model": "a", "better_than": "b"}]
    [message] = run({"scores": scores}, scores={"wide": True}, gates=gates).gates.filter(passed=False)["message"]
    assert "covers only 20 users" in message


def test_a_metric_that_changes_direction_is_run_again(run):
    for direction in ("higher", "lower"):

        @evaljob.metric("hits", direction=direction)
        def turning():
            return evaljob.total(pl.col("hit"))

        found = run({"truth": TRUTH, "recommendations": RECS}, metrics=["turning"])
        assert found.manifest["metrics"]["turning"]["direction"] == direction


@pytest.mark.parametrize("holdout", ["holdout", "Holdout"])
def test_an_upset_on_the_holdout_is_reported_in_any_letter_case(run, holdout):
    rows = (
        f"{user},{model},{fold},{(model == 'a') != (fold == holdout):d}.{user * (model == 'a')}\n"
        for user in range(9)
        for model in "ab"
        for fold in ("1", "2", holdout)
    )
    found = run({"scores": "user_id,model,fold,score\n" + "".join(rows)})
    assert "On the holdout, a is significantly worse than b" in report.render(found, found.summary, "markdown")
