"""Times as logs spell them, turned into microseconds since 1970. No zone means UTC.

A column has one spelling. Where that could be read in two ways, the error names --time-format.
"""

import re
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

MICROSECONDS = 1_000_000

# Counts in one second. A count of the years 1973 to 5138 fits only one of these units.
_UNITS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_SECONDS_LIMIT = 10**11

_NUMBER = r"[-+]?\d+(?:[.,]\d*)?(?:[eE][-+]?\d+)?"
# Two marks or more, since 1,234 could be a fraction.
_GROUPED = r"\d{1,3}(?:[,.'\s]\d{3}){2,}(?:[.,]00?)?"
_THOUSANDS_OR_FRACTION = r"[1-9]\d{0,2}[.,]\d{3}"
_COMPACT_DATES = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}  # by number of digits
_SAMPLES = 20  # the rows whose spelling is guessed; every guess is then tried on all rows

# Spreadsheets count days from 1899-12-30.
_SERIAL_1970, _SERIAL_1990, _SERIAL_2050 = 25569, 32874, 54789
_DAY = 86400

_Times = NDArray[np.int64]


class TimeError(ValueError):
    def __init__(self, index: int, value: str, problem: str) -> None:
        super().__init__(f"the time {value!r} {problem}")
        self.index = index


def parse_times(values: Sequence[str], time_format: str | None = None) -> _Times:
    """`time_format` is s, ms, us, ns, serial, a `strptime` pattern, or None to infer it."""
    texts = pd.Series(values, dtype=object)
    if time_format is None:
        is_number = texts.str.fullmatch(f"{_NUMBER}|{_GROUPED}")
        # The majority decides, so that the error falls on the odd row.
        return _counts_of_any_unit(texts) if is_number.mean() > 0.5 else _dates(texts)
    if time_format in _UNITS:
        return _counts(texts, _numbers(texts), _UNITS[time_format])
    if time_format == "serial":
        return _counts(texts, np.rint((_numbers(texts) - _SERIAL_1970) * _DAY), per_second=1)
    if "%" not in time_format:
        raise ValueError(
            "--time-format must be s, ms, us, ns, serial or a pattern such as '%d/%m/%Y %H:%M'; "
            f"got {time_format!r}"
        )
    try:
        dates = _read_dates(texts, time_format)
    except (ValueError, re.error) as error:
        raise ValueError(f"--time-format {time_format!r}: {error}") from None
    _refuse(texts, dates.isna(), f"does not match --time-format {time_format!r}")
    return _microseconds(dates)


def _refuse(texts: "pd.Series[str]", bad: "pd.Series[bool] | NDArray[np.bool_]", why: str) -> None:
    if bad.any():
        index = int(np.argmax(bad))
        raise TimeError(index, texts.iloc[index], why)


def _counts_of_any_unit(texts: "pd.Series[str]") -> _Times:
    counts = _numbers(texts)
    _refuse_compact_dates(texts)
    _refuse_thousands(texts)
    if counts.min() >= _SERIAL_1990 and counts.max() < _SERIAL_2050:
        options = "--time-format serial, or --time-format s"
        raise TimeError(0, texts.iloc[0], f"could be a spreadsheet's date; pass {options}")
    typical = np.median(np.abs(counts))
    per_second = next((n for n in _UNITS.values() if typical < _SECONDS_LIMIT * n), 1)
    if per_second > 1:
        too_small = np.abs(counts) < _SECONDS_LIMIT * per_second / 1000
        _refuse(texts, too_small, "has a larger unit than the other rows; see --time-format")
    return _counts(texts, counts, per_second)


def _counts(texts: "pd.Series[str]", counts: NDArray[np.float64], per_second: int) -> _Times:
    too_large = np.abs(counts) >= float(_SECONDS_LIMIT * per_second)
    _refuse(texts, too_large, "is out of range, or has a smaller unit; see --time-format")
    # f64 holds microseconds exactly until the year 2255.
    return np.rint(counts * (MICROSECONDS / per_second)).astype(np.int64)


