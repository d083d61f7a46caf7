"""Every split against brute force, on any layout and in any number of shards."""

import random
import tempfile
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from splitting import brute
from splitting.brute import hours

import evaljob
from evaljob.cli import main

METRICS = ["ndcg@3", "recall@3", "coverage@3", "novelty@3"]
TIMES = {
    "datetime": pl.col("timestamp"),
    "zoned": pl.col("timestamp").dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"),
    "seconds": pl.col("timestamp").dt.epoch("s"),
    "milliseconds": pl.col("timestamp").dt.epoch("ms"),
    "text": pl.col("timestamp").dt.offset_by("-5h").dt.to_string("%FT%T-05:00"),
}
SPLITS = {
    "at": {"by": "time", "at": hours(48)},
    "until": {"by": "time", "at": hours(36), "until": hours(60)},
    "windows": {"by": "time", "at": hours(24), "folds": 2, "days": 1},
    "last": {"by": "last"},
    "last two": {"by": "last", "n": 2},
    "share": {"by": "random", "share": 0.4, "seed": 3},
    "folds": {"by": "random", "folds": 2},
}
LAYOUTS = st.fixed_dictionaries(
    {
        "files": st.sampled_from(["one", "by user", "by day", "scattered"]),
        "times": st.lists(st.sampled_from(list(TIMES)), min_size=1, max_size=2),
        "ids": st.sampled_from([pl.Int64, pl.Int32, pl.String]),
    }
)


def made(seed, count=90):
    """Few items and hours, so that pairs repeat and times tie, also with the edges of a window."""
    rng = random.Random(seed)
    ids = [[int(rng.random() ** 2 * most) for most in (20, 16)] for _ in range(count)]
    return [(user, item, hours(12 * rng.randrange(9)), float(rng.randrange(4))) for user, item in ids]


