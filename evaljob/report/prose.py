"""Sentences on the tests, gates, audit, segments and holdout."""

from collections.abc import Sequence

import msgspec
import polars as pl

from evaljob.errors import counted
from evaljob.inputs.readings import Reading
from evaljob.report.blocks import Line
from evaljob.report.findings import OPPOSITE, Findings, Standing
from evaljob.report.words import decimals_for, listed, notes, number, p_value, percent, whole

CORRECTIONS = {"holm": "Holm", "bonferroni": "Bonferroni", "bh": "Benjamini-Hochberg", "by": "Benjamini-Yekutieli"}
RANK_TESTS = {"sign", "wilcoxon", "mann_whitney", "dunn"}
# As demands: beside "fail", a bare "a not worse than b" reads as a finding.
CONDITIONS = {
    "not_worse_than": "{model} must be no worse than {target} on {metric}",
    "better_than": "{model} must beat {target} on {metric}",
    "at_least": "{model} must score at least {target} on {metric}",
    "at_most": "{model} must score at most {target} on {metric}",
    "max_drop": "{model} may lose at most {target} of its last accepted {metric}",
}
ACTIVITY = (
    "New users have no item in train. Light users have at most as many distinct items there as the median user of "
    "train, and heavy users have more."
)


def gates(findings: Findings) -> list[Line]:
    """Each gate's outcome, failures first."""
    lines = []
    for gate in findings.results.gates.sort("passed", maintain_order=True).iter_rows(named=True):
        if gate["condition"] == "max_drop":
            gate["target"] = f"{100 * float(gate['target']):g}%"
        rule = CONDITIONS[gate["condition"]].format(**gate)
        where = "" if gate["segment"] in ("all", None) else f" in {gate['segment']}"
        values = ""
        if gate["condition"].endswith("_than") and None not in (both := (gate["value"], gate["reference"])):
            values = f"It scores {' against '.join(number(x, decimals_for(both)) for x in both)}."
        lines.append(Line("pass" if gate["passed"] else "fail", notes(f"{rule}{where}.", values, gate["message"])))
    return lines


def activity(findings: Findings) -> str:
    """What its segments mean, unless they are the values of a column of [users]."""
    job = findings.results.manifest["job"]
    return ACTIVITY if "activity" in job["segments"] and (job.get("train") or job.get("events")) else ""


def audit(findings: Findings, most: int = 6) -> list[Line]:
    """The rules that fired, warnings first: every rule, with at most `most` lines each."""
    rules: dict[tuple[str, str | None, str], dict[str, dict[str | None, int | None]]] = {}
    entries = findings.results.audit.select("level", "input", "rule", "message", "model", "count")
    for level, source, rule, message, model, count in entries.rows():
        # What several models share word for word is said once.
        rules.setdefault((level, source, rule), {}).setdefault(message, {})[model] = count
    lines = []
    for (level, source, rule), messages in rules.items():
        for message, counts in list(messages.items())[:most]:
            subject = f"{source}: " if source else ""
            lines.append(Line(level, f"{subject}{message} Count: {_counts(counts, findings.models)}."))
        if len(messages) > most:
            lines.append(Line(level, f"{len(messages) - most:,} more like this ({rule}) in the audit table."))
    return sorted(lines, key=lambda line: line.label != "warning")


def _counts(counts: dict[str | None, int | None], models: list[str]) -> str:
    """The largest first, so that what is left out matters least."""
    ranked = sorted(counts.items(), key=lambda item: -(item[1] or 0))
    if len(counts) > 1 and set(counts) == set(models) and len(set(counts.values())) == 1:
        return f"{whole(ranked[0][1])} for each model"
    return listed([whole(count) if model is None else f"{whole(count)} for {model}" for model, count in ranked])


def method(findings: Findings) -> str:
    """The design, why it was chosen, and the tests that follow from it."""
    if len(findings.models) == 1:
        return "There is one model, so nothing was tested."
    design = findings.results.manifest["design"]
    return f"Design: {design['kind']}. {design['reason']} {tests(findings, findings.overall)}"


def tests(findings: Findings, standings: list[Standing]) -> str:
    """Which tests gave the verdicts on these metrics, and how they were corrected."""
    statistics = findings.statistics
    used: dict[str, list[str]] = {}
    for standing in standings:
        for test in standing.pairs["test"].unique(maintain_order=True):
            used.setdefault(test, []).append(standing.metric)
    if not used:
        return "No pair of models was tested."
    names = listed([test if len(used) == 1 else f"{test} ({listed(metrics, 3)})" for test, metrics in used.items()])
    scopes = ("all pairs" if each.baseline is None else f"each model against {each.baseline}" for each in standings)
    pairs = " or ".join(dict.fromkeys(scopes))
    name = CORRECTIONS.get(statistics.correction)
    correction = f"{name} correction within each metric" if name else "no correction for multiple tests"
    if "tukey" in used:  # it corrects itself, whatever the job asks for
        correction = "Tukey's own correction" + (f", and otherwise {correction}" if len(used) > 1 else "")
    sentences = [
        f"Verdicts come from {names}, two-sided, on {pairs}, at alpha = {statistics.alpha:g} with {correction}."
    ]
    if (others := sum(not standing.pairs.is_empty() for standing in findings.overall[1:])) > 1:
        sentences.append(f"Beyond {findings.headline.metric}, they are also corrected for scanning {others} metrics.")
    if findings.tests["p_guarded"].is_null().all():
        sentences.append("This run's verdicts have no guards for small or sparse samples: run the job again.")
    if adjusted := list((findings.results.manifest["job"].get("scores") or {}).get("covariates", ())):
        sentences.append(f"Between separate groups, differences in {listed(adjusted)} use a covariate (CUPED).")
    if RANK_TESTS.intersection(used):
        sentences.append("A rank test does not compare means, so its verdict can go against them.")
    if untested := [standing.metric for standing in standings if standing.pairs.is_empty()]:
        sentences.append(f"Not tested: {listed(untested)}.")
    return " ".join(sentences)