def _numbers(texts: "pd.Series[str]") -> NDArray[np.float64]:
    plain = texts
    if not texts.str.isdecimal().all():
        grouped = texts.str.fullmatch(_GROUPED)
        _refuse(texts, ~(grouped | texts.str.fullmatch(_NUMBER)), "is not a number like the others")
        ungrouped = texts[grouped].str.replace(r"[.,]00?$|\D", "", regex=True)
        plain = texts.mask(grouped, ungrouped).str.replace(",", ".")
        # A spreadsheet shows 1700000000123 as 1.7E+12 and saves what it shows, six digits at most.
        rounded = plain.str.fullmatch(r"\d(?:\.\d{0,5})?[eE]\+?(?:0?[89]|1\d)")
        if rounded.all():
            _refuse(texts, rounded, "has lost digits; save the column as whole numbers")
    return np.fromiter(map(float, plain), np.float64, len(plain))


def _refuse_thousands(texts: "pd.Series[str]") -> None:
    """1,234 is a fraction only beside a number that grouping would not have spelled so."""
    if all(re.fullmatch(rf"\d{{1,3}}|{_THOUSANDS_OR_FRACTION}|{_GROUPED}", t) for t in texts):
        advice = "save the column without separators, or pass --time-format s for a fraction"
        doubtful = texts.str.fullmatch(_THOUSANDS_OR_FRACTION)
        _refuse(texts, doubtful, f"could have a thousands separator; {advice}")


def _refuse_compact_dates(texts: "pd.Series[str]") -> None:
    first = texts.iloc[0]
    pattern = _COMPACT_DATES.get(len(first))
    if pattern and first.startswith(("19", "20")) and _read_dates(texts, pattern).notna().all():
        options = f"--time-format '{pattern}', or --time-format s or ms"
        raise TimeError(0, first, f"could be a date or a count since 1970; pass {options}")


def _dates(texts: "pd.Series[str]") -> _Times:
    # Left alone, pandas would read a stray number such as 2024 as that year's first day.
    iso = _read_dates(texts.where(texts.str.match(r"\d{4}\D|\d{8}T")).str.upper(), "ISO8601")
    if iso.notna().all():
        return _microseconds(iso)
    readings = {pattern: _read_dates(texts, pattern) for pattern in _patterns(texts)}
    whole = {pattern: dates for pattern, dates in readings.items() if dates.notna().all()}
    if not whole:
        best = max([iso, *readings.values()], key=pd.Series.count)
        advice = "pass its pattern, as in --time-format '%d/%m/%y %H:%M'"
        _refuse(texts, best.isna(), f"is not a date like the others, or needs a hint: {advice}")
    first, *others = whole.values()
    options = " or ".join(f"--time-format '{pattern}'" for pattern in whole)
    for other in others:
        _refuse(texts, first != other, f"could have the day or the month first; pass {options}")
    return _microseconds(first)


def _patterns(texts: "pd.Series[str]") -> list[str]:
    """How some of `texts` may be spelled, with the month first or the day first."""
    # One is not enough: May is both a short and a full name. pandas can guess only from mornings.
    samples = texts.iloc[:: len(texts) // _SAMPLES + 1]
    samples = samples.str.replace(r"(?i)\d\d?(:[\d:]+ ?)[AP]M", r"11\1AM", regex=True)
    with warnings.catch_warnings(action="ignore"):  # it warns when only one order is possible
        guesses = [guess_datetime_format(s, dayfirst=day) for day in (False, True) for s in samples]
    return [guess for guess in dict.fromkeys(guesses) if guess and not re.match("%Y.?%d", guess)]


def _read_dates(texts: "pd.Series[str]", pattern: str) -> "pd.Series[pd.Timestamp]":
    texts = texts.mask(texts.isin(["now", "today"]))  # pandas would read the clock
    return pd.to_datetime(texts, format=pattern, utc=True, errors="coerce")


def _microseconds(dates: "pd.Series[pd.Timestamp]") -> _Times:
    return dates.dt.tz_localize(None).to_numpy().astype("datetime64[us]").astype(np.int64)
