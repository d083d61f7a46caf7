"""From one path or glob to its data files, with a record of what was passed over or is still being written."""

import fnmatch
import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from evaljob import storage
from evaljob.config import Job
from evaljob.inputs.discovery import commits, names
from evaljob.inputs.discovery.folders import BROKEN, Folders, ancestors
from evaljob.inputs.text import format_of
from evaljob.storage import Entry

_FIELD = re.compile(r"\{(fold|model)(?::([^}]+))?\}")
_WILDCARD = re.compile(rf"[*?\[]|{_FIELD.pattern}")
_WAIT = "Run again when it is finished. If the write failed, write the data again"
_OR_REMOVE = ". If that list is out of date, remove"


class Match(NamedTuple):
    entry: Entry
    fields: dict[str, str]  # what {fold} and {model} stand for


class Search:
    def __init__(self, job: Job) -> None:
        self.folders = Folders()
        self.unfinished: dict[str, str] = {}  # by path: what is wrong with it, and the fix
        self.hidden: set[str] = set()  # data that was passed over for its name
        self.leftovers: set[str] = set()  # staging folders that hold nothing new
        self._spelt: names.Keys = {}  # the keys that the present path fixes
        self._checked: set[object] = set()
        self._summaries: set[Entry] = set()  # files named _metadata
        output, scratch = (re.escape(self.folders.real(path)) for path in (job.output, job.cluster.scratch or "/"))
        self._ours = re.compile(rf"{output}/(runs|_work|latest|logs)|{scratch}/[\d-]{{10}}_\d{{8}}T\w+")

    def matches(self, path: str) -> list[Match]:
        parts = path.split("/")
        self._spelt = names.keys_in("/".join(part for part in parts if not _WILDCARD.search(part)))
        fixed = next((at for at, part in enumerate(parts) if _WILDCARD.search(part)), len(parts))
        if fixed == len(parts):
            self._check_above(path)  # on S3 this lists the parts' folder, which saves a request for each
        found = [Match(entry, {})] if (entry := self.folders.stat("/".join(parts[:fixed]) or "/")) else []
        for at, pattern in enumerate(parts[fixed:], fixed + 1):
            found = [match for match in found if match.entry.is_folder]
            if pattern != "**":
                storage.each([match.entry.path for match in found], self.folders.peek)
            found = [child for match in found for child in self._step(match, pattern, is_last=at == len(parts))]
        for match in found:
            self._check_above(match.entry.path)
        folders = [match.entry.path for match in found if match.entry.is_folder]
        storage.each(folders, lambda folder: self.folders.children(folder, recursive=True))
        return found

    def below(self, root: Entry, *, only_folders: bool = False) -> Iterator[Entry]:
        """A file, or a folder and all that is in it."""
        stack, seen = [root] if root.is_folder or self._is_finished(root) else [], set()
        while stack:
            if not (entry := stack.pop()).is_folder:
                yield entry
            elif (identity := (self.folders.real(entry.path), *names.keys_in(entry.path).items())) not in seen:
                seen.add(identity)
                yield entry
                children = self.folders.children(entry.path, recursive=True).values()
                self.check(entry.path)
                stack += [child for child in children if (child.is_folder or not only_folders) and self._admits(child)]

    def _step(self, match: Match, pattern: str, *, is_last: bool) -> Iterator[Match]:
        folder = match.entry.path
        if pattern == "**" and not is_last:
            yield from (Match(entry, match.fields) for entry in self.below(match.entry, only_folders=True))
        elif not _WILDCARD.search(pattern) or pattern in self.folders.children(folder):  # a name may hold brackets
            if entry := self.folders.stat(posixpath.join(folder, pattern)):
                yield Match(entry, match.fields)
        else:
            self.check(folder)
            expression, spells_hidden = _compile(pattern, match.fields), bool(re.match(r"(\{model:)?[_.]", pattern))
            for name, entry in self.folders.children(folder).items():
                found = expression.fullmatch(name) or expression.fullmatch(names.finished_name(name) or name)
                if (
                    found
                    and (is_last or entry.is_folder or entry.size == BROKEN)
                    and self._admits(entry, spells_hidden)
                ):
                    yield Match(entry, match.fields | {key: unquote(text) for key, text in found.groupdict().items()})

    def _admits(self, entry: Entry, spells_hidden: bool = False) -> bool:
        """Whether to take what a wildcard or a folder holds."""
        name = entry.name
        if names.is_litter(name) or names.is_staging(name):
            return False
        if (entry.is_folder or name == "latest") and (
            self.folders.is_loop(entry.path) or self._ours.fullmatch(self._place(entry.path))
        ):
            return False
        if names.is_hidden(name) and not spells_hidden and not names.finished_name(name):
            if any(file.size > 0 and names.is_data(file.name) for file in self._files_in(entry)):
                self.hidden.add(entry.path)
            return False
        # Hive leaves empty files such as 000000_0.
        return entry.is_folder or (self._is_finished(entry) and (entry.size > 0 or "." in name))

    def _place(self, path: str) -> str:
        """Where an entry really lies, even if it is itself a link."""
        return posixpath.join(self.folders.real(posixpath.dirname(path)), posixpath.basename(path))

    def _is_finished(self, file: Entry) -> bool:
        if file.size == BROKEN:
            self.unfinished[file.path] = "is a link that leads nowhere. Restore what it points to, or remove it"
        elif names.finished_name(file.name):
            self.unfinished[file.path] = f"is still being written or copied. {_WAIT} and remove that file"
        return file.path not in self.unfinished

    def _files_in(self, entry: Entry) -> Iterator[Entry]:
        if not entry.is_folder:
            yield entry
        elif not self.folders.is_loop(entry.path):
            for name, child in self.folders.peek(entry.path).items():
                yield from () if names.is_litter(name) else self._files_in(child)

    def _check_above(self, path: str) -> None:
        """A job stages its files at the root of its table, which may lie above the parts or partition asked for."""
        for inner in ancestors(path):
            folder, name = posixpath.split(inner)
            if not names.is_partition(name) and not names.is_part(name):
                return
            self.check(folder)

    def check(self, folder: str) -> None:
        """Note signs of a write that has not ended, unless it is to another partition than the path spells."""
        if (visit := (folder, *self._spelt.items())) in self._checked:
            return
        self._checked.add(visit)
        children = self.folders.peek(folder)
        self.unfinished |= {path: fault for path, fault in self._find_signs(children) if self._is_spelt(path)}
        if (summary := children.get("_metadata")) and summary.size > 0:
            self._summaries.add(summary)
            for path in filter(self._is_spelt, commits.listed_parts(summary)):
                if not self.folders.stat(path):
                    self.unfinished[path] = f"is missing, but _metadata lists it. Restore it{_OR_REMOVE} {summary.path}"

    def unlisted(self, files: list[Entry]) -> Iterator[str]:
        """The parts that an earlier write left, going by _metadata. Of a part that is newer, it cannot tell."""
        for summary in self._summaries:
            root, listed = summary.path.removesuffix("_metadata"), commits.listed_parts(summary)
            for file in (file for file in files if listed and file.path.startswith(root) and file.path not in listed):
                *folders, name = file.path.removeprefix(root).split("/")
                if names.is_part(name) and format_of(name) == "parquet" and all(map(names.is_partition, folders)):
                    yield file.path
                    if file.modified_ns > summary.modified_ns:
                        self.unfinished[file.path] = f"is not in _metadata. Remove it{_OR_REMOVE} {summary.path}"

    def _is_spelt(self, path: str) -> bool:
        keys = names.keys_in(posixpath.dirname(path))
        return all(self._spelt.get(key, value) == value for key, value in keys.items())

    def _find_signs(self, children: dict[str, Entry]) -> Iterator[tuple[str, str]]:
        success = children["_SUCCESS"].modified_ns if "_SUCCESS" in children else -1
        for name, entry in children.items():
            if name.startswith("_started_") and name.replace("started", "committed") not in children:
                yield entry.path, f"marks a write that is not committed. {_WAIT} to an empty folder"
            elif names.is_staging(name):
                files = list(self._files_in(entry))
                if fresh := [file for file in files if file.modified_ns > success]:
                    fault = f"belongs to an unfinished write. {_WAIT} and remove {entry.path}"
                    yield from ((file.path, fault) for file in fresh)
                elif files or success < 0:
                    self.leftovers.add(entry.path)


def _compile(pattern: str, known: dict[str, str]) -> re.Pattern[str]:
    """One name of a glob as a regular expression. A field that comes twice stands for the same text."""
    fragments, seen = _FIELD.split(pattern), set()
    expression = fnmatch.translate(fragments[0])[:-2]  # less the end anchor
    for field, only, text in zip(fragments[1::3], fragments[2::3], fragments[3::3], strict=True):
        choices = [known[field]] if field in known else sorted(only.split("|"), key=len, reverse=True) if only else []
        group = f"(?P={field})" if field in seen else f"(?P<{field}>{'|'.join(map(re.escape, choices)) or '.+'})"
        expression += group + fnmatch.translate(text)[:-2]
        seen.add(field)
    return re.compile(expression)
