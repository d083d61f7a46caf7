"""Following a refusal's hint gives the right answer. Those on paths, text and scores are tested with them."""

import re
import tomllib

import polars as pl
import pytest
from inputs.samples import GOOD, POOR, TRUTH, many_users, named, rules, scored, write

import evaljob

NAN, INF = float("nan"), float("inf")
TEXT = r"""(?:"(?:[^"\\]|\\.)*"|'[^']*')"""
SETTING = re.compile(rf"\b(?:columns = {{ \w+ = {TEXT} }}|(?:where|rating|missing) = (?:{TEXT}|\d+))")


def with_(frame, **columns):
    return frame.with_columns(pl.Series(name, values, strict=False) for name, values in columns.items())


RATED = with_(TRUTH, rating=[4.0, 2.0])
PREDICTED = with_(TRUTH, prediction=[3.0, 5.0])  # MAE 2
BY_ROW = pl.DataFrame({"n": [1, 2], "actual": [4.0, 2.0], "prediction": [3.0, 5.0]})
GRADED = GOOD.drop("rank")
TWO_DAYS = pl.concat(
    [scored(GOOD).with_columns(date=pl.lit("2026-01-01")), scored(POOR).with_columns(date=pl.lit("2026-01-02"))]
)
ARMS = pl.DataFrame({"user_id": range(4), "revenue": [1.0, 3.0, 5.0, 7.0]})
MANY_TRUTH, MANY = many_users()


def lists(**changes):
    return {"metrics": ["mrr"], "truth": TRUTH, "recommendations": GOOD} | changes


def log(rows):
    return {"metrics": ["mrr"], "log": rows}


def errors(**changes):
    return {"metrics": ["mae"], "truth": RATED, "predictions": PREDICTED} | changes


def features(*values):
    return lists(metrics=["diversity@2"], items=with_(GOOD.select("item_id"), features=values * 2))


def answer(job):
    return evaljob.evaluate(**job).summary.filter(segment="all").sort("model")["value"].to_list()


def hint(job):
    with pytest.raises(evaljob.InputError) as caught:
        answer(job)
    assert "opens list" not in str(caught.value)
    return str(caught.value)


