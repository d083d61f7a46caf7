"""Refusing inputs that share no id with the others: they would give plausible numbers without a word."""

import functools
from dataclasses import dataclass

import polars as pl

from evaljob.errors import InputError, counted, examples
from evaljob.execution.backends import Backend
from evaljob.execution.tasks import Graph
from evaljob.inputs import read
from evaljob.inputs.declared import DECLARED
from evaljob.inputs.fragments import Fragment
from evaljob.inputs.listing import Dataset
from evaljob.inputs.read import InputPlan
from evaljob.plan.evaluation import EvaluationPlan, Family
from evaljob.scoring.audit import Audit
from evaljob.scoring.rules import Rule
from evaljob.stats.summary import Sums

_MOST_UNKNOWN = 100  # ids; so few may miss by chance
_GLIMPSE = 20_000  # rows
_FIX = "Check that both sides use the same ids, and that `columns` names the right ones."


def _ids(fragment: Fragment, input_plan: InputPlan, model: int | None, column: str) -> Sums:
    groups = read.read([fragment], input_plan)
    groups = groups if model is None else groups.filter(pl.col("training") == model)
    ids = (groups.keys if column in groups.keys else groups.rows)[column]
    ids = ids.head(1000) if column == "user_id" else ids
    return Sums(ids.unique().to_frame().with_columns(fragments=1), (column,))


@dataclass(frozen=True)
class _Ids:
    """Reads the inputs again, for their distinct ids."""

    plan: EvaluationPlan
    datasets: dict[str, Dataset]
    backend: Backend

    def of(self, input: str, column: str, model: int | None = None, *, glimpse: bool = False) -> tuple[pl.Series, str]:
        """With the name of a file. Of users, only some; with `glimpse`, only those of the first rows."""
        input_plan, graph = self.plan.inputs[input], Graph()
        fragments = self.datasets[input].fragments
        if model is not None:
            fragments = [one for one in fragments if read.training_of(one) in (input_plan.trainings[model], None)]
        first = fragments[0]
        if glimpse:
            fragments = [first.part(0, min(first.rows, first.rows * _GLIMPSE // max(first.weight, 1) + 1))]
        parts = [
            graph.add(_ids, fragment, input_plan, model, column)
            for fragment in fragments[: 16 if column == "user_id" else None]
        ]
        [found] = graph.compute(self.backend, "Checking ids", [graph.total(parts)])
        return found.frame[column].sort(), first.source.name


def check_ids(plan: EvaluationPlan, datasets: dict[str, Dataset], audit: Audit, backend: Backend) -> None:
    ids = _Ids(plan, datasets, backend)
    for family in plan.families:
        if "truth" in datasets:
            _against_truth(ids, family, audit)
        if "list" in DECLARED[family.input].serves and datasets[family.input].fragments:
            _against_side_tables(ids, family, audit)
    sought = audit.inputs["train"].users_sought
    if sought > _MOST_UNKNOWN and not audit.inputs["train"].users_found:
        input = "truth" if "truth" in datasets else plan.families[0].input
        (theirs, file), (ours, evaluated) = ids.of("train", "user_id"), ids.of(input, "user_id")
        raise InputError(
            f"{file} has none of the {sought:,} evaluated users. Its user_id is like {examples(theirs)}; in "
            f"{evaluated} it is like {examples(ours)}. {_FIX} If all users are new, drop `seen` and `activity`."
        )


def _against_truth(ids: _Ids, family: Family, audit: Audit) -> None:
    """Ids are read only for a model that matched no user, or no relevant item."""
    input, counts, truth_items = family.input, audit.inputs[family.input], None
    for name in family.models:
        model = ids.plan.inputs[input].models.index(name)
        strangers = sum(
            audit.fired[rule, input, name] for rule in (Rule.USERS_NOT_IN_TRUTH, Rule.PREDICTIONS_NOT_IN_TRUTH)
        )
        if strangers and not counts.matched[name]:
            (theirs, file), (ours, truth) = ids.of(input, "user_id", model), ids.of("truth", "user_id")
            if ours.is_empty():
                raise InputError(f"{truth}: `where` leaves no rows of [truth]. Check it, and --date.")
            what = "user" if input == "recommendations" else "pair of user_id and item_id"
            raise InputError(
                f"{file}: model {name!r} has no {what} of truth, among {strangers:,}. Its user_id is like "
                f"{examples(theirs)}; in {truth} it is like {examples(ours)}. {_FIX}"
            )
        if input == "recommendations" and counts.matched[name] and not counts.hits[name]:
            theirs, file = ids.of(input, "item_id", model)
            if len(theirs) > _MOST_UNKNOWN:
                ours, truth = truth_items = truth_items or ids.of("truth", "item_id")
                if not theirs.is_in(ours.implode()).any():
                    raise InputError(
                        f"{file}: model {name!r} has {counted(len(theirs), 'distinct item')}, none of them in "
                        f"truth. Its item_id is like {examples(theirs)}; in {truth} it is like {examples(ours)}. {_FIX}"
                    )


def _against_side_tables(ids: _Ids, family: Family, audit: Audit) -> None:
    """The first rows usually show an item in common, and then no more is read."""
    items = functools.cache(functools.partial(ids.of, column="item_id"))
    needs = {need for metric in family.metrics for need in metric.needs}
    needs |= {"items"} if "catalogue" in needs else set()
    for input in ("train", "items", "previous"):
        if input not in needs or input not in ids.datasets or not ids.datasets[input].fragments:
            continue
        for of_lists, of_table in ((True, True), (True, False), (False, False)):
            (ours, lists), (theirs, file) = items(family.input, glimpse=of_lists), items(input, glimpse=of_table)
            if has_match := ours.is_in(theirs.implode()).any():
                break
        if has_match or len(ours) <= _MOST_UNKNOWN:
            continue
        if input == "previous":  # news may well change whole overnight
            audit.fired[Rule.NO_ITEM_IN_PREVIOUS, input, None] = len(ours) * (not theirs.is_empty())
        else:
            raise InputError(
                f"{file} has none of the {len(ours):,} listed items. Its item_id is like {examples(theirs)}; in "
                f"{lists} it is like {examples(ours)}. {_FIX}"
            )