def omnibus(findings: Findings) -> str:
    """The primary omnibus test of the headline metric; empty without one."""
    metric = findings.headline.metric
    rows = findings.results.omnibus.filter("is_primary", segment="all", metric=metric).drop_nulls("p_value")
    if rows.is_empty():
        return ""
    test, p = rows.select("test", "p_value").row(0)
    evidence = f"{metric} ({test}, {p_value(p, label=True)})"
    if p >= findings.statistics.alpha:
        return f"Taken together, the models show no significant difference on {evidence}."
    if findings.headline.pairs["verdict"].is_in(list(OPPOSITE)).any():  # the omnibus test has no guard of its own
        return f"Taken together, the models are not all alike on {evidence}."
    return f"No pair of models bears out the omnibus test of {evidence}."


def reasons(standings: Sequence[Standing], most: int = 3) -> str:
    """Why verdicts against the reference were withheld."""
    models: dict[str, dict[str, None]] = {}
    for standing in standings:
        for model, test in standing.comparisons.items():
            if test.reason:
                is_alone = standings[0].metric == standings[-1].metric
                models.setdefault(test.reason, {})[model if is_alone else f"{model} on {standing.metric}"] = None
    sentences = [f"No verdict for {listed(list(names), 3)}: {reason}" for reason, names in models.items()]
    return " ".join(sentences[:most] + ["The pairwise table has more reasons."] * (len(sentences) > most))


def directions(standings: list[Standing]) -> str:
    groups: dict[str, list[str]] = {}
    for standing in standings:
        groups.setdefault(standing.direction, []).append(standing.metric)
    if len(groups) == 1:
        return f"{next(iter(groups)).capitalize()} is better.".replace("Neither", "Neither direction")
    parts = [
        f"{words} is better for {listed(groups[direction], len(standings))}"
        for direction, words in (("lower", "lower"), ("neither", "neither direction"))
        if direction in groups
    ]
    text = "; ".join([*parts, *(["higher for the rest"] if "higher" in groups else [])])
    return f"{text[0].upper()}{text[1:]}."


def segments(findings: Findings) -> str:
    """The segments and slices in which the model loses, and to whom; empty without any."""
    if not findings.segments:
        return ""
    if not findings.scanned:
        return f"The summary table holds {_count(findings, findings.segments)}."
    return " ".join(_losses(findings, metric, names) for metric, names in findings.scanned.items())


def _count(findings: Findings, names: list[str]) -> str:
    slices = len(set(names) & set(findings.slices))
    kinds = {"segment": len(names) - slices, "slice": slices}
    return listed([counted(size, kind) for kind, size in kinds.items() if size])


def _losses(findings: Findings, metric: str, names: list[str]) -> str:
    assert findings.pair is not None
    model, count = findings.pair[0], _count(findings, names)
    is_first = pl.col("model_a") == model
    tests = findings.tests_of(model).filter(pl.col("segment").is_in(names), metric=metric)
    tests = tests.with_columns(rival=pl.when(is_first).then("model_b").otherwise("model_a"))
    lost = tests.filter(pl.col("verdict") == pl.when(is_first).then(pl.lit("worse")).otherwise(pl.lit("better")))
    if lost.is_empty():
        rivals = listed(tests["rival"].unique(maintain_order=True).to_list(), 3)
        return (
            f"Of {count}, corrected for their number, none shows {model} behind on {metric}, tested against {rivals}."
        )
    losses = lost.sort(pl.col("rival") != findings.pair[1], "p").group_by("rival", maintain_order=True).agg("segment")
    places = [f"than {rival} on {metric} in {listed(where)}" for rival, where in losses.head(3).rows()]
    more = f"; and than {counted(losses.height - 3, 'more model')}" * (losses.height > 3)
    return f"{model} is significantly worse {'; '.join(places)}{more}. This is corrected for scanning {count}."


def holdout(findings: Findings) -> str:
    """The widest gap between the holdout and the folds, and any upset there; empty without a holdout."""
    gaps = findings.results.holdout.drop_nulls("gap")
    if gaps.is_empty():
        return ""
    widest = gaps.sort(pl.col("gap").abs(), descending=True, maintain_order=True).row(0, named=True)
    text = (
        f"The widest gap between the holdout and the mean over folds is {percent(widest['gap'])}, "
        f"for {widest['model']} on {widest['metric']}."
    )
    [held] = findings.standings(findings.holdout, [findings.headline.metric])
    for leader in findings.headline.leaders[:1]:
        if winners := [model for model, test in held.against(leader).items() if test.verdict == "better"]:
            text += f" On the holdout, {leader} is significantly worse than {listed(winners)} on {held.metric}."
    return text


def inputs(findings: Findings) -> list[Line]:
    """How each input was read, under its name. Runs of 0.1.0 did not store that."""
    readings = msgspec.convert(findings.results.manifest.get("readings", []), list[Reading])
    return [Line(one.input, " ".join(f"{label}: {text}." for label, text in one.lines())) for one in readings]


def origin(findings: Findings) -> str:
    manifest = findings.results.manifest
    return f"Run {manifest['run_id']} for {manifest['date']}, by evaljob {manifest['versions']['evaljob']}."
