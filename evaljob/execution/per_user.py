"""A shard's part of the `per_user` table, written by its worker."""

import polars as pl
import pyarrow.parquet as pq

from evaljob import storage
from evaljob.kernels.arrays import Array, column_of
from evaljob.plan.evaluation import EvaluationPlan, Family
from evaljob.results.tables import segment_columns
from evaljob.scoring.user_values import UserValues


def _segment_columns(plan: EvaluationPlan) -> list[str]:
    segments = plan.job.segments if plan.job.explain else []
    return [*segment_columns(segments, (metric.name for metric in plan.metrics)).values()]


def frame_of(
    plan: EvaluationPlan, family: Family, scored: UserValues, values: dict[str, Array], served: Array | None
) -> pl.DataFrame:
    users = scored.users.alias("user_id").cast(pl.String if "user_id" in plan.text_ids else scored.users.dtype)
    labels = pl.Series([one.value or "" for one in plan.segments])
    of_users = [users] + [
        labels.cast(pl.Enum(labels.unique(maintain_order=True))).gather(numbers).alias(name)
        for name, numbers in zip(_segment_columns(plan), scored.segments, strict=False)
    ]
    if not values and plan.rows_are_units(family):
        users, of_users, served = users.clear(), [column.clear() for column in of_users], None
    models = pl.Series("model", family.models, pl.Enum(plan.models))
    columns = [
        *(pl.concat([column] * len(models), rechunk=True) for column in of_users),
        pl.concat([models.new_from_index(at, len(users)) for at in range(len(models))], rechunk=True),
        *(column_of(name, own) for name, own in values.items()),
    ]
    return pl.DataFrame(columns) if served is None or served.all() else pl.DataFrame(columns).filter(served.ravel())


def store(plan: EvaluationPlan, fold: int | None, frames: list[pl.DataFrame], path: str) -> None:
    frame, segments = frames[0], _segment_columns(plan)
    for other in frames[1:]:
        frame = frame.join(other, ["user_id", "model", *segments], "full", coalesce=True).sort("model", "user_id")
    labels = {"model": frame["model"]}
    if fold is not None:
        labels["fold"] = pl.Series(plan.folds, dtype=pl.Enum(plan.folds)).new_from_index(fold, frame.height)
    labels |= {name: frame[name] for name in segments}
    values = {name: frame[name] for name in plan.per_user_metrics}
    table = pl.DataFrame({"user_id": frame["user_id"], **labels, **values})
    # Arrow stores ascending ids as differences, which takes a third of Polars' time. Labels read back as text.
    as_differences = {"user_id": "DELTA_BINARY_PACKED"} if table["user_id"].dtype == pl.Int64 else None
    with storage.create(path) as file:
        pq.write_table(
            table.to_arrow(),
            file,
            use_dictionary=list(labels),
            column_encoding=as_differences,
            write_statistics=False,
            write_batch_size=1 << 14,
            store_schema=False,
        )
