"""The Python interface."""

import datetime
import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import polars as pl

from evaljob.config import Cluster, Input, Job, Split, build, load
from evaljob.config.dates import run_date
from evaljob.config.load import absolute_path
from evaljob.errors import InputError, examples
from evaljob.inputs.declared import DECLARED, provider_of
from evaljob.inputs.listing import Given
from evaljob.pipeline import execute
from evaljob.results import runs
from evaljob.results.tables import Results
from evaljob.split_pipeline import write_split
from evaljob.splitting.folders import SIDES

_UNREADABLE = (TypeError, ValueError, OverflowError, NotImplementedError, pl.exceptions.PolarsError)


def run(job: Job | str | os.PathLike[str], client: Any = None, *, date: datetime.date | str | None = None) -> Results:
    """Run a job, or a job file, and publish its results. With a Dask client, the work goes to its cluster."""
    if not isinstance(job, Job | str | os.PathLike):
        raise InputError(f"run() takes a Job or the path of a job file, not {type(job).__name__}.")
    return execute(build(_plain(job)) if isinstance(job, Job) else load(job), run_date(date), client)


def evaluate(
    truth: Any = None,
    recommendations: Any = None,
    metrics: Sequence[str] | None = None,
    *,
    threshold: float | None = None,
    date: datetime.date | str | None = None,
    **settings: Any,
) -> Results:
    """Evaluate paths or frames, and leave no files behind.

    An input is a path, a list of paths, a Polars, pandas or Arrow frame, or a dict of those by model. To give it
    options, wrap it, as in `Truth(frame, columns={"user_id": "visitor"})`. `settings` are the other keys of a job
    file: `train=...`, `predictions=...`, `statistics={"baseline": "production"}`.
    """
    settings |= {"truth": truth, "recommendations": recommendations}
    settings["metrics"] = [metrics] if isinstance(metrics, str) else [] if metrics is None else list(metrics)
    given = {}
    for input in DECLARED:
        if (value := settings.pop(input, None)) is not None:
            settings[input], given[input] = _split_input(input, value)
    if threshold is not None:
        settings.setdefault(provider_of("truth", settings), {})["threshold"] = threshold
    if "output" in settings:
        raise InputError("evaluate() stores nothing, so it takes no output. Use evaljob.run for that.")
    with tempfile.TemporaryDirectory(prefix="evaljob-") as folder:
        return execute(build({**_plain(settings), "output": folder}), run_date(date), given=given)


class TrainAndTruth(NamedTuple):
    train: pl.DataFrame
    truth: pl.DataFrame


def split(
    events: Any,
    split: Split | Mapping[str, Any] | None = None,
    *,
    date: datetime.date | str | None = None,
    **keys: Any,
) -> TrainAndTruth:
    """The train and truth that a job derives from these events; with folds, each has a column `fold`.

    `events` is a path or a frame, as in `evaluate`; or a Job or a .toml file, which brings its own split. `keys` are
    those of [split]: `split(log, by="time", at="2026-03-01")`.
    """
    given: Given = {}
    if isinstance(events, Job) or (isinstance(events, str | os.PathLike) and str(events).endswith(".toml")):
        settings = _plain(events if isinstance(events, Job) else load(events))
    else:
        options, data = _split_input("events", events)
        settings, given = {"events": _plain(options)}, {"events": data}
    if not isinstance(split, Split | Mapping | None):
        raise InputError(f'split() takes the keys of [split] by name, as in by="last"; got {split!r}.')
    settings["split"] = _plain(split or settings.get("split") or {}) | _plain(keys)
    job = msgspec.structs.replace(build(settings), cluster=Cluster())  # the frames must fit here anyway
    with tempfile.TemporaryDirectory(prefix="evaljob-") as folder:
        write_split(job, run_date(date), folder, given)
        folds: dict[str, Any] = {"hive_schema": {"fold": pl.String}} if job.split and job.split.folds else {}
        return TrainAndTruth(*(pl.read_parquet(f"{folder}/{side}", glob=False, **folds) for side in SIDES))


def open_results(output: str | os.PathLike[str]) -> Results:
    """The latest run in a job's output, or the run whose folder is given."""
    return runs.open_run(runs.latest(absolute_path(output)))


def _plain(value: Any) -> Any:
    return msgspec.to_builtins(value, enc_hook=_plain_setting)


def _plain_setting(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, datetime.date):  # as pandas' Timestamp is
        return value.isoformat()
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays
        return value.tolist()
    raise InputError(
        f"A job holds paths, text and numbers, not {type(value).__name__}. "
        "Frames go to evaljob.evaluate: one for an input, or a dict of them by model."
    )


def _split_input(input: str, value: Any) -> tuple[dict[str, Any], dict[str | None, pl.DataFrame | list[str]]]:
    """An input's settings, and its data where that is not just a path."""
    if isinstance(value, Input):
        options = msgspec.structs.asdict(value)
    else:
        options = dict(value) if isinstance(value, Mapping) and "path" in value else {"path": value}
    data = options["path"]
    if isinstance(data, str | os.PathLike | list | tuple):
        return options, {}
    del options["path"]
    if isinstance(data, Mapping):
        if not DECLARED[input].has_models:
            raise InputError(f"{input} takes a path or a frame. Only inputs with models take a dict, by model.")
        if len({str(model) for model in data} - {""}) < len(data):
            raise InputError(f"The models of {input} are {examples(data, 12)}. Give each a name of its own.")
        return options, {str(model): _frame_or_path(input, part) for model, part in data.items()}
    return options, {None: _frame_or_path(input, data)}


def _frame_or_path(input: str, data: Any) -> pl.DataFrame | list[str]:
    if isinstance(data, str | os.PathLike | list | tuple):
        return build({input: {"path": _plain(data)}}).inputs[input].paths
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        try:
            return data.lazy().collect()
        except (FileNotFoundError, pl.exceptions.PolarsError) as error:
            raise InputError(f"The query for {input} fails: {error}") from None
    try:
        if (pandas := sys.modules.get("pandas")) and isinstance(data, pandas.DataFrame):
            return _from_pandas(input, data)
        if hasattr(data, "__arrow_c_stream__"):
            return pl.DataFrame(data)
    except InputError:
        raise
    except _UNREADABLE as error:
        raise InputError(f"Cannot read the {input} frame: {error}. Give each column one type.") from None
    raise InputError(f"{input} takes a path or a Polars, pandas or Arrow frame, not {type(data).__name__}.")


def _from_pandas(input: str, data: Any) -> pl.DataFrame:
    named = [name for name in data.index.names if name is not None and name not in data.columns]
    columns = []
    for name, column in (data.reset_index(named) if named else data).items():
        # Arrow has no type for what pd.cut and to_period make, so they become the labels that pandas prints.
        if str(getattr(column.dtype, "categories", column).dtype).startswith(("interval", "period")):
            column = column.astype("category").cat.rename_categories(str)
        try:
            columns.append(pl.DataFrame(column.to_frame()).to_series())
        except _UNREADABLE as error:
            raise InputError(
                f"Cannot read column {name!r} of the {input} frame: {str(error).rstrip('.')}. "
                "Give each column one type, as .astype(str) does, or drop it."
            ) from None
    return pl.DataFrame(columns)
