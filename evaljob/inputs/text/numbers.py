"""The numbers of a delimited file. Only a whole column tells whether 1,234 is a thousand."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import polars as pl

from evaljob.errors import InputError
from evaljob.inputs.columns.names import plain
from evaljob.inputs.declared import DECLARED
from evaljob.inputs.text.file import LINE, TextFile
from evaljob.inputs.text.layout import Layout

_IDS = ("user_id", "item_id", "row_id")
_MEASURES = {"rank", "score", "rating", "prediction", "actual"}
_WHOLE_FLOAT = r"^-?(?:0|[1-9][0-9]{0,14})\.0$"  # as pandas writes every id of a column that once held a null
_SPACERS = " \u00a0\u202f'’"
_NUMERIC = rf"^[-+]?[0-9.,{_SPACERS}]*[0-9](?:[eE][-+]?[0-9]+)?$"
_GROUPING = {".": ",", ",": "."}  # by decimal mark
_NUMBER = (
    "^[-+]?(?:[0-9]*{part}(?:[eE].*)?|[1-9][0-9]?[0-9]?(?:(?:[{group}][0-9]{{3}})+|(?:[{gap}][0-9]{{3}})+){part})$"
)
_READABLE = {mark: _NUMBER.format(part=f"(?:[{mark}][0-9]+)?", group=_GROUPING[mark], gap=_SPACERS) for mark in ".,"}


@dataclass
class _Evidence:
    """What a column has shown so far."""

    marks: set[str] = field(default_factory=lambda: {".", ","})  # the decimal marks that can read all its numbers
    lead: int = 0  # of numbers over other values
    first: dict[str, tuple[int, str]] = field(default_factory=dict)  # line and number with a point, comma or spacer

    def observe(self, text: pl.Series, lines: pl.Series) -> pl.Series:
        """Returns the values as numbers, if no later line can change how they read."""
        numbers = _integers(text)
        if numbers is None and self.marks == {"."}:
            numbers = _cast(text, pl.Float64())
        if numbers is None:
            found = pl.DataFrame({"line": lines, "text": text}).filter(text.str.contains(_NUMERIC))
            self.lead += 2 * len(found) - text.count()
            self.marks = {mark for mark in self.marks if found["text"].str.contains(_READABLE[mark]).all()}
            for signs in {".", ",", _SPACERS} - self.first.keys():
                for row in found.filter(pl.col("text").str.contains(f"[{signs}]")).head(1).rows():
                    self.first[signs] = row
            numbers = _cast(text, pl.Float64()) if self.marks == {"."} else None
        else:
            self.lead += text.count()
        return numbers if numbers is not None and numbers.is_between(-(2**53), 2**53, "none").all() else text


class Speller:
    """Sees every chunk of a file, then says how to write its numbers plainly."""

    def __init__(self, file: TextFile, layout: Layout, in_sql: Collection[str]) -> None:
        self._file, self._in_sql = file, set(map(plain, in_sql))
        self._measures = _MEASURES.intersection(DECLARED[file.input].columns)
        self._usual = "," if layout.separator == ";" else "."
        self._float_ids = {name for name in layout.columns if file.stands_for(name, *_IDS)}
        self._columns: dict[str, _Evidence] = defaultdict(_Evidence)

    def observe(self, chunk: pl.DataFrame) -> pl.DataFrame:
        """Plain ids and measures become numbers, which are read several times as fast, and have an order."""
        lines = chunk.drop_in_place(LINE)
        for text in chunk.get_columns():
            name, numbers = text.name, None
            if self._file.stands_for(name, *_IDS):
                numbers = _integers(text)
                if name in self._float_ids and not text.str.contains(_WHOLE_FLOAT).all():
                    self._float_ids.remove(name)
            elif not self._file.stands_for(name, "list_id", "model", "fold", "features", "items"):
                values = self._columns[name].observe(text, lines)
                numbers = values if self._file.stands_for(name, *self._measures) else None
            if numbers is not None and plain(name) not in self._in_sql:
                chunk = chunk.with_columns(numbers)
        return chunk

    def corrections(self) -> Iterator[pl.Expr]:
        yield from (pl.col(name).cast(pl.String).str.strip_suffix(".0") for name in self._float_ids)
        columns = {name: seen for name, seen in self._columns.items() if seen.lead >= 0 and seen.marks}
        proven = {mark for seen in columns.values() if len(seen.marks) == 1 for mark in seen.marks}
        for name, seen in columns.items():
            mark = self._mark(name, seen, proven or {self._usual})
            if seen.first.keys() - {"."} or (mark == "," and seen.first):
                text = pl.col(name).cast(pl.String)
                number = text.str.replace_all(f"[{_GROUPING[mark]}{_SPACERS}]", "").str.replace(",", ".", literal=True)
                yield pl.when(text.str.contains(_NUMERIC)).then(number).otherwise(text)

    def _mark(self, name: str, seen: _Evidence, likely: set[str]) -> str:
        if len(seen.marks) == 1:
            return max(seen.marks)
        if self._file.spec.decimal:
            return self._file.spec.decimal
        for mark in sorted(seen.marks & seen.first.keys()):
            if likely != {mark}:  # only a column's own values can prove that a mark in it groups thousands
                line, value = seen.first[mark]
                raise InputError(
                    f"{self._file.path}, line {line:,}: {value!r} in column {name!r} could be "
                    f"{value.replace(mark, '')} or {value.replace(mark, '.')}. "
                    f'Set decimal = "." or decimal = "," under [{self._file.input}].'
                )
        return max(likely)


def _integers(text: pl.Series) -> pl.Series | None:
    """Only if each would be written back as it is: "007" and "+7" are ids of their own."""
    if _cast(text.head(100), pl.Int64()) is None or (integers := _cast(text, pl.Int64())) is None:
        return None
    odd = text.filter(text < "1")  # a sign or a zero comes first
    return integers if odd.cast(pl.Int64).cast(pl.String).equals(odd) else None


def _cast(text: pl.Series, dtype: pl.DataType) -> pl.Series | None:
    numbers = text.cast(dtype, strict=False)
    return numbers if numbers.null_count() == text.null_count() else None
