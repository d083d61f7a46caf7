"""What the guard withholds, and what gates ask for."""

import re

import numpy as np
import polars as pl
import pytest
from scipy import stats as scipy
from stats.samples import assert_row, by_fold, compare, counted, paired, row, separate

import evaljob
from evaljob.stats import verdicts
from evaljob.stats.pairs import pairs_of
from evaljob.stats.summary import Sample, SummarySpec, summarise
from evaljob.stats.test_input import TestInput


def hits(users, count):
    return (np.arange(users) < count) * 1.0


def gate(frame, statistics=None, **condition):
    gates = [{"metric": "score", "model": "a", **condition}]
    results = evaljob.evaluate(scores=evaljob.Scores(frame, missing="drop"), gates=gates, statistics=statistics or {})
    return results.gates["passed", "message"].row(0)


@np.errstate(all="ignore")
def input_of(*values):
    spec = SummarySpec(2, ((0, 1),), frozenset(), bounds=(0, 1), has_margin=True)
    return TestInput(summarise(Sample(np.array(values)), spec)[0], {}, spec, "paired")


@pytest.mark.parametrize("users", [2, 5, 20, 100])
def test_the_exact_coverage_of_a_hit_rate(users):
    with np.errstate(all="ignore"):
        found = [verdicts.describe(input_of(*[hits(users, count)] * 2), 0.05) for count in range(users + 1)]
    low, high = (np.array([one[end][0] for one in found])[:, None] for end in ("ci_low", "ci_high"))
    assert ((low >= 0) & (low < high) & (high <= 1)).all()
    rates = np.linspace(0.001, 0.999, 999)
    chances = scipy.binom.pmf(np.arange(users + 1)[:, None], users, rates)
    assert (chances * ((low <= rates) & (rates <= high))).sum(axis=0).min() > 0.93


@pytest.mark.parametrize("users", [20, 300, 5000])
def test_the_exact_error_at_the_margin_when_a_few_users_lose(users):
    """For each count of losses, the least margin that is ruled out; a true loss of that size seldom gives so few."""
    for count in (count for count in (0, 1, 2, 3, 5, 8, 13, 20, 35, 50, 100, 200) if count < users / 2):
        data, rate = (
            input_of(hits(users, 0), hits(users, count)),
            scipy.beta.isf(0.062, count + 1, users - count),
        )
        with np.errstate(all="ignore"):
            found = verdicts.Differences(data, pairs_of(data, [(0, 1)]))
            assert found.p_beyond(verdicts.Margin(rate), -1) > 0.05, count


def test_a_small_arm_without_a_click_is_not_worse():
    found = row(compare(separate([hits(100, 0), hits(5000, 50)])).pairwise, is_primary=True)
    assert found["p_value"] < 1e-9
    assert found["p_guarded"] > 0.05
    assert (found["verdict"], found["reason"][:7]) == ("inconclusive", "A group")


@pytest.mark.parametrize("layout", [paired, separate, by_fold])
def test_no_hits_rule_nothing_out(layout):
    frame = layout([hits(20, 0)] * 2)
    found = row(compare(frame, margins={"score": 0.0001}).pairwise, is_primary=True)
    assert (found["verdict"], found["p_guarded"]) == ("inconclusive", 1)
    assert found["reason"]
    assert not gate(frame, {"margins": {"score": 0.0001}}, not_worse_than="b")[0]


def test_with_many_differing_users_all_is_textbook():
    a, b = np.random.default_rng(0).random((2, 3000)) < 0.3
    expected = scipy.ttest_rel(a * 1.0, b * 1.0)
    assert_row(
        compare(paired([a * 1.0, b * 1.0])).pairwise,
        p_guarded=expected.pvalue,
        ci_low=expected.confidence_interval().low,
    )


def test_a_ratio_that_a_few_heavy_users_carry():
    rng, missed = np.random.default_rng(0), 0
    spec = SummarySpec(1, (), frozenset())
    for _ in range(400):
        weight = np.ceil(rng.lognormal(2, 1.5, 30))
        value = rng.normal(size=30)
        with np.errstate(all="ignore"):
            summary = summarise(Sample(value[None], np.array([[value * weight, weight]])), spec)[0]
            found = verdicts.describe(
                TestInput(summary, {}, spec, "paired", lambda sums: sums[:, 0] / sums[:, 1]), 0.05
            )
        missed += not found["ci_low"] < 0 < found["ci_high"]
    assert missed < 0.075 * 400  # the plain interval misses 16%


