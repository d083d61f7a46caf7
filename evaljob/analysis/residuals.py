"""The `residuals` table: the bias, spread and shape of each rating model's errors."""

from evaljob.analysis.measurements import Measurements
from evaljob.analysis.rows import Blocks


def residuals_rows(measured: Measurements) -> Blocks:
    return ({"model": model, **residuals.describe()} for model, residuals in sorted(measured.residuals.items()))
