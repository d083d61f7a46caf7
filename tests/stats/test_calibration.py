"""When models do not differ, 5% of tests say that they do, and 95% of intervals hold the truth."""

import numpy as np
import pytest

from evaljob.stats import omnibus, verdicts
from evaljob.stats.pairs import pairs_of
from evaljob.stats.summary import Sample, SummarySpec, rank, summarise
from evaljob.stats.test_input import TestInput

TRIALS, USERS = 800, 600
CRITERIA = verdicts.Criteria("higher", 0.05, "none", None)


def skewed(rng):
    return rng.exponential(size=(3, USERS)) * rng.uniform(0, 2, USERS)


def mostly_zero(rng):
    return (rng.random((3, USERS)) < rng.uniform(0, 0.2, USERS)) * rng.uniform(5, 15, (3, USERS))


def unequally_correlated(rng):
    shared, own = rng.normal(size=USERS), rng.normal(size=(3, USERS))
    weight = np.array([[0.98], [0.98], [0.1]])
    return np.exp(0.5 * (weight * shared + np.sqrt(1 - weight**2) * own) - 0.125)


def input_of(sample, kind, tests=(), formula=None):
    spec = SummarySpec(3, ((0, 2),), frozenset(tests))
    summary, to_rank = summarise(sample, spec)
    ranks = {rank_set: rank(rank_set, counts, spec) for rank_set, counts in to_rank.items()}
    return TestInput(summary, ranks, spec, kind, formula)


def compare(data, test):
    return verdicts.compare(verdicts.Differences(data, pairs_of(data, [(0, 2)])), test, CRITERIA)


@np.errstate(all="ignore")
def assert_calibrated(make_evidence, t_test, overall_tests, truth):
    rng, errors = np.random.default_rng(0), []
    for _ in range(TRIALS):
        data = make_evidence(rng)
        pair, own = compare(data, t_test), verdicts.describe(data, 0.05)
        errors.append(
            {test: omnibus.TESTS[test](data).log_p < np.log(0.05) for test in overall_tests}
            | {
                t_test: pair["p_value"][0] < 0.05,
                "interval of the difference": not pair["ci_low"][0] <= 0 <= pair["ci_high"][0],
                "interval of the value": not own["ci_low"][0] <= truth <= own["ci_high"][0],
            }
        )
    rates = {name: np.mean([trial[name] for trial in errors]) for name in errors[0]}
    assert rates == pytest.approx(dict.fromkeys(rates, 0.05), abs=0.024)  # three standard errors


SCORES = pytest.mark.parametrize("scores", [skewed, mostly_zero, unequally_correlated])  # each with mean 1


@SCORES
def test_paired(scores):
    assert_calibrated(lambda rng: input_of(Sample(scores(rng)), "paired"), "paired_t", ["rm_anova"], 1)


@SCORES
def test_independent(scores):
    def make_evidence(rng):
        is_served = rng.choice(3, USERS, p=[0.4, 0.3, 0.3]) == np.arange(3)[:, None]
        sample = Sample(np.where(is_served, scores(rng), np.nan), served=is_served)
        return input_of(sample, "independent", ["kruskal"])

    assert_calibrated(make_evidence, "welch_t", ["welch_anova", "anova", "kruskal"], 1)


def test_pooled_with_heavy_users_whose_errors_go_together():
    def make_evidence(rng):
        rows = rng.geometric(0.2, USERS)
        squares = rng.chisquare(rows, (3, USERS)) * rng.uniform(0.5, 1.5, (3, USERS)) * rng.uniform(0.5, 1.5, USERS)
        sample = Sample(np.sqrt(squares / rows), np.stack([squares, np.tile(rows, (3, 1))], axis=1))
        return input_of(sample, "paired", formula=lambda sums: np.sqrt(sums[:, 0] / sums[:, 1]))

    assert_calibrated(make_evidence, "paired_t", ["wald"], 1)


def test_folds_that_share_training_data():
    def make_evidence(rng):
        # Nadeau and Bengio's model: five folds with a correlation of 1/5.
        values = 1 + np.sqrt(0.2) * rng.normal(size=(3, 1)) + np.sqrt(0.8) * rng.normal(size=(3, 5))
        return input_of(Sample(values), "folds")

    rng = np.random.default_rng(0)
    with np.errstate(all="ignore"):
        p = [compare(make_evidence(rng), "corrected_t")["p_value"] for _ in range(TRIALS)]
    assert np.mean(np.array(p) < 0.05) == pytest.approx(0.05, abs=0.024)
