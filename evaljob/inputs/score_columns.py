"""Which columns of [scores] hold scores."""

import re

import polars as pl

from evaljob.errors import InputError, examples, unknown
from evaljob.inputs import columns
from evaljob.inputs.checks import how_to_label
from evaljob.inputs.sources import VALUE
from evaljob.job import Job
from evaljob.metrics import plain_name

_ROW_LABEL = re.compile(
    r"((random)?seed|randomstate|run|trial|(cv)?(split|fold)|rep|repeat|repetition|replicate|iter|iteration|epoch|step"
    r"|round|experiment|dataset|query|topic|user|row|day|date|week|month|year)(id|idx|index|no|num|number)?"
    r"|id|idx|index|unnamed:0|n|count|support|(n|num)(users|rows|samples|queries)"
)


def score_columns(job: Job, schema: pl.Schema, taken: set[str], untyped: set[str], name: str) -> dict[str, str]:
    is_wide = job.scores is not None and job.scores.wide
    theirs = [
        column
        for column, dtype in schema.items()
        if column not in taken
        and not column.startswith("__index_level_")
        and (column in untyped or dtype.is_numeric() or dtype in (pl.Boolean, pl.Null))
    ]
    if not theirs:
        raise InputError(f"{name} has no column of scores; it has {examples(schema, 12)}.")
    labels = [column for column in theirs if _ROW_LABEL.fullmatch(columns.plain(column))]
    if labels and (is_wide or not job.metrics):
        role, other = ("model", "rename it if it is a model") if is_wide else ("metric", "list the `metrics`")
        raise InputError(
            f"{name}: column {labels[0]!r} would be compared as a {role}. {how_to_label(labels[0])} "
            f"Otherwise remove it, or {other}."
        )
    found = {column if is_wide else plain_name(column): column for column in theirs}
    if len(found) < len(theirs):
        raise InputError(f"{name} has columns that differ only in case or spaces: {examples(theirs, 12)}. Rename one.")
    wanted = list(found) if is_wide or not job.metrics else [plain_name(metric) for metric in job.metrics]
    if absent := [metric for metric in wanted if metric not in found]:
        raise InputError(f"{name}: {unknown('column of scores', absent[0], found)}")
    return {VALUE + metric: found[metric] for metric in wanted}