# A job, the input at fault, and the answer after each setting that the message spells out.
SPELT_OUT = {
    "null clicks": (log(with_(POOR, clicked=[1, None, 1, None])), "log", [0.5]),
    "null flags": (log(with_(POOR, clicked=[True, None, True, None])), "log", [0.5]),
    "NaN clicks": (log(with_(POOR, clicked=[1.0, NAN, 1.0, NAN])), "log", [0.5]),
    "no outcome": (log(with_(POOR, dwell=[9, 0, 9, 0], score=[1, 2, 1, 2])), "log", [0.5]),
    "words for outcomes": (log(with_(POOR, label=["it's good", "bad"] * 2)), "log", [0.5]),
    "null request": (log(with_(POOR, click=[1, 0, 1, 0], session_id=[None, None, 1, 1])), "log", [0.5]),
    "arms of a log": (log(with_(GOOD, click=[1, 0, 0, 1], arm=[*"aabb"])), "log", [[1, 0.5], 0.75]),
    "two labels": (lists(truth=with_(GRADED, click=[0, 1, 0, 1], like=[1] * 4)), "truth", [0.5]),
    "null ratings": (lists(truth=with_(GRADED, rating=[None, 1, None, 1])), "truth", [0.5, 0.5]),
    "infinite ratings": (lists(truth=with_(GRADED, rating=[-INF, 1, NAN, 1])), "truth", [0.5, 0.5]),
    "no ELSE": (
        lists(truth={"path": with_(GRADED, event=[*"vbvb"]), "rating": "CASE event WHEN 'b' THEN 1 END"}),
        "truth",
        [0.5, 0.5],
    ),
    "zeros": (lists(truth=with_(GRADED, **{"time spent": [0, 1, 0, 1]})), "truth", [0.5, 1]),
    "threshold": (lists(truth={"path": with_(GRADED, n=[1, 5, 1, 5]), "threshold": 4}), "truth", [0.5]),
    "unnamed user": (lists(truth=TRUTH.rename({"user_id": "shopper"})), "truth", [1]),
    "two users": (lists(truth=TRUTH.select("item_id", uid="user_id", user=9)), "truth", [1]),
    "reversed columns": (
        lists(truth={"path": TRUTH.rename({"user_id": "u"}), "columns": {"u": "user_id"}}),
        "truth",
        [1],
    ),
    "null item beside a filter": (
        lists(truth={"path": with_(GRADED, item_id=[10, 11, None, 21]), "where": "item_id IS NULL OR item_id > 10"}),
        "truth",
        [0.5],
    ),
    "unnamed score": (
        lists(recommendations=scored(POOR).rename({"score": "affinity"})),
        "recommendations",
        [0.5, None],
    ),
    "unnamed rank": (lists(recommendations=POOR.rename({"rank": "slot"})), "recommendations", [0.5, None]),
    "NaN score": (lists(recommendations=with_(GRADED, score=[1, NAN, 1, 2.0])), "recommendations", [0.75]),
    "null rank": (lists(recommendations=with_(GOOD, rank=[1, None, 2, 1])), "recommendations", [0.75]),
    "stray rank": (lists(recommendations=with_(GOOD, rank=[1, 0, 1, 2])), "recommendations", [1]),
    "stale position": (lists(recommendations=with_(scored(GOOD), position=[2, 1, 2, 1])), "recommendations", [1, 0.5]),
    "dates in a list": (lists(recommendations=with_(scored(POOR), date=[*"abab"])), "recommendations", [0.5]),
    "ids of rows": (lists(recommendations=with_(scored(POOR), slate_id=[*"abcd"])), "recommendations", [0.5]),
    "a seed for each fold": (
        lists(truth=with_(TRUTH, fold=[1, 2]), recommendations=with_(POOR, fold=[1, 1, 2, 2], seed=[7, 7, 8, 8])),
        "recommendations",
        [0.5],
    ),
    "NaN prediction": (errors(predictions=with_(TRUTH, prediction=[3.0, NAN])), "predictions", [1]),
    "null prediction": (errors(predictions=with_(TRUTH, prediction=[3.0, None])), "predictions", [1]),
    "no prediction": (errors(predictions=PREDICTED.head(1)), "predictions", [1]),
    "unnamed actual": (errors(truth=None, predictions=with_(PREDICTED, real=[4, 2])), "predictions", [2]),
    "arms": ({"scores": with_(ARMS, arm=[*"aabb"])}, "scores", [[2, 6], None]),
    "numbered arms": ({"scores": with_(ARMS, variant=[0, 0, 1, 1])}, "scores", [[2, 6], None]),
}


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize("case", SPELT_OUT)
def test_a_setting_that_a_refusal_spells_out_works(tmp_path, case, suffix):
    job, table, answers = SPELT_OUT[case]
    spec = job[table] if isinstance(job[table], dict) else {"path": job[table]}
    spec = spec | {"path": write(tmp_path / f"input.{suffix}", spec["path"])}
    settings = SETTING.findall(hint(job | {table: spec}))
    for setting, expected in zip(settings, answers, strict=True):
        if expected is not None:  # else the hint says that it is for another kind of file
            found = answer(job | {table: spec | tomllib.loads(setting)})
            assert found == pytest.approx(expected if isinstance(expected, list) else [expected]), setting


def test_arms_by_an_unusual_name_draw_the_hint_to_name_them(tmp_path):
    rows, fix = with_(ARMS, cell=[*"aabb"]), 'columns = { model = "cell" }'
    assert fix in hint({"scores": write(tmp_path / "ab.csv", rows)})
    assert fix in rules(evaljob.evaluate(scores=rows))["sole_model"]
    assert answer({"scores": {"path": rows, **tomllib.loads(fix)}}) == [2, 6]


def spec(rows, **keys):
    return {"path": rows, **keys}


def in_lists(rows):
    return rows.group_by("user_id", maintain_order=True).agg("item_id", "score")


