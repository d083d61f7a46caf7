"""bpref, judged and err, against every order of the ties, trec_eval and ir_measures."""

import random

import polars as pl
import pytest
import pytrec_eval
from metrics import reference
from metrics.worlds import JUDGMENTS, evaluate, frames, lists_of, per_user_of, random_world, table, truth_of, values_of
from same import assert_same

from evaljob.errors import InputError
from evaljob.metrics.usual_names import meaning_of


@pytest.mark.parametrize(
    ("seed", "by", "threshold", "memory"), [(1, "score", 3, "1GB"), (2, "score", None, "20kB"), (3, "rank", 2, "1GB")]
)
def test_against_every_order_of_the_ties(seed, by, threshold, memory):
    world, expected = random_world(seed, by, users=80), {}
    for row in world["truth"][::7]:
        row["rating"] = -1.0
    lists = reference.grouped(world["recommendations"], "model", "user_id")
    for (user,), rows in reference.grouped(world["truth"], "user_id").items():
        ratings, relevant = reference.relevant_of(rows, -9), reference.relevant_of(rows, threshold)
        for model in "ab" * bool(relevant):
            values = []
            for order in reference.orders(reference.ties_of(lists[model, user])):
                judged = [reference.mean(i in ratings for i in reference.items_of(order[:k])) or 0 for k in (3, None)]
                errs = [reference.err(order[:k], relevant, top) for k, top in ((3, 5), (9, 5), (3, 7))]
                values.append([reference.bpref(order, ratings, relevant), *judged, *errs])
            for metric, *own in zip(JUDGMENTS, *values, strict=True):
                expected[metric, model, user] = reference.mean(own)
    inputs = {
        name: frames(world)[name].sample(fraction=1, shuffle=True, seed=1) for name in ("truth", "recommendations")
    }
    assert_same(per_user_of(evaluate(JUDGMENTS, threshold=threshold, cluster={"memory": memory}, **inputs)), expected)


def test_bpref_as_trec_eval():
    rng, judged, run = random.Random(1), {}, {}
    for user in map(str, range(50)):
        judged[user] = {str(item): rng.randint(-1, 3) for item in rng.sample(range(30), rng.randint(1, 20))} | {"30": 2}
        run[user] = {str(item): rng.randrange(9) for item in rng.sample(range(31), rng.randint(1, 25))}
    truth, lists = (
        table(f"user_id item_id {column}", *((u, i, value) for u in rows for i, value in rows[u].items()))
        for column, rows in (("rating", judged), ("score", run))
    )
    names, expected = {"bpref": 1, "bpref(threshold=2)": 2}, {}
    for name, level in names.items():
        theirs = pytrec_eval.RelevanceEvaluator(judged, {"bpref"}, relevance_level=level).evaluate(run)
        expected |= {(name, "m", int(user)): theirs[user]["bpref"] for user in run}
    assert_same(per_user_of(evaluate([*names], truth=truth, recommendations={"m": lists}, ties="trec")), expected)


def test_without_ratings():
    results = evaluate(
        ["bpref", "judged@5", "err@5"], truth=truth_of("abc").drop("rating"), recommendations=lists_of("xab")
    )
    assert_same(values_of(results), {"bpref": 2 / 3, "judged@5": 2 / 3, "err@5": 1 / 4 + 1 / 12})


def test_the_scale_of_err():
    truth, lists = table("user_id item_id", (0, "a"), (0, "a"), (0, "a")), lists_of("a")
    summed = {"path": truth, "repeats": "sum"}
    assert values_of(evaluate(["err@1"], truth=summed, recommendations=lists)) == {"err@1": 7 / 8}
    assert values_of(evaluate(["err@1"], log=lists.with_columns(rating=2))) == {"err@1": 3 / 4}
    with pytest.raises(InputError, match="max=2, but a rating is 3"):
        evaluate(["err(max=2)@1"], truth=summed, recommendations=lists)
    assert meaning_of("err").direction == "neither"


def test_slices_repeat_err_on_the_whole_scale_and_leave_out_the_others():
    items = pl.DataFrame({"item_id": ["a", "b"], "kind": ["x", "y"]})
    inputs = {"truth": truth_of({"a": 3, "b": 1}), "recommendations": lists_of("ab"), "items": items}
    summary = evaluate(["bpref", "judged", "err@2"], slices=["kind"], **inputs).summary
    assert summary.filter(segment="item.kind=y").select("metric", "value").rows() == [("err@2", 1 / 16)]


def test_a_log_has_no_unjudged_items():
    with pytest.raises(InputError, match="judges every row"):
        evaluate(["bpref"], log=lists_of("a").with_columns(rating=1))
