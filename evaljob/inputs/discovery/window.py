"""The date partitions of [events] that lie after the end of truth, and so need not be read."""

import datetime
import re

from evaljob.inputs.columns.names import plain
from evaljob.inputs.discovery.names import Keys
from evaljob.inputs.sources import JobInput

_DAY_KEYS = ("date", "dt", "ds", "day", "eventdate", "eventday")  # `signup_date` says nothing of an event's time


def is_after_window(job_input: JobInput, keys: Keys) -> bool:
    """A partition may be cut by local time or by arrival, and so begin `late_days` early. A core counts all events."""
    split = job_input.split
    if not split or not split.windows or split.core or not (end := split.windows[-1].end):
        return False
    start = _start({plain(key): value for key, value in keys.items()})
    return start is not None and start - end >= datetime.timedelta(split.late_days)


def _start(keys: Keys) -> datetime.datetime | None:
    by_parts = "-".join(keys.get(key) or "1" for key in ("year", "month", "day"))
    for text in (*(keys.get(key) or "" for key in _DAY_KEYS), by_parts):
        if found := re.fullmatch(r"(\d{4})-(\d\d?)-(\d\d?)", text) or re.fullmatch(r"(20\d\d)(\d\d)(\d\d)", text):
            try:
                return datetime.datetime(int(found[1]), int(found[2]), int(found[3]))
            except ValueError:
                return None
    return None
