"""Users' own metrics."""

from typing import Literal

import polars as pl
import pytest
from metrics.worlds import assert_same, evaluate, frames, lists_of, per_user_of, random_world, truth_of, values_of

import evaljob
from evaljob import InputError, ideal, pooled, total
from evaljob.metrics import parse

hit, position, k, gain = pl.col("hit"), pl.col("position"), pl.col("k"), pl.col("gain")
error = pl.col("actual") - pl.col("prediction")


def register(expression, table="hits", **options):
    @evaljob.metric(table, **options)
    def own():
        return expression


LIKE_BUILT_IN = {
    "total": ("hits", total(hit) / k, "precision@3"),
    "ideal": ("hits", total(gain / (position + 1).log(2)) / ideal(gain / (position + 1).log(2)), "ndcg@3"),
    "plain sum": ("hits", (hit / k).sum(), "precision@3"),
    "user column in an aggregate": ("hits", hit.sum() / pl.col("relevant").first(), "recall"),
    "filtered term": ("hits", total(hit.filter(position <= pl.col("relevant"))) / pl.col("relevant"), "r_precision"),
    "python function": ("hits", total(hit.map_batches(lambda hits: hits * 1, pl.Float64)) / k, "precision@3"),
    "plain mean": ("list", pl.col("seen").mean(), "seen@3"),
    "row count": ("list", total(pl.col("seen")) / total(pl.len()), "seen@3"),
    "pooled": ("ratings", pooled(error.abs()) / pooled(pl.lit(1)), "mae"),
    "correlation": ("ratings", pl.corr("actual", "prediction", method="spearman"), "spearman"),
    "exposure": ("exposure", (pl.col("exposure") > 0).sum() / pl.col("in_catalogue").sum(), "coverage@3"),
}


@pytest.mark.parametrize("style", LIKE_BUILT_IN)
def test_own_metrics_get_the_values_intervals_and_tests_of_built_in_ones(style):
    table, expression, built_in = LIKE_BUILT_IN[style]
    register(expression, table, bounds=parse(built_in).bounds)
    own = "own" + "".join(built_in.partition("@")[1:])
    results = evaluate([own, built_in], **frames(random_world(0)))
    for rows, columns in ((results.summary, ["value", "ci_low", "n"]), (results.pairwise, ["difference", "p_value"])):
        ours, theirs = (rows.filter(metric=name)[columns].to_numpy() for name in (own, built_in))
        assert ours == pytest.approx(theirs, nan_ok=True)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (total(hit.cum_sum()), [3, 1]),
        (total(position - position.mean()), [0, 0]),
        (total(position.rank()), [3, 1]),
        (total(position.shift(fill_value=0)), [1, 0]),
        (total(position.diff()), [None, None]),
        (total(position.filter(position == 3)), [0, 3]),
        (total(position.sum().over("hit")), [6, 3]),
        (position.max(), [2, 3]),
        (pl.lit(7), [7, 7]),
    ],
)
def test_terms_never_mix_users(expression, expected):
    register(expression)
    results = evaluate(["own"], truth=truth_of("ab", "c"), recommendations=lists_of("abc", "abc"))
    assert results.per_user.sort("user_id")["own"].to_list() == expected


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (1 - total(pl.col("first_hit")), [0, 1, 1]),
        (1 - pl.col("first_hit").sum(), [0, 1, 1]),
        (k - total(hit), [1, 3, 1]),
        (ideal(gain) - total(gain), [0, 2, 4]),
        (total(gain) / total(hit), [5, None, None]),
        (total(hit) / k, [0.5, 0, 0]),
        (hit.max(), [1, 0, 0]),
    ],
)
def test_the_formula_also_holds_for_users_without_hits(expression, expected):
    register(expression)
    truth, lists = truth_of({"a": 5}, {"a": 2}, {"a": 4}), lists_of("ax", "xyz")
    results = evaluate(["own"], truth=truth, recommendations={"m": lists, "n": lists})
    assert results.per_user.sort("model", "user_id")["own"].to_list() == expected * 2


