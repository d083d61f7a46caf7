"""A workload for each family of metrics and for `compare`, and what a user would write for it without evaljob.

    python families.py make|rival NAME DIR [--scale X]

At scale 1, a family has 20 million rows and a comparison 40 million. A rival prints the last model's means.
"""

import argparse
import json
from pathlib import Path

import numpy as np

MODELS, ITEMS = 4, 50_000
ERRORS = ["rmse", "mse", "mae", "r2", "rmsle", "mape"]
COMPARE = """[statistics]
baseline = "m00"
pairwise = ["paired_t", "wilcoxon"]
omnibus = ["rm_anova", "anova", "kruskal", "friedman"]
"""


def write(folder, name, **columns):
    import pyarrow as pa
    import pyarrow.parquet as pq

    (folder / name).mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), folder / name / f"part-{len(list((folder / name).iterdir()))}.parquet")


def write_job(folder, metrics, extra=""):
    tables = sorted(path.name for path in folder.iterdir() if path.is_dir())
    inputs = "".join(f'[{table}]\npath = "{table}"\n' for table in tables)
    (folder / "job.toml").write_text(f"metrics = {json.dumps(metrics)}\n{inputs}{extra}")


def blocks(users, width, scale):
    """Users in blocks, each with `width` distinct items."""
    rng, step = np.random.default_rng(3), 2_500_000 // width
    for start in range(0, int(users * scale), step):
        ids = np.arange(start, min(start + step, int(users * scale)))
        gaps = rng.integers(1, ITEMS // width, (len(ids), width))
        yield rng, ids, rng.permuted(gaps.cumsum(axis=1), axis=1)


def make_ratings(folder, scale, width, metrics):
    for rng, ids, items in blocks(5_000_000 // width, width, scale):
        ratings = rng.integers(1, 11, items.shape).astype(float)
        write(folder, "truth", user_id=ids.repeat(width), item_id=items.ravel(), rating=ratings.ravel())
        for model in range(MODELS):
            order = np.argsort(rng.random(items.shape), axis=1)  # each model lists a user's items in its own order
            predicted = np.abs(ratings + rng.normal(0, 1 + model / 10, items.shape))
            item, prediction = (np.take_along_axis(column, order, axis=1).ravel() for column in (items, predicted))
            write(folder, f"predictions/model=m{model}", user_id=ids.repeat(width), item_id=item, prediction=prediction)
    write_job(folder, metrics)


def make_prices(folder, scale):
    for rng, ids, _ in blocks(5_000_000, 1, scale):
        actual = rng.lognormal(12, 0.5, len(ids)).round()
        for model in range(MODELS):
            prediction = actual * rng.lognormal(0, 0.1 + model / 100, len(ids))
            write(folder, f"predictions/model=m{model}", row_id=ids, actual=actual, prediction=prediction)
    write_job(folder, ERRORS)


def make_rankings(folder, scale):
    size = 1_000
    write(folder, "items", item_id=np.arange(size))
    for rng, ids, _ in blocks(5_000, size, scale):
        is_relevant = np.argsort(rng.random((len(ids), size)), axis=1) < 20
        write(folder, "truth", user_id=ids.repeat(20), item_id=np.nonzero(is_relevant)[1])
        for model in range(MODELS):
            score = (rng.normal(size=is_relevant.shape) + is_relevant * (1 + model / 10)).ravel()
            items = np.tile(np.arange(size), len(ids))
            write(folder, f"recommendations/model=m{model}", user_id=ids.repeat(size), item_id=items, score=score)
    write_job(folder, ["auc", "mpr"])


def make_lists(folder, scale, extra, metrics):
    import pyarrow as pa

    length = 20
    if extra == "items":
        vectors = np.random.default_rng(4).normal(0.2, 1, ITEMS * 32).astype(np.float32)
        write(folder, "items", item_id=np.arange(ITEMS), features=pa.FixedSizeListArray.from_arrays(vectors, 32))
    for rng, ids, items in blocks(250_000, 2 * length, scale):
        keys = {"user_id": ids.repeat(length), "rank": np.tile(np.arange(1, length + 1, dtype=np.int32), len(ids))}
        write(folder, "truth", user_id=ids.repeat(5), item_id=items[:, :5].ravel())
        if extra == "train":
            write(folder, "train", user_id=keys["user_id"], item_id=items[:, length:].ravel())
        for model in range(MODELS):
            for table in ["recommendations"] + ["previous/date=2020-01-01"] * (extra == "previous"):
                write(
                    folder, f"{table}/model=m{model}", **keys, item_id=rng.permuted(items, axis=1)[:, :length].ravel()
                )
    write_job(folder, metrics)


def make_scores(folder, scale, is_discrete):
    rng, users = np.random.default_rng(5), int(2_000_000 * scale)
    ease = rng.beta(1, 6, users)
    for model in range(20):
        chance = ease * (1 + model / 2000)
        score = rng.binomial(10, chance / 1.01) / 10 if is_discrete else chance * rng.random(users)
        write(folder, f"scores/model=m{model:02}", user_id=np.arange(users), score=score)
    write_job(folder, ["score"], COMPARE)


def frames(folder, table):
    import pandas as pd

    return (pd.read_parquet(path) for path in sorted((folder / table).glob("model=*")))


def with_ratings(folder):
    import pandas as pd

    if not (folder / "truth").exists():
        return frames(folder, "predictions")
    truth = pd.read_parquet(folder / "truth").rename(columns={"rating": "actual"})
    return (frame.merge(truth, on=["user_id", "item_id"]) for frame in frames(folder, "predictions"))


def rival_errors(folder):
    from sklearn import metrics as m

    functions = (m.root_mean_squared_error, m.mean_squared_error, m.mean_absolute_error, m.r2_score)
    functions += (m.root_mean_squared_log_error, lambda *both: 100 * m.mean_absolute_percentage_error(*both))
    for frame in with_ratings(folder):
        yield {name: function(frame.actual, frame.prediction) for name, function in zip(ERRORS, functions, strict=True)}


def rival_correlation(folder):
    from scipy import stats

    for frame in with_ratings(folder):
        users = [(user.actual.to_numpy(), user.prediction.to_numpy()) for _, user in frame.groupby("user_id")]
        functions = {"kendall": stats.kendalltau, "spearman": stats.spearmanr}
        yield {name: np.mean([function(*user).statistic for user in users]) for name, function in functions.items()}


def rival_rankings(folder):
    import pandas as pd
    from sklearn.metrics import roc_auc_score

    truth = pd.read_parquet(folder / "truth").assign(relevant=1)
    for frame in frames(folder, "recommendations"):
        frame = frame.merge(truth, "left", on=["user_id", "item_id"]).fillna(0)
        percentile = (frame.groupby("user_id").score.rank(ascending=False) - 1) / (frame.item_id.nunique() - 1)
        auc = np.mean([roc_auc_score(user.relevant, user.score) for _, user in frame.groupby("user_id")])
        yield {"auc": auc, "mpr": percentile[frame.relevant == 1].mean()}


def rival_diversity(folder):
    import pandas as pd
    from sklearn.preprocessing import normalize

    vectors = normalize(np.stack(pd.read_parquet(folder / "items").features).astype(float))
    for frame in frames(folder, "recommendations"):
        lists = frame.sort_values(["user_id", "rank"]).item_id.to_numpy().reshape(-1, 20)
        parts = (vectors[part] for part in np.array_split(lists, len(lists) // 1000 + 1))
        ils = np.concatenate([np.triu(part @ part.swapaxes(1, 2), 1).sum(axis=(1, 2)) for part in parts])
        yield {"ils@20": ils.mean(), "diversity@20": 1 - ils.mean() / 190}


def rival_temporal(folder):
    from rectools.metrics import Intersection

    for now, before in zip(frames(folder, "recommendations"), frames(folder, "previous/date=2020-01-01"), strict=True):
        yield {"temporal_diversity@20": 1 - Intersection(20).calc(now, before)}


def rival_popularity(folder):
    import pandas as pd
    from rectools import metrics as m

    train, truth = pd.read_parquet(folder / "train"), pd.read_parquet(folder / "truth")
    catalogue = np.union1d(train.item_id.unique(), truth.item_id.unique())
    wanted = {
        "novelty@20": m.MeanInvUserFreq(20),
        "popularity": m.AvgRecPopularity(20),
        "coverage": m.CatalogCoverage(20, normalize=True),
        "user_coverage@20": m.SufficientReco(20),
    }
    for frame in frames(folder, "recommendations"):
        found = m.calc_metrics(wanted, frame, prev_interactions=train, catalog=catalogue)
        yield {name: value for name, value in found.items() if "@" in name}  # the others have other scales there


def rival_compare(folder):
    import pyarrow.parquet as pq
    from scipy import stats

    scores = [pq.read_table(path, columns=["score"])[0].to_numpy() for path in sorted((folder / "scores").iterdir())]
    stats.f_oneway(*scores)
    stats.kruskal(*scores)
    stats.friedmanchisquare(*scores)
    for other in scores[1:]:
        stats.ttest_rel(other, scores[0])
        stats.wilcoxon(other, scores[0])
    yield {"score": scores[-1].mean()}


POPULARITY = ["novelty@20", "popularity@20", "coverage@20", "user_coverage@20"]
FAMILIES = {  # how to make it, its rival, and what the rival uses
    "errors": (lambda *at: make_ratings(*at, 20, ERRORS), rival_errors, "scikit-learn"),
    "prices": (make_prices, rival_errors, "scikit-learn"),
    "correlation": (lambda *at: make_ratings(*at, 500, ["kendall", "spearman"]), rival_correlation, "SciPy"),
    "rankings": (make_rankings, rival_rankings, "scikit-learn"),
    "diversity": (lambda *at: make_lists(*at, "items", ["ils@20", "diversity@20"]), rival_diversity, "scikit-learn"),
    "temporal": (lambda *at: make_lists(*at, "previous", ["temporal_diversity@20"]), rival_temporal, "RecTools"),
    "popularity": (lambda *at: make_lists(*at, "train", POPULARITY), rival_popularity, "RecTools"),
    "discrete": (lambda *at: make_scores(*at, True), rival_compare, "SciPy"),
    "continuous": (lambda *at: make_scores(*at, False), rival_compare, "SciPy"),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["make", "rival"])
    parser.add_argument("name", choices=FAMILIES)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scale", type=float, default=1)
    arguments = parser.parse_args()
    make, rival, _ = FAMILIES[arguments.name]
    if arguments.action == "make":
        make(arguments.folder, arguments.scale)
    else:
        means = list(rival(arguments.folder))[-1]
        print(json.dumps({"means": {name: float(value) for name, value in means.items()}}))
