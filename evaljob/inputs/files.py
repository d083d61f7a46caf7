"""From paths, globs and templates to a list of files, each with what its path says of it."""

import datetime
import fnmatch
import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from urllib.parse import unquote

from evaljob import storage
from evaljob.errors import InputError, RunError, counted, examples
from evaljob.inputs.columns import plain
from evaljob.job import Input, dates

FOLD = "{fold}"
_WILDCARD = re.compile(r"[*?\[]|\{fold\}")
_TEMPLATE = re.compile(r"\{(?:fold|date[^}]*)\}")
_PART = re.compile(r"(part|data|chunk|shard)[-_.]?\d+([-_.].*)?|\d{5,}([-_].*)?|[0-9a-f]{8}-?[0-9a-f-]{24,}.*")
_SUFFIX = re.compile(r"(\.(parquet|pq|parq|snappy|zstd|csv|tsv|txt|dat|jsonl|ndjson|json|trec|run|gz))+$", re.I)
_TABLE_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi"}


@dataclass(frozen=True)
class File:
    """`name` stands for the model where nothing else does. A model's folder without files is listed as one."""

    entry: storage.Entry
    keys: dict[str, str | None]
    name: str
    fold: str | None
    origin: str | None  # the file or folder that `name` comes from; None if the caller gave the name
    day: str | None = None  # the path that matched it, if that is one day of a range


def list_files(table: str, spec: Input, date: datetime.date) -> list[File]:
    if not spec.paths:
        raise InputError(f"[{table}] has no `path`. Give a file, a folder or a glob.")
    files: dict[str, File] = {}
    for template in (path.replace(storage.START, "/") for path in spec.paths):
        for path in (days := dates.expand(template, date)):
            if len(spec.paths) > 1 and _is_marker(posixpath.basename(path)) and _is_leftover(path):
                continue  # the shell's * matches _SUCCESS too
            try:
                found = list(_files_of(path, template))
            except OSError as error:
                if storage.is_remote(path):
                    raise
                raise InputError(
                    f"[{table}] cannot list {path}: {error}. Check the path and its permissions."
                ) from None
            if all(file.entry.is_folder for file in found):
                fix = "That day is missing or late: check --date." if path != template else "Check the path."
                raise InputError(f"[{table}] {path} matches no file. {fix}")
            files |= {file.entry.path: replace(file, day=path) if len(days) > 1 else file for file in found}
    if not files:
        raise InputError(f"[{table}] has only marker files: {examples(spec.paths)}. Check the path.")
    return [files[path] for path in sorted(files)]


def own_name(path: str) -> str:
    """A file's name without its suffixes; nothing for a numbered part."""
    name = _SUFFIX.sub("", posixpath.basename(path))
    return "" if _PART.fullmatch(name) else name


def refuse_changed(files: Iterable[File]) -> None:
    changed = [
        file.entry.path for file in files if not file.entry.is_folder and storage.stat(file.entry.path) != file.entry
    ]
    if changed:
        raise RunError(
            f"{counted(len(changed), 'input file')} changed during the run: {examples(changed)}. "
            "Nothing was published. Run again when the files are complete."
        )


def _files_of(path: str, template: str) -> Iterator[File]:
    parts = path.split("/")
    fixed = next((at for at, part in enumerate(parts) if _WILDCARD.search(part)), len(parts))
    for match, fold in _matches("/".join(parts[:fixed]) or "/", parts[fixed:], None):
        name, origin = _name_of(match, template.split("/"))
        for entry in _data_files(match):
            yield File(entry, _keys(entry), name, fold, origin)


def _matches(path: str, patterns: list[str], fold: str | None) -> Iterator[tuple[storage.Entry, str | None]]:
    found = storage.stat(path)
    if found and not patterns:
        yield found, fold
    if not found or not patterns or not found.is_folder:
        return
    pattern, *rest = patterns
    folder = path.rstrip("/")
    if not _WILDCARD.search(pattern) or storage.stat(f"{folder}/{pattern}"):  # a real name may hold brackets
        yield from _matches(f"{folder}/{pattern}", rest, fold)
        return
    if pattern == "**":
        yield from _matches(path, rest, fold)
    expression = re.compile(_translate(pattern if fold is None else pattern.replace(FOLD, fold)))
    for entry in storage.entries(path):
        if not _is_marker(entry.name) and (match := expression.fullmatch(entry.name)):
            named = unquote(match["fold"]) if "fold" in match.groupdict() else fold
            yield from _matches(entry.path, patterns if pattern == "**" else rest, named)