def test_pooled_sums_are_over_all_users():
    register(pooled(position) / pooled(pl.lit(1)), "list")
    results = evaluate(["own"], truth=truth_of(*"aaa"), recommendations=lists_of("abc", "a"))
    assert values_of(results) == {"own": 1.75}


def test_options_take_the_types_of_their_defaults():
    @evaljob.metric(direction="lower")
    def weighted(times: float = 1, twice: bool = False, of: Literal["hit", "gain"] = "hit"):
        return total(pl.col(of)) * times * (1 + twice)

    metrics = ["weighted(times=1)", "Weighted(twice=TRUE, of=gain)", "weighted(times=0.5)"]
    results = evaluate(metrics, truth=truth_of({"a": 3}), recommendations=lists_of("a"))
    assert values_of(results) == {"weighted": 1, "weighted(of=gain,twice=true)": 6, "weighted(times=0.5)": 0.5}


PLUGIN = """
import polars as pl
import evaljob

WEIGHT = 2

@evaljob.metric("hits")
def doubled():
    return evaljob.total(pl.col("hit").map_batches(lambda hit: hit * WEIGHT, pl.Float64)) / pl.col("k") / WEIGHT
"""


@pytest.mark.parametrize("kind", ["threads", "processes"])
def test_a_plugin_file_reaches_the_workers(tmp_path, kind):
    (tmp_path / "mine.py").write_text(PLUGIN)
    results = evaluate(
        ["doubled@3", "precision@3"],
        plugins=[tmp_path / "mine.py"],
        cluster={"kind": kind, "workers": 1},
        **frames(random_world(0)),
    )
    found = per_user_of(results)
    assert_same(*({key[1:]: found[key] for key in found if key[0] == name} for name in ("doubled@3", "precision@3")))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def broken(:", "SyntaxError"),
        ("import no_such_module", "no_such_module"),
        ("@evaljob.metric()\ndef ndcg(): ...", "built-in"),
        ("@evaljob.metric('hit')\ndef own(): ...", "hits"),
        ("@evaljob.metric\ndef own(): ...", r"@metric\(\"hits\"\)"),
        ("@evaljob.metric(direction='up')\ndef own(): ...", "higher"),
        ("@evaljob.metric(cutoff='require')\ndef own(): ...", "required"),
        ("@evaljob.metric()\ndef own(): return 1", "Polars expression"),
        ("@evaljob.metric()\ndef own(weight): ...", "default"),
    ],
)
def test_a_bad_plugin_is_refused(tmp_path, source, message):
    (tmp_path / "mine.py").write_text(f"import evaljob\n{source}")
    with pytest.raises(InputError, match=message):
        evaluate(["own"], plugins=[tmp_path / "mine.py"], truth=truth_of("a"), recommendations=lists_of("a"))


@pytest.mark.parametrize(
    ("table", "expression", "message"),
    [
        ("hits", total(pl.col("hti")), "'hit'"),
        ("hits", hit / k, "one value for each user"),
        ("hits", total(hit) / total(hit).max(), "one value for each user"),
        ("hits", total(hit).mean(), "one value for each user"),
        ("hits", total(hit).filter(k > 1), "one value for each user"),
        ("hits", total(hit / total(hit)), "one value for each user"),
        ("hits", total(hit) / pooled(hit), "one value for each user"),
        ("hits", total(hit) / pl.len(), "one value for each user"),
        ("hits", total(hit).map_batches(lambda hits: hits / hits.max(), pl.Float64), "one value for each user"),
        ("hits", pooled(hit), "ratio"),
        ("hits", total(pl.all()), "failed"),
        ("hits", total(hit.str.len_chars()), "failed"),
        ("list", ideal(position), "one value for each user"),
        ("exposure", pl.col("exposure") * 2, "one value"),
        ("exposure", pl.col("exposure").str.len_chars().sum(), "failed"),
    ],
)
def test_a_bad_expression_is_refused(table, expression, message):
    register(expression, table)
    with pytest.raises(InputError, match=message):
        evaluate(["own"], truth=truth_of("a"), recommendations=lists_of("a"))
