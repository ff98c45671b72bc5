"""Ratings and times as people and spreadsheets spell them."""

import datetime
import functools
import math
import re
import unicodedata
from typing import Any

import numpy as np

from fastrev._utils.arrays import Float64s
from fastrev.data.times import seconds_of
from fastrev.errors import DataError

_RATING = re.compile(r"([-+]?\d*[.,]?\d+)\s*(?:(?:/|out of)\s*(\d+))?\s*(?:stars?)?", re.IGNORECASE)
_GROUPED_DIGITS = re.compile(r"-?\d{1,3}(?:[,. '\u00a0\u202f\u2019]\d{3}){2,}(?:[.,]0+)?")
_DAY_AND_MONTH = re.compile(r"(\d{1,2})[-/. ] ?(\d{1,2})[-/., ]+\d{2,4}\b")
_CLOCK = re.compile(
    r"(?<![-+:\d])(\d{1,2}):(\d\d)(?::(\d\d(?:\.\d+)?))?(?:\s*([ap])\.?m\b\.?)?", re.I
)
_LONGEST_DATE = 64
_DAY_FIRST_OPTION = "day_first=True or False (--day-first, --month-first)"


def spelled_ratings(values: list[Any]) -> tuple[Float64s, int | None]:
    """Ratings such as '4,5', '4 stars' or '13/20', NaN for the rest, and any denominator."""
    ratings, scales = np.full(len(values), np.nan), set()
    for n, value in enumerate(values):
        text = (
            unicodedata.normalize("NFKC", value[:_LONGEST_DATE]) if isinstance(value, str) else ""
        )
        text = text.strip().lstrip("'").replace("\u2212", "-")
        if found := _RATING.fullmatch(text):
            if re.fullmatch(r"[-+]?[1-9]\d{0,2},(?!000|[27]50|500)\d{3}", found[1]):
                raise DataError(
                    f"The comma in the rating {value!r} could mark decimals or thousands. "
                    "Write it with a decimal point or with no separator."
                )
            ratings[n] = float(found[1].replace(",", "."))
            scales.add(found[2])
    if len(scales := scales - {None}) > 1:
        raise DataError(
            f"The ratings are on different scales: out of {' and '.join(sorted(scales))}."
        )
    return ratings, int(scales.pop()) if scales else None


def _is_day_first(texts: list[str]) -> bool:
    found = [(int(m[1]), int(m[2]), text) for text in texts if (m := _DAY_AND_MONTH.match(text))]
    day_first = next((text for first, _, text in found if first > 12), None)
    month_first = next((text for _, second, text in found if second > 12), None)
    if day_first and month_first:
        raise DataError(
            f"The dates put the day first in {day_first!r} but the month first in {month_first!r}. "
            "Write them in one way."
        )
    unclear = next((text for first, second, text in found if first != second), None)
    if unclear and not day_first and not month_first:
        raise DataError(
            f"In dates such as {unclear!r} the day or the month could come first. "
            f"Say which with {_DAY_FIRST_OPTION}."
        )
    return bool(day_first)


def spelled_times(values: list[Any], day_first: bool | None) -> Float64s:
    """Seconds since 1970, and NaN for what is no date."""
    from dateutil import parser

    times = np.array([seconds_of(value) for value in values], np.float64)
    odd = np.flatnonzero(np.isinf(times))
    texts = [" ".join(str(values[n])[:_LONGEST_DATE].lstrip("'").split()) for n in odd]
    swap = _is_day_first(texts) if day_first is None else day_first

    @functools.cache
    def midnight(text: str) -> float:
        try:
            # A year of 1 shows that the text had none. Named zones count as UTC.
            moment = parser.parse(
                text,
                default=datetime.datetime(1, 1, 1),
                dayfirst=swap and bool(_DAY_AND_MONTH.match(text)),
                tzinfos=lambda _, offset: offset or 0,
            )
            return seconds_of(moment) if moment.year > 1 else math.nan
        except (ValueError, ArithmeticError):
            return math.nan

    for n, text in zip(odd, texts, strict=True):
        if _GROUPED_DIGITS.fullmatch(text):
            times[n] = float(re.sub(r"[.,]0{1,2}$|[^-\d]", "", text))
        elif re.fullmatch(r"-?\d+,\d+(?:E\+?\d\d)?", text):
            times[n] = float(text.replace(",", "."))
        elif clock := _CLOCK.search(text):
            # Without its time of day a date recurs, so the slow parser sees it once.
            hour = int(clock[1]) % 12 + 12 * (clock[4] in "pP") if clock[4] else int(clock[1])
            day = midnight(f"{text[: clock.start()]}00:00{text[clock.end() :]}")
            times[n] = day + 3600 * hour + 60 * int(clock[2]) + float(clock[3] or 0)
        else:
            times[n] = midnight(text)
    return times
