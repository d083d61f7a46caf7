"""The dates of a text file. Only a whole column tells whether 01/02/2024 is in January."""

from collections.abc import Collection, Iterator

import polars as pl

from evaljob.errors import InputError
from evaljob.inputs import times
from evaljob.inputs.columns.names import plain
from evaljob.inputs.text.file import TextFile

_THREE_PARTS = r"\w[ ,./-]+\w+[ ,./-]+\d{1,4}$"


def corrections(file: TextFile, rows: pl.LazyFrame, in_sql: Collection[str]) -> Iterator[pl.Expr]:
    """Rewrites as YYYY-MM-DD each date that its column, or else `date_order`, settles."""
    order = file.spec.date_order
    for name in rows.select(pl.col(pl.String)).collect_schema():
        if not file.stands_for(name, "timestamp", "date") and not (order and plain(name) in map(plain, in_sql)):
            continue
        text, day = pl.col(name), times.day_part(pl.col(name))
        found = rows.select(
            days=day.filter(day.str.contains(_THREE_PARTS)).unique().implode(),
            number=text.filter(text.cast(pl.Float64, strict=False).is_not_null()).first(),
        )
        days, number = found.collect(engine="streaming").row(0)
        readings = {day: times.readings(day) for day in days if times.readings(day)}
        orders = times.ORDERS.intersection(*readings.values()) or times.ORDERS
        if order and (misfits := [day for day in readings if order not in readings[day]]):
            raise InputError(f"{file.path}: {min(misfits)!r} in column {name!r} does not fit date_order = {order!r}.")
        meanings = {
            day: {by[one] for one in ({order} if order else orders) & by.keys()} for day, by in readings.items()
        }
        iso = {day: str(*dates) for day, dates in meanings.items() if len(dates) == 1}
        if iso and number and file.stands_for(name, "timestamp"):
            raise InputError(
                f"{file.path}: column {name!r} mixes numbers such as {number!r} with dates such as {min(iso)!r}, "
                "so its rows cannot be put in order. Write all of them one way."
            )
        if any(day != written for day, written in iso.items()):
            yield day.replace(iso) + text.str.strip_prefix(day)
