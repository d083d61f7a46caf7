"""Word of long work, on standard error: a bar in a terminal, and log lines anywhere else."""

import contextlib
import logging
import sys
import time
from collections.abc import Callable, Iterator

log = logging.getLogger("evaljob")

_BAR_AFTER, _LINE_EVERY = 0.5, 30  # seconds


@contextlib.contextmanager
def progress(title: str, steps: int) -> Iterator[Callable[[], None]]:
    """Yields the function to call after each step."""
    started = logged = time.monotonic()
    done, show = 0, None

    def advance() -> None:
        nonlocal done, show, logged
        done, now = done + 1, time.monotonic()
        if sys.stderr.isatty():
            if show is None and now - started > _BAR_AFTER:
                show = stack.enter_context(_bar(title, steps))
            if show:
                show(done)
        elif now - logged > _LINE_EVERY:
            logged = now
            log.info("%s: %d of %d", title, done, steps)

    with contextlib.ExitStack() as stack:
        yield advance


@contextlib.contextmanager
def _bar(title: str, steps: int) -> Iterator[Callable[[int], None]]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=steps)
        yield lambda done: bar.update(task, completed=done)
