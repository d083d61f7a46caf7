"""The tables of a run, each declared once. Publishing, opening and SQL follow from `Results`."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any

import polars as pl

STAMPS = {"run_id": pl.String(), "date": pl.Date()}  # the last columns of every table


def _columns(**kinds: str) -> dict[str, pl.DataType]:
    """Column names by type, in order. A type that comes again takes an underscore."""
    types = {"text": pl.String(), "real": pl.Float64(), "whole": pl.Int64(), "flag": pl.Boolean()}
    columns = {name: types[kind.rstrip("_")] for kind, names in kinds.items() for name in names.split()}
    return columns | STAMPS


@dataclass(frozen=True)
class Results:
    """What a run found. `path` is its folder, or None if nothing was stored."""

    summary: pl.DataFrame = field(
        metadata=_columns(text="segment model metric", real="value std ci_low ci_high", whole="n", real_="seed_std")
    )
    pairwise: pl.DataFrame = field(
        metadata=_columns(
            text="segment metric test model_a model_b",
            real="difference ci_low ci_high lift effect_size detectable_effect",
            whole="wins ties losses n",
            real_="statistic df p_value p_adjusted p_guarded log10_p",
            text_="verdict reason",
            flag="is_primary",
        )
    )
    omnibus: pl.DataFrame = field(
        metadata=_columns(
            text="segment metric test", flag="is_primary", real="statistic df1 df2 p_value log10_p effect_size"
        )
    )
    audit: pl.DataFrame = field(metadata=_columns(text="input model rule", whole="count", text_="message level"))
    gates: pl.DataFrame = field(
        metadata=_columns(
            text="segment metric model condition target", flag="passed", real="value reference", text_="message"
        )
    )
    # kind "score": x is the per-user value of `metric`. "residual": x is actual − prediction.
    # "prediction_actual" and "prediction_residual": x is the prediction, y the other.
    bins: pl.DataFrame = field(
        metadata=_columns(text="model kind metric", real="x_low x_high y_low y_high", whole="count")
    )
    residuals: pl.DataFrame = field(
        metadata=_columns(
            text="model",
            whole="n",
            real="bias bias_bottom_tenth bias_top_tenth std std_bottom_tenth std_top_tenth skew excess_kurtosis "
            "spread_correlation",
        )
    )
    holdout: pl.DataFrame = field(metadata=_columns(text="model metric", real="folds holdout gap"))
    # item_id is Int64 where the ids are integers.
    items: pl.DataFrame = field(metadata=_columns(text="model item_id", whole="relevant", real="exposure hits"))
    curves: pl.DataFrame = field(metadata=_columns(text="model kind", real="x y", whole="count"))
    per_user: pl.LazyFrame | pl.DataFrame
    manifest: dict[str, Any]
    path: str | None

    @property
    def passed(self) -> bool:
        """Whether every gate passed."""
        return self.gates["passed"].all()

    def _repr_html_(self) -> str:
        """What a notebook shows."""
        from evaljob.report import findings, html  # which build on this module

        return html.cell(findings.Findings(self))


SCHEMAS = {table.name: pl.Schema(table.metadata) for table in fields(Results) if table.metadata}


def segment_columns(segments: Iterable[str], metrics: Iterable[str]) -> dict[str, str]:
    """Each segment's column in `per_user`: its name, after "segment." if that is taken in any letter case."""
    taken, columns = {name.casefold() for name in ("user_id", "model", "fold", *metrics)}, {}
    for segment in dict.fromkeys(segments):
        columns[segment] = segment
        while columns[segment].casefold() in taken:
            columns[segment] = f"segment.{columns[segment]}"
        taken.add(columns[segment].casefold())
    return columns
