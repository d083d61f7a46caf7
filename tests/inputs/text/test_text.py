"""Text files give the clean file's values, or a message that names the cause."""

import csv
import gzip
import io
import os

import polars as pl
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pyarrow import fs

import evaljob
from evaljob import storage
from evaljob.config import Input
from evaljob.errors import InputError, RunError
from evaljob.inputs import text
from evaljob.inputs.text import TextFile, file

CLEAN = "user_id,item_id,rating\nNA,007,4.5\nu2,8,\n"
ROWS = [("NA", "007", "4.5"), ("u2", "8", None)]


@pytest.fixture(params=[1, file.BLOCK], ids=["line by line", "at once"])
def read(request, tmp_path, monkeypatch):
    """Reads in blocks of two sizes, since no result may depend on where a block ends."""
    monkeypatch.setattr(file, "BLOCK", request.param)

    def read(content, name="in.csv", narrowed=False, table="truth", format=None, **keys):
        path, target = tmp_path / name, tmp_path / "out.parquet"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        source = TextFile(str(path), table, format or text.format_of(name), Input(**keys))
        try:
            text.to_parquet(source, str(target))
        except InputError:
            assert os.listdir(tmp_path) == [name]
            raise
        typed = pl.read_parquet(target.read_bytes())
        if source.format == "jsonl" or narrowed:
            return typed
        assert text.header(source).names() == typed.columns
        text.to_parquet(source, str(target), typed.columns)
        frame = pl.read_parquet(target.read_bytes())
        assert frame.cast(typed.schema).equals(typed)
        return frame

    return read


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("a.PQ", "parquet"),
        ("a.CSV.GZ", "csv"),
        ("u.data", "csv"),
        ("a.tsv", "tsv"),
        ("a.json", "jsonl"),
        ("a.b/c", None),
    ],
)
def test_format_of(name, expected):
    assert text.format_of(name) == expected


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("u2", "\ufeffuser_id,item_id,rating\nu2"),
        CLEAN.encode("utf-16"),
        ("\ufeff" + CLEAN).encode("utf-16-be"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=|\n" + CLEAN.replace(",", "|"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("4.5", "4.5,,"),
        CLEAN.replace("\n", "\n\n,,\n  \n"),
        "Ratings; by user, 2024\nDate,2024-01-31,\n\n" + CLEAN,
        CLEAN.replace("u2", "user_id,item_id,rating\nu2"),
        '"user_id","item_id","rating"\n"NA", "007","4.5"\n"u2","8",""\n',
        'user_id,item_id,rating\nNA,007,"4,5"\nu2,8,\n',
        ",user_id,item_id,rating\n0,NA,007,4.5\n1,u2,8,\n",
    ],
)
def test_spreadsheet_dialects(read, content):
    frame = read(content)
    assert frame.schema == dict.fromkeys(["user_id", "item_id", "rating"], pl.String)
    assert frame.rows() == ROWS


def test_gzip(read):
    assert read(gzip.compress(CLEAN.encode()), "in.csv.GZ").rows() == ROWS


def test_quoted_fields(read):
    frame = read('item_id,title\n1,"a, ""b""\n\nc"\n2,5" disk\n3, "d,e"\n', table="items")
    assert frame["title"].to_list() == ['a, "b"\n\nc', '5" disk', "d,e"]


