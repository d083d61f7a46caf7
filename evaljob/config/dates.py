"""The date of a run, and the {date} templates in paths and filters."""

import datetime
import re

from evaljob.errors import InputError

_DAY = r"date\s*(?:([+-])\s*(\d{1,5}))?"
_TEMPLATE = re.compile(rf"\{{{_DAY}(\.\.{_DAY})?\}}")


def run_date(date: datetime.date | str | None) -> datetime.date:
    """The given day, or today in UTC."""
    if date is None:
        return datetime.datetime.now(datetime.UTC).date()
    if isinstance(date, datetime.datetime):
        return date.date()
    try:
        return datetime.date.fromisoformat(str(date))
    except ValueError:
        raise InputError(f"The date {date!r} is not a day written as YYYY-MM-DD.") from None


def expand(text: str, date: datetime.date) -> list[str]:
    """The text with its templates filled in: one copy for each day of a range."""
    match = _TEMPLATE.search(text)
    if match is None:
        if odd := re.search(r"\{date[^}]*\}", text):
            raise InputError(f"Bad template {odd[0]} in {text!r}. Write {{date}}, {{date-7}} or {{date-7..date-1}}.")
        return [text]
    first = int(match[1] + match[2]) if match[1] else 0
    last = first if not match[3] else int(match[4] + match[5]) if match[4] else 0
    if last < first:
        raise InputError(f"The range {match[0]} runs backwards. Put the earlier day first.")
    try:
        days = [date + datetime.timedelta(offset) for offset in range(first, last + 1)]
    except OverflowError:
        raise InputError(f"{match[0]} lies outside the calendar when the date is {date}. Check --date.") from None
    # A range written twice, as in a folder's and a file's name, stands for the same day in both places.
    return [filled for day in days for filled in expand(text.replace(match[0], str(day)), date)]


def days_in(text: str, date: datetime.date) -> list[str]:
    """The days that its templates stand for."""
    return [day for match in _TEMPLATE.finditer(text) for day in expand(match[0], date)]
