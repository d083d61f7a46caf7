"""How the order of a user's predictions agrees with that of their ratings, in n log n time and linear memory."""

import numpy as np
import polars as pl

from evaljob.kernels import arrays
from evaljob.kernels.arrays import Array, blocks, joined, starts_of
from evaljob.kernels.groups import Groups
from evaljob.kernels.order import order_within

COLUMNS = frozenset(
    {"predicted_above", "predicted_ties", "truly_above", "true_ties", "concordant", "discordant", "top_weight"}
)


def _ties(group: Array, place: Array, *columns: Array) -> tuple[Array, Array]:
    """For each row, the place of the first row that equals it in the columns, and the number of such rows."""
    starts, lengths = arrays.equal_ranges(group, *columns)
    return np.repeat(place[starts], lengths), np.repeat(lengths, lengths)


class Concordance:
    """Sorts each user's ratings once, for all models."""

    def __init__(self, truth: Groups) -> None:
        actual, lengths = truth.array("rating"), truth.lengths
        self.lengths, self.place = lengths, arrays.places(lengths)
        self.group = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
        self.by_actual = order_within(lengths, actual, descending=True)
        self.above, self.ties = _ties(self.group, self.place, actual[self.by_actual])
        distinct_so_far = np.cumsum(self.above == self.place)
        self.level = distinct_so_far - np.repeat(distinct_so_far[starts_of(lengths)], lengths)
        self.harmonic = np.append(0, np.cumsum(1 / np.arange(1, lengths.max(initial=0) + 1, dtype=np.longdouble)))

    def columns(self, ratings: pl.DataFrame) -> pl.DataFrame:
        """Truth's rows with a `prediction` come back from each user's highest down, with COLUMNS."""
        prediction = ratings["prediction"].to_numpy()[self.by_actual]
        rows = order_within(self.lengths, prediction, descending=True)  # stable: ties stay highest rating first
        prediction, level = prediction[rows], self.level[rows]
        above, ties = _ties(self.group, self.place, prediction)
        higher_in_tie = _ties(self.group, self.place, prediction, level)[0] - above
        top_weight = (above > 0) / np.maximum(above, 1)
        tied = np.flatnonzero((ties > 1) & (above > 0))
        top_weight[tied] = (self.harmonic[above[tied] + ties[tied] - 1] - self.harmonic[above[tied] - 1]) / ties[tied]
        columns = {
            "predicted_above": above,
            "predicted_ties": ties,
            "truly_above": self.above[rows],
            "true_ties": self.ties[rows],
            "concordant": smaller_before(level, self.lengths) - higher_in_tie,
            "discordant": smaller_before(level.max(initial=0) - level, self.lengths),
            "top_weight": top_weight,
        }
        ordered = (arrays.gather(column, self.by_actual[rows]) for column in ratings)
        return pl.DataFrame({column.name: column for column in ordered} | columns)


def smaller_before(levels: Array, lengths: Array) -> Array:
    """For each row, how many earlier rows of its group have a smaller level. Levels are whole numbers from 0.

    One stable split for each bit, highest first (a wavelet matrix): time n · log(levels), memory n.
    """
    return joined(_smaller_before(levels[rows], lengths[groups]) for groups, rows in blocks(lengths))


def _smaller_before(levels: Array, lengths: Array) -> Array:
    size = len(levels)
    counts, rows, levels = np.zeros(size, np.int32), np.arange(size, dtype=np.int32), levels.astype(np.int32)
    first = np.repeat(starts_of(lengths), lengths).astype(np.int32)  # where the rows that agree so far begin
    zeros_before = np.zeros(size + 1, np.int32)
    for bit in reversed(range(int(levels.max(initial=0)).bit_length())):
        is_zero = (levels & (1 << bit)) == 0
        np.cumsum(is_zero, out=zeros_before[1:], dtype=np.int32)
        zeros_before_first = zeros_before.take(first)
        counts += (zeros_before[:-1] - zeros_before_first) * ~is_zero
        if bit:
            first = np.where(is_zero, zeros_before_first, zeros_before[-1] + first - zeros_before_first)
            split = np.concatenate([np.flatnonzero(is_zero), np.flatnonzero(~is_zero)])
            counts, rows, levels, first = (column.take(split) for column in (counts, rows, levels, first))
    result = np.empty_like(counts)
    result[rows] = counts
    return result
