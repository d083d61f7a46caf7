"""The answer in plain words. Nothing here claims more than a stored test supports."""

from evaljob.errors import counted
from evaljob.report.findings import Comparison, Findings, Standing
from evaljob.report.words import VERDICTS, listed, number, percent

# From the leader's side, by the verdict about the other model.
LEADER = {
    "worse": "{0} is significantly better than {1}.",
    "equivalent": "{0} is equivalent, within the margin, to {1}.",
    "inconclusive": "{0} cannot be told apart from {1}.",
    "better": "Despite its value, the test finds {0} significantly worse than {1}.",
    "": "{0} was not tested against {1}.",
}
ELSEWHERE = {
    "ahead": "{0} also has the best value on {1}.",
    "level": "{0} shares the best value on {1}.",
    "beaten": "{0} is significantly worse than another model on {1}.",
    "behind": "Another model has a better value on {1}, though that may be chance.",
    "untested": "Another model, not tested against {0}, has a better value on {1}.",
}


def heading(findings: Findings) -> str:
    """The report's first line."""
    return "Sample ratio mismatch: the arms cannot be compared" if mismatches(findings) else title(findings.headline)


def mismatches(findings: Findings) -> list[str]:
    """Arms of other sizes than planned have lost or gained users of some kind, which no test allows for."""
    return findings.results.audit.filter(rule="sample_ratio_mismatch")["message"].unique(maintain_order=True).to_list()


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
    if set(verdicts) == {""}:
        return f"{leaders[0]} has the best {metric} (not tested)"
    if set(verdicts) == {"worse", ""}:
        beaten = "the baseline" if verdicts["worse"] == [standing.baseline] else listed(verdicts["worse"], 2)
        return f"{leaders[0]} has the best {metric} and beats {beaten}"
    return f"No clear leader on {metric}"


def paragraphs(findings: Findings) -> list[str]:
    """The paragraphs under the title."""
    standing = findings.headline
    parts = [mismatches(findings), _lead(standing), _baseline(standing), _elsewhere(findings)]
    return [" ".join(sentences) for sentences in parts if sentences]


def alerts(findings: Findings) -> str:
    """What a reader who stops after the answer must still know; empty if nothing."""
    gates, audit = findings.results.gates, findings.results.audit
    failed = gates.height - gates.filter("passed").height
    sentences = [f"{failed} of {counted(gates.height, 'gate')} failed."] if failed else []
    if warnings := audit.filter(level="warning").n_unique(["input", "rule"]):
        sentences.append(f"The audit has {counted(warnings, 'warning')}.")
    return " ".join(sentences)


def _grouped(standing: Standing, model: str, comparisons: dict[str, Comparison]) -> dict[str, list[str]]:
    """The other models, by their verdict against `model`; under "" those that were not tested."""
    groups: dict[str, list[str]] = {}
    for other in standing.values:
        if other != model:
            groups.setdefault(comparisons[other].verdict if other in comparisons else "", []).append(other)
    return groups


def _lead(standing: Standing) -> list[str]:
    """The first model's value, its margin over the second, and what the tests make of it."""
    values, metric, decimals = standing.values, standing.metric, standing.decimals
    absent = [model for model in standing.scores if model not in values]
    caveat = [f"There is no value for {listed(absent)}."] if absent and values else []
    if len(values) < 2:
        return caveat
    first, *others = values
    second, last = others[0], others[-1]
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
            rest = f"{'any' if verdict in ('inconclusive', '') else 'every'} other model"
            sentences.append(sentence.format(first, rest if everyone else listed(models)))
    return [opening, *sentences, *caveat]


def _baseline(standing: Standing) -> list[str]:
    if standing.baseline is None or not standing.comparisons:
        return []
    groups = _grouped(standing, standing.baseline, standing.comparisons)
    parts = [f"{words}: {listed(groups[verdict])}" for verdict, words in VERDICTS.items() if verdict in groups]
    return [f"Against the baseline ({standing.baseline}), {'; '.join(parts)}."]


def _elsewhere(findings: Findings) -> list[str]:
    """What the first model pays for its place on the other metrics."""
    if len(findings.headline.leaders) != 1:
        return []
    [leader] = findings.headline.leaders
    metrics: dict[str, list[str]] = {}
    for standing in findings.overall[1:]:
        if standing.leaders and leader in standing.values:
            metrics.setdefault(_place(standing, leader), []).append(standing.metric)
    return [
        sentence.format(leader, listed(metrics[place])) for place, sentence in ELSEWHERE.items() if place in metrics
    ]


def _place(standing: Standing, model: str) -> str:
    """Where a model stands on one metric: a key of ELSEWHERE."""
    comparisons = standing.against(model)
    if any(comparison.verdict == "better" for comparison in comparisons.values()):
        return "beaten"
    if model in standing.leaders:
        return "ahead" if len(standing.leaders) == 1 else "level"
    return "behind" if standing.leaders[0] in comparisons else "untested"
