"""evaljob.evaluate and evaljob.run."""

import datetime as dt
import tempfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from execution.jobs import make_job
from inputs.samples import GOOD, POOR, TRUTH, means, mrr, refusal, write
from same import assert_same_run

import evaljob
from evaljob.scoring.segments import NULL

KINDS = {
    "polars": lambda frame: frame,
    "lazy": pl.DataFrame.lazy,
    "arrow": pl.DataFrame.to_arrow,
    "pandas": pl.DataFrame.to_pandas,
    "pandas with an index": lambda frame: frame.to_pandas().set_index(["user_id", "item_id"]),
    "pandas with a kept index": lambda frame: (
        frame.to_pandas().set_index("user_id", drop=False).set_index("item_id", append=True)
    ),
    "pandas with categories": lambda frame: frame.to_pandas().astype("category"),
    "pandas with nullable types": lambda frame: frame.to_pandas().convert_dtypes(),
}


@pytest.mark.parametrize("kind", KINDS)
def test_frames_of_any_library(kind):
    assert mrr(KINDS[kind](TRUTH), KINDS[kind](POOR)) == {"model": 0.5}


def test_a_dict_names_the_models(tmp_path):
    parts = [write(tmp_path / "eu.csv", POOR[:2]), write(tmp_path / "us.csv", POOR[2:])]
    models = {
        7: GOOD.with_columns(model=pl.lit("x")),
        "file": tmp_path / "eu.csv",
        "parts": parts,
        "none": GOOD.clear(),
    }
    assert mrr(TRUTH, models) == {"7": 1, "file": 0.25, "parts": 0.5, "none": 0}


def test_settings_are_those_of_a_job_file():
    truth, statistics = TRUTH.with_columns(rating=5), evaljob.Statistics(baseline="a")
    results = evaljob.evaluate(truth, {"a": GOOD, "b": POOR}, "mrr", threshold=np.float32(4), statistics=statistics)
    assert results.pairwise.select("model_a", "model_b", "difference").rows() == [("b", "a", -0.5)]


def test_evaluate_leaves_no_files_even_when_it_refuses(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    results = evaljob.evaluate(TRUTH, GOOD, ["mrr"])
    assert "repeats" in refusal(TRUTH, GOOD.with_columns(rank=1))
    assert list(tmp_path.iterdir()) == []
    assert (results.path, results.per_user.height) == (None, 2)


@pytest.mark.parametrize(
    ("lists", "message"),
    [
        (None, "needs the table [recommendations]"),
        (np.ones((2, 3)), "not ndarray"),
        ([GOOD, POOR], "a dict of them by model"),
        ({1: GOOD, "1": POOR}, "a name of its own"),
        ({}, "has no `path`"),
        (GOOD.lazy().select("absent"), "The query for recommendations fails"),
        (pl.DataFrame(), "The recommendations frame has no column item_id"),
        (pd.DataFrame([[1, 10, 1]]), "has no column item_id"),
        (pd.DataFrame({"user_id": [1, "a"], "item_id": 10, "rank": 1}), "Give each column one type"),
        (GOOD.to_pandas().assign(zip=[10115, "SW1", 3, 4]), "column 'zip' of the recommendations frame"),
        (pd.DataFrame({"user_id": [1, np.nan], "item_id": 10, "rank": 1}), "'user_id' is null in 1 row"),
        (GOOD.with_columns(pl.Series("item_id", [object()] * 4)), "'item_id' holds values of type Object"),
    ],
)
def test_bad_arguments_are_refused(lists, message):
    assert message in refusal(TRUTH, lists)


MONTHS = pd.to_datetime(["2026-01-31", None]).to_period("M")


@pytest.mark.parametrize(("group", "label"), [(pd.cut([15, 99], [10, 20, 40]), "(10, 20]"), (MONTHS, "2026-01")])
def test_pandas_intervals_and_periods_label_segments(group, label):
    users = pd.DataFrame({"user_id": [1, 2], "group": group})
    summary = evaljob.evaluate(TRUTH, GOOD, ["mrr"], users=users, segments=["group"]).summary
    assert set(summary["segment"]) == {"all", f"group={label}", f"group={NULL}"}
    assert users["group"].dtype == group.dtype


@pytest.mark.parametrize("column", ["group", "user_id", "filtered"])
def test_extension_types_in_parquet_are_refused_where_they_are_used(tmp_path, column):
    users = pd.DataFrame({"user_id": [1, 2], "unused": MONTHS, "group": "a", "filtered": 1} | {column: MONTHS})
    users.to_parquet(path := tmp_path / "users.parquet")
    message = refusal(TRUTH, GOOD, users={"path": path, "where": "filtered > 0"}, segments=["group"])
    assert f"column '{column}' has the extension type pandas.period" in message
    assert ".astype(str)" in message


def test_unknown_settings_are_refused():
    assert "Did you mean 'segments'?" in refusal(TRUTH, GOOD, segment=["age"])
    assert "takes no output" in refusal(TRUTH, GOOD, output="results")


def test_run_publishes_a_job_built_in_python(tmp_path):
    job = evaljob.Job(
        output=tmp_path / "results",
        metrics=["mrr"],
        truth=evaljob.Truth(write(tmp_path / "truth.csv", TRUTH)),
        recommendations=evaljob.Input(write(tmp_path / "als.csv", POOR)),
    )
    results = evaljob.run(job, date=dt.date(2026, 3, 1))
    assert isinstance(results.per_user, pl.LazyFrame)
    assert results.summary["date"].to_list() == [dt.date(2026, 3, 1)]
    assert means(evaljob.open_results(tmp_path / "results")) == {"als": 0.5}


@pytest.mark.parametrize("job", [{"metrics": ["mrr"]}, evaljob.Job(truth=evaljob.Truth(TRUTH))])
def test_run_takes_neither_dicts_nor_frames(job):
    with pytest.raises(evaljob.InputError, match=r"not (dict|DataFrame)"):
        evaljob.run(job)


def test_evaluate_gives_what_a_stored_run_gives(tmp_path):
    job = make_job(tmp_path)
    stored = evaljob.run(job)
    found = evaljob.evaluate(tmp_path / "truth", tmp_path / "recs", ["ndcg@10", "recall@5"])
    assert_same_run(found, stored)
    assert all(getattr(found, name).schema == getattr(stored, name).schema for name in ("gates", "holdout"))
    for key in ("design", "metrics", "models", "readings"):
        assert found.manifest[key] == stored.manifest[key]
