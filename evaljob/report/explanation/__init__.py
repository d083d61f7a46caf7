"""Where the difference between two models comes from, by a stored run. docs/explain.md gives the method."""

from evaljob.errors import InputError, unknown
from evaljob.metrics import plain_name
from evaljob.report import answer
from evaljob.report.explanation import items, segments, slices
from evaljob.report.explanation.records import Explanation, Finding
from evaljob.report.explanation.users import Users
from evaljob.report.findings import Findings, Standing
from evaljob.report.words import notes

EXAMPLES = 5  # on each side
# A mean over users that each input can give, where ndcg@10 may not do.
MEANS = {
    "log": "auc, if the log has a user_id",
    "predictions": "user_rmse",
    "scores": "a column of scores that is not a ratio",
}


def explain(findings: Findings, a: str, b: str, metric: str | None = None) -> Explanation:
    standing, pair, alpha = _standing(findings, (a, b), metric), (a, b), findings.statistics.alpha
    users = focus = Users(findings, standing.metric, pair)
    sums = segments.sums_of(users)
    if (difference := segments.difference_of(sums)) is None:
        raise InputError(f"{a} and {b} have no users on whom their {standing.metric} can be compared.")
    by_slice = slices.slices_of(findings, standing.metric, pair)
    by_item = items.side_by_side(findings.results.items.filter(standing.is_accuracy), pair)

    # The kinds share alpha equally, so that a million items do not drown out ten segments.
    counts = {"segment": segments.count(sums), "slice": len(by_slice), "item": by_item.height}
    searched = {kind: count for kind, count in counts.items() if count}
    found, weights = list[Finding](), {kind: count * len(searched) for kind, count in searched.items()}
    if "segment" in searched:
        found, focus = segments.search(users, sums, alpha, weights["segment"])
    if "slice" in searched:
        found += slices.search(by_slice, alpha, weights["slice"])
    if "item" in searched:
        found += items.search(by_item, alpha, weights["item"], 2 * EXAMPLES)

    test = standing.against(b).get(a)
    has_users = users.are_paired and sums["n"].max() != 1  # not so for scores that are one number for each fold
    return Explanation(
        run_id=findings.results.manifest["run_id"],
        metric=standing.metric,
        model_a=a,
        model_b=b,
        difference=difference,
        ci_low=test.ci_low if test else None,
        ci_high=test.ci_high if test else None,
        verdict=test.verdict if test else None,
        searched=searched,
        findings=found,
        segments=segments.contributions(users, sums, difference),
        slices=[one.part for one in by_slice],
        items=items.extremes(by_item, EXAMPLES),
        users=focus.extremes(EXAMPLES) if has_users else [],
        notes=[*answer.mismatches(findings), *_caveats(users, standing)],
    )


def _standing(findings: Findings, pair: tuple[str, str], metric: str | None) -> Standing:
    """By default of the first metric that is a mean over users: no other is a sum of parts."""
    manifest = findings.results.manifest
    for model in pair:
        if model not in manifest["models"]:
            raise unknown("model", model, manifest["models"])
    if pair[0] == pair[1]:
        raise InputError("Name two different models.")
    means = [name for name, about in manifest["metrics"].items() if about["kind"] == "mean"]
    standings = {plain_name(standing.metric): standing for standing in findings.overall}
    if (standing := standings.get(plain_name(metric or next(iter(means), findings.headline.metric)))) is None:
        raise unknown("metric", str(metric), manifest["metrics"])
    if standing.metric not in means:
        raise InputError(
            notes(
                f"{standing.metric} is not a mean over users, so no segment has a part in it that adds up.",
                f"Try --metric {means[0]}." if means else _metric_to_add(findings),
                "The report shows its difference in each segment." * _is_tested_by_segment(findings, standing),
            )
        )
    for model in pair:
        if model not in standing.values:
            raise InputError(f"{model} has no value of {standing.metric}.")
    return standing


def _metric_to_add(findings: Findings) -> str:
    job = findings.results.manifest["job"]
    example = next((metric for table, metric in MEANS.items() if job.get(table)), "ndcg@10")
    return f"Add one that is to the job, such as {example}."


def _is_tested_by_segment(findings: Findings, standing: Standing) -> bool:
    return bool(findings.tests.filter(metric=standing.metric)["segment"].is_in(findings.segments).any())


def _caveats(users: Users, standing: Standing) -> list[str]:
    findings, job = users.findings, users.findings.results.manifest["job"]
    is_adjusted = standing.metric in map(plain_name, (job.get("scores") or {}).get("covariates", ()))
    has_seeds = any(standing.scores[model].seed_std is not None for model in users.pair)
    caveats = {
        "For contributions and items, set explain = true in the job and run it again.": not findings.explains,
        "To search groups of users, list columns of [users], or activity, in the job's `segments`.": not job[
            "segments"
        ],
        "Contributions are means over folds, less any holdout. A user counts in each fold.": findings.is_over_folds,
        "Contributions add up to the plain difference, without the covariate.": is_adjusted and not users.are_paired,
        "Findings on segments and items hold for the mean of these seeds. Other seeds may differ.": has_seeds,
    }
    return [text for text, applies in caveats.items() if applies]
