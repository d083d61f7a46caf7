"""The design of the comparison: which models share their users, and which tests follow from that."""

import itertools
from dataclasses import dataclass
from typing import Any, Literal

from evaljob.analysis.measurements import Measurements
from evaljob.plan.evaluation import EvaluationPlan
from evaljob.stats import designs
from evaljob.stats.summary import total
from evaljob.stats.user_arrays import Overlap


@dataclass(frozen=True)
class Pairing:
    reason: str
    overlap: Overlap | None = None  # where models need not share their users
    paired: list[list[bool]] | None = None  # [a, b], if not all are

    @property
    def kind(self) -> Literal["paired", "independent"]:
        """Of all models together."""
        return "paired" if self.paired is None else "independent"


def _are_paired(plan: EvaluationPlan, first: int, second: int, both: int) -> bool:
    """Scores are paired by user_id even if a model lacks most users, unless the shared ones are mere strays."""
    if plan.units_are_seeds:  # they are too few to leave any out
        return both == first == second or not (first and second)
    fewest = min(first, second)
    return both >= 0.9 * fewest or both > (fewest / 10 if plan.job.scores else (first + second - both) / 2)


def pairing_of(plan: EvaluationPlan, measured: Measurements) -> Pairing:
    input, overlap = plan.families[0].input, total(measured.overlaps.values())
    if overlap is None:
        return Pairing("Every model is scored on the same users.")
    if not plan.has_users:
        return Pairing("The scores are paired by fold.", overlap)
    met, users = overlap.both.tolist(), measured.audit.inputs[input].users
    paired = [
        [_are_paired(plan, met[a][a], met[b][b], both) for b, both in enumerate(row)] for a, row in enumerate(met)
    ]
    served = [model for model, row in enumerate(met) if row[model]]
    kinds = {paired[a][b] for a, b in itertools.combinations(served, 2)}
    if False not in kinds:
        unit = "seeds" if plan.units_are_seeds else "users" if "user_id" in plan.inputs[input].columns else "rows"
        shared = f"{overlap.of_every_model:,} of {users:,} {unit} have values from every model"
        return Pairing(f"{shared}. Each pair is tested on those that both have.", overlap)
    alone = f"{overlap.of_one_model:,} of {users:,} met only one"
    reason = f"The models have separate users: {alone}. Each pair is tested without those who met both."
    if plan.units_are_seeds:
        reason = "Models that differ in their seeds are tested unpaired, each on all of its own."
    elif True in kinds:
        reason = f"Some models share their users and others do not, so each pair has its own design; {alone}."
    return Pairing(reason, overlap, paired)


def describe_design(plan: EvaluationPlan, pairing: Pairing) -> dict[str, Any]:
    """For the manifest."""
    asked, reason, has_seeds = plan.job.statistics, pairing.reason, any(family.seeds for family in plan.families)
    design = designs.choose(pairing.kind, asked.pairwise, asked.omnibus, has_seeds)  # which refuses unfit tests
    if has_seeds:
        reason += " A user's value is the mean over a model's seeds; intervals and verdicts cover users and seeds."
    if plan.folds:
        design = designs.choose("folds", asked.pairwise, asked.omnibus, has_seeds)
        reason = f"Values are means over {len(plan.averaged_folds)} folds, which share training data. {reason}"
    elif all(metric.kind != "mean" for metric in plan.metrics):
        design = design.for_pooled()
    return {"kind": design.kind, "reason": reason, "pairwise": list(design.pairwise), "omnibus": list(design.omnibus)}
