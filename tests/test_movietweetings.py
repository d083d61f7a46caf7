"""Real ratings and real recommenders, against answers from pytrec_eval, scikit-learn, SciPy and pingouin."""

import polars as pl
import pytest
from numpy.testing import assert_allclose

import evaljob
from evaljob.config import load

TESTS = [
    'statistics.pairwise=["paired_t", "sign", "wilcoxon", "mann_whitney"]',
    'statistics.omnibus=["anova", "kruskal", "friedman", "rm_anova"]',
]


def beside_expected(table, file, keys):
    expected = pl.read_csv(file)
    both = expected.join(table, keys, suffix="_found")
    assert len(both) == len(expected) == len(table)
    return both


def assert_p_values(both, column, rank_tests):
    both = both.filter(pl.col(column) > 1e-290)
    for is_rank, tolerance in ((False, 1e-6), (True, 1e-3)):
        rows = both.filter(pl.col("test").is_in(rank_tests) == is_rank)
        assert_allclose(rows[f"{column}_found"], rows[column], rtol=tolerance)


@pytest.mark.parametrize("cluster", ["kind=threads", "memory=8MB", "kind=processes"])
def test_ranking(data, tmp_path, cluster):
    folder = data / "movietweetings"
    results = evaljob.run(load(folder / "ranking.toml", [f"output={tmp_path}", f"cluster.{cluster}", *TESTS]))

    summary = beside_expected(results.summary, folder / "expected/summary.csv", ["model", "metric"])
    assert_allclose(summary["value_found"], summary["value"], rtol=1e-9)
    assert set(summary["n"]) == {5509}

    omnibus = beside_expected(results.omnibus, folder / "expected/omnibus.csv", ["metric", "test"])
    assert_allclose(omnibus["statistic_found"], omnibus["statistic"], rtol=1e-9)
    assert_p_values(omnibus, "p_value", ["kruskal", "friedman"])
    assert omnibus["log10_p"].is_finite().all()

    pairs = beside_expected(
        results.pairwise, folder / "expected/pairwise.csv", ["metric", "test", "model_a", "model_b"]
    )
    for column in ("difference", "statistic"):
        assert_allclose(pairs[f"{column}_found"], pairs[column], rtol=1e-9)
    for column in ("p_value", "p_adjusted"):
        assert_p_values(pairs, column, ["wilcoxon", "mann_whitney"])


def test_ratings(data, tmp_path):
    folder = data / "movietweetings"
    results = evaljob.run(load(folder / "ratings.toml", [f"output={tmp_path}"]))
    summary = beside_expected(results.summary, folder / "expected/errors.csv", ["model", "metric"])
    assert_allclose(summary["value_found"], summary["value"], rtol=1e-9)
