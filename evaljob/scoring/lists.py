"""Rows to ranked lists: best first, each item once, ties known."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NoReturn

import polars as pl

from evaljob import limits
from evaljob.errors import InputError, counted, examples
from evaljob.inputs.columns.names import NONE, mapping
from evaljob.inputs.declared import DECLARED
from evaljob.inputs.read import IS_FIRST_ITEM
from evaljob.inputs.sources import SCORE_BESIDE_RANK
from evaljob.kernels.groups import Groups
from evaljob.kernels.indexes import spread, sums_by, take
from evaljob.kernels.ranking import Ranking
from evaljob.scoring.audit import InputCounts
from evaljob.scoring.catalogue import natural_order
from evaljob.scoring.context import Context, any_of
from evaljob.scoring.rules import Rule

CHOOSE_ONE = (
    "That means several lists for one user. Choose one with `where` or with {date} in the path, "
    "or score each on its own truth: give truth and the lists a column list_id."
)


@dataclass(frozen=True)
class Batch:
    """The lists that are scored together, with or without items. A list's row number is its `list_index`."""

    context: Context
    input: str  # the input that they come from
    users: pl.Series
    keys: pl.DataFrame  # `training`, `user_index` into `users`, and `truth_index` into the sets of relevant items

    def __len__(self) -> int:
        return self.keys.height

    @property
    def counts(self) -> InputCounts:
        return self.context.audit.inputs[self.input]

    def source_of(self, training: int) -> str:
        """The files and the model, to open a message."""
        model = self.context.plan.inputs[self.input].models[training]
        return f"{self.context.shard.files(self.input, training)}: model {model!r}"

    def by_model(self, amounts: pl.Series, list_index: pl.Series | None = None) -> Counter[str]:
        """The sum of the amounts of all lists, or of these."""
        if not amounts.sum():
            return Counter()
        models = self.context.plan.inputs[self.input].models
        training = self.keys["training"] if list_index is None else take(self.keys["training"], list_index)
        sums = sums_by(amounts.to_frame(), training, len(models)).to_series()
        found = Counter[str]()
        for model, amount in zip(models, sums, strict=True):
            found[model] += int(amount)
        return found

    def fire(self, rule: Rule, amounts: pl.Series, list_index: pl.Series | None = None) -> None:
        for model, amount in self.by_model(amounts, list_index).items():
            self.context.audit.fired[rule, self.input, model] += amount


@dataclass(frozen=True)
class Lists:
    batch: Batch
    ranking: Ranking  # of the lists that have items
    last: pl.Series  # each list's last position, or 0
    is_given: pl.Series  # whether the model gave the list, even if all its items are excluded

    @cached_property
    def lengths(self) -> pl.Series:
        return lengths_of(self.ranking, len(self.batch))

    @cached_property
    def without_ties(self) -> Ranking:
        """What describes a list cuts equal scores by item id."""
        return self.ranking.with_ties_cut(natural_order(self.ranking.groups.source["item_id"].dtype))

    def cutoff(self, k: int | None) -> pl.Series:
        return pl.Series([float(k)]).new_from_index(0, len(self.batch)) if k else self.last.clip(1)


def lengths_of(ranking: Ranking, lists: int) -> pl.Series:
    return spread(ranking.groups.keys["length"], ranking.groups.keys["list_index"], lists)