def _translate(pattern: str) -> str:
    first, *rest = (fnmatch.translate(part)[:-2] for part in pattern.split(FOLD))  # less the end anchor
    return first + "".join(("(?P=fold)" if at else "(?P<fold>.+)") + part for at, part in enumerate(rest))


def _is_marker(name: str) -> bool:
    return (name.startswith(("_", ".")) and "=" not in name) or name.endswith((".crc", "_$folder$"))


def _is_leftover(path: str) -> bool:
    found = storage.stat(path)
    return found is not None and not _SUFFIX.search(path)


def _data_files(match: storage.Entry) -> list[storage.Entry]:
    if not match.is_folder:
        return [match]
    files, model_folders = [], [match] * _is_model_folder(match)
    for entry in storage.entries(match.path, recursive=True):
        if entry.name in _TABLE_LOGS:
            raise InputError(
                f"{posixpath.dirname(entry.path)} is a {_TABLE_LOGS[entry.name]} table, whose folder also holds "
                "deleted rows. Export the current version as plain Parquet."
            )
        if any(_is_marker(part) for part in entry.path[len(match.path) :].split("/")):
            continue
        if _is_model_folder(entry):
            model_folders.append(entry)
        elif not entry.is_folder and (entry.size or "." in entry.name):  # Hive leaves empty files such as 000000_0
            files.append(entry)
    filled = {file.path[: at.end() - 1] for file in files for at in re.finditer("=[^/]*/", file.path)}
    return files + [folder for folder in model_folders if folder.path not in filled]


def _is_model_folder(entry: storage.Entry) -> bool:
    return entry.is_folder and plain(entry.name).startswith("model=")


def _keys(entry: storage.Entry) -> dict[str, str | None]:
    folders = entry.path.split("/") if entry.is_folder else entry.path.split("/")[:-1]
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
    return {unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for key, value in pairs}


def _name_of(match: storage.Entry, template: list[str]) -> tuple[str, str]:
    """The name that a match gives its model: what the first wildcard matched, else the last plain name."""
    parts = match.path.split("/")
    if "**" in template:
        at = template.index("**")
        depth = len(parts) - len(template) + 1
        template = [*template[:at], *["*"] * depth, *template[at + 1 :]]
    patterns = template if len(template) == len(parts) else parts
    shown = [_without_templates(part, pattern) for part, pattern in zip(parts, patterns, strict=True)]
    wild = [at for at, pattern in enumerate(patterns) if re.search(r"[*?\[]", pattern) and pattern != parts[at]]
    for at in (*wild, *reversed(range(len(parts)))):
        name = re.sub(r"[-_.]?(fold[-_=]?|date=)?\{\}", "", _SUFFIX.sub("", shown[at])).strip("-_.")
        is_key = "=" in shown[at] and (match.is_folder or at < len(parts) - 1)
        if name and not is_key and not _PART.fullmatch(name):
            return name.removeprefix("model="), "/".join(shown[: at + 1])
    return "model", ""


def _without_templates(part: str, pattern: str) -> str:
    """With {} for its date and fold: they are not part of a model's name."""
    plain_parts, templates = _TEMPLATE.split(pattern), _TEMPLATE.findall(pattern)
    fillers = ("(.+)" if template == FOLD else r"(\d{4}-\d\d-\d\d)" for template in templates)
    expression = "".join(
        fnmatch.translate(text)[:-2] + filler for text, filler in zip(plain_parts, (*fillers, ""), strict=True)
    )
    if match := re.fullmatch(expression, part):
        for group in range(len(templates), 0, -1):
            part = f"{part[: match.start(group)]}{{}}{part[match.end(group) :]}"
    return part
