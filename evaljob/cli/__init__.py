"""The command line. Exit status: 0 done, 1 the run broke, 2 bad job file or input, 3 a gate failed."""

import logging
import os
import signal
import sys
import time
from collections.abc import Sequence

from evaljob.cli.parser import make_parser
from evaljob.errors import InputError, RunError, printable
from evaljob.tuning import tune_process


def main(argv: Sequence[str] | None = None) -> int:
    arguments = make_parser().parse_args(argv)
    tune_process()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that workers are cancelled
    log = _log_to_stderr()
    from evaljob.cli import commands

    try:
        status: int = getattr(commands, arguments.command)(arguments)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (InputError, RunError, OSError) as error:
        log.error("error: %s", "\n".join(map(printable, str(error).split("\n"))))
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        log.error("Interrupted. Run the same command again to resume.")
        return 128 + signal.SIGINT
    return status


def _log_to_stderr() -> logging.Logger:
    formatter = logging.Formatter(
        "%(message)s" if sys.stderr.isatty() else "%(asctime)s %(message)s", "%Y-%m-%dT%H:%M:%SZ"
    )
    formatter.converter = time.gmtime
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    log = logging.getLogger("evaljob")
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    return log
