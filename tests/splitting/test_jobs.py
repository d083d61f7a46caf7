"""Jobs on an event log as a user meets them: the commands, the refusals, and that each hint works."""

import datetime
import re
import tomllib

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from splitting import brute
from splitting.brute import hours

import evaljob
from evaljob.cli import main

LOG = brute.frame(
    [(user, (user + day * day) % 7, hours(24 * day + user), 1.0) for user in range(9) for day in range(6)]
)
LISTS = pl.DataFrame({"user_id": range(9), "items": [[user % 7, (user + 2) % 7] for user in range(9)]})
AT = {"at": "2026-03-04"}


def evaluate(events=LOG, split=AT, recommendations=LISTS, **settings):
    return evaljob.evaluate(events=events, split=split, recommendations=recommendations, metrics="mrr@2", **settings)


def refusal(*arguments, **settings):
    with pytest.raises(evaljob.InputError) as error:
        evaluate(*arguments, **settings)
    return str(error.value)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOG.with_columns(date=pl.col("timestamp").dt.date()).write_parquet("logs", partition_by="date")
    LISTS.write_parquet("als.parquet")
    return tmp_path


@pytest.mark.parametrize(
    ("split", "words"),
    [
        (None, "need a [split]"),
        ({}, "needs the start of truth"),
        ({"n": 2}, 'set by = "last"'),
        ({"by": "last", **AT}, "takes no `at`"),
        ({"folds": 2, **AT}, "days = 7"),
        ({"days": 2, "until": "2026-03-09", **AT}, "not both"),
        ({"by": "random", "share": 0.1, "folds": 2}, "not both"),
        ({"by": "random", "folds": 1}, "leaves no train"),
        ({"at": "03/04/2026"}, "is not a time"),
        ({"until": "2026-03-04", **AT}, "Put `until` after `at`"),
        ({"at": "2026-03-01"}, "no train, of 54 events, 9 users and 7 items"),
        ({"at": "2026-04-01"}, "from 2026-03-01 to 2026-03-06 08:00:00"),
        ({"by": "last", "n": 4}, "No user has more than 4"),
        ({"by": "random", "share": 1e-9}, "leaves no truth"),
        ({"core": 5, **AT}, "core = 5 leaves nothing of 36 pairs"),
        ({"folds": 2, "days": 1, **AT}, "'2026-03-04', '2026-03-05', but [recommendations] has none"),
    ],
)
def test_a_bad_split_is_refused(split, words):
    assert words in refusal(split=split)


def test_folds_must_be_those_of_the_split_and_none_may_be_empty():
    lists = LISTS.join(pl.DataFrame({"fold": [hours(72).date(), hours(144).date()]}), how="cross")
    assert "has '2026-03-04', '2026-03-07'" in refusal(LOG, {"folds": 2, "days": 1, **AT}, lists)
    assert "no truth in fold '2026-03-07'" in refusal(LOG, {"folds": 2, "days": 3, **AT}, lists)
    assert "[split] makes none" in refusal(LOG, AT, lists)
    evaluate(LOG, AT, evaljob.Input(lists, where="fold = '2026-03-04'", columns={"fold": ""}))


def spoilt(value, dtype):
    stamps = pl.col("timestamp").dt.epoch("s") if dtype == pl.Float64 else pl.col("timestamp")
    return LOG.with_columns(timestamp=pl.when(pl.col("user_id") > 0).then(stamps.cast(dtype)).otherwise(value))


@pytest.mark.parametrize("split", [AT, {"by": "last"}], ids=str)
@pytest.mark.parametrize(
    ("log", "keys", "words"),
    [
        (LOG.rename({"timestamp": "happened"}), {}, "has no column timestamp"),
        (spoilt(None, pl.Datetime), {}, "is null in 6 rows"),
        (spoilt(pl.lit(" "), pl.String), {}, "is blank in 6 rows"),
        (spoilt(float("nan"), pl.Float64), {}, "is NaN in 6 rows"),
        (LOG, {"rating": "CASE WHEN user_id > 0 THEN 1 END"}, "is null in 6 rows"),
    ],
    ids=["no time", "null", "blank", "NaN", "rating"],
)
def test_bad_events_are_refused_with_a_hint_that_works(split, log, keys, words):
    message = refusal(evaljob.Truth(log, **keys), split)
    assert words in message
    hint = re.search(r"""columns = \{.*?\}|(where|rating) = ('.*?'|"(\\.|[^"])*")""", message)[0]
    assert evaluate(evaljob.Truth(log, **keys | tomllib.loads(hint)), split).summary["n"].item() >= 8


