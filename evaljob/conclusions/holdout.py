"""The `holdout` table: the fold of that name, against the mean over the others."""

import polars as pl

from evaljob.conclusions.design import cross_validated
from evaljob.scoring.study import ALL, Study


def holdout_table(study: Study, summary: pl.DataFrame) -> pl.DataFrame:
    names = [study.within_fold(fold, ALL) for fold in range(study.fold_count) if fold not in cross_validated(study)]
    means = summary.filter(segment=ALL).select("model", "metric", folds="value")
    held_out = summary.filter(pl.col("segment").is_in(names)).select("model", "metric", holdout="value")
    folds, holdout = pl.col("folds"), pl.col("holdout")
    gap = pl.when(holdout == folds).then(0.0).otherwise((holdout - folds) / folds.abs())
    return means.join(held_out, ["model", "metric"], maintain_order="left").with_columns(gap=gap)
