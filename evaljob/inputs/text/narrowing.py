"""Text as numbers, where that loses nothing. They are stored and read several times as fast, and have an order."""

import polars as pl

_WIDENING = [pl.Int64(), pl.Float64(), pl.String()]


def as_integers(text: pl.Series) -> pl.Series | None:
    """Only if each would be written back as it is: "007" and "+7" are ids of their own."""
    if _cast(text.head(100), pl.Int64()) is None or (integers := _cast(text, pl.Int64())) is None:
        return None
    odd = text.filter(text < "1")  # a sign or a zero comes first
    return integers if odd.cast(pl.Int64).cast(pl.String).equals(odd) else None


def as_floats(text: pl.Series) -> pl.Series | None:
    floats = _cast(text, pl.Float64())
    return floats if floats is not None and fits_float(floats) else None


def fits_float(numbers: pl.Series) -> bool:
    """Whether they are finite, and so small that a Float64 holds every whole one."""
    return numbers.is_between(-(2**53), 2**53, "none").all()


def _cast(text: pl.Series, dtype: pl.DataType) -> pl.Series | None:
    numbers = text.cast(dtype, strict=False)
    return numbers if numbers.null_count() == text.null_count() else None


def widen(schema: pl.Schema, chunk: pl.DataFrame) -> pl.Schema:
    """Types that hold both the earlier rows and a chunk."""
    return pl.Schema(
        {name: max(dtype, schema.get(name, dtype), key=_WIDENING.index) for name, dtype in chunk.schema.items()}
    )
