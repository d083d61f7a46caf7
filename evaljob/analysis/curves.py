"""The `curves` table, from which a log's figures are drawn. It is of all users, in all folds but the holdout."""

from evaljob.analysis.measurements import Measurements, RankSet, SummaryKey
from evaljob.analysis.rows import Blocks
from evaljob.plan.evaluation import EvaluationPlan
from evaljob.stats import score_bins
from evaljob.stats.placements import RECALLS
from evaljob.stats.summary import total

RELIABILITY_GROUPS = 20


def curves_rows(plan: EvaluationPlan, measured: Measurements) -> Blocks:
    family = plan.families[0]
    for model in family.models if measured.log_bins or plan.ranked_with else ():
        own = [at for at, training in enumerate(family.trainings) if training.model == model]
        for block in (*_roc_and_precision(plan, measured, own), *_binned(measured, own)):
            yield {"model": model, **block}


def _roc_and_precision(plan: EvaluationPlan, measured: Measurements, trainings: list[int]) -> Blocks:
    """At each recall, the mean over seeds and folds."""
    first = next(iter(plan.ranked_with.values()), -1)
    sets = (RankSet(SummaryKey(fold, 0, first), at) for fold in plan.averaged_folds for at in trainings)
    if areas := [*filter(None, map(measured.placed.of_both_classes, sets))]:
        sums = total(areas)
        rates = sums.false_positive_rates / len(areas)
        yield {"kind": "roc", "x": [0, *rates, 1], "y": [0, *RECALLS, 1]}
        yield {"kind": "precision_recall", "x": RECALLS, "y": sums.precisions / len(areas)}


def _binned(measured: Measurements, trainings: list[int]) -> Blocks:
    for kind, by_training in measured.log_bins.items():
        if not (sums := by_training[trainings].sum(axis=0))[0].any():
            continue
        if kind == "reliability":
            rows, positives, scores = score_bins.in_equal_groups(sums, RELIABILITY_GROUPS)
            yield {"kind": kind, "x": scores / rows, "y": positives / rows, "count": rows}
        else:
            rows, _, weights = sums[:, sums[0] > 0]
            yield {"kind": kind, "x": weights / rows, "y": rows[::-1].cumsum()[::-1] / rows.sum(), "count": rows}
