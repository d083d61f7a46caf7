"""A small part of `scripts/benchmark calibration`: mostly cells on which the plain t-test is far off."""

import dataclasses

import populations as of
import pytest
from calibration import loss, null, power
from packing import clipped, cuped, events, ips, lists, log, named_scores, predictions, ratios, snips
from polars.testing import assert_frame_equal
from simulation import Scan, generator

JOBS = 150
CELLS = {
    "rare hits": null(of.hits(100, 0.01), lists),
    "two users": null(of.hits(2, 0.5), lists),
    "skewed values": null(of.crowded(10), named_scores),
    "unequal arms": null(of.clicks((100, 2000), 0.01), log),
    "skewed spend": null(of.spend((200, 3800))),
    "noisy seeds": null(of.seeds((2, 5), 0.03)),
    "heavy weights": null(of.weighted(1000, 2.5, 0.2), ips),
    "clipped weights": null(of.weighted(1000, 2, 0.2, estimator="clipped"), clipped),
    "an unlogged item": loss(of.unlogged(500, 0.1, 0.2, 0, -0.1, "snips"), snips),
    "recurring users": null(of.windows(6, 0.9, users=100), events),
    "a rare loss": loss(of.hits(100, 0.29, 0.3, differing=0.01), lists),
    "no margin": loss(of.hits(200, 0.285, 0.3, differing=0.03), lists, None),
    "ordinary data": power(of.hits(2000, 0.315, 0.3, differing=0.1), lists),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CELLS)
def test_cell(name):
    assert CELLS[name].outcome(JOBS, generator(1, name)).misses == ()


@pytest.mark.parametrize("scan", [Scan("segments", 20), Scan("metrics", 12)], ids=lambda scan: scan.over)
def test_sentences_allow_for_all_that_they_scan(scan):
    assert scan.outcome(16, generator(1, scan.over)).misses == ()


def test_a_lax_alpha_is_caught():
    cell = dataclasses.replace(null(of.hits(500, 0.3), lists), statistics={"alpha": 0.3})
    assert "too many false verdicts" in cell.outcome(100, generator(1, "")).misses


@pytest.mark.parametrize(
    "cell",
    [
        loss(of.hits(100, 0.005, 0.01), lists),
        loss(of.clicks((20, 200), 0.02, 0.03), log),
        loss(of.spend((50, 200), -0.2)),
        loss(of.graded(50, ruined=0.02), named_scores),
        loss(of.seeds((2, 3), 0.03, -0.02, users=50), lists),
        loss(of.errors(20, 0.05), predictions),
        loss(of.click_ratios((50, 200), 0.05, -0.2), ratios),
        loss(of.returning((50, 200), -0.1), cuped),
    ],
    ids=lambda cell: cell.pack.__name__,
)
def test_packed_jobs_come_out_as_they_do_alone(cell):
    packed, alone = (cell.jobs(3, generator(1, ""), at_once) for at_once in (3, 1))
    assert_frame_equal(packed, alone, rel_tol=1e-9)
