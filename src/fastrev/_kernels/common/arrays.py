"""Allocation and checks shared by the kernels."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastrev._utils.arrays import Float32s

LANES = 8
MAX_WIDTH = 1024
_CACHE_LINE = 64
_FLOATS_PER_SLICE = 1 << 18


def padded(width: int) -> int:
    """The width rounded up to whole vectors."""
    return -(-width // LANES) * LANES


def aligned_zeros(*shape: int) -> Float32s:
    """Float32 zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    spare = np.zeros(size + _CACHE_LINE // 4, np.float32)
    start = -spare.ctypes.data % _CACHE_LINE // 4
    return spare[start : start + size].reshape(shape)


def row_slices(table: NDArray[Any]) -> list[slice]:
    """Pieces small enough to work on with no large temporary, and no long wait for Ctrl-C."""
    step = 1 + _FLOATS_PER_SLICE // max(1, table.shape[1])
    return [slice(start, start + step) for start in range(0, len(table), step)]


def even_cuts(offsets: NDArray[Any], n_parts: int) -> list[tuple[int, int]]:
    """Cut the rows of an offset array into `n_parts` ranges that hold about equally much."""
    cuts = np.searchsorted(offsets, np.linspace(offsets[0], offsets[-1], n_parts + 1)).tolist()
    cuts[-1] = len(offsets) - 1
    return [(cuts[part], cuts[part + 1]) for part in range(n_parts)]


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(f"kernel input refused: {problem}")


def require_indexes(indexes: ArrayLike, size: int, name: str, lowest: int = 0) -> None:
    indexes = np.asarray(indexes)
    require(
        not indexes.size or (indexes.min() >= lowest and indexes.max() < size),
        f"{name} are out of range",
    )


def require_width(width: int) -> None:
    require(0 <= width <= MAX_WIDTH and width % LANES == 0, "rows are not whole vectors")