FOLDS = lists(truth=with_(TRUTH, fold=[1, 2]), recommendations=with_(POOR, fold=[1, 1, 2, 2]))
TEMPORAL = lists(metrics=["temporal_diversity@1"], recommendations=named(GOOD, "a"), date="2026-01-03")
EARLIER = named(TWO_DAYS, "a")
SEGMENTS = lists(segments=["plan"], users=pl.DataFrame({"user_id": [1, 1, 2], "plan": [*"aba"], "now": [0, 1, 1]}))
BOTH = {"a": GOOD, "b": POOR}

# Words of the hint, a job, what following them changes, and the answer.
IN_WORDS = [
    (
        "Choose one with `where`",
        lists(recommendations=TWO_DAYS),
        {"recommendations": spec(TWO_DAYS, where="date = '2026-01-02'")},
        [0.5],
    ),
    (
        "give truth and the lists a column list_id",
        lists(recommendations=TWO_DAYS),
        {
            "truth": TWO_DAYS[::2].rename({"date": "list_id"}).select("user_id", "item_id", "list_id"),
            "recommendations": TWO_DAYS.rename({"date": "list_id"}),
        },
        [0.75],
    ),
    (
        "give scores instead",
        lists(recommendations=with_(GOOD, rank=[1] * 4)),
        {"recommendations": with_(GRADED, score=[1] * 4)},
        [0.75],
    ),
    (
        "apart as list_id",
        log(rows := with_(GOOD, user_id=[1] * 4, page=[*"aabb"], click=[1, 0, 0, 1])),
        {"log": spec(rows, columns={"list_id": "page"})},
        [0.75],
    ),
    (
        "Remove those elements",
        lists(recommendations=in_lists(rows := with_(GRADED, score=[1, None, 1, 2]))),
        {"recommendations": in_lists(rows.drop_nulls())},
        [0.75],
    ),
    (
        "or a number to fill in",
        errors(predictions=(rows := with_(TRUTH, prediction=[3, NAN]))),
        {"predictions": spec(rows, missing=2)},
        [0.5],
    ),
    (
        "Choose one with `where`",
        errors(predictions=(rows := pl.concat([PREDICTED, with_(TRUTH, prediction=[0.0, 0.0])]))),
        {"predictions": spec(rows, where="prediction > 0")},
        [2],
    ),
    (
        'columns = { row_id = "your column" }',
        errors(truth=None, predictions=(rows := {"a": BY_ROW, "b": BY_ROW.reverse()})),
        {"predictions": spec(rows, columns={"row_id": "n"})},
        [2, 2],
    ),
    (
        'columns = { rating = "your column" }',
        errors(truth=(rows := RATED.rename({"rating": "mark"}))),
        {"truth": spec(rows, columns={"rating": "mark"})},
        [2],
    ),
    (
        'rating = "your column"',
        lists(metrics=["mrr(threshold=3)"], truth=(rows := with_(GRADED, n=[1, 5, 1, 5]))),
        {"truth": spec(rows, rating="n")},
        [0.5],
    ),
    (
        "`columns` names the right ones",
        lists(truth=(rows := with_(TRUTH, user_id=[8, 9], login=[1, 2]))),
        {"truth": spec(rows, columns={"user_id": "login"})},
        [1],
    ),
    (
        "drop `seen`, `exclude` and `activity`",
        lists(
            truth=MANY_TRUTH,
            recommendations=MANY,
            train=MANY.with_columns(pl.col("user_id") + 999),
            segments=["activity"],
        ),
        {"segments": []},
        [0.5],
    ),
    ("the same way on both sides", lists(truth=with_(TRUTH, item_id=["010", "020"])), {"truth": TRUTH}, [1]),
    (
        "as integers or text",
        lists(truth=with_(TRUTH, item_id=[10.0, 2.0**53])),
        {"truth": with_(TRUTH, item_id=[10, 2**53])},
        [0.5],
    ),
    ("Give it a fold column", FOLDS | {"recommendations": POOR}, FOLDS, [0.5]),
    (
        "choose some with `where`",
        FOLDS | {"recommendations": FOLDS["recommendations"].head(2)},
        {"truth": spec(FOLDS["truth"], where="fold = 1")},
        [0.5],
    ),
    ("Remove 'fold'", FOLDS | {"segments": ["fold"], "users": with_(TRUTH, fold=[1, 2])}, {"segments": []}, [0.5]),
    ("Name them alike", TEMPORAL | {"previous": named(TWO_DAYS, "b")}, {"previous": EARLIER}, [1]),
    (
        'set columns = { seed = "" }',
        TEMPORAL | {"previous": (rows := EARLIER.with_columns(seed="date"))},
        {"previous": spec(rows, columns={"seed": ""})},
        [1],
    ),
    ("choose one with `where`", SEGMENTS, {"users": spec(SEGMENTS["users"], where="now = 1")}, [1]),
    (
        "Did you mean 'plan'",
        SEGMENTS | {"segments": ["plans"], "users": SEGMENTS["users"].tail(2)},
        {"segments": ["plan"]},
        [1],
    ),
    ("add a | to the end", features("a, b", "a"), features("a, b|", "a"), [1]),
    ("Write several as a|b", features("a, b", "a"), features("a|b", "a"), [1 - 0.5**0.5]),
    ("write tags as a|b", features("[a]", "[a]"), features("a", "a"), [0]),
    ("Write vectors as 0.1 0.2", features("0,3 0,4", "0,4 0,3"), features("0.3 0.4", "0.4 0.3"), [0.04]),
    ("Store vectors as floats", features([3, 4], [4, 3]), features([3.0, 4.0], [4.0, 3.0]), [0.04]),
    ("Use null for an item", features([3.0, 4.0], [NAN, NAN]), features([3.0, 4.0], None), [1]),
    ("Check `threshold`", lists(truth=RATED, threshold=5), {"threshold": 3}, [1]),
    (
        "Use the linear",
        lists(truth=with_(TRUTH, rating=[5000, 1]), metrics=["ndcg(gain=exponential)"]),
        {"metrics": ["ndcg(gain=linear)"]},
        [1],
    ),
    (
        "BETWEEN '{date-7}' AND '{date-1}'",
        lists(recommendations=spec(TWO_DAYS, where="date = '{date-7..date-1}'"), date="2026-01-09"),
        {"recommendations": spec(TWO_DAYS, where="date BETWEEN '{date-7}' AND '{date-1}'")},
        [0.5],
    ),
    ("Add the table [items] or [train]", lists(metrics=["coverage@1"]), {"items": GOOD}, [0.5]),
    ("Add the table [items] or [train]", lists(metrics=["coverage@1"]), {"train": GOOD}, [0.5]),
    ("needs the table [train]", lists(segments=["activity"]), {"train": GOOD}, [1]),
    ("as in precision@10", lists(metrics=["precision@0"]), {"metrics": ["precision@10"]}, [0.1]),
    ("Remove @5", errors(metrics=["mae@5"]), {"metrics": ["mae"]}, [2]),
    ("Did you mean 'mrr'", lists(metrics=["mrrr"]), {"metrics": ["mrr"]}, [1]),
    (
        "It belongs under [statistics]",
        lists(recommendations=BOTH, baseline="a"),
        {"baseline": None, "statistics": {"baseline": "a"}},
        [1, 0.5],
    ),
    (
        "Choose its rows with `where`",
        lists(train=spec(RATED, threshold=3)),
        {"train": spec(RATED, where="rating >= 3")},
        [1],
    ),
    (
        "Use paired_t and rm_anova",
        lists(recommendations=BOTH, statistics={"pairwise": ["corrected_t"]}),
        {"statistics": {"pairwise": ["paired_t"], "omnibus": ["rm_anova"]}},
        [1, 0.5],
    ),
    (
        "takes at_least, at_most or max_drop",
        lists(
            metrics=["coverage@1"],
            recommendations=BOTH,
            items=GOOD,
            gates=[{"metric": "coverage@1", "model": "a", "better_than": "b"}],
        ),
        {"gates": [{"metric": "coverage@1", "model": "a", "at_least": 0.1}]},
        [0.5, 0.5],
    ),
]


@pytest.mark.parametrize(("words", "job", "changes", "expected"), IN_WORDS, ids=[case[0] for case in IN_WORDS])
def test_a_hint_in_words_works(words, job, changes, expected):
    assert words in hint(job)
    assert answer({key: value for key, value in (job | changes).items() if value is not None}) == pytest.approx(
        expected
    )
