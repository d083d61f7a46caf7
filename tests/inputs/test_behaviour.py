"""A column is taken for what its name suggests only if its rows behave so. Each hint is followed."""

import tomllib

import polars as pl
import pytest
from inputs.samples import SHARDED, lay_out, rules, scored, write
from inputs.test_hints import SETTING, answer, hint, lists, log

import evaljob

USER, RANK = pl.col("user_id"), pl.col("rank")
FIRST = pl.DataFrame(
    [(u, 100 * r + u, r) for u in range(1, 21) for r in (1, 2, 3)], ["user_id", "item_id", "rank"], orient="row"
)
LAST = FIRST.with_columns(rank=4 - RANK)
TRUTH = FIRST.filter(rank=1).drop("rank")
LABELLED = FIRST.with_columns(y=(RANK > 1).cast(pl.Int64)).drop("rank")  # FIRST has an MRR of 0.5
LOG = FIRST.with_columns(clicked=RANK == 2)
ROW = pl.int_range(pl.len())


def recs(rows):
    return lists(truth=TRUTH, recommendations=rows), "recommendations"


def truth(rows):
    return lists(truth=rows, recommendations=FIRST), "truth"


def words(name, no, yes):
    return truth(LABELLED.with_columns(pl.col("y").replace_strict({0: no, 1: yes})).rename({"y": name}))


def two(name, values=("v1", "v2")):
    halved = scored(LAST).with_columns(pl.col("score") / 4)
    return pl.concat(
        rows.with_columns(pl.lit(v).alias(name)) for rows, v in zip((scored(FIRST), halved), values, strict=True)
    )


def searches(name, **more):
    second = scored(LOG).with_columns(pl.col("item_id") + 1000, pl.col("score") / 10)
    rows = pl.concat(part.with_columns(pl.lit(at).alias(name)) for at, part in enumerate([scored(LOG), second]))
    return log(rows.with_columns(**more) if name != "dt" else rows), "log"


RIGHT = {
    "an id for each row": (log(LOG.with_columns(impression_id=ROW)), "log", 0.5),
    "and scores": (log(scored(LOG).with_columns(impression_id=ROW)), "log", 0.5),
    "beside a session": (*searches("session_id", impression_id=ROW), 0.5),
    "beside a request": (*searches("request_id", impression_id=ROW), 0.5),
    "lists of one": (log(LOG.with_columns(impression_id=ROW, rank=1)), "log", 1 / 3),
    "row ids in recommendations": (*recs(scored(FIRST).with_columns(impression_id=ROW)), 1),
    "attributes of items": (*recs(scored(FIRST).with_columns(shelf=pl.col("item_id") > 200, shop=USER % 2)), 1),
    "the next item as target": (*truth(FIRST.filter(RANK != 1).select("user_id", "item_id", target="item_id")), 0.5),
    "a grade as target": (*truth(LABELLED.rename({"y": "target"})), 0.5),
    "t and f": (*words("clicked", "f", "t"), 0.5),
    "Y and N": (*words("clicked", "N", "Y"), 0.5),
    "a discount that may be missing": (*truth(TRUTH.with_columns(discount=pl.when(USER > 5).then(USER))), 1),
}


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize("case", RIGHT)
def test_a_reading_beyond_doubt_is_taken(tmp_path, case, suffix):
    job, table, expected = RIGHT[case]
    assert answer(job | {table: write(tmp_path / f"a.{suffix}", job[table])}) == pytest.approx([expected])


