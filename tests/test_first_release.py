"""Every name and import in the manual of 0.1.0 still works."""

import inspect
import pkgutil
import subprocess
import sys

import msgspec
import polars as pl
import pytest

import evaljob
from evaljob.cli.parser import make_parser

# Each function with its first parameters, in order.
FUNCTIONS = {
    "evaljob:evaluate": "truth recommendations metrics threshold",
    "evaljob:run": "job client date",
    "evaljob:open_results": "output",
    "evaljob:metric": "table direction cutoff",
    "evaljob:total": "term",
    "evaljob:ideal": "term",
    "evaljob:pooled": "term",
    "evaljob.report:render": "results history format",
    "evaljob.results.runs:open_run": "run",
    "evaljob.results.runs:latest": "output",
    "evaljob.results.runs:history": "output",
}
# Each class with the keys that it takes.
SETTINGS = {
    "Job": "output metrics ties report segments plugins truth recommendations predictions train items users previous "
    "log scores statistics cluster gates",
    "Input": "path where columns format",
    "Truth": "path where columns format threshold rating",
    "Predictions": "path where columns format missing",
    "Scores": "path where columns format wide lower_is_better",
    "Statistics": "alpha correction baseline margins pairwise omnibus permutations seed",
    "Cluster": "kind workers cores memory scratch address tls_ca_file tls_cert tls_key queue account walltime sbatch "
    "driver_memory host interface timeout",
    "Gate": "metric model segment not_worse_than better_than at_least at_most max_drop",
}
TABLES = "summary pairwise omnibus audit gates bins residuals holdout per_user"
COMMANDS = [
    "run job.toml --date 2026-03-01 --set output=x",
    "run --truth t --recommendations a b -m ndcg@10 --threshold 4 -o out",
    "check job.toml",
    "demo folder",
    "metrics --markdown",
    "compare runs.csv --wide --baseline bm25",
    "sql results query --format csv",
    "report results --format latex -o table.tex",
    "submit job.toml --wait --dry-run",
    "schedule job.toml --at 02:00 --format systemd",
    "completion bash",
]


def test_the_imports_work_in_a_new_process():
    names = "Cluster Gate Input InputError Job Predictions Results RunError Scores Statistics Truth evaluate ideal "
    names += "metric open_results pooled run total"
    code = f"from evaljob import {', '.join(names.split())}\n"
    code += "from evaljob.report import render\nfrom evaljob.results import runs"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_keep_their_parameters(name):
    expected = FUNCTIONS[name].split()
    assert list(inspect.signature(pkgutil.resolve_name(name)).parameters)[: len(expected)] == expected


@pytest.mark.parametrize("name", SETTINGS)
def test_settings_keep_their_keys(name):
    keys, expected = [field.name for field in msgspec.structs.fields(getattr(evaljob, name))], SETTINGS[name].split()
    assert keys[0] == expected[0]  # as in Truth("truth")
    assert set(expected) <= set(keys)


@pytest.mark.parametrize("command", COMMANDS)
def test_commands_keep_their_options(command):
    assert make_parser().parse_known_args(command.split())[1] == []


def test_results_keep_their_attributes():
    truth = pl.DataFrame({"user_id": [1, 2], "item_id": "a"})
    results = evaljob.evaluate(truth, {"als": pl.DataFrame({"user_id": [1, 2], "items": [["a"], ["x"]]})}, ["mrr@2"])
    assert isinstance(results, evaljob.Results)
    assert {type(getattr(results, name)) for name in TABLES.split()} == {pl.DataFrame}
    assert results.summary["value"].to_list() == [0.5]
    assert (results.passed, results.path, results.manifest["models"]) == (True, None, ["als"])
