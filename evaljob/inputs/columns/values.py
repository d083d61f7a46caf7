"""Columns to our types, refusing values that would make a number wrong."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NoReturn

import polars as pl

from evaljob import limits
from evaljob.errors import InputError, counted, examples, setting
from evaljob.inputs.columns.names import NONE, in_sql, is_text, mapping, plain
from evaljob.inputs.sources import LABELS, SCORE_BESIDE_RANK, VALUE, Source

_NOT_NULL, _FINITE = "{} IS NOT NULL", "ABS({}) < 1e308"  # NaN is above every number
_CHANCE = "{} > 0 AND {} <= 1"
_SCIENTIFIC = r"^\d([.,]\d+)?[Ee]\+0?\d\d$"
_NO_IDS = ["#N/A", "#REF!", "#VALUE!", r"\N"]  # as spreadsheets and Hive write a missing value
_NEGATIVE = re.compile(r"(?i)no|un|dis|ir|neg|bad|skip|ignor|miss|view|impression|.*down")


def how_to_label(column: str) -> str:
    """The fix for a column of [scores] that holds no scores."""
    return (
        f'If it labels the rows, set columns = {{ user_id = "{column}" }} in [scores], or pass '
        f"--set {shlex.quote(f'scores.columns.user_id={column}')}. For splits that share training data, "
        f'set columns = {{ fold = "{column}" }} instead.'
    )


def spelt_numbers(text: pl.Series, *, nan: bool) -> pl.Series:
    """Null where the text is no number."""
    words = dict.fromkeys(("true", "t", "yes", "y"), "1") | dict.fromkeys(("false", "f", "no", "n"), "0")
    words |= dict.fromkeys(("na", "n/a", "null") * nan, "nan")
    numbers = text.cast(pl.String).cast(pl.Float64, strict=False)
    if numbers.null_count() == text.null_count():
        return numbers
    return text.cast(pl.String).str.strip_chars().str.to_lowercase().replace(words).cast(pl.Float64, strict=False)


@dataclass(frozen=True)
class Checker:
    """For the rows of one fragment."""

    source: Source
    is_whole_file: bool = False  # if not, counts of bad rows are "at least"

    @cached_property
    def columns(self) -> dict[str, str]:
        """Our names to the file's."""
        columns = {"item_id" if ours == "items" else ours: theirs for ours, theirs in self.source.columns.items()}
        fields = self.source.fields
        return columns | {ours: f"{columns[ours]}.{field}" for ours, field in fields.items() if ours != "items"}

    def refuse(self, frame: pl.DataFrame, name: str, is_bad: pl.Series, problem: str, fix: str) -> NoReturn:
        bad = frame.filter(is_bad)
        rows = int(bad["length"].sum()) if "length" in bad else bad.height
        theirs = self.columns
        shown = ({theirs[ours]: row[ours] for ours in theirs if ours in row} for row in bad.head(3).to_dicts())
        kind = "rating" if name == "rating" and self.source.rating is not None else "column"
        raise InputError(
            f"{self.source.name}: {kind} {theirs.get(name, name)!r} {problem} in "
            f"{'' if self.is_whole_file else 'at least '}{counted(rows, 'row')}, such as {examples(shown)}. {fix}"
        )

    def _how_to_mend(self, name: str, is_good: str) -> str:
        """`is_good` is SQL, with {} for the column."""
        source = self.source
        if source.is_list("items" if name == "item_id" else name):
            return "Remove those elements from the lists."
        is_computed = name == "rating" and source.rating is not None
        theirs = f"({self.columns[name]})" if is_computed else in_sql(self.columns[name])
        condition = is_good.replace("{}", theirs)
        where = source.filter_hint(condition)
        if name == "rating":
            value = (
                f"COALESCE({theirs}, 0)" if is_good == _NOT_NULL else f"CASE WHEN {condition} THEN {theirs} ELSE 0 END"
            )
            fix = f"If that means that nothing came of the row, set {setting('rating', value)}."
            # A list without its misses would be perfect.
            return fix if source.kind.has_models else f"{fix} If it is unknown, set {where}."
        if name == "rank" and (source.has(SCORE_BESIDE_RANK) or "score" in map(plain, source.unused)):
            return f"Correct them, or order by the scores: {mapping(name, NONE)}."  # those rows may be the best
        if name == "list_id":
            return f"Correct them. If it does not tell a user's lists apart, set {mapping(name, NONE)}."
        return f"Correct them, or leave them out with {where}."

    def without_nulls(self, frame: pl.DataFrame, names: list[str]) -> None:
        for name in names:
            if frame[name].has_nulls():
                self.refuse(frame, name, frame[name].is_null(), "is null", self._how_to_mend(name, _NOT_NULL))
            if name in LABELS and frame[name].dtype.is_float():
                self.numbers(frame, name)  # pandas writes NaN for a missing label

    def refuse_blank(self, frame: pl.DataFrame, name: str, is_blank: pl.Series) -> NoReturn:
        problem, is_good = ("is blank", "TRIM({}) <> ''") if is_text(frame[name].dtype) else ("is NaN", _FINITE)
        self.refuse(frame, name, is_blank, problem, self._how_to_mend(name, is_good))

    def unspoilt(self, frame: pl.DataFrame, name: str) -> None:
        """A spreadsheet saves 9780306406157 as 9.78E+12, and its neighbours too."""
        if not is_text(frame[name].dtype):
            return
        ids = frame[name].cast(pl.String)
        could_be_number = (ids < ":") & (ids.str.len_bytes() <= 20)  # five times as fast as the pattern
        if could_be_number.any() and (is_bad := ids.str.contains(_SCIENTIFIC)).any():
            fix = "A spreadsheet cuts long ids so, and they then match each other. Export them again, as text."
            self.refuse(frame, name, is_bad, "is in scientific notation", fix)
        if ((ids < "$") | (ids == r"\N")).any() and (is_bad := ids.is_in(_NO_IDS)).any():
            fix = self._how_to_mend(name, f"{{}} <> '{ids.filter(is_bad)[0]}'")
            self.refuse(frame, name, is_bad, "marks a missing value", fix)

    def ids(self, frame: pl.DataFrame, name: str, wanted: pl.DataType) -> pl.Series:
        self.unspoilt(frame, name)
        if (column := frame[name]).dtype == wanted:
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
            raise InputError(
                f"{self.source.name}: column {self.columns[name]!r} is {column.dtype}, and must be numbers."
            )
        numbers = spelt_numbers(column, nan=nan) if is_text(column.dtype) else column.cast(pl.Float64)
        if numbers.null_count() > column.null_count():
            is_bad = numbers.is_null() & column.is_not_null()
            self.refuse(frame, name, is_bad, "is not a number", self._how_to_read_text(name, column.filter(is_bad)))
        if not nan and (is_bad := numbers.is_nan()).any():
            self.refuse(frame, name, is_bad, "is NaN", self._how_to_mend(name, _FINITE))
        if finite and (is_bad := numbers.is_infinite()).any():
            self.refuse(frame, name, is_bad, "is infinite", self._how_to_mend(name, _FINITE))
        return numbers

    def _how_to_read_text(self, name: str, words: pl.Series) -> str:
        theirs = self.columns[name]
        if name == "rating":
            word = min(words.unique(maintain_order=True).head(20), key=lambda word: bool(_NEGATIVE.match(word)))
            quoted = word.replace("'", "''")
            grades = setting("rating", f"CASE {in_sql(theirs)} WHEN '{quoted}' THEN 1 ELSE 0 END")
            return f"Correct them, or give each its grade. If only {word!r} is relevant, set {grades}."
        if not name.startswith(VALUE):
            return "Correct them, or name the right column in `columns`."
        if self.source.name_origin and self.source.has("user_id"):
            return f"If it names the models or arms, set {mapping('model', theirs)}. Otherwise list the `metrics`."
        if self.source.has("user_id"):
            return "Correct them, or list the `metrics` without it."
        return f"Correct them, or remove the column. {how_to_label(theirs)}"

    def ratings(self, frame: pl.DataFrame, thresholds: Iterable[float]) -> pl.Series:
        numbers = self.numbers(frame, "rating")
        for threshold in thresholds:
            # As a Float32, 0.7 lies just below the threshold 0.7.
            if threshold % 1 and (narrow := pl.Series([threshold], dtype=pl.Float32).item()) < threshold:
                numbers = numbers.replace(narrow, threshold)
        return numbers

    def probabilities(self, frame: pl.DataFrame, name: str) -> pl.Series:
        scores = self.scores(frame, name)
        if (is_bad := ~scores.is_between(0, 1)).any():
            fix = (
                "The job's metrics need probabilities. If these are logits, store 1 / (1 + exp(-logit)). "
                "Or keep to metrics that need only an order, such as roc_auc, gauc and ndcg."
            )
            self.refuse(frame, name, is_bad, "is outside [0, 1]", fix)
        return scores

    def propensities(self, frame: pl.DataFrame) -> pl.Series:
        numbers = self.numbers(frame, "propensity", finite=False)
        if (is_bad := ~numbers.is_between(0, 1, "right")).any():
            fix = "It is the chance that the row had of being shown. " + self._how_to_mend("propensity", _CHANCE)
            self.refuse(frame, "propensity", is_bad, "is outside (0, 1]", fix)
        return numbers

    def scores(self, frame: pl.DataFrame, name: str) -> pl.Series:
        column = frame[name]
        if column.dtype.is_float() and column.dtype != pl.Float16 and not column.is_nan().any():
            return column  # a Float32 keeps its order, in half the memory
        numbers = self.numbers(frame, name, finite=False)
        if (column.dtype.is_integer() or column.dtype == pl.String) and (numbers.abs() >= 2**53).any():
            is_bad = numbers.cast(pl.Int128, strict=False) != column.cast(pl.Int128, strict=False)
            if is_bad.any():
                fix = "Different scores would become ties. Give ranks instead."
                self.refuse(frame, name, is_bad, "has more digits than a Float64 holds", fix)
        return numbers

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
            fix = f"Check column {self.columns.get('rank', 'rank')!r} in {self.source.name}."
            limits.enforce("positions in a list", int(ranks.max()), fix)
        return column if column.dtype == pl.Int32 else column.cast(pl.Int32)
