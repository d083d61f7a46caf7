"""The answer in plain words. Nothing here claims more than a stored test supports."""

import polars as pl

from evaljob.errors import counted
from evaljob.report.findings import Comparison, Findings, Standing
from evaljob.report.words import VERDICTS, listed, number, percent, span

# From the leader's side, by the verdict about the other model.
LEADER = {
    "worse": "{0} is significantly better than {1}.",
    "equivalent": "{0} is equivalent, within the margin, to {1}.",
    "inconclusive": "{0} cannot be told apart from {1}.",
    "better": "Despite its value, the test finds {0} significantly worse than {1}.",
    "": "{0} was not tested against {1}.",
}
# By the verdict about the first model.
AGAINST = {
    **{verdict: f"{{0}} is {VERDICTS[verdict]} than {{1}}" for verdict in ("better", "worse", "higher", "lower")},
    "equivalent": "{0} is equivalent, within the margin, to {1}",
    "inconclusive": "{0} cannot be told apart from {1}",
    "": "{0} was not tested against {1}",
}
ELSEWHERE = {
    "ahead": "{0} has the best value on {1}.",
    "level": "{0} shares the best value on {1}.",
    "beaten": "{0} is significantly worse than {2} on {1}.",
    "behind": "{2} has a better value on {1}, though that may be chance.",
    "untested": "{2}, not tested against {0}, has a better value on {1}.",
}


def heading(findings: Findings) -> str:
    """The report's first line."""
    if mismatches(findings):
        return "Sample ratio mismatch: the arms cannot be compared"
    failed = findings.results.gates.filter(~pl.col("passed")).height
    answer = _baseline_title(findings) or title(findings.headline)
    return f"{counted(failed, 'gate')} failed. {answer}" if failed else answer


def _baseline_title(findings: Findings) -> str:
    standing = findings.headline
    if findings.pair is None or standing.baseline is None or findings.pair[0] not in standing.comparisons:
        return ""
    model, test = findings.pair[0], standing.comparisons[findings.pair[0]]
    change = standing.change(model, standing.baseline)
    size = f" ({percent(change.share)})" if change and not _defies_means(standing, test) else ""
    return f"{AGAINST[test.verdict].format(model, 'the baseline')} on {standing.metric}{size}"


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
    for other, test in standing.against(leaders[0]).items():
        if verdicts == {"better": [other]} and not _defies_means(standing, test):
            return f"{other} beats {leaders[0]} on {metric}"
    return f"No clear leader on {metric}"


def paragraphs(findings: Findings) -> list[str]:
    """The paragraphs under the title."""
    standing = findings.headline
    is_answered = standing.baseline is not None and standing.comparisons and findings.pair
    parts = [_baseline(findings), _rest(findings)] if is_answered else [_lead(findings)]
    return [" ".join(sentences) for sentences in (*parts, _elsewhere(findings)) if sentences]


def compared(findings: Findings, standing: Standing, model: str, other: str, title: str = "") -> str:
    """The verdict on a pair, both values, and the change with its interval. `title` stands for the other's name."""
    test, decimals = standing.against(other).get(model), standing.decimals
    values = _values(findings, standing, (model, other), test)
    text = f"{AGAINST[test.verdict if test else ''].format(model, title or other)} on {standing.metric}: {values}"
    if test is None:
        return f"{text}."
    if (change := standing.change(model, other)) and change.low is not None:
        size, bounds = percent(change.share), span(change.low, change.high, percent)
    else:
        size, bounds = (
            number(test.difference, decimals, "+"),
            span(test.ci_low, test.ci_high, lambda x: number(x, decimals, "+")),
        )
    text += f", a change of {size}" + (f" ({findings.confidence} interval {bounds})." if bounds else ".")
    if test.verdict == "inconclusive" and (test.ci_low or 0) * (test.ci_high or 0) > 0:
        return f"{text} {test.reason or 'Unlike the verdict, the interval is not corrected for the other tests.'}"
    return text + " The test compares ranks, and goes against the means." * _defies_means(standing, test)


def _values(findings: Findings, standing: Standing, pair: tuple[str, str], test: Comparison | None) -> str:
    """Those that the verdict is about: where the models' users differ, each one's own value may say the opposite."""
    scores = [standing.scores[model] for model in pair]
    own = " against ".join(number(score.value, standing.decimals) for score in scores)
    if test is None or not test.n or test.n >= max(score.n or 0 for score in scores):
        return own
    shared = f"on the {counted(test.n, 'fold' if findings.is_over_folds else 'user')} that both have"
    if test.base is None or test.difference is None:
        return f"{own} over all that each has, and {shared}"
    # Rounded, since `base` comes of a division and a zero must stay one.
    values = (round(test.base + test.difference, 12), test.base)
    return f"{' against '.join(number(value, standing.decimals) for value in values)} {shared}"


def _defies_means(standing: Standing, test: Comparison) -> bool:
    up = -1 if standing.direction == "lower" else 1
    return {"better": up, "worse": -up, "higher": 1, "lower": -1}.get(test.verdict, 0) * (test.difference or 0) < 0


