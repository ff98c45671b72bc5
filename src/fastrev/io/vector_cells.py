"""Turns the cells of a column of vectors into numbers, be they lists, arrays or text."""

import contextlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastrev._utils.arrays import Bools, Float32s, Int64s
from fastrev.data.cells import Cells, arrow_strings, from_arrow, in_arrow
from fastrev.data.values import is_missing
from fastrev.errors import DataError

# What NumPy and PyTorch print around the numbers, as in "array([np.float32(1)], dtype=float32)".
_TYPE_NAMES = r"[a-z_]+=(?:<[^>]*>|'[^']*'|[\w.]+)|[a-z][\w.]*\("
_AROUND_NUMBERS = "[](){} \t\r\n"
_NO_VECTOR = r"(?i)^(?:none|null|<?n/?a>?|\\n)$"
_LONE_NUMBER = r"^\s*[-+.\d][^\s,;]*\s*$"
_UNCLOSED = r"^\s*[\[({][^\])}]*$"
# In "0,5 0,25" the commas are decimal marks, and cutting there would give four whole numbers.
_DECIMAL_COMMA = r"\d,\d+(?:[eE][-+]?\d+)?(?:\s+|\s*;\s*)-?\d"
_NUMBER = r"(?i)^[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf)$"


class ParsedVectors(NamedTuple):
    """Some cells as lists of numbers, whose lengths may differ.

    Attributes
    ----------
    numbers : ndarray of float32
        The cells' numbers end to end. Whatever stands in a number's place and is none is infinite.
    lengths : ndarray of shape (n_cells,)
        How many numbers each cell has. An empty cell has none.
    """

    numbers: Float32s
    lengths: Int64s


def parse_vectors(cells: Cells) -> ParsedVectors:
    """The numbers in each cell."""
    if in_arrow(cells):
        return _of_strings(cells)
    values = cells.tolist()
    if all(isinstance(value, str) or is_missing(value) for value in values):
        return _of_strings(arrow_strings([v if isinstance(v, str) else "" for v in values]))
    vectors = list(map(_of_value, values))
    lengths = np.fromiter(map(len, vectors), np.int64, len(vectors))
    with np.errstate(over="ignore"):  # The caller refuses what is not finite.
        return ParsedVectors(np.concatenate(vectors, dtype=np.float32), lengths)


def _of_value(value: Any) -> NDArray[Any]:
    """The numbers of a list, an array, a tensor or a string."""
    if isinstance(value, str):
        return _of_strings(arrow_strings([value])).numbers
    if is_missing(value):
        return np.zeros(0)
    if isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.ndim == 1:
        return value
    with contextlib.suppress(TypeError, ValueError, OverflowError, RuntimeError):
        numbers = np.asarray(value, np.float64)
        if numbers.ndim:
            return numbers.ravel()
    return np.array([np.inf])


def _of_strings(cells: Cells) -> ParsedVectors:
    """Arrow cuts the strings into numbers, so that none of those becomes a Python object."""
    import pyarrow as pa
    import pyarrow.compute as pc

    texts = cells.cast(pa.large_string())
    if pc.any(pc.match_substring_regex(texts, r"\.\.\.|…")).as_py():
        raise DataError(
            "The vectors were cut short with '...' when they were saved, as NumPy and PyTorch do "
            "when they print over 1,000 numbers, so most of their numbers are lost. Save them "
            "again as lists (vector.tolist()), in Parquet, or in a .npy file."
        )
    is_garbled = _matches(texts, f"{_LONE_NUMBER}|{_UNCLOSED}|{_DECIMAL_COMMA}")
    if _matches(texts, r"\(").any():
        texts = pc.replace_substring_regex(texts, f"{_TYPE_NAMES}|[\\[\\]()]", " ")
    texts = pc.replace_substring(pc.replace_substring(texts, ",", " "), ";", " ")
    texts = pc.ascii_trim(texts, _AROUND_NUMBERS)
    words = pc.ascii_split_whitespace(texts)
    lengths = from_arrow(pc.list_value_length(words)).astype(np.int64)

    numbers = _numbers(pc.list_flatten(words))
    numbers[np.repeat(is_garbled, lengths)] = np.inf
    is_empty = _matches(texts, f"^$|{_NO_VECTOR}")
    return ParsedVectors(numbers[np.repeat(~is_empty, lengths)], np.where(is_empty, 0, lengths))


def _matches(texts: Any, pattern: str) -> Bools:
    import pyarrow as pa
    import pyarrow.compute as pc

    found: Bools = from_arrow(pc.match_substring_regex(texts, pattern).cast(pa.int8())) > 0
    return found


def _numbers(words: Any) -> Float32s:
    """Each word as a number, or as infinity if it is none."""
    import pyarrow as pa
    import pyarrow.compute as pc

    try:
        numbers = words.cast(pa.float32())
    except pa.ArrowInvalid:
        infinity = arrow_strings(["inf"])[0]
        words = pc.if_else(pc.match_substring_regex(words, _NUMBER), words, infinity)
        numbers = words.cast(pa.float32())
    return np.array(from_arrow(numbers), np.float32)
