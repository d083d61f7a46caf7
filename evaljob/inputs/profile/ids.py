"""The one type that user ids, and the one that item ids, take in all of a job's inputs."""

import itertools
from collections.abc import Iterable, Iterator

import polars as pl

from evaljob.errors import InputError, examples
from evaljob.inputs import read, scanning
from evaljob.inputs.columns.names import is_text
from evaljob.inputs.fragments import Fragment
from evaljob.inputs.profile.record import InputProfile

COLUMNS = ("user_id", "item_id")
_GLIMPSE = 5000  # items or rows


def _stored(fragments: Iterable[Fragment], column: str) -> Iterator[tuple[Fragment, str, pl.DataType]]:
    names = ("item_id", "items") if column == "item_id" else (column,)
    return ((one, name, one.source.types[name]) for one in fragments for name in names if name in one.source.types)


def _distinct(fragment: Fragment, name: str, most_rows: int | None = None) -> pl.Series:
    frame = read.unnest(fragment, scanning.collect(fragment, scanning.scan(fragment, [name]).slice(0, most_rows)))
    return frame["item_id" if name == "items" else name].unique(maintain_order=most_rows is not None)


def is_mixed(fragments: list[Fragment], column: str) -> bool:
    """Whether these ids are text in one file and numbers in another."""
    types = {dtype for _, _, dtype in _stored(fragments, column)}
    return any(map(is_text, types)) and any(dtype.is_numeric() for dtype in types)


def add_odd_ids(profile: InputProfile, fragment: Fragment, column: str) -> None:
    """Text ids that are no integer, and those that only look like one, such as "007"."""
    for name in (name for _, name, dtype in _stored([fragment], column) if is_text(dtype)):
        ids = _distinct(fragment, name).cast(pl.String)
        odd = ids.filter(ids.cast(pl.Int64, strict=False).cast(pl.String).ne_missing(ids)).drop_nulls().sort()
        lookalikes = odd.filter(odd.str.contains(r"^\s*[+-]?\d+(\.0*)?\s*$") & ~odd.str.contains(r"^-?[1-9]\d*$"))
        if len(odd):
            profile.text_ids.add(column)
        if len(lookalikes):
            profile.lookalikes.add((column, fragment.source.name, examples(lookalikes.head(3))))


def _refuse_respelt(fragments: list[Fragment], column: str) -> None:
    """Several ids are `0101` or `101.0` in one input, and `101` in another that spells no id so."""
    firsts = {found[0].source.input: found for found in reversed(list(_stored(fragments, column)))}
    if not any(is_text(dtype) for _, _, dtype in firsts.values()):
        return
    spellings = []
    for one, name, _ in firsts.values():
        ids = read.as_label(_distinct(one, name, one.rows * _GLIMPSE // max(one.weight, 1) + 1))
        bare = ids.str.replace(r"^0*(\d+?)(\.0+)?$", "$1")
        spellings.append((one.source.name, pl.DataFrame({"id": ids, "bare": bare})))
    is_odd = pl.col("id") != pl.col("bare")
    for (file, ours), (other, theirs) in itertools.permutations(spellings, 2):
        lost = (
            ours.filter(is_odd)
            .join(ours, left_on="bare", right_on="id", how="anti")
            .join(theirs, on="bare", how="semi")
        )
        if len(lost := lost.sort("id")) > 2 and theirs.filter(is_odd).is_empty():
            raise InputError(
                f"{column} is text such as {examples(lost['id'])} in {file}, but {examples(lost['bare'])} "
                f"in {other}, so they would not match. Store the ids the same way on both sides."
            )


def _fits_int64(fragment: Fragment, name: str, dtype: pl.DataType) -> bool:
    if dtype in (pl.UInt64, pl.Int128, pl.UInt128) or (isinstance(dtype, pl.Decimal) and (dtype.precision or 38) > 18):
        return name in fragment.ranges and all(-(2**63) <= end < 2**63 for end in fragment.ranges[name])
    return dtype.is_numeric() or dtype == pl.Null


def id_type(fragments: list[Fragment], profile: InputProfile, column: str) -> tuple[pl.DataType, bool]:
    """Int64 where every id is one, for speed, else text: either way 7 is "7". And whether all inputs store text."""
    stored, may_be_text = list(_stored(fragments, column)), is_mixed(fragments, column)
    numeric = [(one, name) for one, name, dtype in stored if dtype.is_numeric() and not one.source.is_untyped]
    if numeric and (lookalikes := [found for found in profile.lookalikes if found[0] == column]):
        (_, file, texts), (fragment, name) = min(lookalikes), numeric[0]
        raise InputError(
            f"{column} is text such as {texts} in {file}, but numbers such as "
            f"{examples(_distinct(fragment, name, 1000))} in {fragment.source.name}. As text, '007' is not 7, so they "
            "would not match. Store the ids the same way on both sides."
        )
    _refuse_respelt(fragments, column)
    fits = all(_fits_int64(one, name, dtype) or (may_be_text and is_text(dtype)) for one, name, dtype in stored)
    return pl.Int64() if fits and column not in profile.text_ids else pl.String(), bool(stored) and not numeric
