"""Turns a caller's columns into checked ratings and texts."""

import math
import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastrev._utils.arrays import Float64s
from fastrev.errors import DataError

LARGEST_RATING = 1e15
# pandas' missing values are told by the names of their types, so that pandas is not imported.
_PANDAS_MISSING_TYPES = ("NAType", "NaTType")


def as_column(values: Any, name: str) -> NDArray[Any]:
    """Convert a sequence to a one-dimensional array. `name` is what an error calls it.

    The entries of a list stay Python objects, so that NumPy coerces none of them.
    """
    if hasattr(values, "__array__"):
        column = np.asarray(values)
    elif isinstance(values, str | bytes | dict | set) or not hasattr(values, "__iter__"):
        raise DataError(f"{name} must be a sequence, one entry a row, not {type(values).__name__}.")
    else:
        column = np.fromiter(values, object)
    if column.ndim != 1:
        raise DataError(f"{name} must have one entry a row, but its shape is {column.shape}.")
    return column


def is_missing(value: object) -> bool:
    """Whether the value is None, NaN, or pandas' `NA` or `NaT`."""
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    return value is None or type(value).__name__ in _PANDAS_MISSING_TYPES


def describe_rows(bad: NDArray[Any], column: NDArray[Any], problem: str) -> str:
    """Count the marked rows, as in "3 of 9 ratings are not numbers (first: 'five', row 7)"."""
    first = int(np.argmax(bad))
    value = column.item(first)  # a Python value, which prints without NumPy's type
    example = f"first: {repr(value)[:60]}, row {first + 1:,}"
    return f"{int(bad.sum()):,} of {len(bad):,} {problem} ({example})"


def _float_or_nan(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def as_ratings(values: Any) -> Float64s:
    """Copy a column as floats, and raise a `DataError` if any of them cannot be a rating."""
    column = as_column(values, "ratings")
    if column.dtype.kind in "biuf":
        ratings = column.astype(np.float64)
    else:
        ratings = np.fromiter(map(_float_or_nan, column), np.float64, len(column))

    not_finite = ~np.isfinite(ratings)
    if not_finite.any():
        found = describe_rows(not_finite, column, "ratings are not finite numbers")
        raise DataError(f"{found}. Correct or remove those rows.")
    too_large = np.abs(ratings) > LARGEST_RATING
    if too_large.any():
        found = describe_rows(too_large, column, f"ratings are beyond ±{LARGEST_RATING:g}")
        raise DataError(f"{found}. Is that the rating column?")
    return ratings


def as_text(value: object) -> str:
    """Any value as a string. A list is joined by spaces, and a missing value is empty."""
    if type(value) is str:
        return value
    if isinstance(value, list | tuple | np.ndarray):
        return " ".join(map(as_text, value))
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if is_missing(value) else str(value)


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Number) and not is_missing(value)


def is_vector(value: object) -> bool:
    """Whether this holds numbers, where a list of words or sentences would hold strings."""
    if isinstance(value, list | tuple):
        parts = [part for part in value if not is_missing(part)]
        return bool(parts) and all(_is_number(part) or is_vector(part) for part in parts)
    if isinstance(value, np.ndarray) and value.dtype.kind in "OSUT":  # objects or strings
        return is_vector(value.tolist())
    # A numeric array, a tensor and a sparse row all have a shape.
    shape = getattr(value, "shape", ())
    return any(shape)


def as_review_text(value: object) -> str:
    """Like `as_text`, but a vector is an error, because its numbers would become words."""
    if is_vector(value):
        raise DataError(
            f"A text is a vector of numbers ({repr(value)[:60]}). The text models read words, so "
            "pass the reviews as they were written. Vectors go to with_vectors, or to vectors=NAME "
            "(--vectors NAME) in reading."
        )
    return as_text(value)


def refuse_numbers_as_texts(column: NDArray[Any]) -> None:
    """Raise a `DataError` if a column of texts holds only numbers. A single review may be one."""
    present = (value for value in column if not is_missing(value))
    first = next(present, None)
    if _is_number(first) and all(map(_is_number, present)):
        raise DataError("The texts are all numbers. Pass the reviews as they were written.")
