"""`evaljob explain` finds planted faults, and nothing where there are none."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import evaljob
from evaljob.cli import main
from evaljob.report import render
from evaljob.report.explanation import explain
from evaljob.report.findings import Findings
from evaljob.results import runs

USERS, ITEMS = 6000, 60
ID = np.arange(USERS)
COUNTRY, IS_NEW = np.array(["BR", "DE", "JP", "<b>US"])[ID % 4], ID % 5 == 0
ATTRIBUTES = pl.DataFrame({"user_id": ID, "country": COUNTRY, "age": np.where(IS_NEW, "new", "old")})
FAULT = IS_NEW & (COUNTRY == "BR")


def hits(random, rates, **labels):
    return pl.concat(
        pl.DataFrame({"model": model, "user_id": ID, "hit_rate": 1.0 * (random.random(USERS) < rate), **labels})
        for model, rate in rates.items()
    )


def explained(scores, **settings):
    settings = {"users": ATTRIBUTES, "segments": ["country", "age"], "statistics": {"omnibus": []}} | settings
    results = evaljob.evaluate(scores=scores, explain=True, **settings)
    return results, explain(Findings(results), "a", "b")


def as_arms(scores):
    return scores.filter((pl.col("user_id") // 20 % 2 == 0) == (pl.col("model") == "a"))


def names(found, kind=None):
    return [one.name for one in found.findings if kind in (None, one.kind)]


def ranked(folder, blind_to=None, a=0.5, seed=0, **settings):
    """Each user has one relevant item. A model lists it at its rate, unless it never shows the item's category."""
    random = np.random.default_rng(seed)
    wanted, category = random.integers(0, ITEMS, USERS), np.array(["hats", "shoes", "toys"])[np.arange(ITEMS) % 3]
    rates = {"a": np.where(category[wanted] == blind_to, 0, a), "b": 0.5}
    frames = {
        "truth": pl.DataFrame({"user_id": ID, "item_id": wanted}),
        "recommendations": pl.concat(
            pl.DataFrame({"model": model, "user_id": ID, "item_id": np.where(random.random(USERS) < rate, wanted, 99)})
            for model, rate in rates.items()
        ).with_columns(rank=1),
        "items": pl.DataFrame({"item_id": range(ITEMS), "category": category}),
        "users": ATTRIBUTES,
    }
    for name, frame in frames.items():
        frame.write_parquet(folder / f"{name}.parquet")
    keys = {"metrics": ["recall@1", "coverage@1"], "segments": ["country"], "slices": ["category"], "explain": True}
    keys |= {f"{name}.path": f"{name}.parquet" for name in frames} | settings
    (folder / "job.toml").write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items()))
    return evaljob.run(folder / "job.toml")


@pytest.mark.parametrize("design", ["paired", "arms", "folds"])
def test_a_fault_for_new_users_in_one_country_is_the_only_finding_and_the_parts_add_up(design):
    random, rates = np.random.default_rng(0), {"a": np.where(FAULT, 0, 0.6), "b": 0.5}
    folds = ("1", "2", "3", "holdout")
    scores = pl.concat(hits(random, rates, fold=one) for one in folds) if design == "folds" else hits(random, rates)
    results, found = explained(as_arms(scores) if design == "arms" else scores)
    assert names(found) == ["country=BR and age=new"]
    assert (found.findings[0].value_a, found.findings[0].others_a) == (0, pytest.approx(0.6, abs=0.03))
    stored = results.pairwise.filter("is_primary", segment="all")["difference"].item()
    for column in ("country", "age"):
        assert sum(part.contribution for part in found.segments if part.column == column) == pytest.approx(
            stored, 1e-12
        )
    assert all(FAULT[user.user_id] and user.difference == -1 for user in found.users)
    assert len(found.users) == (0 if design == "arms" else 5)


def test_a_contribution_is_the_segment_s_sum_over_all_who_have_both_values():
    scores = hits(np.random.default_rng(0), {"a": 0.4, "b": 0.5}).filter(pl.int_range(pl.len()) % 37 > 0)
    both = scores.pivot("model", index="user_id").drop_nulls().join(ATTRIBUTES, "user_id")
    expected = both.group_by("country=" + pl.col("country")).agg((pl.col("a") - pl.col("b")).sum() / both.height)
    parts = {part.segment: part.contribution for part in explained(scores)[1].segments if part.column == "country"}
    assert parts == pytest.approx(dict(expected.rows()))


def test_two_faults_are_each_named_once():
    rate = np.where(COUNTRY == "JP", 0.2, np.where(FAULT, 0, 0.5))
    _, found = explained(hits(np.random.default_rng(0), {"a": rate, "b": 0.5}))
    assert sorted(names(found)) == ["country=BR and age=new", "country=JP"]


LEVEL = np.where(IS_NEW, 0.05, 0.5)
EVEN = {"equal": (LEVEL, LEVEL), "amount": (LEVEL + 0.2, LEVEL), "share": (LEVEL * 1.6, LEVEL), "rare": (0.01, 0.002)}


