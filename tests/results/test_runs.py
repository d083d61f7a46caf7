"""Stored runs that are old, damaged or renamed."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from execution.jobs import make_job

import evaljob
from evaljob.report import render
from evaljob.results import runs
from evaljob.results.sql import query
from evaljob.results.tables import SCHEMAS

# The model "good" has nDCG 0.9 on 2026-03-01 and 0.8 on 2026-03-02; "fair" has 0.45, and "poor" 0.3.
OLD = Path(__file__).with_name("stored_by_0.1.0")
GOOD = "WHERE model = 'good' AND metric = 'ndcg@10' AND segment = 'all'"
MAX_DROP = 'gates = [{{ metric = "ndcg@10", model = "good", max_drop = {} }}]'


def test_a_table_that_is_newer_than_the_run_opens_empty(tmp_path):
    run = Path(shutil.copytree(runs.latest(str(OLD)), tmp_path / "run"))
    (run / "bins.parquet").unlink()
    manifest = json.loads((run / "manifest.json").read_text()) | {
        "tables": [*SCHEMAS.keys() - {"bins", "items", "curves"}]
    }
    (run / "manifest.json").write_text(json.dumps(manifest))
    assert evaljob.open_results(run).bins.equals(pl.DataFrame(schema=SCHEMAS["bins"]))


def test_an_old_run_opens_with_todays_columns():
    results = evaljob.open_results(OLD)
    assert results.passed
    assert results.manifest.items() >= json.loads(Path(results.path, "manifest.json").read_text()).items()
    assert {name: getattr(results, name).schema for name in SCHEMAS} == SCHEMAS
    assert query(str(OLD), "SELECT DISTINCT p_guarded FROM pairwise").rows() == [(None,)]
    assert query(str(OLD), f"SELECT value FROM history {GOOD}")["value"].to_list() == pytest.approx([0.9, 0.8])
    assert query(str(OLD), "SELECT count(*) FROM per_user").item() == 3 * 40


@pytest.mark.parametrize("format", ["html", "markdown", "latex"])
def test_an_old_run_is_reported(format):
    text = render(evaljob.open_results(OLD), runs.history(str(OLD)), format)
    assert all(word in text for word in ("good", "fair", "poor", "0.8", "0.45"))


@pytest.mark.parametrize(("max_drop", "passes"), [(0.1, False), (0.5, True)])
def test_old_runs_serve_max_drop(max_drop, passes, tmp_path):
    shutil.copytree(OLD, tmp_path / "results")
    results = evaljob.run(make_job(tmp_path, more=MAX_DROP.format(max_drop)), date="2026-03-03")  # nDCG 0.6
    assert (results.passed, results.gates["reference"].item()) == (passes, pytest.approx(0.8))
    assert runs.history(str(tmp_path / "results"))["date"].n_unique() == 3


DAMAGE = [
    ("manifest.json", lambda path: path.write_text(path.read_text()[:99])),
    ("manifest.json", lambda path: path.write_text("[]")),
    ("manifest.json", lambda path: path.write_bytes(b"\xff\xfe\xfd")),
    ("manifest.json", lambda path: path.write_text(path.read_text().replace('"models"', '"nodels"'))),
    ("manifest.json", lambda path: path.write_text(path.read_text().replace('"reused": 0', '"reused": "none"'))),
    ("manifest.json", Path.unlink),
    ("summary.parquet", lambda path: path.write_bytes(b"")),
    ("summary.parquet", lambda path: pl.DataFrame({"other": 1}).write_parquet(path)),
    ("pairwise.parquet", Path.unlink),
    ("per_user/part-00000.parquet", Path.unlink),
    ("per_user/part-00000.parquet", lambda path: path.write_bytes(b"not Parquet at all")),
]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    job = make_job(tmp_path_factory.mktemp("job"), more="report = false")
    return job, Path(evaljob.run(job, date="2026-03-01").path).rename(job.with_name("kept"))


@pytest.mark.parametrize(("name", "damage"), DAMAGE)
def test_a_damaged_run_is_named_and_made_again(name, damage, finished):
    job, kept = finished
    shutil.rmtree(output := job.with_name("results"))
    run = shutil.copytree(kept, output / "runs" / runs.read_manifest(str(kept)).run_id)
    damage(run / name)
    with pytest.raises(evaljob.InputError, match=rf"(?s){name.partition('/')[0]}.* missing or damaged.* the job again"):
        query(str(output), "SELECT * FROM per_user")
    assert evaljob.run(job, date="2026-03-01").path != str(run)
    assert query(str(output), "SELECT * FROM per_user").height == 600


def test_a_changed_value_in_a_table_fails_its_checksum(finished, tmp_path):
    run = shutil.copytree(finished[1], tmp_path / "run")
    content = (run / "summary.parquet").read_bytes()
    (run / "summary.parquet").write_bytes(content.replace(b"good", b"gold", 1))
    with pytest.raises(evaljob.InputError, match="checksum"):
        evaljob.open_results(run)


def test_a_damaged_old_summary_blocks_only_what_rests_on_it(tmp_path):
    shutil.copytree(OLD, output := tmp_path / "results")
    damaged = Path(runs.latest(str(output)))
    (damaged / "summary.parquet").write_bytes(b"PAR1")
    gated = make_job(tmp_path, more=MAX_DROP.format(0.5))
    with pytest.raises(evaljob.InputError, match=rf"{damaged.name}/summary.parquet .* remove that run's folder"):
        evaljob.run(gated, date="2026-03-03")
    assert evaljob.run(make_job(tmp_path), date="2026-03-04").passed
    with pytest.raises(evaljob.InputError, match="damaged"):
        query(str(output), "SELECT * FROM history")
    shutil.rmtree(damaged)
    results = evaljob.run(make_job(tmp_path, more=MAX_DROP.format(0.5)), date="2026-03-03")
    assert results.gates["reference"].item() == pytest.approx(0.9)


@pytest.mark.parametrize("name", ["best_so_far", "2026-03-02_best", "{}.bak", "0-baseline"])
def test_a_renamed_run_does_not_hold_latest(name, tmp_path):
    shutil.copytree(OLD, output := tmp_path / "results")
    old = Path(runs.latest(str(output)))
    renamed = old.rename(old.with_name(name.format(old.name)))
    new = evaljob.run(make_job(tmp_path, more="report = false"), date="2026-03-02")
    assert str((output / "latest").resolve()) == evaljob.open_results(output).path == new.path
    assert list(runs.newest_by_date(str(output))) == ["2026-03-01", "2026-03-02"]
    assert query(str(output), f"SELECT value FROM history {GOOD}")["value"].to_list() == pytest.approx([0.9, 0.6])
    assert evaljob.open_results(renamed).manifest["run_id"] == old.name
