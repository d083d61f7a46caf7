"""What the residuals (actual − prediction) of one rating model look like."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from evaljob.kernels.arrays import Array
from evaljob.stats.histogram import Histogram, axis_over, count
from evaljob.stats.moments import Moments
from evaljob.stats.summary import Additive


@dataclass(frozen=True)
class Residuals(Additive):
    moments: Moments  # of residual, residual², |residual| and prediction
    by_prediction: Histogram  # fine bins, with the sums of 1, residual and residual²
    against_actual: Histogram
    against_residual: Histogram

    @classmethod
    def of(cls, actual: Array, prediction: Array) -> Self:
        residual = actual - prediction
        squared = residual * residual
        fine, x = axis_over(prediction, 4096), axis_over(prediction)
        fine_bins, x_bins = fine.bins(prediction), x.bins(prediction)
        sums = [count((fine,), fine_bins, weights=weights)[0] for weights in (None, residual, squared)]

        def against(values: Array) -> Histogram:
            y = axis_over(values)
            return Histogram((x, y), count((x, y), x_bins * (len(y.edges) - 1) + y.bins(values)))

        moments = Moments.of(np.stack([residual, squared, np.abs(residual), prediction]))
        return cls(moments, Histogram((fine,), np.stack(sums)), against(actual), against(residual))

    @property
    def histograms(self) -> dict[str, Histogram]:
        alone = Histogram(self.against_residual.axes[1:], self.against_residual.sums.sum(axis=1))
        return {
            "residual": alone,
            "prediction_actual": self.against_actual,
            "prediction_residual": self.against_residual,
        }

    def describe(self) -> dict[str, float]:
        n, bias = self.moments.n, self.moments.mean[0]
        covariance = self.moments.products / n
        axis = self.by_prediction.axes[0]
        # A spread of mere rounding error has no shape.
        noise = (1e-14 * max(abs(bias), -axis.low, axis.high)) ** 2
        variance, of_size = (covariance[at, at] if covariance[at, at] > noise else np.nan for at in (0, 2))
        third = covariance[0, 1] - 2 * bias * variance
        fourth = covariance[1, 1] + variance**2 - 4 * bias * third - 4 * bias**2 * variance
        numbers = {
            "n": n,
            "bias": bias,
            "std": np.sqrt(np.nan_to_num(variance)),
            "skew": third / variance**1.5,
            "excess_kurtosis": fourth / variance**2 - 3,
            "spread_correlation": covariance[2, 3] / np.sqrt(of_size * covariance[3, 3])
            if axis.low < axis.high
            else np.nan,
        }
        for end, sums in (("bottom", self.by_prediction.sums), ("top", self.by_prediction.sums[:, ::-1])):
            # The bin in which the tenth ends counts in proportion.
            share = np.clip((n / 10 - (sums[0].cumsum() - sums[0])) / np.maximum(sums[0], 1), 0, 1)
            _, mean, mean_square = sums @ share / (n / 10)
            numbers[f"bias_{end}_tenth"] = mean
            numbers[f"std_{end}_tenth"] = np.sqrt(max(mean_square - mean**2, 0))
        return {name: float(value) for name, value in numbers.items()}
