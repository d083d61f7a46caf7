"""Which of a file's columns stands for which of ours."""

import difflib
import functools
import itertools
import re
from collections.abc import Mapping, Sequence

import polars as pl

from evaljob.errors import InputError, examples, setting
from evaljob.inputs.declared import ALIASES, DECLARED

NONE = ""  # in `columns`: the file has no such column, whatever its names suggest
SCORE_LIKE = re.compile(
    r"scores?$|^(pred(iction)?|prob(a|ability|abilitie)?|logit|(predicted)?rating|similarit(y|ie))s?$"
)


def plain(name: str) -> str:
    """A name without case, spaces, underscores, hyphens, and a type as RecBole writes it: user_id:token."""
    return re.sub(r"[\s_-]+|:(token|float)(_seq)?$", "", name).casefold()


@functools.cache
def is_known(name: str) -> bool:
    """Whether a name looks like one of our columns, or a usual other name for one."""
    return any(could_be(input, name, ours, {}) for input, kind in DECLARED.items() for ours in kind.columns)


def is_text(dtype: pl.DataType) -> bool:
    return dtype in (pl.String, pl.Categorical, pl.Enum)


def mapping(ours: str, theirs: str) -> str:
    """The line of a job file that names a column."""
    return f"columns = {{ {setting(ours, theirs)} }}"


def in_sql(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def could_be(input: str, name: str, ours: str, given: Mapping[str, str]) -> bool:
    """Whether a file's column may stand for one of ours, whatever other columns it has."""
    if ours in given:
        return plain(name) == plain(given[ours])
    return any(plain(name) in tier for tier in _spellings(input, ours))


def match(
    input: str, available: Sequence[str], wanted: Sequence[str], given: Mapping[str, str], source: str
) -> dict[str, str]:
    """Our name to theirs, for each wanted column that the file has. `given` is the job's `columns` table."""
    found = _given(input, available, wanted, given, source)
    wanted = [ours for ours in wanted if given.get(ours) != NONE]
    found |= {ours: ours for ours in wanted if ours not in found and ours in available and ours not in found.values()}
    # Each of our columns gets its likeliest names before any gets its less likely ones.
    for tier in itertools.zip_longest(*(_spellings(input, ours) for ours in wanted), fillvalue=set[str]()):
        for ours, spellings in zip(wanted, tier, strict=True):
            free = () if ours in found else (name for name in available if name not in found.values())
            if fits := [name for name in free if plain(name) in spellings]:
                found[ours] = _only(fits, input, ours, source)
    return {ours: found[ours] for ours in wanted if ours in found}


@functools.cache
def _spellings(input: str, ours: str) -> list[set[str]]:
    """In tiers, from our own name down."""
    tiers = f"{ours} | {ALIASES.get(ours, '')} {DECLARED[input].aliases.get(ours, '')}".split("|")
    return [set(map(plain, names.split())) for names in tiers]


def _given(
    input: str, available: Sequence[str], wanted: Sequence[str], given: Mapping[str, str], source: str
) -> dict[str, str]:
    found: dict[str, str] = {}
    for ours, theirs in given.items():
        if ours not in wanted:
            swapped = f"Our name comes first: {mapping(theirs, ours)}."
            fix = swapped if theirs in wanted else _nearest(ours, wanted, "Choose from")
            raise InputError(f"{source}: [{input}] columns names {ours!r}, which is no column of {input}. {fix}")
        if theirs == NONE:
            continue
        fits = [theirs] if theirs in available else [name for name in available if plain(name) == plain(theirs)]
        if not fits:
            raise InputError(
                f"{source} has no column {theirs!r}, which [{input}] columns gives for {ours}. "
                + _nearest(theirs, available, "It has")
            )
        name = _only(fits, input, ours, source)
        if others := [other for other in found if found[other] == name]:
            raise InputError(
                f"{source}: [{input}] columns gives {name!r} for both {others[0]} and {ours}. Give each its own column."
            )
        found[ours] = name
    return found


def _only(fits: Sequence[str], input: str, ours: str, source: str) -> str:
    if len(fits) > 1:
        raise InputError(
            f"{source} has several columns that could be {ours}: {examples(fits, 5)}. "
            f"Choose one under [{input}]: {mapping(ours, fits[0])}."
        )
    return fits[0]


def _nearest(name: str, choices: Sequence[str], otherwise: str) -> str:
    by_plain = {plain(choice): choice for choice in choices}
    if nearest := difflib.get_close_matches(plain(name), by_plain, n=1):
        return f"Did you mean {by_plain[nearest[0]]!r}?"
    return f"{otherwise}: {examples(choices, 20) or 'none'}."
