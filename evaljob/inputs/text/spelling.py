"""What a whole file says about how it spells numbers and dates: is 1,234 a thousand, is 01/02 in January?"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import polars as pl

from evaljob.errors import InputError
from evaljob.inputs import times
from evaljob.inputs.columns import could_be
from evaljob.inputs.sources import COLUMNS
from evaljob.inputs.text import narrowing

_IDS = ("user_id", "item_id", "row_id")
_MEASURES = ("rank", "score", "rating", "prediction", "actual")
_WHOLE_FLOAT = r"^-?(?:0|[1-9][0-9]{0,14})\.0$"  # as pandas writes every id of a column that once held a null
_VERBATIM = (*_IDS, "list_id", "model", "fold", "features", "items")
_SPACERS = " \u00a0\u202f'’"
_NUMERIC = rf"^[-+]?[0-9.,{_SPACERS}]*[0-9](?:[eE][-+]?[0-9]+)?$"
_OTHER = {".": ",", ",": "."}


def _readable(mark: str) -> str:
    """The pattern of a number with this decimal mark. Its thousands are grouped in one way, or not at all."""
    fraction = f"(?:[{mark}][0-9]+)?"
    groups = "|".join(f"(?:[{gap}][0-9]{{3}})+" for gap in (_OTHER[mark], _SPACERS))
    return f"^[-+]?(?:[0-9]*{fraction}(?:[eE].*)?|[1-9][0-9]{{0,2}}(?:{groups}){fraction})$"


@dataclass
class _Numbers:
    """One column's evidence on its decimal mark."""

    marks: set[str] = field(default_factory=lambda: set(_OTHER))  # those that can read every number so far
    lead: int = 0  # of numbers over other values
    is_plain: bool = True
    doubts: dict[str, tuple[int, str]] = field(default_factory=dict)  # the first line and value like 1.234, by mark

    def observe(self, text: pl.Series, lines: pl.Series) -> pl.Series:
        """Returns the values as numbers, if no later line can change how they read."""
        numbers = narrowing.as_integers(text)  # they read alike under any mark
        if numbers is None and self.marks == {"."}:
            numbers = narrowing.as_floats(text)
        if numbers is not None:
            self.lead += text.count()
            return numbers if narrowing.fits_float(numbers) else text
        self._weigh(text, lines)
        floats = narrowing.as_floats(text) if self.marks == {"."} else None
        return text if floats is None else floats

    def _weigh(self, text: pl.Series, lines: pl.Series) -> None:
        numbers = text.filter(text.str.contains(_NUMERIC))
        self.lead += 2 * len(numbers) - text.count()
        self.marks = {mark for mark in self.marks if numbers.str.contains(_readable(mark)).all()}
        self.is_plain = self.is_plain and not numbers.str.contains(f"[,{_SPACERS}]").any()
        for mark in sorted(self.marks - self.doubts.keys()) if len(self.marks) == 2 else ():
            if len(at := text.str.contains(f"^[-+]?[0-9]+[{mark}][0-9]{{3}}$").arg_true()):
                self.doubts[mark] = lines[at[0]], text[at[0]]


@dataclass
class _Dates:
    """One column's evidence on the order of day and month."""

    spellings: set[str] = field(default_factory=set)
    number: str | None = None

    def observe(self, text: pl.Series) -> None:
        is_number = text.cast(pl.Float64, strict=False).is_not_null()
        self.number = self.number or next(iter(text.filter(is_number).head(1)), None)
        for day in times.day_part(text.filter(~is_number)).drop_nulls().unique(maintain_order=True):
            if day and not times.readings(day):
                break  # refused when the column is used; going on would read every value of a column of other text
            self.spellings.add(day)

    def as_iso(self) -> dict[str, str]:
        """Each spelling that the column settles."""
        readings = {day: times.readings(day) for day in self.spellings if day}
        orders = times.ORDERS.intersection(*readings.values()) or times.ORDERS
        meanings = {day: {by[order] for order in orders & by.keys()} for day, by in readings.items()}
        return {day: str(*dates) for day, dates in meanings.items() if len(dates) == 1}


