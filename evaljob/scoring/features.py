"""Items' tags or vectors, however they are stored."""

import polars as pl

from evaljob.errors import InputError, examples
from evaljob.inputs.columns.names import could_be
from evaljob.kernels.similarity import UnitVectors

_NUMBER = r"[-+]?\d*\.?\d+\.?(?:[eE][-+]?\d+)?"


def _refuse_printed_lists(text: pl.Series, what: str, files: str) -> None:
    if len(text) and text.str.contains(r"(?s)^[\[{].*[\]}]$").all():
        raise InputError(
            f"{files}: {what} are lists saved as text, such as {text[0][:40]!r}. "
            "Use Parquet or JSON Lines for lists and vectors, or write tags as a|b."
        )


def tags_of(values: pl.Series, column: str, files: str) -> pl.DataFrame:
    """`row` and `tag`, once for each tag of a row. Commas part tags only in a column that is named as features are."""
    if values.dtype == pl.String:
        _refuse_printed_lists(values.drop_nulls(), f"the values of {column!r}", files)
        is_features = could_be("items", column, "features", {})
        values = _from_text(values, files) if is_features else values.str.split("|")
    tag = pl.col("tag").cast(pl.String).str.strip_chars()
    rows = values.to_frame("tag").with_row_index("row").explode("tag", empty_as_null=False)
    return rows.with_columns(tag).filter(tag != "").unique(maintain_order=True)


def _from_text(features: pl.Series, files: str) -> pl.Series:
    """Text as lists of tags or of numbers."""
    features = features.str.strip_chars().replace("", None)
    text = features.drop_nulls()

    def refuse_any(pattern: str, problem: str, fix: str) -> None:
        if len(found := text.filter(text.str.contains(pattern))):
            raise InputError(f"{files}: the features {problem}, such as {found[0][:40]!r}. {fix}")

    _refuse_printed_lists(text, "the features", files)
    if 2 * text.str.contains(rf"^{_NUMBER}(?:[\s,;|]+{_NUMBER})*[,;|]?$").sum() >= max(len(text), 1):
        refuse_any(r"\d,\d+[\s;|]+[-+]?\d+,\d", "have decimal commas", "Write vectors as 0.1 0.2, and tags as a|b.")
        words = features.str.extract_all(r"[^\s,;|]+")
        widths = words.list.len()
        if widths.max() != 1 and text.str.contains(r"\.\d|\d[.eE]").any():
            return words.cast(pl.List(pl.Float64), strict=False)
        if widths.max() != 1:
            integers = words.cast(pl.List(pl.Int64), strict=False)
            is_whole = (integers.list.drop_nulls().list.len() == widths).all()
            return integers if is_whole and widths.min() == widths.max() else words
    separator = "|"
    if not text.str.contains("|", literal=True).any():
        separator = ";" if text.str.contains(";").any() else ","
        # As in "Home, Garden & Tools", "1,000 fragments" and "R&amp;B".
        refuse_any(
            r",|&#?\w+;" if separator == ";" else r",\s|\b\d{1,3},\d{3}\b",
            "could each be one tag or several",
            "Write several as a|b. If each is one tag, add a | to the end of any value.",
        )
    return features.str.split(separator).list.eval(pl.element().str.strip_chars().replace("", None))


def unit_vectors(features: pl.Series, files: str) -> UnitVectors:
    if features.dtype == pl.String:
        features = _from_text(features, files)
    features = features.arr.to_list() if features.dtype == pl.Array else features
    while isinstance(features.dtype, pl.List) and features.dtype.inner == pl.List:  # paths of categories
        features = features.list.eval(pl.element().explode())
    if not isinstance(features.dtype, pl.List) or features.dtype.inner.is_nested():
        raise InputError(f"{files}: the features are {features.dtype}. Give a list of tags, a|b text, or a vector.")
    items = features.to_frame("features").with_row_index("item").filter(pl.col("features").list.len() > 0)
    values, widths = items["features"].explode(), items["features"].list.len().unique().sort()
    if values.dtype.is_float() or (values.dtype != pl.String and len(widths) == 1 and _are_vectors(values, files)):
        numbers = values.cast(pl.Float64)
        if len(widths) > 1 or not numbers.is_finite().all(ignore_nulls=False):
            problem = f"have different lengths: {examples(widths)}" if len(widths) > 1 else "hold null or NaN"
            raise InputError(f"{files}: the feature vectors {problem}. Use null for an item without a vector.")
        return UnitVectors.of_vectors(items["item"], numbers, len(features))
    tags = items.explode("features").cast({"features": pl.String}).drop_nulls().unique()
    return UnitVectors.of_tags(tags["item"], tags["features"], len(features))


def _are_vectors(values: pl.Series, files: str) -> bool:
    """Integer lists of one length may be tag numbers or a vector, and the two give different similarities."""
    if not values.dtype.is_integer() or (values.is_between(0, 1)).all() or (values < 0).any():
        return values.dtype.is_integer() or values.dtype == pl.Boolean
    raise InputError(
        f"{files}: the features are integer lists of one length, which could be tags or vectors. "
        "Store vectors as floats, such as 7.0, and tags as words, such as tag7."
    )
