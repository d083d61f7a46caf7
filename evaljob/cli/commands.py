"""One function for each command. Each imports what it needs, as start-up is the whole cost of a small job."""

import contextlib
import json
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import msgspec

from evaljob.config import Job, build, load
from evaljob.config.dates import run_date
from evaljob.config.load import absolute_path
from evaljob.errors import InputError, printable
from evaljob.inputs.declared import DECLARED, provider_of
from evaljob.progress import log
from evaljob.tuning import uncollected


def _execute(job: Job, date: str | None) -> int:
    with uncollected():
        from evaljob.pipeline import execute
        from evaljob.report.terminal import show

    results = execute(job, run_date(date))
    show(results)
    if job.scores and not job.scores.wide and len(results.manifest["models"]) == 1:
        log.warning("The scores hold one model, so nothing was tested. If each column is a model, add --wide.")
    return 0 if results.passed else 3


def _given(**settings: Any) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value is not None and value != {}}


def run(arguments: Namespace) -> int:
    """Options stand in for a job file, or override its keys."""
    is_whole = (arguments.truth or arguments.events) and (arguments.recommendations or arguments.references)
    if arguments.job is None and not (arguments.set or (is_whole and arguments.metrics)):
        raise InputError(
            "Give a job file, or --truth, --recommendations and -m; --events and --split-at stand in for --truth. "
            "`evaljob run --help` has examples."
        )
    events = {"events": _given(path=arguments.events), "split": _given(at=arguments.split_at)}
    flags = {table: _given(path=getattr(arguments, table)) for table in ("recommendations", "train")}
    settings = _settings(arguments, events | flags)
    settings |= _given(**{key: getattr(arguments, key) for key in ("output", "metrics", "exclude", "references")})
    judged = provider_of("truth", [table for table in DECLARED if settings.get(table)])
    if arguments.truth and judged == "events":
        raise InputError("[events] stands in for --truth: a job takes one of the two.")
    if keys := _given(path=arguments.truth, threshold=arguments.threshold):
        settings[judged] = (settings.get(judged) or {}) | keys
    return _execute(build(settings, [] if arguments.job else arguments.set), arguments.date)


