"""What a run found: who leads on each metric, and what the tests say of it. Every format starts here."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import msgspec
import polars as pl

from evaljob.config.model import Statistics
from evaljob.config.references import parse_reference
from evaljob.metrics.registry import DEFINITIONS
from evaljob.metrics.usual_names import meaning_of
from evaljob.report.words import decimals_for
from evaljob.results.tables import Results

OPPOSITE = {"better": "worse", "worse": "better", "higher": "lower", "lower": "higher"}
# A test without a p-value, as on a single user, is no test at all.
IS_TESTED = pl.col("is_primary") & pl.col("p_adjusted").is_not_null() & pl.col("verdict").is_not_null()


class Score(NamedTuple):
    value: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    n: int | None = None
    seed_std: float | None = None

    @property
    def reach(self) -> float | None:
        return _reach(self.value, self.ci_low, self.ci_high)


class Change(NamedTuple):
    """A difference as a share of the other model's value."""

    share: float
    low: float | None = None
    high: float | None = None


class Comparison(NamedTuple):
    """One model against another, by the primary test."""

    test: str
    verdict: str
    difference: float | None
    ci_low: float | None
    ci_high: float | None
    p: float  # that the verdict rests on
    reason: str | None  # why a guard withheld the verdict
    base: float | None  # the other model's value, on the users of the test
    n: int | None

    @property
    def reach(self) -> float | None:
        return _reach(self.difference, self.ci_low, self.ci_high)

    def mirrored(self) -> "Comparison":
        difference, low, high = (None if x is None else -x for x in (self.difference, self.ci_high, self.ci_low))
        verdict = OPPOSITE.get(self.verdict, self.verdict)
        base = None if self.base is None or difference is None else self.base - difference
        return self._replace(verdict=verdict, difference=difference, ci_low=low, ci_high=high, base=base)


@dataclass(frozen=True)
class Standing:
    """The models on one metric in one segment."""

    metric: str
    direction: str
    baseline: str | None
    scores: dict[str, Score]  # best first, or highest first where neither is better; those without a value last
    pairs: pl.DataFrame
    digits: int | None = None  # decimals, if the reader has chosen them

    @cached_property
    def values(self) -> dict[str, float]:
        return {model: score.value for model, score in self.scores.items() if score.value is not None}

    @property
    def is_accuracy(self) -> bool:
        if definition := DEFINITIONS.get(self.metric.partition("(")[0].partition("@")[0]):
            return definition.table not in ("list", "exposure")
        return meaning_of(self.metric).is_offline

    @cached_property
    def decimals(self) -> int:
        return decimals_for(self.values.values()) if self.digits is None else self.digits

    @cached_property
    def top(self) -> list[str]:
        """The models that share the first value. A model alone is top of nothing."""
        if len(self.values) < 2:
            return []
        first = next(iter(self.values.values()))
        return [model for model, value in self.values.items() if abs(value - first) <= 1e-12 * abs(first)]

    @property
    def leaders(self) -> list[str]:
        return [] if self.direction == "neither" else self.top

    @cached_property
    def comparisons(self) -> dict[str, Comparison]:
        """Each model against the reference: the baseline, else the first."""
        reference = self.baseline if self.baseline is not None else next(iter(self.values), None)
        return {} if reference is None else self.against(reference)

    def against(self, model: str) -> dict[str, Comparison]:
        """Each model that was tested against `model`, in order, with the verdict about itself."""
        found = {}
        for a, b, *fields in self.pairs.filter((pl.col("model_a") == model) | (pl.col("model_b") == model)).rows():
            comparison = Comparison(*fields)
            found[a if b == model else b] = comparison if b == model else comparison.mirrored()
        return {other: found[other] for other in self.scores if other in found}

    def change(self, model: str, other: str) -> Change | None:
        """By Fieller's method, since the other's value is an estimate too. None unless that value is above zero."""
        test = self.against(other).get(model)
        if test is None or test.difference is None:
            return None
        gap, base = test.difference, test.base or self.values.get(other, 0)
        if base <= 0:
            return None
        # The squares of the intervals' half-widths stand for variances, in the same proportion.
        of_gap, of_model, of_base = ((one.reach or 0) ** 2 for one in (test, self.scores[model], self.scores[other]))
        if not of_gap or base**2 <= of_base:
            return Change(gap / base)
        most = math.sqrt(of_gap * of_base)
        covariance = min(max((of_model - of_base - of_gap) / 2, -most), most)
        scale, middle = base**2 - of_base, gap * base - covariance
        reach = math.sqrt(max(middle**2 - scale * (gap**2 - of_gap), 0))
        low = (middle - reach) / scale
        return Change(
            gap / base, max(low, -1) if (self.scores[model].ci_low or 0) >= 0 else low, (middle + reach) / scale
        )

    @cached_property
    def winner(self) -> str | None:
        """The model with the best value, if it beat every model that it was tested against."""
        verdicts = {test.verdict for model in self.leaders for test in self.against(model).values()}
        return self.leaders[0] if len(self.leaders) == 1 and verdicts == {"worse"} else None

    def shortlist(self, most: int) -> list[str]:
        """The first models, the baseline always among them."""
        others = [model for model in self.scores if model != self.baseline]
        dropped = set(others[most - (self.baseline in self.scores) :])
        return [model for model in self.scores if model not in dropped]

    def mark(self, model: str) -> str:
        """The model's verdict against the reference, or what makes it the reference; empty if untested."""
        verdict = self.comparisons[model].verdict if model in self.comparisons else ""
        if self.baseline is None and model in self.top and verdict in ("", "inconclusive"):
            # On the users that both have, or by ranks, the first value can lose its test.
            if self.direction == "neither" or any(test.verdict == "better" for test in self.against(model).values()):
                return "lowest" if self.direction == "lower" else "highest"
            return "winner" if model == self.winner else "best"
        return "baseline" if model == self.baseline else verdict


