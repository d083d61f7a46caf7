"""From a TOML file and --set overrides to a Job whose paths are absolute."""

import datetime
import difflib
import math
import os
import re
import tomllib
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import msgspec

from evaljob import storage
from evaljob.config.model import Job, Settings
from evaljob.errors import InputError, unknown
from evaljob.inputs.declared import DECLARED

PATH_KEYS = (
    "output",
    "plugins",
    *(f"{name}.path" for name in DECLARED),
    *(f"cluster.{key}" for key in ("scratch", "tls_ca_file", "tls_cert", "tls_key")),
)


def load(path: str | os.PathLike[str], overrides: Iterable[str] = ()) -> Job:
    """Read a job file. Its relative paths start at the file; those of `key=value` overrides, at the working folder."""
    try:
        settings = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the job file {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"The job file {path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        hint = " Put a Windows path in 'single quotes'." if re.search(r"\\|hex|escape", str(error)) else ""
        raise InputError(f"The job file {path} is not valid TOML: {error}.{hint}") from None
    _anchor(settings, Path(path).parent)
    return build(settings, overrides)


def build(settings: dict[str, Any], overrides: Iterable[str] = ()) -> Job:
    """Check the keys and types of a job's settings. Relative paths start at the working folder."""
    for override in overrides:
        _override(settings, override)
    _anchor(settings, Path.cwd())
    if isinstance(split := settings.get("split"), dict):  # without quotes, TOML reads a time as a date or a number
        split |= {key: str(split[key]) for key in ("at", "until") if type(split.get(key)) is int}
        split |= {key: value.isoformat() for key, value in split.items() if isinstance(value, datetime.date)}
    _check_keys(settings, Job, "")
    try:
        return msgspec.convert(settings, Job)
    except msgspec.ValidationError as error:
        raise InputError(f"Bad value in the job: {str(error).replace('`$.', '`')}.") from None


def absolute_path(path: str | os.PathLike[str]) -> str:
    """A path given outside a job, checked and made absolute as a job's output is."""
    return build({"output": path}).output


def _override(settings: dict[str, Any], override: str) -> None:
    """Apply one --set key=value. The key's type says how to read the value."""
    # A quoted key may hold an equals sign, as in statistics.margins."rbp(p=0.9)@10".
    if not (found := re.fullmatch(r'((?:"[^"]*"|[^="])*)=(.*)', override, re.DOTALL)):
        raise InputError(f"--set takes key=value, as in cluster.kind=processes; got {override!r}.")
    key, text = found.groups()
    *tables, name = (quoted or bare for quoted, bare in re.findall(r'"([^"]+)"|([^."]+)', key.strip()) or [("", "")])
    owner: type[Settings] | None = Job
    for table in tables:
        settings = settings.setdefault(table, {})
        if not isinstance(settings, dict):
            raise InputError(f"--set {key}: {table!r} is not a table. Set it as a whole.")
        owner = _table_in(_fields(owner).get(table))
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text
    # A model named 7 and a folder named 2026-01-02 are text, though TOML reads them otherwise.
    wanted = _fields(owner).get(name)
    is_text = wanted in (str, str | None, str | list[str]) and not isinstance(value, str | list)
    settings[name] = text if is_text else value
    if wanted in (list[str], list[str] | None) and not text.startswith("["):
        settings[name] = [value if isinstance(value, str) else text]


def _anchor(settings: dict[str, Any], folder: Path) -> None:
    """Make every path of the job absolute."""
    settings.setdefault("output", Job().output)
    for key in PATH_KEYS:
        table, _, name = key.rpartition(".")
        owner = settings.get(table) if table else settings
        if isinstance(owner, dict) and name in owner:
            owner[name] = _absolute(owner[name], folder, key)


def _absolute(path: Any, folder: Path, key: str) -> Any:
    if isinstance(path, list | tuple):
        return [_absolute(one, folder, key) for one in path]
    if not isinstance(path, str | os.PathLike):
        return path
    text = str(os.fspath(path))
    if key == "plugins" and not text.endswith(".py"):
        return text
    if not text or re.search(r"[\x00-\x1f]", text):
        fix = "In \"double quotes\", TOML reads \\t, \\n and \\r as one character: use 'single quotes', or /."
        raise InputError(f"{text!r} is not a path. {fix if text else 'Give a file or a folder.'}")
    if "://" not in text:
        text = os.path.expanduser(text.replace("\\", "/"))
        return storage.anchored(text, str(folder)) if key.endswith(".path") else os.path.abspath(folder / text)
    if not storage.is_remote(text) or "@" in text.split("/")[2] or re.search(r"\?\w+=", text):
        raise InputError(
            "A path must be on a disk or look like s3://bucket/key. "
            "Credentials and the endpoint come from the AWS_* environment variables, never from a path."
        )
    return text.rstrip("/")


def _fields(table: type[Settings] | None) -> dict[str, Any]:
    return {field.name: field.type for field in msgspec.structs.fields(table)} if table else {}


def _table_in(annotation: Any) -> type[Settings] | None:
    kinds = (annotation, *get_args(annotation))
    return next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Settings)), None)


def _check_keys(settings: Any, table: type[Settings] | None, prefix: str) -> None:
    """Refuse what msgspec would accept, or would refuse without a fix."""
    if isinstance(settings, list):
        for item in settings:
            _check_keys(item, table, prefix)
    elif table and isinstance(settings, Mapping):
        fields = _fields(table)
        for key, value in settings.items():
            if key not in fields:
                raise _unknown_key(str(key), prefix, fields)
            _check_value(prefix + key, value, fields[key])
            _check_keys(value, _table_in(fields[key]), f"{prefix}{key}.")


def _unknown_key(key: str, prefix: str, known: Collection[str]) -> InputError:
    start = f"Unknown key {prefix + key!r}."
    homes = [name for name, kind in _fields(Job).items() if key in _fields(_table_in(kind))]
    if prefix and key in _fields(Job):
        return InputError(f"{start} Move {key} to the top of the file, above the first [table].")
    if prefix == "train." and "truth" in homes:
        return InputError(f"{start} Every row of [train] counts as seen. Choose its rows with `where`.")
    if homes and not difflib.get_close_matches(key, known, cutoff=0.85):
        return InputError(f"{start} It belongs under [{homes[0]}].")
    if nearest := difflib.get_close_matches(key.lower(), known, n=1):
        return InputError(f"{start} Did you mean {prefix + nearest[0]!r}?")
    return InputError(f"{start} Choose from: {', '.join(known)}.")


def _check_value(key: str, value: Any, wanted: Any) -> None:
    kinds = (wanted, *get_args(wanted))
    choices = [choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]
    if isinstance(value, str) and choices and value not in choices:
        raise unknown(key, value, choices + ["a number"] * (float in kinds))
    if isinstance(value, float) and not math.isfinite(value):
        raise InputError(f"{key} is {value}. Give a finite number.")
    if key in DECLARED and isinstance(value, str | list):
        raise InputError(f"{key} is a table, with a path of its own: write [{key}], and path = ... under it.")
    if key == "statistics.margins" and isinstance(value, Mapping):
        for margin in value.values():
            if isinstance(margin, str) and not margin.endswith("%"):
                raise InputError(
                    f'The margin {margin!r} is text. Write a number such as 0.002, or a share such as "2%".'
                )
    if key == "gates" and isinstance(value, Mapping):
        raise InputError("Write each gate as [[gates]], in double brackets.")
