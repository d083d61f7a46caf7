"""Users to simulate, whose true means are known."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Population(NamedTuple):
    """`draw(rng)` makes one job: for the candidate and then the baseline, a dict of columns.

    Their "value" is what the plain test is given. It has one row for each seed, if there are seeds.
    """

    draw: Callable
    means: tuple[float, float]
    design: str = "paired"  # or "arms" or "folds"
    is_rate: bool = True  # its values lie between 0 and 1


def _values(*models):
    return [{"value": np.asarray(values, float)} for values in models]


def hits(users, rate, baseline=None, differing=None):
    """The models hit independently, unless `differing` gives the share of users whom only one of them hits."""
    a, b = rate, baseline or rate
    both = a * b if differing is None else (a + b - differing) / 2

    def draw(rng):
        luck = rng.random(users)
        return _values(luck < a, (luck >= a - both) & (luck < a - both + b))

    return Population(draw, (a, b))


def graded(users, gain=0.0, ruined=0.0):
    """Like ndcg: a tenth of users differ a little, by `gain` on average, and a share `ruined` lose everything."""

    def draw(rng):
        b = rng.uniform(0.2, 0.8, users)
        a = b + (rng.random(users) < 0.1) * (gain + rng.uniform(-0.15, 0.15, users))
        return _values(a * (rng.random(users) >= ruined), b)

    return Population(draw, ((0.5 + 0.1 * gain) * (1 - ruined), 0.5))


def crowded(users):
    """Like mrr without a cutoff: no two values are equal, and most are next to nothing."""
    return Population(lambda rng: _values(*rng.beta(0.1, 3, (2, users))), (0.1 / 3.1, 0.1 / 3.1))


def clicks(sizes, rate, baseline=None):
    rates = rate, baseline or rate
    return Population(
        lambda rng: _values(*(rng.random(n) < p for n, p in zip(sizes, rates, strict=True))), rates, "arms"
    )


def spend(sizes, lift=0.0, buyers=0.05, sigma=1.5, design="arms"):
    """A few users buy, for log-normal amounts. The lift is in the number of buyers."""
    shares = buyers * (1 + lift), buyers

    def draw(rng):
        arms = zip(sizes, shares, strict=True)
        return _values(*((rng.random(n) < share) * rng.lognormal(0, sigma, n) for n, share in arms))

    return Population(draw, tuple(share * np.exp(sigma**2 / 2) for share in shares), design, is_rate=False)


def seeds(counts, noise, gain=0.0, users=500):
    """Each training shifts the hit rate, with deviation `noise`. With None, every training gives the same lists."""

    def draw(rng):
        ease, models = rng.uniform(0.2, 0.4, users), []
        for count, shift in zip(counts, (gain, 0), strict=True):
            chance = ease + rng.uniform(-0.1, 0.1, users) + shift + rng.normal(0, noise or 0, (count, 1))
            models.append(rng.random(users if noise is None else (count, users)) < chance)
        return _values(*models)

    return Population(draw, (0.3 + gain, 0.3))


def folds(count, gain=0.0):
    """Nadeau and Bengio's model: shared training data gives k folds a correlation of 1/k."""

    def draw(rng):
        noise = np.sqrt(1 / count) * rng.normal(size=(2, 1)) + np.sqrt(1 - 1 / count) * rng.normal(size=(2, count))
        return _values(*(0.01 * noise + [[0.5 + gain], [0.5]]))

    return Population(draw, (0.5 + gain, 0.5), "folds")


def errors(users, lift=0.0):
    """Rating errors, for rmse. Users differ in their number of ratings and in how hard they are to predict."""

    def draw(rng):
        rows, hardness, models = rng.geometric(0.3, users), rng.uniform(0.5, 1.5, users), []
        user = np.repeat(np.arange(users), rows)
        shared = rng.normal(size=len(user))
        for scale in (1 + lift, 1):
            error = scale * np.sqrt(hardness[user]) * (0.8 * shared + 0.6 * rng.normal(size=len(user)))
            mean_square = _linearised(np.bincount(user, error**2), rows)
            rmse = np.sqrt(mean_square.mean())
            models.append({"value": rmse / 2 + mean_square / (2 * rmse), "user": user, "error": error})
        return models

    return Population(draw, (1 + lift, 1), is_rate=False)


def click_ratios(sizes, rate, lift=0.0):
    """Clicks over views, where a few users have most views and each has a rate of their own."""
    rates = rate * (1 + lift), rate

    def draw(rng):
        arms = []
        for n, mean in zip(sizes, rates, strict=True):
            views = np.ceil(rng.lognormal(1, 1, n))
            clicked = rng.binomial(views.astype(int), mean * rng.uniform(0, 2, n)).astype(float)
            arms.append({"value": _linearised(clicked, views), "clicks": clicked, "views": views})
        return arms

    return Population(draw, rates, "arms", is_rate=False)


def returning(sizes, lift=0.0, buyers=1.0):
    """Revenue that follows each user's revenue before the test, for CUPED."""

    def draw(rng):
        habit = [rng.lognormal(-0.32, 0.8, n) * (rng.random(n) < buyers) for n in sizes]
        before = [one * rng.gamma(4, 1 / 4, len(one)) for one in habit]
        after = [one * rng.gamma(4, scale / 4, len(one)) for one, scale in zip(habit, (1 + lift, 1), strict=True)]
        x, y = np.concatenate(before), np.concatenate(after)
        slope = np.cov(x, y)[0, 1] / x.var(ddof=1)
        return [
            {"value": now - slope * (then - x.mean()), "revenue": now, "before": then}
            for now, then in zip(after, before, strict=True)
        ]

    return Population(draw, (buyers * (1 + lift), buyers), "arms", is_rate=False)


def _linearised(tops, bottoms):
    """Values whose mean and variance are those of the ratio of sums, by the delta method."""
    ratio = tops.sum() / bottoms.sum()
    return ratio + (tops - ratio * bottoms) / bottoms.mean()
