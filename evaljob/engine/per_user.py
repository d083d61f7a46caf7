"""A shard's part of the `per_user` table, written by its worker."""

import base64

import numpy as np
import polars as pl

from evaljob import storage
from evaljob.arrays import Array
from evaljob.scoring.study import Family, Scored, Study


def frame_of(study: Study, family: Family, scored: Scored, values: dict[str, Array]) -> pl.DataFrame:
    """With each model as its number in Study.models."""
    numbers = np.array([study.models.index(model) for model in family.models], np.int32)
    columns = [
        pl.concat([scored.users.alias("user_id")] * len(numbers), rechunk=True),
        pl.Series("model", np.repeat(numbers, len(scored.users))),
        *(pl.Series(name, one.ravel(), nan_to_null=bool(np.isnan(one.sum()))) for name, one in values.items()),
    ]
    frame = pl.DataFrame(columns)
    return frame if scored.served is None or scored.served.all() else frame.filter(scored.served.ravel())


def store(study: Study, fold: int | None, frames: list[pl.DataFrame], path: str) -> None:
    frame = frames[0]
    for other in frames[1:]:
        frame = frame.join(other, ["user_id", "model"], "full", coalesce=True).sort("model", "user_id")
    labels = {"model": pl.Series(study.models, dtype=pl.Enum(study.models)).gather(frame["model"])}
    if fold is not None:
        labels["fold"] = pl.Series(study.folds, dtype=pl.Enum(study.folds)).new_from_index(fold, frame.height)
    values = {metric.name: frame[metric.name] for metric in study.metrics if metric.kind != "global"}
    table = pl.DataFrame({"user_id": frame["user_id"], **labels, **values})
    # An Enum is written three times as fast as text, to the same bytes. The stored schema makes it read back as text.
    as_text = table.clear().cast(dict.fromkeys(labels, pl.String)).to_arrow().schema
    metadata = {"ARROW:schema": base64.b64encode(as_text.serialize()).decode()}
    with storage.create(path) as file:
        table.write_parquet(file, compression="snappy", statistics=False, row_group_size=1 << 20, metadata=metadata)
