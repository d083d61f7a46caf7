"""A slice is the job with only that slice's items relevant."""

import random

import polars as pl
import pytest
from metrics import reference
from metrics.worlds import ACCURACY, ITEMS, evaluate, frames, random_list, random_world, summary_of, table
from same import assert_same, assert_same_run

import evaljob
from evaljob.errors import InputError

TAGS = {item: ["x", "y", "z"][item % 3 :][: 1 + item % 2] for item in ITEMS} | {7: []}
ITEM_ROWS = pl.DataFrame({"item_id": list(TAGS), "Tag": list(TAGS.values())})
SLICES = {tag: [item for item in TAGS if tag in TAGS[item]] for tag in "xyz"} | {"(null)": [7]}
FEW = ["ndcg@3", "map(threshold=4)", "recall@2", "auc", "mpr"]


def inputs_of(seed, by="score", users=40):
    found = frames(random_world(seed, by, users=users))
    return {name: found[name] for name in ("truth", "recommendations", "train")} | {"items": ITEM_ROWS}


def assert_slice_is(results, name, expected):
    """Of `expected`, all users and each fold."""
    segment = pl.col("segment").str.strip_suffix(name).str.strip_suffix("/").replace("", "all")
    for part in ("summary", "pairwise", "omnibus"):
        found = getattr(results, part).filter(pl.col("segment").str.ends_with(name)).with_columns(segment)
        assert found.height
        assert_same(found, getattr(expected, part).filter(pl.col("metric").is_in(found["metric"].implode())))


def assert_as_filtered_truth(metrics, inputs, **settings):
    results = evaluate(metrics, slices=["tag"], **inputs, **settings)
    for tag in "xz":
        truth = inputs["truth"].filter(pl.col("item_id").is_in(SLICES[tag]))
        assert_slice_is(results, f"item.tag={tag}", evaluate(metrics, **inputs | {"truth": truth}, **settings))
    return results


