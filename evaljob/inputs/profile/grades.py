"""Truth without a rating: whether one of its other columns may say which rows are relevant."""

import re
from collections.abc import Iterator

import polars as pl

from evaljob.errors import InputError, examples, setting
from evaljob.inputs import scanning
from evaljob.inputs.columns.names import in_sql, is_known, is_text, plain
from evaljob.inputs.columns.values import spelt_numbers
from evaljob.inputs.fragments import Fragment
from evaljob.inputs.profile.record import InputProfile
from evaljob.inputs.profile.samples import GLIMPSE, stored
from evaljob.inputs.sources import Source
from evaljob.inputs.text.totals import INDEX
from evaljob.notices import Notice

_ID = re.compile(rf"(?i:(^|[\W_])(id|idx|index)(:token)?$|^unnamed: \d)|[a-z]I[dD]$|^__index_level_|^{INDEX}$")
_LABEL_LIKE = re.compile(
    r"y(true|test)?|gt|(ground)?truth|actual|(n|num)?(click|purchase|conversion)(s|count)|.*(label|clicked|target)s?"
)


def _is_label_like(name: str) -> bool:
    return bool(_LABEL_LIKE.fullmatch(plain(name)))


def _spare(source: Source) -> dict[str, pl.DataType]:
    """Times, ids and row numbers are no grades."""
    unused = source.unused if source.is_unrated else {}
    return {
        name: dtype
        for name, dtype in unused.items()
        if _is_label_like(name) or not (is_known(name) or _ID.search(name))
    }


def add_spare_columns(profile: InputProfile, fragment: Fragment) -> None:
    spare = _spare(fragment.source)
    typed = [name for name, dtype in spare.items() if dtype.is_numeric() or dtype == pl.Boolean]
    profile.spare_numbers |= {*typed}
    for name in (*typed, *(name for name, dtype in spare.items() if is_text(dtype))):
        if len(typed) > 1 and not _is_label_like(name):
            continue
        rows = stored(fragment, {"spare": name})
        for part in (rows.head(GLIMPSE), rows):  # the first rows usually show that a column holds words
            values = scanning.collect(fragment, part).to_series()
            numbers = values.cast(pl.Float64) if name in typed else spelt_numbers(values, nan=True)
            if numbers.null_count() > values.null_count():
                profile.spare_words.add(name)
                break
        else:
            profile.spare_numbers |= {name} if numbers.count() else set()
            profile.spare_zeros |= {name} if (numbers <= 0).any() else set()
            profile.spare_nulls |= {name} if numbers.fill_nan(None).has_nulls() else set()
            profile.spare_not_ones |= {name} if (numbers.fill_nan(None) != 1).any() else set()


def check_unrated(sources: list[Source], profile: InputProfile) -> Iterator[Notice]:
    numbers = profile.spare_numbers - profile.spare_words
    spare = {name: source for source in sources for name in _spare(source)}
    flags = profile.spare_nulls - profile.spare_not_ones  # 1 or nothing, as a left join leaves a label
    for name in sorted(numbers & (profile.spare_zeros | flags)):
        if len(numbers) == 1 or _is_label_like(name):
            sql = f"CASE WHEN {in_sql(name)} = 1 THEN 1 ELSE 0 END" if name in flags else in_sql(name)
            raise InputError(
                f"{spare[name].name} has no column rating, but {name!r} is {'null' if name in flags else '0 or less'} "
                f"in some rows. If it says how relevant a row is, set {setting('rating', sql)} in "
                f"[{spare[name].input}]. If every row is relevant, set rating = 1."
            )
    if spare:
        message = f"There is no rating, so every row counts as relevant. Not used: {examples(spare, 12)}."
        yield Notice(sources[0].input, "every_row_counts", f"{message} Set `rating` or `where` to choose.")
