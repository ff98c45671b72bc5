"""Review times, held as seconds since 1970 (UTC); NaN is a missing time."""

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


def seconds_of(value: object) -> float:
    """Infinity marks a value that is no time."""
    if is_missing(value) or (isinstance(value, str) and not value.strip()):
        return math.nan
    if isinstance(value, numbers.Real):
        return float(value)
    if isinstance(value, np.datetime64):
        return float((value - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
    try:
        moment = datetime.datetime.fromisoformat(str(value).strip())
    except ValueError:
        try:
            return float(str(value))
        except ValueError:
            return math.inf
    return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()


def as_times(values: Any) -> Float64s:
    """From epoch seconds, milli-, micro- or nanoseconds, dates, datetimes or ISO 8601 strings."""
    column = as_column(values, "times")
    if column.dtype.kind == "M":
        return np.asarray((column - np.datetime64(0, "s")) / np.timedelta64(1, "s"), np.float64)
    if column.dtype.kind in "iuf":
        times = column.astype(np.float64)
    else:
        times = np.fromiter(map(seconds_of, column), np.float64, len(column))
    if (bad := np.isinf(times)).any():
        raise DataError(f"{describe_rows(bad, column, 'times are not dates or epoch times')}.")
    # One unit for the whole column: judging each value alone could reorder them.
    known = np.abs(times[~np.isnan(times)])
    typical = float(np.median(known)) if len(known) else 0.0
    while typical > _TOO_LATE_FOR_SECONDS:
        times /= 1000
        typical /= 1000
    return times
