"""The examples in the README, docs/ and configs/ work as they are written."""

import datetime
import re
import shlex
import shutil
import tomllib
from pathlib import Path

import msgspec
import polars as pl
import pytest

from evaljob import Results
from evaljob.cli import main
from evaljob.cli.parser import make_parser
from evaljob.config import build
from evaljob.metrics import listing, registry

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    """Fenced examples, less those after a comment that says why they cannot run here."""
    found = re.findall(rf"(<!-- not run.*?-->\s*)?```{language}\n(.*?)```", page.read_text(), re.DOTALL)
    return [code for excuse, code in found if not excuse]


def pages_with(language):
    return pytest.mark.parametrize(
        "page",
        [page for page in PAGES if blocks(page, language) and page.stem not in ("tutorial", "rankers")],
        ids=lambda page: page.name,
    )


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs") / "evaljob-demo"
    assert main(["demo", str(folder)]) == 0
    return folder


@pytest.mark.slow
@pages_with("python")
def test_python_examples_give_results(page, demo, monkeypatch, capsys):
    monkeypatch.chdir(demo)
    names = {"__name__": "example"}
    for code in blocks(page, "python"):
        capsys.readouterr()
        exec(code, names)
        printed = capsys.readouterr().out
        assert bool(printed) == ("print(" in code)
        assert "shape: (0," not in printed
    found = [one.summary.drop_nulls("value") if isinstance(one, Results) else one for one in names.values()]
    heights = [one.lazy().collect().height for one in found if isinstance(one, pl.DataFrame | pl.LazyFrame)]
    assert heights or "shape: (" in printed
    assert 0 not in heights


def assert_holds(built, written):
    """Every key that was written is in the job, with its value. Paths have become absolute."""
    if isinstance(written, dict):
        for key, value in written.items():
            assert_holds(built[key], value)
    elif isinstance(written, list):
        for pair in zip(built, written, strict=True):
            assert_holds(*pair)
    elif isinstance(written, str):
        assert str(built).rstrip("/").endswith(written.lstrip("./").rstrip("/"))
    else:
        assert built == written


def assert_metrics_exist(job):
    if not (job.scores or job.plugins):
        for name in (*job.metrics, *job.statistics.margins, *(gate.metric for gate in job.gates)):
            assert registry.parse(name).formula


@pages_with("toml")
def test_job_examples_are_read_as_written(page):
    for code in blocks(page, "toml"):
        job = build(tomllib.loads(code))
        assert_holds(msgspec.to_builtins(job, builtin_types=[datetime.date]), tomllib.loads(code))
        assert_metrics_exist(job)


@pytest.mark.slow
@pages_with("sh")
def test_commands_parse_and_those_on_the_demo_run(page, demo, monkeypatch, capsys):
    monkeypatch.chdir(demo)
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    for words in (shlex.split(line, comments=True) for line in lines if line.startswith("evaljob ")):
        words = words[1 : next((at for at, word in enumerate(words) if word in ("|", ">", ">>")), None)]
        arguments, unknown = make_parser().parse_known_args(words)
        assert unknown == []
        if words[0] == "run":
            assert_metrics_exist(build({"metrics": arguments.metrics or []}, arguments.set))
        if page.name in ("README.md", "job-file.md", "results.md", "report.md", "explain.md") and words[0] != "demo":
            capsys.readouterr()
            assert main(words) == 0
            written = Path(arguments.file).read_text() if words[0] == "report" and arguments.file else ""
            assert re.search("als|two_tower|ndcg", written or capsys.readouterr().out), words


@pytest.mark.parametrize("name", ["ranking", "custom_metric"])
def test_example_jobs_run_on_the_demo(name, demo):
    configs = shutil.copytree(ROOT / "configs", demo.parent / name, ignore=shutil.ignore_patterns("results"))
    assert main(["run", str(configs / f"{name}.toml")]) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_guide_to_a_rankers_nightly_job_runs(tmp_path, monkeypatch, capsys):
    page, names = ROOT / "docs/rankers.md", {}
    (writing, calling), (nightly, policies) = blocks(page, "python"), blocks(page, "toml")
    monkeypatch.chdir(tmp_path)
    exec(writing, names)
    assert tomllib.loads(nightly) == tomllib.loads((ROOT / "configs/ranker.toml").read_text())
    Path("ranker.toml").write_text(nightly)
    assert [main(shlex.split(line)[1:]) for line in blocks(page, "sh")[0].splitlines()] == [0, 0, 0]
    assert Path("results/latest/report.html").exists()
    capsys.readouterr()
    exec(calling, names)
    assert capsys.readouterr().out.count("better") == 2

    for file in Path("impressions").rglob("*.parquet"):
        pl.read_parquet(file).with_columns(propensity="production").write_parquet(file)
    Path("policies.toml").write_text(policies)
    assert main(["run", "policies.toml", "--set", "output=policies"]) == 0


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []


def test_the_metric_reference_is_current():
    assert (ROOT / "docs/metrics.md").read_text() == listing.as_markdown()
