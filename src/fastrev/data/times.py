"""Review times, held as seconds since 1970 (UTC). NaN is a missing time."""

import datetime
import math
import numbers
from typing import Any

import numpy as np

from fastrev._utils.arrays import Float64s
from fastrev.data.values import as_column, describe_rows, is_missing
from fastrev.errors import DataError

# As seconds this would be the year 5138, and as milliseconds it is 1973.
_TOO_LATE_FOR_SECONDS = 1e11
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

    It may hold dates, datetimes, ISO 8601 strings, or epoch times in seconds, milliseconds,
    microseconds or nanoseconds.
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
    _rescale_to_seconds(times)
    return times


def _rescale_to_seconds(times: Float64s) -> None:
    """Divide by a thousand, in place, until the median is a plausible number of seconds.

    The whole column gets one unit, because judging each value alone could reorder them.
    """
    known = np.abs(times[~np.isnan(times)])
    if not len(known):
        return
    median = float(np.median(known))
    while median > _TOO_LATE_FOR_SECONDS:
        times /= 1000
        median /= 1000
