"""The `holdout` table: the fold of that name, against the mean over the others."""

import polars as pl

from evaljob.plan.evaluation import ALL, EvaluationPlan


def holdout_table(plan: EvaluationPlan, summary: pl.DataFrame) -> pl.DataFrame:
    names = [plan.segment_name(fold, 0) for fold in range(plan.fold_count) if fold not in plan.averaged_folds]
    means = summary.filter(segment=ALL).select("model", "metric", folds="value")
    held_out = summary.filter(pl.col("segment").is_in(names)).select("model", "metric", holdout="value")
    folds, holdout = pl.col("folds"), pl.col("holdout")
    gap = pl.when(holdout == folds).then(0.0).otherwise((holdout - folds) / folds.abs())
    return means.join(held_out, ["model", "metric"], maintain_order="left").with_columns(gap=gap)
