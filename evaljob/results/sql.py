"""SQL over the results, and its answer as text."""

import json
import re
from typing import Any

import polars as pl
from rich.cells import cell_len

from evaljob.errors import InputError, unknown
from evaljob.results import runs
from evaljob.results.tables import SCHEMAS

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"^[+-]?\d+(\.\d+)?$"
_CONTROLS = [*range(32), *range(127, 160), *range(0x202A, 0x202F), *range(0x2066, 0x206A)]
_ESCAPES = {chr(code): ascii(chr(code))[1:-1] for code in _CONTROLS}


def query(output: str, sql: str) -> pl.DataFrame:
    """Ask the tables of the latest run, and `history`, in Polars' SQL."""
    results = runs.open_run(runs.latest(output))
    tables = {name: getattr(results, name) for name in (*SCHEMAS, "per_user")}
    # History reads a file for each date.
    tables["history"] = runs.history(output) if "history" in sql.lower() else results.summary.clear()
    try:
        return pl.SQLContext(tables).execute(sql, eager=True)
    except (pl.exceptions.PolarsError, FileNotFoundError) as error:
        reason = str(error).partition("\n\nResolved plan")[0].strip()
        if missing := re.search(r"relation '(.*)' was not found", reason):
            raise unknown("table", missing[1], tables) from None
        hint = "Text goes in 'single quotes', and a column such as \"ndcg@10\" in double quotes."
        if isinstance(error, FileNotFoundError) or reason.startswith("parquet"):
            hint = f"A file in {results.path}/per_user may be missing or damaged. If so, run the job again."
        raise InputError(f"The query failed: {reason}\n{hint}") from None


def to_text(frame: pl.DataFrame, format: str) -> str:
    """Every row and every digit, as "table", "csv" or "json"."""
    if format == "json":
        return frame.write_json() + "\n"
    return _csv(frame) if format == "csv" else _table(frame)


def _flat(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested():
        return pl.Series(column.name, [_cell(value) or None for value in column.to_list()], pl.String)
    return column


def _cell(value: Any) -> str:
    if isinstance(value, list | dict | bool):
        return json.dumps(value, default=str, ensure_ascii=False)
    return "" if value is None else str(value)


def _csv(frame: pl.DataFrame) -> str:
    def inert(text: pl.Expr) -> pl.Expr:
        # A spreadsheet would run a model named =cmd(), and a terminal would obey an escape.
        text = text.str.replace_many({raw: shown for raw, shown in _ESCAPES.items() if raw not in "\t\n\r"})
        is_formula = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
        return pl.when(is_formula).then("'" + text).otherwise(text).name.keep()

    # The names go through the same escapes as the values, as a row of their own.
    header = pl.DataFrame([frame.columns], orient="row")
    parts = (header, pl.DataFrame([_flat(column) for column in frame]))
    return "".join(
        part.with_columns(inert(pl.nth(i)) for i, kind in enumerate(part.dtypes) if kind == pl.String).write_csv(
            include_header=False
        )
        for part in parts
    )


def _table(frame: pl.DataFrame) -> str:
    """Aligned by the room that characters take in a terminal."""
    escapes = str.maketrans(_ESCAPES)
    columns = []
    for column in frame:
        cells = [text.translate(escapes) for text in (column.name, *map(_cell, column.to_list()))]
        width = max(map(cell_len, cells))
        cells.insert(1, "-" * width)
        gaps = (" " * (width - cell_len(cell)) for cell in cells)
        right = column.dtype.is_numeric()
        columns.append([gap + cell if right else cell + gap for cell, gap in zip(cells, gaps, strict=True)])
    return "".join("  ".join(row).rstrip() + "\n" for row in zip(*columns, strict=True))