@pytest.mark.parametrize("by", ["score", "rank"])
def test_every_accuracy_metric_against_plain_python(by):
    world = random_world(1, by, users=25)
    world["items"] = [row for row in world["items"] if row["item_id"] != 5]
    inputs = frames(world) | {"items": ITEM_ROWS.filter(pl.col("item_id") != 5)}
    results = evaluate([*ACCURACY, "coverage@3", "seen"], slices=["tag", "popularity"], **inputs)
    popular = reference.InputProfile(world).by_popularity
    head = -(-len(popular) // 5)
    slices = {f"tag={tag}": {*items} - {5} for tag, items in SLICES.items()} | {"tag=(not in items)": [5]}
    slices |= {"popularity=head": popular[:head], "popularity=tail": popular[head:], "popularity=new": [13]}
    for name, items in slices.items():
        own = world | {"truth": [row for row in world["truth"] if row["item_id"] in items]}
        assert_same(summary_of(results, f"item.{name}"), reference.expected(own, ACCURACY)[0])
    assert results.summary["segment"].n_unique() == 1 + len(slices)


def test_with_exclusions_references_and_every_test():
    statistics = {"pairwise": ["paired_t", "wilcoxon", "randomization"], "permutations": 200, "baseline": "a"}
    assert_as_filtered_truth(FEW, inputs_of(2), exclude=["seen"], references=["popular"], statistics=statistics)


@pytest.mark.parametrize("label", ["fold", "list_id", "seed"])
def test_with_folds_several_lists_and_seeds(label):
    inputs, parts = inputs_of(3), [inputs_of(seed) for seed in (3, 4, 5)]
    for name in {"fold": ["truth", "train"], "list_id": ["truth"], "seed": []}[label] + ["recommendations"]:
        inputs[name] = pl.concat(part[name].with_columns(pl.lit(at).alias(label)) for at, part in enumerate(parts))
    assert_as_filtered_truth(FEW, inputs)


def test_layout_and_shards_change_nothing():
    inputs, settings = inputs_of(6), {"slices": ["tag", "popularity"], "explain": True}
    plain = evaluate(FEW, **inputs, **settings)
    shuffled = {name: frame.sample(fraction=1, shuffle=True, seed=1) for name, frame in inputs.items()}
    shuffled["items"] = shuffled["items"].with_columns(pl.col("Tag").list.join(" | "))
    results = evaluate(FEW, cluster={"memory": "20kB"}, **shuffled, **settings)
    assert results.manifest["shards"]["count"] > 3
    assert_same_run(results, plain, abs_tol=1e-12)
    assert results.items.drop("run_id").equals(plain.items.drop("run_id"))


def log_of(models):
    rng, rows = random.Random(7), []
    for user in range(30):
        for model in models(user):
            for number in range(rng.randint(1, 3)):
                shown = random_list(rng, "score", model=model, user_id=user, list_id=number)
                rows += [{**row, "rating": rng.choice([0, 0, 1, 4]), "other": rng.randrange(3)} for row in shown]
    return pl.DataFrame(rows)


@pytest.mark.parametrize("as_columns", [False, True])
def test_a_log_keeps_all_lists_of_the_users_who_have_an_item_of_the_slice(as_columns):
    def run(rows, **settings):
        log = {"path": rows.drop("model"), "models": ["score", "other"]} if as_columns else rows.drop("other")
        return evaluate(["ndcg@3", "recall@2", "auc"], log=log, **settings)

    log = log_of(lambda _: "a" if as_columns else "ab")
    own = log.with_columns(pl.col("rating") * pl.col("item_id").is_in(SLICES["x"]))
    own = own.filter(pl.col("rating").max().over("user_id") > 0)
    assert own["user_id"].n_unique() < 30
    assert_slice_is(run(log, items=ITEM_ROWS, slices=["tag"]), "item.tag=x", run(own))


def test_separate_arms_are_refused_and_the_hint_works():
    log = log_of(lambda user: "ab"[user % 2]).drop("other")
    with pytest.raises(InputError, match=r"separate arms.*\[items\] where"):
        evaluate(["ndcg@3"], log=log, items=ITEM_ROWS, slices=["tag"])
    assert evaluate(["ndcg@3"], log=log, items={"path": ITEM_ROWS, "where": "item_id < 9"}).pairwise.height


def test_a_gate_on_a_slice_finds_the_model_that_never_shows_it():
    truth = table("user_id item_id", *((user, item) for user in range(200) for item in ("shoe", "hat")))
    lists = {
        model: truth.with_columns(pl.col("item_id").replace("shoe", shown), rank=1 + (pl.col("item_id") == "hat"))
        for model, shown in (("old", "shoe"), ("new", "cap"))
    }
    items = table("item_id category", ("shoe", "Shoes, Boots"), ("hat", "hats"), ("cap", "hats"))
    gates = [
        {"metric": "recall@2", "model": "new", "segment": f"item.category={value}", **condition}
        for value in ("Shoes, Boots", "hats", "socks")
        for condition in ({"not_worse_than": "old"}, {"at_least": 0.5})
    ]
    results = evaluate(["recall@2"], truth=truth, recommendations=lists, items=items, slices=["category"], gates=gates)
    assert results.gates["passed"].to_list() == [False, False, True, True, False, False]


@pytest.mark.parametrize(
    ("column", "values", "names"),
    [
        ("genres", ["a,b", "b"], ["a", "b"]),
        ("kind", [1.0, None], ["(null)", "1"]),
        ("kind", [True, False], ["false", "true"]),
        ("kind", [[[1, 2], [2]], None], ["(null)", "1", "2"]),
        ("kind", ["a|a", " "], ["(null)", "a"]),
        ("kind", [None, None], ["(null)"]),
        ("popularity", ["high", "low"], ["high", "low"]),
    ],
)
def test_values_of_any_type(column, values, names):
    truth, items = table("user_id item_id", (1, 1), (1, 2)), pl.DataFrame({"item_id": [1, 2], column: values})
    results = evaluate(
        ["recall"], truth=truth, recommendations=truth[:1].with_columns(rank=1), items=items, slices=[column]
    )
    assert sorted(results.summary["segment"])[1:] == [f"item.{column}={name}" for name in names]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"slices": ["Tagg"]}, "Did you mean 'Tag'"),
        ({"items": None}, r"needs the table \[items\]"),
        ({"slices": ["popularity"], "items": None, "train": None}, r"needs the table \[train\]"),
        ({"metrics": ["seen"]}, "accuracy metrics"),
        ({"items": pl.DataFrame({"item_id": range(201), "tag": range(201)})}, "201 slices, and the limit is 200"),
        ({"items": pl.DataFrame({"item_id": [4], "tag": ["['a', 'b']"]})}, "lists saved as text"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(InputError, match=message):
        evaluate(**inputs_of(1) | {"metrics": ["recall"], "slices": ["tag"]} | settings)


def test_the_items_table_counts_at_the_headline_cutoff_and_threshold():
    worlds, expected = [random_world(seed, users=20) for seed in (8, 9)], {}
    for (user,), rows in reference.grouped(worlds[0]["truth"], "user_id").items():
        for model in "ab" * bool(relevant := reference.relevant_of(rows, 4)):
            counted = [("relevant", item, 1) for item in relevant]
            for world in worlds:
                own = reference.grouped(world["recommendations"], "model", "user_id")[model, user]
                top = reference.flat(reference.ties_of(own))[:2]
                counted += [("exposure", item, 0.5) for item in top] + [("hits", i, 0.5) for i in top if i in relevant]
            for name, item, amount in counted:
                expected[model, item, name] = expected.get((model, item, name), 0) + amount
    lists = pl.concat(frames(world)["recommendations"].with_columns(seed=at) for at, world in enumerate(worlds))
    truth = frames(worlds[0])["truth"]
    results = evaluate(["recall(threshold=4)@2", "ndcg@5"], truth=truth, recommendations=lists, explain=True)
    rows = results.items.drop("run_id", "date").unpivot(index=["model", "item_id"]).rows()
    assert {row[:3]: row[3] for row in rows if row[3]} == expected


@pytest.mark.parametrize("explain", [False, True])
def test_what_a_run_stores(explain, tmp_path):
    inputs = frames(random_world(1)) | {"users": pl.DataFrame({"user_id": [0, 2], "Model": "m", "age": [30, None]})}
    for name, frame in inputs.items():
        frame.write_parquet(tmp_path / f"{name}.parquet")
    job = f'explain = {str(explain).lower()}\nmetrics = ["mae", "recall@2"]\nsegments = ["age", "Model", "activity"]\n'
    (tmp_path / "job.toml").write_text(job + "".join(f'[{name}]\npath = "{name}.parquet"\n' for name in inputs))
    results = evaljob.run(tmp_path / "job.toml")
    per_user = results.per_user.collect()
    assert (tmp_path / "results/latest/items.parquet").exists() == bool(results.items.height) == explain
    assert per_user.columns == ["user_id", "model", *["age", "segment.Model", "activity"] * explain, "mae", "recall@2"]
    if explain:
        assert results.items["item_id"].dtype == pl.Int64
        means = per_user.drop_nulls("recall@2").group_by("age", "model").agg(pl.col("recall@2").mean()).rows()
        assert {age for age, _, _ in means} >= {"30", "(not in users)"}
        for age, model, mean in means:
            assert summary_of(results, f"age={age}")["recall@2", model] == pytest.approx(mean)


def test_shards_and_folds_without_evaluated_users_or_lists():
    truth = table("fold user_id item_id rating", ("1", 0, 4, 2), ("2", 0, 5, 1), ("holdout", 99, 4, 1), ("1", 50, 4, 0))
    rows = ((fold, user, 4, 1) for fold in ("1", "2", "holdout") for user in range(90))
    inputs = {"truth": truth, "recommendations": {"m": table("fold user_id item_id rank", *rows)}, "items": ITEM_ROWS}
    metrics = ["recall@1", "auc", "err@2", "bpref", "judged", "overlap", "coverage(by=tag,users=all)"]
    settings = {"slices": ["tag"], "explain": True, "statistics": {"baseline": "m"}}
    results = evaluate(metrics, cluster={"memory": "6kB"}, **inputs, **settings)
    assert results.manifest["shards"]["count"] > 2
    assert_same_run(results, evaluate(metrics, **inputs, **settings))
    assert results.items.select("item_id", "relevant", "exposure", "hits").rows() == [(4, 1, 2, 1), (5, 1, 0, 0)]
    assert [summary_of(results, f"item.tag={tag}")["recall@1", "m"] for tag in "yz"] == [1, 0]


def test_a_propensity_stays_with_its_item():
    inputs = inputs_of(1)
    inputs["truth"] = inputs["truth"].with_columns(propensity=1 / pl.col("item_id"))
    assert_as_filtered_truth(["ips_dcg@3"], inputs)
