"""The commands and their options."""

from argparse import ArgumentParser, RawDescriptionHelpFormatter
from typing import Any

from evaljob import __version__

_STATUS = "exit status: 0 done, 1 the run broke, 2 bad job file or input, 3 results published but a gate failed"
_SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend"}  # after one flag, or each after its own


def make_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="evaljob",
        description="Evaluate recommenders offline, and find out which models really differ. Try: evaljob demo",
        epilog=_STATUS,
    )
    parser.add_argument("--version", action="version", version=f"evaljob {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, *examples: str) -> ArgumentParser:
        epilog = "examples:\n" + "\n".join(f"  evaljob {name} {example}" for example in examples)
        description = f"{purpose[0].upper()}{purpose[1:]}."
        return commands.add_parser(
            name, help=purpose, description=description, epilog=epilog, formatter_class=RawDescriptionHelpFormatter
        )

    run = command(
        "run",
        "score the models, test their differences and publish the results",
        "job.toml --date 2026-03-01 --set cluster.kind=processes",
        "--truth test/ --recommendations als.parquet bpr.parquet -m ndcg@10 recall@100 --threshold 4",
        "--events logs/ --split-at 2026-03-01 --recommendations recs/ -m ndcg@10 --exclude seen --references popular",
    )
    _path(run, "job", "the job file; without one, give --truth, --recommendations and -m", nargs="?")
    _path(run, "--truth", "held-out interactions: files, folders or globs", **_SEVERAL)
    _path(run, "--train", "the interactions that the models learnt from", **_SEVERAL)
    _event_options(run)
    _path(run, "--recommendations", "the models' lists: files, folders or globs", **_SEVERAL)
    run.add_argument("-m", "--metrics", "--metric", metavar="METRIC", help="such as ndcg@10", **_SEVERAL)
    run.add_argument("--threshold", type=float, metavar="X", help="relevant from this rating on (default: above 0)")
    run.add_argument("--exclude", choices=["seen"], help="remove train items from lists and truth", **_SEVERAL)
    run.add_argument("--references", metavar="NAME", help="also score popular, trending, repeat or random", **_SEVERAL)
    _path(run, "-o", "the folder for results (default: the job's output, else ./results)", "--output")
    _job_options(run)

    split = command(
        "split",
        "write the train and truth that a job derives from its events, to train models on",
        "job.toml -o data/",
        "--events logs/ --split-at 2026-03-01 -o data/",
    )
    _path(split, "job", "a job file with [events] and [split]; without one, give --events and --split-at", nargs="?")
    _event_options(split)
    _path(split, "-o", "the folder that gets train/ and truth/", "--output", required=True)
    _job_options(split)

    check = command("check", "check a job file and its inputs' schemas, and print the plan", "job.toml")
    _path(check, "job", "the job file")
    _job_options(check)

    demo = command("demo", "write synthetic data and a job file, and run it", "", "/tmp/demo")
    _path(demo, "folder", "where to write (default: ./evaljob-demo)", nargs="?", default="evaljob-demo")

    metrics = command("metrics", "list every metric with its formula, options, direction and inputs", "")
    metrics.add_argument("--markdown", action="store_true", help="print the full reference, as Markdown")
    _path(metrics, "--plugins", "also list the metrics of these files or modules", nargs="+", default=[])

    compare = command(
        "compare", "test a table of scores computed elsewhere", "scores.parquet", "runs.csv --wide --baseline bm25"
    )
    _path(compare, "file", "model, optionally user_id, fold and seed, and a column for each metric", nargs="+")
    compare.add_argument("--wide", action="store_true", help="the file has a column for each model instead")
    compare.add_argument("-m", "--metrics", "--metric", metavar="METRIC", help="default: all", **_SEVERAL)
    compare.add_argument("--baseline", metavar="MODEL", help="test against this model (default: all pairs)")
    for flag, metavar, purpose in (
        ("--lower-is-better", "METRIC", "for names that evaljob does not know"),
        ("--higher-is-better", "METRIC", "likewise"),
        ("--ratios", "NAME=A/B", "ratios of two columns' sums, as in ctr=clicks/views"),
        ("--covariates", "METRIC=COLUMN", "reduce a metric's variance by a column from before the test (CUPED)"),
    ):
        compare.add_argument(flag, default=[], metavar=metavar, help=purpose, **_SEVERAL)
    compare.add_argument("--missing", metavar="drop|X", help="leave null scores out, or count them as this number")
    _path(compare, "-o", "the folder for results (default: ./results)", "--output")
    _job_options(compare)

    sql = command(
        "sql", "query the results", "results \"SELECT date, model, value FROM history WHERE metric = 'ndcg@10'\""
    )
    _path(sql, "output", "a job's output folder, or one run's folder")
    sql.add_argument("query", help="over the latest run's tables (summary, pairwise, per_user, ...) and history")
    sql.add_argument("--format", choices=["table", "csv", "json"], default="table")

    report = command("report", "draw a run from its stored tables", "results -o report.html", "results --format latex")
    _path(report, "output", "a job's output folder, or one run's folder")
    report.add_argument(
        "--format", choices=["html", "markdown", "latex"], help="default: by the name of FILE, else html"
    )
    _path(report, "-o", "where to write it (default: standard output; report.html for HTML in a terminal)", "--file")
    report.add_argument("--digits", type=int, choices=range(13), metavar="N", help="decimals (default: by the values)")
    report.add_argument("--label", help="for LaTeX: the table's label, such as tab:results")
    report.add_argument(
        "--letters", action="store_true", help="for LaTeX: mark each value with the models that it beats"
    )
    _path(
        report,
        "--figures",
        "save the figures in this folder; then the report is written only with -o or --format",
        metavar="DIR",
    )
    report.add_argument("--figure-format", choices=["pdf", "svg"], default="pdf")

    explain = command(
        "explain", "say where the difference between two models comes from", "results candidate production"
    )
    _path(explain, "output", "a job's output folder, or one run's folder")
    explain.add_argument("a", metavar="A", help="a model")
    explain.add_argument("b", metavar="B", help="the model to set it against")
    explain.add_argument("-m", "--metric", help="default: the first that is a mean over users")
    explain.add_argument("--format", choices=["text", "json"], default="text")

    submit = command("submit", "send the whole job, driver included, to Slurm", "job.toml --wait")
    _path(submit, "job", "the job file")
    submit.add_argument("--wait", action="store_true", help="wait for the job, and return its exit status")
    submit.add_argument("--dry-run", action="store_true", help="print the batch script instead")
    _job_options(submit)

    schedule = command(
        "schedule", "print the entry that runs a job every night", "job.toml --at 02:00 --format systemd"
    )
    _path(schedule, "job", "the job file")
    schedule.add_argument("--at", default="02:00", metavar="HH:MM", help="the time, in UTC (default: 02:00)")
    schedule.add_argument("--format", choices=["cron", "systemd"], default="cron")
    _job_options(schedule, date=False)

    completion = command("completion", "print the script for shell completion", "bash >> ~/.bash_completion")
    completion.add_argument("shell", choices=["bash", "zsh", "tcsh"])
    return parser


def _path(parser: ArgumentParser, name: str, purpose: str, *aliases: str, **options: Any) -> None:
    action = parser.add_argument(name, *aliases, help=purpose, **options)
    action.complete = {"bash": "_shtab_compgen_files", "zsh": "_files", "tcsh": "f"}  # type: ignore[attr-defined]


def _event_options(parser: ArgumentParser) -> None:
    _path(parser, "--events", "a log to split into train and truth: files, folders or globs", **_SEVERAL)
    parser.add_argument("--split-at", metavar="TIME", help="events from this day or time on are truth, in UTC")


def _job_options(parser: ArgumentParser, *, date: bool = True) -> None:
    if date:
        parser.add_argument("--date", metavar="YYYY-MM-DD", help="fills in {date} (default: today in UTC)")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="override a key of the job, as in statistics.alpha=0.01",
    )
