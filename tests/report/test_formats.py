"""What the terminal, the page, Markdown and LaTeX say of real runs."""

import base64
import dataclasses
import html
import io
import os
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import polars as pl
import pytest
from markdown_it import MarkdownIt

import evaljob
from evaljob.errors import InputError, printable
from evaljob.metrics import registry
from evaljob.report import answer, latex, markdown, prose, render, terminal, words
from evaljob.report.findings import Findings
from evaljob.results import runs

MARKUP = "<b>R&D_50%</b>"
AWKWARD = [MARKUP, "_$x^2$", "[red]a|b[/red]", "\x1b[2Jclear", r"\input{x} *#1* ~@team"]
NO_HISTORY = pl.DataFrame()
USERS = 200
UNDIRECTED = """
import polars as pl
from evaljob.metrics import metric, total

@metric("hits", direction="neither")
def undirected():
    "hits"
    return total(pl.col("hit"))
"""


def run(folder, job, **inputs):
    for name, frame in inputs.items():
        frame.write_parquet(folder / f"{name}.parquet")
    (folder / "job.toml").write_text("".join(f'{name}.path = "{name}.parquet"\n' for name in inputs) + job)
    return evaljob.run(folder / "job.toml")


def scores(means, users=USERS, seed=0):
    """Per-user scores with exactly these means, {metric: {model: mean}}. A gap of 0.1 is clear; 0.001 is not."""
    random = np.random.default_rng(seed)

    def around(mean):
        noise = random.normal(0, 0.05, users)
        return mean + noise - noise.mean()

    return pl.concat(
        pl.DataFrame(
            {"model": model, "user_id": range(users)} | {name: around(by[model]) for name, by in means.items()}
        )
        for model in next(iter(means.values()))
    )


@pytest.fixture
def scored(tmp_path):
    return lambda means, job="": run(tmp_path, job, scores=scores(means))


def ranking_job(folder, models, job=""):
    """Each model finds the one relevant item for more users than the next."""
    users = np.arange(USERS)
    lists = [
        pl.DataFrame({"model": model, "user_id": users, "item_id": np.where(users % (place + 2), 9, 0), "rank": 1})
        for place, model in enumerate(models)
    ]
    return run(
        folder,
        job,
        truth=pl.DataFrame({"user_id": users, "item_id": 0}),
        recommendations=pl.concat(lists),
        train=pl.DataFrame({"user_id": users, "item_id": np.where(users % 4, 0, 9)}),
        users=pl.DataFrame({"user_id": users, "country": np.where(users < 100, "DE", "<i>FR")}),
    )


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    job = f"""
        metrics = ["ndcg@1", "ndcg@5", "coverage@1"]
        segments = ["country"]
        gates = [{{metric = "ndcg@1", model = "{MARKUP}", at_least = 0.9}}]
    """
    return ranking_job(tmp_path_factory.mktemp("awkward"), AWKWARD, job)


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    means = {f"ndcg_{m:02}": {f"model_{i:03}": 0.2 + i / 200 for i in range(100)} for m in range(12)}
    return run(tmp_path_factory.mktemp("crowd"), 'statistics.baseline = "model_003"', scores=scores(means, 30))


@pytest.fixture
def shown(capsys, monkeypatch):
    def show(results):
        monkeypatch.setenv("COLUMNS", "80")
        monkeypatch.delenv("FORCE_COLOR", raising=False)
        capsys.readouterr()
        terminal.show(results)
        return capsys.readouterr().out

    return show


def opening(results):
    findings = Findings(results)
    return answer.title(findings.headline), " ".join(answer.paragraphs(findings))


def marks(results):
    standing = Findings(results).headline
    return [(model, standing.mark(model)) for model in standing.scores]


def figures(page):
    """The texts in each figure, by its title."""
    images = re.findall(r'<img src="data:image/svg\+xml;base64,([^"]+)" alt="([^"]*)"', page)
    drawings = {html.unescape(title): ElementTree.fromstring(base64.b64decode(svg)) for svg, title in images}
    return {title: [text.text for text in svg.findall(".//{*}text")] for title, svg in drawings.items()}


