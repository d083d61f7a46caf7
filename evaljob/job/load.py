"""From a TOML file and --set overrides to a Job whose paths are absolute."""

import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, get_args

import msgspec

from evaljob import storage
from evaljob.errors import InputError, unknown
from evaljob.job.model import INPUTS, Job, Table

PATH_KEYS = (
    "output",
    "plugins",
    *(f"{name}.path" for name in INPUTS),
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
    settings.setdefault("output", Job().output)
    _anchor(settings, Path(path).parent)
    return build(settings, overrides)


def build(settings: dict[str, Any], overrides: Iterable[str] = ()) -> Job:
    """Check the keys and types of a job's settings. Relative paths start at the working folder."""
    for override in overrides:
        _override(settings, override)
    settings.setdefault("output", Job().output)
    _anchor(settings, Path.cwd())
    _refuse_unknown_keys(settings, Job, "")
    try:
        return msgspec.convert(settings, Job)
    except msgspec.ValidationError as error:
        raise InputError(f"Bad value in the job: {str(error).replace('`$.', '`')}.") from None


def _override(settings: dict[str, Any], override: str) -> None:
    key, equals, text = override.partition("=")
    if not equals:
        raise InputError(f"--set takes key=value, as in cluster.kind=processes; got {override!r}.")
    *tables, name = (quoted or bare for quoted, bare in re.findall(r'"([^"]+)"|([^."]+)', key.strip()) or [("", "")])
    owner: type[Table] | None = Job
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


def _anchor(settings: dict[str, Any], folder: Path) -> None:
    for key in PATH_KEYS:
        table, _, name = key.rpartition(".")
        owner = settings.get(table) if table else settings
        if isinstance(owner, dict) and name in owner:
            owner[name] = _absolute(owner[name], folder, keep_modules=key == "plugins")


def _absolute(path: Any, folder: Path, *, keep_modules: bool) -> Any:
    if isinstance(path, list | tuple):
        return [_absolute(one, folder, keep_modules=keep_modules) for one in path]
    if not isinstance(path, str | os.PathLike):
        return path
    text = str(os.fspath(path))
    if keep_modules and not text.endswith(".py"):
        return text
    if "://" not in text:
        return os.path.abspath(folder / os.path.expanduser(text.replace("\\", "/")))
    if not storage.is_remote(text) or "@" in text.split("/")[2] or re.search(r"\?\w+=", text):
        raise InputError(
            "A path must be on a disk or look like s3://bucket/key. "
            "Credentials and the endpoint come from the AWS_* environment variables, never from a path."
        )
    return text.rstrip("/")


def _fields(table: type[Table] | None) -> dict[str, Any]:
    return {field.name: field.type for field in msgspec.structs.fields(table)} if table else {}


def _table_in(annotation: Any) -> type[Table] | None:
    kinds = (annotation, *get_args(annotation))
    return next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Table)), None)


def _refuse_unknown_keys(settings: Any, table: type[Table] | None, prefix: str) -> None:
    if isinstance(settings, list):
        for item in settings:
            _refuse_unknown_keys(item, table, prefix)
    elif table and isinstance(settings, Mapping):
        fields = _fields(table)
        for key, value in settings.items():
            if key not in fields:
                raise unknown("key", f"{prefix}{key}", (prefix + name for name in fields))
            _refuse_unknown_keys(value, _table_in(fields[key]), f"{prefix}{key}.")
