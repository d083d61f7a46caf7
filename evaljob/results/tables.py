"""The tables of a run, and their columns."""

from dataclasses import dataclass
from typing import Any

import polars as pl


def _schema(**kinds: str) -> pl.Schema:
    types = {"text": pl.String(), "real": pl.Float64(), "whole": pl.Int64(), "flag": pl.Boolean()}
    columns = [(name, types[kind.rstrip("_")]) for kind, names in kinds.items() for name in names.split()]
    return pl.Schema([*columns, ("run_id", pl.String()), ("date", pl.Date())])


SCHEMAS = {
    "summary": _schema(text="segment model metric", real="value std ci_low ci_high", whole="n", real_="seed_std"),
    "pairwise": _schema(
        text="segment metric test model_a model_b",
        real="difference ci_low ci_high lift effect_size detectable_effect",
        whole="wins ties losses n",
        real_="statistic df p_value p_adjusted p_guarded log10_p",
        text_="verdict reason",
        flag="is_primary",
    ),
    "omnibus": _schema(
        text="segment metric test", flag="is_primary", real="statistic df1 df2 p_value log10_p effect_size"
    ),
    # level is "note" for a rule at its ordinary work, "warning" for what may mislead.
    "audit": _schema(text="input model rule", whole="count", text_="message level"),
    "gates": _schema(
        text="segment metric model condition target", flag="passed", real="value reference", text_="message"
    ),
    # kind "score": x is the per-user value of `metric`. "residual": x is actual − prediction.
    # "prediction_actual" and "prediction_residual": x is the prediction, y the other.
    "bins": _schema(text="model kind metric", real="x_low x_high y_low y_high", whole="count"),
    "residuals": _schema(
        text="model",
        whole="n",
        real="bias bias_bottom_tenth bias_top_tenth std std_bottom_tenth std_top_tenth skew excess_kurtosis "
        "spread_correlation",
    ),
    "holdout": _schema(text="model metric", real="folds holdout gap"),
}


@dataclass(frozen=True)
class Results:
    """What a run found. `path` is its folder, or None if nothing was stored."""

    summary: pl.DataFrame
    pairwise: pl.DataFrame
    omnibus: pl.DataFrame
    audit: pl.DataFrame
    gates: pl.DataFrame
    bins: pl.DataFrame
    residuals: pl.DataFrame
    holdout: pl.DataFrame
    per_user: pl.LazyFrame | pl.DataFrame
    manifest: dict[str, Any]
    path: str | None

    @property
    def passed(self) -> bool:
        """Whether every gate passed."""
        return self.gates["passed"].all()
