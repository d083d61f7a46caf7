"""The tutorial, followed from top to bottom with the real `implicit`."""

import re
import shlex
from pathlib import Path

import polars as pl
import pytest

import evaljob
from evaljob.cli import main
from evaljob.cli.demo import write_demo

PAGE = (Path(__file__).parents[1] / "docs/tutorial.md").read_text()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::implicit.utils.ParameterWarning")
def test_the_tutorial_leads_to_the_verdict_that_it_shows(tmp_path, monkeypatch):
    pytest.importorskip("implicit")
    monkeypatch.chdir(write_demo(tmp_path / "demo").parent)
    statuses = []
    for language, code in re.findall(r"```(\w+)\n(.*?)```", PAGE, re.DOTALL):
        if language == "toml":
            Path("shop.toml").write_text(code)
        elif language == "python":
            exec(code, {})
        elif language == "sh":
            statuses += [main(shlex.split(line)[1:]) for line in code.splitlines()]
    assert statuses == [0, 3, 0]

    results = evaljob.open_results("shop-results")
    values = dict(results.summary.filter(metric="ndcg@10").select("model", "value").rows())
    shown = {model: float(value) for model, value in re.findall(r"^\| (\w+) \| (0\.\d+) \|", PAGE, re.MULTILINE)}
    assert values == pytest.approx(shown, abs=0.005)
    verdicts = results.pairwise.filter("is_primary", metric="ndcg@10", model_b="als")
    assert set(verdicts["verdict"]) == {"worse"}
    assert "knn" in Path("shop.html").read_text()

    by_hand = evaljob.evaluate("shop-data/truth", "shop-lists/*.parquet", ["ndcg@10"], threshold=3)
    assert by_hand.summary["value"].to_list() == pytest.approx([values["als"], values["knn"]], abs=1e-12)
    assert pl.read_parquet("shop-data/train")["timestamp"].max() < pl.read_parquet("shop-data/truth")["timestamp"].min()
