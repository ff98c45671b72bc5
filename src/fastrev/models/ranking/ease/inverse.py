"""Inverts a large symmetric positive definite matrix in place, on any number of threads.

LAPACK's own threads would round differently at each thread count, and could not be interrupted.
"""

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
    columns = np.empty((size, _BLOCK), np.float32)
    multipliers = np.empty_like(columns)
    with one_blas_thread():
        for pivot in blocks:
            used = slice(pivot.stop - pivot.start)
            _sweep(matrix, pivot, blocks, columns[:, used], multipliers[:, used], team)

    def negate_and_mirror(rows: slice) -> None:
        matrix[rows, : rows.stop] *= -1
        for others in blocks[: rows.start // _BLOCK]:
            matrix[others, rows] = matrix[rows, others].T

    team.map(negate_and_mirror, reversed(blocks))


def _sweep(
    matrix: Float32s,
    pivot: slice,
    blocks: list[slice],
    columns: Float32s,
    multipliers: Float32s,
    team: ThreadPool,
) -> None:
    """Eliminate the pivot's columns from the other blocks. The two tall arrays are scratch."""

    def beside_pivot(rows: slice) -> Float32s:
        """A view of `matrix[rows, pivot]` in the lower triangle."""
        return matrix[pivot, rows].T if rows.start < pivot.start else matrix[rows, pivot]

    def gather(rows: slice) -> None:
        columns[rows] = beside_pivot(rows)
        np.matmul(columns[rows], pivot_inverse, out=multipliers[rows])

    def eliminate(rows: slice) -> None:
        matrix[rows, : rows.stop] -= multipliers[rows] @ columns[: rows.stop].T
        beside_pivot(rows)[:] = multipliers[rows]

    pivot_inverse = np.linalg.inv(matrix[pivot, pivot]).astype(np.float32)
    team.map(gather, blocks)
    team.map(eliminate, [rows for rows in reversed(blocks) if rows != pivot])
    matrix[pivot, pivot] = -pivot_inverse
