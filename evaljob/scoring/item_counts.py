"""A first pass over a shard, for jobs that need the catalogue: which items there are, and who had them in train."""

import polars as pl

from evaljob.metrics.schemas import COLUMN_NEEDS
from evaljob.plan.evaluation import EvaluationPlan
from evaljob.scoring.catalogue import ItemCounts
from evaljob.scoring.context import Context
from evaljob.scoring.interactions import Interactions
from evaljob.stats.summary import Sums


def needs_item_counts(plan: EvaluationPlan) -> bool:
    wants_catalogue = _ranks_among_items(plan) or ("in_catalogue" in plan.columns and "items" not in plan.inputs)
    wants_popularity = any(COLUMN_NEEDS.get(column) == "train" for column in plan.columns - {"seen", "divergence"})
    wants_popularity |= any(reference.kind != "repeat" for reference in plan.references.values())
    wants_popularity |= plan.slices_by_popularity
    wants_catalogue |= _wants_top_grade(plan)
    return wants_catalogue or wants_popularity or ("train" in plan.inputs and "activity" in plan.job.segments)


def _wants_top_grade(plan: EvaluationPlan) -> bool:
    return any("cascade" in metric.columns and not metric.top_grade for metric in plan.metrics)


def _ranks_among_items(plan: EvaluationPlan) -> bool:
    return "recommendations" in plan.inputs and any(metric.table == "relevant" for metric in plan.metrics)


def count_items(context: Context) -> ItemCounts:
    plan, shard, parts, lengths = context.plan, context.shard, [], pl.Series("length", [], pl.Int64)
    if "train" in plan.inputs:
        parts.append(context.train.groups.column("item_id").value_counts(name="item_users").with_columns(held=1))
        lengths = context.train.groups.keys["length"]
    for input in (one for one in ("truth", "log") if one in plan.inputs and "item_id" in plan.inputs[one].columns):
        parts.append(shard.read(input).rows.select(pl.col("item_id").unique()).with_columns(item_users=0, held=1))
    for trainings in shard.batches if _ranks_among_items(plan) else ():
        items = shard.read("recommendations", trainings).rows.select(pl.col("item_id").unique())
        parts.append(items.with_columns(item_users=0, held=0))
    items = pl.concat(part.cast({"item_users": pl.Int64, "held": pl.Int64}) for part in parts)
    activity = lengths.value_counts(name="users").cast(pl.Int64)
    return ItemCounts(Sums.of(items, ("item_id",)), Sums(activity, ("length",)), _recent(context), _grades(context))


def _grades(context: Context) -> tuple[float, ...]:
    """This shard's highest rating, if it is wanted."""
    plan, input = context.plan, "log" if context.plan.job.log else "truth"
    if not _wants_top_grade(plan):
        return ()
    groups = context.shard.read(input)
    if plan.job.truth and plan.job.truth.repeats == "sum":
        groups = Interactions.of(groups, by_list=plan.has_several_lists).once_each("sum", "").groups
    return tuple(groups.column("rating").top_k(1)) if "rating" in groups else ()


def _recent(context: Context) -> Sums | None:
    """The last days of this shard's train rows include all that it has of the last days of the whole."""
    days = max((one.option for one in context.plan.references.values() if one.kind == "trending"), default=0)
    if not days:
        return None
    day = pl.col("timestamp").dt.date().to_physical().alias("day")
    rows = context.train.groups.rows.lazy().select("item_id", day).filter(pl.col("day") > pl.col("day").max() - days)
    return Sums(rows.group_by("item_id", "day").agg(users=pl.len().cast(pl.Int64)).collect(), ("item_id", "day"))
