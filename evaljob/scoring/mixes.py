"""How far the mix of a list's items lies from that of its user's train items."""

import polars as pl

from evaljob.kernels.groups import Groups
from evaljob.kernels.indexes import index_in, take
from evaljob.scoring.context import Context
from evaljob.scoring.lists import Batch

_SMOOTHING = 0.01


class Mixes:
    """By the values of one column of [items]."""

    def __init__(self, context: Context, column: str) -> None:
        tags = context.catalogue.tags[column]
        self.tags = tags.with_columns(pl.col("tag").rank("dense"), share=1 / pl.len().over("item_id"))
        self.users, self.of_train = context.train.users, self._mix(context.train.groups, "owner").collect()

    def _mix(self, groups: Groups, key: str) -> pl.LazyFrame:
        share = pl.col("share")
        rows = groups.frame(key, "item_id").lazy().join(self.tags.lazy(), "item_id")
        return rows.group_by(key, "tag").agg(share.sum()).with_columns(share / share.sum().over(key))

    def divergence(self, batch: Batch, top: Groups) -> pl.Series:
        """For each list; null if its user has no mix."""
        owners = take(index_in(self.users, batch.users), batch.keys["user_index"])
        p, q = pl.col("share"), pl.col("share_right").fill_null(0)
        found = (
            pl.LazyFrame({"owner": owners})
            .with_columns(list_index=pl.int_range(pl.len()))
            .join(self.of_train.lazy(), "owner")
            .join(self._mix(top, "list_index"), ["list_index", "tag"], "left")
            .group_by("list_index")
            # Rounded, so that equal mixes give 0 in any order of their rows.
            .agg((p * (p / ((1 - _SMOOTHING) * q + _SMOOTHING * p)).log()).sum().round(14).abs())
            .collect()
        )
        return take(found["share"], index_in(found["list_index"], pl.int_range(len(batch), eager=True)))
