"""The findings in plain words. Nothing here claims more than a stored test supports."""

from typing import NamedTuple

import polars as pl

from evaljob.errors import counted
from evaljob.report.findings import Comparison, Findings, Standing
from evaljob.report.words import listed, number, p_value, percent

CORRECTIONS = {"holm": "Holm", "bonferroni": "Bonferroni", "bh": "Benjamini-Hochberg", "by": "Benjamini-Yekutieli"}
# From the leader's side, by the verdict about the other model.
LEADER = {
    "worse": "It is significantly better than {}.",
    "equivalent": "It is equivalent, within the margin, to {}.",
    "inconclusive": "It cannot be told apart from {}.",
    "better": "Despite its value, the test finds it significantly worse than {}.",
    "": "It was not tested against {}.",
}
VERDICTS = {
    "better": "significantly better",
    "worse": "significantly worse",
    "higher": "significantly higher",
    "lower": "significantly lower",
    "equivalent": "equivalent within the margin",
    "inconclusive": "no clear difference",
    "": "not tested",
}


class Line(NamedTuple):
    """A statement and how it should look: "pass", "fail", "warning" or "note"."""

    level: str
    text: str


def title(standing: Standing) -> str:
    """The answer in one line. Only a model that beat every other in a test "leads"."""
    metric, leaders = standing.metric, standing.leaders
    if not standing.values:
        return f"No model has a value for {metric}"
    if len(standing.values) == 1:
        [(model, value)] = standing.values.items()
        return f"{model} scores {number(value, standing.decimals)} on {metric}"
    if not leaders:
        return f"No leader on {metric}: neither higher nor lower is better"
    if len(leaders) > 1:
        return f"{listed(leaders, 3)} tie for the best {metric}"
    verdicts = _grouped(standing, leaders[0], standing.against(leaders[0]))
    if set(verdicts) == {"worse"}:
        return f"{leaders[0]} leads on {metric}"
    if set(verdicts) <= {"worse", ""}:
        return f"{leaders[0]} has the best {metric}"
    return f"No clear leader on {metric}"


def answer(findings: Findings) -> list[str]:
    """The paragraphs under the title."""
    standing = findings.headline
    paragraphs = [_lead(standing), _baseline(standing), _elsewhere(findings)]
    return [" ".join(sentences) for sentences in paragraphs if sentences]


