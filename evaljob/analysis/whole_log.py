"""The values of pr_auc and ece, which have no part for each user."""

from collections.abc import Iterator

import polars as pl

from evaljob.analysis.measurements import Measurements, RankSet, SummaryKey
from evaljob.kernels.arrays import Array
from evaljob.plan.evaluation import EvaluationPlan


def over_all_rows(plan: EvaluationPlan, measured: Measurements) -> Iterator[tuple[SummaryKey, Array, Array]]:
    """For each training: its users, and its value."""
    for key, (users, rows) in measured.log_sizes.items():
        if key in measured.gaps:
            yield key, users, abs(measured.gaps[key]).sum(axis=1) / rows
        else:
            ranked = key._replace(metric=plan.ranked_with[key.metric])
            areas = (measured.placed.of_both_classes(RankSet(ranked, at)) for at in range(len(users)))
            yield key, users, pl.Series([one and one.pr_auc for one in areas], dtype=pl.Float64).to_numpy()
