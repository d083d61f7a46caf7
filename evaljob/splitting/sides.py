"""Dividing one shard's events. Once the core's items are known, a user's own events settle where each of them goes."""

from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from evaljob.config.splits import SplitPlan
from evaljob.inputs import times
from evaljob.kernels.groups import Groups
from evaljob.kernels.indexes import index_in
from evaljob.kernels.seeded import seeded_shares
from evaljob.scoring.catalogue import natural_order
from evaljob.splitting.counts import SplitCounts
from evaljob.stats.summary import Sums


@dataclass(frozen=True)
class Sides:
    split: SplitPlan
    fold: int  # its place in split.folds
    events: Groups
    core_items: pl.Series | None
    files: str

    def read(self, side: str, *columns: str) -> Groups:
        """Train or truth, with those of these columns that the events have."""
        keys = self.events.keys.with_columns(length=self._lengths[side]).filter(pl.col("length") > 0)
        return Groups(keys, pl.DataFrame([self._column(name, side) for name in columns if name in self.events]))

    def _column(self, name: str, step: str) -> pl.Series:
        return (self._items if name == "item_id" else self._gathered(name)).filter(self._steps[step])

    @cached_property
    def _items(self) -> pl.Series:
        return self._gathered("item_id")

    def _gathered(self, name: str) -> pl.Series:
        """From one chunk, which is far faster than from those of many files."""
        return replace(self.events, source=self.events.source[name].rechunk().to_frame()).column(name)

    @cached_property
    def _steps(self) -> pl.DataFrame:
        """For each event, whether it is in the `core`, in `train` and in `truth`."""
        core = pl.col("core")
        if self.split.by == "time":
            (start, end), time = self.split.windows[self.fold], pl.lit(self._gathered("timestamp"))
            train, truth = time < start, time.is_between(start, end, "left") if end else time >= start
        else:
            truth = pl.lit(self._is_last() if self.split.by == "last" else self._is_drawn())
            train = ~truth
        return self._in_core.to_frame("core").with_columns(train=core & train, truth=core & truth)

    @cached_property
    def _lengths(self) -> pl.DataFrame:
        """For each group, its events in each step."""
        whole = self.events.keys["length"]
        counts = {step.name: whole if step.all() else self.events.counts(step) for step in self._steps}
        return pl.DataFrame({"read": whole, **counts})

    @cached_property
    def _pairs(self) -> pl.LazyFrame:
        return self.events.frame("user_id", "item_id").lazy()

    @cached_property
    def _in_core(self) -> pl.Series:
        if self.core_items is None:
            return pl.repeat(True, self.events.height, eager=True)
        item, is_kept = (
            pl.col("item_id"),
            pl.lit(index_in(self.core_items, self._items).is_not_null()),
        )
        rows = self._pairs.with_columns(kept=is_kept)
        has_enough = item.filter("kept").n_unique().over("user_id") >= self.split.core
        return rows.select(pl.col("kept") & has_enough).collect().to_series()

    def _is_drawn(self) -> pl.Series:
        keys, split = self.events.keys, self.split
        shares = seeded_shares(keys["user_id"], keys["length"], self._items, split.seed)
        return (shares * len(split.folds)).floor() == self.fold if split.folds else shares < split.share

    def _is_last(self) -> pl.Series:
        pair, n = ["user_id", "item_id"], self.split.n
        last = (
            self._pairs.with_columns(time=self._order_in_time())
            .filter(self._in_core)
            .group_by(pair)
            .agg(pl.col("time").max())
            .sort("time", *natural_order(self.events.source["item_id"].dtype), descending=True)
            .filter(pl.int_range(pl.len()).over("user_id") < n, pl.len().over("user_id") > n)
        )
        rows = self._pairs.join(last, pair, "left", maintain_order="left")
        return rows.select(pl.col("time").is_not_null()).collect().to_series()

    def _order_in_time(self) -> pl.Expr:
        """One file may count seconds and another milliseconds. Numbers that are not all epochs count as they are."""
        stamps = times.sortable(self._gathered("timestamp"), column="timestamp", source=self.files)
        if not stamps.dtype.is_numeric() or stamps.is_empty() or stamps.max() < 50 * stamps.min():  # type: ignore[operator]
            return pl.lit(stamps)
        epochs = pl.lit(times.epochs(stamps))
        is_epoch = pl.when(epochs.is_not_null().all().over("user_id")).then(epochs)
        return pl.struct(epoch=is_epoch, stamp=pl.lit(stamps)).rank("dense")

    def counts(self) -> SplitCounts:
        sizes = self._lengths.group_by(self.events.keys["user_id"]).sum().drop("user_id")
        users = sizes.select(pl.all() > 0, cold=(pl.col("truth") > 0) & (pl.col("train") == 0)).sum().cast(pl.Int64)
        # Each event is looked at once: those on neither side are few, or none.
        others = self._steps.with_columns(self._items).filter(~pl.col("train"), ~pl.col("truth")).unique()
        sides = (
            self._column("item_id", side).value_counts(name=side).with_columns(core=True) for side in ("train", "truth")
        )
        items = pl.concat([others, *sides], how="diagonal_relaxed").with_columns(read=True)
        items = items.with_columns(pl.exclude("item_id").cast(pl.Int64))
        stamps = self.events.source["timestamp"] if self.split.by == "time" and self.events.height else None
        span = () if stamps is None else (stamps.min(), stamps.max())
        return SplitCounts(sizes.sum(), users, Sums.of(items, ("item_id",)), span)
