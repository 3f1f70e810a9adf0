import pytest

from tilewright.recommender.times import TimeError, parse_times

MARCH_9 = 1_709_991_000  # 2024-03-09 13:30:00 UTC
MIDNIGHT = MARCH_9 - 13 * 3600 - 1800


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("1709991000", MARCH_9),
        ("1709991000.25", MARCH_9 + 0.25),
        ("1709991000,25", MARCH_9 + 0.25),
        ("1.709991000000000000e+09", MARCH_9),
        ("1,709,991,000", MARCH_9),
        ("1\u00a0709\u00a0991\u00a0000,00", MARCH_9),
        ("1709991000250", MARCH_9 + 0.25),
        ("1709991000250000", MARCH_9 + 0.25),
        ("1709991000250000000", MARCH_9 + 0.25),
        ("3", 3),
        ("-86400", -86400),
        ("2024-03-09", MIDNIGHT),
        ("2024/03/09 13:30", MARCH_9),
        ("2024-03-09T13:30:00.25Z", MARCH_9 + 0.25),
        ("2024-03-09 15:30:00+02:00", MARCH_9),
        ("2024-03-09 13:30:00 UTC", MARCH_9),
        ("9 Mar 2024 13:30", MARCH_9),
        ("March 9, 2024", MIDNIGHT),
    ],
)
def test_spellings(text, seconds):
    assert parse_times([text]).tolist() == [seconds * 10**6]


@pytest.mark.parametrize(
    ("texts", "time_format", "seconds"),
    [
        (["2024-03-09", "2024-03-09T14:30+01:00"], None, MIDNIGHT),
        (["09/03/2024", "13/03/2024"], None, MIDNIGHT),
        (["03/09/2024", "03/13/2024"], None, MIDNIGHT),
        (["3/9/2024 1:30 PM", "3/13/2024 9:00 AM"], None, MARCH_9),
        (["09/03/2024"], "%d/%m/%Y", MIDNIGHT),
        (["20240309"], "%Y%m%d", MIDNIGHT),
        (["20240309"], "s", 20240309),
        (["5000"], "ms", 5),
        (["45360.5625"], "serial", MARCH_9),
        (["45360"], "s", 45360),
        (["2.000", "999"], "s", 2),
        (["2.000", "0.125"], None, 2),
        (["9 March 2024", "1 May 2024"], None, MIDNIGHT),
        (["03/09/2024 12:00:00 am", "03/13/2024 12:00:00 pm"], None, MIDNIGHT),
    ],
)
def test_another_row_or_the_option_settles_the_reading(texts, time_format, seconds):
    assert parse_times(texts, time_format)[0] == seconds * 10**6


@pytest.mark.parametrize(
    ("texts", "time_format", "index", "message"),
    [
        (["01/01/2024", "01/02/2024"], None, 1, "--time-format '%m/%d/%Y' or .*'%d/%m/%Y'"),
        (["20240309", "20240310"], None, 0, "--time-format '%Y%m%d'"),
        (["45360.5625", "45361"], None, 0, "--time-format serial"),
        (["20240309133000"], None, 0, "--time-format '%Y%m%d%H%M%S'"),
        (["1709991000", "1709991000000", "1709991001"], None, 1, "smaller unit"),
        (["1709991000000", "1709991000", "1709991001000"], None, 1, "larger unit"),
        (["1.70999E+12", "1.71E+12"], None, 0, "lost digits"),
        (["999", "1,234", "1,234,567"], None, 1, "thousands separator.*--time-format s"),
        (["1", "nan", "2"], None, 1, "not a number"),
        (["1", "1e999", "2"], None, 1, "out of range"),
        (["2024-03-09", "2024-02-30", "2024-03-10"], None, 1, "not a date"),
        (["2024-03-09", "2024", "2024-03-10"], None, 1, "not a date"),
        (["2024-03-09", "now"], None, 1, "not a date"),
        (["13:30:00", "14:30:00"], None, 0, "not a date"),
        (["2024-03-09"], "%d/%m/%Y", 0, "does not match"),
    ],
)
def test_a_doubtful_time_is_pointed_out(texts, time_format, index, message):
    with pytest.raises(TimeError, match=message) as error:
        parse_times(texts, time_format)
    assert error.value.index == index


@pytest.mark.parametrize("time_format", ["seconds", "%Q"])
def test_a_bad_format_is_named(time_format):
    with pytest.raises(ValueError, match=f"--time-format.*{time_format}"):
        parse_times(["1"], time_format)