def test_a_model_leads_only_when_it_beats_every_other(scored):
    results = scored({"ndcg": {"a": 0.3, "b": 0.5, "c": 0.4}})
    assert opening(results) == (
        "b leads on ndcg",
        "b is significantly better than c on ndcg: 0.5000 against 0.4000, a change of +25.0% "
        "(95% interval +22.3% to +27.8%). "
        "b is significantly better than every other model.",
    )
    assert marks(results) == [("b", "winner"), ("c", "worse"), ("a", "worse")]


def test_a_close_second_is_named(scored):
    title, text = opening(scored({"ndcg": {"a": 0.3, "b": 0.5, "c": 0.499}}))
    assert title == "No clear leader on ndcg"
    assert text.startswith("b cannot be told apart from c on ndcg")
    assert text.endswith("b is significantly better than a.")


def test_a_difference_within_the_margin_is_no_lead(scored):
    title, text = opening(scored({"ndcg": {"a": 0.5, "b": 0.4}}, "statistics.margins.ndcg = 0.2"))
    assert title == "No clear leader on ndcg"
    assert "a is equivalent, within the margin, to b" in text


def test_the_lowest_leads_where_lower_is_better(scored, shown):
    results = scored({"delay": {"a": 0.3, "b": 0.5}}, 'scores.lower_is_better = ["delay"]')
    assert marks(results) == [("a", "winner"), ("b", "worse")]
    assert "Lower is better" in shown(results)
    test = Findings(results).headline.comparisons["b"]
    assert 0 < test.ci_low < test.difference == pytest.approx(0.2)
    assert test.difference < test.ci_high


def test_with_a_baseline_the_runner_up_is_called_untested(scored):
    means = {"ndcg": {"a": 0.3, "b": 0.6, "c": 0.4, "d": 0.1}, "recall": {"a": 0.3, "b": 0.4, "c": 0.9, "d": 0.1}}
    results = scored(means, 'statistics.baseline = "a"')
    title, text = opening(results)
    assert title == "b has the best ndcg and beats the baseline"
    assert "b has the best value, but was not tested against c and d." in text
    assert "significantly better: c (+33.3%); significantly worse: d (-66.7%)." in text
    assert "c, not tested against b, has a better value on recall." in text
    assert marks(results) == [("b", "better"), ("c", "better"), ("a", "baseline"), ("d", "worse")]


def test_an_absent_baseline_leaves_all_pairs(scored):
    job = 'statistics.baseline = "gone"\ngates = [{metric = "ndcg", model = "b", not_worse_than = "gone"}]'
    results = scored({"ndcg": {"a": 0.3, "b": 0.5}}, job)
    assert marks(results) == [("b", "winner"), ("a", "worse")]
    assert "on all pairs" in prose.method(Findings(results))


def test_the_audit_keeps_each_model_s_count(tmp_path):
    truth = pl.DataFrame({"user_id": range(10), "item_id": 0})
    lists = pl.concat(truth.head(n).with_columns(model=pl.lit(m), rank=1) for m, n in {"a": 10, "b": 8, "c": 3}.items())
    findings = Findings(run(tmp_path, 'metrics = ["ndcg@1"]', truth=truth, recommendations=lists))
    [(level, text)] = prose.audit(findings)
    assert level == "warning"
    assert text.endswith("Count: 7 for c and 2 for b.")
    assert answer.alerts(findings) == "The audit has 1 warning."


def test_the_leader_s_losses_on_other_metrics_are_told(scored):
    _, text = opening(scored({"ndcg": {"a": 0.5, "b": 0.3}, "recall": {"a": 0.3, "b": 0.5}}))
    assert "a is significantly worse than b on recall." in text


