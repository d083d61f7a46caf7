"""The reference models that a job can ask for, by names such as `trending(days=3)`."""

import re
from typing import NamedTuple

from evaljob.errors import InputError, unknown

# Each kind's option, with its default.
_OPTIONS = {"popular": None, "trending": ("days", 7), "repeat": None, "random": ("seed", 0)}
_NAME = re.compile(r"(\w+)(?:\((\w+)=(\d{1,9})\))?")


class Reference(NamedTuple):
    name: str  # as a model
    kind: str
    option: int

    @property
    def needs_times(self) -> bool:
        return self.kind in ("trending", "repeat")


def parse_reference(text: str) -> Reference:
    name = "".join(text.lower().split())
    if (match := _NAME.fullmatch(name)) is None:
        raise InputError(f"Cannot read the reference {text!r}. Write it as popular or trending(days=7).")
    kind, key, value = match.groups()
    if kind not in _OPTIONS:
        raise unknown("reference", kind, _OPTIONS)
    option, default = _OPTIONS[kind] or (None, 0)
    if key not in (None, option):
        raise unknown(f"option of {kind}", key, [option] if option else [])
    if key == "days" and not int(value):
        raise InputError("trending needs at least one day, as in trending(days=1).")
    return Reference(name, kind, int(value or default))
