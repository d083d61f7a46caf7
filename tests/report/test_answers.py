"""The report's opening, and what it gives a paper or a notebook."""

import dataclasses
import math
import re

import numpy as np
import polars as pl
import pytest
from scipy import stats

import evaljob
from evaljob.cli import main
from evaljob.report import answer, render, terminal
from evaljob.report.findings import Findings
from evaljob.report.plots import ranks

USERS = np.arange(400)
NO_HISTORY = pl.DataFrame()


def scores(means):
    noise = np.random.default_rng(0).normal(0, 0.05, (len(means), len(USERS)))
    return pl.concat(
        pl.DataFrame({"model": model, "user_id": USERS, "ndcg": mean + own - own.mean()})
        for (model, mean), own in zip(means.items(), noise, strict=True)
    )


def test_gates_come_first_and_then_the_baseline_however_good_another_model_is():
    gates = [{"metric": "ndcg", "model": "new", "at_least": 0.4}, {"metric": "ndcg", "model": "new", "max_drop": 0.05}]
    means = {"old": 0.2, "new": 0.33, "other": 0.5}
    results = evaljob.evaluate(scores=scores(means), statistics={"baseline": "old"}, gates=gates)
    title, gates, first, *_ = render(results, NO_HISTORY, "markdown").split("\n\n")
    assert title == "## 1 gate failed. new is significantly better than the baseline on ndcg (+65.0%)"
    assert "new may lose at most 5% of its last accepted ndcg." in gates
    assert re.search(r"0\.3300 against 0\.2000, a change of \+65\.0% \(95% interval \+6\d\.\d% to \+\d\d\.\d%\)", first)


@pytest.mark.parametrize("pair", ["ab", "ba"])
def test_the_interval_of_a_change_is_fieller_s(pair):
    random = np.random.default_rng(0)
    values = {"b": (b := random.gamma(2, 1, len(USERS))), "a": b + random.gamma(2, 1, len(USERS))}
    frames = {model: pl.DataFrame({"user_id": USERS, "score": own}) for model, own in values.items()}
    change = Findings(evaljob.evaluate(scores=frames)).headline.change(*pair)
    for end in (change.low, change.high):
        assert stats.ttest_1samp(values[pair[0]] - (1 + end) * values[pair[1]], 0).pvalue == pytest.approx(0.05, 0.01)


@pytest.mark.parametrize("statistics", [{}, {"baseline": "good"}])
@pytest.mark.parametrize(("every", "is_said"), [(4, True), (2, True), (1, False)])
def test_every_format_says_when_a_model_does_not_beat_the_best_reference(statistics, every, is_said, capsys):
    """The most popular item is right for half of the users, and the model for one in `every`."""
    truth = pl.DataFrame({"user_id": USERS, "item_id": np.where(USERS < 200, 0, 1000 + USERS)})
    mine = truth.with_columns(item_id=pl.when(pl.col("user_id") % every == 0).then("item_id").otherwise(7), rank=1)
    results = evaljob.evaluate(
        truth,
        {"good": truth.with_columns(rank=1), "mine": mine},
        ["recall@1"],
        train=pl.DataFrame({"user_id": USERS, "item_id": np.where(USERS < 100, 0, USERS)}),
        references=["random", "popular"],
        statistics=statistics,
    )
    terminal.show(results)
    texts = [render(results, NO_HISTORY, format) for format in ("markdown", "html", "latex")]
    for text in (*texts, capsys.readouterr().out, results._repr_html_()):
        assert ("mine does not beat popular, the best reference" in " ".join(text.split())) == is_said
    assert "good" not in answer.unbeaten_reference(Findings(results))


def test_latex_takes_letters_digits_and_a_label():
    results = evaljob.evaluate(scores=scores({"x": 0.5, "y": 0.499, "z": 0.3}))
    results = dataclasses.replace(results, summary=results.summary.with_columns(seed_std=0.004))
    table = render(results, NO_HISTORY, "latex", 2, label="tab:main", letters=True)
    assert r"\label{tab:main}" in table
    assert table.split("\\midrule\n")[1].splitlines()[:3] == [
        r"(a)~x & 0.50\,$\pm$\,0.00\textsuperscript{c} \\",
        r"(b)~y & 0.50\,$\pm$\,0.00\textsuperscript{c} \\",
        r"(c)~z & 0.30\,$\pm$\,0.00 \\",
    ]
    with pytest.raises(evaljob.InputError, match="label"):
        render(results, NO_HISTORY, "latex", label="a}b")