@pytest.mark.parametrize("form", ["sessions", "dates", "folders"])
def test_beside_ids_of_rows_the_lists_are_still_told_apart(tmp_path, form):
    rows = searches("n", impression_id=ROW)[0]["log"]
    rows = rows.with_columns(pl.col("clicked") & (pl.col("n") == 0), n=pl.format("2026-01-0{}", pl.col("n") + 1))
    if form == "folders":
        rows.rename({"n": "date"}).write_parquet(tmp_path, partition_by="date")
        for path in tmp_path.glob("*/*"):
            pl.read_parquet(path, hive_partitioning=False).drop("date", strict=False).write_parquet(path)
    assert answer(
        log(
            str(tmp_path)
            if form == "folders"
            else rows.rename({"n": {"sessions": "session_id", "dates": "date"}[form]})
        )
    ) == [0.25]


def test_a_request_whose_rows_lie_in_different_files_is_a_list(tmp_path):
    rows = searches("impression_id")[0]["log"].with_columns(pl.col("clicked") & (pl.col("impression_id") == 0))
    for at, part in enumerate(rows.partition_by("score")):
        write(tmp_path / f"part-{at}.parquet", part)
    assert answer(log(str(tmp_path))) == [0.25]


def test_models_by_another_name_are_read_in_any_layout(tmp_path):
    path = lay_out(tmp_path, two("algorithm"), "scattered")
    assert answer(recs(path)[0] | {"cluster": SHARDED}) == pytest.approx([1, 1 / 3])


BY_LIST = LAST.sort("rank").with_columns(rating=RANK / 10).group_by("user_id")
HYBRID = pl.when(RANK == 1).then(pl.lit("als")).otherwise(pl.lit("pop"))
THIRD = pytest.approx(1 / 3)

