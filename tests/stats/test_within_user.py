"""Wins and ranks within users, by each of the ways in which they are counted."""

import itertools

import numpy as np
import pytest
from scipy.stats import rankdata

from evaljob.stats.summary import Sample, SummarySpec, summarise


@pytest.mark.parametrize("users", [1, 63, 1000, 70_001])
@pytest.mark.parametrize("levels", [2, 300, 20_000, 10**9])
@pytest.mark.parametrize("pairs", [tuple(itertools.combinations(range(5), 2)), ((0, 2), (4, 2), (2, 0))])
def test_against_plain_comparisons(users, levels, pairs):
    values = np.random.default_rng(0).integers(levels, size=(5, users)) / levels
    summary, _ = summarise(Sample(np.asfortranarray(values)), SummarySpec(5, pairs, frozenset({"friedman"})))
    for a, b in pairs:
        assert (summary.above[a, b], summary.above[b, a]) == (
            (values[a] > values[b]).sum(),
            (values[a] < values[b]).sum(),
        )
    centred = rankdata(values, axis=0) - 3
    assert summary.complete[0].within_ranks.tolist() == [*centred.sum(axis=1), (centred**2).sum()]
