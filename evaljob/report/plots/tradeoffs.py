"""Accuracy against each other goal, with a point for each model."""

from matplotlib.axes import Axes

from evaljob.report.blocks import Plot
from evaljob.report.findings import Findings, Standing
from evaljob.report.plots import canvas
from evaljob.report.words import left_out, notes

MOST_NAMED = 8
SIGNS = {"higher": 1, "lower": -1, "neither": 0}


def goals(findings: Findings) -> Plot | None:
    standings = [standing for standing in findings.overall if len(standing.values) > 1]
    accuracy = next((standing for standing in standings if standing.is_accuracy), None)
    others = [standing for standing in standings if not standing.is_accuracy]
    if accuracy is None or not others:
        return None
    figure, panels = canvas.panels(len(others[: canvas.MOST_PANELS]), height=3.1)
    for axes, goal in zip(panels, others, strict=False):
        _scatter(axes, goal, accuracy, findings.pair or ())
    note = (
        f"Bars are {findings.confidence} intervals. A hollow point is a model that another passes on both values, "
        "which is not a test."
    )
    unnamed = "Only some models are named." * (len(accuracy.values) > MOST_NAMED)
    more = left_out(canvas.MOST_PANELS, len(others), "goals")
    return Plot("Accuracy against other goals", figure, notes(note, unnamed, more))


def _scatter(axes: Axes, goal: Standing, accuracy: Standing, pair: tuple[str, ...]) -> None:
    points = {model: (goal.values[model], y) for model, y in accuracy.values.items() if model in goal.values}
    gains = {model: (SIGNS[goal.direction] * x, SIGNS[accuracy.direction] * y) for model, (x, y) in points.items()}
    front = [
        one
        for one, own in gains.items()
        if not any(other != own and other[0] >= own[0] and other[1] >= own[1] for other in gains.values())
    ]
    for model, (x, y) in points.items():
        colour = canvas.COLOURS[pair.index(model)] if model in pair else "#666666"
        across, up = goal.scores[model], accuracy.scores[model]
        if across.ci_low is not None and across.ci_high is not None:
            axes.hlines(y, across.ci_low, across.ci_high, color=colour, alpha=0.35)
        if up.ci_low is not None and up.ci_high is not None:
            axes.vlines(x, up.ci_low, up.ci_high, color=colour, alpha=0.35)
        axes.plot(
            x, y, "o", color=colour, markerfacecolor=colour if model in front else "white", zorder=2 + (model in pair)
        )
    axes.margins(0.14)
    first = [*pair, *(points if len(points) <= MOST_NAMED else [*front[len(front) // 2 :][:1], *front[-1:]])]
    _name(axes, {model: points[model] for model in dict.fromkeys(first) if model in points})
    hint = "" if goal.direction == "neither" else f" ({goal.direction} is better)"
    axes.set(xlabel=canvas.label(goal.metric, 36) + hint, ylabel=canvas.label(accuracy.metric, 36))
    axes.locator_params(nbins=5)
    axes.grid()


def _name(axes: Axes, points: dict[str, tuple[float, float]]) -> None:
    """Each name towards the middle, above its point, or on the next free line below."""
    axes.autoscale_view()
    taken: list[tuple[float, float]] = []
    for name, point in zip(canvas.labels(list(points)), points.values(), strict=True):
        x, y = axes.transLimits.transform(point)
        places = (y + step for step in (0.04, -0.045, 0.1, -0.105, 0.16, -0.165))
        free = (at for at in places if 0 < at < 1 and all(abs(x - u) > 0.35 or abs(at - v) > 0.055 for u, v in taken))
        if (at := next(free, None)) is not None:
            taken.append((x, at))
            line = {"arrowstyle": "-", "color": "#aaaaaa", "linewidth": 0.6} if abs(at - y) > 0.05 else None
            side = "right" if x > 0.5 else "left"
            text = axes.annotate(
                name, point, (x, at), textcoords="axes fraction", ha=side, va="center", size=8, arrowprops=line
            )
            text.set_bbox({"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 0.5})
