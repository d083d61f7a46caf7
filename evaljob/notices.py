"""What a run tells its reader about the data: one row of the `audit` table."""

from typing import Literal, NamedTuple


class Notice(NamedTuple):
    input: str
    rule: str
    message: str
    level: Literal["note", "warning"] = "note"  # a note is a rule at its ordinary work; a warning may mislead
    number: int = 1  # of the users, rows or files that it is about
    model: str | None = None
