"""From an input's paths, globs and templates to its files, each with what its path says of it."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from evaljob import storage
from evaljob.config import dates
from evaljob.errors import InputError, RunError, examples
from evaljob.grouping import grouped
from evaljob.inputs.columns.names import could_be
from evaljob.inputs.describe import is_left_out
from evaljob.inputs.discovery import commits, names
from evaljob.inputs.discovery.folders import ancestors
from evaljob.inputs.discovery.search import Match, Search
from evaljob.inputs.discovery.window import is_after_window
from evaljob.inputs.sources import JobInput
from evaljob.notices import Notice


@dataclass(frozen=True)
class File:
    """`name` stands for the model where nothing else does. A model's folder without files is listed as one."""

    entry: storage.Entry
    keys: names.Keys
    name: str
    fold: str | None
    origin: str | None  # the file or folder that `name` comes from; None if the caller gave the name
    day: str | None = None  # the path that matched it, if that is one day of a range
    template: str = ""  # the path as the job gives it


def list_files(job_input: JobInput, paths: Sequence[str]) -> tuple[list[File], list[Notice]]:
    input, search = job_input.input, Search(job_input.job)
    if not paths:
        raise InputError(f"[{input}] has no `path`. Give a file, a folder or a glob.")
    try:
        files = _each_once(job_input, search, list(_find(job_input, search, paths)))
        real = {file.entry.path: search.folders.real(file.entry.path) for file in files if not file.entry.is_folder}
        stale = commits.stale_files(search.folders, set(real.values()))
        stale |= {real[path] for path in search.unlisted([file.entry for file in files if not file.entry.is_folder])}
        search.unfinished |= commits.incomplete_series(search.folders, [one for one in real if real[one] not in stale])
    except OSError as error:
        kind = RunError if any(map(storage.is_remote, paths)) else InputError  # a scheduler should try S3 again
        raise kind(f"[{input}] cannot list {examples(paths)}: {error}. Check the path and its permissions.") from None
    _refuse_unfinished(job_input, search)
    if not (files := [file for file in files if real.get(file.entry.path) not in stale]):
        raise InputError(f"[{input}] has only markers and uncommitted files: {examples(paths)}. Check the path.")
    for file in files:
        storage.refuse_undecodable(file.entry.path)
    search.hidden -= {folder for file in files if search.hidden for folder in ancestors(file.entry.path)}
    notices = list(_notices(job_input, search, stale))
    if later := {file.entry.path for file in files if is_after_window(job_input, file.keys)}:
        fix = "If they can hold older events, set `late_days` in [split] to the longest delay."
        if not (files := [file for file in files if file.entry.path not in later]):
            raise InputError(f"[{input}] has only partitions dated after the end of truth: {min(later)}. {fix}")
        message = f"Files in partitions dated after the end of truth are not read, from {min(later)} on. {fix}"
        notices.append(Notice(input, "later_partitions", message, "note", len(later)))
    return _with_null_keys(files), notices


def is_wanted(job_input: JobInput, path: str) -> bool:
    """Whether the keys in a path pass `where`. It does no harm if other partitions are being written."""
    keys = names.keys_in(posixpath.dirname(path))
    return not is_left_out(job_input, keys, path) and not is_after_window(job_input, keys)


