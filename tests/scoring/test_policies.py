"""Logged propensities, and the further columns that plug-ins read."""

import itertools
import json

import numpy as np
import polars as pl
import pytest

import evaljob


def values(results, model):
    return dict(results.summary.filter(model=model).select("metric", "value").rows())


def test_open_bandit(data):
    expected = json.loads((data / "open_bandit/expected.json").read_text())
    log = evaljob.Log(data / "open_bandit/log.parquet", models=["uniform", "logged"])
    results = evaljob.evaluate(log=log, metrics=["ips", "snips", "ips(clip=2)"])
    for model in ("uniform", "logged"):
        assert {name: values(results, model)[name] for name in expected[model]} == pytest.approx(
            expected[model], rel=1e-9
        )
    for low, high in results.summary.filter(model="uniform").select("ci_low", "ci_high").rows():
        assert low < expected["uniform, as really served"]["ctr"] < high
    assert results.audit.filter(rule="weights").select("model", "count").rows() == [
        ("logged", 10_000),
        ("uniform", 340),
    ]
    assert results.audit.filter(level="warning").is_empty()


def bandit(shares, rows=4000):
    """Three items. The log shows the last, which nobody clicks, once in 200 rows."""
    rng, logged = np.random.default_rng(0), np.array([0.5, 0.495, 0.005])
    item = rng.choice(3, rows, p=logged)
    columns = {"clicked": rng.random(rows) < np.array([0.4, 0.1, 0])[item], "new": np.array(shares)[item]}
    return pl.DataFrame({**columns, "old": logged[item], "propensity": logged[item]})


GATES = [
    {"metric": "snips", "model": "new", **one}
    for one in ({"better_than": "old"}, {"not_worse_than": "old"}, {"at_least": 0})
]


def test_safe_weights_give_a_verdict_and_pass_gates():
    results = evaljob.evaluate(
        log=evaljob.Log(bandit([0.9, 0.1, 0]), models=["new", "old"]), metrics=["snips"], gates=GATES
    )
    assert results.pairwise["verdict"].to_list() == ["better"]
    assert results.passed


@pytest.mark.parametrize(("shares", "cause"), [([0.5, 0, 0], "mean weight is 0.5"), ([0.05, 0, 0.95], "A few heavy")])
def test_unsafe_weights_give_no_verdict_and_pass_no_gate(shares, cause):
    results = evaljob.evaluate(log=evaljob.Log(bandit(shares), models=["new", "old"]), metrics=["snips"], gates=GATES)
    [pair] = results.pairwise.to_dicts()
    assert pair["p_value"] < 1e-6
    assert (pair["verdict"], pair["reason"][:11]) == ("inconclusive", "The weights")
    [warning] = results.audit.filter(rule="unsafe_weights", level="warning").to_dicts()
    assert warning["model"] == "new"
    assert cause in warning["message"]
    assert not results.gates["passed"].any()
    assert results.gates["message"].str.contains(cause).all()


def test_ips_dcg_of_clicks_finds_the_dcg_of_all_that_is_relevant():
    """Users click what is relevant if they look, which is less likely further down the logged list."""
    rng, shape = np.random.default_rng(0), (5000, 6)
    (user, place), relevant = np.indices(shape), rng.random(shape) < 0.3
    rows = pl.DataFrame(
        {
            "user_id": user.ravel(),
            "item_id": place.ravel(),
            "relevant": relevant.ravel(),
            "clicked": (relevant & (rng.random(shape) < 1 / (place + 1))).ravel(),
            "propensity": 1 / (place.ravel() + 1),
            "new": (relevant + rng.normal(size=shape)).round().ravel(),
        }
    )
    true, seen = (
        evaljob.evaluate(log=evaljob.Log(rows, rating=label, models=["new"]), metrics=["dcg@3", "ips_dcg@3"])
        for label in ("relevant", "clicked")
    )
    low, high = seen.summary.filter(metric="ips_dcg@3").select("ci_low", "ci_high").row(0)
    assert values(seen, "new")["dcg@3"] < low < values(true, "new")["dcg@3"] < high < 1.15 * low

    truth = rows.filter("clicked").select("user_id", "item_id", "propensity")
    on_truth = evaljob.evaluate(truth, {"new": rows.select("user_id", "item_id", score="new")}, ["ips_dcg@3"])
    share = truth["user_id"].n_unique() / shape[0]  # truth evaluates only the users who clicked
    assert values(on_truth, "new")["ips_dcg@3"] * share == pytest.approx(values(seen, "new")["ips_dcg@3"])


