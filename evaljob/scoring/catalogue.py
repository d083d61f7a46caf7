"""What is known of the items over all users: which exist, how popular they are, and their features."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import polars as pl

from evaljob.config.references import Reference
from evaljob.errors import InputError, counted, examples
from evaljob.inputs.sources import TAGS
from evaljob.kernels.indexes import index_in, take
from evaljob.kernels.similarity import UnitVectors
from evaljob.metrics.lists import HEAD, head_size
from evaljob.plan.evaluation import NULL, POPULARITY, UNLISTED, EvaluationPlan
from evaljob.scoring.features import tags_of, unit_vectors
from evaljob.stats.summary import Additive, Sums


def natural_order(dtype: pl.DataType) -> list[pl.Expr]:
    """Sort keys under which item 9 comes before 10, whether they are stored as integers or as text."""
    ids = pl.col("item_id")
    return [ids.cast(pl.Int64, strict=False).fill_null(2**63 - 1), ids] if dtype == pl.String else [ids]


@dataclass(frozen=True)
class ItemCounts(Additive):
    items: Sums  # by item_id: `item_users` in train, and `held`, which is 0 if only lists name it
    activity: Sums  # by `length`, a number of items: the train `users` who had so many
    recent: Sums | None = None  # by item_id and `day`: the train users who last had the item on that day
    grades: tuple[float, ...] = ()  # each shard's highest rating


class Listed(NamedTuple):
    """The items of [items], or else of train and truth."""

    ids: pl.Series
    tags: dict[str, pl.DataFrame]


@dataclass(frozen=True)
class Catalogue:
    ids: pl.Series  # the most popular first
    columns: pl.DataFrame  # a row for each of them, and one more for any other item
    features: UnitVectors | None = None
    train_users: int = 0
    typical_activity: int = 0  # the median number of a train user's items
    pools: dict[str, pl.Series] = field(default_factory=dict)  # by reference: the items that it lists, in order
    tags: dict[str, pl.DataFrame] = field(default_factory=dict)  # by column of [items]: `item_id` and `tag`
    top_grade: float = 1  # the highest rating in truth
    slices: pl.DataFrame = field(default_factory=pl.DataFrame)  # sorted: a row of `columns`, and a `segment` of it

    @classmethod
    def empty(cls) -> Self:
        return cls(pl.Series(), pl.DataFrame())

    def index_of(self, items: pl.Series) -> pl.Series:
        return index_in(self.ids, items).fill_null(len(self.ids))

    def column(self, name: str, index: pl.Series) -> pl.Series:
        return take(self.columns[name], index)

    @property
    def listed(self) -> Listed:
        return Listed(self.ids.filter(self.columns["in_catalogue"].head(-1)), self.tags)


def build_catalogue(
    plan: EvaluationPlan, listed: pl.DataFrame | None, counts: ItemCounts | None, files: str
) -> Catalogue:
    """`listed` are the rows of [items] that pass its `where`."""
    parts, features, users = [], None, pl.col("item_users")
    if listed is not None:
        listed = _one_row_each(listed, files)
        features = unit_vectors(listed["features"], files) if "features" in listed else None
        has_features = features.has_features if features else pl.lit(False)
        parts.append(listed.select("item_id", in_catalogue=True, has_features=has_features).with_row_index("vector"))
    if counts is not None:
        parts.append(counts.items.frame.with_columns(in_catalogue=(pl.col("held") > 0) & (listed is None)))
    blank = pl.DataFrame(schema={"item_users": pl.Int64, "has_features": pl.Boolean, "vector": pl.UInt32})
    items = pl.concat([*parts, blank], how="diagonal")
    items = (
        items.group_by("item_id")
        .agg(users.sum(), pl.col("in_catalogue", "has_features").any(), pl.col("vector").max())
        .filter(pl.col("in_catalogue") | (not plan.filters("items")))
        .sort(-users, *natural_order(items["item_id"].dtype))
    )
    other = items.clear(1).with_columns(item_users=pl.lit(0, pl.Int64), in_catalogue=False, has_features=False)
    rank = pl.when(users > 0).then(pl.int_range(1, pl.len() + 1)).otherwise(float("inf"))
    columns = pl.concat([items, other], rechunk=True).drop("item_id").with_columns(popularity_rank=rank)
    catalogue = Catalogue(items["item_id"], columns, features, tags={} if listed is None else _tags(listed, files))
    catalogue = replace(catalogue, slices=_slices(plan, catalogue)) if plan.job.slices else catalogue
    if counts is None:
        return catalogue
    in_train = items.filter(users > 0).select("item_id")
    pools = {one.name: _pool(one, in_train, counts) for one in plan.references.values() if one.kind != "repeat"}
    train_users, typical = _activity(counts.activity.frame)
    top_grade = max(0, *counts.grades) if counts.grades else 1
    return replace(catalogue, train_users=train_users, typical_activity=typical, pools=pools, top_grade=top_grade)


def _tags(listed: pl.DataFrame, files: str) -> dict[str, pl.DataFrame]:
    found = {}
    for column in (name.removeprefix(TAGS) for name in listed.columns if name.startswith(TAGS)):
        tags = tags_of(listed[TAGS + column], column, files)
        found[column] = tags.select(item_id=listed["item_id"].gather(tags["row"]), tag="tag")
    return found


def _slices(plan: EvaluationPlan, catalogue: Catalogue) -> pl.DataFrame:
    items, parts = catalogue.columns.with_columns(row=pl.int_range(pl.len())), []
    for column in dict.fromkeys(plan.job.slices):
        if column == "popularity" and plan.slices_by_popularity:
            rank, head = pl.col("popularity_rank"), head_size(HEAD, (pl.col("item_users") > 0).sum())
            rows, tag = items, pl.lit(pl.Series(POPULARITY)).gather((rank > head).cast(pl.UInt8) + rank.is_infinite())
        else:
            tags = catalogue.tags[column]
            rows = items.join(tags.select("tag", row=catalogue.index_of(tags["item_id"])), "row", "left")
            tag = pl.when("in_catalogue").then(pl.col("tag").fill_null(NULL)).otherwise(pl.lit(UNLISTED))
        numbers = {one.value: at for at, one in enumerate(plan.segments) if one.column == column and one.is_slice}
        parts.append(rows.select("row", segment=tag.replace_strict(numbers, return_dtype=pl.Int16)))
    return pl.concat(parts).sort("row", "segment")


def _pool(reference: Reference, popular: pl.DataFrame, counts: ItemCounts) -> pl.Series:
    by_id = natural_order(popular["item_id"].dtype)
    if reference.kind == "trending" and counts.recent:
        recent = counts.recent.frame.filter(pl.col("day") > pl.col("day").max() - reference.option)
        recent = recent.group_by("item_id").agg(pl.col("users").sum()).join(popular, "item_id", "semi")
        return recent.sort(-pl.col("users"), *by_id)["item_id"]
    return (popular.sort(by_id) if reference.kind == "random" else popular)["item_id"]


def _activity(activity: pl.DataFrame) -> tuple[int, int]:
    users = pl.col("users")
    median = pl.col("length").filter(2 * users.cum_sum() >= users.sum()).first().fill_null(0)
    return activity.sort("length").select(users.sum(), median).row(0)


def _one_row_each(listed: pl.DataFrame, files: str) -> pl.DataFrame:
    listed = listed.unique(maintain_order=True) if listed["item_id"].is_duplicated().any() else listed
    if len(repeated := listed["item_id"].filter(listed["item_id"].is_duplicated()).unique().sort()):
        raise InputError(
            f"{files}: {counted(len(repeated), 'item')} with several rows of different features, such as "
            f"{examples(repeated)}. Give each item one row, with its tags as a list or as a|b."
        )
    return listed
