"""The rows of a JSON Lines file, with JSON's types."""

import json
import re
from collections.abc import Iterator
from typing import NoReturn, TextIO

import polars as pl

from evaljob.errors import InputError
from evaljob.inputs.text import stream


def chunks(text: TextIO, path: str) -> Iterator[pl.DataFrame]:
    line, chunk = 1, None
    while block := stream.block(text):
        if not block.isspace():
            chunk = None if chunk is None else _like(chunk, block)
            chunk = _inferred(block, line, path) if chunk is None else chunk
            _refuse_nested_among_text(chunk, block, path)
            yield chunk
        line += block.count("\n")


def _inferred(block: str, line: int, path: str) -> pl.DataFrame:
    try:
        return pl.read_ndjson(block.encode(), infer_schema_length=None)
    except pl.exceptions.PolarsError as error:
        raise _fault(block, line, path) or _mixed(path, error) from None


def _refuse_nested_among_text(chunk: pl.DataFrame, block: str, path: str) -> None:
    """Polars would store the list or the object as text."""
    for text in chunk.select(pl.col(pl.String)):
        key = re.escape(json.dumps(text.name, ensure_ascii=False))
        if text.str.contains(r"^[\[{]").any() and re.search(rf"{key}\s*:\s*[\[{{]", block):
            raise _mixed(path, f"{text.name!r} is text in some lines and a list or an object in others")


def _like(previous: pl.DataFrame, block: str) -> pl.DataFrame | None:
    """The rows, if they have the keys and types of the previous ones. Inferring those is most of the work."""
    if not set(previous.dtypes) <= {pl.Int64(), pl.Float64(), pl.String(), pl.Boolean()} or "\\u003" in block:
        return None
    try:
        rows = pl.read_ndjson(block.encode(), schema=previous.schema)
    except pl.exceptions.PolarsError:
        return None
    # Polars would drop a new key in silence; but each key has a colon.
    in_text = sum(int(text.str.count_matches(":", literal=True).sum()) for text in rows.select(pl.col(pl.String)))
    is_full = not any(column.has_nulls() for column in rows)
    return rows if is_full and block.count(":") == rows.height * rows.width + in_text else None


def widen(schema: pl.Schema, chunk: pl.DataFrame, path: str) -> pl.Schema:
    """Types that hold both the earlier rows and a chunk."""
    types = dict(schema)
    for name, dtype in chunk.schema.items():
        old, new = types.get(name, pl.Null()), _storable(dtype)
        if pl.Null not in (old, new) and old.is_nested() != new.is_nested():
            raise _mixed(path, f"{name!r} is {old} in some lines and {new} in others")
        try:
            both = pl.concat([pl.DataFrame(schema={name: each}) for each in (old, new)], how="vertical_relaxed")
        except pl.exceptions.PolarsError:
            raise _mixed(path, f"{name!r} is {old} in some lines and {new} in others") from None
        types[name] = both.schema[name]
    return pl.Schema(types)


def _storable(dtype: pl.DataType) -> pl.DataType:
    """Parquet has no 128-bit integers, whose digits text keeps exactly, and no object without keys."""
    if isinstance(dtype, pl.List):
        return pl.List(_storable(dtype.inner))  # type: ignore[arg-type]
    if isinstance(dtype, pl.Struct):
        fields = {name: _storable(inner) for name, inner in dtype.to_schema().items()}  # type: ignore[arg-type]
        return pl.Struct(fields or {"_": pl.Null()})
    return pl.String() if dtype in (pl.Int128, pl.UInt128) else dtype


def _fault(block: str, first: int, path: str) -> InputError | None:
    """Polars does not say which line it refuses."""

    def refuse(constant: str) -> NoReturn:
        raise ValueError(f"{constant} is not JSON; write null")

    for number, line in enumerate(block.split("\n"), first):
        if line.lstrip().startswith("["):
            return InputError(
                f"{path}, line {number:,} starts a JSON array. Write JSON Lines, one object a line: "
                'in pandas, to_json(orient="records", lines=True).'
            )
        try:
            if line.strip() and not isinstance(json.loads(line, parse_constant=refuse), dict):
                raise ValueError("it is a lone value")
        except ValueError as error:
            return InputError(
                f"{path}, line {number:,} is not a whole JSON object ({getattr(error, 'msg', error)}): {line[:80]!r}. "
                "Write one object a line; if the file is cut off, write it again."
            )
    return None


def _mixed(path: str, detail: object) -> InputError:
    return InputError(f"{path} has values that fit no one type: {detail}. Give each key one type in every line.")
