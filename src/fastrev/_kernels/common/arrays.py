"""Allocation, partitioning and argument checks that the kernels share."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastrev._utils.arrays import Float32s

LANES = 8
"""The floats in one SIMD vector, as in simd.h."""
MAX_WIDTH = 1024
"""The floats in the widest row that a kernel accepts: `LANES * MAX_VECTORS` in simd.h."""

_FLOAT_BYTES = 4
_CACHE_LINE_BYTES = 64
_FLOATS_PER_SLICE = 1 << 18


def padded(width: int) -> int:
    """The width rounded up to whole vectors."""
    n_vectors = (width + LANES - 1) // LANES
    return n_vectors * LANES


def aligned_zeros(*shape: int) -> Float32s:
    """Float32 zeros that start on a cache line, so that no vector straddles two."""
    return _aligned(np.zeros, shape)


def aligned_empty(*shape: int) -> Float32s:
    """Like `aligned_zeros`, for a caller that writes every entry."""
    return _aligned(np.empty, shape)


def _aligned(allocate: Callable[..., Float32s], shape: tuple[int, ...]) -> Float32s:
    size = math.prod(shape)
    buffer = allocate(size + _CACHE_LINE_BYTES // _FLOAT_BYTES, np.float32)
    bytes_to_next_line = -buffer.ctypes.data % _CACHE_LINE_BYTES
    start = bytes_to_next_line // _FLOAT_BYTES
    return buffer[start : start + size].reshape(shape)


def padded_copy(table: NDArray[Any]) -> Float32s:
    """The table in float32, with its rows padded with zeros to whole vectors."""
    copy = aligned_zeros(len(table), padded(table.shape[1]))
    copy[:, : table.shape[1]] = table
    return copy


def row_slices(table: NDArray[Any]) -> list[slice]:
    """Slices that cover the rows of a two-dimensional table.

    Each is small enough to work on with no large temporary, and no long wait for Ctrl-C.
    """
    step = 1 + _FLOATS_PER_SLICE // max(1, table.shape[1])
    return [slice(start, start + step) for start in range(0, len(table), step)]


def even_cuts(offsets: NDArray[Any], n_parts: int) -> list[tuple[int, int]]:
    """Cut rows into `n_parts` consecutive ranges that hold about equally much.

    Parameters
    ----------
    offsets : ndarray of shape (n_rows + 1,)
        A running total: row r holds `offsets[r + 1] - offsets[r]`.
    n_parts : int

    Returns
    -------
    list of (start, stop)
        Some ranges may be empty.
    """
    even_totals = np.linspace(offsets[0], offsets[-1], n_parts + 1)
    cuts = np.searchsorted(offsets, even_totals).tolist()
    cuts[-1] = len(offsets) - 1  # empty rows at the end belong to the last range
    return [(cuts[part], cuts[part + 1]) for part in range(n_parts)]


def require(condition: object, problem: str) -> None:
    """Raise a `ValueError` that names the problem, unless the condition holds."""
    if not condition:
        raise ValueError(f"kernel input refused: {problem}")


def require_indexes(indexes: ArrayLike, size: int, name: str, lowest: int = 0) -> None:
    """Require that `lowest <= index < size` for every index."""
    indexes = np.asarray(indexes)
    in_range = not indexes.size or (indexes.min() >= lowest and indexes.max() < size)
    require(in_range, f"{name} are out of range")


def require_width(width: int) -> None:
    """Require that a row of this many floats is whole vectors, and at most `MAX_WIDTH`."""
    require(0 <= width <= MAX_WIDTH and width % LANES == 0, "rows are not whole vectors")
