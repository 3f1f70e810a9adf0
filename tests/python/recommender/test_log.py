import random

import pytest

from tilewright.recommender.log import read_log

CLEAN = "user,item,time\n007,NA,1700000060\n7,null,1700000000\n007,null,1700000000\n"
EVENTS = {"007": [("null", 1700000000), ("NA", 1700000060)], "7": [("null", 1700000000)]}
BARE = "007\tNA\t5\t1700000060\n7\tnull\t3\t1700000000\n007\tnull\t4\t1700000000\n"


@pytest.fixture
def events(tmp_path):
    """Reads a log's text, and gives each user's (item, seconds) in order."""

    def read(content, **options):
        path = tmp_path / "log.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        log = read_log(path, **options)
        sequences, offsets = log.sequences, log.sequences.offsets
        pairs = [(log.items[i], t) for i, t in zip(sequences.items, sequences.times, strict=True)]
        return {user: pairs[offsets[u] : offsets[u + 1]] for u, user in enumerate(log.users)}

    return read


SAME_EVENTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": 'Views, by user, "March\nsep=;\n\n' + CLEAN.replace(",", ";"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "trailing separators": CLEAN.replace("0\n", "0,,\n"),
    "repeated header": CLEAN.replace("\n7,", "\nuser,item,time\n7,"),
    "movielens names": CLEAN.replace("user,item,time", "userId,movieId,TIMESTAMP"),
    "spaced names": CLEAN.replace("user,item,time", "User ID,Item-Id,Date"),
    "recbole": "user_id:token\titem_id:token\trating:float\ttimestamp:float\n" + BARE,
    "ratings.dat": BARE.replace("\t", "::"),
    "other columns": 'time;note;item;user\n1700000060;"a;b\nc";NA;007\n'
    "1700000000;x,y,z;null;7\n1700000000;;null;007\n",
}


@pytest.mark.parametrize("text", SAME_EVENTS.values(), ids=SAME_EVENTS)
def test_every_way_of_saving_gives_the_same_events(events, text):
    assert events(text) == EVENTS


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        (BARE, "1,2,4"),
        ("Export 2024\n\na\tb\tc\td\n" + BARE, "1,2,4"),
        (("a\tb\tc\td\n" + BARE).replace("\n", "\na\tb\tc\td\n", 2), "1,2,4"),
        ("Who\tWhat\tuser\tWhen\n" + BARE, "who, what, when"),
        ("Who\tWhat\tStars\tWhen\n" + BARE, "Who,2,When"),
        ("Käufer\tStück\t5\t时间\n" + BARE, "KÄUFER,stück,时间"),
    ],
)
def test_columns_by_name_or_number(events, text, columns):
    assert events(text, columns=columns) == EVENTS


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("", None, "found no table"),
        ("user,item,time\n\n", None, "no events"),
        (BARE, None, r"no header.*--columns.*1,2,4"),
        ("user,film,time\na,b,1\n", None, r"no item column among 'user', 'film'.*--columns"),
        ("user,item,date,time\na,b,1,2\n", None, r"'date' \(column 3\) or 'time'.*--columns"),
        (CLEAN, "user,item,when", "no 'when' column"),
        (CLEAN, "user,item", "three columns"),
        (CLEAN, "0,1,2", "counts from 1"),
        (CLEAN, "1,2,9", "column 9, but there are only 3"),
        (CLEAN, "user,1,time", "same column twice"),
        ("title\n\n" + CLEAN + "\na,,1\n", None, "line 8: the row has no item"),
        (CLEAN + "a,b\n", None, "line 5: the row has no time"),
        (CLEAN + "a,Up, Up,1\n", None, "line 5: the row has 4 cells, not 3"),
        (CLEAN + 'a,"b,1\nc,d,2\n', None, "line 5: .*quotes"),
        (CLEAN + '"a\nb",c,1\nd,e,soon\n', None, "line 7: the time 'soon'"),
        ("1\t2\t3\tsoon\n" + BARE, "1,2,4", "line 1: the time 'soon'"),
        ("ann,tea,soon\nann,jam,2\n", "1,2,3", "line 1: the time 'soon'"),
        ("u,i,t\nbob,jam,\nann,jam,2\n", "1,2,3", "line 2: the row has no time"),
        (CLEAN.encode("utf-16"), None, "not UTF-8"),
    ],
)
def test_the_cause_is_named(events, text, columns, message):
    with pytest.raises(ValueError, match=rf"log\.csv.*{message}"):
        events(text, columns=columns)


def test_ties_in_time_ignore_row_order_and_do_not_follow_the_ids(events):
    rows = [f"{user},{item:02},5\n" for user in "ab" for item in range(20)]
    first = events("user,item,time\n" + "".join(rows))
    random.Random(0).shuffle(rows)
    assert events("user,item,time\n" + "".join(rows)) == first
    assert first["a"] != first["b"]
    assert first["a"] != sorted(first["a"])


def test_fractions_of_a_second_order_events(events):
    rows = "".join(f"a,{item},5.{9 - item}\n" for item in range(10))
    assert events("user,item,time\n" + rows) == {"a": [(str(i), 5) for i in range(9, -1, -1)]}
