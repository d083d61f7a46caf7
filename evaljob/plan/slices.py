"""Which slices a job has."""

import polars as pl

from evaljob import limits
from evaljob.config import Job
from evaljob.inputs import read, scanning
from evaljob.inputs.declared import provides
from evaljob.inputs.listing import Dataset
from evaljob.inputs.sources import TAGS
from evaljob.plan.evaluation import NULL, POPULARITY, UNLISTED, Segment
from evaljob.scoring.features import tags_of


def slices_of(job: Job, datasets: dict[str, Dataset]) -> tuple[Segment, ...]:
    slices, count = [], 0
    for column in dict.fromkeys(job.slices):
        values = (
            POPULARITY if column == "popularity" and provides(datasets, "train") else _values(datasets["items"], column)
        )
        limits.enforce("slices", count := count + len(values), f"Group the values of {column!r} in [items].")
        slices += [Segment(column, value, is_slice=True) for value in dict.fromkeys((*values, NULL, UNLISTED))]
    return tuple(slices)


def _values(items: Dataset, column: str) -> tuple[str, ...]:
    name = TAGS + column
    parts = [
        read.as_tags(scanning.collect(one, scanning.scan(one, [name]))[name], one.source.columns[name]).to_frame()
        for one in items.fragments
    ]
    if not parts:
        return ()
    values = pl.concat(parts, how="vertical_relaxed").to_series()
    return tuple(tags_of(values, column, items.sources[0].name)["tag"].unique().sort())
