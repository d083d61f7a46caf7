"""Small random jobs that hold every awkward case, and short ways to evaluate them."""

import datetime
import random

import polars as pl

import evaljob

TODAY = datetime.date(2026, 3, 10)
ITEMS = range(1, 21)


def at(names, *cutoffs):
    return [name + (f"@{k}" if k else "") for name in names.split() for k in cutoffs]


ACCURACY = [
    *at("precision recall recall(norm=min) f1 hit_rate mrr map map(norm=min) dcg ndcg r_precision rbp", 3, None),
    *at("ndcg(gain=binary) ndcg(gain=exponential) dcg(gain=exponential) rbp(p=0.5) serendipity", 4),
    *at("hit_rate mrr map ndcg serendipity", 1),
    *at("auc mpr", 3, None),
]
SIMILARITY = at("ils diversity", 3, None)
TEMPORAL = at("temporal_diversity temporal_novelty", 3, None)
POPULARITY = [*at("popularity novelty long_tail seen", 3, None), "long_tail(head=0.5)@3"]
EXPOSURE = [*at("coverage gini entropy", 3, None), *at("user_coverage personalization", 3)]
RATINGS = at("mse rmse mae r2 rmsle mape user_rmse user_mae kendall spearman tau_ap tau_ap_b", None)
JUDGMENTS = ["bpref", "judged@3", "judged", "err@3", "err@9", "err(max=7)@3"]
MIXES = [*at("miscalibration(by=Seller) overlap", 3, None)]
GROUPED = at("coverage(by=Seller) gini(by=Seller) entropy(by=Seller)", 3)
OF_ALL_USERS = at("coverage(users=all) gini(users=all) entropy(users=all) personalization(users=all)", 3)
EVERY_METRIC = [*ACCURACY, *SIMILARITY, *TEMPORAL, *POPULARITY, *EXPOSURE, *RATINGS]


def random_list(rng, by, **labels):
    """With repeated items, and with gaps in the ranks or ties in the scores."""
    items = rng.choices(ITEMS[4:14], k=rng.randint(1, 6))
    if by == "rank":
        values = sorted(rng.sample(range(1, len(items) + rng.choice([1, 1, 4])), len(items)))
    else:
        values = rng.sample([-1.5, 0.0, -0.0, 0.0, 0.5, 0.5, 0.5, 0.5, 2.0, 2.0, 3.0], len(items))
    return [{**labels, "item_id": item, by: value} for item, value in zip(items, values, strict=True)]


def random_features(rng, kind):
    if rng.random() < 0.15:
        return None
    if kind == "vectors":
        return [rng.choice([0.0, 0.0, 1.0, -2.5, rng.random()]) for _ in range(3)]
    tags = rng.choices("abcde", k=rng.randint(0, 4))
    if kind == "many tags":
        tags += [f"tag {rng.randrange(300)}" for _ in range(20)]
    return "|".join(tags) if kind == "text" else tags


def random_world(seed, by="score", features="tags", users=12):
    """Rows by input. Some users lack a list, a relevant item, an earlier list, or rows in train or truth."""
    rng = random.Random(seed)
    world = {name: [] for name in ("truth", "recommendations", "predictions", "train", "previous")}
    for user in range(users):
        if user != 1:
            rated = rng.choices(ITEMS[3:12], k=rng.randint(1, 5))
            rows = [
                {"item_id": item, "rating": float(rng.randint(0, 5)), "timestamp": rng.randrange(2)} for item in rated
            ]
            rows += [{"item_id": 13, "rating": 5.0, "timestamp": 0}] * (user in (0, 3))
            world["truth"] += [{"user_id": user, **row} for row in rows]
        world["train"] += [
            {"user_id": user + 2, "item_id": item} for item in rng.choices(ITEMS[:12], k=rng.randint(1, 6))
        ]
        for model in "ab":
            who = {"model": model, "user_id": user}
            if user == 0 or rng.random() < 0.8:
                world["recommendations"] += random_list(rng, by, **who)
            for days in rng.sample(range(1, 40), rng.randint(user == 0, 3)):
                world["previous"] += random_list(rng, by, **who, date=TODAY - datetime.timedelta(days))
            world["predictions"] += [
                {**who, "item_id": item, "prediction": rng.randint(0, 5) * 0.9} for item in ITEMS[3:13]
            ]
    world["train"] += [{"user_id": 2, "item_id": item} for item in ITEMS[14:]]
    if features:
        world["items"] = [{"item_id": item, "features": random_features(rng, features)} for item in ITEMS]
    return world


def frames(world):
    return {name: pl.DataFrame(rows, infer_schema_length=None) for name, rows in world.items()}


def evaluate(metrics, **settings):
    return evaljob.evaluate(metrics=metrics, date=TODAY, **settings)


def summary_of(results, segment="all"):
    rows = results.summary.filter(segment=segment)
    return {(metric, model): value for metric, model, value in rows.select("metric", "model", "value").iter_rows()}


def per_user_of(results):
    rows = results.per_user.unpivot(index=["model", "user_id"]).iter_rows()
    return {(metric, model, int(user)): value for model, user, metric, value in rows}


def audit_of(results):
    return dict(results.audit.group_by("rule").agg(pl.col("count").sum()).iter_rows())


def values_of(results):
    """One model's summary, by metric."""
    return {metric: value for (metric, _), value in summary_of(results).items()}


def table(columns, *rows):
    return pl.DataFrame(rows, schema=columns.split(), orient="row")


def truth_of(*users):
    """Each user's relevant items, as one letter each or as a dict of ratings."""
    rated = (items if isinstance(items, dict) else dict.fromkeys(items, 1) for items in users)
    return table("user_id item_id rating", *((user, *pair) for user, own in enumerate(rated) for pair in own.items()))


def lists_of(*users, by="rank"):
    """Each user's list, as one letter for each item or as pairs of an item and its rank or score."""
    listed = (zip(own, range(1, 99), strict=False) if isinstance(own, str) else own for own in users)
    return table(f"user_id item_id {by}", *((user, *pair) for user, own in enumerate(listed) for pair in own))