@pytest.mark.parametrize(
    ("content", "table", "expected"),
    [
        ("Item ID\nStar Wars\nThe Thing\n", "items", {"Item ID": ["Star Wars", "The Thing"]}),
        ("item_id,genres\n1,a|time|date\n", "items", {"item_id": ["1"], "genres": ["a|time|date"]}),
        ("item_id;tags\n1,5;1,2\n", "items", {"item_id": ["1,5"], "tags": ["1,2"]}),
        ("user_id,r1,r2\nu,user,model\n", "users", {"user_id": ["u"], "r1": ["user"], "r2": ["model"]}),
        ("Scores\nrun1;run2\n0,5;1\nNA;2,5E-3\n", "scores", {"run1": ["0.5", "NA"], "run2": ["1", "2.5E-3"]}),
        ("user item\n1   2\n", "train", {"user": ["1"], "item": ["2"]}),
        ("user_id,item_id\n", "truth", {"user_id": [], "item_id": []}),
        ("", "truth", {}),
        ('user item\n "a  b"  2 \n', "train", {"user": ["a  b"], "item": ["2"]}),
        ('1::"Up" (2009)::A\n', "items", {"item_id": ["1"], "title": ['"Up" (2009)'], "features": ["A"]}),
        ("1::Heat, The (1995)::A|B\n", "items", {"item_id": ["1"], "title": ["Heat, The (1995)"], "features": ["A|B"]}),
    ],
)
def test_layouts(read, content, table, expected):
    assert read(content, table=table).to_dict(as_series=False) == expected


@pytest.mark.parametrize("separator", ["\t", "::"])
def test_movielens_ratings(read, separator):
    frame = read("196 242 3 881250949\n186 302 3.5 891717742\n".replace(" ", separator), "u.data")
    assert frame.row(1, named=True) == {"user_id": "186", "item_id": "302", "rating": "3.5", "timestamp": "891717742"}
    assert len(frame) == 2


@pytest.mark.parametrize("header", ["", "User;Item;Stars\n"])
def test_names(read, header):
    assert read(header + "NA;007;4,5\nu2;8;\n", names=["user_id", "item_id", "rating"]).rows() == ROWS


def test_given_separator_and_columns(read):
    frame = read("Export\nvisitor~sku\n1,5~2\n", separator="~", columns={"user_id": "visitor", "item_id": "sku"})
    assert frame.rows() == [("1,5", "2")]


@pytest.mark.parametrize(
    ("separator", "written", "expected"),
    [
        (";", ["1.234", "2,5"], ["1234", "2.5"]),
        (";", ["1,234", "2"], ["1.234", "2"]),
        (";", ["1.234", "0.5"], ["1.234", "0.5"]),
        ("\t", ["1,234", "1,234.5"], ["1234", "1234.5"]),
        ("\t", ["1 234,567"], ["1234.567"]),
        ("\t", ["1,234E-05"], ["1.234E-05"]),
        (",", ["1.234", "2"], ["1.234", "2"]),
        (";", ["1,5", "2.5"], ["1,5", "2.5"]),
        ("\t", ["10,000", "Heat", "Up"], ["10,000", "Heat", "Up"]),
    ],
)
def test_the_whole_column_settles_its_decimal_mark(read, separator, written, expected):
    content = "".join(f"{user}{separator}{value}\n" for user, value in [("user_id", "rating"), *enumerate(written)])
    assert read(content)["rating"].to_list() == expected


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["01/02/2024 10:00", "13/02/2024"], ["2024-02-01 10:00", "2024-02-13"]),
        (["01/02/2024", "02/13/2024"], ["2024-01-02", "2024-02-13"]),
        (["01/02/2024", "03/03/2024"], ["01/02/2024", "2024-03-03"]),
        (["01/02/2024", "13/02/2024", "02/14/2024"], ["01/02/2024", "2024-02-13", "2024-02-14"]),
    ],
)
def test_the_whole_column_settles_day_and_month(read, written, expected):
    assert read("user_id,Date\n" + "".join(f"1,{day}\n" for day in written))["Date"].to_list() == expected


@pytest.mark.parametrize(
    ("written", "as_id", "as_rating"),
    [
        (["0", "-7", "9007199254740993"], [0, -7, 9007199254740993], None),
        (["0", "-7"], [0, -7], [0, -7]),
        (["7", "007"], None, None),
        (["7", "+7"], None, None),
        (["0", "-0"], None, None),
        (["7", "9223372036854775808"], None, None),
        (["7", "0.10", "3"], None, [7.0, 0.1, 3.0]),
        (["7", "x", "3"], None, None),
    ],
)
def test_only_plain_numbers_stop_being_text(read, written, as_id, as_rating):
    frame = read("user_id,rating,model\n" + "".join(f"{one},{one},1\n" for one in written), narrowed=True)
    assert frame["user_id"].to_list() == (as_id or written)
    assert frame["rating"].to_list() == (as_rating or written)
    assert frame["model"].dtype == pl.String


