"""How the order of a user's predictions agrees with that of their ratings, in n log n time and linear memory."""

import numpy as np

from evaljob import arrays
from evaljob.arrays import Array

COLUMNS = frozenset(
    {"predicted_above", "predicted_ties", "truly_above", "true_ties", "concordant", "discordant", "top_weight"}
)


def _ties(group: Array, place: Array, *columns: Array) -> tuple[Array, Array]:
    """For each row, the place of the first row that equals it in the columns, and the number of such rows."""
    starts, lengths = arrays.runs(group, *columns)
    return np.repeat(place[starts], lengths), np.repeat(lengths, lengths)


class Concordance:
    def __init__(self, actual: Array, lengths: Array) -> None:
        self.lengths, self.place = lengths, arrays.places(lengths)
        self.group = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
        self.by_actual = arrays.order_within(lengths, actual, descending=True)
        self.above, self.ties = _ties(self.group, self.place, actual[self.by_actual])
        distinct_so_far = np.cumsum(self.above == self.place)
        self.level = distinct_so_far - np.repeat(distinct_so_far[arrays.starts_of(lengths)], lengths)
        self.harmonic = np.append(0, np.cumsum(1 / np.arange(1, lengths.max(initial=0) + 1, dtype=np.longdouble)))

    def columns(self, prediction: Array) -> tuple[Array, dict[str, Array]]:
        """The rows from the highest prediction down, and the columns in that order."""
        prediction = prediction[self.by_actual]
        rows = arrays.order_within(self.lengths, prediction, descending=True)  # stable: ties stay highest rating first
        prediction, level = prediction[rows], self.level[rows]
        above, ties = _ties(self.group, self.place, prediction)
        higher_in_tie = _ties(self.group, self.place, prediction, level)[0] - above
        top_weight = (above > 0) / np.maximum(above, 1)
        tied = np.flatnonzero((ties > 1) & (above > 0))
        top_weight[tied] = (self.harmonic[above[tied] + ties[tied] - 1] - self.harmonic[above[tied] - 1]) / ties[tied]
        return self.by_actual[rows], {
            "predicted_above": above,
            "predicted_ties": ties,
            "truly_above": self.above[rows],
            "true_ties": self.ties[rows],
            "concordant": arrays.smaller_before(level, self.lengths) - higher_in_tie,
            "discordant": arrays.smaller_before(level.max(initial=0) - level, self.lengths),
            "top_weight": top_weight,
        }
