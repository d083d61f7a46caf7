"""A few of an input's rows, as text and by the file's own column names, to see how a column behaves."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import polars as pl

from evaljob.inputs import read, scanning
from evaljob.inputs.columns.names import is_text
from evaljob.inputs.fragments import Fragment
from evaljob.inputs.sources import LABELS

GLIMPSE = 1000  # rows
_USERS = 200


def stored(fragment: Fragment, columns: Mapping[str, str]) -> pl.LazyFrame:
    """Any of the file's columns, each under its key, for the rows that pass `where`."""
    source = replace(fragment.source, columns=dict(columns), rating=None)
    return scanning.scan(replace(fragment, source=source), list(columns))


def first_rows(fragment: Fragment, columns: Mapping[str, str]) -> pl.DataFrame:
    return scanning.collect(fragment, stored(fragment, columns).head(GLIMPSE))


def some_users(
    fragments: Sequence[Fragment], ours: Sequence[str], theirs: Sequence[str] = ()
) -> Iterator[pl.DataFrame]:
    """The rows of some users, with all labels, as far as they have been found after each fragment that may hold any.

    A caller stops once it has seen enough. `theirs` are unused columns, and are named `column 0`, `column 1` and so on.
    """
    users, found = pl.Series(dtype=pl.String), pl.DataFrame()
    for fragment in fragments:
        source = fragment.source
        columns = {name: source.columns[name] for name in ("user_id", *ours, *LABELS) if name in source.columns}
        rows = stored(fragment, columns | {f"column {at}": name for at, name in enumerate(theirs)})
        dtype = pl.String() if is_text(source.types["user_id"]) else source.types["user_id"]
        user = pl.col("user_id").cast(dtype)
        if users.is_empty():
            some = user.drop_nulls().unique().shuffle(seed=0).head(_USERS)
            users = scanning.collect(fragment, rows.select(some)).to_series()
        own, bounds = users.cast(dtype, strict=False), fragment.ranges.get("user_id")
        if bounds and not own.is_between(pl.lit(bounds[0]), pl.lit(bounds[1])).any():
            continue
        frame = scanning.collect(fragment, rows.filter(user.is_in(own.implode())))
        if len(frame):
            found = pl.concat(
                [found, read.labelled(fragment, frame, list(dict.fromkeys([*frame.columns, *LABELS, *ours])))],
                how="diagonal",
            )
            yield found
