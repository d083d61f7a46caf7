"""Which of a file's columns stands for which of ours."""

import difflib
import re
from collections.abc import Mapping, Sequence

import polars as pl

from evaljob.errors import InputError, examples

NONE = ""  # in `columns`: the file has no such column, whatever its names suggest

# Only names with one meaning belong here: a wrong guess gives a wrong number, a missing one only a message.
_ALIASES = {
    "user_id": "user uid customer_id member_id visitor_id query_id qid topic_id",
    "item_id": "item iid movie_id product_id article_id book_id song_id track_id video_id doc_id document_id docno",
    "model": "model_name algorithm algo recommender",
    "rank": "position",
    "score": "",
    "rating": "ratings relevance stars",
    "timestamp": "time ts datetime event_time unix_time unix_timestamp",
    "fold": "fold_id",
    "seed": "random_seed random_state",
    "prediction": "predicted pred y_pred predicted_rating est",
    "actual": "y_true true_rating actual_rating r_ui",
    "row_id": "",
    "list_id": "slate_id",
    "date": "",
    "features": "genres tags embedding",
    "items": "item_ids recommendations recs recommended_items",
}
_LISTS = {"score": "prediction predicted_rating predicted_score"}
_TABLE_ALIASES = {
    "truth": {"rating": "label rel"},
    "recommendations": _LISTS,
    "previous": _LISTS,
    "log": _LISTS,
    "scores": {"model": "system", "user_id": "topic"},
}


def plain(name: str) -> str:
    """A name without case, spaces, underscores and hyphens."""
    return re.sub(r"[\s_-]+", "", name).casefold()


_KNOWN = frozenset(
    plain(name)
    for aliases in (_ALIASES, *_TABLE_ALIASES.values())
    for ours, others in aliases.items()
    for name in (ours, *others.split())
)


def is_known(name: str) -> bool:
    """Whether a name looks like one of our columns, or a usual other name for one."""
    return plain(name) in _KNOWN


def is_text(dtype: pl.DataType) -> bool:
    return dtype in (pl.String, pl.Categorical, pl.Enum)


def could_be(table: str, name: str, ours: str, given: Mapping[str, str]) -> bool:
    """Whether a file's column may stand for one of ours, whatever other columns it has."""
    return plain(name) in ({plain(given[ours])} if ours in given else {plain(ours), *_aliases(table, ours)})


def match(
    table: str, available: Sequence[str], wanted: Sequence[str], given: Mapping[str, str], source: str
) -> dict[str, str]:
    """Our name to theirs, for each wanted column that the file has. `given` is the job's `columns` table."""
    found = _given(table, available, wanted, given, source)
    wanted = [ours for ours in wanted if given.get(ours) != NONE]
    found |= {ours: ours for ours in wanted if ours not in found and ours in available and ours not in found.values()}
    for by_alias in (False, True):
        for ours in wanted:
            if ours in found:
                continue
            spellings = _aliases(table, ours) if by_alias else {plain(ours)}
            fits = [name for name in available if plain(name) in spellings and name not in found.values()]
            if fits:
                found[ours] = _only(fits, table, ours, source)
    return {ours: found[ours] for ours in wanted if ours in found}


def _aliases(table: str, ours: str) -> set[str]:
    names = f"{_ALIASES.get(ours, '')} {_TABLE_ALIASES.get(table, {}).get(ours, '')}"
    return {plain(name) for name in names.split()}


def _given(
    table: str, available: Sequence[str], wanted: Sequence[str], given: Mapping[str, str], source: str
) -> dict[str, str]:
    found: dict[str, str] = {}
    for ours, theirs in given.items():
        if ours not in wanted:
            if theirs in wanted:
                fix = f'Our name comes first: columns = {{ {theirs} = "{ours}" }}.'
            else:
                fix = _nearest(ours, wanted, "Choose from")
            raise InputError(f"{source}: [{table}] columns names {ours!r}, which is no column of {table}. {fix}")
        if theirs == NONE:
            continue
        fits = [theirs] if theirs in available else [name for name in available if plain(name) == plain(theirs)]
        if not fits:
            raise InputError(
                f"{source} has no column {theirs!r}, which [{table}] columns gives for {ours}. "
                + _nearest(theirs, available, "It has")
            )
        name = _only(fits, table, ours, source)
        if others := [other for other in found if found[other] == name]:
            raise InputError(
                f"{source}: [{table}] columns gives {name!r} for both {others[0]} and {ours}. Give each its own column."
            )
        found[ours] = name
    return found


def _only(fits: Sequence[str], table: str, ours: str, source: str) -> str:
    if len(fits) > 1:
        raise InputError(
            f"{source} has several columns that could be {ours}: {examples(fits, 5)}. "
            f'Choose one under [{table}]: columns = {{ {ours} = "{fits[0]}" }}.'
        )
    return fits[0]


def _nearest(name: str, choices: Sequence[str], otherwise: str) -> str:
    by_plain = {plain(choice): choice for choice in choices}
    if nearest := difflib.get_close_matches(plain(name), by_plain, n=1):
        return f"Did you mean {by_plain[nearest[0]]!r}?"
    return f"{otherwise}: {examples(choices, 20) or 'none'}."
