"""What each step of a split kept and removed: for the audit, and to refuse a split with an empty side."""

import datetime
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from evaljob.config.splits import SplitPlan, spelt
from evaljob.errors import InputError, counted
from evaljob.notices import Notice
from evaljob.stats.summary import Additive, Sums


class Size(NamedTuple):
    events: int
    users: int
    items: int

    def __str__(self) -> str:
        return f"{counted(self.events, 'event')}, {counted(self.users, 'user')} and {counted(self.items, 'item')}"


@dataclass(frozen=True)
class SplitCounts(Additive):
    """Of one fold. The steps are `read`, `core`, `train` and `truth`."""

    events: pl.DataFrame  # one row, with a column for each step
    users: pl.DataFrame  # likewise, and the `cold` ones
    items: Sums  # by item_id: above 0 for the steps that hold it
    span: tuple[Any, ...]  # each shard's first and last time

    def size(self, step: str) -> Size:
        return Size(self.events[step].item(), self.users[step].item(), int((self.items.frame[step] > 0).sum()))


ByFold = Mapping[str, SplitCounts]  # by name; without folds, under ""


def refuse_empty(split: SplitPlan, folds: ByFold) -> None:
    for at, fold in enumerate(split.folds or [""]):
        counts = folds[fold]
        if not counts.size("read").events:
            raise InputError("`where` leaves no rows of [events]. Check it, and --date.")
        for side in (side for side in ("train", "truth") if not counts.size(side).events):
            start = f"[split] leaves no {side}{f' in fold {fold!r}' * bool(fold)}"
            start += f", of {counts.size('core')}{f' in the {split.core}-core' * bool(split.core)}."
            if split.by == "time":
                raise InputError(
                    f"{start} Truth would run {split.windows[at]}, and the events that were read run from "
                    f"{spelt(min(counts.span))} to {spelt(max(counts.span))} (UTC). Move `at` between those"
                    f"{', or choose fewer `folds` or other `days`' * bool(fold)}."
                )
            if split.by == "last":
                raise InputError(f"{start} No user has more than {counted(split.n, 'distinct item')}. Lower `n`.")
            raise InputError(f"{start} Too few pairs: " + ("choose fewer `folds`." if fold else "set another `share`."))


def split_notices(split: SplitPlan, folds: ByFold) -> Iterator[Notice]:
    first = next(iter(folds.values()))
    read, core = first.size("read"), first.size("core")
    yield Notice("events", "events_read", f"{read} were read: {split}.", number=read.events)
    if split.core:
        removed = Size(*(before - after for before, after in zip(read, core, strict=True)))
        message = f"The {split.core}-core keeps {core}, and removes {removed}."
        yield Notice("events", "split_core", message, number=removed.events)
    for fold in split.folds or [""]:
        yield from _of_fold(folds[fold], f"Fold {fold}: " * bool(fold))
    if split.windows and (end := split.windows[-1].end):
        yield from _of_last_window(split, end, folds[split.folds[-1] if split.folds else ""])
    if split.by != "time":
        message = f'by = "{split.by}" lets a model train on events that came after those of truth, which flatters it.'
        yield Notice("events", "split_sees_future", f'{message} A split by "time" does not.')


def _of_last_window(split: SplitPlan, end: datetime.datetime, counts: SplitCounts) -> Iterator[Notice]:
    last, window = max(counts.span), split.windows[-1]
    # A log of whole days ends a day before its window does.
    if end - last > max(datetime.timedelta(1), (end - window.start) / 10):
        name = f"Fold {split.folds[-1]}" if split.folds else "Truth"
        message = (
            f"{name} runs {window}, but the events that were read end at {spelt(last)}, so it is scored on a part of "
            "its window. Check that the log is complete, or let truth end sooner."
        )
        yield Notice("events", "split_incomplete", message, "warning")
    if split.core and last >= end:
        message = (
            f"The core counts events after the end of truth, {spelt(end)}, so both sides change as the log grows. "
            "To keep them fixed, leave those events out with `where`."
        )
        yield Notice("events", "core_sees_future", message, "warning")


def _of_fold(counts: SplitCounts, fold: str) -> Iterator[Notice]:
    train, truth = counts.size("train"), counts.size("truth")
    yield Notice("events", "split_train", f"{fold}Train has {train}.", number=train.events)
    yield Notice("events", "split_truth", f"{fold}Truth has {truth}.", number=truth.events)
    if later := counts.size("core").events - train.events - truth.events:
        after = f"{later:,} of the events that were read are after the end"
        yield Notice("events", "split_later", f"{fold}{after} of truth, and on neither side.", number=later)
    cold_items = counts.items.frame.filter(pl.col("truth") > 0, train=0).height
    for noun, cold, of in (("user", counts.users["cold"].item(), truth.users), ("item", cold_items, truth.items)):
        if cold:
            message = f"{fold}Of truth's {counted(of, noun)}, {cold:,} had no event in train. They stay in truth."
            yield Notice("events", f"cold_{noun}s", message, number=cold)
