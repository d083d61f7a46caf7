"""A first pass over a shard, for jobs that need the catalogue: which items there are, and who had them in train."""

import polars as pl

from evaljob.metrics.tables import COLUMN_NEEDS
from evaljob.scoring.catalogue import ItemCounts
from evaljob.scoring.context import Context
from evaljob.scoring.study import Study
from evaljob.stats.summary import Sums


def needs_item_counts(study: Study) -> bool:
    wants_catalogue = _ranks_among_items(study) or ("in_catalogue" in study.columns and "items" not in study.layouts)
    wants_popularity = any(COLUMN_NEEDS.get(column) == "train" for column in study.columns - {"seen"})
    return wants_catalogue or wants_popularity or ("train" in study.layouts and "activity" in study.job.segments)


def _ranks_among_items(study: Study) -> bool:
    return "recommendations" in study.layouts and any(metric.table == "relevant" for metric in study.metrics)


def count_items(context: Context) -> ItemCounts:
    study, shard, parts, lengths = context.study, context.shard, [], pl.Series("length", [], pl.Int64)
    if "train" in study.layouts:
        parts.append(context.train.groups.column("item_id").value_counts(name="item_users").with_columns(held=1))
        lengths = context.train.groups.keys["length"]
    for table in {"truth", "log"} & set(study.layouts):
        parts.append(shard.read(table).rows.select(pl.col("item_id").unique()).with_columns(item_users=0, held=1))
    for trainings in shard.batches if _ranks_among_items(study) else ():
        items = shard.read("recommendations", trainings).rows.select(pl.col("item_id").unique())
        parts.append(items.with_columns(item_users=0, held=0))
    items = pl.concat(part.cast({"item_users": pl.Int64, "held": pl.Int64}) for part in parts)
    activity = lengths.value_counts(name="users").cast(pl.Int64)
    return ItemCounts(Sums.of(items, ("item_id",)), Sums(activity, ("length",)))