@pytest.mark.parametrize("split", [AT, {"by": "last"}], ids=str)
def test_an_unreadable_time_is_refused(split):
    assert "not a date in 6 rows, such as 'soon'" in refusal(spoilt(pl.lit("soon"), pl.String), split)


@pytest.mark.parametrize(
    "at",
    [
        "2026-03-04",
        "1772582400",
        '"1772582400000"',
        "20260304",
        '"{date-7}"',
        "2026-03-04T09:00:00+09:00",
        '"2026-03-03T19:00-05:00"',
    ],
)
def test_spellings_of_one_moment(folder, at, capsys):
    (folder / "job.toml").write_text(
        f'metrics = ["mrr@2"]\nreferences = ["popular"]\n[events]\npath = "logs"\n[split]\nat = {at}'
    )
    assert evaljob.split("job.toml", date="2026-03-11").truth["timestamp"].min() == hours(72)
    assert main(["check", "job.toml", "--date", "2026-03-11"]) == 0
    assert "truth is the events from 2026-03-04 on" in capsys.readouterr().out


def test_later_partitions_are_not_read_but_late_events_can_be(folder):
    split = {"at": "2026-03-03", "until": "2026-03-04"}
    late = LOG.head(1).with_columns(user_id=99, timestamp=hours(50))
    late.write_parquet("logs/date=2026-03-05/late.parquet")
    assert 99 in evaljob.split("logs", split, late_days=3).truth["user_id"]
    (folder / "logs/date=2026-03-05/late.parquet").write_text("damaged")
    assert evaluate("logs", split).audit.filter(rule="later_partitions")["count"].item() == 3


def test_the_command_line_and_a_job_on_the_written_files_agree(folder):
    flags = ["--recommendations", "als.parquet", "-m", "ndcg@2", "--exclude", "seen", "--references", "popular"]
    events = ["--events", "logs", "--split-at", "2026-03-04"]
    assert main(["run", *events, *flags, "--threshold", "1", "-o", "first"]) == 0
    assert main(["split", *events, "-o", "."]) == 0
    assert main(["run", "--truth", "truth", "--train", "train", *flags, "-o", "second"]) == 0
    assert_frame_equal(*(evaljob.open_results(name).per_user for name in ("first", "second")))


def test_sessions_stay_apart_in_the_job_and_in_the_files():
    log = LOG.with_columns(session_id=pl.col("timestamp").dt.day())
    lists = LISTS.join(pl.DataFrame({"session_id": [4, 5, 6]}), how="cross")
    train, truth = evaljob.split(log, AT)
    on_files = evaljob.evaluate(truth, lists, ["mrr@2"], train=train).per_user
    assert_frame_equal(evaluate(log, AT, lists).per_user, on_files)
    assert not on_files.equals(evaluate().per_user)


def test_predictions_and_slices_by_popularity():
    log = LOG.with_columns(rating=pl.col("timestamp").dt.day())
    train, truth = evaljob.split(log, evaljob.Split("last"))
    job = {"predictions": truth.select("user_id", "item_id", prediction=3).unique(), "recommendations": LISTS}
    job |= {"metrics": ["rmse", "mrr@2"], "slices": ["popularity"]}
    ours, theirs = (
        evaljob.evaluate(events=log, split={"by": "last"}, **job),
        evaljob.evaluate(truth, train=train, **job),
    )
    assert_frame_equal(ours.summary.drop("run_id"), theirs.summary.drop("run_id"))


def test_split_replaces_only_its_own_files(folder):
    command = ["split", "--events", "logs", "-o", "data", "--set", "split.by=random"]
    assert main([*command, "--set", "split.folds=3"]) == 0
    assert main(command) == 0
    assert main([*command, "--set", "split.share=1e-9"]) == 2
    assert sorted(path.name for path in (folder / "data").rglob("*")) == ["part-00000.evaljob.parquet"] * 2 + [
        "train",
        "truth",
    ]
    assert main(["split", "--events", "data/train", "--split-at", "2026-03-04", "-o", "data"]) == 2
    assert main(["split", "--events", "logs", "--split-at", "2026-03-04", "-o", "logs/split"]) == 2
    LOG.write_parquet("data/truth/mine.parquet")
    assert main(command) == 2
    assert (folder / "data/truth/mine.parquet").exists()


