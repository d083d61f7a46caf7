"""All the inputs of a job: their files and frames, and then their pieces."""

import datetime
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

import msgspec
import polars as pl

from evaljob.errors import InputError, examples
from evaljob.inputs import files as _files
from evaljob.inputs.describe import is_left_out
from evaljob.inputs.files import File, list_files, own_name
from evaljob.inputs.pieces import Opened, Piece
from evaljob.inputs.sources import Request, Source
from evaljob.job import Job
from evaljob.job.resolve import Resolved
from evaljob.notices import Notice
from evaljob.progress import log

# Inputs handed over in Python: by input, a frame or paths for each model, or one frame under None.
Given = Mapping[str, Mapping[str | None, pl.DataFrame | list[str]]]


@dataclass(frozen=True)
class Listing:
    request: Request
    files: list[File]
    frames: dict[str | None, pl.DataFrame]


def list_inputs(job: Job, resolved: Resolved, date: datetime.date, given: Given) -> dict[str, Listing]:
    features = any("similarity" in metric.columns for metric in resolved.metrics)
    listings = {}
    for table in resolved.tables:
        spec, parts = job.inputs[table], given.get(table, {})
        files = [] if parts else list_files(table, spec, date)
        for model, path in parts.items():
            if isinstance(path, list):
                own = list_files(table, msgspec.structs.replace(spec, path=path), date)
                files += [replace(file, name=str(model), origin=None) for file in own]
        frames = {model: frame for model, frame in parts.items() if isinstance(frame, pl.DataFrame)}
        listings[table] = Listing(Request(table, job, date, features), files, frames)
    return listings


def refuse_changed(listings: Mapping[str, Listing]) -> None:
    _files.refuse_changed(file for listing in listings.values() for file in listing.files)


@dataclass(frozen=True)
class Contents:
    """One input. `sources` are those with rows, or the first if none has any."""

    sources: list[Source]
    pieces: list[Piece]
    empty_models: frozenset[str]
    has_rows: bool
    notices: tuple[Notice, ...] = ()

    def has(self, column: str) -> bool:
        return any(source.has(column) for source in self.sources)

    @property
    def rows(self) -> int:
        return sum(piece.weight for piece in self.pieces)


def gather_contents(listing: Listing, opened: list[Opened]) -> Contents:
    """Number the rows, and refuse files that do not agree with each other."""
    table = listing.request.table
    sources = [one.source for one in opened if one.source and (one.pieces or one.is_unread)]
    empty = [one.source for one in opened if one.source and not (one.pieces or one.is_unread)]
    # Where the files name their models themselves, an empty file's name is no model.
    has_own_names = bool(sources) and not any(source.name_origin for source in sources)
    empty_models = {one.empty_model for one in opened if not (one.is_guess and has_own_names)}
    empty_models |= {source.labels.get("model") for source in empty}
    if not sources and (table not in ("recommendations", "previous") or not any(empty_models)):
        names = [source.name for source in empty] or [file.entry.path for file in listing.files]
        raise InputError(
            f"[{table}] holds no rows{f' in {examples(names)}' if names else ''}. Check `path` and `where`."
        )
    _refuse_disagreement(table, sources)
    _warn_of_merged_models(sources)
    _warn_of_empty_days(listing, opened)
    pieces, row = [], 0
    for piece in (piece for one in opened for piece in one.pieces):
        pieces.append(replace(piece, first_row=row))
        row += piece.rows
    return Contents(sources or empty[:1], pieces, frozenset(filter(None, empty_models)), bool(sources))


def _warn_of_empty_days(listing: Listing, opened: list[Opened]) -> None:
    """A failed export often leaves a file without rows."""
    filled = {file.day for file, one in zip(listing.files, opened, strict=False) if one.pieces or one.is_unread}
    empty = (file for file in listing.files if file.day and file.day not in filled)
    for day in sorted(
        {str(file.day) for file in empty if not is_left_out(listing.request, file.keys, file.entry.path)}
    ):
        log.warning("[%s] %s holds no rows. Check that the day is complete.", listing.request.table, day)


def _warn_of_merged_models(sources: list[Source]) -> None:
    """A folder of als.csv and bpr.csv is one model, like a folder of parts. That is seldom what was meant."""
    names = defaultdict[tuple[str, bool], set[str]](set)
    for source in sources:
        # Two models' ranks would clash, and be refused; their scores would mix.
        if source.name_origin or ("model" in source.labels and "score" in source.columns):
            names[source.labels["model"], source.name_origin is None].add(own_name(source.name))
    for (model, is_by_key), own in names.items():
        if len({re.sub(r"[\W\d_]", "", name) for name in own} - {""}) > 1:
            fix = "give each its own model=NAME folder" if is_by_key else "end the path in /*"
            message = "The files %s are read as one model, %r. If each is a model, %s."
            log.warning(message, examples(sorted(own)), model, fix)


def _refuse_disagreement(table: str, sources: list[Source]) -> None:
    # One model may come with ranks and another with scores or lists.
    free = {"rank", "score", "items", "item_id"} if table in ("recommendations", "previous") else set()
    for source in sources[1:]:
        first, this = ({*one.columns, *one.labels} - free for one in (sources[0], source))
        if odd := first ^ this:
            column = min(odd)
            having, lacking = (sources[0], source) if column in first else (source, sources[0])
            raise InputError(
                f"{lacking.name} has no column {column.rpartition(':')[2]!r}, but {having.name} has. "
                f"All files of [{table}] need the same columns."
            )
    origins: dict[str, str] = {}
    for source in sources:
        model, origin = source.labels.get("model", ""), source.name_origin
        if origin and table != "previous" and origins.setdefault(model, origin) != origin:
            raise InputError(
                f"{origins[model]} and {origin} would both be the model {model!r}. "
                "Rename one, or give them a `model` column or a model=NAME folder."
            )