def lay_out(events, folder, files, times, ids):
    rows = brute.frame(events).with_columns(row=pl.int_range(pl.len()))
    local_day = pl.col("timestamp").dt.offset_by("14h").dt.date()
    part = {"one": pl.lit(0), "by user": pl.col("user_id") // 4, "by day": local_day, "scattered": pl.col("row") % 3}
    parts = rows.with_columns(part=part[files]).partition_by("part", as_dict=True)
    for at, ((name,), own) in enumerate(sorted(parts.items())):
        path = folder / (f"date={name}/events.parquet" if files == "by day" else f"part-{at}.parquet")
        path.parent.mkdir(parents=True, exist_ok=True)
        own = own.sort("user_id") if files == "by user" else own
        own.select(pl.col("user_id", "item_id").cast(ids), TIMES[times[at % len(times)]], "rating").write_parquet(path)


def pairs_and_ratings(rows):
    return sorted(rows.select(pl.col("user_id", "item_id").cast(pl.Int64), "rating").rows())


def toml(keys):
    return "\n".join(f"{key} = {value!r}" if key == "by" else f"{key} = {value}" for key, value in keys.items())


@pytest.mark.parametrize("name", SPLITS)
@settings(max_examples=settings().max_examples // 5)
@given(st.integers(0, 999), LAYOUTS, st.sampled_from([None, 2, 3, 4]), st.sampled_from([6000, 20_000, 10**8]))
def test_the_written_sides_are_those_of_brute_force(name, seed, layout, core, memory):
    events, keys = made(seed), SPLITS[name] | ({"core": core} if core else {})
    expected = brute.split(events, **keys)
    with tempfile.TemporaryDirectory() as temporary:
        lay_out(events, (folder := Path(temporary)) / "logs", **layout)
        job = f'[events]\npath = "logs"\n[cluster]\nmemory = {memory}\n[split]\n{toml(keys)}'
        (folder / "job.toml").write_text(job)
        status = main(["split", f"{folder}/job.toml", "-o", f"{folder}/out"])
        assert status == (0 if all(all(both) for both in expected.values()) else 2)
        for fold, both in expected.items() if status == 0 else ():
            for side, rows in zip(("train", "truth"), both, strict=True):
                written = pl.read_parquet(folder / "out" / side / (f"fold={fold}" if fold else ""))
                assert pairs_and_ratings(written) == pairs_and_ratings(brute.frame(rows))


def stacked(expected, side):
    return pl.concat(
        brute.frame(both[side]).with_columns(**({"fold": pl.lit(fold)} if fold else {}))
        for fold, both in expected.items()
    )


def lists_for(folds):
    rng = random.Random(0)
    rows = [
        {"model": model, "user_id": user, "items": rng.sample(range(16), 8)} | ({"fold": fold} if fold else {})
        for fold in folds
        for model in "ab"
        for user in range(20)
    ]
    return pl.DataFrame(rows)


@pytest.mark.parametrize("name", SPLITS)
@settings(max_examples=settings().max_examples // 10)
@given(st.integers(0, 999), LAYOUTS, st.sampled_from([None, 3]), st.sampled_from([[], ["seen"]]))
def test_a_job_on_events_equals_one_on_the_sides_of_brute_force(name, seed, layout, core, exclude):
    events, keys = made(seed, 150), SPLITS[name] | ({"core": core} if core else {})
    expected = brute.split(events, **keys)
    job = {"recommendations": lists_for(expected), "metrics": METRICS, "exclude": exclude, "segments": ["activity"]}
    job["references"] = ["popular", "repeat", "trending(days=1)"]
    with tempfile.TemporaryDirectory() as folder:
        lay_out(events, Path(folder), **layout)
        ours = evaljob.evaluate(events=folder, split=keys, cluster={"memory": 20_000}, **job)
    theirs = evaljob.evaluate(truth=stacked(expected, 1), train=stacked(expected, 0), **job)
    columns = ["segment", "metric", "model", "value"]
    assert_frame_equal(ours.summary[columns], theirs.summary[columns], check_row_order=False)

    def told(rule):
        return ours.audit.filter(rule=rule)["count"].sum()

    for column, rule in enumerate(("cold_users", "cold_items")):
        ids = [[{event[column] for event in side} for side in both] for both in expected.values()]
        assert told(rule) == sum(len(truth - train) for train, truth in ids)
    assert told("split_core") == told("events_read") - len(brute.core(events, core or 1)) or not core
    for (train, _), message in zip(expected.values(), ours.audit.filter(rule="split_train")["message"], strict=True):
        users, items = ({event[column] for event in train} for column in (0, 1))
        assert f"{len(train)} events, {len(users)} users and {len(items)} items" in message
    assert told("split_truth") == sum(len(truth) for _, truth in expected.values())
    assert told("split_sees_future") == (keys["by"] != "time")


def test_a_core_that_unravels_one_user_at_a_time():
    ring = [(user, (user + step) % 3, hours(step * 24), 1.0) for user in range(3) for step in range(2)]
    chain = [(user, user - 1 + step, hours(step * 24), 1.0) for user in range(3, 20) for step in range(2)]
    train, truth = evaljob.split(brute.frame(ring + chain), at="2026-03-02", core=2)
    assert pairs_and_ratings(pl.concat([train, truth])) == pairs_and_ratings(brute.frame(ring))


def test_random_folds_are_even_and_unrelated_to_users_items_and_other_seeds():
    grid = pl.DataFrame({"user_id": range(200)}).join(pl.DataFrame({"item_id": range(200)}), how="cross")
    first, second = (evaljob.split(grid, by="random", folds=10, seed=seed).truth for seed in (0, 1))
    assert first.height == grid.height
    assert {*first["fold"]} == {str(fold) for fold in range(1, 11)}
    for column in ("user_id", "item_id"):
        assert first.group_by(column, "fold").len()["len"].var() == pytest.approx(200 * 0.1 * 0.9, rel=0.15)
    for other in (second, first.rename({"user_id": "item_id", "item_id": "user_id"})):
        assert first.join(other, ["user_id", "item_id", "fold"]).height == pytest.approx(4100, rel=0.06)


def test_last_orders_by_numbers_that_are_no_dates():
    log = pl.DataFrame({"user_id": 1, "item_id": ["a", "b", "c"], "ts": [99_999_999, 7, 10**10]})
    assert evaljob.split(log, by="last", n=2).truth["item_id"].to_list() == ["a", "c"]