# A job, the input at fault, and the answer after each setting that the message spells out.
REFUSED = {
    "a seed item for each user": (*recs(scored(FIRST).with_columns(seed=USER + 500)), [[1]]),
    "a seed item for each row": (*recs(scored(FIRST).with_columns(seed=ROW % 3)), [[1]]),
    "seed items and ranks": (*recs(FIRST.with_columns(seed=RANK // 2)), [[1]]),
    "a hybrid": (*recs(FIRST.with_columns(algorithm=HYBRID)), [[1], [1, 0]]),
    "a hybrid's log": (log(LOG.with_columns(algorithm=HYBRID)), "log", [[0.5], [0, 0.5]]),
    "a fallback": (*recs(FIRST.with_columns(algo=USER > 15)), [[1], [0.75, 0.25]]),
    "searches": (*searches("search_id"), [[0.5], [0.5]]),
    "searches of a session": (*searches("qid", session_id=USER), [[0.5], [0.5]]),
    "searches of a wide log": (
        log({"path": searches("search_id")[0]["log"], "models": ["score"]}),
        "log",
        [[0.5], [0.5]],
    ),
    "versions": (*recs(two("model_version")), [[1, THIRD], [THIRD], [1]]),
    "any name": (*recs(two("method")), [[1, THIRD], [THIRD], [1]]),
    "days": (*recs(two("dt", ["2026-01-01", "2026-01-02"])), [[1, THIRD], [THIRD], [1]]),
    "dislikes": (*words("label", "dislike", "like"), [[0.5]]),
    "new candidates": (*recs(scored(FIRST).with_columns(position=pl.when(ROW % 3 > 0).then(ROW % 3))), [[1]]),
    "clicks": (*truth(LABELLED.rename({"y": "clicks"}).with_columns(impressions=3)), [[0.5], [1]]),
    "y_true": (*truth(LABELLED.rename({"y": "y_true"}).with_columns(weight=3)), [[0.5], [1]]),
    "1 or null": (*truth(LABELLED.with_columns(pl.col("y").replace(0, None))), [[0.5], [1]]),
    "1 or NaN": (*truth(LABELLED.with_columns(pl.col("y") / pl.col("y"))), [[0.5], [1]]),
    "scores in a list": (*recs(BY_LIST.agg("item_id", probs="rating")), [[1], [THIRD]]),
    "scores in structs": (*recs(BY_LIST.agg(recs=pl.struct("item_id", "rating"))), [[1], [THIRD]]),
    "row numbers": (*recs(scored(FIRST).with_columns(rank=ROW)), [[1]]),
    "Hive's null": (*truth(TRUTH.with_columns(USER.cast(pl.String).replace("1", r"\N"))), [[1]]),
    "a distance": (*recs(FIRST.rename({"rank": "distance"})), [[THIRD]]),
    "an empty model": (
        *recs(FIRST.with_columns(model=pl.when(ROW > 0).then(pl.lit("a")).otherwise(pl.lit("")))),
        [[0.95]],
    ),
    "an empty model in scores": (
        {"scores": pl.DataFrame({"user_id": [1, 2, 3], "model": ["a", "a", ""], "ndcg": [1, 0, 1]})},
        "scores",
        [[0.5]],
    ),
    "a misspelt model": (
        *recs(FIRST.with_columns(model=pl.when(ROW > 0).then(pl.lit("a")).otherwise(pl.lit("A")))),
        [pytest.approx([0.05, 0.95])],
    ),
}


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
@pytest.mark.parametrize("case", REFUSED)
def test_two_readings_are_refused_and_each_hint_works(tmp_path, case, suffix):
    job, table, answers = REFUSED[case]
    spec = job[table] if isinstance(job[table], dict) else {"path": job[table]}
    spec = spec | {"path": write(tmp_path / f"a.{suffix}", spec["path"])}
    for setting, expected in zip(SETTING.findall(hint(job | {table: spec})), answers, strict=True):
        assert answer(job | {table: spec | tomllib.loads(setting)}) == expected, setting


def test_a_score_that_orders_nothing_is_named():
    found = evaljob.evaluate(**recs(FIRST.with_columns(new_score=RANK))[0])
    assert "'new_score'" in rules(found)["unused_score"]


def test_an_item_as_target_is_no_gain():
    rows = FIRST.select("user_id", "item_id", target="item_id")
    assert answer(truth(rows)[0] | {"metrics": ["ndcg@1"]}) == [1]


@pytest.mark.parametrize("in_lists", [False, True])
@pytest.mark.parametrize(
    ("padding", "dtype"),
    [
        ("", pl.String),
        ("[PAD]", pl.String),
        (str(2**64 - 1), pl.String),
        (2**32 - 1, pl.UInt32),
        (2**32 - 1, pl.Int64),
        (2**64 - 1, pl.UInt64),
    ],
)
def test_other_padding_is_no_item(tmp_path, padding, dtype, in_lists):
    rows = FIRST.with_columns(
        pl.when(RANK == 1).then(pl.col("item_id").replace(120, 920).cast(dtype)).otherwise(pl.lit(padding, dtype))
    )
    path = write(tmp_path / "a.parquet", rows.group_by("user_id").agg("item_id") if in_lists else rows)
    assert answer(recs(path)[0] | {"metrics": ["user_coverage@2"]}) == [0]


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize("spelling", ["0{}", "{}.0"])
def test_ids_that_one_side_spells_otherwise_are_refused(tmp_path, spelling, suffix):
    item = pl.col("item_id").cast(pl.String)
    respelt = pl.when(USER % 2 == 0).then(pl.format(spelling, item)).otherwise(item).alias("item_id")
    job = lists(truth=write(tmp_path / f"truth.{suffix}", TRUTH.with_columns(respelt)))
    plain, alike = (
        write(tmp_path / f"{at}.{suffix}", FIRST.with_columns(one)) for at, one in enumerate([item, respelt])
    )
    assert "the same way on both sides" in hint(job | {"recommendations": plain})
    assert answer(job | {"recommendations": alike}) == [1]


def test_only_one_file_may_name_its_algorithm(tmp_path):
    write(tmp_path / "a.csv", FIRST.with_columns(algorithm=pl.lit("als")))
    write(tmp_path / "bpr.csv", LAST)
    assert answer(recs(f"{tmp_path}/*")[0]) == [1, THIRD]