def test_a_rank_test_that_goes_against_the_means_is_told(tmp_path):
    values = [50.0] + [0.1] * 99 + [0.2] * 100
    frame = pl.DataFrame({"model": ["a"] * 100 + ["b"] * 100, "user_id": [*range(100)] * 2, "ndcg": values})
    results = run(tmp_path, 'statistics.pairwise = ["sign"]', scores=frame)
    title, text = opening(results)
    assert title == "No clear leader on ndcg"
    assert text.startswith("a is significantly worse than b")
    assert "goes against the means" in text
    assert "does not compare means" in prose.method(Findings(results))


@pytest.mark.parametrize(
    ("job", "said"),
    [
        ("", "paired_t, two-sided, on all pairs, at alpha = 0.05 with Holm correction"),
        ('statistics.correction = "none"', "with no correction"),
        ('statistics.pairwise = ["tukey"]', "with Tukey's own correction."),
    ],
)
def test_the_method_is_the_one_that_ran(scored, job, said):
    assert said in prose.method(Findings(scored({"ndcg": {"a": 0.5, "b": 0.3, "c": 0.1}}, job)))


def test_identical_models_tie(tmp_path):
    one = scores({"ndcg": {"a": 0.5}})
    results = run(tmp_path, "", scores=pl.concat([one, one.with_columns(model=pl.lit("b"))]))
    assert opening(results)[0] == "a and b tie for the best ndcg"
    assert marks(results) == [("a", "best"), ("b", "best")]


def test_one_user_is_no_test(tmp_path):
    results = run(tmp_path, "", scores=scores({"ndcg": {"a": 0.5, "b": 0.3}}, users=1))
    assert opening(results)[0] == "a has the best ndcg (not tested)"


def test_nobody_leads_without_a_direction(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "DEFINITIONS", dict(registry.DEFINITIONS))
    (tmp_path / "plugin.py").write_text(UNDIRECTED)
    results = ranking_job(tmp_path, ["a", "b"], 'metrics = ["undirected@1"]\nplugins = ["plugin.py"]')
    assert opening(results)[0].startswith("No leader on undirected@1")
    assert marks(results) == [("a", "highest"), ("b", "lower")]
    assert r"\textbf" not in render(results, NO_HISTORY, "latex")


def test_one_model_is_reported_without_verdicts(scored, shown):
    results = scored({"ndcg": {"a": 0.5}})
    assert marks(results) == [("a", "")]
    for text in (shown(results), render(results, NO_HISTORY, "html"), render(results, NO_HISTORY, "markdown")):
        assert "a scores 0.5000 on ndcg" in text
        assert "nothing was tested" in text


def test_undefined_values_are_not_zero(awkward, shown):
    nulls = {name: getattr(awkward, name).with_columns(pl.selectors.float() + None) for name in ("summary", "pairwise")}
    results = dataclasses.replace(awkward, **nulls)
    assert opening(results) == ("No model has a value for ndcg@1", "")
    for text in (shown(results), *(render(results, NO_HISTORY, form) for form in ("html", "markdown", "latex"))):
        assert "n/a" in text
        assert "0.0000" not in text


def test_a_segment_where_the_leader_loses_is_named(tmp_path):
    frame = scores({"ndcg": {"a": 0.6, "b": 0.4}})
    frame = frame.with_columns(pl.col("ndcg") - 0.4 * ((pl.col("model") == "a") & (pl.col("user_id") < 30)))
    users = pl.DataFrame({"user_id": range(USERS), "country": ["DE"] * 30 + ["FR"] * (USERS - 30)})
    results = run(tmp_path, 'segments = ["country"]', scores=frame, users=users)
    assert "a is significantly worse than b on ndcg in country=DE." in prose.segments(Findings(results))


def test_folds_are_set_against_the_holdout(tmp_path, shown):
    folds = {"1": 0.49, "2": 0.5, "10": 0.51, "holdout": 0.4}
    parts = (scores({"ndcg": {"a": a, "b": 0.45}}).with_columns(fold=pl.lit(fold)) for fold, a in folds.items())
    results = run(tmp_path, "", scores=pl.concat(parts))
    text = shown(results)
    assert re.search(r"a +0\.5000 +0\.4000 +-20\.0%", text)
    assert "On the holdout, a is significantly worse than b on ndcg." in " ".join(text.split())
    assert "n = 3 folds" in text
    assert "corrected_t" in text
    assert figures(render(results, NO_HISTORY, "html"))["Folds"][:4] == list(folds)


