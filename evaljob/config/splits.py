"""A job's [split] on one date: its defaults filled in, its windows of time, and the names of its folds."""

import datetime
import re
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from evaljob import limits
from evaljob.config import dates
from evaljob.config.model import Job, Split
from evaljob.errors import InputError, counted

_KEYS = {"time": ("at", "until", "days", "folds", "late_days"), "last": ("n",), "random": ("share", "folds", "seed")}
_RIVALS = (("until", "days"), ("until", "folds"), ("share", "folds"))


class Window(NamedTuple):
    """From `start` up to but without `end`, in UTC."""

    start: datetime.datetime
    end: datetime.datetime | None

    def __str__(self) -> str:
        return f"from {spelt(self.start)} " + (f"up to {spelt(self.end)}" if self.end else "on")


@dataclass(frozen=True)
class SplitPlan:
    by: str
    folds: tuple[str, ...]
    windows: tuple[Window, ...]  # one for each fold
    late_days: int
    n: int
    share: float
    seed: int
    core: int | None

    @property
    def measure(self) -> tuple[object, ...]:
        """All that decides which events are truth, but for when the windows start."""
        lengths = [end and end - start for start, end in self.windows]
        return self.by, len(self.folds), lengths, self.n, self.share, self.seed, self.core

    def __str__(self) -> str:
        if self.by == "time":
            truth = f"the events {Window(self.windows[0].start, self.windows[-1].end)} (UTC)"
        elif self.by == "last":
            truth = f"each user's last {counted(self.n, 'item')}"
        else:
            truth = f"{1 / len(self.folds) if self.folds else self.share:.3%} of the pairs".replace(".000", "")
            truth += f", at random (seed {self.seed})"
        folds = f", in {counted(len(self.folds), 'fold')}: {', '.join(self.folds)}" if self.folds else ""
        return (f"of the {self.core}-core, " if self.core else "") + f"truth is {truth}{folds}"


def spelt(time: datetime.datetime) -> str:
    return time.isoformat(" ").removesuffix(" 00:00:00")


def check_split(job: Job) -> None:
    if job.events and not job.split:
        raise InputError(
            '[events] need a [split] that says which are truth. Add that table, with at = "YYYY-MM-DD" or with '
            'by = "last". `run` takes --split-at.'
        )
    if not job.split:
        return
    if not job.events:
        raise InputError("[split] divides [events], and the job has none. Add that table with its `path`, or --events.")
    by, given = job.split.by, [key for key, value in msgspec.structs.asdict(job.split).items() if value is not None]
    for key in (key for key in given if key not in ("by", "core", *_KEYS[by])):
        home = next(other for other in _KEYS if key in _KEYS[other])
        raise InputError(f'[split] by = "{by}" takes no `{key}`. Remove it, or set by = "{home}".')
    for one, other in (pair for pair in _RIVALS if {*pair} <= {*given}):
        raise InputError(f"[split] takes `{one}` or `{other}`, not both. Remove `{one}`.")
    if by == "time" and "at" not in given:
        raise InputError('[split] by = "time" needs the start of truth, as in at = "2026-03-01" or at = "{date-7}".')
    if by == "time" and "folds" in given and "days" not in given:
        raise InputError("[split] folds by time need the length of each, as in days = 7.")
    if by == "random" and job.split.folds == 1:
        raise InputError("[split] folds = 1 leaves no train. Give 2 or more, or set `share` instead.")
    limits.enforce("folds", job.split.folds or 0, "Choose fewer in [split].")


def plan_split(split: Split, date: datetime.date) -> SplitPlan:
    folds, windows = [str(fold + 1) for fold in range(split.folds or 0)], []
    if split.at is not None:
        at = _time("at", split.at, date)
        try:
            edges = [at + datetime.timedelta(fold * (split.days or 0)) for fold in range((split.folds or 1) + 1)]
            starts = [*map(_in_utc, edges)]
            ends = starts[1:] if split.days else [_in_utc(_time("until", split.until, date)) if split.until else None]
        except OverflowError:
            raise InputError("[split] reaches beyond the calendar. Check `at`, `folds` and `days`.") from None
        folds, windows = [str(edge.date()) for edge in edges[: len(folds)]], [*map(Window, starts, ends)]
        if ends[0] and ends[0] <= starts[0]:
            raise InputError(f"[split] truth would run {windows[0]}. Put `until` after `at`.")
    late_days = 1 if split.late_days is None else split.late_days
    return SplitPlan(
        split.by, tuple(folds), tuple(windows), late_days, split.n or 1, split.share or 0.2, split.seed or 0, split.core
    )


def _time(key: str, text: str, date: datetime.date) -> datetime.datetime:
    try:
        [filled] = dates.expand(text.strip(), date)
        if re.fullmatch(r"[0-9]{9,19}", filled):  # an epoch in s, ms, µs or ns, which its length tells
            micros = int(filled) * 10**6 // 1000 ** ((len(filled) - 9) // 3)
            return datetime.datetime(1970, 1, 1) + datetime.timedelta(microseconds=micros)
        return datetime.datetime.fromisoformat(filled)
    except ValueError:
        raise InputError(
            f"[split] {key} = {text!r} is not a time. Write 2026-03-01, 2026-03-01T06:00+01:00 or {{date-7}}."
        ) from None


def _in_utc(time: datetime.datetime) -> datetime.datetime:
    return time.astimezone(datetime.UTC).replace(tzinfo=None) if time.tzinfo else time