def unbeaten_reference(findings: Findings) -> str:
    """The models that do not beat the best reference; empty if all do."""
    standing = findings.headline
    if not findings.references or not standing.leaders:
        return ""
    best = findings.references[0]
    verdicts = {model: test.verdict for model, test in standing.against(best).items()}
    sign = -1 if standing.direction == "lower" else 1

    def beats(model: str) -> bool:
        """Without a test, a better value gets the benefit of the doubt."""
        is_ahead = sign * (standing.values[model] - standing.values[best]) > 0
        return verdicts[model] == "better" if model in verdicts else is_ahead

    models = [model for model in standing.values if model not in findings.references and not beats(model)]
    if not models:
        return ""
    models.sort(key=lambda model: model not in (findings.pair or ()))
    text = (
        f"{listed(models)} {'do' if models[1:] else 'does'} not beat {best}, the best reference, on {standing.metric}."
    )
    if len(models) > 1:
        return f"{text} Significantly worse than it: {sum(verdicts.get(model) == 'worse' for model in models)} of them."
    return text if findings.pair == (models[0], best) else f"{text} {compared(findings, standing, models[0], best)}"


def alerts(findings: Findings) -> str:
    """What a reader who stops after the answer must still know; empty if nothing."""
    warnings = findings.results.audit.filter(level="warning").n_unique(["input", "rule"])
    return f"The audit has {counted(warnings, 'warning')}." if warnings else ""


def _grouped(standing: Standing, model: str, comparisons: dict[str, Comparison]) -> dict[str, list[str]]:
    """The other models, by their verdict against `model`; under "" those that were not tested."""
    groups: dict[str, list[str]] = {}
    for other in standing.values:
        if other != model:
            groups.setdefault(comparisons[other].verdict if other in comparisons else "", []).append(other)
    return groups


def _lead(findings: Findings) -> list[str]:
    """The first model's value, its margin over the second, and what the tests make of it."""
    standing = findings.headline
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
    groups, pair, sentences = _grouped(standing, first, standing.against(first)), findings.pair, [opening]
    if pair and pair[0] in standing.against(pair[1]):
        sentences = [compared(findings, standing, *pair), *[opening] * (pair != (first, second))]
    for verdict, sentence in LEADER.items():
        if (models := groups.get(verdict)) and not (verdict and pair == (first, *models)):  # which has been said
            everyone = len(models) == len(standing.scores) - 1 > 1
            rest = f"{'any' if verdict in ('inconclusive', '') else 'every'} other model"
            sentences.append(sentence.format(first, rest if everyone else listed(models)))
    return [*sentences, *caveat]


def _baseline(findings: Findings) -> list[str]:
    assert findings.pair is not None
    model, baseline = findings.pair
    return [compared(findings, findings.headline, model, baseline, f"the baseline ({baseline})")]


def _rest(findings: Findings) -> list[str]:
    """The other models against the baseline, and whether the best value was put to a test."""
    standing = findings.headline
    assert findings.pair is not None
    model, baseline = findings.pair
    groups, parts = _grouped(standing, baseline, standing.comparisons), []
    for verdict, words in VERDICTS.items():
        others = [(one, standing.change(one, baseline)) for one in groups.get(verdict, ()) if one != model]
        if names := [f"{one} ({percent(change.share)})" if change else one for one, change in others]:
            parts.append(f"{words}: {listed(names)}")
    sentences = [f"Of the others against the baseline, {'; '.join(parts)}."] if parts else []
    for leader in standing.leaders[:1]:
        if untested := _grouped(standing, leader, standing.against(leader)).get(""):
            sentences.append(f"{leader} has the best value, but was not tested against {listed(untested)}.")
    absent = [one for one in standing.scores if one not in standing.values]
    return sentences + [f"There is no value for {listed(absent)}."] * bool(absent)


def _elsewhere(findings: Findings) -> list[str]:
    """What the model pays for its place, on the other metrics."""
    if findings.pair is None or not findings.headline.leaders:
        return []
    model = findings.pair[0]
    metrics: dict[tuple[str, str], list[str]] = {}
    for standing in findings.overall[1:]:
        if standing.leaders and model in standing.values:
            metrics.setdefault(_place(standing, model), []).append(standing.metric)
    places = sorted(metrics, key=lambda place: list(ELSEWHERE).index(place[0]))
    return [ELSEWHERE[place].format(model, listed(metrics[place, rival]), rival) for place, rival in places]


def _place(standing: Standing, model: str) -> tuple[str, str]:
    """Where a model stands on one metric, as a key of ELSEWHERE, and who is ahead of it."""
    comparisons = standing.against(model)
    if winners := [other for other, comparison in comparisons.items() if comparison.verdict == "better"]:
        return "beaten", listed(sorted(winners, key=lambda other: other != standing.baseline), 3)
    if model in standing.leaders:
        return "ahead" if len(standing.leaders) == 1 else "level", ""
    return "behind" if standing.leaders[0] in comparisons else "untested", standing.leaders[0]
