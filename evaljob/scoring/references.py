"""Reference models, made from train. A list is only as long as it must be to fill the cutoff after exclusions."""

import polars as pl

from evaljob.config.references import Reference
from evaljob.kernels.groups import Groups
from evaljob.kernels.indexes import counting, index_in, spread, take
from evaljob.kernels.ranking import Ranking
from evaljob.kernels.seeded import seeded_numbers, shuffled
from evaljob.scoring.catalogue import natural_order
from evaljob.scoring.lists import Batch, Lists, without_excluded


def reference_lists(reference: Reference, batch: Batch, k: int) -> Lists:
    users = take(batch.users, batch.keys["user_index"])
    ranking = _own_items(batch, users) if reference.kind == "repeat" else _from_pool(reference, batch, users, k)
    ranking = without_excluded(batch, ranking).top(k)
    return Lists(
        batch, ranking, spread(ranking.last, ranking.groups.keys["list_index"], len(batch)), users.is_not_null()
    )


def _own_items(batch: Batch, users: pl.Series) -> Ranking:
    """Latest first."""
    train = batch.context.train
    lists = index_in(train.user_of_group, users).to_frame("group").with_row_index("list_index").drop_nulls()
    groups = train.groups.take(lists["group"].to_numpy()).with_keys(list_index=lists["list_index"].cast(pl.Int64))
    rows = groups.rows.select("item_id", score=pl.col("timestamp").to_physical())
    return Ranking.of(Groups(groups.keys, rows)).with_ties_cut(natural_order(rows["item_id"].dtype))


def _from_pool(reference: Reference, batch: Batch, users: pl.Series, k: int) -> Ranking:
    """The first items of the reference's pool; for `random`, of each user's own order of it."""
    context = batch.context
    pool = context.catalogue.pools[reference.name]
    spare = context.train.items_of(users).fill_null(0) * ("seen" in context.plan.job.exclude)
    keys = (spare + k).clip(0, len(pool)).to_frame("length").with_columns(list_index=pl.int_range(pl.len()))
    keys = keys.filter(pl.col("length") > 0)
    place = counting(keys["length"])
    if reference.kind == "random":
        list_index = Groups(keys, pl.DataFrame()).column("list_index").to_numpy()
        index = shuffled(place, seeded_numbers(users, reference.option)[list_index], len(pool))
    else:
        index = place
    return Ranking.of(Groups(keys, pl.DataFrame({"item_id": take(pool, index), "score": -place})))