@dataclass(frozen=True)
class Findings:
    results: Results
    history: pl.DataFrame | None = None  # the summary of each date's newest run
    digits: int | None = None

    @cached_property
    def statistics(self) -> Statistics:
        return msgspec.convert(self.results.manifest["job"]["statistics"], Statistics)

    @cached_property
    def overall(self) -> list[Standing]:
        return self.standings("all", self.results.manifest["metrics"])

    @property
    def headline(self) -> Standing:
        return self.overall[0]

    def standing(self, metric: str) -> Standing:
        return next(standing for standing in self.overall if standing.metric == metric)

    @property
    def explains(self) -> bool:
        return bool(self.results.manifest["job"].get("explain"))

    @property
    def models(self) -> list[str]:
        return list(self.headline.scores)

    @cached_property
    def references(self) -> list[str]:
        """Those with a value of the headline metric, best first."""
        names = {parse_reference(text).name for text in self.results.manifest["job"].get("references", ())}
        return [model for model in self.headline.values if model in names]

    @cached_property
    def pair(self) -> tuple[str, str] | None:
        """The model that the job asks about, and its rival: by the baseline, the gates, or else the best values."""
        models = sorted(self.headline.values, key=lambda model: model in self.references)
        gates = self.results.gates.filter(pl.col("model").is_in(models))
        rivals = gates.filter(pl.col("condition").str.ends_with("_than"), pl.col("target").is_in(models))
        pairs = [*rivals.select("model", "target").rows(), tuple(models[:2])]
        if (baseline := self.headline.baseline) in models:
            pairs = [(model, baseline) for model in (*gates["model"], *models)]
        return next((pair for pair in pairs if len(set(pair)) == 2), None)

    @property
    def confidence(self) -> str:
        return f"{100 * (1 - self.statistics.alpha):g}%"

    @property
    def is_over_folds(self) -> bool:
        return bool(self.results.manifest["design"]["kind"] == "folds")

    @cached_property
    def _parts(self) -> list[str]:
        return [name for name in self.results.summary["segment"].unique(maintain_order=True) if name != "all"]

    @cached_property
    def segments(self) -> list[str]:
        """The groups of users and the slices of items, leaving out those within one fold."""
        prefixes = tuple(f"{column}=" for column in self.results.manifest["job"]["segments"])
        return [name for name in self._parts if name.startswith(prefixes) or not name.startswith("fold=")]

    @cached_property
    def slices(self) -> list[str]:
        prefixes = tuple(f"item.{column}=" for column in self.results.manifest["job"].get("slices", ()))
        return [name for name in self.segments if name.startswith(prefixes)]

    @property
    def segments_title(self) -> str:
        return "Segments and slices" if self.slices else "Segments"

    @cached_property
    def holdout(self) -> str:
        """The name of its segment, in the letter case of the input."""
        return next((name for name in self._parts if name.lower() == "fold=holdout"), "fold=holdout")

    @cached_property
    def folds(self) -> list[str]:
        """The segments that are a whole fold, the holdout last."""
        names = set(self._parts) - set(self.segments)
        folds = (name for name in names if "=" not in name.partition("/")[2])
        return sorted(folds, key=lambda name: (name == self.holdout, len(name), name))

    @cached_property
    def tests(self) -> pl.DataFrame:
        """The primary tests, with their verdicts corrected for all that a reader scans together.

        A stored verdict covers the pairs of one metric in one segment. Among twenty segments, one would mostly show a
        false difference. So the headline metric and the others each share one alpha (Bonferroni): once for all users,
        once over the segments and once over the folds.
        """
        parts = {"all": "all"} | dict.fromkeys(self.segments, "segments") | dict.fromkeys(self.folds, "folds")
        part = pl.col("segment").replace_strict(parts | {self.holdout: "holdout"}, default=None)
        together = part, pl.col("metric") == next(iter(self.results.manifest["metrics"]))
        scanned = pl.struct("segment", "metric").n_unique().over(together)
        if self.statistics.correction == "none":  # then a stored verdict covers one pair
            scanned = pl.when(scanned > 1).then(pl.len().over(together)).otherwise(1)
        p = (pl.coalesce("p_guarded", "p_adjusted") * scanned).clip(upper_bound=1)
        is_chance = pl.col("verdict").is_in(list(OPPOSITE)) & (p >= self.statistics.alpha)
        verdict = pl.when(is_chance).then(pl.lit("inconclusive")).otherwise("verdict")
        base = (pl.col("difference") / pl.col("lift")).fill_nan(None)
        return self.results.pairwise.filter(IS_TESTED).with_columns(p=p, verdict=verdict, base=base)

    def tests_of(self, model: str) -> pl.DataFrame:
        return self.tests.filter((pl.col("model_a") == model) | (pl.col("model_b") == model))

    @cached_property
    def scanned(self) -> dict[str, list[str]]:
        """The segments, and the slices, under the first metric that tests the model in them: not all are sliced."""
        found: dict[str, list[str]] = {}
        if self.pair is None:
            return found
        tested = set(self.tests_of(self.pair[0]).select("metric", "segment").rows())
        for names in ([name for name in self.segments if name not in self.slices], self.slices):
            for standing in self.overall:
                if standing.leaders and (some := [name for name in names if (standing.metric, name) in tested]):
                    found.setdefault(standing.metric, []).extend(some)
                    break
        return found

    def shortlist(self, most: int) -> list[str]:
        return self.headline.shortlist(most)

    def standings(self, segment: str, metrics: Iterable[str]) -> list[Standing]:
        """The stored values and tests of one segment, metric by metric."""
        manifest, here = self.results.manifest, pl.col("segment") == segment
        rows = self.results.summary.filter(here).select("metric", "model", *Score._fields).rows()
        scores = {(metric, model): Score(*fields) for metric, model, *fields in rows}
        pairs = self.tests.filter(here).select("metric", "model_a", "model_b", *Comparison._fields)
        by_metric = pairs.partition_by("metric", as_dict=True, include_key=False)
        untested = pairs.drop("metric").clear()
        standings = []
        for metric in metrics:
            direction = manifest["metrics"][metric]["direction"]
            # Without the baseline among a metric's models, all pairs were tested.
            baseline = self.statistics.baseline if (metric, self.statistics.baseline) in scores else None
            ranked = _ranked({model: scores.get((metric, model), Score()) for model in manifest["models"]}, direction)
            tests = by_metric.get((metric,), untested)
            standings.append(Standing(metric, direction, baseline, ranked, tests, self.digits))
        return standings


def _reach(point: float | None, low: float | None, high: float | None) -> float | None:
    """Half an interval's width, by its longer side: a bound may have cut the other."""
    return None if point is None or low is None or high is None else max(point - low, high - point)


def _ranked(scores: dict[str, Score], direction: str) -> dict[str, Score]:
    sign = 1 if direction == "lower" else -1
    return dict(sorted(scores.items(), key=lambda item: (item[1].value is None, sign * (item[1].value or 0))))
