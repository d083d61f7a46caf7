"""Items' tags or vectors, however they are stored, as unit vectors."""

from typing import Any

import numpy as np
import polars as pl

from evaljob.arrays import Array
from evaljob.errors import InputError, examples

_DENSE_TAGS = 64  # up to this many distinct tags, a dense matrix is faster
_NUMBER = r"[-+]?\d*\.?\d+\.?(?:[eE][-+]?\d+)?"


def _from_text(features: pl.Series, files: str) -> pl.Series:
    """Text as lists of tags or of numbers."""
    features = features.str.strip_chars().replace("", None)
    text = features.drop_nulls()

    def refuse_any(pattern: str, problem: str, fix: str) -> None:
        if len(found := text.filter(text.str.contains(pattern))):
            raise InputError(f"{files}: the features {problem}, such as {found[0][:40]!r}. {fix}")

    if text.str.contains(r"(?s)^[\[{].*[\]}]$").all():
        refuse_any(
            "", "are lists saved as text", "Use Parquet or JSON Lines for lists and vectors, or write tags as a|b."
        )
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
        # As in "Home, Garden & Tools", "1,000 pieces" and "R&amp;B".
        refuse_any(
            r",|&#?\w+;" if separator == ";" else r",\s|\b\d{1,3},\d{3}\b",
            "could each be one tag or several",
            "Write several as a|b. If each is one tag, add a | to the end of any value.",
        )
    return features.str.split(separator).list.eval(pl.element().str.strip_chars().replace("", None))


def unit_vectors(features: pl.Series, places: Array, items: int, files: str) -> Any:
    from scipy import sparse

    if features.dtype == pl.String:
        features = _from_text(features, files)
    features = features.arr.to_list() if features.dtype == pl.Array else features
    while isinstance(features.dtype, pl.List) and features.dtype.inner == pl.List:  # paths of categories
        features = features.list.eval(pl.element().explode())
    if not isinstance(features.dtype, pl.List) or features.dtype.inner.is_nested():
        raise InputError(f"{files}: the features are {features.dtype}. Give a list of tags, a|b text, or a vector.")
    lengths = features.list.len().fill_null(0).to_numpy().astype(np.int64)
    values, widths = features.filter(lengths > 0).explode(), np.unique(lengths[lengths > 0])
    if values.dtype.is_float() or (values.dtype != pl.String and len(widths) == 1 and _are_vectors(values, files)):
        numbers = values.cast(pl.Float64).to_numpy()
        if len(widths) > 1 or not np.isfinite(numbers).all():
            problem = f"have different lengths: {examples(widths.tolist())}" if len(widths) > 1 else "hold null or NaN"
            raise InputError(f"{files}: the feature vectors {problem}. Use null for an item without a vector.")
        vectors = np.zeros((items, widths.max(initial=1)))
        vectors[places[lengths > 0]] = numbers.reshape(-1, vectors.shape[1])
        largest = np.abs(vectors).max(axis=1, keepdims=True)
        np.divide(vectors, largest, out=vectors, where=largest > 0)  # so that no square overflows or vanishes
        norms = np.linalg.norm(vectors, axis=1, keepdims=True)
        return np.divide(vectors, norms, out=vectors, where=norms > 0)
    tags = pl.DataFrame({"item": np.repeat(places, lengths), "tag": values.cast(pl.String)}).drop_nulls().unique()
    item, tag = tags["item"].to_numpy(), tags["tag"].rank("dense").to_numpy().astype(np.int64) - 1
    weights = 1 / np.sqrt(np.bincount(item)[item])
    matrix = sparse.csr_array((weights, (item, tag)), (items, tag.max(initial=0) + 1))
    return matrix.toarray() if matrix.shape[1] <= _DENSE_TAGS else matrix


def _are_vectors(values: pl.Series, files: str) -> bool:
    """Integer lists of one length may be tag numbers or a vector, and the two give different similarities."""
    if not values.dtype.is_integer() or (values.is_between(0, 1)).all() or (values < 0).any():
        return values.dtype.is_integer() or values.dtype == pl.Boolean
    raise InputError(
        f"{files}: the features are integer lists of one length, which could be tags or vectors. "
        "Store vectors as floats, such as 7.0, and tags as words, such as tag7."
    )
