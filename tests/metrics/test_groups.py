"""Metrics by a column of [items], of all users' lists, and against the baseline's lists."""

from collections import Counter

import polars as pl
import pytest
from metrics import reference
from metrics.worlds import (
    GROUPED,
    ITEMS,
    MIXES,
    OF_ALL_USERS,
    evaluate,
    frames,
    lists_of,
    per_user_of,
    random_world,
    summary_of,
    table,
    truth_of,
    values_of,
)
from same import assert_same

from evaljob.errors import InputError

SELLERS = {item: [f"s{item // 3}", "big"][: item % 5] for item in ITEMS if item != 8}
ITEM_ROWS = pl.DataFrame({"item_id": list(SELLERS), "Seller": list(SELLERS.values())})


def job(seed, by="score"):
    world = random_world(seed, by, users=40)
    world["items"] = [row for row in world["items"] if row["item_id"] in SELLERS]
    inputs = {name: frames(world)[name] for name in ("truth", "recommendations", "train")} | {"items": ITEM_ROWS}
    lists = reference.grouped(world["recommendations"], "model", "user_id")
    lists = {key: reference.flat(reference.ties_of(rows)) for key, rows in lists.items()}
    truth = reference.grouped(world["truth"], "user_id")
    return world, inputs, lists, [user for (user,), rows in truth.items() if reference.relevant_of(rows, 4)]


@pytest.mark.parametrize(("by", "memory"), [("score", "1GB"), ("score", "15kB"), ("rank", "15kB")])
def test_against_plain_python(by, memory):
    world, inputs, lists, evaluated = job(1, by)
    inputs = {name: frame.sample(fraction=1, shuffle=True, seed=1) for name, frame in inputs.items()}
    settings = {"threshold": 4, "statistics": {"baseline": "b"}, "cluster": {"memory": memory}}
    results = evaluate([*MIXES, *GROUPED, *OF_ALL_USERS], **inputs, **settings)
    facts, per_user, summary = reference.InputProfile(world), {}, {}
    for (model, user), places in lists.items():
        for k, cutoff in ((3, "@3"), (None, "")):
            if user in evaluated and (top := reference.items_of(places[:k])):
                had = [item for owner, item in facts.train if owner == user]
                per_user[f"miscalibration(by=Seller){cutoff}", model, user] = reference.miscalibration(
                    top, had, SELLERS
                )
                per_user[f"overlap{cutoff}", model, user] = reference.mean(
                    i in lists.get(("b", user), [])[:k] for i in top
                )
    assert_same(per_user_of(results), per_user)
    for model in "ab":
        everyone = reference.Spread([own for key, own in lists.items() if key[0] == model], 3, facts)
        sellers = reference.Spread([lists.get((model, user), []) for user in evaluated], 3, facts)
        sellers.exposure = Counter(tag for item in sellers.exposure.elements() for tag in SELLERS.get(item, ()))
        sellers.counts = [sellers.exposure[tag] for tag in {*reference.flat(SELLERS.values())}]
        for metric in (*GROUPED, *OF_ALL_USERS):
            summary[metric, model] = getattr(sellers if metric in GROUPED else everyone, reference.split(metric)[0])()
    assert_same({key: value for key, value in summary_of(results).items() if key[0] not in MIXES}, summary)
    plain = evaluate(["gini@3", "seen@3"], **inputs, **settings).audit
    assert_same(*(audit.filter(pl.col("rule") != "undefined_values") for audit in (results.audit, plain)))


def test_all_users_obey_filters_and_fall_into_segments():
    users = table("user_id country", (0, "DE"), (1, "FR"), (2, "FR"), (3, "US"))
    results = evaluate(
        ["coverage(users=all)@1", "coverage@1", "entropy(by=kind,users=all)@1"],
        truth=truth_of("a"),
        recommendations={"m": lists_of("a", "ab", "c", "d")},
        train=table("user_id item_id", (1, "a"), (2, "d")),
        items=table("item_id kind", *zip("abcd", "xyyz", strict=True)),
        users={"path": users, "where": "country != 'US'"},
        exclude=["seen"],
        references=["popular"],
        segments=["country"],
        gates=[{"metric": "coverage(users=all)@1", "model": "m", "segment": "country=FR", "at_least": 0.5}],
    )
    assert results.passed
    assert results.summary.filter(segment="all", model="m").select("value", "n").rows() == [
        (0.75, 3),
        (0.25, 1),
        (pytest.approx(0.9182958), 3),
    ]
    assert summary_of(results)["coverage(users=all)@1", "popular"] == 0.5


def test_overlap_with_a_baseline_of_seeds_a_reference_or_a_column_of_a_log():
    def overlap(baseline, **inputs):
        return summary_of(evaluate(["overlap@2"], statistics={"baseline": baseline}, **inputs))["overlap@2", "a"]

    seeds = pl.concat(lists_of(items).with_columns(seed=at) for at, items in enumerate(["ab", "axb"]))
    inputs = {"truth": truth_of("a"), "recommendations": {"a": lists_of("ab"), "z": seeds}}
    assert overlap("z", **inputs) == 0.75
    assert overlap("popular", **inputs, train=truth_of("by").drop("rating"), references=["popular"]) == 0.5
    log = table("user_id item_id rating a z", (0, 1, 1, 3, 3), (0, 2, 0, 2, 1), (0, 3, 0, 1, 2))
    assert overlap("z", log={"path": log, "models": ["a", "z"]}) == 0.5


def test_a_column_keeps_its_letter_case():
    items = pl.DataFrame({"item_id": ["a", "b"], "Shop (EU)": ["x", "y"], "shop (eu)": "x"})
    results = evaluate(
        ["COVERAGE( By = Shop (EU) ) @ 1", "coverage(by=shop (eu))@1", "Coverage(by=Shop (EU), users=ALL)"],
        truth=truth_of("a"),
        recommendations={"m": lists_of("a")},
        items=items,
        gates=[{"metric": "Coverage(by=Shop (EU))@1", "model": "m", "at_most": 0.5}],
    )
    assert results.passed
    assert values_of(results) == {
        "coverage(by=Shop (EU))@1": 0.5,
        "coverage(by=shop (eu))@1": 1,
        "coverage(by=Shop (EU),users=all)": 0.5,
    }


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ("miscalibration@3", "needs a column"),
        ("gini(by=seler)", "Did you mean 'Seller'"),
        ("overlap@3", "Set `baseline`"),
        ("personalization(by=Seller)@3", "option of personalization"),
    ],
)
def test_refusals(metric, message):
    with pytest.raises(InputError, match=message):
        evaluate([metric], **job(1)[1])
