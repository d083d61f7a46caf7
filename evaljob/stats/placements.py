"""Exact ROC AUC and average precision, from one range of scores at a time, and DeLong's sums for each user.

A row's placement is the share of the other class's rows that it is rightly ordered against, a tie counting ½. The AUC
is the mean placement of either class.
"""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from evaljob.kernels.arrays import Array, equal_ranges, lengths_of, with_previous
from evaljob.kernels.order import order
from evaljob.stats.ranks import Counts
from evaljob.stats.seeds import mean_over_seeds
from evaljob.stats.summary import Additive, Formula, Sample, SummarySpec

RECALLS = np.arange(1, 201) / 200  # at which the curves are kept


def _linearised(sums: pl.DataFrame) -> pl.Series:
    return (sums["rare_placements"] / sums["rare"] + sums["common_excess"] / sums["common"]).fill_nan(None)


# Of the rarer class, the sum of its placements; of the other, that of their excess over the AUC. So over all users
# this is the AUC, and the delta method on it gives DeLong's variance with users as clusters (Obuchowski 1997).
DELONG = Formula(_linearised, ("rare_placements", "rare", "common_excess", "common"))
CLASS_TERMS = [1, 3]  # those that count rows


def ascending(users: Array, is_positive: Array, scores: Array) -> tuple[Counts, pl.DataFrame]:
    """One shard's counts of each score, in group 1 if positive, and the way back from those entries to its rows.

    For each row in that order: `cell`, which is 2 × its user + its class, and whether it `opens` an entry.
    """
    by_class = np.concatenate([np.flatnonzero(~is_positive), np.flatnonzero(is_positive)])
    scores, cells = scores.take(by_class), (users.astype(np.uint32) * 2 + is_positive).take(by_class)
    rows = order(None, scores)  # stable, so that the classes stay apart within a tie
    scores, cells = scores.take(rows), cells.take(rows)
    classes = cells.astype(np.uint8) & 1
    opens = with_previous(np.not_equal, scores, slice(0)) | with_previous(np.not_equal, classes, slice(0))
    opens[:1] = True
    starts = np.flatnonzero(opens)
    counts = Counts(classes.take(starts), scores.take(starts), lengths_of(starts, len(rows)))
    return counts, pl.DataFrame({"cell": cells, "opens": opens})


def class_sizes(counts: Counts) -> Array:
    """The negative rows and the positive ones."""
    positives = (counts.times * counts.group).sum(dtype=np.int64)
    return np.array([counts.times.sum(dtype=np.int64) - positives, positives])


@dataclass(frozen=True)
class Areas(Additive):
    """Each range of scores adds its part."""

    roc_auc: float
    pr_auc: float
    false_positive_rates: Array  # at RECALLS
    precisions: Array


def place(counts: Counts, above: Array, sizes: Array) -> tuple[Array, Areas]:
    """The placement of each entry of one range, in any order. `above` are the class sizes of all higher ranges."""
    rows, (negatives, positives) = order(None, counts.value), np.maximum(sizes, 1)
    counts = counts.take(rows)
    # The curves move up only at the scores of positive rows: the steps.
    at = np.flatnonzero(counts.group)
    firsts, entries = equal_ranges(counts.value.take(at))
    steps = counts.value.take(at.take(firsts))
    start, end = (counts.value.searchsorted(steps, side) for side in ("left", "right"))
    before = np.zeros(len(rows) + 1, np.int64)
    counts.times.cumsum(out=before[1:], dtype=np.int64)
    gained = np.add.reduceat(counts.times.take(at), firsts, dtype=np.int64)
    tied = before.take(end) - before.take(start) - gained  # negative rows
    # Of all rows that score at least as high as the step:
    true = above[1] + gained[::-1].cumsum()[::-1]
    false = above.sum() + before[-1] - before.take(start) - true

    # A negative row lies below a step, or on it, or above them all.
    levels = np.append(np.column_stack([true, true - gained / 2]), above[1]) / positives
    placed = np.repeat(levels, np.diff(np.column_stack([start, end]).ravel(), prepend=0, append=len(rows)))
    of_steps, precision = 1 - (false - tied / 2) / negatives, true / (true + false)
    placed[at] = np.repeat(of_steps, entries)
    placements = np.empty(len(rows))
    placements[rows] = placed

    wanted, curves = RECALLS * positives, np.zeros((2, len(RECALLS)))
    here = np.flatnonzero((above[1] < wanted) & (wanted <= true[:1].sum()))
    step = len(true) - 1 - true[::-1].searchsorted(wanted[here])
    rest_of_tie = (true[step] - wanted[here]) / gained[step]
    curves[:, here] = (false[step] - rest_of_tie * tied[step]) / negatives, precision[step]
    return placements, Areas((gained * of_steps).sum() / positives, (gained * precision).sum() / positives, *curves)


def user_sums(way_back: pl.DataFrame, placements: Array, users: int, auc: float, rare: int) -> Array:
    """DELONG's terms [term, user], NaN for a user without rows. `rare` is the rarer class."""
    if way_back.is_empty():
        return np.full((4, users), np.nan)
    cells = way_back["cell"].to_numpy().astype(np.int64)
    of_rows = placements.take(way_back["opens"].to_numpy().cumsum() - 1)
    sums, rows = (np.bincount(cells, weights, 2 * users).reshape(users, 2).T for weights in (of_rows, None))
    terms = np.stack([sums[rare], rows[rare], sums[1 - rare] - auc * rows[1 - rare], rows[1 - rare]])
    terms[:, terms[1] + terms[3] == 0] = np.nan
    return terms


def sample_of(trainings: list[Array], spec: SummarySpec, served: Array | None) -> Sample:
    """From each one's user_sums. A user's value is the mean placement of their rows of the rarer class."""
    sums = np.stack(trainings)
    sample = Sample(mean_over_seeds(sums[:, 0] / sums[:, 1], spec.seeds), mean_over_seeds(sums, spec.seeds), served)
    return replace(sample, trainings=sums) if spec.seeds else sample