def test_a_notebook_shows_the_leaderboard_as_text():
    cell = evaljob.evaluate(scores=scores({"<b>x</b>": 0.5, "y": 0.3}))._repr_html_()
    assert re.search(r"&lt;b&gt;x&lt;/b&gt;</th>\s*<td[^>]*>0\.5000", cell)
    assert "<b>" not in cell


@pytest.mark.parametrize("unit", ["user_id", "fold"])
def test_data_sets_get_a_critical_difference_diagram_that_can_be_saved(unit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = (np.random.default_rng(0).random((14, 4)) / 2 + [0.4, 0.3, 0.1, 0]).round(1)
    wide = pl.DataFrame(values, list("abcd")).with_columns(dataset=pl.format("set{}", pl.int_range(14)))
    wide.write_csv("sets.csv")
    assert main(["compare", "sets.csv", "--wide", "-m", "auc", "--set", f"scores.columns.{unit}=dataset"]) == 0
    findings = Findings(evaljob.open_results("results"))
    expected = dict(zip("abcd", stats.rankdata(-values, axis=1).mean(axis=0), strict=True))
    assert ranks.mean_ranks(findings) == (pytest.approx(expected), 14)
    assert f"less than {2.569 * math.sqrt(20 / 84):.2f}" in ranks.critical_difference(findings).note  # Demšar, table 5
    for format, start in {"pdf": b"%PDF", "svg": b"<?xml"}.items():
        assert main(["report", "results", "--figures", "figures", "--figure-format", format]) == 0
        [file] = tmp_path.glob(f"figures/*-critical-difference.{format}")
        assert file.read_bytes().startswith(start)


def logged():
    random = np.random.default_rng(0)
    chance = random.beta(1, 4, 6000)
    ids = {"user_id": np.arange(6000) % 600, "item_id": random.integers(0, 300, 6000)}
    return pl.DataFrame(ids | {"clicked": 1 * (random.random(6000) < chance), "score": chance})


def test_slices_are_judged_on_the_first_metric_that_is_sliced():
    clicked = pl.col("clicked")
    a = pl.when(pl.col("item_id") < 30).then(0.5 - clicked / 2).otherwise(0.6 * pl.col("score") + 0.4 * clicked)
    results = evaljob.evaluate(
        log=evaljob.Log(logged().with_columns(a=a).rename({"score": "b"}), models=["a", "b"]),
        metrics=["roc_auc", "ndcg@3"],
        items=pl.DataFrame({"item_id": range(300), "cat": ["shoes"] * 30 + list("xyz") * 90}),
        users=pl.DataFrame({"user_id": range(600), "c": list("xyz") * 200}),
        slices=["cat"],
        segments=["c"],
    )
    text = render(results, NO_HISTORY, "markdown").replace("\\", "")
    assert "Of 3 segments, corrected for their number, none shows a behind on roc_auc" in text
    assert re.search(r"worse than b on ndcg@\W*3 in item\.cat=shoes\. This is corrected for scanning 4 slices", text)
    assert re.search(r"\| item\.cat=shoes .*worse", text)


def test_where_the_models_users_differ_the_answer_quotes_the_values_of_the_test():
    rows, is_shared = logged(), pl.col("user_id") < 300
    prod = rows.with_columns(model=pl.lit("prod"), score=pl.when(is_shared).then("score").otherwise(0.9))
    cand = rows.filter(is_shared).with_columns(model=pl.lit("cand"), score=pl.col("score") / 5)
    results = evaljob.evaluate(log=evaljob.Log(pl.concat([prod, cand])), metrics=["log_loss"])
    loss = -(1 - (pl.col("clicked") - pl.col("score")).abs()).log().mean()
    worse, better = (one.filter(is_shared).select(loss).item() for one in (cand, prod))
    findings = Findings(results)
    assert f"{worse:.4f} against {better:.4f} on the 300 users that both have" in answer.paragraphs(findings)[0]
    assert answer.heading(findings) == "prod beats cand on log_loss"
    assert findings.headline.mark("cand") == "lowest"
    for format in ("markdown", "html", "latex"):
        assert render(results, NO_HISTORY, format)


def test_an_extension_that_names_no_format_is_refused(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    scores({"x": 0.5, "y": 0.3}).write_csv("scores.csv")
    assert main(["compare", "scores.csv"]) == 0
    assert main(["report", "results", "-o", "x.pdf"]) == 2
    assert "--figures" in capsys.readouterr().err
    assert not (tmp_path / "x.pdf").exists()
    assert main(["report", "results", "-o", "x.txt", "--format", "markdown"]) == 0
