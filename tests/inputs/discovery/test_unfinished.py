"""Deleted, uncommitted and half-written files are never scored; links and the job's own output do no harm."""

import json
import os

import polars as pl
import pytest
from deltalake import write_deltalake
from inputs.samples import GOOD, POOR, TRUTH, means, mrr, refusal, write

import evaljob
from evaljob import pipeline
from evaljob.config import Input, Job, Truth
from evaljob.errors import RunError


def halves(folder):
    write(folder / "part-00000.parquet", GOOD[:2])
    return folder / "part-00001.parquet", GOOD[2:]


def publish(lists, output, date="2026-03-01"):
    truth = write(output.parent.parent / "truth.parquet", TRUTH)
    job = Job(metrics=["mrr"], truth=Truth(path=truth), recommendations=Input(path=str(lists)), output=str(output))
    return means(evaljob.run(job, date=date))


def rules(truth, lists, **settings):
    results = evaljob.evaluate(truth, lists, ["mrr"], **settings)
    return means(results), dict(results.audit.select("rule", "level").rows())


@pytest.mark.parametrize("path", ["t", "t/date={date}", "t/*/*.parquet", "t/**/*.parquet", "link"])
def test_a_delta_table_is_refused_from_anywhere_below_its_root(tmp_path, path):
    for truth in (TRUTH + 1, TRUTH):
        rows = truth.to_pandas().assign(date="2026-03-01")
        write_deltalake(tmp_path / "t", rows, partition_by=["date"], mode="overwrite")
    (tmp_path / "link").symlink_to(tmp_path / "t/date=2026-03-01")
    assert f"{tmp_path}/t is a Delta table" in refusal(tmp_path / path, POOR, date="2026-03-01")
    write(tmp_path / "export.parquet", pl.read_delta(tmp_path / "t"))
    assert mrr(tmp_path / "export.parquet", POOR) == {"model": 0.5}


@pytest.mark.parametrize("path", ["t", "t/data", "t/data/*/*.parquet", "t/data/day={date}"])
@pytest.mark.parametrize(
    ("log", "kind"),
    [("metadata/00001-ab.metadata.json", "Iceberg"), ("metadata/v2.metadata.json", "Iceberg"), (".hoodie/x", "Hudi")],
)
def test_other_tables_are_refused(tmp_path, path, log, kind):
    write(tmp_path / "t/data/day=2026-03-01/0.parquet", TRUTH)
    write(tmp_path / "t" / log, TRUTH)
    assert f"{kind} table" in refusal(tmp_path / path, POOR, date="2026-03-01")


def test_hive_acid_is_refused_and_a_folder_called_metadata_is_not(tmp_path):
    write(tmp_path / "metadata/items.csv", TRUTH)
    assert mrr(write(tmp_path / "truth/0.parquet", TRUTH), POOR) == {"model": 0.5}
    assert "Hive ACID" in refusal(write(tmp_path / "t/delta_0000002_0000002_0000/000000_0", TRUTH), POOR)


@pytest.mark.parametrize("path", ["als", "als/*.parquet"])
def test_databricks_commits_say_which_files_count(tmp_path, path):
    folder = tmp_path / "als"
    old, new, retried = (f"part-00000-tid-{n}.c000.parquet" for n in ("1-ab-1", "2-cd-2", "2-cd-1"))
    for name, lists in {old: GOOD, new: POOR, retried: POOR}.items():
        write(folder / name, lists)
    (folder / "_committed_1").write_text(json.dumps({"added": [old], "removed": []}))
    (folder / "_started_2").touch()
    assert "_started_2 marks a write that is not committed" in refusal(TRUTH, tmp_path / path)
    (folder / "_committed_2").write_text(json.dumps({"added": [new], "removed": [old]}))
    values, audit = rules(TRUTH, tmp_path / path)
    assert (values, audit["uncommitted_files"]) == ({"als": 0.5}, "note")
    (folder / "_committed_2").write_text('{"added": [')
    assert "damaged" in refusal(TRUTH, tmp_path / path)


def test_a_spark_stream_counts_its_committed_files(tmp_path):
    kept = write(tmp_path / "als/part-00000-a.parquet", POOR)
    write(tmp_path / "als/part-00000-b.parquet", GOOD)
    (tmp_path / "als/_spark_metadata").mkdir()
    (tmp_path / "als/_spark_metadata/0").write_text("v1\n" + json.dumps({"path": f"file://{kept}", "action": "add"}))
    assert mrr(TRUTH, tmp_path / "als") == {"als": 0.5}


@pytest.mark.parametrize("path", ["r/als", "r/*", "r/als/*.parquet", "r/**/*.parquet", "shell"])
@pytest.mark.parametrize(
    "draft",
    [
        "_temporary/0/task_1/part-00001.parquet",
        ".spark-staging-1/part-00001.parquet",
        "part-00001.parquet._COPYING_",
        "part-00001.parquet.tmp",
        ".part-00001.parquet.Xy12Zq",
    ],
)
def test_a_half_written_model_is_refused_until_it_is_whole(tmp_path, path, draft):
    folder = tmp_path / "r/als"
    final, rest = halves(folder)
    write(folder / draft, rest)

    def paths():
        return sorted(folder.iterdir()) if path == "shell" else tmp_path / path

    assert "Run again when it is finished" in refusal(TRUTH, paths())
    (folder / draft).rename(final)
    assert mrr(TRUTH, paths()) == {"als": 1}


