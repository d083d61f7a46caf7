"""Refusing inputs that share no id with the others: they would give plausible numbers without a word."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from evaljob.errors import InputError, counted, examples
from evaljob.execution.backends import Backend
from evaljob.execution.tasks import Graph
from evaljob.inputs import read
from evaljob.inputs.declared import DECLARED
from evaljob.inputs.fragments import Fragment
from evaljob.inputs.listing import Dataset
from evaljob.plan.evaluation import EvaluationPlan, Family
from evaljob.scoring.audit import Audit
from evaljob.scoring.rules import Rule
from evaljob.stats.summary import Sums

_MOST_UNKNOWN = 100  # ids; so few may miss by chance
_GLIMPSE = 20_000  # rows


class Ids(NamedTuple):
    values: pl.Series  # distinct
    file: str  # the first that they came from

    def meets(self, other: "Ids") -> bool:
        return self.values.is_in(other.values.implode()).any()

    def unlike(self, other: "Ids") -> str:
        return (
            f"Its {self.values.name} is like {examples(self.values)}; in {other.file} it is like "
            f"{examples(other.values)}. Check that both sides use the same ids, and that `columns` names the right "
            "ones."
        )


def _ids(fragment: Fragment, plan: read.InputPlan, training: int | None, column: str) -> Sums:
    groups = read.read([fragment], plan)
    groups = groups if training is None else groups.filter(pl.col("training") == training)
    ids = (groups.keys if column in groups.keys else groups.rows)[column]
    ids = ids.head(1000) if column == "user_id" else ids
    return Sums(ids.unique().to_frame().with_columns(fragments=1), (column,))


def check_ids(plan: EvaluationPlan, datasets: dict[str, Dataset], audit: Audit, backend: Backend) -> None:
    @functools.cache
    def ids(input: str, column: str, training: int | None = None, glimpse: bool = False) -> Ids:
        """Reads the input again. Of users, only some; with `glimpse`, only the ids in the first rows."""
        own, graph, fragments = plan.inputs[input], Graph(), datasets[input].fragments
        if training is not None:
            fragments = [one for one in fragments if read.training_of(one) in (own.trainings[training], None)]
        first, fragments = fragments[0], fragments[: 16 if column == "user_id" else None]
        if glimpse:
            fragments = [first.part(0, min(first.rows, first.rows * _GLIMPSE // max(first.weight, 1) + 1))]
        total = graph.total([graph.add(_ids, fragment, own, training, column) for fragment in fragments])
        return Ids(graph.compute(backend, "Checking ids", [total])[0].frame[column].sort(), first.source.name)

    if plan.split:
        datasets = datasets | dict.fromkeys(DECLARED["events"].stands_in_for, datasets["events"])
    for family in plan.families:
        if "truth" in datasets:
            _against_truth(ids, family, audit)
        if "list" in DECLARED[family.input].serves and family.input in datasets and datasets[family.input].fragments:
            needs = {"items" if need == "catalogue" else need for metric in family.metrics for need in metric.needs}
            needs |= {*["train"] * bool(plan.job.exclude), *["items"] * plan.filters("items")}
            for input in ("train", "items", "previous"):
                if input in needs and input in datasets and datasets[input].fragments:
                    _against_side_table(ids, family, input, audit)
    if (train := audit.inputs["train"]).users_sought > _MOST_UNKNOWN and not train.users_found and not plan.split:
        theirs, ours = (
            ids("train", "user_id"),
            ids("truth" if "truth" in datasets else plan.families[0].input, "user_id"),
        )
        raise InputError(
            f"{theirs.file} has none of the {train.users_sought:,} evaluated users. {theirs.unlike(ours)} "
            "If all users are new, drop `seen`, `exclude` and `activity`."
        )


def _against_truth(ids: Callable[..., Ids], family: Family, audit: Audit) -> None:
    """Ids are read only for a model that matched no user, or no relevant item."""
    input, counts, has_lists = family.input, audit.inputs[family.input], "list" in DECLARED[family.input].serves
    rule = Rule.USERS_NOT_IN_TRUTH if has_lists else Rule.PREDICTIONS_NOT_IN_TRUTH
    models = [training.model for training in family.trainings]
    for name in family.models:
        if (strangers := audit.fired[rule, input, name]) and not counts.matched[name]:
            theirs, ours = ids(input, "user_id", models.index(name)), ids("truth", "user_id")
            if ours.values.is_empty():
                raise InputError(f"{ours.file}: `where` leaves no rows of [truth]. Check it, and --date.")
            fault = f"has no {'user' if has_lists else 'pair of user_id and item_id'} of truth, among {strangers:,}"
            raise InputError(f"{theirs.file}: model {name!r} {fault}. {theirs.unlike(ours)}")
        if has_lists and counts.matched[name] and not counts.hits[name]:
            theirs = ids(input, "item_id", models.index(name))
            if len(theirs.values) > _MOST_UNKNOWN and not theirs.meets(ours := ids("truth", "item_id")):
                fault = f"has {counted(len(theirs.values), 'distinct item')}, none of them in truth"
                raise InputError(f"{theirs.file}: model {name!r} {fault}. {theirs.unlike(ours)}")


def _against_side_table(ids: Callable[..., Ids], family: Family, input: str, audit: Audit) -> None:
    """The first rows usually show an item in common, and then no more is read."""
    for of_lists, of_table in ((True, True), (True, False), (False, False)):
        ours, theirs = ids(family.input, "item_id", glimpse=of_lists), ids(input, "item_id", glimpse=of_table)
        if ours.meets(theirs):
            return
    if (listed := len(ours.values)) > _MOST_UNKNOWN:
        if not DECLARED[input].history_of:  # news may well change whole overnight
            raise InputError(f"{theirs.file} has none of the {listed:,} listed items. {theirs.unlike(ours)}")
        audit.fired[Rule.NO_ITEM_IN_PREVIOUS, input, None] = listed * (not theirs.values.is_empty())