def test_rating_models_get_their_plots_and_numbers(tmp_path):
    actual = np.arange(USERS) % 5 + 1.0
    guesses = {"low": actual - 0.25 + np.resize([0.5, -0.5], USERS), "constant": 3.0, "perfect": actual}
    parts = ({"model": name, "row_id": range(USERS), "actual": actual, "prediction": x} for name, x in guesses.items())
    page = render(
        run(tmp_path, 'metrics = ["rmse"]', predictions=pl.concat(map(pl.DataFrame, parts))), NO_HISTORY, "html"
    )
    assert "<h1>perfect leads on rmse</h1>" in page
    assert re.search(r">low</th>\s*<td>200</td>\s*<td>\+0\.2500</td>", page)
    drawn = figures(page)
    for model in guesses:
        assert {"Actual against predicted", "Residuals", "Residuals against predictions"} <= set(drawn[model])


def test_the_trend_ends_at_the_run(scored):
    results = scored({"ndcg": {"a": 0.5, "b": 0.3}})
    nights = [results.summary.with_columns(pl.col("date") + pl.duration(days=days)) for days in (-3, 0, 5)]
    page = render(results, pl.concat(nights), "html")
    assert f"from {nights[0]['date'][0]} to {nights[1]['date'][0]}." in page
    assert "Trend" not in figures(render(results, pl.concat(nights[1:]), "html"))


def test_a_stored_run_is_drawn_without_its_users(awkward):
    stored = dataclasses.replace(runs.open_run(awkward.path), per_user=None)
    assert render(stored, stored.summary, "html") == render(awkward, NO_HISTORY, "html")


def test_names_stay_text_in_the_terminal(awkward, shown):
    text = shown(awkward)
    assert "\x1b" not in text
    assert all(f"\n{printable(name)} " in text for name in AWKWARD)
    assert text.startswith("1 gate failed.")
    assert f"FAIL  {MARKUP} must score at least 0.9" in text


def test_the_terminal_survives_a_narrow_encoding(scored, monkeypatch):
    results = scored({"ndcg": {"模型": 0.5, "b": 0.3}})
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding="ascii"))
    terminal.show(results)
    assert rb"\u6a21\u578b leads on ndcg" in sys.stdout.buffer.getvalue()


def test_the_terminal_fits_80_columns_with_whole_numbers(crowd, shown):
    text = shown(crowd)
    assert max(map(len, text.splitlines())) <= 80
    assert text.count("0.6950 better") == text.count("0.2150 baseline") == 12
    assert all(f"\n{model} " in text for model in crowd.manifest["models"])
    assert "Showing 20 of 100 models" in " ".join(text.split())


def test_the_terminal_loads_no_heavy_library():
    code = "import sys, evaljob.report.terminal; print(*{'matplotlib', 'jinja2', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_names_stay_text_on_the_page_and_in_its_figures(awkward):
    with matplotlib.rc_context({"text.usetex": True}):
        page = render(awkward, NO_HISTORY, "html")
    assert not re.search("<b>|<i>|\x1b", page)
    drawn = figures(page)
    for name in map(printable, AWKWARD):
        assert f">{html.escape(name)}</th>" in page
        assert name in drawn["Metric against cutoff"]
        assert name in drawn["Per-user scores"]


def test_the_matrix_reads_row_against_column(scored):
    page = render(scored({"ndcg": {"a": 0.3, "b": 0.5, "c": 0.499}}), NO_HISTORY, "html")
    matrix = re.search(r'<table class="matrix">.*?</table>', page, re.S)[0]
    assert re.findall(r"</small> (\w)</th>", matrix) == ["b", "c", "a"]
    assert re.findall(r'title="[^"]*">(.?)</td>', matrix) == ["", "?", "+", "?", "", "+", "−", "−", ""]


