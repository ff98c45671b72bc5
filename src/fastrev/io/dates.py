"""Parses times as people and spreadsheets spell them."""

import datetime
import functools
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastrev._utils.arrays import Float64s
from fastrev.data.times import numbers_to_seconds, seconds_of
from fastrev.errors import DataError
from fastrev.io.bad_rows import TOLERATED_SHARE
from fastrev.io.number_cells import BLANK, NumberCells
from fastrev.io.records import ReadContext

# Spreadsheets count time in days. Days 20,000 to 60,000 are the years 1954 to 2064.
_FIRST_SPREADSHEET_DAY = 20_000
_END_OF_SPREADSHEET_DAYS = 60_000
_SPREADSHEET_DAY_OF_1970 = 25_569
_SECONDS_PER_DAY = 86_400

# Epoch times as a spreadsheet shows them: "1,400,000,000.00", and "1400000000,5" or "1,4E+09".
_GROUPED_DIGITS = re.compile(r"-?\d{1,3}(?:[,. '\u00a0\u202f\u2019]\d{3}){2,}(?:[.,]0+)?")
_ZERO_DECIMALS_OR_SEPARATOR = re.compile(r"[.,]0{1,2}$|[^-\d]")
_DECIMAL_COMMA = re.compile(r"-?\d+,\d+(?:E\+?\d\d)?")

# A date such as 01/02/2024, in which the day or the month could come first.
_DAY_AND_MONTH = re.compile(
    r"(?P<first>\d{1,2})[-/. ] ?(?P<second>\d{1,2})[-/., ]+(?P<third>\d{2,4})\b"
)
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
_LAST_DAY = 31
_CELLS_COMPARED = 20


class Times(NamedTuple):
    """A column of times that could be read."""

    seconds: Float64s
    n_unreadable: int
    """How many cells are not dates, and so count as missing."""


def parse_times(cells: NumberCells, context: ReadContext) -> Times:
    """Convert a column to seconds. More than a few cells that are not dates are a `DataError`."""
    seconds = cells.numbers
    seconds[np.isinf(seconds)] = np.nan
    has_numbers = not np.isnan(seconds).all()
    is_unreadable = ~np.isnan(seconds)
    parsed = _spelled_times(cells.spellings, context)

    # Plain numbers may be in milliseconds and parsed dates never are, so the unit is judged before
    # the two are mixed. With no plain number, spelled cells may be epoch times like "1,234,567".
    unit = _to_seconds(seconds) if has_numbers else numbers_to_seconds(parsed)
    if unit:
        context.assume(f"the times are {unit}")
    seconds[cells.spelled_rows] = parsed[cells.codes]
    for rows, dates in cells.dates:
        seconds[rows] = dates

    is_unreadable[cells.spelled_rows] = cells.codes != BLANK
    is_unreadable &= np.isnan(seconds)
    n_unreadable = int(np.count_nonzero(is_unreadable))
    if n_unreadable > TOLERATED_SHARE * len(seconds):
        example = cells.cell(int(np.argmax(is_unreadable)))
        raise DataError(
            f"{n_unreadable:,} of {len(seconds):,} times are not dates (first: {example}). "
            "Correct them, or leave the column out with time=False (--time '')."
        )
    return Times(seconds, n_unreadable)


def _to_seconds(numbers: Float64s) -> str | None:
    """Convert numbers in place, and say what they were unless that is seconds."""
    if (
        np.nanmin(numbers) < _FIRST_SPREADSHEET_DAY
        or np.nanmax(numbers) >= _END_OF_SPREADSHEET_DAYS
    ):
        return numbers_to_seconds(numbers)
    numbers -= _SPREADSHEET_DAY_OF_1970
    numbers *= _SECONDS_PER_DAY
    return "a spreadsheet's days"


