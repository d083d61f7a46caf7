"""No format of the report claims more than the guarded verdicts, corrected for all that it scans."""

import dataclasses

import numpy as np
import polars as pl
import pytest

import evaljob
from evaljob.report import answer, prose, render, terminal
from evaljob.report.findings import Findings

METRICS = [f"ndcg@{k}" for k in range(1, 13)]


@pytest.fixture(scope="module")
def results():
    """Model a is clearly ahead, on twelve metrics in twenty segments."""
    random, users = np.random.default_rng(0), np.arange(400)
    scores = {
        model: pl.DataFrame({"user_id": users} | {name: random.normal(mean, 0.02, len(users)) for name in METRICS})
        for model, mean in {"a": 0.6, "b": 0.4}.items()
    }
    return evaljob.evaluate(
        scores=scores, users=pl.DataFrame({"user_id": users, "city": users % 20}), segments=["city"]
    )


@pytest.fixture
def formats(capsys):
    def texts(results):
        terminal.show(results)
        others = {name: render(results, pl.DataFrame(), name) for name in ("markdown", "latex", "html")}
        return {name: " ".join(text.split()) for name, text in {"terminal": capsys.readouterr().out, **others}.items()}

    return texts


def with_test(results, segment, metric, **columns):
    """The results, with these values in one row of pairwise."""
    here = (pl.col("segment") == segment) & (pl.col("metric") == metric)
    changes = {name: pl.when(here).then(pl.lit(value)).otherwise(name) for name, value in columns.items()}
    return dataclasses.replace(results, pairwise=results.pairwise.with_columns(**changes))


@pytest.mark.parametrize(("p", "is_said"), [(0.0024, True), (0.0026, False)])
def test_twenty_segments_share_one_alpha(results, p, is_said):
    findings = Findings(with_test(results, "city=7", "ndcg@1", verdict="worse", p_guarded=p))
    assert ("significantly worse than b on ndcg@1 in city=7" in prose.segments(findings)) == is_said
    [standing] = findings.standings("city=7", ["ndcg@1"])
    assert standing.mark("b") == ("better" if is_said else "inconclusive")


@pytest.mark.parametrize(("p", "is_said"), [(0.0045, True), (0.0046, False)])
def test_the_eleven_other_metrics_share_one_alpha(results, p, is_said):
    changed = with_test(results, "all", "ndcg@5", verdict="worse", p_guarded=p)
    assert ("a is significantly worse" in " ".join(answer.paragraphs(Findings(changed)))) == is_said
    assert ("^{+}" in render(changed, pl.DataFrame(), "latex")) == is_said
    assert ("better**" in render(changed, pl.DataFrame(), "markdown").partition("### Segments")[0]) == is_said


def test_the_headline_keeps_its_own_alpha(results):
    assert answer.heading(Findings(with_test(results, "all", "ndcg@1", p_guarded=0.049))) == "a leads on ndcg@1"


def test_a_withheld_verdict_gets_its_reason_and_no_emphasis(results, formats):
    withheld = results.pairwise.with_columns(verdict=pl.lit("inconclusive"), p_guarded=0.5, reason=pl.lit("Too few."))
    texts = formats(dataclasses.replace(results, pairwise=withheld))
    for text in texts.values():
        assert "No verdict for b" in text
        assert "Too few." in text
        assert not any(claim in text for claim in ("leads", "significantly", "not all alike", "textbf", "best**"))
    assert 'class="left winner"' not in texts["html"]
    assert r"\textbf" in render(results, pl.DataFrame(), "latex")


def test_a_sample_ratio_mismatch_comes_first(results, formats):
    row = pl.DataFrame({"rule": ["sample_ratio_mismatch"], "level": "warning", "message": "10,000 against 7,000."})
    for text in formats(dataclasses.replace(results, audit=pl.concat([results.audit, row], how="diagonal"))).values():
        assert text.index("Sample ratio mismatch") < text.index("10,000 against 7,000") < text.index("ndcg@1")
        assert "a leads on ndcg@1</h1>" not in text


def test_the_spread_over_seeds_is_shown(results, formats):
    seeded = dataclasses.replace(results, summary=results.summary.with_columns(seed_std=0.0123))
    assert all("0.0123" in text for text in formats(seeded).values())


def test_a_run_without_guards_says_so(results):
    old = dataclasses.replace(results, pairwise=results.pairwise.with_columns(p_guarded=pl.lit(None, pl.Float64)))
    assert answer.heading(Findings(old)) == "a leads on ndcg@1"
    assert "no guards" in prose.method(Findings(old))


def test_each_format_says_how_the_inputs_were_read(formats):
    truth = pl.DataFrame({"visitor": [1, 2], "item_id": 1, "stars": 5, "price": 9.5})
    lists = pl.DataFrame({"user_id": [1, 2], "item_id": 1, "rank": 1})
    results = evaljob.evaluate(evaljob.Truth(truth, columns={"user_id": "visitor"}, threshold=4), lists, ["mrr"])
    for text in formats(results).values():
        assert all(part in text for part in ("user_id from visitor", "rating from stars", "= 4.", "Unused: price"))
