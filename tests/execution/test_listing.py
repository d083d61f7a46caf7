"""Listing inputs on a real S3 server."""

import datetime
import io

import pytest
from inputs.samples import GOOD, POOR, TRUTH, mrr, refusal

from evaljob import storage
from evaljob.config import Input, Job
from evaljob.inputs.discovery.files import list_files
from evaljob.inputs.sources import JobInput

pytestmark = pytest.mark.slow


def put(path, frame):
    frame.write_parquet(buffer := io.BytesIO())
    storage.write(path, buffer.getvalue())


@pytest.mark.parametrize("path", ["t/date={date}", "t/*/*.parquet", "t/date={date}/part-0.parquet"])
def test_tables_and_unfinished_writes_are_refused(s3, path):
    put(f"{s3}/t/date=2026-03-01/part-0.parquet", TRUTH)
    assert mrr(f"{s3}/{path}", POOR, date="2026-03-01") == {"model": 0.5}
    put(f"{s3}/t/_temporary/0/date=2026-03-01/part-1.parquet", TRUTH)
    assert "unfinished write" in refusal(f"{s3}/{path}", POOR, date="2026-03-01")
    storage.write(f"{s3}/t/_delta_log/00000000000000000000.json", b"{}")
    assert "Delta table" in refusal(f"{s3}/{path}", POOR, date="2026-03-01")


def test_merged_models_are_refused_and_the_hint_parts_them(s3):
    put(f"{s3}/r/als/part-0.parquet", GOOD)
    put(f"{s3}/r/bpr/part-0.parquet", POOR)
    assert f'path = "{s3}/r/{{model}}"' in refusal(TRUTH, f"{s3}/r")
    assert mrr(TRUTH, f"{s3}/r/{{model}}") == {"als": 1, "bpr": 0.5}


@pytest.mark.parametrize("path", ["t", "t/*", "t/*/*.parquet", "t/**/*.parquet", "each"])
def test_more_files_take_no_more_requests(s3, monkeypatch, path):
    calls, locate = [], storage._locate
    monkeypatch.setattr(storage, "_locate", lambda path: calls.append(path) or locate(path))

    def requests(count):
        files = [f"{s3}/t/day={day}/part-{at}.parquet" for day in (1, 2) for at in range(count)]
        storage.each(files, lambda file: storage.write(file, b"x"))
        paths = files if path == "each" else [f"{s3}/{path}"]
        calls.clear()
        request = JobInput("users", Job(metrics=["mrr"], users=Input(path=paths)), datetime.date(2026, 3, 1))
        assert len(list_files(request, paths)[0]) == len(files)
        return len(calls)

    assert requests(1) == requests(30)
