"""Seeded scores, and short ways to evaluate them."""

import itertools

import numpy as np
import polars as pl
from same import assert_same

import evaljob
from evaljob.config.model import Scores

UNPAIRED = {
    "pairwise": ["welch_t", "student_t", "mann_whitney", "tukey", "dunn"],
    "omnibus": ["welch_anova", "anova", "kruskal"],
}
PAIRED = {
    "pairwise": ["paired_t", "sign", "wilcoxon", "randomization", *UNPAIRED["pairwise"]],
    "omnibus": ["rm_anova", "friedman", *UNPAIRED["omnibus"]],
}
NAMES = "abcdefgh"


def draw(kind, models=4, users=120, seed=0):
    """[model, user]: correlated scores, each model a little higher than the one before."""
    rng = np.random.default_rng(seed)
    step = np.arange(models)[:, None]
    values = rng.normal(size=users) + (1 + 0.3 * step) * rng.normal(size=(models, users)) + 0.25 * step
    return np.exp(values / 2) if kind == "continuous" else values.round().clip(0, 5) * 0.1


def paired(values):
    parts = (
        pl.DataFrame({"model": name, "user_id": np.arange(len(row)), "score": row}, nan_to_null=True)
        for name, row in zip(NAMES, values, strict=False)
    )
    return pl.concat(parts)


def separate(groups):
    """Each row gets a user of its own."""
    return paired(groups).with_columns(user_id=pl.int_range(pl.len()))


def by_fold(values):
    return paired(values).rename({"user_id": "fold"})


def ratings(users=80, seed=0, offset=0.0, models=3):
    """Users with 1 to 8 rows, whose errors share a part."""
    rng = np.random.default_rng(seed)
    user = np.repeat(np.arange(users), rng.integers(1, 9, users))
    actual, bias = offset + rng.integers(3, 9, len(user)), rng.normal(0, 0.5, users)[user]
    rows = pl.DataFrame({"user_id": user, "item_id": np.arange(len(user)), "actual": actual})
    return pl.concat(
        rows.with_columns(model=pl.lit(name), prediction=actual + bias + rng.normal(0, 0.5 + 0.05 * at, len(user)))
        for at, name in enumerate(NAMES[:models])
    )


def compare(frame, *, lower=False, **statistics):
    return evaljob.evaluate(
        scores=Scores(frame, lower_is_better=["score"] * lower, missing="drop"), statistics=statistics
    )


def row(table, **where):
    (found,) = table.filter(**where).to_dicts()
    return found


def pair_rows(results, test, values):
    """Each pair's row, with the two models' values."""
    for (a, x), (b, y) in itertools.combinations(zip(NAMES, values, strict=False), 2):
        yield row(results.pairwise, test=test, model_a=a, model_b=b), x, y


def counted(results, rule):
    return results.audit.filter(rule=rule)["count"].sum()


def assert_segment_equals(results, segment, alone):
    for table in ("summary", "pairwise", "omnibus"):
        found = getattr(results, table).filter(segment=segment)
        assert_same(found.drop("segment"), getattr(alone, table).filter(segment="all").drop("segment"))


def assert_row(found, rel=1e-9, **expected):
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, rtol=rel, atol=0 if "p_" in name else 1e-13, err_msg=name)
