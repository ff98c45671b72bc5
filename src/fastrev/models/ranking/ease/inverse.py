"""Inverts a large symmetric positive definite matrix in place, on any number of threads.

LAPACK's own threads would round differently at each thread count, and could not be interrupted.
"""

import functools

import numpy as np

from fastrev._utils.arrays import Float32s
from fastrev._utils.threads import ThreadPool, one_blas_thread

_BLOCK = 512


def invert(matrix: Float32s, team: ThreadPool) -> None:
    """Replace the matrix by its inverse, by Gauss-Jordan elimination on blocks of rows.

    This is the sweep operator (Goodnight, 1979). It keeps the matrix symmetric, so only the lower
    triangle is worked on, and after the last sweep that holds minus the inverse.
    """
    size = len(matrix)
    blocks = [slice(start, min(start + _BLOCK, size)) for start in range(0, size, _BLOCK)]
    with one_blas_thread():
        for pivot in blocks:
            columns = np.vstack([matrix[pivot, : pivot.start].T, matrix[pivot.start :, pivot]])
            pivot_inverse = np.linalg.inv(columns[pivot]).astype(np.float32)
            multipliers = columns @ pivot_inverse
            eliminate = functools.partial(_eliminate, matrix, multipliers, columns)
            team.map(eliminate, [rows for rows in reversed(blocks) if rows != pivot])
            matrix[pivot, : pivot.start] = multipliers[: pivot.start].T
            matrix[pivot.start :, pivot] = multipliers[pivot.start :]
            matrix[pivot, pivot] = -pivot_inverse
    for rows in blocks:
        matrix[rows, : rows.stop] *= -1
        matrix[: rows.start, rows] = matrix[rows, : rows.start].T


def _eliminate(matrix: Float32s, multipliers: Float32s, columns: Float32s, rows: slice) -> None:
    matrix[rows, : rows.stop] -= multipliers[rows] @ columns[: rows.stop].T