def test_trec(read):
    run = read('# note\n301\tQ0  d"1 9 2.50 mine and more\r\n', format="trec", table="recommendations")
    assert run.to_dicts() == [{"user_id": "301", "item_id": 'd"1', "score": "2.50", "tag": "mine"}]
    assert read("301 0 d1 -1\n\n", format="trec").to_dicts() == [{"user_id": "301", "item_id": "d1", "rating": "-1"}]


def test_published_files(data, tmp_path):
    def shape(name, table, format):
        target = str(tmp_path / "out.parquet")
        text.to_parquet(TextFile(str(data / name), table, format, Input()), target)
        return pl.read_parquet(target).drop_nulls().shape

    assert shape("trec_eval/results.trunc", "recommendations", "trec") == (584, 4)
    assert shape("trec_eval/qrels.test", "truth", "trec") == (3681, 3)
    assert shape("trec_scores/adhoc8_ap.csv", "scores", "csv") == (50, 129)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["9007199254740993", "null"], [9007199254740993, None]),
        (["18446744073709551615", "1"], ["18446744073709551615", "1"]),
        (["1", "2.5"], [1.0, 2.5]),
        (["1", '"007"'], ["1", "007"]),
        (["null", "[]", "[1]", '["a"]'], [None, [], ["1"], ["a"]]),
        (["[18446744073709551615]", "[1]"], [["18446744073709551615"], ["1"]]),
        (['{"a":1}', '{"b":2}'], [{"a": 1, "b": None}, {"a": None, "b": 2}]),
        (["[{}]", "null"], [[{"_": None}], None]),
    ],
)
def test_json_types_hold_every_line(read, written, expected):
    assert read("".join(f'{{"x":{value}}}\n' for value in written), "in.jsonl")["x"].to_list() == expected


@pytest.mark.parametrize("text", ["x", "[x]", "12:30", "\\u003a"])
def test_a_new_json_key_is_seen_whatever_the_text_holds(read, text):
    assert read(f'{{"a":"{text}"}}\n{{"a":"{text}","b":2}}', "in.jsonl")["b"].to_list() == [None, 2]


def test_json_keys_may_appear_late(read):
    assert read('\ufeff{"a":1}\r\n\r\n{"b":"x","a":2}', "in.jsonl")["a", "b"].rows() == [(1, None), (2, "x")]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN + "u3,9", {}, "line 4 has 2 fields.*cut off"),
        (CLEAN + "\nu3,9,4,5\n", {}, "line 5 has 4 fields"),
        (CLEAN + 'u3,"a\nb",1\nu4\n', {}, "line 6 has 1 field"),
        (CLEAN + 'u3,9,"4', {}, "line 4: a quoted field"),
        (CLEAN + 'u3,"9,4\nu4,"9",4\n', {}, "line 4: a quoted field"),
        (CLEAN + "Total,,4.5\n", {}, "line 4 is a row of totals"),
        ("user_id,,item_id\n1,2,3\n", {}, "line 2.*Name every column"),
        ("user_id,item_id,user_id\n", {}, "more than one column named 'user_id'"),
        ("1,2,3\n4,5,6\n", {}, "no header.*names ="),
        ("1\t2\t3\t0.5\n", {}, "no header"),
        ("0.1,0.2\n0.3,0.4\n", {"table": "scores"}, "no header"),
        ("1,2,3\n", {"names": ["user_id", "item_id"]}, "line 1 has 3 fields"),
        ("user_id;rating\n1;2\n2;1.234\n", {}, "line 3: '1.234'.*1234 or 1.234"),
        ('user_id,rating\n1,"1,234"\n', {}, "line 2: '1,234'"),
        ("user_id;rating\n1;1,234\n2;1.234\n", {}, "line 3: '1.234'"),
        ("user_id,timestamp\n1,1706659200000\n1,2024-01-31\n", {}, "mixes numbers"),
        (CLEAN, {"separator": '"'}, "cannot be the separator"),
        (CLEAN.encode("utf-16-le"), {}, "not UTF-8"),
        ("user_id,item_id,*\n", {}, "Rename it"),
        ((CLEAN + "é,1,2\n").encode("latin-1"), {}, "not UTF-8"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-4], {"name": "in.csv.gz"}, "cut off"),
        ("301 Q0 d1 1 2.5 tag\n", {"format": "trec"}, "TREC judgments"),
        ("301 Q0 d1 1 2.5 tag\n301 Q0 d2 2 2.", {"format": "trec", "table": "recommendations"}, "line 2.*cut off"),
        ('{"a":1}\n{"a":', {"name": "in.jsonl"}, "line 2 is not a whole JSON object"),
        ('{"a":NaN}\n', {"name": "in.jsonl"}, "NaN is not JSON"),
        ('[{"a":1}]', {"name": "in.json"}, "JSON array"),
        ('{"a":1}\n{"a":[2]}\n', {"name": "in.jsonl"}, "one type"),
        ('{"a":"x"}\n{"a":[2]}\n', {"name": "in.jsonl"}, "one type"),
        ('{"a":[1]}\n{"a":{"b":2}}\n', {"name": "in.jsonl"}, "one type"),
    ],
)
def test_faults_are_refused_by_name(read, content, options, message):
    with pytest.raises(InputError, match=rf"in\.(csv|json).*{message}"):
        read(content, **options)