ROWS = pl.DataFrame(
    {
        "user_id": 1,
        "item_id": [1, 2, 3, 4, 5],
        "rating": [0, 2, 1, 0, 3],
        "score": [0.9, 0.5, 0.5, 0.5, 0.5],
        "price": [7, 20, 5, 9, 11],
        "shop": ["a", "a", "b", "a", "a"],
    }
)


@pytest.fixture
def _plugins():
    price, in_a = pl.col("price"), pl.col("shop") == "a"

    @evaljob.metric("hits")
    def revenue():
        return (pl.col("gain") * price * in_a / pl.col("position")).sum()

    @evaljob.metric("hits")
    def first_price():
        return evaljob.total(pl.col("first_hit") * price) / evaljob.ideal(pl.col("hit") * price)

    @evaljob.metric("relevant")
    def worth():
        return evaljob.total(price)

    @evaljob.metric("impressions")
    def spend():
        return evaljob.pooled(pl.col("positive") * price * in_a) / evaljob.pooled(pl.lit(1))

    @evaljob.metric("ratings")
    def costly_error():
        return evaljob.total(price * (pl.col("actual") - pl.col("prediction")).abs())


@pytest.mark.usefixtures("_plugins")
@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_plugins_read_further_columns_exactly_under_ties(tmp_path, format):
    getattr(ROWS, f"write_{format}")(path := tmp_path / f"m.{format}")
    orders = [ROWS[[0, *order][:4]].with_row_index("position", 1) for order in itertools.permutations(range(1, 5))]
    expected = {
        "revenue@4": np.mean(
            [(one["rating"] * one["price"] * (one["shop"] == "a") / one["position"]).sum() for one in orders]
        ),
        "first_price@4": np.mean([one.filter(pl.col("rating") > 0)["price"][0] for one in orders]) / 36,
        "worth": 36,
    }
    on_log = evaljob.evaluate(log=path, metrics=[*expected, "spend"])
    assert values(on_log, "m") == pytest.approx(expected | {"spend": 31 / 5})
    lists = ROWS.select("user_id", "item_id", "score")
    others = {"items": ROWS.select("item_id"), "predictions": {"m": lists.rename({"score": "prediction"})}}
    on_truth = evaljob.evaluate(path, {"m": lists}, [*expected, "costly_error"], **others)
    error = (ROWS["price"] * (ROWS["rating"] - ROWS["score"]).abs()).sum()
    assert values(on_truth, "m") == pytest.approx(expected | {"costly_error": error})


@pytest.mark.usefixtures("_plugins")
def test_a_repeated_pair_has_the_same_further_columns_in_any_order():
    truth = pl.DataFrame({"user_id": 1, "item_id": 2, "propensity": [0.25, 0.5]})
    lists = {"m": pl.DataFrame({"user_id": 1, "item_id": [2], "rank": 1})}
    for rows in (truth, truth.reverse()):
        assert values(evaljob.evaluate(rows, lists, ["ips_dcg"]), "m") == {"ips_dcg": 2}
    with pytest.raises(evaljob.InputError, match=r"column in the metric worth: 'price'.*'prices'"):
        evaljob.evaluate(log=ROWS.rename({"price": "prices"}), metrics=["worth"])


@pytest.mark.usefixtures("_plugins")
def test_further_columns_of_events_and_of_a_logs_lists():
    events = ROWS.with_columns(timestamp=pl.date(2026, 3, "item_id"), propensity=0.5)
    lists = {"m": pl.DataFrame({"user_id": 1, "item_id": [5], "rank": 1})}
    results = evaljob.evaluate(None, lists, ["revenue", "ips_dcg"], events=events, split={"by": "last"})
    assert values(results, "m") == {"revenue": 33, "ips_dcg": 6}

    @evaljob.metric("list")
    def dearness():
        return pl.col("price").mean()

    assert values(evaljob.evaluate(log={"m": ROWS}, metrics=["dearness@2"]), "m") == {"dearness@2": 13.5}
    with pytest.raises(evaljob.InputError, match="no column of the table list"):
        evaljob.evaluate(ROWS, lists, ["dearness"])
