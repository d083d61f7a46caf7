"""One cell of the calibration grid: simulate its jobs, and count what evaljob and the plain test say of them."""

import math
import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import packing
import polars as pl
from packing import MODELS
from populations import Population
from scipy import stats

import evaljob
from evaljob.report import render

ALPHA = 0.05
VALUES_AT_ONCE, JOBS_AT_ONCE = 2_000_000, 200


class Outcome(NamedTuple):
    rate: float  # of what the cell counts
    plain: float  # the same by SciPy's t-test
    coverages: tuple[float, ...] = ()  # of the intervals of the difference, the candidate and the baseline
    widths: tuple[float, ...] = ()  # of the same, over those of the plain intervals
    misses: tuple[str, ...] = ()


@dataclass(frozen=True)
class Cell:
    """`counts` is "false verdicts", "false passes", "power" or "passes". For the last two, higher is better."""

    counts: str
    population: Population
    pack: Callable = packing.scores
    margin: float | str | None = None
    statistics: dict = field(default_factory=dict)
    is_ordinary: bool = False  # the guards must cost next to nothing
    must_cover: bool = True  # if its metric is bounded

    def jobs(self, count, rng, at_once=JOBS_AT_ONCE):
        """A row for each simulated job."""
        parts, batch = [], []
        for number in range(1, count + 1):
            batch.append(job := self.population.draw(rng))
            size = sum(column.size for model in job for column in model.values())
            if number == count or len(batch) == at_once or len(batch) * size >= VALUES_AT_ONCE:
                parts.append(pl.concat([self._evaluated(batch), self._plain(batch)], how="horizontal"))
                batch = []
        return pl.concat(parts)

    def _evaluated(self, jobs):
        settings, places = self.pack(jobs, self.population.design)
        statistics = settings.pop("statistics", {}) | {"baseline": "baseline", "omnibus": []} | self.statistics
        if self.margin:
            statistics["margins"] = {metric: self.margin for _, metric in places}
        gates = [
            {"segment": segment, "metric": metric, "model": "candidate", "not_worse_than": "baseline"}
            for segment, metric in places
            if self.counts.endswith("passes")
        ]
        results = evaljob.evaluate(**settings, statistics=statistics, gates=gates)
        tables = [
            (results.pairwise.filter("is_primary"), "", ("verdict", "difference", "ci_low", "ci_high")),
            *((results.summary.filter(model=model), f"{model}_", ("ci_low", "ci_high")) for model in MODELS),
            (results.gates, "", ("passed",)),
        ]
        rows = pl.DataFrame(places, schema=["segment", "metric"], orient="row")
        for table, prefix, names in tables:
            columns = table.select("segment", "metric", pl.col(names).name.prefix(prefix))
            rows = rows.join(columns, on=["segment", "metric"], how="left", validate="1:1", maintain_order="left")
        return rows.drop("segment", "metric")

    def _plain(self, jobs):
        a, b = (np.array([np.atleast_2d(job[at]["value"]).mean(axis=0) for job in jobs]) for at in (0, 1))
        # CUPED narrows the difference, but not each model's own value.
        own = ([job[at]["revenue"] for job in jobs] for at in (0, 1)) if self.pack is packing.cuped else (a, b)
        with warnings.catch_warnings(action="ignore"):  # of samples without variance
            is_arms = self.population.design == "arms"
            test = stats.ttest_ind(a, b, axis=1, equal_var=False) if is_arms else stats.ttest_rel(a, b, axis=1)
            tests = {"": test} | {f"{m}_": stats.ttest_1samp(x, 0, axis=1) for m, x in zip(MODELS, own, strict=True)}
            widths = {f"plain_{name}width": np.ptp(one.confidence_interval(), axis=0) for name, one in tests.items()}
        columns = {"plain_difference": a.mean(axis=1) - b.mean(axis=1), "plain_baseline": b.mean(axis=1)}
        return pl.DataFrame(columns | widths | {"plain_p": np.nan_to_num(test.pvalue, nan=1)}).fill_nan(0)

    def outcome(self, count, rng):
        jobs = self.jobs(count, rng)
        rate, plain = (jobs.select(event.mean()).item() for event in self._events())
        a, b = self.population.means
        coverages, widths, misses = [], [], []
        if not np.allclose(jobs["difference"], jobs["plain_difference"], rtol=1e-6, atol=1e-9):
            misses.append("the difference is not that of the simulated data")
        for prefix, truth, least in (("", a - b, -1), ("candidate_", a, 0), ("baseline_", b, 0)):
            low, high = (jobs[f"{prefix}ci_{end}"].to_numpy() for end in ("low", "high"))
            coverages.append(np.mean((low <= truth) & (truth <= high)))
            widths.append(np.mean(high - low) / (jobs[f"plain_{prefix}width"].mean() or np.nan))
            if self.population.is_rate and (bad := np.count_nonzero(~((least <= low) & (low < high) & (high <= 1)))):
                misses.append(f"{bad} {prefix}intervals are out of bounds or have no width".replace("_", " "))
        if self.counts.startswith("false") and rate > ALPHA + allowance(0.015, count):
            misses.append(f"too many {self.counts}")
        if self.population.is_rate and self.must_cover and min(coverages) < 1 - ALPHA - allowance(0.02, count):
            misses.append("intervals cover {:.1%} (difference), {:.1%} and {:.1%} (values)".format(*coverages))
        if self.is_ordinary and rate < plain - allowance(0.03, count):
            misses.append("too little power")
        if self.is_ordinary and not np.allclose(widths, 1, rtol=0, atol=0.03):
            misses.append("widths are {:.3f} (difference), {:.3f} and {:.3f} (values) of the plain".format(*widths))
        return Outcome(rate, plain, tuple(coverages), tuple(widths), tuple(misses))

    def _events(self):
        """What the cell counts: by evaljob, and by the plain test."""
        verdict, is_significant = pl.col("verdict"), pl.col("plain_p") < ALPHA
        sign = -1 if self.pack is packing.predictions else 1
        gain, margin = sign * pl.col("plain_difference"), self.margin or "5%"
        if self.counts == "false verdicts":
            return verdict.ne_missing("inconclusive"), is_significant
        if self.counts == "power":
            return verdict == "better", is_significant & (gain > 0)
        if isinstance(margin, str):
            margin = float(margin.removesuffix("%")) / 100 * pl.col("plain_baseline")
        passed = pl.col("passed") | (verdict == "equivalent") if self.counts == "false passes" else pl.col("passed")
        return passed, gain - pl.col("plain_width") / 2 >= -margin


