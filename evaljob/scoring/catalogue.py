"""What is known of the items over all users: which exist, how popular they are, and their features."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from evaljob.arrays import Array
from evaljob.errors import InputError, counted, examples
from evaljob.metrics.tables import COLUMN_NEEDS
from evaljob.scoring.groups import Groups, locate
from evaljob.scoring.lists import natural_order
from evaljob.scoring.study import Shard, Study
from evaljob.scoring.truth import by_user
from evaljob.stats.summary import Additive, Sums

_DENSE_TAGS = 64  # up to this many distinct tags, a dense matrix is faster
_BLOCK = 1 << 21
_NUMBER = r"[-+]?\d*\.?\d+\.?(?:[eE][-+]?\d+)?"


@dataclass(frozen=True)
class Census(Additive):
    """Over some users: for each item its number of train users, and how many users had each number of items."""

    items: Sums
    activity: Counter[int]


def needs_census(study: Study) -> bool:
    """Whether train, or truth for its items, must be counted over all shards first."""
    wants_catalogue = any("catalogue" in metric.needs for metric in study.metrics) and "items" not in study.layouts
    wants_popularity = any(COLUMN_NEEDS.get(column) == "train" for column in study.columns - {"seen"})
    return wants_catalogue or wants_popularity or ("train" in study.layouts and "activity" in study.job.segments)


def train_groups(shard: Shard) -> tuple[pl.Series, Groups]:
    users, groups = by_user(shard.read("train"))
    return users, groups.without(groups.repeats())


def take_census(study: Study, shard: Shard) -> Census:
    parts, activity = [], Counter[int]()
    if "train" in study.layouts:
        groups = train_groups(shard)[1]
        parts.append(groups.series("item_id").value_counts(name="users").cast({"users": pl.Int64}))
        activity.update(
            dict(zip(*(part.tolist() for part in np.unique(groups.lengths, return_counts=True)), strict=True))
        )
    if "items" not in study.layouts:
        for table in {"truth", "log"} & set(study.layouts):
            parts.append(shard.read(table).rows.select(pl.col("item_id").unique(), users=pl.lit(0, pl.Int64)))
    return Census(Sums.of(pl.concat(parts), ("item_id",)), activity)


@dataclass(frozen=True)
class Catalogue:
    """Columns have one more entry than `items`, last, for an item that is not among them."""

    items: pl.Series
    is_listed: Array
    users: Array
    popularity_rank: Array
    features: Any  # unit vectors [item, feature], dense or sparse; zero without features
    has_features: Array
    train_users: int
    typical_activity: int

    @property
    def size(self) -> int:
        return int(self.is_listed.sum())

    def similarity(self, places: Array, lengths: Array) -> Array:
        """For each list, Σ cosine over its pairs: (‖Σv‖² − Σ‖v‖²) / 2."""
        from scipy import sparse

        edges = np.append(0, lengths.cumsum())
        holds = sparse.csr_array(
            (np.ones(len(places)), places % (len(self.items) + 1), edges), (len(lengths), len(self.items) + 1)
        )
        width = self.features.shape[1] if isinstance(self.features, np.ndarray) else 16 * len(places) // len(lengths)
        step = max(_BLOCK // max(width, 1), 1)
        sums = (holds[start : start + step] @ self.features for start in range(0, len(lengths), step))
        squares = [
            np.einsum("ij,ij->i", part, part) if isinstance(part, np.ndarray) else (part * part).sum(axis=1)
            for part in sums
        ]
        pairs: Array = (np.concatenate(squares) - holds @ self.has_features) / 2
        return np.where(np.abs(pairs) < 1e-13 * lengths, 0, pairs)


def build_catalogue(listed: pl.DataFrame | None, census: Census | None, files: str) -> Catalogue:
    """`listed` are the rows of [items]."""
    parts = []
    if listed is not None:
        listed = listed.unique(maintain_order=True) if listed["item_id"].is_duplicated().any() else listed
        if len(repeated := listed["item_id"].filter(listed["item_id"].is_duplicated()).unique().sort()):
            raise InputError(
                f"{files}: {counted(len(repeated), 'item')} with several rows of different features, such as "
                f"{examples(repeated)}. Give each item one row, with its tags as a list or as a|b."
            )
        parts.append(listed.select("item_id", users=pl.lit(0, pl.Int64), is_listed=True))
    if census is not None:
        parts.append(census.items.frame.with_columns(is_listed=listed is None))
    items = pl.concat(parts).group_by("item_id").agg(pl.col("users").sum(), pl.col("is_listed").any())
    items = items.sort(-pl.col("users"), *natural_order(pl.col("item_id"), items["item_id"].dtype))
    users = np.append(items["users"].to_numpy(), 0)
    features, has_features = None, np.zeros(len(users))
    if listed is not None and "features" in listed:
        features = _unit_vectors(listed["features"], locate(items["item_id"], listed["item_id"]), len(users), files)
        has_features = (abs(features).sum(axis=1) > 0).astype(np.float64)
    activity = sorted(census.activity.items()) if census else []
    train_users = np.cumsum([0, *(count for _, count in activity)])
    median = activity[np.searchsorted(train_users[1:], train_users[-1] / 2)][0] if activity else 0
    rank = np.where(users > 0, np.arange(1, len(users) + 1), np.inf)
    is_listed = np.append(items["is_listed"].to_numpy(), False)
    return Catalogue(items["item_id"], is_listed, users, rank, features, has_features, int(train_users[-1]), median)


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


def _unit_vectors(features: pl.Series, places: Array, items: int, files: str) -> Any:
    from scipy import sparse

    if features.dtype == pl.String:
        features = _from_text(features, files)
    features = features.arr.to_list() if features.dtype == pl.Array else features
    if not isinstance(features.dtype, pl.List):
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
