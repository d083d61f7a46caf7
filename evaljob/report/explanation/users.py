"""Two models' values for each user, read one stored file at a time so that memory does not grow with the users."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from evaljob.errors import InputError
from evaljob.report.explanation.records import User
from evaljob.report.findings import Findings
from evaljob.results import runs
from evaljob.results.tables import segment_columns


@dataclass(frozen=True)
class Users:
    findings: Findings
    metric: str
    pair: tuple[str, str]
    conditions: tuple[pl.Expr, ...] = ()

    @cached_property
    def columns(self) -> dict[str, str]:
        """Each stored segment's column in `per_user`."""
        manifest = self.findings.results.manifest
        return segment_columns(manifest["job"]["segments"], manifest["metrics"]) if self.findings.explains else {}

    @cached_property
    def are_paired(self) -> bool:
        """As in the pair's own tests or, if it had none, in those of either model. Separate arms have no wins."""
        tests = self.findings.results.pairwise.filter(metric=self.metric).drop_nulls("difference")
        sides = pl.col("model_a", "model_b").is_in(self.pair)
        own = tests.filter(pl.all_horizontal(sides))
        return not (own if own.height else tests.filter(pl.any_horizontal(sides)))["wins"].has_nulls()

    def where(self, condition: pl.Expr) -> "Users":
        return replace(self, conditions=(*self.conditions, condition))

    def parts(self) -> Iterator[pl.DataFrame]:
        """`user_id`, `fold`, the values `a` and `b`, and each segment's column under its number.

        These are the users of the pair's test. Between separate arms, each has one of the two values.
        """
        value, is_a = pl.col("value"), pl.col("model") == self.pair[0]
        keys = ["user_id", "fold"] if self.findings.is_over_folds else ["user_id"]
        fold = pl.col("fold").cast(pl.String) if self.findings.is_over_folds else pl.lit("")
        segments = {str(at): pl.selectors.by_name(column) for at, column in enumerate(self.columns.values())}
        for part in runs.per_user_parts(self.findings.results):
            rows = part.select("user_id", "model", fold=fold, value=pl.selectors.by_name(self.metric), **segments)
            rows = rows.filter(
                pl.col("model").is_in(self.pair), pl.col("fold").str.to_lowercase() != "holdout", *self.conditions
            )
            if self.are_paired:
                rows = rows.drop_nulls("value")
                rows = rows.filter(is_a).rename({"value": "a"}).join(rows.filter(~is_a).select(*keys, b=value), keys)
            else:
                rows = rows.filter(pl.len().over(keys) == 1).drop_nulls("value")
                rows = rows.with_columns(a=pl.when(is_a).then(value), b=pl.when(~is_a).then(value))
            try:
                yield rows.collect()
            except (OSError, pl.exceptions.ComputeError):
                raise InputError(
                    "The run's per_user table is missing or damaged. Run the job again to explain it."
                ) from None

    def extremes(self, most: int) -> list[User]:
        """Those for whom a is furthest below b, then those for whom it is furthest above."""
        gap, keys, kept = pl.col("difference"), ["user_id", "fold"], list[pl.DataFrame]()
        for part in self.parts():
            rows = part.select(
                "user_id",
                pl.col("fold").replace("", None),
                value_a="a",
                value_b="b",
                difference=pl.col("a") - pl.col("b"),
            )
            rows = pl.concat([*kept, rows])
            # Only those at an end are sorted, which is the slow step.
            ends = {
                side: rows.filter(side * gap < 0, side * gap <= (side * gap).bottom_k(most).max()) for side in (1, -1)
            }
            kept = [end.bottom_k(most, by=[side * gap, *keys]) for side, end in ends.items()]
        return [User(*row) for row in pl.concat(kept).sort(gap, *keys).rows()]
