"""The examples in the README, docs/ and configs/ work as they are written."""

import re
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest

from evaljob.cli import main
from evaljob.cli.parser import make_parser
from evaljob.config import build
from evaljob.metrics import reference, registry

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    """Fenced examples, less those after a comment that says why they cannot run here."""
    found = re.findall(rf"(<!-- not run.*?-->\s*)?```{language}\n(.*?)```", page.read_text(), re.DOTALL)
    return [code for excuse, code in found if not excuse]


def pages_with(language):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if blocks(page, language)], ids=lambda page: page.name
    )


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs") / "evaljob-demo"
    assert main(["demo", str(folder)]) == 0
    return folder


@pytest.fixture(autouse=True)
def _registry_as_it_was():
    before = dict(registry.DEFINITIONS)
    yield
    registry.DEFINITIONS.clear()
    registry.DEFINITIONS.update(before)


@pages_with("python")
def test_python_examples_run(page, demo, monkeypatch):
    monkeypatch.chdir(demo)
    names = {"__name__": "example"}
    for code in blocks(page, "python"):
        exec(code, names)
    assert len(names) > 2


@pages_with("toml")
def test_job_examples_have_known_keys(page):
    for code in blocks(page, "toml"):
        assert build(tomllib.loads(code)).output


@pages_with("sh")
def test_commands_parse_and_those_on_the_demo_run(page, demo, monkeypatch):
    monkeypatch.chdir(demo)
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    for words in (shlex.split(line, comments=True) for line in lines if line.startswith("evaljob ")):
        words = words[1 : next((at for at, word in enumerate(words) if word in ("|", ">", ">>")), None)]
        assert make_parser().parse_args(words).command == words[0]
        if page.name in ("README.md", "job-file.md", "results.md", "report.md") and words[0] != "demo":
            assert main(words) == 0


@pytest.mark.parametrize("name", ["ranking", "custom_metric"])
def test_example_jobs_run_on_the_demo(name, demo):
    configs = shutil.copytree(ROOT / "configs", demo.parent / name, ignore=shutil.ignore_patterns("results"))
    assert main(["run", str(configs / f"{name}.toml")]) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []


def test_the_metric_reference_is_current():
    assert (ROOT / "docs/metrics.md").read_text() == reference.as_markdown()