def _settings(arguments: Namespace, flags: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Those of the job file, if there is one, with these keys of its tables."""
    settings: dict[str, Any] = msgspec.to_builtins(load(arguments.job, arguments.set)) if arguments.job else {}
    return settings | {table: (settings.get(table) or {}) | keys for table, keys in flags.items() if keys}


def split(arguments: Namespace) -> int:
    from evaljob.split_pipeline import write_split

    settings = _settings(arguments, {"events": _given(path=arguments.events), "split": _given(at=arguments.split_at)})
    job, folder = build(settings, [] if arguments.job else arguments.set), absolute_path(arguments.output)
    for notice in write_split(job, run_date(arguments.date), folder):
        print(f"{notice.level.title():<9}{printable(notice.message)}")
    log.info("Wrote %s/train and %s/truth", folder, folder)
    return 0


def _named(options: list[str]) -> dict[str, str]:
    if odd := [option for option in options if "=" not in option]:
        raise InputError(f"Write {odd[0]!r} with its metric's name, as in ctr=clicks/views or revenue=revenue_before.")
    return dict(option.split("=", 1) for option in options)


def compare(arguments: Namespace) -> int:
    scores = {key: getattr(arguments, key) for key in ("wide", "lower_is_better", "higher_is_better", "missing")}
    scores |= {"path": arguments.file, "ratios": _named(arguments.ratios), "covariates": _named(arguments.covariates)}
    with contextlib.suppress(TypeError, ValueError):
        scores["missing"] = float(arguments.missing)
    statistics = _given(baseline=arguments.baseline)
    settings = _given(output=arguments.output, metrics=arguments.metrics, scores=scores, statistics=statistics)
    return _execute(build(settings, arguments.set), arguments.date)


def check(arguments: Namespace) -> int:
    from evaljob.cli.check import describe_plan

    print(describe_plan(load(arguments.job, arguments.set), run_date(arguments.date)))
    return 0


def demo(arguments: Namespace) -> int:
    from evaljob.cli.demo import write_demo

    job_file = write_demo(Path(arguments.folder))
    status = _execute(load(job_file), None)
    log.info("The job file is %s, and the report %s", job_file, job_file.with_name("results") / "latest/report.html")
    return status


def metrics(arguments: Namespace) -> int:
    from evaljob.config.plugins import load_plugins
    from evaljob.metrics import listing

    load_plugins(arguments.plugins)
    print(listing.as_markdown() if arguments.markdown else listing.as_text(), end="")
    return 0


def sql(arguments: Namespace) -> int:
    from evaljob.results.sql import query, to_text

    print(to_text(query(absolute_path(arguments.output), arguments.query), arguments.format).rstrip("\n"))
    return 0


def _format_of(file: str | None) -> Any:
    formats = {"": "html", ".html": "html", ".htm": "html", ".md": "markdown", ".markdown": "markdown", ".tex": "latex"}
    if (suffix := Path(file or "").suffix.lower()) not in formats:
        raise InputError(
            f"A report cannot be written as {suffix}. End the name in .html, .md or .tex, or give --format. "
            "For the plots as PDF or SVG, use --figures."
        )
    return formats[suffix]


def report(arguments: Namespace) -> int:
    from evaljob.report import render
    from evaljob.results import runs

    kind = arguments.format or _format_of(arguments.file)
    output = absolute_path(arguments.output)
    results, history = runs.open_run(runs.latest(output)), runs.history(output, skip_damaged=True)
    if (options := _given(label=arguments.label, letters=arguments.letters or None)) and kind != "latex":
        raise InputError(f"--{min(options)} is for LaTeX. Add --format latex.")
    if arguments.figures:
        from evaljob.report import figures, findings

        files = figures.files(findings.Findings(results, history), arguments.figure_format)
        for name, content in files.items():
            _write(Path(arguments.figures, name), content, make_folder=True)
        if not files:
            log.warning("This run has no figures.")
        if not (arguments.file or arguments.format):
            return 0
    text = render(results, history, kind, arguments.digits, **options)
    if file := arguments.file or ("report.html" if kind == "html" and sys.stdout.isatty() else None):
        _write(Path(file), text.encode())
    else:
        sys.stdout.write(text)
    return 0


def explain(arguments: Namespace) -> int:
    from evaljob.report import explanation, terminal, why
    from evaljob.report.findings import Findings
    from evaljob.results import runs

    findings = Findings(runs.open_run(runs.latest(absolute_path(arguments.output))))
    found = explanation.explain(findings, arguments.a, arguments.b, arguments.metric)
    if arguments.format == "json":
        print(json.dumps(msgspec.to_builtins(found), indent=2))
    else:
        terminal.show_blocks(f"{found.model_a} against {found.model_b} on {found.metric}", why.alone(findings, found))
    return 0


def _write(path: Path, content: bytes, *, make_folder: bool = False) -> None:
    try:
        if make_folder:
            path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise InputError(f"Cannot write the report to {path}: {error.strerror}. Choose another path.") from None
    log.info("Wrote %s", path)


def _checked_job(arguments: Namespace) -> Job:
    """A fault in the job is better found now than in the queue, or at night."""
    from evaljob.config.resolve import resolve

    job = load(arguments.job, arguments.set)
    resolve(job)
    return job


def submit(arguments: Namespace) -> int:
    from evaljob.execution.launch import submit

    job, date = _checked_job(arguments), run_date(arguments.date)
    return submit.submit(arguments.job, job, date, arguments.set, wait=arguments.wait, dry_run=arguments.dry_run)


def schedule(arguments: Namespace) -> int:
    from evaljob.execution.launch.schedule import entry

    print(entry(arguments.job, _checked_job(arguments), arguments.at, arguments.format, arguments.set).rstrip("\n"))
    return 0


def completion(arguments: Namespace) -> int:
    import shtab

    from evaljob.cli.parser import make_parser

    print(shtab.complete(make_parser(), arguments.shell))
    return 0
