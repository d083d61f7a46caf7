"""The `list` table: the items in the first k positions, and what is known of them."""

from collections.abc import Callable, Collection
from functools import cache

import polars as pl

from evaljob.kernels.indexes import index_in, spread, take
from evaljob.kernels.ranking import Ranking
from evaljob.scoring.baseline import Baseline
from evaljob.scoring.earlier import Earlier
from evaljob.scoring.formulas import MetricTable
from evaljob.scoring.lists import Batch, Lists, lengths_of
from evaljob.scoring.mixes import Mixes


def list_table(
    lists: Lists,
    top: Ranking,
    k: int | None,
    wanted: Collection[str],
    earlier: Earlier | None,
    baseline: Baseline,
    mixes: Mixes | None,
) -> MetricTable:
    """Only the `wanted` columns are made."""
    batch, groups = lists.batch, top.groups
    catalogue, plan = batch.context.catalogue, batch.context.plan
    index = cache(lambda: catalogue.index_of(groups.column("item_id")))

    def similarity() -> pl.Series:
        assert catalogue.features is not None
        vectors, has_features = (catalogue.column(name, index()) for name in ("vector", "has_features"))
        sums = catalogue.features.similarity(groups, vectors, has_features)
        return spread(sums, groups.keys["list_index"], len(batch))

    def in_earlier(*, latest_only: bool) -> pl.Series:
        assert earlier is not None
        return earlier.holds(groups, k, latest_only=latest_only)

    of_rows: dict[str, Callable[[], pl.Series | pl.Expr]] = {
        "position": lambda: top.positions,
        "item_id": lambda: groups.column("item_id").cast(pl.String if "item_id" in plan.text_ids else plan.item_type),
        "item_users": lambda: catalogue.column("item_users", index()),
        "train_users": lambda: pl.lit(catalogue.train_users),
        "popularity_rank": lambda: catalogue.column("popularity_rank", index()),
        "train_items": lambda: pl.lit((catalogue.columns["item_users"] > 0).sum()),
        "seen": lambda: seen(batch, top),
        "in_latest": lambda: in_earlier(latest_only=True),
        "in_earlier": lambda: in_earlier(latest_only=False),
        "in_baseline": lambda: baseline.holds(batch, groups, k),
    }
    rows = groups.frame("list_index").lazy()
    rows = rows.with_columns_seq(**{name: make() for name, make in of_rows.items() if name in wanted})
    columns = {"k": lists.cutoff(k), "listed": lengths_of(top, len(batch))}
    columns |= {"similarity": similarity()} if "similarity" in wanted else {}
    columns |= {"divergence": mixes.divergence(batch, groups)} if mixes else {}
    return MetricTable(rows, pl.DataFrame(columns), columns["listed"] > 0)


def seen(batch: Batch, ranking: Ranking) -> pl.Series:
    """For each row, whether its user had the item in train."""
    train, users = batch.context.train, take(batch.keys["user_index"], ranking.groups.keys["list_index"])
    return train.sets.holds(ranking.groups, take(index_in(train.users, batch.users), users))
