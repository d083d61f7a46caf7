"""The two ways in which a job fails with a message instead of a traceback."""

import difflib
import json
from collections.abc import Iterable
from itertools import islice


class InputError(ValueError):
    """The job file or an input is at fault: exit status 2. The message names the cause and the fix."""


class RunError(RuntimeError):
    """The run broke for a known reason outside its inputs, such as a cluster without workers: exit status 1."""


def examples(values: Iterable[object], most: int = 3) -> str:
    return ", ".join(repr(value) for value in islice(values, most))


def setting(key: str, text: str) -> str:
    """A line for the job file, as a hint gives it."""
    is_literal = '"' in text and "'" not in text and text.isprintable()
    return f"{key} = '{text}'" if is_literal else f"{key} = {json.dumps(text, ensure_ascii=False)}"


def printable(text: str) -> str:
    """`text` with its control and invisible characters spelt out, so that a name cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a misspelt name, with the nearest right one."""
    choices = sorted(known)
    if nearest := difflib.get_close_matches(name, choices, n=1):
        return InputError(f"Unknown {kind} {name!r}. Did you mean {nearest[0]!r}?")
    return InputError(f"Unknown {kind} {name!r}. Choose from: {', '.join(choices) or 'none'}.")