@pytest.mark.parametrize("case", EVEN)
def test_equal_or_evenly_better_models_give_no_finding(case):
    random, users = np.random.default_rng(1), ATTRIBUTES.with_columns(town=np.minimum(ID // 7, 30))
    jobs = [hits(random, dict(zip("ab", EVEN[case], strict=True))) for _ in range(2)]
    for scores in (jobs[0], as_arms(jobs[1])):
        _, found = explained(scores, users=users, segments=["country", "age", "town"])
        assert found.searched["segment"] > 200
        assert names(found) == []


def test_a_category_that_is_never_shown_is_found_with_its_items(tmp_path, capsys):
    results = ranked(tmp_path, "shoes", report=True)
    assert main(["explain", str(tmp_path / "results"), "a", "b", "--format", "json"]) == 0
    found = json.loads(capsys.readouterr().out)
    slice, *items = found["findings"]
    assert (slice["name"], slice["value_a"]) == ("item.category=shoes", 0)
    assert {(one["kind"], int(one["name"]) % 3) for one in items} == {("item", 1)}
    assert [(one["hits_a"], one["exposure_a"]) for one in found["items"][:5]] == [(0, 0)] * 5
    assert main(["explain", str(tmp_path / "results"), "a", "b"]) == 0
    page = Path(results.path, "report.html").read_text()
    for text in (capsys.readouterr().out, page, render(results, pl.DataFrame(), "markdown")):
        assert "In item.category=shoes, " in text
    assert "<b>" not in page


@pytest.mark.parametrize("a", [0.5, 0.7])
def test_no_slice_or_item_stands_out_from_an_even_difference(tmp_path, a):
    found = explain(Findings(ranked(tmp_path, a=a)), "a", "b")
    assert found.searched == {"segment": 4, "slice": 3, "item": ITEMS}
    assert names(found) == []


def test_the_number_of_files_changes_nothing(tmp_path):
    results = ranked(tmp_path, "toys")
    for (part,), rows in results.per_user.collect().reverse().group_by(pl.col("user_id") % 3):
        rows.write_parquet(runs.per_user_part(str(tmp_path / "split"), part), mkdir=True)
    manifest = results.manifest | {"tasks": {"computed": 2, "reused": 1}}
    split = dataclasses.replace(results, path=str(tmp_path / "split"), manifest=manifest)
    assert explain(Findings(split), "b", "a") == explain(Findings(results), "b", "a")


def test_without_explain_it_says_what_it_can_and_how_to_get_the_rest(tmp_path, capsys):
    ranked(tmp_path, "shoes", explain=False)
    assert main(["explain", str(tmp_path / "results"), "a", "b"]) == 0
    text = " ".join(capsys.readouterr().out.split())
    assert all(part in text for part in ("In item.category=shoes", "country=DE", "explain = true", "Users to look at"))


def test_refusals_name_the_way_out(tmp_path, capsys):
    results, output = ranked(tmp_path), str(tmp_path / "results")
    cases = {"Try --metric recall@1": ["a", "b", "-m", "coverage@1"], "Unknown model": ["a", "z"], "two": ["a", "a"]}
    for message, arguments in cases.items():
        assert main(["explain", output, *arguments]) == 2
        assert message in capsys.readouterr().err
    assert main(["explain", output, "a", "b", "--metric", "Recall@1"]) == 0
    shutil.rmtree(f"{results.path}/per_user")
    assert main(["explain", output, "a", "b"]) == 2
    assert "Run the job again" in render(results, pl.DataFrame(), "markdown")


def test_a_run_of_the_first_release_is_explained_and_reported(capsys):
    output = str(Path(__file__).parents[1] / "results/stored_by_0.1.0")
    results = evaljob.open_results(output)
    assert main(["explain", output, *results.manifest["models"][:2]]) == 0
    assert "explain = true" in " ".join(capsys.readouterr().out.split())
    assert all(results.manifest["models"][0] in render(results, pl.DataFrame(), to) for to in ("html", "latex"))


def test_false_findings_stay_under_alpha_with_tiny_segments_and_skewed_values():
    random, users = np.random.default_rng(0), ATTRIBUTES.with_columns(town=np.log2(ID + 1).astype(int).astype(str))
    results, _ = explained(hits(random, {"a": 0.5, "b": 0.5}), users=users, segments=["age", "town"])
    rows, found = results.per_user, 0
    for _ in range(40):
        spend = (random.random(rows.height) < 0.05) * random.lognormal(0, 1.5, rows.height)
        job = dataclasses.replace(results, per_user=rows.with_columns(hit_rate=spend))
        found += bool(explain(Findings(job), "a", "b").findings)
    assert found <= 2


def test_a_later_finding_says_that_it_leaves_out_the_earlier_ones():
    rates = {"a": np.select([COUNTRY == "BR", COUNTRY == "DE"], [0, 0.5], 1), "b": 1}
    first, second = (
        line
        for line in render(explained(hits(np.random.default_rng(0), rates))[0], pl.DataFrame(), "markdown").splitlines()
        if "They contribute" in line
    )
    assert "1,500 users with country=BR" in first
    assert "from that for the other users" in first
    assert "1,500 remaining users with country=DE" in second
    assert second.endswith("from that for the users in none of the groups so far, which is 0%.")


def test_a_refusal_suggests_a_metric_that_the_inputs_give_and_promises_only_what_was_tested(tmp_path):
    random = np.random.default_rng(0)
    rows = pl.DataFrame({"user_id": ID % 300, "item_id": ID, "clicked": 1 * IS_NEW[random.permutation(ID)]})
    log = evaljob.Log(rows.with_columns(a=random.random(USERS), b=random.random(USERS)), models=["a", "b"])
    settings = {"log": log, "users": ATTRIBUTES, "segments": ["country"], "explain": True}
    with pytest.raises(evaljob.InputError, match=r"such as auc,.* in each segment\.$"):
        explain(Findings(evaljob.evaluate(metrics=["roc_auc"], **settings)), "a", "b")
    assert explain(Findings(evaljob.evaluate(metrics=["roc_auc", "auc"], **settings)), "a", "b").metric == "auc"
    with pytest.raises(evaljob.InputError, match=r"Try --metric recall@1\.$"):
        explain(Findings(ranked(tmp_path)), "a", "b", "coverage@1")