@dataclass(frozen=True)
class Scan:
    """A sentence of the report that looks for the leader's losses in many segments, or on many metrics."""

    over: str
    size: int
    counts = "false sentences"

    def outcome(self, count, rng):
        rate, plain = np.mean([self._job(rng) for _ in range(count)], axis=0)
        misses = ["too many false sentences"] if rate > ALPHA + allowance(0.015, count) else []
        if not self._job(rng, loss=0.1)[0]:
            misses.append("no sentence tells of a plain loss")
        return Outcome(rate, plain, misses=tuple(misses))

    def _job(self, rng, loss=0.0, users=200):
        """The candidate leads by far on the first metric, or in the first segment, and is level in the others."""
        a, b = rng.uniform(0.3, 0.7, (2, self.size + 1, users))
        a[0] += 0.25
        a[1] -= loss
        is_lost = (stats.ttest_rel(a, b, axis=1).pvalue < ALPHA) & (a.mean(axis=1) < b.mean(axis=1))
        if self.over == "metrics":
            settings, _ = packing.scores([[{"value": x}, {"value": y}] for x, y in zip(a, b, strict=True)], "paired")
        else:
            settings, _ = packing.scores([[{"value": a.ravel()}, {"value": b.ravel()}]], "paired")
            user = np.arange(a.size)
            settings |= {"users": pl.DataFrame({"user_id": user, "group": user // users}), "segments": ["group"]}
        results = evaljob.evaluate(**settings, statistics={"omnibus": []})
        text = render(results, results.summary, "markdown")
        return "candidate is significantly worse" in text, is_lost.any()


def allowance(at_a_thousand, jobs):
    """Fewer jobs leave more to chance."""
    return at_a_thousand * math.sqrt(max(1000 / jobs, 1))


def generator(seed, name):
    """A cell's data does not depend on which other cells run."""
    return np.random.default_rng([seed, zlib.crc32(name.encode())])
