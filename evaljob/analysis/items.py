"""The `items` table: each item's counts under each model, over all folds but the holdout."""

import polars as pl

from evaljob.plan.evaluation import EvaluationPlan
from evaljob.scoring.items import COUNTS
from evaljob.stats.summary import Sums


def items_table(plan: EvaluationPlan, counts: Sums) -> pl.DataFrame:
    """A model's counts are the means over its seeds."""
    assert plan.explained is not None
    models = pl.Series("model", [training.model for training in plan.family_of(plan.explained).trainings])
    trainings = models.to_frame().with_columns(training=pl.int_range(pl.len()), seeds=pl.len().over("model"))
    item = pl.col("item_id").cast(pl.String if "item_id" in plan.text_ids else plan.item_type)
    return (
        counts.frame.join(trainings, "training")
        .group_by("model", item)
        .agg(pl.col(COUNTS).sum() / pl.col("seeds").first())
        .with_columns(pl.col("relevant").round().cast(pl.Int64))
        .sort("model", "item_id")
    )
