"""The audit's rows on a log: labels of one class, and the weights of ips and snips."""

from collections.abc import Iterator

from evaljob.analysis.measurements import Measurements
from evaljob.notices import Notice
from evaljob.plan.evaluation import EvaluationPlan
from evaljob.stats.summary import total
from evaljob.stats.weights import Weights


def log_notices(plan: EvaluationPlan, measured: Measurements) -> Iterator[Notice]:
    labels = measured.audit.inputs["log"].labels
    for (model, threshold, is_positive), rows in sorted((+labels).items(), key=str):
        if not labels[model, threshold, not is_positive]:
            rule = "above 0" if threshold is None else f"of {threshold:g} or more"
            message = (
                f"{'Every' if is_positive else 'No'} row has a rating {rule}, so metrics that need both kinds of row "
                "are null. Check `rating`, `threshold` and `where`."
            )
            yield Notice("log", "one_class", message, "warning", rows, model)
    if measured.weights:
        yield from _weights(plan, measured)


def _weights(plan: EvaluationPlan, measured: Measurements) -> Iterator[Notice]:
    """They are judged before clipping, and so alike for all metrics."""
    first = min(measured.weights).metric
    parts = {key: one for key, one in sorted(measured.weights.items()) if key.metric == first}
    whole: Weights = total(one for key, one in parts.items() if not key.segment)
    for at, model in enumerate(plan.family_of(plan.metrics[first]).models):
        sizes = f"{whole.effective[at]:,.0f} of {whole.rows[at]:,.0f} rows"
        message = f"The effective sample size is {sizes}, and the mean weight {whole.mean[at]:.3g}."
        yield Notice("log", "weights", message, "note", round(whole.effective[at]), model)
        unsafe = [key for key, one in parts.items() if one.are_unsafe[at]]
        if unsafe:
            place = "" if not (plan.folds or unsafe[0].segment) else f"In {plan.segment_name(*unsafe[0][:2])}: "
            more = f" So it is in {len(unsafe) - 1} more of the segments." * (len(unsafe) > 1)
            yield Notice(
                "log", "unsafe_weights", place + why_unsafe(parts[unsafe[0]], at) + more, "warning", len(unsafe), model
            )


def why_unsafe(weights: Weights, model: int) -> str:
    if weights.are_off[model]:
        cause = (
            f"The mean weight is {weights.mean[model]:.3g}, and should be 1. The policy shows what the log lacks, or "
            "its scores or the propensities are not each row's chance of being shown."
        )
    else:
        cause = (
            f"A few heavy weights carry the estimate: its effective sample size is {weights.effective[model]:,.0f} of "
            f"{weights.rows[model]:,.0f} rows. Log more rows, or more at random."
        )
    return f"{cause} The estimate is unsafe, so it gets no verdict and passes no gate."
