"""A result depends on the data and the job, and not on what else is listed, stored or run."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import evaljob
from evaljob import InputError, report
from evaljob.config import build

TRUTH = "user_id,item_id,rating\n1,1,4\n2,1,4\n3,1,4\n"
RECS = "user_id,item_id,rank\n1,1,1\n2,2,1\n3,1,1\n"


@pytest.fixture
def run(tmp_path):
    """Each input is the text of a CSV file, or a list of them."""

    def run(inputs, date="2026-03-01", **settings):
        for table, texts in inputs.items():
            (tmp_path / table).mkdir(exist_ok=True)
            for at, text in enumerate([texts] if isinstance(texts, str) else texts):
                if not (path := tmp_path / table / f"part-{at}.csv").exists() or path.read_text() != text:
                    path.write_text(text)
            settings[table] = {"path": str(tmp_path / table), **settings.get(table, {})}
        return evaljob.run(build({"output": str(tmp_path / "results"), **settings}), date=date)

    return run


def sizes(results, column):
    rows = results.summary.filter(pl.col("segment").str.starts_with(f"{column}="))
    return dict(rows.select("segment", "n").rows())


def test_an_attribute_named_like_a_measure_stays_as_it_is_written(run):
    users = ["user_id,rating\n1,1.10\n", "user_id,rating\n2,1.1\n3,none\n"]
    found = run({"truth": TRUTH, "recommendations": RECS, "users": users}, metrics=["mrr"], segments=["rating"])
    assert sizes(found, "rating") == {"rating=1.10": 1, "rating=1.1": 1, "rating=none": 1}


def test_ids_of_text_files_are_text_to_the_user(run):
    @evaljob.metric("list")
    def starts_with_one():
        return evaljob.total(pl.col("item_id").str.starts_with("1"))

    found = run({"truth": TRUTH, "recommendations": RECS}, metrics=["starts_with_one"]).per_user.collect()
    assert found.select("user_id", "starts_with_one").rows() == [("1", 1), ("2", 0), ("3", 1)]


@pytest.mark.parametrize("more", ["", "2,5,0.5\n"])
def test_scores_that_would_become_ties_are_refused_in_text(run, more):
    recs = f"user_id,item_id,score\n1,1,1700000000000000001\n1,2,1700000000000000000\n{more}"
    with pytest.raises(InputError, match="more digits"):
        run({"truth": TRUTH, "recommendations": recs}, metrics=["mrr"])


def test_activity_is_from_train_whatever_other_segments_there_are(run):
    users = "user_id,activity,country\n1,new,a\n2,new,a\n3,old,a\n"
    inputs = {"truth": TRUTH, "recommendations": RECS, "users": users, "train": "user_id,item_id\n1,9\n2,9\n"}
    for segments in (["activity"], ["activity", "country"]):
        found = run(inputs, metrics=["mrr"], segments=segments)
        assert sizes(found, "activity") == {"activity=new": 1, "activity=light": 2}


def test_without_train_activity_is_a_column_like_any_other(run):
    inputs = {"scores": "user_id,model,score\n1,a,1\n2,a,0\n", "users": "user_id,activity\n1,new\n2,old\n"}
    assert sizes(run(inputs, segments=["activity"]), "activity") == {"activity=new": 1, "activity=old": 1}


def test_a_user_without_attributes_counts_once(run):
    predictions = "model,user_id,item_id,prediction\nm,1,1,3\nm,2,1,3\nm,3,1,3\n"
    inputs = {"truth": TRUTH, "recommendations": RECS, "predictions": predictions, "users": "user_id,country\n1,a\n"}
    audit = run(inputs, metrics=["mrr", "rmse"], segments=["country"]).audit
    assert audit.filter(rule="users_without_attributes")["count"].item() == 2


def test_a_backfill_changes_the_next_dates_drop(run, tmp_path):
    for day, hit in ((1, 1), (2, 2)):
        (tmp_path / f"top_2026-03-0{day}.csv").write_text(f"user_id,item_id,rank\n1,1,1\n2,{hit},1\n")
    job = {"metrics": ["mrr"], "recommendations": {"path": str(tmp_path / "top_{date}.csv")}}
    job["gates"] = [{"metric": "mrr", "model": "top", "max_drop": 0.1}]
    assert [run({"truth": TRUTH}, f"2026-03-0{day}", **job).passed for day in (2, 1, 2)] == [True, True, False]


def test_a_rival_with_mostly_null_scores_lets_nothing_through(run):
    scores = "user_id,a,b\n" + "".join(f"{user},0.9,{user / 100 if user < 20 else ''}\n" for user in range(100))
    gates = [{"metric": "score", "model": "a", "better_than": "b"}]
    [message] = run({"scores": scores}, scores={"wide": True, "missing": "drop"}, gates=gates).gates["message"]
    assert "covers only 20 users" in message


def test_a_metric_that_changes_direction_is_run_again(run):
    for direction in ("higher", "lower"):

        @evaljob.metric("hits", direction=direction)
        def turning():
            return evaljob.total(pl.col("hit"))

        found = run({"truth": TRUTH, "recommendations": RECS}, metrics=["turning"])
        assert found.manifest["metrics"]["turning"]["direction"] == direction


@pytest.mark.parametrize("holdout", ["holdout", "Holdout"])
def test_an_upset_on_the_holdout_is_reported_in_any_letter_case(run, holdout):
    rows = (
        f"{user},{model},{fold},{(model == 'a') != (fold == holdout):d}.{user * (model == 'a')}\n"
        for user in range(9)
        for model in "ab"
        for fold in ("1", "2", holdout)
    )
    found = run({"scores": "user_id,model,fold,score\n" + "".join(rows)})
    assert "On the holdout, a is significantly worse than b" in report.render(found, found.summary, "markdown")


def random_lists(model, users, items, seed):
    """Five items for each user; as a log, with a rating."""
    chance = np.random.default_rng(seed)
    picks = np.argsort(chance.random((len(users), items)), axis=1)[:, :5].ravel()
    rows = {"user_id": np.repeat(users, 5), "item_id": picks, "rank": np.tile(np.arange(1, 6), len(users))}
    return pl.DataFrame({"model": model, **rows, "rating": (chance.random(len(picks)) < 0.1 * seed) * 1})


def gated(metric, segment="all", **options):
    gate = {"metric": metric, "model": "new", "not_worse_than": "old", "segment": segment}
    found = evaljob.evaluate(metrics=[metric], gates=[gate], **options)
    return found.gates.select("passed", "message").row(0), found


ITEMS = pl.select(item_id=pl.int_range(400), tags=(pl.int_range(400) // 10).cast(pl.String))


@pytest.mark.parametrize("memory", ["1GB", "40kB"])
def test_a_model_with_few_values_leaves_a_gate_alone(memory):
    pair = [random_lists("old", range(300), 40, 1), random_lists("new", range(300), 25, 2)]
    options = {"truth": pl.select(user_id=pl.int_range(300), item_id=0), "items": ITEMS, "cluster": {"memory": memory}}
    expected, alone = gated("diversity@5", recommendations=pl.concat(pair), **options)
    third = random_lists("trial", range(4), 40, 3)
    ruling, found = gated("diversity@5", recommendations=pl.concat([*pair, third]), **options)
    assert ruling == expected
    assert not ruling[0]
    assert f"p = {alone.pairwise['p_value'].item():.2g}" in ruling[1]
    assert found.audit.filter(rule="undefined_values").select("model", "level").rows() == [("trial", "warning")]


@pytest.mark.parametrize("memory", ["1GB", "40kB"])
@pytest.mark.parametrize(("new", "third"), [(range(300, 600), range(5, 595)), (range(300), [7])])
def test_a_gate_takes_the_design_of_its_own_pair(new, third, memory):
    pair = [random_lists("old", range(300), 40, 3), random_lists("new", new, 40, 2)]
    expected, alone = gated("precision@5", log=pl.concat(pair))
    log = pl.concat([*pair, random_lists("fallback", third, 40, 1)])
    ruling, found = gated("precision@5", log=log, cluster={"memory": memory})
    assert ruling == expected
    assert not ruling[0]
    assert f"p = {alone.pairwise['p_value'].item():.2g}" in ruling[1]
    assert_frame_equal(found.pairwise.filter(model_a="new")["test", "p_value"], alone.pairwise["test", "p_value"])


@pytest.mark.parametrize("segment", ["all", "odd=1", "fold=2", "fold=2/odd=1"])
@pytest.mark.parametrize("metric", ["rmse", "user_mae"])
def test_a_gate_is_the_primary_test_of_its_segment(metric, segment):
    rows = pl.select(row_id=pl.int_range(240), fold=pl.int_range(240) % 3, actual=3.0)
    noise = np.random.default_rng(0).normal(size=(2, 240))
    guesses = {name: rows.with_columns(prediction=3 + noise[at]) for at, name in enumerate(["new", "old"])}
    users = pl.select(user_id=pl.int_range(240), odd=pl.int_range(240) % 2)
    (_, message), found = gated(metric, segment, predictions=guesses, users=users, segments=["odd"])
    test = found.pairwise.filter(segment=segment, is_primary=True).row(0, named=True)
    assert "{difference:+.3g} ({ci_low:+.3g} to {ci_high:+.3g}), p = {p_value:.2g}".format_map(test) in message


@pytest.mark.parametrize("table", ["recommendations", "predictions", "scores"])
def test_a_rival_that_lacks_the_gates_segment_lets_nothing_through(table):
    users = pl.select(user_id=pl.int_range(1000), country=pl.Series(["LU"] * 8 + ["DE"] * 992))
    truth = users.select("user_id", item_id=0, rating=1.0)
    own = {"recommendations": {"item_id": 0, "rank": 1}, "predictions": {"item_id": 0, "prediction": 1.0}}
    truth = truth.with_columns(rating=2.0 + pl.col("user_id") % 2)
    rows = users.select("user_id", **own.get(table, {"mrr": 1.0}))
    frame = pl.concat([rows.with_columns(model=pl.lit("new")), rows[4:].with_columns(model=pl.lit("old"))])
    inputs = {table: evaljob.Predictions(frame, missing=0) if table == "predictions" else frame}
    inputs |= {"users": users, "segments": ["country"]} | ({} if table == "scores" else {"truth": truth})
    metric = "mae" if table == "predictions" else "mrr"
    assert gated(metric, "country=DE", **inputs)[0][0]
    message = "old covers only 4 users against 8 in country=LU: it may be incomplete."
    assert gated(metric, "country=LU", **inputs)[0] == (False, message)


LISTS = random_lists("a", range(300), 400, 1)
CLICKS = LISTS.filter(rank=1).select("user_id", "item_id")


def renamed(frame, column):
    return frame.with_columns(pl.format("x{}", column).alias(column))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": ["novelty@5"], "train": renamed(CLICKS, "item_id")}, "listed items. Its item_id is like 'x"),
        ({"metrics": ["seen@5"], "train": renamed(CLICKS, "item_id")}, "listed items"),
        ({"metrics": ["seen@5"], "train": renamed(CLICKS, "user_id")}, "300 evaluated users. Its user_id is like 'x"),
        ({"metrics": ["mrr"], "train": renamed(CLICKS, "user_id"), "segments": ["activity"]}, "evaluated users"),
        ({"metrics": ["diversity@5"], "items": renamed(ITEMS, "item_id")}, "listed items"),
        ({"metrics": ["coverage@5"], "items": renamed(ITEMS, "item_id")}, "listed items"),
    ],
)
@pytest.mark.parametrize("inputs", [{"truth": CLICKS, "recommendations": LISTS}, {"log": LISTS}])
def test_a_side_table_with_other_ids_is_refused(inputs, options, message):
    with pytest.raises(InputError, match=message):
        evaljob.evaluate(**inputs, **options)


def test_one_shared_item_far_down_is_a_match_and_popularity_needs_no_shared_user():
    train = pl.select(user_id=1000, item_id=pl.int_range(1000, 40_000).append(pl.lit(int(LISTS["item_id"][-1]))))
    found = evaljob.evaluate(CLICKS, LISTS, ["popularity@5"], train=train)
    assert found.summary["value"].item() == pytest.approx((LISTS["item_id"] == LISTS["item_id"][-1]).mean())


def test_earlier_lists_with_other_items_draw_a_warning():
    def warnings(previous):
        earlier = previous.with_columns(date=pl.lit("2020-01-01"))
        found = evaljob.evaluate(CLICKS, LISTS, ["temporal_diversity@5"], previous=earlier)
        return found.audit.filter(level="warning")["rule"].to_list()

    assert warnings(LISTS) == []
    assert warnings(renamed(LISTS, "item_id")) == ["no_item_in_previous"]


def test_a_rival_cut_short_does_not_turn_a_paired_log_into_an_ab_test():
    log = pl.concat([random_lists("old", range(120), 40, 3), random_lists("new", range(5, 300), 40, 2)])
    assert gated("precision@5", log=log)[0] == (False, "old covers only 120 users against 295: it may be incomplete.")


@pytest.mark.parametrize(("users", "passes"), [(499, False), (500, True)])
def test_a_candidate_with_few_values_does_not_pass(users, passes):
    old = pl.select(user_id=pl.int_range(1000), model=pl.lit("old"), mrr=0.5)
    ruling, _ = gated("mrr", scores=pl.concat([old, old.head(users).with_columns(model=pl.lit("new"))]))
    assert ruling[0] == passes
    assert passes or "only 499 of the 1,000 users" in ruling[1]


@pytest.mark.parametrize(
    ("names", "verdict"),
    [
        (["test_rmse", "RMSE (testset)", "mean_test_mae", "val/loss", "Log Loss", "mean_squared_error"], "worse"),
        (["test_ndcg", "ndcg_10", "neg_mean_squared_error", "watch_time"], "better"),
        (["error_reduction", "value", "mean"], "higher"),
    ],
)
def test_a_score_takes_its_direction_from_the_metric_in_its_name(names, verdict):
    values = pl.Series([5.0, 5.1, 5.2, 1.0, 1.2, 1.1])
    scores = pl.DataFrame({"model": list("aaabbb"), "fold": [1, 2, 3] * 2, **dict.fromkeys(names, values)})
    assert evaljob.evaluate(scores=scores).pairwise["verdict"].to_list() == [verdict] * len(names)


def test_an_error_with_only_negative_values_may_have_been_negated():
    scores = pl.DataFrame({"model": list("aaabbb"), "fold": [1, 2, 3] * 2, "test_rmse": [-5.1, -5, -5, -1, 0, -1]})
    with pytest.raises(InputError, match="name it neg_test_rmse"):
        evaljob.evaluate(scores=scores)
    negated = scores.rename({"test_rmse": "neg_test_rmse"})
    assert evaljob.evaluate(scores=negated).pairwise["verdict"].item() == "worse"
    listed = evaljob.Scores(scores, lower_is_better=["test_rmse"])
    assert evaljob.evaluate(scores=listed).pairwise["verdict"].item() == "better"
