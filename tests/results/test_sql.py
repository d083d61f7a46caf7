"""SQL over the results, and its output formats."""

import csv
import datetime
import io
import json
import re
import shlex
from pathlib import Path

import duckdb
import polars as pl
import pytest
from execution.jobs import lists, make_job, put

import evaljob
from evaljob.errors import InputError
from evaljob.results.runs import per_user_part
from evaljob.results.sql import query, to_text
from evaljob.results.tables import SCHEMAS

PAGE = Path(__file__).parents[2] / "docs/results.md"
MANIFEST = json.loads(min(Path(__file__).parent.glob("stored_by_0.1.0/runs/*/manifest.json")).read_text())


def store(output, run_id, value):
    run = output / "runs" / run_id
    (run / "per_user").mkdir(parents=True)
    row = {"model": "007", "value": value, "run_id": run_id, "date": datetime.date.fromisoformat(run_id[:10])}
    for name, schema in SCHEMAS.items():
        pl.DataFrame([row] if name == "summary" else [], schema).write_parquet(run / f"{name}.parquet")
    for user in (1, 2):
        pl.DataFrame({"user_id": user, "ndcg@10": value * user}).write_parquet(per_user_part(run, user - 1))
    (run / "manifest.json").write_text(json.dumps(MANIFEST | {"tasks": {"computed": 2, "reused": 0}}))
    return run


@pytest.fixture
def output(tmp_path):
    folder = tmp_path / "out [a]*"
    for run_id, value in {"2026-01-01_a": 0.1, "2026-01-01_z": 0.2, "2026-01-02_b": 0.25}.items():
        store(folder, run_id, value)
    (store(folder, "2026-01-03_c", 0.9) / "summary.parquet").unlink()
    return str(folder)


def test_tables_are_those_of_the_latest_whole_run(output):
    assert query(output, "select model, value from summary").rows() == [("007", 0.25)]
    assert query(output, 'select sum("ndcg@10") from per_user').item() == 0.75
    assert [query(output, f"select * from {name}").columns for name in SCHEMAS] == [list(s) for s in SCHEMAS.values()]


def test_history_has_each_dates_newest_run(output):
    assert query(output, "select value from history order by date")["value"].to_list() == [0.2, 0.25]
    assert query(output, "select value from history where date < '2026-01-02'").item() == 0.2


def test_a_runs_own_folder_can_be_asked(output):
    assert query(f"{output}/runs/2026-01-01_a", "select value from summary").item() == 0.1


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("select * from sumary", "Did you mean 'summary'"),
        ("select valu from summary", "valu"),
        ("select * from summary where model = ease", "single quotes"),
        ("selec", "query failed"),
        ("", "query failed"),
        ("select * from read_parquet('/absent.parquet')", "query failed"),
    ],
)
def test_a_bad_query_is_the_users_fault(output, sql, message):
    with pytest.raises(InputError, match=message):
        query(output, sql)


def test_a_folder_without_runs(tmp_path):
    with pytest.raises(InputError, match="no finished run"):
        query(str(tmp_path), "select 1")


@pytest.mark.parametrize("format", ["table", "csv", "json"])
def test_no_row_or_digit_is_cut(format):
    text = to_text(pl.DataFrame({"name": ["x" * 300] * 500, "value": 0.1 + 0.2, "p": 1.25e-300}), format)
    assert [text.count(part) for part in ("x" * 300, "0.30000000000000004", "1.25e-300")] == [500] * 3


def test_the_table_lines_up_and_shows_escapes():
    frame = pl.DataFrame({"model": ["日本", "\x1b[2J\n", None], "n": [1, 200, None]})
    assert to_text(frame, "table") == "model        n\n---------  ---\n日本         1\n\\x1b[2J\\n  200\n\n"


def test_csv_holds_no_formula_and_keeps_numbers():
    frame = pl.DataFrame({"=a": ["=1+1", "@x", "-5", 'a,"b"\nc', "-x"], "b": [-1.5, None, 0, 1, 2]}, strict=False)
    assert list(csv.reader(io.StringIO(to_text(frame, "csv")))) == [
        ["'=a", "b"],
        ["'=1+1", "-1.5"],
        ["'@x", ""],
        ["-5", "0.0"],
        ['a,"b"\nc', "1.0"],
        ["'-x", "2.0"],
    ]


def test_lists_dates_and_empty_answers():
    frame = pl.DataFrame({"models": [["=a", "b"]], "date": [datetime.date(2026, 1, 2)], "x": [float("nan")]})
    assert json.loads(to_text(frame, "json")) == [{"models": ["=a", "b"], "date": "2026-01-02", "x": None}]
    assert to_text(frame, "csv") == 'models,date,x\n"[""=a"", ""b""]",2026-01-02,NaN\n'
    assert [to_text(frame.clear(), format) for format in ("csv", "json")] == ["models,date,x\n", "[]\n"]


def documented(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)[1]


def test_the_documented_queries_agree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    job = make_job(tmp_path)
    for date, share in (("2026-03-01", 0.1), ("2026-03-02", 0.2), ("2026-03-01", 0.4)):
        put(lists(300, share), tmp_path / "recs/model=poor/0.parquet")
        evaljob.run(job, date=date)
    trend, misses = (
        query(str(tmp_path / "results"), shlex.split(line)[-1]).rows() for line in documented("sh").splitlines()
    )
    assert [row[2] for row in trend] == pytest.approx([0.6, 0.4, 0.6, 0.2])
    assert misses == [("good", 120), ("poor", 240)]
    assert [duckdb.sql(one).fetchall() for one in documented("sql").split("\n\n")] == [trend, misses]
    exec(documented("python"), names := {})
    assert [names["trend"].rows(), names["misses"].rows()] == [trend, misses]


def test_the_documented_columns_are_the_real_ones():
    rows = dict(re.findall(r"^\| `(\w+)` \| [^|]+ \| (.+) \|$", PAGE.read_text(encoding="utf-8"), re.MULTILINE))
    for name, schema in SCHEMAS.items():
        assert [*re.findall(r"`(\w+)`", rows[name]), "run_id", "date"] == list(schema)
