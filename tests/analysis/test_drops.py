"""A `max_drop` gate compares with the last level that passed."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest

import evaljob
from evaljob.cli import main


@pytest.fixture
def night(tmp_path):
    """Runs a day of March with this hit rate, and gives its status."""
    truth = pl.DataFrame({"user_id": range(10), "item_id": 1, "rating": 5})

    def run(day, rate, gate="max_drop = 0.1", keys="", path="truth.parquet"):
        if not (tmp_path / path).exists():
            truth.write_parquet(tmp_path / path)
        items = [1 if user < 10 * rate else 2 for user in range(10)]
        lists = pl.DataFrame({"model": "als", "user_id": range(10), "item_id": items, "rank": 1})
        lists.write_parquet(tmp_path / f"recs-{day}.parquet")
        (tmp_path / "job.toml").write_text(
            f'metrics = ["hit_rate@1"]\nrecommendations.path = "recs-{day}.parquet"\n[truth]\npath = "{path}"\n{keys}\n'
            + f'[[gates]]\nmetric = "Hit_Rate@1"\nmodel = "als"\n{gate}' * bool(gate)
        )
        return main(["run", str(tmp_path / "job.toml"), "--date", f"2026-03-{day:02}"])

    return run


def ruling(folder):
    return evaljob.open_results(folder / "results").gates.row(0, named=True)


def test_a_failure_sets_no_level(night, tmp_path):
    assert [night(day, rate) for day, rate in enumerate([1, 0, 0], 1)] == [0, 3, 3]
    assert ruling(tmp_path)["reference"] == 1
    assert "2026-03-01" in ruling(tmp_path)["message"]
    assert [night(4, 0.9), night(5, 0.8)] == [0, 3]
    assert ruling(tmp_path)["reference"] == pytest.approx(0.9)


@pytest.mark.parametrize("since", ['"2026-03-02"', "2026-03-02"])
@pytest.mark.parametrize("first", [2, 3])
def test_since_accepts_a_new_level_with_or_without_a_rerun(night, tmp_path, since, first):
    assert [night(1, 1), night(2, 0.5)] == [0, 3]
    assert "`since`" in ruling(tmp_path)["message"]
    gate = f"max_drop = 0.1\nsince = {since}"
    assert [night(first, 0.5, gate), night(4, 0.2, gate), night(5, 0.2, gate)] == [0, 3, 3]


def test_since_waits_for_its_date_and_needs_max_drop(night):
    gate = 'max_drop = 0.1\nsince = "2026-03-03"'
    assert [night(1, 1, gate), night(2, 0.5, gate), night(3, 0.5, gate)] == [0, 3, 0]
    assert night(4, 1, 'at_least = 0\nsince = "2026-03-03"') == 2


@pytest.mark.parametrize("other", [{"keys": "threshold = 4"}, {"keys": 'where = "user_id > 0"'}, {"path": "b.parquet"}])
def test_another_measurement_neither_sets_nor_meets_the_level(night, other):
    assert [night(1, 1), night(1, 0.2, **other), night(2, 0.2, **other), night(3, 0.2)] == [0, 0, 0, 3]


def test_dates_written_into_the_job_are_the_same_measurement(night):
    assert [night(1, 1, path="2026-03-01.parquet"), night(2, 0, path="2026-03-02.parquet")] == [0, 3]


def test_a_new_gate_starts_from_the_latest_value(night):
    assert [night(1, 0.2, ""), night(2, 1, ""), night(3, 0.5), night(4, 0.5)] == [0, 0, 3, 3]


def test_a_corrected_night_changes_the_ruling_on_the_next(night, tmp_path):
    assert [night(1, 1), night(2, 0.5), night(1, 0.5)] == [0, 3, 0]
    job = tmp_path / "job.toml"
    job.write_text(job.read_text().replace("recs-1", "recs-2"))  # as it was on that night, with its files untouched
    assert evaljob.run(job, date="2026-03-02").passed


def test_the_level_outlives_its_run(night, tmp_path):
    assert [night(1, 1), night(2, 0)] == [0, 3]
    shutil.rmtree(min((tmp_path / "results/runs").iterdir()))
    assert night(3, 0) == 3


def test_a_manifest_without_the_newer_keys_is_the_same_measurement(night, tmp_path):
    night(1, 1)
    path = Path(evaljob.open_results(tmp_path / "results").path, "manifest.json")
    manifest = json.loads(path.read_text())
    del manifest["job"]["truth"]["rating"], manifest["job"]["truth"]["repeats"], manifest["job"]["gates"][0]["since"]
    path.write_text(json.dumps(manifest))
    assert night(2, 0) == 3


def test_the_report_passes_over_a_damaged_older_run(night, tmp_path):
    night(1, 1), night(2, 1)
    (min((tmp_path / "results/runs").iterdir()) / "summary.parquet").write_bytes(b"cut off")
    assert main(["report", str(tmp_path / "results"), "-o", str(tmp_path / "report.md")]) == 0
