"""A shard's part of the `per_user` table, written by its worker."""

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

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
    # As dictionaries, names are written without being spelt out for each row; they read back as text.
    labels = {"model": pa.DictionaryArray.from_arrays(frame["model"].to_arrow(), study.models)}
    if fold is not None:
        labels["fold"] = pa.DictionaryArray.from_arrays(np.full(len(frame), fold, np.int32), study.folds)
    values = {metric.name: frame[metric.name].to_arrow() for metric in study.metrics if metric.kind != "global"}
    has_numbers = frame["user_id"].dtype == pl.Int64
    with storage.create(path) as file:
        pq.write_table(
            pa.table({"user_id": frame["user_id"].to_arrow(), **labels, **values}),
            file,
            use_dictionary=[*labels, *(name for name, column in values.items() if _repeats_often(column))],
            column_encoding={"user_id": "DELTA_BINARY_PACKED"} if has_numbers else None,
            write_statistics=list(labels),
            store_schema=False,
        )


def _repeats_often(column: pa.Array) -> bool:
    sample = column[:4096].to_numpy(zero_copy_only=False)
    return len(np.unique(sample)) < len(sample) / 4