def test_repeats_across_our_own_split_are_no_leak():
    [(level, message)] = evaluate().audit.filter(rule="truth_in_train")["level", "message"].rows()
    assert level == "note"
    assert "check the split" not in message


def test_max_drop_compares_only_runs_with_a_like_split(folder):
    def reference(day, **split):
        job = evaljob.Job(
            metrics=["mrr@2"],
            events=evaljob.Truth("logs"),
            split=evaljob.Split(**split),
            recommendations=evaljob.Input("als.parquet"),
            gates=[evaljob.Gate("mrr@2", "als", max_drop=1)],
        )
        return evaljob.run(job, date=datetime.date(2026, 3, day)).gates["reference"].item()

    assert reference(10, at="{date-7}") is None
    assert reference(11, at="{date-6}") is None
    assert reference(11, at="2026-03-04") is not None
    assert reference(12, at="2026-03-03") is not None
    assert reference(13, at="2026-03-04", days=1) is None
    assert reference(14, by="last") is None


def warnings_of(results):
    return {*results.audit.filter(level="warning", input="events")["rule"]}


def test_a_window_that_the_log_covers_in_part_draws_a_warning():
    assert warnings_of(evaluate(LOG, {"days": 3, **AT})) == set()
    assert warnings_of(evaluate(LOG, {"days": 5, **AT})) == {"split_incomplete"}
    folds = evaluate(LOG, {"at": "2026-03-02", "folds": 2, "days": 4}, None, references=["popular"])
    assert "Fold 2026-03-06 runs" in folds.audit.filter(rule="split_incomplete")["message"].item()


def test_a_core_that_counts_later_events_draws_a_warning():
    split = {"days": 1, "core": 2, **AT}
    assert warnings_of(evaluate(LOG, split)) == {"core_sees_future"}
    assert warnings_of(evaluate(evaljob.Truth(LOG, where="timestamp < '2026-03-05'"), split)) == set()


def test_hints_name_no_column_of_words_and_no_absent_table():
    assert 'timestamp = "your column"' in refusal(LOG.drop("timestamp").with_columns(event=pl.lit("view")))
    log, lists = LOG.with_columns(session_id=1), LISTS.with_columns(session_id=2)
    assert 'list_id = "" } in [events]' in refusal(log, AT, lists)
    evaluate(evaljob.Truth(log, columns={"list_id": ""}), AT, lists)


def test_dates_in_a_frame_are_settled_as_in_a_text_file():
    spelt = LOG.with_columns(pl.col("timestamp").dt.to_string("%m/%d/%Y %H:%M"))
    assert "date_order" in refusal(spelt)
    told = evaluate(evaljob.Truth(spelt, date_order="mdy"))
    assert_frame_equal(told.per_user, evaluate().per_user)
    assert "key_without_effect" not in told.audit["rule"]
    settled = pl.concat([spelt, spelt.head(1).with_columns(timestamp=pl.lit("02/27/2026 10:00"))])
    assert_frame_equal(evaljob.split(settled, AT).truth, evaljob.split(LOG, AT).truth)


@pytest.mark.parametrize(("gains", "advice"), [((0.1, 0.5), "Add folds, not users"), ((0.02, 0.03), "users would do")])
def test_a_gate_asks_for_folds_where_users_would_not_help(gains, advice):
    rows = [
        {"fold": fold, "user_id": user, "model": model, "ctr": (user % 2 - 0.5 + gain) * (model == "a")}
        for fold, gain in enumerate(gains)
        for user in range(200)
        for model in "ab"
    ]
    gate = {"metric": "ctr", "model": "a", "better_than": "b"}
    results = evaljob.evaluate(scores=evaljob.Scores(pl.DataFrame(rows), higher_is_better=["ctr"]), gates=[gate])
    assert advice in results.gates["message"].item()


@pytest.mark.slow
def test_split_on_worker_processes(folder):
    cluster = ["--set", "cluster.kind=processes", "--set", "cluster.memory=6000", "--set", "split.core=2"]
    assert main(["split", "--events", "logs", "--split-at", "2026-03-04", "-o", "data", *cluster]) == 0
    assert_frame_equal(pl.read_parquet("data/truth"), evaljob.split(LOG, AT, core=2).truth, check_row_order=False)
