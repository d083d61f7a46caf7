"""Item features written as text give what lists of them give, or are refused."""

import polars as pl
import pytest
from inputs.samples import GOOD, TRUTH, means

import evaljob


def diversity(first, second):
    items = pl.DataFrame({"item_id": [10, 11, 20, 21], "features": [first, second] * 2})
    return means(evaljob.evaluate(TRUTH, GOOD, ["diversity@2"], items=items))["model"]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        *((f"a{mark}b c", f"a{mark}d", 0.5) for mark in ("|", ",", ";", "; ")),
        *((f"0.3{mark}4e-1", f"0.4{mark}0.3", 0.04) for mark in (" ", ",", ", ", "|", ";", "\t")),
        ("1|1|0", "0|1|1", 0.5),
        ("1,2,3,4", "1", 0.5),
        ("3.5", "4.5", 1),
        ("a,b|c", "a,d|c", 0.5),
        ("Home, Garden|", "Home, Office", 1),
        (["a,b"], ["a,c"], 1),
        ([["a"], ["a", "b"]], [["a", "c"], []], 0.5),
    ],
)
def test_text_gives_the_tags_or_the_vector(first, second, expected):
    assert diversity(first, second) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("Home, Garden", "Toys", "one tag or several, such as 'Home, Garden'"),
        ("a,b;c", "d", "one tag or several"),
        ("1,000 pieces", "Toys", "one tag or several"),
        ("0,1 0,2", "0,3 0,4", "decimal commas"),
        ("0.1 0.2", "0.3", "different lengths"),
        ("0.1 0.2", "0.3 nan", "null or NaN"),
        ("3 0 2", "1 1 7", "tags or vectors"),
        ([{"tag": "a"}], [{"tag": "b"}], "Give a list of tags"),
        ("{a,b}", "{a}", "saved as text"),
        ("[0.1\n 0.2]", "[0.1\n 0.3]", "saved as text"),
    ],
)
def test_unclear_text_is_refused(first, second, message):
    with pytest.raises(evaljob.InputError, match=message):
        diversity(first, second)
