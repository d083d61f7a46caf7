"""The `summary` table: each model's value of each metric in each segment."""

import polars as pl

from evaljob.analysis.estimates import Estimate
from evaljob.analysis.rows import Rows
from evaljob.stats.seeds import Seeds


def summary_table(estimates: list[Estimate]) -> pl.DataFrame:
    rows = Rows("summary")
    for one in estimates:
        seed_std = Seeds.of(one.by_training, one.family.seeds).variance ** 0.5 if one.family.seeds else None
        if one.evidence and one.evidence.recipe.units_are_seeds and one.evidence.kind != "folds":
            seed_std = one.columns["std"]
        rows.add(segment=one.segment, metric=one.metric.name, model=one.family.models, seed_std=seed_std, **one.columns)
    return rows.frame()
