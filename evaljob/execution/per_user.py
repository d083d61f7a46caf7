"""A shard's part of the `per_user` table, written by its worker."""

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from evaljob import storage
from evaljob.kernels.arrays import Array
from evaljob.plan.evaluation import EvaluationPlan, Family, Scored


def frame_of(plan: EvaluationPlan, family: Family, scored: Scored, values: dict[str, Array]) -> pl.DataFrame:
    """With each model as its number in EvaluationPlan.models."""
    numbers = np.array([plan.models.index(model) for model in family.models], np.int32)
    users = scored.users.cast(pl.String) if "user_id" in plan.text_ids else scored.users
    columns = [
        pl.concat([users.alias("user_id")] * len(numbers), rechunk=True),
        pl.Series("model", np.repeat(numbers, len(scored.users))),
        *(pl.Series(name, one.ravel(), nan_to_null=bool(np.isnan(one.sum()))) for name, one in values.items()),
    ]
    frame = pl.DataFrame(columns)
    return frame if scored.served is None or scored.served.all() else frame.filter(scored.served.ravel())


def store(plan: EvaluationPlan, fold: int | None, frames: list[pl.DataFrame], path: str) -> None:
    frame = frames[0]
    for other in frames[1:]:
        frame = frame.join(other, ["user_id", "model"], "full", coalesce=True).sort("model", "user_id")
    labels = {"model": pl.Series(plan.models, dtype=pl.Enum(plan.models)).gather(frame["model"])}
    if fold is not None:
        labels["fold"] = pl.Series(plan.folds, dtype=pl.Enum(plan.folds)).new_from_index(fold, frame.height)
    values = {metric.name: frame[metric.name] for metric in plan.metrics if metric.kind != "global"}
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