class Spelling:
    """Sees every chunk of a file, then says how to write its numbers and dates plainly."""

    def __init__(self, path: str, table: str, given: Mapping[str, str], separator: str | None) -> None:
        self._path, self._table, self._given, self._separator = path, table, given, separator
        self._numbers: dict[str, _Numbers] = {}
        self._dates: dict[str, _Dates] = {}
        self._float_ids: dict[str, bool] = {}

    def observe(self, chunk: pl.DataFrame, lines: pl.Series | None) -> list[pl.Series]:
        """Returns the ids and measures that are plain numbers, as such. JSON has no `lines`, and is typed already."""
        narrowed = []
        for text in chunk.select(pl.col(pl.String)):
            if lines is not None and self._is(text.name, *_IDS):
                if self._float_ids.get(text.name, True):
                    self._float_ids[text.name] = all(part.str.contains(_WHOLE_FLOAT).all() for part in (text[:1], text))
                if (integers := narrowing.as_integers(text)) is not None:
                    narrowed.append(integers)
            if self._is(text.name, *_VERBATIM):
                continue
            if self._is(text.name, "timestamp", "date"):
                self._dates.setdefault(text.name, _Dates()).observe(text)
            if lines is not None:
                numbers = self._numbers.setdefault(text.name, _Numbers()).observe(text, lines)
                narrowed += [numbers] * self._is(
                    text.name, *(ours for ours in _MEASURES if ours in COLUMNS[self._table])
                )
        return narrowed

    def corrections(self) -> dict[str, pl.Expr]:
        """By column, which each takes as text."""
        ids = {name: pl.col(name).str.strip_suffix(".0") for name, are_floats in self._float_ids.items() if are_floats}
        return ids | self._plain_numbers() | self._iso_dates()

    def _is(self, name: str, *ours: str) -> bool:
        return any(could_be(self._table, name, each, self._given) for each in ours)

    def _plain_numbers(self) -> dict[str, pl.Expr]:
        columns = {name: seen for name, seen in self._numbers.items() if seen.lead >= 0 and seen.marks}
        proven = {mark for seen in columns.values() if len(seen.marks) == 1 for mark in seen.marks}
        usual = proven or {"," if self._separator == ";" else "."}
        corrections = {}
        for name, seen in columns.items():
            mark = max(seen.marks)  # the point, where it makes no difference
            for mark, (line, value) in seen.doubts.items() if len(seen.marks) == 2 else ():
                # Only a column's own values can prove that a mark in it groups thousands.
                if usual != {mark}:
                    raise InputError(
                        f"{self._path}, line {line:,}: {value!r} in column {name!r} could be "
                        f"{value.replace(mark, '')} or {value.replace(mark, '.')}. Save numbers without thousands "
                        f"separators; if it is a decimal, write one value with a fourth place, as in {value}0."
                    )
            if mark == "," or not seen.is_plain:
                text = pl.col(name)
                plain = text.str.replace_all(f"[{_OTHER[mark]}{_SPACERS}]", "").str.replace(",", ".", literal=True)
                corrections[name] = pl.when(text.str.contains(_NUMERIC)).then(plain).otherwise(text)
        return corrections

    def _iso_dates(self) -> dict[str, pl.Expr]:
        corrections = {}
        for name, seen in self._dates.items():
            iso = seen.as_iso()
            if iso and seen.number and self._is(name, "timestamp"):
                raise InputError(
                    f"{self._path}: column {name!r} mixes numbers such as {seen.number!r} with dates such as "
                    f"{min(iso)!r}, so its rows cannot be put in order. Write all of them one way."
                )
            if any(day != written for day, written in iso.items()):
                text = pl.col(name)
                day = times.day_part(text)
                corrections[name] = day.replace(iso) + text.str.strip_prefix(day)
        return corrections