def _find(job_input: JobInput, search: Search, paths: Sequence[str]) -> Iterator[File]:
    found: list[tuple[str, str | None, Match, list[storage.Entry]]] = []
    for template in paths:
        if "{model" in template and not job_input.kind.has_models:
            raise InputError(f"[{job_input.input}] has no models, so its path takes no {{model}}. Write * there.")
        plain = template.replace(storage.START, "/")
        for path in (days := dates.expand(plain, job_input.date)):
            if len(paths) > 1 and _is_marker(posixpath.basename(path)):
                search.check(posixpath.dirname(path))
                continue  # the shell's * matches _SUCCESS too
            held = [(match, _entries(job_input, search, match)) for match in search.matches(path)]
            if all(entry.is_folder for _, entries in held for entry in entries):
                _refuse_unfinished(job_input, search)
                fix = "That day is missing or late: check --date." if path != plain else "Check the path."
                hidden = f" Names such as {examples(search.hidden, 1)} are read only if it spells their _ or dot."
                raise InputError(f"[{job_input.input}] {path} matches no file. {fix}{hidden * bool(search.hidden)}")
            found += [(template, path if len(days) > 1 else None, *one) for one in held]
    counted = names.counted_from_zero(match.entry.path for _, _, match, _ in found if not match.entry.is_folder)
    for template, day, match, entries in found:
        given = names.own_name(match.fields["model"]) or match.fields["model"] if "model" in match.fields else None
        name, origin = (given, None) if given else names.model_of(match.entry, template, counted)
        above = template.rpartition(storage.START)[0].count("/") + 1
        for entry in entries:
            keys = names.keys_in("/".join(entry.path.split("/")[above : None if entry.is_folder else -1]))
            yield File(entry, keys, name, match.fields.get("fold"), origin, day, template)


def _is_marker(name: str) -> bool:
    return (names.is_litter(name) or names.is_staging(name)) and not re.search(r"[*?{]", name)


def _entries(job_input: JobInput, search: Search, match: Match) -> list[storage.Entry]:
    """A match's files, and its models' folders that hold none."""
    entries = list(search.below(match.entry))
    files = [entry for entry in entries if not entry.is_folder]
    filled = {folder for parent in {posixpath.dirname(file.path) for file in files} for folder in ancestors(parent)}
    empty = (entry for entry in entries if entry.is_folder and entry.path not in filled and "=" in entry.name)
    columns = job_input.spec.columns
    return files + [one for one in empty if could_be(job_input.input, one.name.partition("=")[0], "model", columns)]


def _each_once(job_input: JobInput, search: Search, files: list[File]) -> list[File]:
    """A file that links lead to counts once, unless they give it another model, fold or key."""
    has_models, kept = job_input.kind.has_models, []
    distinct = {file.entry.path: file for file in files}.values()
    ways = grouped(distinct, lambda file: (search.folders.real(file.entry.path), file.fold, has_models and file.name))
    for (real, *_), same in ways.items():
        same.sort(key=lambda file: (-len(file.keys), file.entry.path != real, file.entry.path))
        kept += [one for at, one in enumerate(same) if not any(one.keys.items() <= x.keys.items() for x in same[:at])]
    return sorted(kept, key=lambda file: file.entry.path)


def _with_null_keys(files: list[File]) -> list[File]:
    """Snowflake's _NULL_ folder stands where the other files have their keys."""
    nulls = dict.fromkeys(key for file in files for key in file.keys)
    folder = f"/{names.NULL_FOLDER}/"
    return [replace(file, keys=nulls | file.keys) if folder in file.entry.path else file for file in files]


def _refuse_unfinished(job_input: JobInput, search: Search) -> None:
    for path, fault in sorted(search.unfinished.items()):
        if is_wanted(job_input, path):
            raise InputError(f"[{job_input.input}] {path} {fault}.")


def _notices(job_input: JobInput, search: Search, stale: set[str]) -> Iterator[Notice]:
    if hidden := sorted(path for path in search.hidden if is_wanted(job_input, path)):
        message = f"{examples(hidden)}: not read, as the name starts with _ or a dot. If it is data, add it to `path`."
        yield Notice(job_input.input, "hidden_files", message, "warning", len(hidden))
    if search.leftovers:
        message = f"{examples(sorted(search.leftovers))}: left by a job, and not read. Check that it wrote all parts."
        yield Notice(job_input.input, "staging_left", message, "warning", len(search.leftovers))
    if stale:
        message = f"Files that their writer's commit log removed, or lacks, are not read: {examples(sorted(stale), 1)}."
        yield Notice(job_input.input, "uncommitted_files", message, "note", len(stale))
