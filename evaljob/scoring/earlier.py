"""The lists that the same models showed the same users before the evaluated ones."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from evaljob.inputs import times
from evaljob.kernels.groups import Groups
from evaljob.kernels.indexes import index_in, number_pairs, spread, take
from evaljob.kernels.match import ItemSets
from evaljob.kernels.ranking import Ranking
from evaljob.scoring.lists import Batch, Lists, rank_lists
from evaljob.scoring.rules import Rule


@dataclass(frozen=True)
class Earlier:
    ranking: Ranking
    precedes: pl.Series  # for each earlier list, by date, the `list_index` of the evaluated one
    has_earlier: pl.Series  # for each evaluated list

    @classmethod
    def of(cls, lists: Lists, current: pl.DataFrame, previous: Groups) -> Self:
        """`current` and the keys of `previous` have the evaluated list's `list_index`, and may have a `date`."""
        batch, context = lists.batch, lists.batch.context
        today = pl.Series([context.plan.date]).to_physical().new_from_index(0, len(batch))
        if "date" in current:
            current = current.drop_nulls("list_index")
            days = _days(current["date"], context.shard.files(batch.input))
            today = today.scatter(current["list_index"], days)
        index, day = previous.keys["list_index"], _days(previous.keys["date"], context.shard.files("previous"))
        precedes, number = number_pairs(index.set(day >= take(today, index).fill_null(0), None), day + 2**31)
        own = Batch(context, "previous", batch.users, batch.keys[precedes])
        ranking = rank_lists(own, previous.with_keys(list_index=number), is_evaluated=False).without_ties
        has_earlier = spread(precedes.is_not_null(), precedes, len(batch))
        batch.fire(Rule.NO_EARLIER_LIST, ~has_earlier & (lists.last > 0))
        return cls(ranking, precedes, has_earlier)

    def holds(self, top: Groups, k: int | None, *, latest_only: bool) -> pl.Series:
        """For each row of `top`, whether an earlier top k has its item; null without an earlier list."""
        groups, precedes = self.ranking.top(k).groups, self.precedes
        precedes = precedes.set(~precedes.is_last_distinct(), None) if latest_only else precedes
        groups = groups.with_keys(owner=take(precedes, groups.keys["list_index"])).merged("owner")
        held = ItemSets(groups, groups.keys["owner"], len(self.has_earlier)).holds(top, top.keys["list_index"])
        return held.set(~take(self.has_earlier, top.column("list_index")), None)


def _days(dates: pl.Series, files: str) -> pl.Series:
    spelt = dates.unique()
    days = times.moments(spelt, column="date", source=files).dt.date().to_physical()
    return take(days, index_in(spelt, dates)).cast(pl.Int64)
