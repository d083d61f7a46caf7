"""Columns of [scores] whose values, whatever their name, show that they label the rows."""

import polars as pl

from evaljob.config import Job
from evaljob.errors import InputError
from evaljob.inputs import scanning
from evaljob.inputs.columns.names import NONE
from evaljob.inputs.columns.values import Checker, how_to_label
from evaljob.inputs.listing import Dataset
from evaljob.inputs.scores.columns import covariates_of, ratios_of
from evaljob.inputs.sources import VALUE
from evaljob.inputs.text.totals import summaries_among
from evaljob.metrics import plain_name
from evaljob.metrics.usual_names import meaning_of

_SAMPLE = 10_000  # rows
_MANY = 10


def refuse_labels(job: Job, scores: Dataset) -> None:
    """A label would be ranked as a model, or as a metric while the rows that it pairs went unpaired."""
    spec = job.scores
    assert spec is not None
    if summaries := summaries_among(scores.profile.folds):
        raise InputError(
            f"[scores] has the fold {summaries[0]!r}, which looks like a summary of the others. "
            "Remove such rows; if this is a real name, change it."
        )
    if not scores.fragments or spec.columns.get("fold") == NONE:
        return
    if not spec.wide and (job.metrics or scores.has("user_id") or scores.has("fold")):
        return
    fragment = scores.fragments[0]
    names = [name for name in fragment.source.columns if name.startswith(VALUE)]
    rows = scanning.collect(
        fragment, scanning.scan(fragment, [*names, *{"model"} & {*fragment.source.columns}]).head(_SAMPLE)
    )
    rows = rows.filter(pl.col("model") == pl.col("model").first()) if "model" in rows else rows
    values = {name: Checker(fragment.source).numbers(rows, name, nan=True).drop_nans().drop_nulls() for name in names}
    parts = (part for ratio in ratios_of(spec).values() for part in ratio)
    named = {*map(plain_name, spec.lower_is_better + spec.higher_is_better), *covariates_of(spec).values(), *parts}
    for name, own in values.items():
        others, theirs = [other for key, other in values.items() if key != name], fragment.source.columns[name]
        if spec.wide and _is_no_model(own, others):
            fix = 'remove it; if it is a model, set columns = { fold = "" }'
        elif not spec.wide and others and _numbers_rows(own) and not _is_known(theirs, named):
            fix = "list it in `metrics` or `higher_is_better` if it is a metric"
        else:
            continue
        raise InputError(
            f"{fragment.source.name}: the values of column {theirs!r} look like labels, not scores. "
            f"{how_to_label(theirs)} Otherwise {fix}."
        )


def _is_known(name: str, named: set[str]) -> bool:
    return plain_name(name) in named or meaning_of(name).direction != "neither"


def _is_whole(values: pl.Series) -> bool:
    return (values == values.floor()).all()


def _is_share(values: pl.Series) -> bool:
    return values.is_between(0, 1).all()


def _is_consecutive(values: pl.Series) -> bool:
    return len(values) > 2 and (values.sort().diff() == 1).all()


def _numbers_rows(values: pl.Series) -> bool:
    return _is_whole(values) and values.is_unique().all() and (len(values) >= _MANY or _is_consecutive(values))


def _is_no_model(own: pl.Series, others: list[pl.Series]) -> bool:
    """Models are measured alike, so whole numbers stand out among shares, and row numbers among any fractions."""
    if len(others) < 2 or not _is_whole(own) or _is_share(own):
        return False
    if len(fractions := [other for other in others if not _is_whole(other)]) > 1:
        return all(map(_is_share, fractions)) or _numbers_rows(own)
    return len(own) >= _MANY and _is_consecutive(own) and not any(map(_is_consecutive, others))
