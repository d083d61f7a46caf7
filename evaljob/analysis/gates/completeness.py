"""Why a gate cannot trust a model's value: its input looks half written."""

from evaljob.analysis.estimates import Estimate
from evaljob.analysis.gates.comparisons import users_compared
from evaljob.analysis.measurements import Measurements
from evaljob.analysis.pairing import Pairing
from evaljob.plan.evaluation import ALL
from evaljob.stats.summary import Pair, total
from evaljob.stats.user_arrays import Completeness

LEAST_SHARE_OF_LISTS, LEAST_SHARE_OF_LENGTH = 0.99, 0.8


def _of_model(estimate: Estimate, model: int, measured: Measurements) -> Completeness:
    """For each of its seeds, over all the estimate's folds."""
    found, family = total(measured.completeness[key] for key in estimate.keys), estimate.family
    own = [training.model == family.models[model] for training in family.trainings]
    return Completeness(found.users, found.covered[own], found.with_value[own], found.listed[own])


def shortfall_of(estimate: Estimate, model: int, measured: Measurements, pairing: Pairing) -> str | None:
    """For a gate on the value alone."""
    own, metric = _of_model(estimate, model, measured), estimate.metric
    users = own.users if pairing.kind == "paired" else own.covered.max()  # an arm answers only for its own
    if (metric.kind == "global" and "users" in metric.columns) or own.with_value.min() >= users / 2:
        return None
    value = estimate.columns["value"][model]
    return f"The value {value:.6g} covers only {own.with_value.min():,} of {users:,} evaluated users."


def shortfall_against(
    estimate: Estimate, overall: Estimate, pair: Pair, measured: Measurements, pairing: Pairing
) -> str | None:
    """For a gate on a model and its rival, which must be whole over all users and in the gate's segment."""
    input, metric, data, (model, rival) = estimate.family.input, estimate.metric, estimate.test_input, pair
    name, other = estimate.family.models[model], estimate.family.models[rival]
    if pairing.overlap and pairing.paired and not pairing.paired[model][rival]:
        met = pairing.overlap.both
        # Arms may differ in size. But where most users of either model also met the other, those are no arms.
        if met[pair] <= min(met[model, model], met[rival, rival]) / 2 or (data and data.spec.units_are_seeds):
            return None
    for part in (overall, estimate):
        ours, theirs = (_of_model(part, one, measured) for one in pair)
        most, fewest = (one.with_value if input == "scores" else one.covered for one in (ours, theirs))
        where = "" if part.segment == ALL else f" in {part.segment}"
        if fewest.min() < LEAST_SHARE_OF_LISTS * most.max():
            return f"{other} covers only {fewest.min():,} users against {most.max():,}{where}: it may be incomplete."
        long, short = (ours.listed / ours.covered.clip(1)).max(), (theirs.listed / theirs.covered.clip(1)).min()
        if input == "recommendations" and short < LEAST_SHARE_OF_LENGTH * long:
            scored = f"{short:.3g} items that {metric.name} scores, against {long:.3g}{where}"
            return f"The lists of {other} hold on average only {scored}. Make them as long, or lower the cutoff."
    has_users = data and (data.kind != "folds" or data.folds)
    if data and has_users and input != "log" and (shared := users_compared(data, pair)) < theirs.with_value.max() / 2:
        users = theirs.with_value.max()
        return f"{name} has values for only {shared:,} of the {users:,} users of {other}: it may be incomplete."
    return None
