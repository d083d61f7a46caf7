"""All the inputs of a job: their files and frames, and then their fragments."""

import datetime
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import polars as pl

from evaljob.config import Job
from evaljob.config.resolve import Resolved
from evaljob.errors import InputError, RunError, counted, examples
from evaljob.inputs.declared import DECLARED
from evaljob.inputs.describe import is_left_out
from evaljob.inputs.discovery import parts
from evaljob.inputs.discovery.files import File, is_wanted, list_files
from evaljob.inputs.fragments import Fragment
from evaljob.inputs.opening import OpenedFile
from evaljob.inputs.profile.record import InputProfile
from evaljob.inputs.sources import SCORE_BESIDE_RANK, JobInput, Source
from evaljob.notices import Notice

Data = Mapping[str | None, pl.DataFrame | list[str]]  # a frame or paths for each model, or for all under None
Given = Mapping[str, Data]  # the inputs that were handed over in Python


@dataclass(frozen=True)
class Listing:
    """The files and frames of one input, none of them opened yet."""

    job_input: JobInput
    data: Data
    files: list[File]
    notices: list[Notice]


def list_inputs(job: Job, resolved: Resolved, date: datetime.date, given: Given) -> dict[str, Listing]:
    features = any("similarity" in metric.columns for metric in resolved.metrics)
    return {
        input: _list(
            JobInput(input, job, date, features, resolved.metrics, resolved.tagged),
            given.get(input) or {None: job.inputs[input].paths},
        )
        for input in resolved.inputs
    }


def _list(job_input: JobInput, data: Data) -> Listing:
    listing = Listing(job_input, data, [], [])
    for model, paths in data.items():
        if isinstance(paths, list):
            files, notices = list_files(job_input, paths)
            listing.files.extend(file if model is None else replace(file, name=model, origin=None) for file in files)
            listing.notices.extend(notices)
    return listing


def refuse_changed(listings: Mapping[str, Listing]) -> None:
    """List the inputs again, and fail if a file has arrived, gone or changed."""
    advice = "Nothing was published. Run again when the files are complete."
    for input, before in listings.items():
        try:
            after = _list(before.job_input, before.data)
        except InputError as error:
            raise RunError(f"The files of [{input}] changed during the run. {advice} Now: {error}") from None
        old, new = ({file.entry for file in one.files if not file.entry.is_folder} for one in (before, after))
        if changed := sorted({entry.path for entry in old ^ new if is_wanted(before.job_input, entry.path)}):
            raise RunError(
                f"{counted(len(changed), 'input file')} changed during the run: {examples(changed)}. {advice}"
            )


@dataclass(frozen=True)
class Dataset:
    """All the rows of one input. `sources` are those with rows, or the first if none has any."""

    sources: list[Source]
    fragments: list[Fragment]
    empty_models: frozenset[str]
    has_rows: bool
    notices: tuple[Notice, ...] = ()
    profile: InputProfile = field(default_factory=InputProfile)  # empty until the rows have been looked at

    def has(self, column: str) -> bool:
        return any(source.has(column) for source in self.sources)

    def with_sources(self, change: Callable[[Source], Source]) -> "Dataset":
        sources = {source: change(source) for source in self.sources}
        fragments = [fragment.with_source(sources[fragment.source]) for fragment in self.fragments]
        return replace(self, sources=list(sources.values()), fragments=fragments)

    @property
    def rows(self) -> int:
        return sum(fragment.weight for fragment in self.fragments)


def fragments_of(datasets: Mapping[str, Dataset]) -> list[Fragment]:
    return [fragment for dataset in datasets.values() for fragment in dataset.fragments]


def gather_dataset(listing: Listing, opened: list[OpenedFile]) -> Dataset:
    """Number the rows, and refuse files that do not agree with each other."""
    input = listing.job_input.input
    sources = [one.source for one in opened if one.source and (one.fragments or one.is_unread)]
    empty = [one.source for one in opened if one.source and not (one.fragments or one.is_unread)]
    # Where the files name their models themselves, an empty file's name is no model.
    has_own_names = bool(sources) and not any(source.name_origin for source in sources)
    empty_models = {one.empty_model for one in opened if not (one.is_guess and has_own_names)}
    empty_models |= {source.labels.get("model") for source in empty}
    if not sources and (not listing.job_input.kind.is_read_by_model or not any(empty_models)):
        names = [source.name for source in empty] or [file.entry.path for file in listing.files]
        raise InputError(
            f"[{input}] holds no rows{f' in {examples(names)}' if names else ''}. Check `path` and `where`."
        )
    _refuse_disagreement(input, sources)
    notices = (*listing.notices, *_check_models(listing, opened), *_empty_days(listing, opened))
    notices += tuple(dict.fromkeys(notice for source in sources or empty[:1] for notice in source.notices))
    fragments, row = [], 0
    for fragment in (fragment for one in opened for fragment in one.fragments):
        fragments.append(replace(fragment, first_row=row))
        row += fragment.rows
    return Dataset(sources or empty[:1], fragments, frozenset(filter(None, empty_models)), bool(sources), notices)


def _empty_days(listing: Listing, opened: list[OpenedFile]) -> Iterator[Notice]:
    """A failed export often leaves a file without rows."""
    job_input, pairs = listing.job_input, zip(listing.files, opened, strict=False)
    filled = {file.day for file, one in pairs if one.fragments or one.is_unread}
    empty = (file for file in listing.files if file.day and file.day not in filled)
    for day in sorted({str(file.day) for file in empty if not is_left_out(job_input, file.keys, file.entry.path)}):
        yield Notice(job_input.input, "empty_day", f"{day} holds no rows. Check that it is complete.", "warning")


def _check_models(listing: Listing, opened: list[OpenedFile]) -> Iterator[Notice]:
    """Models that a column, {model} or the caller names are beyond doubt. The others are checked."""
    input, pairs = listing.job_input.input, zip(listing.files, opened, strict=False)
    guessed = (fragment for file, one in pairs if file.origin for fragment in one.fragments)
    fragments = [fragment for fragment in guessed if "model" in fragment.source.labels]
    templates = {file.entry.path: file.template for file in listing.files}
    yield from parts.check_merged(input, fragments, templates)
    if listing.job_input.kind.serves and not listing.job_input.kind.has_arms:
        parts.refuse_divided(input, [fragment for fragment in fragments if fragment.source.name_origin], templates)


def _refuse_disagreement(input: str, sources: list[Source]) -> None:
    # One model may come with ranks and another with scores or lists; one with seeds and another without.
    free = {"seed", SCORE_BESIDE_RANK}
    free |= {"rank", "score", "items", "item_id", "list_id"} if "items" in DECLARED[input].columns else set()
    for source in sources[1:]:
        first, this = ({*one.columns, *one.labels} - free for one in (sources[0], source))
        if odd := first ^ this:
            column = min(odd)
            having, lacking = (sources[0], source) if column in first else (source, sources[0])
            raise InputError(
                f"{lacking.name} has no column {column.rpartition(':')[2]!r}, but {having.name} has. "
                f"All files of [{input}] need the same columns."
            )
    origins: dict[str, str] = {}
    for source in sources:
        model, origin = source.labels.get("model", ""), source.name_origin
        if origin and not source.kind.history_of and origins.setdefault(model, origin) != origin:
            raise InputError(
                f"{origins[model]} and {origin} would both be the model {model!r}. "
                "Rename one, or give them a `model` column or a model=NAME folder."
            )