def test_object_store(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "_bucket", lambda *_: fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem()))
    (tmp_path / "bucket").mkdir()
    storage.write("s3://bucket/in.csv.gz", gzip.compress(CLEAN.encode()))
    text.to_parquet(TextFile("s3://bucket/in.csv.gz", "truth", "csv", Input()), "s3://bucket/out.parquet")
    assert pl.read_parquet(tmp_path / "bucket/out.parquet").cast(pl.String).rows() == ROWS


def test_a_passing_fault_of_the_object_store_is_not_blamed_on_the_file(tmp_path, monkeypatch):
    def evaluate():
        return evaljob.evaluate("s3://bucket/in.csv.gz", pl.DataFrame({"user": 1, "item": 1, "rank": 1}), ["mrr"])

    def slow_down(path):
        raise OSError("AWS Error SLOW_DOWN (HTTP status 503) during GetObject operation")

    monkeypatch.setattr(storage, "_bucket", lambda *_: fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem()))
    (tmp_path / "bucket").mkdir()
    for damaged in (gzip.compress(CLEAN.encode())[:-4], CLEAN.encode()):
        storage.write("s3://bucket/in.csv.gz", damaged)
        with pytest.raises(InputError, match="cut off or damaged"):
            evaluate()
    monkeypatch.setattr(storage, "open_file", slow_down)
    with pytest.raises(RunError, match="503"):
        evaluate()


@pytest.mark.parametrize("name", ["ml.inter", "ml.user", "ml.item"])
def test_recbole_files(read, name):
    frame = read("user_id:token\tclass:token_seq\n1\tAnimation Comedy, etc\n", name)
    assert frame.to_dicts() == [{"user_id:token": "1", "class:token_seq": "Animation Comedy, etc"}]


def test_rows_are_grouped_in_order(read, tmp_path, monkeypatch):
    monkeypatch.setattr(file, "BLOCK", 100)
    monkeypatch.setattr(text, "GROUP_ROWS", 100)
    frame = read("user_id,item_id\n" + "".join(f"{user},1\n" for user in range(350)))
    assert frame["user_id"].cast(pl.Int64).to_list() == list(range(350))
    assert pq.read_metadata(tmp_path / "out.parquet").num_row_groups == 4


@pytest.mark.parametrize("label", ["Fold", "topic", "Dataset", ""])
@pytest.mark.parametrize(
    "words", ["Mean", "AVG", "all", "overall", "Median", "mean,Std", "Mean,p-value", "std,min,max"]
)
def test_summary_rows_of_scores_are_refused(read, label, words):
    content = f"{label},ALS,BPR\n1,0.3,0.2\n2,0.4,0.3\n" + "".join(f"{word},0.35,0.25\n" for word in words.split(","))
    with pytest.raises(InputError, match="line 4 is a row of totals or other summaries"):
        read(content, table="scores")