def _grouped(standing: Standing, model: str, comparisons: dict[str, Comparison]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for other in standing.values:
        if other != model:
            groups.setdefault(comparisons[other].verdict if other in comparisons else "", []).append(other)
    return groups


def _lead(standing: Standing) -> list[str]:
    values, metric, decimals = standing.values, standing.metric, standing.decimals
    absent = [model for model in standing.scores if model not in values]
    caveat = [f"There is no value for {listed(absent)}."] if absent and values else []
    if len(values) < 2:
        return caveat
    first, second, last = list(values)[0], list(values)[1], list(values)[-1]
    best = number(values[first], decimals)
    if not standing.leaders:
        return [f"It runs from {number(values[last], decimals)} ({last}) to {best} ({first}).", *caveat]
    opening = f"{first} has the {'lowest' if standing.direction == 'lower' else 'highest'} {metric}, {best}"
    if second in standing.leaders:
        opening += f", level with {listed(standing.leaders[1:])}."
    else:
        gap = values[first] - values[second]
        share = f", {percent(gap / values[second])}" if values[second] > 0 else ""
        opening += f", against {number(values[second], decimals)} for {second} ({number(gap, decimals, '+')}{share})."
    if standing.pairs.is_empty():
        return [opening, "No test covers this metric, so the order may be chance.", *caveat]
    groups = _grouped(standing, first, standing.against(first))
    sentences = []
    for verdict, sentence in LEADER.items():
        if models := groups.get(verdict):
            everyone = len(models) == len(standing.scores) - 1 > 1
            sentence = sentence.format("every other model" if everyone and verdict else listed(models))
            sentences.append(sentence if sentences else _named(sentence, first))
    return [opening, *sentences, *caveat]


def _named(sentence: str, model: str) -> str:
    """After a sentence that names two models, "it" could be either."""
    if sentence.startswith("It "):
        return model + sentence.removeprefix("It")
    return sentence.replace("finds it", f"finds {model}", 1)


def _baseline(standing: Standing) -> list[str]:
    if standing.baseline is None or not standing.comparisons:
        return []
    groups = _grouped(standing, standing.baseline, standing.comparisons)
    parts = [f"{words}: {listed(groups[verdict])}" for verdict, words in VERDICTS.items() if verdict in groups]
    return [f"Against the baseline, {standing.baseline}, {'; '.join(parts)}."]


def _elsewhere(findings: Findings) -> list[str]:
    """What the first model pays for its place on the other metrics."""
    if len(findings.headline.leaders) != 1:
        return []
    [leader] = findings.headline.leaders
    beaten, behind, ahead = [], [], []
    for standing in findings.overall[1:]:
        if not standing.leaders or leader not in standing.values:
            continue
        if any(comparison.verdict == "better" for comparison in standing.against(leader).values()):
            beaten.append(standing.metric)
        else:
            (ahead if leader in standing.leaders else behind).append(standing.metric)
    sentences = (
        (ahead, f"{leader} also has the best value on {listed(ahead)}."),
        (beaten, f"{leader} is significantly worse than another model on {listed(beaten)}."),
        (behind, f"Another model has a better value on {listed(behind)}, but no test shows {leader} to be worse."),
    )
    return [sentence for metrics, sentence in sentences if metrics]


def gates(findings: Findings) -> list[Line]:
    """Each gate's outcome, failures first."""
    lines = []
    for gate in findings.results.gates.sort("passed", maintain_order=True).iter_rows(named=True):
        where = "" if gate["segment"] in ("all", None) else f" in {gate['segment']}"
        rule = f"{gate['model']} {gate['condition'].replace('_', ' ')} {gate['target']} on {gate['metric']}{where}"
        lines.append(Line("pass" if gate["passed"] else "fail", f"{rule}. {gate['message'] or ''}".rstrip()))
    return lines


def audit(findings: Findings, most: int) -> list[Line]:
    """The rules that fired, warnings first: every rule, with at most `most` lines each."""
    rules: dict[tuple[str, str | None, str], dict[str, list[str]]] = {}
    entries = findings.results.audit.select("level", "input", "rule", "message", "model")
    for level, source, rule, message, model in entries.rows():
        # What several models share word for word is said once.
        rules.setdefault((level, source, rule), {}).setdefault(message, []).extend([] if model is None else [model])
    lines = []
    for (level, source, rule), messages in rules.items():
        for message, models in list(messages.items())[:most]:
            who = "each model" if len(models) > 1 and set(models) == set(findings.models) else listed(models)
            subject = ", ".join(part for part in (source, who) if part)
            lines.append(Line(level, f"{subject}: {message}" if subject else message))
        if len(messages) > most:
            lines.append(Line(level, f"{len(messages) - most:,} more like this ({rule}) in the audit table."))
    return sorted(lines, key=lambda line: line.level != "warning")


def method(findings: Findings) -> str:
    """The design, the tests behind the verdicts, and why."""
    design, statistics = findings.results.manifest["design"], findings.statistics
    tests: dict[str, list[str]] = {}
    for standing in findings.overall:
        if not standing.pairs.is_empty():
            tests.setdefault(standing.pairs["test"][0], []).append(standing.metric)
    if not tests:
        return "There is one model, so nothing was tested." if len(findings.models) == 1 else "Nothing was tested."
    used = listed([test if len(tests) == 1 else f"{test} ({listed(metrics, 3)})" for test, metrics in tests.items()])
    pairs = "all pairs" if statistics.baseline is None else f"each model against {statistics.baseline}"
    name = CORRECTIONS.get(statistics.correction)
    correction = f"with {name} correction within each metric" if name else "with no correction for multiple tests"
    untested = [standing.metric for standing in findings.overall if standing.pairs.is_empty()]
    return (
        f"Design: {design['kind']}. {design['reason']} Verdicts come from {used}, two-sided, on {pairs}, "
        f"at alpha = {statistics.alpha:g} {correction}. Intervals are not corrected."
        + (f" Not tested: {listed(untested)}." if untested else "")
    )


def omnibus(findings: Findings) -> str:
    """The primary omnibus test of the headline metric; empty without one."""
    metric = findings.headline.metric
    rows = findings.results.omnibus.filter("is_primary", segment="all", metric=metric).drop_nulls("p_value")
    if rows.is_empty():
        return ""
    test, p = rows.select("test", "p_value").row(0)
    outcome = "are not all alike" if p < findings.statistics.alpha else "show no significant difference"
    return f"Taken together, the models {outcome} on {metric} ({test}, {p_value(p, label=True)})."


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
    """Where the segments contradict the overall result; empty without segments."""
    if not findings.segments:
        return ""
    standing = findings.headline
    opening = f"{counted(len(findings.segments), 'segment')}."
    if not standing.leaders:
        return opening
    leader = standing.leaders[0]
    tests = findings.results.pairwise.filter(
        "is_primary",
        pl.col("segment").is_in(findings.segments),
        (pl.col("model_a") == leader) | (pl.col("model_b") == leader),
        pl.col("verdict").is_not_null(),
        metric=standing.metric,
    )
    if tests.is_empty():
        return opening
    lost = tests.filter(pl.col("verdict") == pl.when(model_a=leader).then(pl.lit("worse")).otherwise(pl.lit("better")))
    rival = "another model" if standing.baseline in (None, leader) else f"the baseline, {standing.baseline},"
    if lost.is_empty():
        return f"{opening} In none does a test find {leader} worse than {rival} on {standing.metric}."
    where = listed(lost["segment"].unique(maintain_order=True).to_list())
    return (
        f"{opening} {leader} is significantly worse than {rival} on {standing.metric} in {where}. "
        "The tests are not corrected for the number of segments."
    )


def holdout(findings: Findings) -> str:
    """The widest gap between the holdout and the folds; empty without a holdout."""
    gaps = findings.results.holdout.drop_nulls("gap")
    if gaps.is_empty():
        return ""
    widest = gaps.sort(pl.col("gap").abs(), descending=True, maintain_order=True).row(0, named=True)
    return (
        f"The widest gap between the holdout and the mean over folds is {percent(widest['gap'])}, "
        f"for {widest['model']} on {widest['metric']}."
    )
