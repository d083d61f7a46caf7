"""Which design a table of scores gets."""

import numpy as np
import polars as pl
import pytest
from scipy import stats as scipy

import evaljob
from evaljob.config.model import Scores

FEW, MANY = [0.91, 0.90, 0.92], [0.85, 0.86, 0.85, 0.87, 0.80]


@pytest.mark.parametrize("first_seed", [0, 2, 10])
def test_models_with_different_seeds_are_tested_unpaired_on_all_of_them(first_seed):
    seeds = [*range(first_seed, first_seed + 3), *range(5)]
    results = evaljob.evaluate(
        scores=pl.DataFrame({"model": ["a"] * 3 + ["b"] * 5, "seed": seeds, "ndcg": FEW + MANY}),
        statistics={"pairwise": ["welch_t", "mann_whitney"]},
        gates=[
            {"metric": "ndcg", "model": "a", "better_than": "b"},
            {"metric": "ndcg", "model": "b", "better_than": "a"},
        ],
    )
    welch, ranks = scipy.ttest_ind(FEW, MANY, equal_var=False), scipy.mannwhitneyu(FEW, MANY)
    assert results.pairwise.select("test", "n").rows() == [("welch_t", 8), ("mann_whitney", 8)]
    np.testing.assert_allclose(results.pairwise["p_value"], [welch.pvalue, ranks.pvalue])
    np.testing.assert_allclose(results.summary["seed_std"], [np.std(FEW, ddof=1), np.std(MANY, ddof=1)])
    np.testing.assert_allclose(results.omnibus.filter(test="anova")["p_value"], scipy.f_oneway(FEW, MANY).pvalue)
    assert [message.split(":")[0] for message in results.gates["message"]] == [
        "A significant win",
        "No significant win",
    ]
    assert results.audit.is_empty()


@pytest.mark.parametrize("is_paired", [True, False])
def test_the_audit_says_when_a_covariate_has_no_effect(is_paired):
    revenue, before = np.random.default_rng(0).normal(size=(2, 40))
    users = np.arange(40) % (20 if is_paired else 40)
    rows = pl.DataFrame({"model": ["a"] * 20 + ["b"] * 20, "user_id": users, "revenue": revenue, "before": before})
    audit = evaljob.evaluate(scores=Scores(rows, covariates={"revenue": "before"})).audit
    assert audit.filter(rule="key_without_effect").height == is_paired
