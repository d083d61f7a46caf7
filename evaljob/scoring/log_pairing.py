"""Whether a long log's models scored the same rows. If one lacks some, its user's values differ for that alone."""

import polars as pl

from evaljob.scoring.context import Context
from evaljob.scoring.impressions import Impressions
from evaljob.scoring.rules import Rule


def audit_pairing(shown: Impressions, context: Context) -> None:
    """Of the users whom several trainings share."""
    users, rows = len(shown.users), pl.col("rows")
    shared = (
        shown.counts.to_frame("rows")
        .with_columns(user=pl.int_range(pl.len()) % users)
        .filter(rows > 0)
        .group_by("user")
        .agg(trainings=pl.len(), fewest=rows.min(), most=rows.max())
        .filter(pl.col("trainings") > 1)
    )
    context.audit.fired[Rule.ROWS_DIFFER, "log", None] = shared.filter(pl.col("fewest") < pl.col("most")).height
    if "row_id" in shown.groups:
        ids = pl.DataFrame({"user": shown.slots.cast(pl.Int64) % users, "row_id": shown.groups.column("row_id")})
        scored = ids.with_columns(slot=shown.slots).group_by("user", "row_id").agg(by=pl.col("slot").n_unique())
        is_common = scored.join(shared, on="user").select(pl.col("by") == pl.col("trainings")).to_series()
        counts = context.audit.inputs["log"]
        counts.common_rows += int(is_common.sum())
        counts.partial_rows += int((~is_common).sum())
        counts.pairable_rows += int(shared["fewest"].sum())