def same_days(cells: Sequence[Any], other_cells: Sequence[Any]) -> bool:
    """Whether two columns begin with the same times, to within a day."""
    columns = []
    for sample in (cells, other_cells):
        texts = map(_tidy_time, sample[:_CELLS_COMPARED])
        times = np.array([seconds_of(text) for text in texts], np.float64)
        for index in np.flatnonzero(np.isinf(times)).tolist():
            times[index] = _parse_time(_tidy_time(sample[index]), _date_parser(_Order()))
        numbers_to_seconds(times)
        columns.append(times)
    if len(columns[0]) != len(columns[1]):
        return False
    return not (np.abs(columns[0] - columns[1]) > _SECONDS_PER_DAY).any()


class _Order(NamedTuple):
    """What comes first in a date such as 01/02/03. If neither of these does, the month does."""

    day_first: bool = False
    year_first: bool = False


def _spelled_times(cells: list[Any], context: ReadContext) -> Float64s:
    """Parse dates and times as seconds since 1970, with NaN for a cell that is neither."""
    times = np.array([seconds_of(cell) for cell in cells], np.float64)
    # What remains is neither a number, a date object nor ISO 8601.
    unparsed = np.flatnonzero(np.isinf(times))
    if len(unparsed):
        texts = [_tidy_time(cells[index]) for index in unparsed]
        parse_date = _date_parser(_order_of(texts, context))
        times[unparsed] = [_parse_time(text, parse_date) for text in texts]
    return times


def _order_of(texts: list[str], context: ReadContext) -> _Order:
    """The order that the caller gave, or else the one that the dates themselves show."""
    options = context.options
    if options.year_first or options.day_first is not None:
        return _Order(bool(options.day_first), bool(options.year_first))
    dates = [match for match in map(_DAY_AND_MONTH.match, texts) if match]
    if not dates:
        return _Order()
    if options.year_first is None and _is_year_first(dates):
        context.assume("dates have the year first")
        return _Order(year_first=True)
    day_first = _is_day_first(dates)
    context.assume(f"dates have the {'day' if day_first else 'month'} first")
    return _Order(day_first=day_first)


def _is_year_first(dates: list[re.Match[str]]) -> bool:
    """Judge dates such as 15.08.25, in which the year could be at either end.

    Reviews fall on all days of a month but in few years, so the end that varies less is likelier
    the year. If that is the first, and it could also be a day, the caller has to say.
    """
    if any(len(date["first"]) != 2 or len(date["third"]) != 2 for date in dates):
        return False
    firsts, seconds, thirds = np.array([date.groups() for date in dates], int).T
    if seconds.max() > _LAST_MONTH or thirds.min() < 1 or thirds.max() > _LAST_DAY:
        return False
    if firsts.min() < 1 or firsts.max() > _LAST_DAY:
        return True
    if np.ptp(firsts) < np.ptp(thirds):
        raise DataError(
            f"In dates such as {dates[0].string!r} the year could come first or last. Say which "
            "with year_first=True (--year-first), or day_first=True or False (--day-first, "
            "--month-first)."
        )
    return False


def _tidy_time(cell: Any) -> str:
    """The cell as text with single spaces, and without a spreadsheet's leading apostrophe."""
    text = str(cell)[:_LONGEST_SPELLING].lstrip("'")
    return " ".join(text.split())


def _is_day_first(dates: list[re.Match[str]]) -> bool:
    """Tell the order from the dates in which one number is too large for a month."""
    day_first_example = None
    month_first_example = None
    differing_example = None
    for match in dates:
        text = match.string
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


def _date_parser(order: _Order) -> Callable[[str], float]:
    """A function from a date in any spelling to seconds or NaN. It is slow, so it has a cache."""
    from dateutil import parser

    @functools.cache
    def parse_date(text: str) -> float:
        is_in_numbers = _DAY_AND_MONTH.match(text) is not None
        try:
            moment = parser.parse(
                text,
                default=datetime.datetime.min,
                dayfirst=order.day_first and is_in_numbers,
                yearfirst=order.year_first and is_in_numbers,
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
