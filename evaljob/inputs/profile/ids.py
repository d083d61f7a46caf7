"""The one type that user ids, and the one that item ids, take in all of a job's inputs."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from evaljob.errors import InputError, examples
from evaljob.inputs import read
from evaljob.inputs.columns.names import is_text
from evaljob.inputs.fragments import Fragment
from evaljob.inputs.listing import Dataset
from evaljob.inputs.profile.record import InputProfile


def _stored(datasets: Mapping[str, Dataset], column: str) -> Iterator[tuple[Fragment, str, pl.DataType]]:
    names = ("item_id", "items") if column == "item_id" else (column,)
    for fragment in (fragment for one in datasets.values() for fragment in one.fragments):
        yield from ((fragment, name, fragment.source.types[name]) for name in names if name in fragment.source.types)


def mixed_ids(datasets: Mapping[str, Dataset]) -> frozenset[str]:
    """The id columns that are text in one file and numbers in another."""

    def is_mixed(column: str) -> bool:
        types = {dtype for _, _, dtype in _stored(datasets, column)}
        return any(map(is_text, types)) and any(dtype.is_numeric() for dtype in types)

    return frozenset(filter(is_mixed, ("user_id", "item_id")))


def _fits_int64(fragment: Fragment, name: str, dtype: pl.DataType) -> bool:
    if dtype in (pl.UInt64, pl.Int128, pl.UInt128) or (isinstance(dtype, pl.Decimal) and (dtype.precision or 38) > 18):
        return name in fragment.ranges and all(-(2**63) <= end < 2**63 for end in fragment.ranges[name])
    return dtype.is_numeric() or dtype == pl.Null


def id_type(datasets: Mapping[str, Dataset], profile: InputProfile, column: str) -> pl.DataType:
    """Int64 where every id is one, for speed, else text. Either way 7 is "7"."""
    stored = list(_stored(datasets, column))
    is_mixed = column in mixed_ids(datasets)
    lookalikes: list[Any] = [found for input in datasets for found in profile[input, f"{column} lookalikes"]]
    numeric = [one for one in stored if one[2].is_numeric() and not one[0].source.is_untyped]
    if lookalikes and numeric:
        (file, texts), (fragment, name, _) = min(lookalikes), numeric[0]
        raise InputError(
            f"{column} is text such as {examples(texts)} in {file}, but numbers such as "
            f"{examples(sample_of(fragment, name))} in {fragment.source.name}. As text, '007' is not 7, so they "
            "would not match. Store the ids the same way on both sides."
        )
    if any(profile[input, f"{column} is text"] for input in datasets):
        return pl.String()
    is_integer = all(_fits_int64(*one) or (is_mixed and is_text(one[2])) for one in stored)
    return pl.Int64() if is_integer else pl.String()


def is_stored_as_text(datasets: Mapping[str, Dataset], column: str) -> bool:
    """Whether no input stores these ids as numbers. Users then get them as text, whatever type they are scored as."""
    stored = list(_stored(datasets, column))
    return bool(stored) and not any(
        dtype.is_numeric() and not fragment.source.is_untyped for fragment, _, dtype in stored
    )


def sample_of(fragment: Fragment, name: str) -> pl.Series:
    return read.stored_ids(fragment, name, 1000)
