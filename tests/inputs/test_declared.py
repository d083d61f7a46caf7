import datetime
from dataclasses import replace

import msgspec
import polars as pl
import pytest

from evaljob import Input, Job
from evaljob.config import build
from evaljob.inputs.columns.choice import choose_columns
from evaljob.inputs.declared import DECLARED, provider_of
from evaljob.inputs.sources import JobInput
from evaljob.metrics.schemas import TABLES


def test_the_job_has_a_key_for_each_declared_input_and_no_other():
    keys = [field for field in msgspec.structs.fields(Job) if field.default is None]
    assert {field.name for field in keys} == {*DECLARED, "split"}
    job = build({name: {"path": name} for name in DECLARED})
    assert all(isinstance(job.inputs[name], Input) for name in DECLARED)


@pytest.mark.parametrize("name", DECLARED)
def test_a_declaration_names_only_what_exists(name):
    kind = DECLARED[name]
    assert {*kind.requires, *kind.aliases} <= {*kind.columns}
    assert {*kind.stands_in_for, *kind.excludes, kind.history_of} <= {*DECLARED, None} - {name}
    assert kind.has_models or not kind.serves


def test_every_metric_table_is_served():
    assert {table for kind in DECLARED.values() for table in kind.serves} == {*TABLES, "scores"}


def test_an_input_provides_for_those_that_it_stands_in_for():
    assert [provider_of(need, ["train", "log"]) for need in ("truth", "train", "items")] == ["log", "train", "items"]


def test_a_required_column_is_read_though_no_metric_needs_it(monkeypatch):
    monkeypatch.setitem(DECLARED, "truth", replace(DECLARED["truth"], requires=("timestamp",)))
    job_input = JobInput("truth", build({"truth": {}}), datetime.date(2026, 1, 1))
    choice = choose_columns(job_input, pl.Schema({"uid": pl.Int64, "ts": pl.Int64}), "file", is_named=False)
    assert choice.found == {"user_id": "uid", "timestamp": "ts"}
