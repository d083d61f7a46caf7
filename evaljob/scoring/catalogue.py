"""What is known of the items over all users: which exist, how popular they are, and their features."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from evaljob.arrays import Array
from evaljob.errors import InputError, counted, examples
from evaljob.metrics.tables import COLUMN_NEEDS
from evaljob.scoring.features import unit_vectors
from evaljob.scoring.groups import Groups, locate
from evaljob.scoring.lists import natural_order
from evaljob.scoring.study import Shard, Study
from evaljob.scoring.truth import by_user
from evaljob.stats.summary import Additive, Sums

_BLOCK = 1 << 21


@dataclass(frozen=True)
class Census(Additive):
    """Over some users: for each item its number of train users, and how many users had each number of items."""

    items: Sums
    activity: Counter[int]


def _ranks_among_items(study: Study) -> bool:
    return "recommendations" in study.layouts and any(metric.table == "relevant" for metric in study.metrics)


def needs_census(study: Study) -> bool:
    """Whether train, or truth for its items, must be counted over all shards first."""
    wants_catalogue = _ranks_among_items(study) or ("in_catalogue" in study.columns and "items" not in study.layouts)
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
    held_out = [
        shard.read(table).rows.select(pl.col("item_id").unique()) for table in {"truth", "log"} & set(study.layouts)
    ]
    parts += [items.with_columns(users=pl.lit(0, pl.Int64)) for items in held_out]
    parts = [part.with_columns(is_listed=pl.lit(1, pl.Int64)) for part in parts]
    for models in shard.batches if _ranks_among_items(study) else ():
        items = shard.read("recommendations", models).rows.select(pl.col("item_id").unique())
        parts.append(items.with_columns(users=pl.lit(0, pl.Int64), is_listed=pl.lit(0, pl.Int64)))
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
        parts.append(census.items.frame.with_columns(is_listed=(pl.col("is_listed") > 0) & (listed is None)))
    items = pl.concat(parts).group_by("item_id").agg(pl.col("users").sum(), pl.col("is_listed").any())
    items = items.sort(-pl.col("users"), *natural_order(pl.col("item_id"), items["item_id"].dtype))
    users = np.append(items["users"].to_numpy(), 0)
    features, has_features = None, np.zeros(len(users))
    if listed is not None and "features" in listed:
        features = unit_vectors(listed["features"], locate(items["item_id"], listed["item_id"]), len(users), files)
        has_features = (abs(features).sum(axis=1) > 0).astype(np.float64)
    activity = sorted(census.activity.items()) if census else []
    train_users = np.cumsum([0, *(count for _, count in activity)])
    median = activity[np.searchsorted(train_users[1:], train_users[-1] / 2)][0] if activity else 0
    rank = np.where(users > 0, np.arange(1, len(users) + 1), np.inf)
    is_listed = np.append(items["is_listed"].to_numpy(), False)
    return Catalogue(items["item_id"], is_listed, users, rank, features, has_features, int(train_users[-1]), median)
