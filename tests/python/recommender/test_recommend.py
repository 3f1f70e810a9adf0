import csv
import io
from collections import Counter

import pytest

from tilewright.recommender.csv_output import write_csv
from tilewright.recommender.recommending import Recommendation

START = 1_700_000_000  # 2023-11-14T22:13:20Z


def walk(user, *items):
    return "".join(f"{user},i{item},{START + 3600 * step}\n" for step, item in enumerate(items))


@pytest.fixture
def recommend(hstu, ring_model, tmp_path):
    """Runs the command on some events; the result's `rows` are the CSV's."""

    def run(events, *options):
        history = tmp_path / "history.csv"
        history.write_text("user,item,time\n" + events)
        result = hstu("recommend", ring_model, "--history", history, *options)
        result.rows = list(csv.DictReader(io.StringIO(result.out)))
        result.items = [row["item"] for row in result.rows]
        return result

    return run


def test_new_users_get_the_next_item_of_the_ring(recommend):
    result = recommend(walk("007", 3, 4, 5) + walk("7", 50, 51, 52), "-k", 3)
    assert result.out.startswith("user,rank,item,score\n")
    assert [(row["user"], row["rank"]) for row in result.rows] == [
        (user, rank) for user in ("007", "7") for rank in "123"
    ]
    assert result.items[::3] == ["i6", "i53"]
    scores = [float(row["score"]) for row in result.rows[:3]]
    assert scores == sorted(scores, reverse=True)
    assert "--spreadsheet" in result.err


def test_a_user_scores_the_same_alone_and_among_others(recommend, ring_log):
    others = ring_log.read_text().partition("\n")[2]
    alone, together = (recommend(walk("z", 3, 4) + more).rows[-10:] for more in ("", others))
    assert [row["item"] for row in alone] == [row["item"] for row in together]
    scores = [[float(row["score"]) for row in rows] for rows in (alone, together)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)


def test_seen_items_are_left_out_however_long_ago(recommend):
    events = walk("a", 100, *[3, 4, 5] * 70)  # longer than the model's input
    everything = {f"i{item}" for item in range(120)}
    assert set(recommend(events, "-k", 999).items) == everything - {"i100", "i3", "i4", "i5"}
    assert set(recommend(events, "-k", 999, "--include-seen").items) == everything


def test_unknown_items_are_skipped_and_counted(recommend):
    result = recommend(walk("a", 3, 4, 5, "new"))
    assert result.rows == recommend(walk("a", 3, 4, 5)).rows
    assert "unknown to the model, skipped: 1" in result.err


def test_a_user_with_no_known_item_gets_the_popular_ones(recommend, ring_log):
    events = sorted(csv.DictReader(io.StringIO(ring_log.read_text())), key=lambda row: row["time"])
    last = {row["user"]: row["item"] for row in events}
    counts = Counter(row["item"] for row in events) - Counter(last.values())
    result = recommend(walk("a", "new") + walk("b", 3, 4, 5))
    assert result.items[:11] == [*sorted(counts, key=lambda item: (-counts[item], item))[:10], "i6"]
    assert "most popular items: 1" in result.err


def test_at_sets_the_request_time_and_hides_later_events(recommend):
    result = recommend(walk("a", 3, 4, 5, 6, 7), "--at", START + 9000)
    assert result.items[0] == "i6"
    assert "after --at, ignored: 2" in result.err
    assert result.rows == recommend(walk("a", 3, 4, 5), "--at", "2023-11-15T00:43:20Z").rows
    assert result.rows != recommend(walk("a", 3, 4, 5)).rows


@pytest.mark.parametrize("at", [START + 9000, "2023-11-15T00:43:20"])
def test_at_may_be_spelled_like_the_log_or_as_a_date(recommend, at):
    result = recommend(walk("a", 3, 4, 5, 6), "--time-format", "s", "--at", at)
    assert result.items[0] == "i6"


@pytest.mark.parametrize("options", [("--at", "01/02/2024"), ("--at", ""), ("-k", 0)])
def test_a_bad_option_is_named(recommend, options):
    result = recommend(walk("a", 3), *options)
    assert result.status == 2
    assert options[0] in result.err


def test_an_output_file_is_replaced_only_with_force(recommend, tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("precious")
    assert recommend(walk("a", 3), "-o", path).status == 2
    assert path.read_text() == "precious"
    assert recommend(walk("a", 3), "-o", path, "--force").out == ""
    assert path.read_text() == recommend(walk("a", 3)).out


def test_the_spreadsheet_form_marks_every_id_and_its_encoding(recommend, tmp_path):
    recommend(walk("007", 3, 4, 5), "-o", tmp_path / "out.csv", "--spreadsheet")
    text = (tmp_path / "out.csv").read_text(encoding="utf-8")
    assert text.startswith("""\ufeffuser,rank,item,score\n"'007",1,"'i6",""")


@pytest.mark.parametrize(
    ("id_", "cell"),
    [(id_, id_) for id_ in ("42", "007", "NA", 'a "b", c', "a=b", "é")]
    + [(id_, f"'{id_}") for id_ in ("=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\uff1d1", "'a")],
)
def test_only_formulas_and_apostrophes_are_guarded(id_, cell):
    file = io.StringIO()
    write_csv([Recommendation(id_, 1, id_, -0.5)], file)
    assert list(csv.reader(io.StringIO(file.getvalue())))[1] == [cell, "1", cell, "-0.5"]