def rank_lists(batch: Batch, groups: Groups, *, is_evaluated: bool = True, may_repeat: bool = True) -> Lists:
    """`groups` have the key `list_index`; those where it is null are left out. Earlier lists stay whole."""
    plan, groups = batch.context.plan, groups.merged("list_index")
    index = groups.keys["list_index"]
    is_given = spread(index.is_not_null(), index, len(batch))
    if IS_FIRST_ITEM in groups:
        _refuse_several_rows(batch, groups)
    given = Ranking.of(groups)
    if given.is_ranked and given.is_tied is not None:
        _refuse_repeated_ranks(batch, given.ties)
    if SCORE_BESIDE_RANK in groups:
        _refuse_rival_order(batch, given.groups)
    if given.is_ranked and (from_zero := plan.inputs[batch.input].ranked_from_zero):
        given = given.shifted(take(batch.keys["training"], index).is_in(from_zero))
    if is_evaluated:
        batch.counts.lists += batch.by_model(is_given)
        batch.fire(Rule.USERS_WITHOUT_LIST, ~is_given)
        batch.fire(Rule.RANK_GAPS, given.last > groups.keys["length"], index)
        given = without_excluded(batch, given)
    ranking, index = given.without_repeats() if may_repeat else given, given.groups.keys["list_index"]
    last = given.last if given.is_ranked else ranking.last  # a repeat wastes its rank, but scores close up
    limits.enforce("positions in a list", int(last.max() or 0), "Cut the lists.")  # type: ignore[arg-type]
    as_trec = plan.job.ties == "trec"
    if is_evaluated:
        tied = ranking.ties["list_index"].unique()
        batch.fire(Rule.TIED_SCORES_AS_TREC if as_trec else Rule.TIED_SCORES, tied.is_not_null(), tied)
        batch.fire(Rule.REPEATED_ITEMS, given.groups.keys["length"] - ranking.groups.keys["length"], index)
    if as_trec:
        ranking = ranking.with_ties_cut([pl.col("item_id").cast(pl.String)], descending=True)
    return Lists(batch, ranking, spread(last, index, len(batch)), is_given)


def without_excluded(batch: Batch, ranking: Ranking) -> Ranking:
    groups = ranking.groups
    if not (batch.context.plan.job.exclude or batch.context.plan.filters("items")):
        return ranking
    users = take(batch.users, take(batch.keys["user_index"], groups.keys["list_index"]))
    excluded = batch.context.excluded(groups, users)
    for rule, is_excluded in excluded.items():
        batch.fire(rule, groups.counts(is_excluded), groups.keys["list_index"])
    return ranking.without(any_of(excluded))


def _first_at_fault(batch: Batch, faults: pl.DataFrame) -> tuple[int, pl.DataFrame]:
    """The first training among the faults, and its own, with their users in place of `list_index`."""
    keys = batch.keys[faults["list_index"]]
    faults = faults.with_columns(list_index=batch.users.gather(keys["user_index"]))
    return keys["training"][0], faults.filter(keys["training"] == keys["training"][0])


def _refuse_repeated_ranks(batch: Batch, ties: pl.DataFrame) -> NoReturn:
    training, ties = _first_at_fault(batch, ties)
    model = batch.context.plan.inputs[batch.input].models[training]
    fix = (
        "Name the column that tells a user's lists apart as list_id."
        if DECLARED[batch.input].has_several_lists
        else CHOOSE_ONE
    )
    raise InputError(
        f"{batch.context.shard.files(batch.input, training)}: column 'rank' repeats for a user in at least "
        f"{counted(ties.height, 'row')} of model {model!r}, such as (user, rank) {examples(ties.iter_rows())}. "
        f"{fix} If the ranks are ties, give scores instead. If `rank` is no position, as in a folder rank=10, "
        'set columns = { rank = "" }.'
    )


def _refuse_lists(batch: Batch, list_index: pl.Series, problem: str, fix: str) -> None:
    if len(list_index):
        training, faults = _first_at_fault(batch, list_index.sort().to_frame("list_index"))
        users = faults.to_series().unique().sort()
        raise InputError(
            f"{batch.source_of(training)} has {problem} for at least {counted(len(users), 'user')}, such as "
            f"{examples(users)}. {fix}"
        )


def _refuse_several_rows(batch: Batch, groups: Groups) -> None:
    rows = sums_by(groups.frame(IS_FIRST_ITEM), groups.column("list_index"), len(batch)).to_series()
    _refuse_lists(batch, (rows > 1).arg_true(), "several rows of items", CHOOSE_ONE)


def _refuse_rival_order(batch: Batch, ordered: Groups) -> None:
    index, score = pl.col("list_index"), pl.col(SCORE_BESIDE_RANK)
    rising = (
        ordered.frame("list_index", SCORE_BESIDE_RANK)
        .drop_nulls()
        .filter(index == index.shift(), score > score.shift())
    )
    fix = (
        f"In [{batch.input}], set {mapping('rank', NONE)} to order by the scores, or {mapping('score', NONE)} to "
        "order by the positions."
    )
    _refuse_lists(batch, rising["list_index"], "positions and scores in different orders", fix)
