"""Review times, held as seconds since 1970 (UTC). NaN is a missing time."""

import datetime
import math
import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrev._utils.arrays import Float64s
from fastrev.data.values import as_column, describe_rows, is_missing
from fastrev.errors import DataError

# As seconds this would be the year 5138, and as milliseconds it is 1973.
_TOO_LATE_FOR_SECONDS = 1e11
# The years 1990 to 2099, in seconds. No number lies in them in two different units.
_RECENT_FROM = 6.3e8
_RECENT_UNTIL = 4.1e9
_UNITS = ("seconds", "milliseconds", "microseconds", "nanoseconds")
# By chance, fewer than one in twenty numbers of the right size would be a date.
_SHARE_OF_COMPACT_DATES = 0.9
_FIRST_COMPACT_DATE = 1900_01_01
_SAMPLE_SIZE = 2000
_EPOCH = np.datetime64(0, "s")
_ONE_SECOND = np.timedelta64(1, "s")


def seconds_of(value: object) -> float:
    """One value as a time: NaN if it is missing, and infinity if it is not a time.

    A number is returned as it is, whatever its unit. A date with no time zone counts as UTC.
    """
    if is_missing(value) or (isinstance(value, str) and not value.strip()):
        return math.nan
    if isinstance(value, numbers.Real):
        return float(value)
    if isinstance(value, np.datetime64):
        return float((value - _EPOCH) / _ONE_SECOND)
    try:
        moment = datetime.datetime.fromisoformat(str(value).strip())
    except ValueError:
        try:
            return float(str(value))
        except ValueError:
            return math.inf
    return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()


def as_times(values: Any) -> Float64s:
    """Convert a column to seconds since 1970.

    It may hold dates, datetimes, ISO 8601 strings, dates such as 20240102, or epoch times in
    seconds, milliseconds, microseconds or nanoseconds.
    """
    column = as_column(values, "times")
    if column.dtype.kind == "M":
        return np.asarray((column - _EPOCH) / _ONE_SECOND, np.float64)
    if column.dtype.kind in "iuf":
        times = column.astype(np.float64)
    else:
        times = np.fromiter(map(seconds_of, column), np.float64, len(column))
    unreadable = np.isinf(times)
    if unreadable.any():
        found = describe_rows(unreadable, column, "times are not dates or epoch times")
        raise DataError(f"{found}.")
    numbers_to_seconds(times)
    return times


def looks_like_an_epoch_time(number: float) -> bool:
    """Whether the number is a recent time in some unit, or a date such as 20240102."""
    if any(_RECENT_FROM <= number / 1000**steps < _RECENT_UNTIL for steps in range(len(_UNITS))):
        return True
    return number >= _FIRST_COMPACT_DATE and not np.isnan(_compact_dates(np.array([number]))[0])


def numbers_to_seconds(times: Float64s) -> str | None:
    """Convert numbers in any unit, in place. Unless they were seconds, say what they were."""
    lowest = np.fmin.reduce(times, initial=np.inf)
    highest = np.fmax.reduce(times, initial=-np.inf)
    if lowest > highest or (lowest >= _RECENT_FROM and highest < _RECENT_UNTIL):
        return None
    known = times[~np.isnan(times)]
    if _mostly_compact_dates(known):
        times[:] = _compact_dates(times)
        return "dates such as 20240102"

    # The whole column gets one unit, because judging each old value alone could reorder them.
    steps = 0
    median = float(np.median(np.abs(known)))
    while median > _TOO_LATE_FOR_SECONDS:
        median /= 1000
        steps += 1
    steps_of_row = _steps_of_each_row(times, steps)
    for step in range(steps_of_row.max()):
        np.divide(times, 1000, out=times, where=steps_of_row > step)
    used = np.flatnonzero(np.bincount(steps_of_row[~np.isnan(times)]))
    units = " and ".join(_UNITS[min(step, len(_UNITS) - 1)] for step in used.tolist())
    return None if units == "seconds" else units


def _steps_of_each_row(times: Float64s, usual_steps: int) -> NDArray[np.uint8]:
    """How often to divide each time by a thousand. A recent time shows its own unit."""
    steps_of_row = np.full(len(times), usual_steps, np.uint8)
    n_recent = 0
    for steps in range(len(_UNITS)):
        is_recent = (times >= _RECENT_FROM * 1000**steps) & (times < _RECENT_UNTIL * 1000**steps)
        steps_of_row[is_recent] = steps
        n_recent += int(np.count_nonzero(is_recent))
    if 2 * n_recent <= np.count_nonzero(~np.isnan(times)):  # They may only be counters.
        steps_of_row[:] = usual_steps
    return steps_of_row


def _mostly_compact_dates(known: Float64s) -> bool:
    sample = known[:: 1 + len(known) // _SAMPLE_SIZE]
    return bool(np.mean(~np.isnan(_compact_dates(sample))) >= _SHARE_OF_COMPACT_DATES)


def _compact_dates(numbers: Float64s) -> Float64s:
    """Seconds for numbers such as 20240102, 202401021030 or 20240102103000, and NaN for others."""
    digits = np.select([numbers < 1e8, numbers < 1e12], [1e6, 1e2], 1.0) * numbers.clip(0, 1e15)
    is_date = (digits >= 1900e10) & (digits < 2100e10) & (numbers == np.floor(numbers))
    rest = np.where(is_date, digits, 0).astype(np.int64)
    rest, second = np.divmod(rest, 100)
    rest, minute = np.divmod(rest, 100)
    rest, hour = np.divmod(rest, 100)
    rest, day = np.divmod(rest, 100)
    year, month = np.divmod(rest, 100)

    months = (12 * (year - 1970) + month - 1).astype("M8[M]")
    dates = months.astype("M8[D]") + (day - 1).astype("m8[D]")
    is_date &= (month >= 1) & (month <= 12) & (dates.astype("M8[M]") == months)
    is_date &= (hour < 24) & (minute < 60) & (second < 60)
    seconds = (dates - _EPOCH) / _ONE_SECOND + 3600 * hour + 60 * minute + second
    return np.where(is_date, seconds, np.nan)
