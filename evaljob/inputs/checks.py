"""Columns to our types, refusing values that would make a number wrong."""

import shlex
from dataclasses import dataclass
from typing import NoReturn

import polars as pl

from evaljob import limits
from evaljob.errors import InputError, counted, examples
from evaljob.inputs.columns import is_text
from evaljob.inputs.sources import LABELS, VALUE


def how_to_label(column: str) -> str:
    """The fix for a column of [scores] that holds no scores."""
    return (
        f'If it labels the rows, set columns = {{ user_id = "{column}" }} in [scores], or pass '
        f"--set {shlex.quote(f'scores.columns.user_id={column}')}. For splits that share training data, "
        f'set columns = {{ fold = "{column}" }} instead.'
    )


@dataclass(frozen=True)
class Checker:
    """For the rows of one piece. `columns` maps our names to the file's."""

    source: str
    columns: dict[str, str]
    is_whole_file: bool

    def refuse(self, frame: pl.DataFrame, name: str, is_bad: pl.Series, problem: str, fix: str) -> NoReturn:
        bad = frame.filter(is_bad)
        rows = int(bad["length"].sum()) if "length" in bad else bad.height
        shown = bad.drop("length", strict=False).rename(self.columns, strict=False).head(3)
        raise InputError(
            f"{self.source}: column {self.columns.get(name, name)!r} {problem} in "
            f"{'' if self.is_whole_file else 'at least '}{counted(rows, 'row')}, such as "
            f"{examples(shown.iter_rows(named=True))}. {fix}"
        )

    def without_nulls(self, frame: pl.DataFrame, names: list[str]) -> None:
        for name in names:
            if frame[name].has_nulls():
                fix = f"Fill them in, or leave them out with where = '\"{self.columns.get(name, name)}\" IS NOT NULL'."
                self.refuse(frame, name, frame[name].is_null(), "is null", fix)
            if name in LABELS and frame[name].dtype.is_float():
                self.numbers(frame, name)  # pandas writes NaN for a missing label

    def ids(self, frame: pl.DataFrame, name: str, wanted: pl.DataType) -> pl.Series:
        column = frame[name]
        if column.dtype == wanted:
            return column
        if column.dtype.is_float() or column.dtype.is_decimal():
            if (is_bad := ~column.cast(pl.Float64).is_finite() | (column != column.floor())).any():
                self.refuse(frame, name, is_bad, "is not a whole number", "Ids are integers or text.")
            exact = 2**24 if column.dtype == pl.Float32 else 2**53
            if column.dtype.is_float() and (is_bad := column.abs() >= exact).any():
                fix = "Such floats may have lost digits. Store the ids as integers or text."
                self.refuse(frame, name, is_bad, f"is a float of {exact:,} or more", fix)
            column = column.cast(pl.Int128)
        if column.dtype == pl.Binary:
            return column.bin.encode("hex")
        return (column.cast(pl.String) if is_text(column.dtype) else column).cast(wanted)

    def numbers(self, frame: pl.DataFrame, name: str, *, finite: bool = True, nan: bool = False) -> pl.Series:
        column = frame[name]
        if column.dtype.is_temporal() or column.dtype == pl.Binary:
            raise InputError(f"{self.source}: column {self.columns[name]!r} is {column.dtype}, and must be numbers.")
        if is_text(column.dtype):
            words = {"true": "1", "false": "0"} | (dict.fromkeys(("na", "n/a", "null"), "nan") if nan else {})
            numbers = column.cast(pl.String).cast(pl.Float64, strict=False)
            if numbers.null_count() > column.null_count():
                spelt = column.cast(pl.String).str.strip_chars().str.to_lowercase().replace(words)
                numbers = spelt.cast(pl.Float64, strict=False)
            if numbers.null_count() > column.null_count():
                is_bad = numbers.is_null() & column.is_not_null()
                fix = "Correct them, or name the right column in `columns`."
                if name.startswith(VALUE):
                    fix = f"Correct them, or remove the column. {how_to_label(self.columns[name])}"
                self.refuse(frame, name, is_bad, "is not a number", fix)
        else:
            numbers = column.cast(pl.Float64)
        if not nan and (is_bad := numbers.is_nan()).any():
            self.refuse(frame, name, is_bad, "is NaN", "Correct them, or leave them out with `where`.")
        if finite and (is_bad := numbers.is_infinite()).any():
            self.refuse(frame, name, is_bad, "is infinite", "Correct them, or leave them out with `where`.")
        return numbers

    def ratings(self, frame: pl.DataFrame, threshold: float | None) -> pl.Series:
        column, numbers = frame["rating"], self.numbers(frame, "rating")
        if threshold is None or column.dtype != pl.Float32:
            return numbers
        # As a Float32, 0.7 lies just below the threshold 0.7.
        return numbers.replace(pl.Series([threshold], dtype=pl.Float32).item(), threshold)

    def scores(self, frame: pl.DataFrame) -> pl.Series:
        column, numbers = frame["score"], self.numbers(frame, "score", finite=False)
        if (column.dtype.is_integer() or column.dtype == pl.String) and (numbers.abs() >= 2**53).any():
            is_bad = numbers.cast(pl.Int128, strict=False) != column.cast(pl.Int128, strict=False)
            if is_bad.any():
                fix = "Different scores would become ties. Give ranks instead."
                self.refuse(frame, "score", is_bad, "has more digits than a Float64 holds", fix)
        return column if column.dtype == pl.Float32 else numbers  # only their order matters

    def ranks(self, frame: pl.DataFrame, known_range: tuple[int, int] | None) -> pl.Series:
        column = frame["rank"] if frame["rank"].dtype.is_integer() else self.numbers(frame, "rank")
        low, high = known_range if known_range and column.dtype.is_integer() else (-1, 0)
        fix = "Ranks are positions, from 0 or 1. For tied or relative ranks, give scores instead."
        if column.dtype.is_float() and (is_bad := column != column.floor()).any():
            self.refuse(frame, "rank", is_bad, "is not a whole number", fix)
        if len(column) and (low < 0 or high > limits.MOST["positions in a list"]):
            ranks = (column.cast(pl.Float64) if column.dtype in (pl.Int128, pl.UInt128) else column).to_numpy()
            if ranks.min() < 0:
                self.refuse(frame, "rank", column < 0, "is negative", fix)
            fix = f"Check column {self.columns.get('rank', 'rank')!r} in {self.source}."
            limits.enforce("positions in a list", int(ranks.max()), fix)
        return column if column.dtype == pl.Int32 else column.cast(pl.Int32)
