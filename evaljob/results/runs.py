"""Finding and opening the runs that an output folder holds."""

import contextlib
import datetime
import json
import posixpath
import re
from collections.abc import Iterator

import msgspec
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from evaljob import storage
from evaljob.errors import InputError
from evaljob.progress import log
from evaljob.results.manifest import FORMAT_VERSION, Manifest
from evaljob.results.tables import SCHEMAS, Results

RUN_ID = re.compile(r"\d{4}-\d\d-\d\d_\d{8}T\d{12}Z_[0-9a-f]{6}")


def is_whole(run: str) -> bool:
    return storage.stat(f"{run}/summary.parquet") is not None


def newest_first(output: str) -> list[tuple[str, str]]:
    """The date and folder of each run, whole or not.

    A renamed folder counts only if its name still opens with its date, and then as the oldest of that date.
    """
    dated = [entry for entry in storage.entries(f"{output}/runs") if re.match(r"\d{4}-\d\d-\d\d_", entry.name)]
    dated.sort(key=lambda entry: (entry.name[:10], bool(RUN_ID.fullmatch(entry.name)), entry.name), reverse=True)
    return [(entry.name[:10], entry.path) for entry in dated if entry.is_folder]


def newest_by_date(output: str) -> dict[str, str]:
    """The folder of each date's newest whole run, oldest date first."""
    newest: dict[str, str] = {}
    for date, run in newest_first(output):
        if date not in newest and is_whole(run):
            newest[date] = run
    return dict(sorted(newest.items()))


def latest(output: str) -> str:
    """The newest run of the newest date. A run's own folder stands for itself."""
    if runs := newest_by_date(output):
        return runs[max(runs)]
    if is_whole(output):
        return output
    raise InputError(f"{output} holds no finished run. Give the folder that the job names as `output`.")


@contextlib.contextmanager
def _reading(run: str, name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError, pa.ArrowException, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"{run}/{name} is missing or damaged ({str(error).splitlines()[0]}). "
            "Run the job again for that date, or remove that run's folder."
        ) from None


def _content(run: str, name: str) -> bytes:
    """Apart from parsing, as a store that fails to answer is no damage."""
    try:
        return storage.read(f"{run}/{name}")
    except FileNotFoundError:
        return b""


def read_manifest(run: str) -> Manifest:
    content = _content(run, "manifest.json")
    with _reading(run, "manifest.json"):
        stored = json.loads(content)  # msgspec's parser would refuse a job's Infinity
        if stored["format_version"] <= FORMAT_VERSION:
            return msgspec.convert(stored, Manifest)
        writer = stored["versions"]["evaljob"]
    raise InputError(f"{run} was written by evaljob {writer}. Upgrade to open it.")


def read_table(run: str, name: str) -> pl.DataFrame:
    """Columns that are newer than the run are null."""
    content = _content(run, f"{name}.parquet")
    with _reading(run, f"{name}.parquet"):
        stored = pl.DataFrame(pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True).read())
        stored.get_column("run_id")  # or else it is some other table
        ids = {"item_id": stored["item_id"].dtype} if "item_id" in stored else {}
        return pl.concat([pl.DataFrame(schema={**SCHEMAS[name], **ids}), stored], how="diagonal")


def open_run(run: str) -> Results:
    manifest = read_manifest(run)
    tables = {name: read_table(run, name) for name in SCHEMAS if name in manifest.tables}
    return results_of(tables, manifest, scan_per_user(run, manifest), run)


def results_of(
    tables: dict[str, pl.DataFrame], manifest: Manifest, per_user: pl.DataFrame | pl.LazyFrame, path: str | None = None
) -> Results:
    tables = {name: schema.to_frame() for name, schema in SCHEMAS.items()} | tables
    return Results(**tables, per_user=per_user, manifest=msgspec.to_builtins(manifest), path=path)


def scan_per_user(run: str, manifest: Manifest) -> pl.LazyFrame:
    """By number, since a part that was lost must fail a query, and not thin out its users."""
    parts = [per_user_part(run, number) for number in range(manifest.tasks.computed + manifest.tasks.reused)]
    return pl.scan_parquet(parts, glob=False, hive_partitioning=False)


def per_user_parts(results: Results) -> list[pl.LazyFrame]:
    """Each holds all models' rows of its users, in one fold."""
    if results.path is None:
        return [results.per_user.lazy()]
    parts = [per_user_part(results.path, number) for number in range(sum(results.manifest["tasks"].values()))]
    return [pl.scan_parquet(part, glob=False, hive_partitioning=False) for part in parts]


def per_user_part(run: str, number: int) -> str:
    return f"{run}/per_user/part-{number:05}.parquet"


def reusable(output: str, date: datetime.date, key: str) -> str | None:
    """The date's newest run, if it was made from the same job and inputs, and still opens."""
    run = newest_by_date(output).get(str(date))
    try:
        if run is None or read_manifest(run).key != key:
            return None
        per_user = open_run(run).per_user
        with _reading(run, "per_user"):
            per_user.lazy().select(pl.len()).collect()
    except InputError as error:
        log.info("Not reusing a run: %s", str(error).partition(". ")[0])
        return None
    return run


def history(output: str, *, skip_damaged: bool = False) -> pl.DataFrame:
    """The summary of each date's newest run. Given a run's own folder, that of the output around it."""
    parent = posixpath.dirname(output)
    runs = newest_by_date(posixpath.dirname(parent) if posixpath.basename(parent) == "runs" else output)
    summaries = [pl.DataFrame(schema=SCHEMAS["summary"])]
    for run in runs.values():
        try:
            summaries.append(read_table(run, "summary"))
        except InputError as error:
            if not skip_damaged:
                raise
            log.warning("The history lacks a date: %s", error)
    return pl.concat(summaries, how="diagonal")