@pytest.mark.parametrize(
    ("margin", "passes"), [("1%", False), ("4 %", True), (0.005, False), (0.02, True), (None, False)]
)
def test_margins_may_be_relative(margin, passes):
    frame = paired([hits(5000, 2450), hits(5000, 2500)])  # a significant loss of 2%
    statistics = {"margins": {"score": margin}} if margin else {}
    assert gate(frame, statistics, not_worse_than="b")[0] == passes
    assert (compare(frame, **statistics).pairwise["verdict"].item() == "equivalent") == passes


@pytest.mark.parametrize(("condition", "a", "b"), [("not_worse_than", 20, 20), ("better_than", 22, 20)])
def test_the_number_of_users_that_would_do_does(condition, a, b):
    values = np.array([hits(50, a), np.roll(hits(50, b), 5)])
    passed, message = gate(paired(values), **{condition: "b"})
    copies = int(re.search(r"about ([\d,]+) users would do", message)[1].replace(",", "")) // 50
    assert not passed
    assert gate(paired(np.tile(values, copies)), **{condition: "b"})[0]
    assert not gate(paired(np.tile(values, copies // 4)), **{condition: "b"})[0]


@pytest.mark.parametrize(("users", "passes"), [(49, False), (50, True)])
def test_a_bound_needs_half_of_the_users(users, passes):
    assert gate(paired([np.where(hits(100, users), 0.5, np.nan), hits(100, 9)]), at_least=0.1)[0] == passes


def test_a_bound_counts_the_users_of_its_metrics_threshold():
    truth = pl.select(user_id=pl.int_range(10), item_id=0, rating=1 + (pl.int_range(10) < 2))
    lists, gates = (
        truth.select("user_id", "item_id", rank=1, model=pl.lit("a")),
        [{"metric": "map(threshold=2)", "model": "a", "at_least": 1}],
    )
    results = evaljob.evaluate(truth, lists, ["map", "map(threshold=2)"], gates=gates)
    assert (results.passed, counted(results, "undefined_values")) == (True, 0)


@pytest.mark.parametrize(("metric", "passes"), [("recall@20", False), ("recall@10", True)])
def test_a_rival_with_short_lists_lets_nothing_through(metric, passes):
    truth = pl.select(user_id=pl.int_range(300), item_id=pl.int_range(300) % 20)
    items = pl.select(item_id=pl.int_range(20), rank=pl.int_range(1, 21))
    lists = {name: truth.select("user_id").join(items.head(k), how="cross") for name, k in (("a", 20), ("b", 10))}
    gates = evaljob.evaluate(
        truth, lists, [metric], gates=[{"metric": metric, "model": "a", "not_worse_than": "b"}]
    ).gates
    assert (gates["passed"].item(), "lists of b" in gates["message"].item()) == (passes, not passes)


@pytest.mark.parametrize(("shares", "is_fine"), [({}, False), ({"a": 10, "b": 7}, True), ({"a": 0.9, "b": 0.1}, False)])
def test_arms_must_have_their_planned_shares(shares, is_fine):
    frame = separate([hits(1000, 500), hits(700, 70)])
    assert counted(compare(frame, shares=shares), "sample_ratio_mismatch") == 1700 * (not is_fine)
    for condition in ({"better_than": "b"}, {"at_least": 0.1}):
        assert gate(frame, {"shares": shares}, **condition)[0] == is_fine


def test_the_split_is_checked_by_chi_squared_and_only_with_user_ids():
    for size in (857, 858):
        frame = separate([hits(1000, 50), hits(size, 50)])
        assert bool(counted(compare(frame), "sample_ratio_mismatch")) == (scipy.chisquare([1000, size]).pvalue < 0.001)
        assert not counted(compare(frame.drop("user_id")), "sample_ratio_mismatch")
    with pytest.raises(evaljob.InputError, match="shares lacks 'b'"):
        compare(frame, shares={"a": 1, "c": 1})


def test_an_unknown_covariate_counts_as_the_mean():
    rng = np.random.default_rng(0)
    before = rng.normal(5, 1, 400)
    frame = separate(np.split(before + rng.normal(size=400), 2)).with_columns(before=before)
    frame = frame.with_columns(before=pl.when(pl.col("user_id") % 7 > 0).then("before"))
    found, expected = (
        evaljob.evaluate(scores=evaljob.Scores(rows, covariates={"score": "before"})).pairwise
        for rows in (frame, frame.with_columns(pl.col("before").fill_null(strategy="mean")))
    )
    assert_row(found, difference=expected["difference"], p_value=expected["p_value"])


def test_an_arm_that_vanished_is_a_mismatch():
    assert not gate(separate([hits(100, 50)]), {"shares": {"a": 1, "b": 1}}, at_least=0.1)[0]
