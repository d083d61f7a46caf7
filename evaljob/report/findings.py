"""What a run found: who leads on each metric, and what the tests say of it. Every format starts here."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import msgspec
import polars as pl

from evaljob.config.model import Statistics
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


class Comparison(NamedTuple):
    """One model against another, by the primary test."""

    test: str
    verdict: str
    difference: float | None
    ci_low: float | None
    ci_high: float | None
    p: float  # that the verdict rests on
    reason: str | None  # why a guard withheld the verdict

    def mirrored(self) -> "Comparison":
        difference, low, high = (None if x is None else -x for x in (self.difference, self.ci_high, self.ci_low))
        verdict = OPPOSITE.get(self.verdict, self.verdict)
        return self._replace(verdict=verdict, difference=difference, ci_low=low, ci_high=high)


@dataclass(frozen=True)
class Standing:
    """The models on one metric in one segment."""

    metric: str
    direction: str
    baseline: str | None
    scores: dict[str, Score]  # best first, or highest first where neither is better; those without a value last
    pairs: pl.DataFrame

    @cached_property
    def values(self) -> dict[str, float]:
        return {model: score.value for model, score in self.scores.items() if score.value is not None}

    @cached_property
    def decimals(self) -> int:
        return decimals_for(self.values.values())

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
            return "highest" if self.direction == "neither" else "winner" if model == self.winner else "best"
        return "baseline" if model == self.baseline else verdict


@dataclass(frozen=True)
class Findings:
    results: Results
    history: pl.DataFrame | None = None  # the summary of each date's newest run

    @cached_property
    def statistics(self) -> Statistics:
        return msgspec.convert(self.results.manifest["job"]["statistics"], Statistics)

    @cached_property
    def overall(self) -> list[Standing]:
        return self.standings("all", self.results.manifest["metrics"])

    @property
    def headline(self) -> Standing:
        return self.overall[0]

    @property
    def models(self) -> list[str]:
        return list(self.headline.scores)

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
        """The groups of users, leaving out those within one fold."""
        prefixes = tuple(f"{column}=" for column in self.results.manifest["job"]["segments"])
        return [name for name in self._parts if name.startswith(prefixes) or not name.startswith("fold=")]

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
        return self.results.pairwise.filter(IS_TESTED).with_columns(p=p, verdict=verdict)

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
            standings.append(Standing(metric, direction, baseline, ranked, by_metric.get((metric,), untested)))
        return standings


def _ranked(scores: dict[str, Score], direction: str) -> dict[str, Score]:
    sign = 1 if direction == "lower" else -1
    return dict(sorted(scores.items(), key=lambda item: (item[1].value is None, sign * (item[1].value or 0))))
