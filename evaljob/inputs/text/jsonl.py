"""The rows of a JSON Lines file, with JSON's types. Polars parses them."""

import contextlib
import json
import re
from collections.abc import Iterator

import msgspec
import polars as pl

from evaljob.errors import InputError
from evaljob.inputs.text.file import TextFile

_FLAT = {pl.Int64(), pl.Float64(), pl.String(), pl.Boolean()}


def chunks(file: TextFile) -> Iterator[pl.DataFrame]:
    line, schema = 1, pl.Schema()
    for block in file.blocks():
        if not block.isspace():
            try:
                chunk = _parse(block, schema)
                chunk = chunk.cast({name: _storable(dtype) for name, dtype in chunk.schema.items()}, strict=False)
                schema = _widened(schema, chunk, block)
            except (pl.exceptions.PolarsError, TypeError) as error:
                raise _fault(block, line, file.path, error) from None
            yield chunk
        line += block.count("\n")


def _parse(block: str, schema: pl.Schema) -> pl.DataFrame:
    """Inferring the types is most of the work, so those of the earlier lines are tried first."""
    if schema and set(schema.dtypes()) <= _FLAT and "\\u003" not in block:
        with contextlib.suppress(pl.exceptions.PolarsError):
            rows = pl.read_ndjson(block.encode(), schema=schema)
            # Polars would drop a new key in silence; but each key has a colon.
            in_text = sum(text.str.count_matches(":", literal=True).sum() for text in rows.select(pl.col(pl.String)))
            if not any(map(pl.Series.has_nulls, rows)) and block.count(":") == rows.height * rows.width + in_text:
                return rows
    return pl.read_ndjson(block.encode(), infer_schema_length=None)


def _widened(schema: pl.Schema, chunk: pl.DataFrame, block: str) -> pl.Schema:
    """Types that hold the earlier lines and a chunk. Polars would also make a list of a value, or text of a list."""
    for column in chunk:
        old, new = schema.get(column.name, pl.Null()), column.dtype
        nested = re.escape(json.dumps(column.name, ensure_ascii=False)) + r"\s*:\s*[\[{]"
        hides_lists = new == pl.String and column.str.contains(r"^[\[{]").any() and re.search(nested, block)
        kinds = {dtype.base_type() if dtype.is_nested() else "value" for dtype in (old, new) if dtype != pl.Null}
        if hides_lists or len(kinds) > 1:
            raise TypeError(f"{column.name!r} is a list or an object in only some lines")
    return pl.concat([pl.DataFrame(schema=schema), chunk.clear()], how="diagonal_relaxed").schema


def _storable(dtype: pl.DataType) -> pl.DataType:
    """Parquet has no 128-bit integers, whose digits text keeps exactly, and no object without keys."""
    if isinstance(dtype, pl.List):
        return pl.List(_storable(dtype.inner))  # type: ignore[arg-type]
    if isinstance(dtype, pl.Struct):
        fields = {name: _storable(inner) for name, inner in dtype.to_schema().items()}  # type: ignore[arg-type]
        return pl.Struct(fields or {"_": pl.Null()})
    return pl.String() if dtype in (pl.Int128, pl.UInt128) else dtype


def _fault(block: str, first: int, path: str, cause: Exception) -> InputError:
    """Polars does not say which line it refuses."""
    for number, line in enumerate(block.split("\n"), first):
        try:
            msgspec.json.decode(line.strip() or "{}", type=dict)
        except msgspec.DecodeError:
            return InputError(
                f"{path}, line {number:,} is not a whole JSON object: {line[:80]!r}. If the file is cut off, write it "
                "again. NaN is not JSON: write null. For a JSON array, write one object a line: in pandas, "
                'to_json(orient="records", lines=True).'
            )
    return InputError(f"{path} has values that fit no one type: {cause}. Give each key one type in every line.")
