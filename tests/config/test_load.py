"""The job file, its overrides and its templates."""

import datetime as dt
import re

import pytest

from evaljob import InputError
from evaljob.config import dates, load
from evaljob.config.resolve import resolve

JOB = 'metrics = ["ndcg@10"]\n[truth]\npath = "truth"\n[recommendations]\npath = "recs"\n'
GATE = '[[gates]]\nmetric = "ndcg@10"\nmodel = "a"\n'


@pytest.fixture
def read(tmp_path):
    def read(text=JOB, *overrides, encoding="utf-8"):
        (tmp_path / "job.toml").write_bytes(text.encode(encoding))
        return load(tmp_path / "job.toml", overrides)

    return read


def test_paths_start_at_the_job_file_and_overrides_at_the_working_folder(read, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path.parent)
    job = read(JOB, "recommendations.path=new")
    assert (job.output, job.truth.path) == (f"{tmp_path}/results", f"{tmp_path}/truth")
    assert job.recommendations.path == f"{tmp_path.parent}/new"


def test_a_job_saved_on_windows(read):
    windows = JOB.replace('"truth"', r"'data\truth'").replace("\n", "\r\n")
    assert read(windows, encoding="utf-8-sig") == read(JOB.replace('"truth"', '"data/truth"'))


def test_utf16_is_refused_with_the_fix(read):
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read(encoding="utf-16")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("metrcs = []", "Unknown key 'metrcs'. Did you mean 'metrics'?"),
        (JOB + "wehre = ''", "Did you mean 'recommendations.where'?"),
        (JOB + "banana = 1", "Choose from: path, where"),
        (JOB + "report = true", "above the first [table]"),
        ("threshold = 4\n" + JOB, "It belongs under [truth]"),
        (JOB + GATE + "at_lest = 1", "Did you mean 'gates.at_least'?"),
        (JOB + "[gates]\nmodel = 'a'", "[[gates]]"),
        ('truth = "test.csv"', "write [truth], and path"),
        (JOB + "[cluster]\nkind = 'process'", "Did you mean 'processes'?"),
        (JOB + "[statistics]\nalpha = '5%'", "Expected `float`, got `str` - at `statistics.alpha`"),
        (JOB + "[statistics]\nalpha = 5", "statistics.alpha"),
        ("[truth]\nthreshold = nan", "truth.threshold is nan"),
        (JOB + "[truth]", "not valid TOML"),
        (r'output = "C:\Users"', "'single quotes'"),
        (r'output = "out\results"', "'single quotes'"),
        ('output = ""', "'' is not a path"),
        ('output = "gs://bucket/x"', "s3://bucket/key"),
        (JOB.replace("ndcg", "ndgc"), "Did you mean 'ndcg"),
        (JOB.replace("ndcg", "novelty"), "needs the table [train]"),
        (JOB.partition("\n")[2], "no metrics"),
        (JOB + "[log]\npath = 'log'", "[log] stands in for [truth]"),
        (JOB + "[statistics]\npairwise = ['wilcox']", "Did you mean 'wilcoxon'?"),
        (JOB + "[statistics]\nmargins = { 'ndcg@5' = 0.1 }", "not in `metrics`"),
        (JOB + GATE, "has no condition"),
        (JOB + GATE + "better_than = 'a'", "against itself"),
        (JOB.replace('["ndcg@10"]', str([f"ndcg@{k}" for k in range(1, 102)])), "101 cutoffs"),
        (JOB.replace("@10", "@99999999"), "the limit is"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_bad_job_is_refused_with_the_fix(read, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        resolve(read(text))


def test_overrides_take_toml_values_or_plain_text(read):
    job = read(
        JOB,
        "cluster.kind=processes",
        "cluster.workers=3",
        "report=true",
        "metrics=map(norm=min)@5",
        'segments=["age", "country"]',
        "statistics.baseline=7",
        "truth.where=event = 'rated'",
        'statistics.margins."rbp(p=0.9)@5"=0.1',
    )
    assert (job.cluster.kind, job.cluster.workers, job.report) == ("processes", 3, True)
    assert (job.metrics, job.segments) == (["map(norm=min)@5"], ["age", "country"])
    assert (job.statistics.baseline, job.truth.where) == ("7", "event = 'rated'")
    assert job.statistics.margins == {"rbp(p=0.9)@5": 0.1}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("report", "takes key=value"),
        ("=1", "Unknown key ''"),
        ("clustr.kind=threads", "Did you mean 'cluster'"),
        ("metrics.first=1", "not a table"),
        ("cluster.workers=0", "cluster.workers"),
    ],
)
def test_a_bad_override_is_refused(read, override, message):
    with pytest.raises(InputError, match=message):
        read(JOB, override)


def test_templates_cross_months():
    assert dates.expand("{date+1}/{date-1..date}/{fold}", dt.date(2024, 3, 1)) == [
        "2024-03-02/2024-02-29/{fold}",
        "2024-03-02/2024-03-01/{fold}",
    ]


@pytest.mark.parametrize(
    ("template", "message"),
    [("{date-1..date-7}", "backwards"), ("{date:%Y}", "Bad template"), ("{date-99999}", "outside the calendar")],
)
def test_a_bad_template_is_refused(template, message):
    with pytest.raises(InputError, match=message):
        dates.expand(template, dt.date(24, 3, 1))
