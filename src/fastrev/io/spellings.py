"""Parses ratings and times as people and spreadsheets spell them."""

import datetime
import functools
import math
import re
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np

from fastrev._utils.arrays import Float64s
from fastrev.data.times import seconds_of
from fastrev.errors import DataError

_RATING = re.compile(
    r"""
    (?P<number> [-+]?\d*[.,]?\d+ ) \s*
    (?: (?:/|out\ of) \s* (?P<out_of>\d+) )? \s*
    (?: stars? )?
    """,
    re.IGNORECASE | re.VERBOSE,
)
# In "1,234" the comma may mark thousands. In "4,500" or "4,250" it is taken to mark decimals.
_AMBIGUOUS_COMMA = re.compile(r"[-+]?[1-9]\d{0,2},(?!000|[27]50|500)\d{3}")

# Epoch times as a spreadsheet shows them: "1,400,000,000.00", and "1400000000,5" or "1,4E+09".
_GROUPED_DIGITS = re.compile(r"-?\d{1,3}(?:[,. '\u00a0\u202f\u2019]\d{3}){2,}(?:[.,]0+)?")
_ZERO_DECIMALS_OR_SEPARATOR = re.compile(r"[.,]0{1,2}$|[^-\d]")
_DECIMAL_COMMA = re.compile(r"-?\d+,\d+(?:E\+?\d\d)?")

# A date such as 01/02/2024, in which the day or the month could come first.
_DAY_AND_MONTH = re.compile(r"(?P<first>\d{1,2})[-/. ] ?(?P<second>\d{1,2})[-/., ]+\d{2,4}\b")
_TIME_OF_DAY = re.compile(
    r"""
    (?<![-+:\d])        # not the offset of a time zone
    (?P<hour>\d{1,2}) : (?P<minute>\d\d)
    (?: : (?P<second>\d\d(?:\.\d+)?) )?
    (?: \s* (?P<half>[ap]) \.?m\b\.? )?
    """,
    re.IGNORECASE | re.VERBOSE,
)
_LONGEST_SPELLING = 64
_LAST_MONTH = 12


def spelled_ratings(cells: list[Any]) -> tuple[Float64s, int | None]:
    """Parse ratings such as "4,5", "4 stars" or "13/20".

    Returns the ratings, with NaN for any other cell, and the denominator if they have one.
    """
    ratings = np.full(len(cells), np.nan)
    denominators = set()
    for index, cell in enumerate(cells):
        if not isinstance(cell, str):
            continue
        match = _RATING.fullmatch(_tidy_rating(cell))
        if match is None:
            continue
        if _AMBIGUOUS_COMMA.fullmatch(match["number"]):
            raise DataError(
                f"The comma in the rating {cell!r} could mark decimals or thousands. "
                "Write it with a decimal point or with no separator."
            )
        ratings[index] = float(match["number"].replace(",", "."))
        if match["out_of"] is not None:
            denominators.add(match["out_of"])
    if len(denominators) > 1:
        scales = " and ".join(sorted(denominators))
        raise DataError(f"The ratings are on different scales: out of {scales}.")
    out_of = int(denominators.pop()) if denominators else None
    return ratings, out_of


def _tidy_rating(cell: str) -> str:
    """The cell with plain digits and signs, and without a spreadsheet's leading apostrophe."""
    text = unicodedata.normalize("NFKC", cell[:_LONGEST_SPELLING])
    return text.strip().lstrip("'").replace("\N{MINUS SIGN}", "-")


def spelled_times(cells: list[Any], day_first: bool | None) -> Float64s:
    """Parse dates and times as seconds since 1970, with NaN for a cell that is neither.

    If `day_first` is None, the dates themselves must show whether the day or the month is first.
    """
    times = np.array([seconds_of(cell) for cell in cells], np.float64)
    # What remains is neither a number, a date object nor ISO 8601.
    unparsed = np.flatnonzero(np.isinf(times))
    texts = [_tidy_time(cells[index]) for index in unparsed]
    if day_first is None:
        day_first = _is_day_first(texts)
    parse_date = _date_parser(day_first)
    for index, text in zip(unparsed, texts, strict=True):
        times[index] = _parse_time(text, parse_date)
    return times


def _tidy_time(cell: Any) -> str:
    """The cell as text with single spaces, and without a spreadsheet's leading apostrophe."""
    text = str(cell)[:_LONGEST_SPELLING].lstrip("'")
    return " ".join(text.split())


def _is_day_first(texts: list[str]) -> bool:
    """Tell the order from the dates in which one number is too large for a month."""
    day_first_example = None
    month_first_example = None
    differing_example = None
    for text in texts:
        match = _DAY_AND_MONTH.match(text)
        if match is None:
            continue
        first = int(match["first"])
        second = int(match["second"])
        if day_first_example is None and first > _LAST_MONTH:
            day_first_example = text
        if month_first_example is None and second > _LAST_MONTH:
            month_first_example = text
        if differing_example is None and first != second:
            differing_example = text

    if day_first_example and month_first_example:
        raise DataError(
            f"The dates put the day first in {day_first_example!r} but the month first in "
            f"{month_first_example!r}. Write them in one way."
        )
    if differing_example and not day_first_example and not month_first_example:
        raise DataError(
            f"In dates such as {differing_example!r} the day or the month could come first. "
            "Say which with day_first=True or False (--day-first, --month-first)."
        )
    return day_first_example is not None


def _date_parser(day_first: bool) -> Callable[[str], float]:
    """A function from a date in any spelling to seconds or NaN. It is slow, so it has a cache."""
    from dateutil import parser

    @functools.cache
    def parse_date(text: str) -> float:
        try:
            moment = parser.parse(
                text,
                default=datetime.datetime.min,
                dayfirst=day_first and bool(_DAY_AND_MONTH.match(text)),
                tzinfos=lambda _, offset: offset or 0,  # A zone with only a name counts as UTC.
            )
            has_a_year = moment.year > datetime.MINYEAR
            return seconds_of(moment) if has_a_year else math.nan
        except (ValueError, ArithmeticError):
            return math.nan

    return parse_date


def _parse_time(text: str, parse_date: Callable[[str], float]) -> float:
    if _GROUPED_DIGITS.fullmatch(text):
        return float(_ZERO_DECIMALS_OR_SEPARATOR.sub("", text))
    if _DECIMAL_COMMA.fullmatch(text):
        return float(text.replace(",", "."))
    clock = _TIME_OF_DAY.search(text)
    if clock is None:
        return parse_date(text)

    # Without its time of day a date recurs in many rows, so the slow parser sees it only once.
    midnight = parse_date(f"{text[: clock.start()]}00:00{text[clock.end() :]}")
    hour = int(clock["hour"])
    if clock["half"]:
        hour %= 12
        if clock["half"].lower() == "p":
            hour += 12
    return midnight + 3600 * hour + 60 * int(clock["minute"]) + float(clock["second"] or 0)
