"""Each kind of gate. `good` hits for 60% of the users and `poor` for 30%."""

import polars as pl
import pytest
from execution.jobs import DATE, lists, make_job, put

import evaljob
from evaljob.config import load


def rulings(job, gates, *overrides, date=DATE, metric="ndcg@10"):
    tables = ", ".join(f'{{ metric = "{metric}", {gate} }}' for gate in gates)
    return evaljob.run(load(job, [f"gates=[{tables}]", *overrides]), date=date).gates


def assert_rulings(job, expected, *overrides, **options):
    assert dict(zip(expected, rulings(job, expected, *overrides, **options)["passed"], strict=True)) == expected


@pytest.fixture
def job(tmp_path):
    put(lists(300, 0.59, seed=2), tmp_path / "recs/model=close/0.parquet")
    put(lists(300, 0.6), tmp_path / "recs/model=twin/0.parquet")
    return make_job(tmp_path)


def test_bounds_and_rivals_whatever_the_baseline(job):
    expected = {
        'model = "good", at_least = 0.6': True,
        'model = "good", at_least = 0.601': False,
        'model = "good", at_most = 0.6': True,
        'model = "good", at_most = 0.599': False,
        'model = "good", better_than = "poor"': True,
        'model = "poor", better_than = "good"': False,
        'model = "good", better_than = "close"': False,
        'model = "good", better_than = "twin"': False,
        'model = "good", not_worse_than = "poor"': True,
        'model = "close", not_worse_than = "good"': False,
        'model = "twin", not_worse_than = "good"': True,
        'model = "poor", not_worse_than = "good"': False,
        'model = "absent", at_most = 1': False,
        'model = "good", not_worse_than = "absent"': False,
    }
    assert_rulings(job, expected, "statistics.baseline=twin")


@pytest.mark.parametrize(("margin", "close", "poor"), [(0.02, False, False), (0.15, True, False), (0.5, True, True)])
def test_a_margin_must_be_ruled_out(job, margin, close, poor):
    expected = {'model = "close", not_worse_than = "good"': close, 'model = "poor", not_worse_than = "good"': poor}
    assert_rulings(job, expected, f'statistics.margins."ndcg@10"={margin}')


@pytest.mark.parametrize(("users", "passes"), [(297, True), (296, False)])
def test_a_half_written_rival_lets_nothing_through(job, users, passes):
    put(lists(users, 0.3), job.parent / "recs/model=poor/0.parquet")
    assert_rulings(job, {f'model = "good", {kind} = "poor"': passes for kind in ("better_than", "not_worse_than")})


def test_a_drop_is_from_the_latest_earlier_date(job):
    first = rulings(job, ['model = "good", max_drop = 0'], date="2026-03-05")
    assert first["passed"].item()
    assert "no earlier" in first["message"].item()
    for date, share in {"2026-03-01": 0.9, "2026-03-20": 0.1, DATE: 0.45}.items():
        put(lists(300, share), job.parent / "recs/model=good/0.parquet")
        evaljob.run(job, date=date)
    assert_rulings(job, {'model = "good", max_drop = 0.25': True, 'model = "good", max_drop = 0.24': False})


def test_lower_is_better_for_errors(tmp_path):
    def predict(model, error):
        rows = pl.select(user_id=pl.int_range(100), item_id=0, actual=3.0)
        guess = 3 + error * (1 + pl.col("user_id") % 2)
        put(rows.with_columns(prediction=guess), tmp_path / f"predictions/model={model}/0.parquet")

    job = tmp_path / "job.toml"
    job.write_text('metrics = ["mae"]\npredictions.path = "predictions"')
    predict("good", 0.1)
    predict("poor", 1)
    evaljob.run(job, date="2026-03-09")
    predict("good", 0.2)
    predict("poor", 0.5)
    expected = {
        'model = "good", better_than = "poor"': True,
        'model = "poor", not_worse_than = "good"': False,
        'model = "good", max_drop = 0.5': False,
        'model = "poor", max_drop = 0': True,
    }
    assert_rulings(job, expected, metric="mae")
