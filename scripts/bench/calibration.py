"""How often verdicts, gates, intervals and the report's sentences are wrong on simulated jobs."""

import sys

import numpy as np
import populations as of
from packing import cuped, lists, log, named_scores, predictions, ratios, scores
from simulation import Cell, Scan, generator


def null(population, pack=scores, test=None):
    return Cell("false verdicts", population, pack, statistics={"pairwise": [test]} if test else {})


def loss(population, pack=scores, margin="the loss", must_cover=True):
    a, b = population.means
    return Cell("false passes", population, pack, abs(a - b) if margin == "the loss" else margin, must_cover=must_cover)


def power(population, pack=scores, is_ordinary=True):
    return Cell("power", population, pack, is_ordinary=is_ordinary)


# Each row of the table, and its cells.
GRID = {
    "Paired, hit rate 1%, 100 to 5,000 users": {n: null(of.hits(n, 0.01), lists) for n in (100, 300, 1000, 5000)},
    "Paired, hit rate 50%, 2 to 10 users": {n: null(of.hits(n, 0.5), lists) for n in (2, 3, 4, 5, 6, 8, 10)},
    "Paired, hit rates 0.1%, 5% and 99%, 30 or 1,000 users": {
        (rate, n): null(of.hits(n, rate), lists) for rate in (0.001, 0.05, 0.99) for n in (30, 1000)
    },
    "Paired, hit rates 1% and 50% given as scores": {
        n: null(of.hits(n, rate)) for n, rate in ((100, 0.01), (1000, 0.01), (2, 0.5), (6, 0.5))
    },
    "Paired, skewed values without ties, 10 or 50 users": {n: null(of.crowded(n), named_scores) for n in (10, 50)},
    "Arms, click rate 1%, 100 to 500 users against 5,000": {
        **{n: null(of.clicks((n, 5000), 0.01), log) for n in (100, 200, 500)},
        "scores": null(of.clicks((5000, 100), 0.01)),
    },
    "Arms, spend (5% buy, log-normal σ 1.5), 500 against 9,500": {
        sizes: null(of.spend(sizes)) for sizes in ((500, 9500), (9500, 500))
    },
    "Arms, other skews (1 to 100% buy, σ 1 to 2.5), 30 to 2,000 against 2,000": {
        (n, buyers, sigma): null(of.spend((n, 2000), buyers=buyers, sigma=sigma))
        for n, buyers, sigma in ((30, 1, 1), (100, 1, 2.5), (200, 0.01, 1), (2000, 0.05, 2.5))
    },
    "Arms, a ratio or CUPED, 100 to 2,000 against 2,000": {
        **{("ratio", n): null(of.click_ratios((n, 2000), 0.01), ratios) for n in (100, 2000)},
        **{("CUPED", n): null(of.returning((n, 2000), buyers=0.1), cuped) for n in (100, 2000)},
    },
    "Five seeds each, with no to much noise between them": {
        **{noise: null(of.seeds((5, 5), noise)) for noise in (None, 0, 0.005, 0.03)},
        "lists": null(of.seeds((5, 5), 0.03), lists),
    },
    "Two seeds against two or five, likewise": {
        (counts, noise): null(of.seeds(counts, noise)) for counts in ((2, 2), (2, 5)) for noise in (0.005, 0.03)
    },
    "3 or 5 folds": {count: null(of.folds(count)) for count in (3, 5)},
    "`rmse`, 5 to 500 users": {n: null(of.errors(n), predictions) for n in (5, 30, 500)},
    "Other primary tests, on sparse hits, unequal arms and seeds": {
        **{test: null(of.hits(300, 0.01), lists, test) for test in ("sign", "wilcoxon", "tukey")},
        **{test: null(of.clicks((100, 2000), 0.01), test=test) for test in ("student_t", "mann_whitney", "dunn")},
        "seeds": null(of.seeds((3, 3), 0.03), test="wilcoxon"),
    },
    "A sentence that scans 20 segments": {"": Scan("segments", 20)},
    "A sentence that scans 12 metrics": {"": Scan("metrics", 12)},
    "Hit rate 0.5% against 1%, 20 to 5,000 users": {
        n: loss(of.hits(n, 0.005, 0.01), lists) for n in (20, 100, 1000, 5000)
    },
    "Hit rate 45% against 50%, 5 to 2,000 users": {n: loss(of.hits(n, 0.45, 0.5), lists) for n in (5, 30, 200, 2000)},
    "1% of users lose their hit and none gains, 20 to 2,000 users": {
        n: loss(of.hits(n, 0.29, 0.3, differing=0.01), lists) for n in (20, 100, 300, 2000)
    },
    # Intervals do not allow for a rare loss among dozens of small differences: they would be wide on ordinary data.
    "1% lose everything and a tenth differ a little, 20 to 2,000 users": {
        n: loss(of.graded(n, ruined=0.01), named_scores, must_cover=False) for n in (20, 300, 2000)
    },
    "A relative margin, of 2% or 50%": {
        **{("2%", n): loss(of.hits(n, 0.49, 0.5, differing=0.02), lists, "2%") for n in (100, 2000)},
        **{("50%", n): loss(of.hits(n, 0.025, 0.05), lists, "50%") for n in (100, 2000)},
    },
    "No margin, and a loss of 5% or 50%": {
        **{("5%", n): loss(of.hits(n, 0.285, 0.3, differing=0.03), lists, None) for n in (20, 200, 2000)},
        "50%": loss(of.hits(1000, 0.005, 0.01), lists, None),
    },
    "Unequal arms, clicks or spend": {
        **{sizes: loss(of.clicks(sizes, 0.005, 0.01), log) for sizes in ((100, 5000), (5000, 100), (5000, 500))},
        **{sizes: loss(of.spend(sizes, -0.2)) for sizes in ((500, 9500), (9500, 500))},
    },
    "Seeds, folds, `rmse`, a ratio or CUPED": {
        "seeds": loss(of.seeds((2, 5), 0.03, -0.02)),
        "folds": loss(of.folds(5, -0.01)),
        "rmse": loss(of.errors(100, 0.05), predictions),
        "ratio": loss(of.click_ratios((2000, 100), 0.01, -0.2), ratios),
        "CUPED": loss(of.returning((2000, 100), -0.1, 0.1), cuped),
    },
    "Paired hits, 2,000 users, a tenth differing": {"": power(of.hits(2000, 0.315, 0.3, differing=0.1), lists)},
    "Paired graded scores, 2,000 users, a tenth differing a little": {"": power(of.graded(2000, 0.014), named_scores)},
    "Arms of 2,000, click rate 10%": {"": power(of.clicks((2000, 2000), 0.122, 0.1), log)},
    "Arms of 2,000 and 10,000, click rate 10%": {"": power(of.clicks((2000, 10000), 0.117, 0.1))},
    "`rmse`, 2,000 users": {"": power(of.errors(2000, -0.017), predictions)},
    "A ratio, arms of 2,000": {"": power(of.click_ratios((2000, 2000), 0.1, 0.14), ratios)},
    "CUPED, arms of 2,000": {"": power(of.returning((2000, 2000), 0.06), cuped)},
    "A gate with a margin and no loss, 2,000 users, a tenth differing": {
        "": Cell("passes", of.hits(2000, 0.3, differing=0.1), lists, 0.016, is_ordinary=True)
    },
    "Sparse: hit rate 3% against 1%, 500 users": {"": power(of.hits(500, 0.03, 0.01), lists, is_ordinary=False)},
    "Sparse: spend, arms of 5,000": {"": power(of.spend((5000, 5000), 0.7), is_ordinary=False)},
    "Five seeds each, with little noise": {"": power(of.seeds((5, 5), 0.005, 0.035), is_ordinary=False)},
}


def measure(case, jobs, seed):
    """A row of the table, which shows the worst of its cells, and what those cells missed."""
    outcomes, misses = [], []
    for name, cell in GRID[case].items():
        # Among a hundred cells, one would often miss by chance. So a miss is judged on five times as many jobs.
        for count in (jobs, 5 * jobs):
            outcome = cell.outcome(count, generator(seed, f"{case}{name}"))
            print(f"  {case} [{name}], {count} jobs:", *_cells([outcome]), *outcome.misses, file=sys.stderr)
            if not outcome.misses:
                break
        outcomes.append(outcome)
        misses += [f"{case} [{name}]: {miss}" for miss in outcome.misses]
    return [case, cell.counts.capitalize(), *_cells(outcomes)], misses


def _cells(outcomes):
    rates, plains, coverages, widths, _ = zip(*outcomes, strict=True)
    cells = [f"{max(rates):.1%}", f"{max(plains):.1%}"]
    if not coverages[0]:
        return [*cells, "", "", ""]
    difference, *values = np.min(coverages, axis=0)
    width = np.median(np.array(widths)[:, 0])
    return [*cells, f"{difference:.1%}", f"{min(values):.1%}", f"{width:.2f}"]
