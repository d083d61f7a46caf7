"""Many simulated jobs as the inputs of one `evaljob.evaluate`.

No correction crosses segments or metrics, so each job can be one of those. Scores go in columns, since what is known
of a score's range comes from its whole column. The other inputs go in segments, since their metric gives the range.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

MODELS = ("candidate", "baseline")


class Packed(NamedTuple):
    settings: dict
    places: list[tuple[str, str]]  # each job's segment and metric


def scores(jobs, design, name="score_{}"):
    columns = {name.format(at): [model["value"] for model in job] for at, job in enumerate(jobs)}
    return _in_columns(columns, design, list(columns))


def named_scores(jobs, design):
    """Under the name of a metric that lies between 0 and 1."""
    return scores(jobs, design, "hit_rate@1{}")


def ratios(jobs, design):
    formulas = {f"ctr_{at}": f"clicks_{at} / views_{at}" for at in range(len(jobs))}
    return _in_columns(_numbered(jobs, "clicks", "views"), design, list(formulas), ratios=formulas)


def cuped(jobs, design):
    covariates = {f"revenue_{at}": f"before_{at}" for at in range(len(jobs))}
    return _in_columns(_numbered(jobs, "revenue", "before"), design, list(covariates), covariates=covariates)


def lists(jobs, design):
    """Item 1 is relevant to everyone, and comes first for a hit and second for a miss."""
    parts = []
    for at, model in enumerate(MODELS):
        hit = np.concatenate([job[at]["value"] for job in jobs], axis=-1)
        rows = _keys(model, hit, design).with_columns(hit=hit.ravel().astype(np.int8))
        parts.append(rows.with_columns(items=pl.concat_list(2 - pl.col("hit"), 1 + pl.col("hit"))).drop("hit"))
    job = np.repeat(np.arange(len(jobs)), jobs[0][0]["value"].shape[-1])
    truth = pl.DataFrame({"user_id": np.arange(len(job)), "item_id": 1})
    return _in_segments(job, "hit_rate@1", truth=truth, recommendations=pl.concat(parts))


def events(jobs, design):
    """A log that is split by day. Each day has its own relevant item, which a list holds first for a hit."""
    days, users = jobs[0][0]["hits"].shape
    day, user = np.divmod(np.arange((days + 1) * users * len(jobs)), users * len(jobs))
    rows = pl.DataFrame({"user_id": user, "item_id": day, "timestamp": np.datetime64("2026-03-01") + day})
    parts = []
    for at, model in enumerate(MODELS):
        hit = np.concatenate([job[at]["hits"] for job in jobs], axis=1).ravel()
        own = rows.filter(pl.col("item_id") > 0).rename({"timestamp": "fold"})
        parts.append(own.with_columns(pl.col("item_id") * hit, model=pl.lit(model), rank=1))
    settings = {"events": rows, "split": {"at": "2026-03-02", "folds": days, "days": 1}}
    return _in_segments(
        np.repeat(np.arange(len(jobs)), users), "hit_rate@1", recommendations=pl.concat(parts), **settings
    )


def log(jobs, design):
    """An A/B test in which each user is shown one item."""
    sizes = [len(model["value"]) for model in jobs[0]]
    clicked = np.concatenate([model["value"] for job in jobs for model in job])
    model = pl.Series(MODELS).gather(np.tile(np.repeat([0, 1], sizes), len(jobs)))
    rows = pl.DataFrame({"model": model, "user_id": np.arange(len(model)), "item_id": 1, "rank": 1, "rating": clicked})
    shares = {model: size / sum(sizes) for model, size in zip(MODELS, sizes, strict=True)}
    job = np.repeat(np.arange(len(jobs)), sum(sizes))
    return _in_segments(job, "hit_rate@1", log=rows, statistics={"shares": shares})


def ips(jobs, design, metric="ips"):
    """Each user has one row. The scores are scaled so that no chance is above 1."""
    a, b = (np.concatenate([job[at]["weight"] for job in jobs]) for at in (0, 1))
    propensity = 1 / np.maximum(np.maximum(a, b), 1) / 2
    rows = {"user_id": np.arange(len(a)), "rating": np.concatenate([job[0]["reward"] for job in jobs])}
    rows |= {"propensity": propensity, "candidate": a * propensity, "baseline": b * propensity}
    job = np.repeat(np.arange(len(jobs)), len(a) // len(jobs))
    return _in_segments(job, metric, log={"path": pl.DataFrame(rows), "models": list(MODELS)})


def snips(jobs, design):
    return ips(jobs, design, "snips")


def clipped(jobs, design):
    return ips(jobs, design, "ips(clip=10)")


def impressions(jobs, design):
    """A ranker's log. Arms have users of their own."""
    sizes, parts = [len(model["value"]) for model in jobs[0]], []
    is_arms = design == "arms"
    users = sum(sizes) if is_arms else sizes[0]
    for at, model in enumerate(MODELS):
        user = np.concatenate([job[at]["user"] + number * users for number, job in enumerate(jobs)])
        rows = {name: np.concatenate([job[at][name] for job in jobs]) for name in ("rating", "score")}
        parts.append(pl.DataFrame({"model": model, "user_id": user + is_arms * at * sizes[0], **rows}))
    shares = {"shares": {model: size / users for model, size in zip(MODELS, sizes, strict=True)}} if is_arms else {}
    return _in_segments(np.repeat(np.arange(len(jobs)), users), "roc_auc", log=pl.concat(parts), statistics=shares)


def predictions(jobs, design):
    users, parts = len(jobs[0][0]["value"]), []
    user = np.concatenate([job[0]["user"] + at * users for at, job in enumerate(jobs)])
    for at, model in enumerate(MODELS):
        predicted = 3 + np.concatenate([job[at]["error"] for job in jobs])
        rows = {"model": model, "user_id": user, "item_id": np.arange(len(user)), "prediction": predicted, "actual": 3}
        parts.append(pl.DataFrame(rows))
    return _in_segments(np.repeat(np.arange(len(jobs)), users), "rmse", predictions=pl.concat(parts))


def _keys(model, values, design):
    seed, unit = np.divmod(np.arange(values.size), values.shape[-1])
    keys = {"paired": {"user_id": unit}, "folds": {"fold": unit}, "arms": {}}[design]
    return pl.DataFrame(
        {"model": pl.repeat(model, values.size, eager=True)} | keys | ({"seed": seed} if values.ndim == 2 else {})
    )


def _numbered(jobs, *names):
    return {f"{name}_{at}": [model[name] for model in job] for at, job in enumerate(jobs) for name in names}


def _in_columns(columns, design, metrics, **options):
    first = next(iter(columns.values()))
    keys = pl.concat([_keys(model, values, design) for model, values in zip(MODELS, first, strict=True)])
    frame = keys.hstack(pl.DataFrame({name: np.concatenate(models, axis=None) for name, models in columns.items()}))
    table = {"path": frame, "higher_is_better": metrics, **options}
    return Packed({"scores": table, "metrics": metrics}, [("all", metric) for metric in metrics])


def _in_segments(job, metric, **settings):
    """`job` holds the number of each user's job."""
    settings["metrics"] = [metric]
    if job[-1] == 0:
        return Packed(settings, [("all", metric)])
    settings |= {"users": pl.DataFrame({"user_id": np.arange(len(job)), "job": job}), "segments": ["job"]}
    return Packed(settings, [(f"job={at}", metric) for at in range(job[-1] + 1)])