def test_many_models_make_bounded_reports_that_say_what_they_omit(crowd):
    page, comment = render(crowd, NO_HISTORY, "html"), render(crowd, NO_HISTORY, "markdown")
    assert len(page) < 2_000_000
    assert "Showing 6 of 100 models" in page
    assert "Showing 6 of 12 metrics" in page
    assert "model_003" in figures(page)["Per-user scores"]
    assert len(comment) < 65_536  # GitHub's limit
    assert "Showing 20 of 100 models" in comment


def test_names_stay_text_in_markdown(awkward):
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(render(awkward, NO_HISTORY, "markdown"))
    assert "@team" not in page
    for name in map(printable, AWKWARD):
        assert f">{html.escape(name)}</td>" in page.replace("<!-- -->", "")


@pytest.mark.parametrize("text", ["1. a", "- a", "+ a", "# a", "> a", "__a__ b_c", "`a`", "![a](b)", "&amp;"])
def test_markdown_makes_nothing_of_a_line_s_start(text):
    assert MarkdownIt().render(markdown.escaped(text)) == f"<p>{html.escape(text)}</p>\n"


def test_latex_marks_significance(scored):
    table = render(scored({"ndcg": {"a": 0.3, "b": 0.5, "c": 0.499}}), NO_HISTORY, "latex")
    assert table.split("\\midrule\n")[1].splitlines()[:4] == [
        r"b & 0.5000 \\",
        r"c & 0.4990\rlap{$^{\circ}$} \\",
        r"a & 0.3000\rlap{$^{-}$} \\",
        r"\bottomrule",
    ]
    assert latex.escaped(MARKUP) == r"\textless{}b\textgreater{}R\&D\_50\%\textless{}/b\textgreater{}"


def test_an_unknown_format_is_refused(awkward):
    with pytest.raises(InputError, match="Did you mean 'latex'"):
        render(awkward, NO_HISTORY, "tex")


@pytest.mark.parametrize(
    ("value", "text"), [(None, "n/a"), (-0.0, "0.0000"), (0.00002, "2.00e-05"), (-0.25, "-0.2500"), (3e12, "3.00e+12")]
)
def test_only_zero_is_written_as_zero(value, text):
    assert words.number(value) == text


@pytest.mark.slow
def test_latex_compiles(awkward, tmp_path):
    if not (pdflatex := shutil.which("pdflatex")):
        pytest.skip("pdflatex is not on PATH")
    table = render(awkward, NO_HISTORY, "latex")
    document = rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{table}\end{{document}}"
    (tmp_path / "paper.tex").write_text(document)
    done = subprocess.run([pdflatex, "-interaction=nonstopmode", "paper"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


# The page allows no script, so one around it takes the measurements.
PROBE = """<iframe src="report.html" width="1100" height="800"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document, root = page.documentElement;
  document.querySelector("pre").textContent = [
    page.querySelector("h1").innerText,
    "drawn " + [...page.images].filter(image => image.naturalWidth > 0).length,
    "fetched " + frames[0].performance.getEntriesByType("resource").length,
    "injected " + page.querySelectorAll("b, i, script").length,
    "overflow " + (root.scrollWidth - root.clientWidth),
  ].join("\\n");
};
</script>"""


@pytest.mark.slow
@pytest.mark.parametrize("job", ["awkward", "crowd"])
def test_the_page_opens_in_a_browser_without_a_network(job, request, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    results = request.getfixturevalue(job)
    page = render(results, NO_HISTORY, "html")
    (tmp_path / "report.html").write_text(page, encoding="utf-8")
    (tmp_path / "probe.html").write_text(PROBE)
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--allow-file-access-from-files",
        "--dump-dom",
    ]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [chromium, *flags, (tmp_path / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=90).stdout
    seen = html.unescape(re.search("<pre>(.*?)</pre>", dom, re.S)[1]).splitlines()
    assert seen == [
        answer.heading(Findings(results)),
        f"drawn {len(figures(page))}",
        "fetched 0",
        "injected 0",
        "overflow 0",
    ]
