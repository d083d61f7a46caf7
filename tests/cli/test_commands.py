"""The commands: their output, where it goes, and their exit status."""

import logging
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pytest
from inputs.samples import GOOD, POOR, TRUTH, means, named, write

import evaljob
from evaljob.cli import main

JOB = 'metrics = ["mrr"]\n[truth]\npath = "truth.csv"\n[recommendations]\npath = "recs"\n'
GATE = '[[gates]]\nmetric = "mrr"\nmodel = "bpr"\nat_least = 0.9\n'


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder with a job and its inputs, and undoes what main() sets for the process."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    for name in ("handlers", "propagate", "level"):
        monkeypatch.setattr(logging.getLogger("evaljob"), name, getattr(logging.getLogger("evaljob"), name))
    write(tmp_path / "truth.csv", TRUTH)
    write(tmp_path / "recs/model=als/0.parquet", GOOD)
    write(tmp_path / "recs/model=bpr/0.parquet", POOR)
    Path("job.toml").write_text(JOB)

    def cli(command):
        try:
            status = main(command.split())
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return cli


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


@pytest.mark.parametrize("command", ["run job.toml", "run --truth truth.csv --recommendations recs -m mrr"])
def test_run_prints_results_and_logs_apart(cli, command):
    status, out, err = cli(command)
    assert (status, means(evaljob.open_results("results"))) == (0, {"als": 1, "bpr": 0.5})
    assert "als" in out
    assert "Published" in err
    assert "als" not in err


def test_options_override_the_job_file(cli):
    assert cli("run job.toml -m hit_rate@1 -o other --recommendations recs/model=bpr --date 2026-03-01").status == 0
    results = evaljob.open_results("other")
    assert (means(results), results.manifest["date"]) == ({"bpr": 0}, "2026-03-01")


def test_a_failed_gate_publishes_and_exits_with_3_each_time(cli):
    Path("job.toml").write_text(JOB + GATE)
    assert [cli("run job.toml --date 2026-03-01").status for _ in range(2)] == [3, 3]
    assert len(list(Path("results/runs").iterdir())) == 1


def test_bad_input_leaves_earlier_results_untouched(cli, tmp_path):
    cli("run job.toml")
    before = contents("results")
    write(tmp_path / "recs/model=bpr/0.parquet", POOR.with_columns(rank=1))
    assert cli("run job.toml").status == 2
    assert contents("results") == before


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "COMMAND"),
        ("run", "Give a job file"),
        ("run absent.toml", "Cannot read the job file absent.toml"),
        ("run recs", "Cannot read the job file recs"),
        ("run recs/model=als/0.parquet", "not UTF-8"),
        ("run job.toml --date 01/03/2026", "YYYY-MM-DD"),
        ("run job.toml -m mrr,ndcg", "mrr,ndcg"),
        ("run job.toml --threshold 4", "has no column rating"),
        ("run job.toml --set cluster.memory=lots", "no size"),
        ("run job.toml --set plugins=absent.py", "absent.py"),
        ("run job.toml --set statistics.baseline=alz", "Did you mean 'als'?"),
        ("run job.toml -o truth.csv", "truth.csv is not a folder"),
        ("run job.toml --set cluster.scratch=truth.csv/x", "truth.csv is not a folder"),
        ("check job.toml --set output=truth.csv/x", "truth.csv is not a folder"),
        ("check job.toml --set statistics.baseline=alz", "Did you mean 'als'?"),
        ("check job.toml --set truth.where=evnt=1", "Unknown column 'evnt'"),
        ("check job.toml --set truth.columns.item_id=sku", "has no column 'sku'"),
        ("check job.toml --set truth.path={fold}.csv", "[recommendations] has none"),
        ("compare absent.csv", "matches no file"),
        ("demo recs", "not empty"),
        ("demo truth.csv/demo", "not a folder"),
        ("report recs", "no finished run"),
        ("report truth.csv", "no finished run"),
    ],
)
def test_bad_input_exits_with_2_and_a_message(cli, command, message):
    status, out, err = cli(command)
    assert (status, out) == (2, "")
    assert message in err


def test_an_unwritable_output_is_refused(cli, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # file modes do not bind root
    status, _, err = cli("run job.toml")
    assert status == 2
    assert "no permission to write" in err


def test_a_full_disk_exits_with_1(cli, monkeypatch):
    def publish(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("evaljob.pipeline.publish", publish)
    status, out, err = cli("run job.toml")
    assert (status, out) == (1, "")
    assert "No space left" in err


def test_check_prints_the_plan_and_writes_nothing(cli):
    before = contents(".")
    status, out, _ = cli("check job.toml --set statistics.baseline=als")
    assert (status, contents(".")) == (0, before)
    assert "2 models: 'als', 'bpr'" in out
    assert "paired_t against 'als'" in out


def test_check_warns_of_a_gate_on_an_absent_model(cli):
    Path("job.toml").write_text(JOB + GATE.replace("bpr", "bprr"))
    status, _, err = cli("check job.toml")
    assert status == 0
    assert "A gate will fail. Unknown model 'bprr'. Did you mean 'bpr'?" in err


def test_check_leaves_to_the_run_what_only_rows_can_tell(cli, tmp_path):
    write(tmp_path / "all.csv", named(GOOD, "als"))
    overrides = "--set recommendations.path=all.csv --set statistics.baseline=als --set truth.where=item_id>5"
    assert cli(f"check job.toml {overrides}").status == 0


def test_demo_runs_and_its_job_passes_check(cli):
    status, out, _ = cli("demo")
    assert status == 0
    assert "two_tower" in out
    assert Path("evaljob-demo/results/latest/report.html").is_file()
    assert cli("check evaljob-demo/job.toml").status == 0


@pytest.mark.parametrize("command", ["compare long.csv", "compare wide.csv --wide -m loss"])
def test_compare_tests_scores_computed_elsewhere(cli, tmp_path, command):
    wide = pl.DataFrame({"user_id": range(8), "a": [1.0, 2, 3, 4] * 2, "b": [6.0, 7.1, 8, 8.9] * 2})
    write(tmp_path / "wide.csv", wide)
    write(tmp_path / "long.csv", wide.unpivot(index="user_id", variable_name="model", value_name="loss"))
    assert cli(f"{command} --baseline b --lower-is-better loss").status == 0
    pairwise = evaljob.open_results("results").pairwise
    assert pairwise.select("model_a", "difference", "verdict").rows() == [("a", pytest.approx(-5), "better")]


def test_report_goes_to_standard_output_or_a_file(cli):
    cli("run job.toml")
    markdown = cli("report results --format markdown").out
    assert "als" in markdown
    assert cli("report results -o report.md")[:2] == (0, "")
    assert Path("report.md").read_text(encoding="utf-8") == markdown
    assert cli("report results -o absent/report.md").status == 2


@pytest.mark.parametrize(
    ("command", "text"),
    [
        ("metrics", "ndcg"),
        ("metrics --markdown", "ndcg"),
        ("completion bash", "--recommendations"),
        ("completion zsh", "--recommendations"),
        ("--help", "exit status"),
        ("run --help", "examples:"),
    ],
)
def test_commands_that_only_print(cli, command, text):
    status, out, err = cli(command)
    assert (status, err) == (0, "")
    assert text in out


def test_version_as_a_process():
    process = subprocess.run([sys.executable, "-m", "evaljob", "--version"], capture_output=True, text=True, check=True)
    assert process.stdout == f"evaljob {evaljob.__version__}\n"