def test_a_summary_is_found_in_the_fold_column_of_long_scores(read):
    with pytest.raises(InputError, match="line 3 is a row of totals"):
        read("model,fold,ndcg\nals,a,0.3\nals,mean,0.3\n", table="scores")


@pytest.mark.parametrize(
    ("content", "table"),
    [
        ("model,fold,rmse\nals,1,0.9\nmean,1,1.1\n", "scores"),
        (",algo,rmse\n0,als,0.9\n1,Average,1.1\n", "scores"),
        ("model,fold,rmse\nals,all,0.9\nbpr,all,1.1\n", "scores"),
        ("user,als,bpr\nann,1,2\nmean,1,2\nmax,1,2\nzoe,1,2\n", "scores"),
        ("user,als,bpr\nann,1,2\nmax,1,2\n", "scores"),
        ("user,item\nann,1\nmean,2\n", "truth"),
    ],
)
def test_names_that_resemble_summaries_are_kept(read, content, table):
    assert read(content, table=table).height == content.count("\n") - 1


@pytest.mark.parametrize(
    ("content", "hint", "keys", "rows"),
    [
        ("user_id;rating\n1;1.234\n", 'decimal = "."', {"decimal": "."}, [("1", "1.234")]),
        ("user_id;rating\n1;1.234\n", 'decimal = ","', {"decimal": ","}, [("1", "1234")]),
        ('user_id,rating\n1,"1,234"\n', 'decimal = "."', {"decimal": "."}, [("1", "1234")]),
        ("user_id,item_id\né,€\n".encode("cp1252"), 'encoding = "cp1252"', {"encoding": "cp1252"}, [("é", "€")]),
        (CLEAN.encode("utf-16-le"), '"utf-16-le"', {"encoding": "utf-16-le"}, ROWS),
        ("a,b;c\nx,y;z\n", "Set `separator`", {"separator": ";"}, [("x,y", "z")]),
    ],
)
def test_a_refusal_names_the_key_that_settles_it(read, content, hint, keys, rows):
    with pytest.raises(InputError, match=hint):
        read(content)
    assert read(content, **keys).rows() == rows


@pytest.mark.parametrize("column", ["date", "seen"])
def test_date_order_settles_day_and_month(tmp_path, column):
    def users(**keys):
        truth = {"path": tmp_path / "truth.csv", "where": f"{column} < '2024-02-01'", **keys}
        lists = pl.DataFrame({"user": [1, 2], "item": 1, "rank": 1})
        return evaljob.evaluate(truth, lists, ["mrr"]).per_user["user_id"].to_list()

    (tmp_path / "truth.csv").write_text(f"user,item,{column}\n1,1,01/02/2024\n2,1,02/01/2024 9:30 PM\n")
    with pytest.raises(InputError, match='date_order = "dmy"'):
        users()
    assert (users(date_order="mdy"), users(date_order="dmy")) == ([1], [2])
    with pytest.raises(InputError, match="does not fit date_order"):
        users(date_order="ymd")


def test_the_header_of_json_lines_has_its_types(tmp_path):
    (path := tmp_path / "in.jsonl").write_text('{"user":1,"recs":["a"]}')
    assert text.header(TextFile(str(path), "recommendations", "jsonl", Input()))["recs"] == pl.List(pl.String)


CELLS = st.text('ab ,;|"\n\té', max_size=5).map(lambda cell: f"x{cell}x") | st.none()


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@given(
    rows=st.lists(st.tuples(CELLS.filter(bool), CELLS, CELLS), max_size=4),
    separator=st.sampled_from(",;|\t§"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_a_csv_writer_wrote_is_read_back(read, rows, separator, quoting):
    csv.writer(content := io.StringIO(), delimiter=separator, quoting=quoting).writerows([("item", "a", "b"), *rows])
    assert read(content.getvalue(), table="items", separator=separator).rows() == rows
