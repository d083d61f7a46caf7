"""Which columns of [scores] hold scores, and which of them each metric reads."""

import re
from collections.abc import Collection

import polars as pl

from evaljob.config import Job, Scores
from evaljob.errors import InputError, examples, unknown
from evaljob.inputs.columns.names import plain
from evaljob.inputs.columns.values import how_to_label
from evaljob.inputs.sources import VALUE
from evaljob.inputs.text.totals import INDEX
from evaljob.metrics import plain_name

_ROW_LABEL = re.compile(
    r"((random)?seed|randomstate|run|trial|(cv|k)?(split|fold)|cv|resample|rep|repeat|repetition|replicate|iter"
    r"|iteration|epoch|step|round|experiment|dataset|query|topic|user|row|day|date|week|month|year)"
    r"(id|idx|index|no|nr|num|number)?|id|idx|index|unnamed:0|n|count|support|(n|num)(users|rows|samples|queries)"
)


def ratios_of(spec: Scores) -> dict[str, tuple[str, str]]:
    """Each ratio's numerator and denominator."""
    ratios = {}
    for name, text in spec.ratios.items():
        parts = [plain_name(part) for part in text.split(" / " if " / " in text else "/")]  # as in val/loss / n
        if len(parts) != 2 or parts[0] == parts[1]:
            raise InputError(f'[scores] ratios: write {name} as two columns, as in "clicks / views", not {text!r}.')
        ratios[plain_name(name)] = parts[0], parts[1]
    return ratios


def covariates_of(spec: Scores) -> dict[str, str]:
    return {plain_name(metric): plain_name(column) for metric, column in spec.covariates.items()}


def metric_names(job: Job, available: Collection[str]) -> list[str]:
    """The ratios, and the metrics that the job lists: by default, the `available` columns that serve no other end."""
    assert job.scores is not None
    if job.scores.wide:
        return [plain_name(name) for name in job.metrics or ["score"]]
    ratios = ratios_of(job.scores)
    counts = {part for parts in ratios.values() for part in parts if _ROW_LABEL.fullmatch(plain(part))}
    others = {*counts, *covariates_of(job.scores).values()}
    names = [*map(plain_name, job.metrics), *ratios, *(name for name in available if not job.metrics)]
    return [name for name in dict.fromkeys(names) if job.metrics or name not in others]


def score_columns(job: Job, schema: pl.Schema, taken: set[str], untyped: set[str], name: str) -> dict[str, str]:
    """The columns to read, by our name."""
    spec = job.scores
    assert spec is not None
    if spec.wide and (spec.ratios or spec.covariates):
        raise InputError(
            "Each column of wide [scores] is a model, so it takes no `ratios` or `covariates`. "
            "Give a row for each model and user instead."
        )
    theirs = [
        column
        for column, dtype in schema.items()
        if column not in taken
        and not column.startswith((INDEX, "__index_level_"))  # row labels that pandas or R saved without a name
        and (column in untyped or dtype.is_numeric() or dtype in (pl.Boolean, pl.Null))
    ]
    if not theirs:
        raise InputError(f"{name} has no column of scores; it has {examples(schema, 12)}.")
    found = {column if spec.wide else plain_name(column): column for column in theirs}
    if len(found) < len(theirs):
        raise InputError(f"{name} has columns that differ only in case or spaces: {examples(theirs, 12)}. Rename one.")

    compared, ratios = list(found) if spec.wide else metric_names(job, found), ratios_of(spec)
    labels = [found[one] for one in compared if one in found and _ROW_LABEL.fullmatch(plain(one))]
    if labels and (spec.wide or not job.metrics):
        role, other = ("model", "rename it if it is a model") if spec.wide else ("metric", "list the `metrics`")
        raise InputError(
            f"{name}: column {labels[0]!r} would be compared as a {role}. {how_to_label(labels[0])} "
            f"Otherwise remove it, or {other}."
        )
    wanted = [*(part for one in compared for part in ratios.get(one, [one])), *covariates_of(spec).values()]
    if absent := [column for column in wanted if column not in found]:
        raise InputError(f"{name}: {unknown('column of scores', absent[0], found)}")
    return {VALUE + column: theirs for column, theirs in found.items() if column in wanted}
