import polars as pl

import evaljob


@evaljob.metric("hits")
def attention(half_life: float = 5.0) -> pl.Expr:
    """Σ over hits of 0.5^((position − 1) / half_life)"""
    return (pl.col("hit") * 0.5 ** ((pl.col("position") - 1) / half_life)).sum()