def test_a_write_to_another_partition_does_no_harm(tmp_path):
    write(tmp_path / "t/date=2026-03-01/part-0.parquet", TRUTH)
    write(tmp_path / "t/_temporary/0/task_1/date=2026-03-02/part-0.parquet", TRUTH)
    write(tmp_path / "t/date=2026-03-02/part-1.parquet", TRUTH)
    assert mrr(tmp_path / "t/date={date}", POOR, date="2026-03-01") == {"model": 0.5}
    assert mrr({"path": tmp_path / "t", "where": "date < '2026-03-02'"}, POOR) == {"model": 0.5}
    assert "unfinished write" in refusal(tmp_path / "t/date={date}", POOR, date="2026-03-02")


def test_what_a_finished_job_left_behind_is_a_warning(tmp_path):
    write(tmp_path / "als/part-0.parquet", POOR)
    os.utime(write(tmp_path / "als/_temporary/0/part-0.parquet", GOOD), (0, 0))
    (tmp_path / "als/_SUCCESS").touch()
    values, audit = rules(TRUTH, tmp_path / "als")
    assert (values, audit["staging_left"]) == ({"als": 0.5}, "warning")


@pytest.mark.parametrize("path", ["als", "als/*.parquet", "*"])
def test_a_dangling_link_is_refused(tmp_path, path):
    link, rest = halves(tmp_path / "r/als")
    link.symlink_to(tmp_path / "elsewhere.parquet")
    assert f"{link} is a link that leads nowhere" in refusal(TRUTH, tmp_path / "r" / path)
    write(tmp_path / "elsewhere.parquet", rest)
    assert mrr(TRUTH, tmp_path / "r" / path) == {"als": 1}


@pytest.mark.parametrize("name", ["part-00001.parquet", "_temporary/0/part-00001.parquet", "part-00000.parquet"])
def test_a_file_that_arrives_mid_run_fails_it(tmp_path, monkeypatch, name):
    halves(tmp_path / "als")
    conclude = pipeline.analyse

    def arrive(*arguments):
        write(tmp_path / "als" / name, GOOD)
        return conclude(*arguments)

    monkeypatch.setattr(pipeline, "analyse", arrive)
    with pytest.raises(RunError, match="changed during the run"):
        publish(tmp_path / "als", tmp_path / "a/out")
    assert not list(tmp_path.glob("a/out/runs/*"))


@pytest.mark.parametrize("path", ["t", "t/*", "t/**/*.parquet"])
@pytest.mark.parametrize("other", ["north", "region=north"])
def test_snowflakes_null_partition_is_read(tmp_path, path, other):
    write(tmp_path / "t" / other / "data_0_0_0.parquet", TRUTH[:1])
    write(tmp_path / "t/_NULL_/data_0_0_0.parquet", TRUTH[1:])
    assert mrr(tmp_path / path, GOOD[:2]) == {"model": 0.5}


def test_hidden_data_is_a_warning_and_is_read_when_spelt(tmp_path):
    write(tmp_path / "t/a.parquet", TRUTH[:1])
    write(tmp_path / "t/_other/b.parquet", TRUTH[1:])
    values, audit = rules(tmp_path / "t", GOOD[:2])
    assert (values, audit["hidden_files"]) == ({"model": 1}, "warning")
    values, audit = rules([tmp_path / "t", tmp_path / "t/_other"], GOOD[:2])
    assert (values, audit.get("hidden_files")) == ({"model": 0.5}, None)


@pytest.mark.parametrize("path", ["als", "{model}/**/*.parquet"])
def test_links_lead_to_each_file_once(tmp_path, path):
    write(tmp_path / "r/als/day=1/part-0.parquet", POOR[:2])
    write(tmp_path / "r/als/day=1/part-1.parquet", POOR[2:])
    for name, target in {"here": ".", "again": ".", "up": "..", "day=1/back": "..", "latest": "day=1"}.items():
        (tmp_path / "r/als" / name).symlink_to(target)
    assert mrr(TRUTH, tmp_path / "r" / path) == {"als": 0.5}


def test_a_link_may_give_a_model_a_second_name(tmp_path):
    write(tmp_path / "model=v2/0.parquet", POOR)
    (tmp_path / "model=prod").symlink_to("model=v2")
    assert mrr(TRUTH, tmp_path) == {"prod": 0.5, "v2": 0.5}


def test_a_name_that_is_not_utf8_is_refused_if_it_is_read(tmp_path):
    write(tmp_path / "r/als/0.parquet", GOOD)
    write(tmp_path / "r/x/0.parquet", POOR)
    odd = (tmp_path / "r/x").rename(tmp_path / "r" / os.fsdecode(b"caf\xe9"))
    assert mrr(TRUTH, tmp_path / "r/a*") == {"als": 1}
    for path in (tmp_path / "r/*", odd):
        assert r"caf\xe9" in refusal(TRUTH, path)
    odd.rename(tmp_path / "r/café")
    assert mrr(TRUTH, tmp_path / "r/*") == {"als": 1, "café": 0.5}


@pytest.mark.parametrize("path", ["als", "als/**/*.parquet"])
@pytest.mark.parametrize("output", ["als", "als/results"])
def test_the_output_may_lie_inside_an_input(tmp_path, path, output):
    write(tmp_path / "a/b/als/part-0.parquet", POOR)
    for day in ("2026-03-01", "2026-03-02"):
        assert publish(tmp_path / "a/b" / path, tmp_path / "a/b" / output, day) == {"als": 0.5}
