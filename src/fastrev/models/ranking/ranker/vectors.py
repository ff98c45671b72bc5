"""Makes, adds to and stores `Vectors`, the compact tables of Ranker's dense signals."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastrev._kernels.models.tables import VECTOR_WIDTH, Links, Vectors
from fastrev._utils.arrays import Float32s
from fastrev._utils.threads import ThreadPool
from fastrev.core.model_file import ArrayReader

_ROWS_PER_TASK = 4096
_LARGEST_CODE = 127
# The randomised SVD follows a few more directions than it keeps, which makes those more exact.
_SPARE_DIRECTIONS = 8
_POWER_STEPS = 3


def zero_vectors(n_rows: int = 0) -> Vectors:
    """A table of zeros."""
    return Vectors(np.zeros((n_rows, VECTOR_WIDTH), np.int8), np.zeros(n_rows, np.float32))


def computed(n_rows: int, compute: Callable[[slice], Float32s], team: ThreadPool) -> Vectors:
    """A table whose rows `compute` gives block by block, so that they are never all floats."""
    table = zero_vectors(n_rows)

    def fill(first: int) -> None:
        block = slice(first, min(first + _ROWS_PER_TASK, n_rows))
        rows = compute(block)
        scales = np.abs(rows).max(axis=1) / _LARGEST_CODE
        table.codes[block] = np.rint(rows / (scales[:, None] + 1e-30))
        table.scales[block] = scales

    team.map(fill, range(0, n_rows, _ROWS_PER_TASK))
    return table


def pooled(members: Links, table: Vectors, team: ThreadPool, *, onto: Vectors) -> Vectors:
    """For each source, the weighted sum of its targets' rows, plus any row of its in `onto`."""

    def sums(block: slice) -> Float32s:
        rows = table.pooled(members, block.start, block.stop)
        earlier = onto.codes[block] * onto.scales[block, None]
        rows[: len(earlier)] += earlier
        return rows

    return computed(members.n_sources, sums, team)


def _lengths_of_codes(table: Vectors) -> Float32s:
    lengths: Float32s = np.sqrt(np.einsum("nk,nk->n", table.codes, table.codes, dtype=np.float32))
    return lengths


def lengths(table: Vectors) -> Float32s:
    """The length of each row."""
    return _lengths_of_codes(table) * table.scales


def unit_scaled(table: Vectors) -> Vectors:
    """The same directions, each with the length 1 or 0."""
    return Vectors(table.codes, np.reciprocal(np.maximum(_lengths_of_codes(table), 1)))


def extended(old: Vectors, newer: Vectors) -> Vectors:
    """The rows of `old`, and then the further rows that `newer` has."""
    codes = np.concatenate([old.codes, newer.codes[len(old) :]])
    return Vectors(codes, np.r_[old.scales, newer.scales[len(old) :]])


def singular_vectors(
    matrix: Any, rng: np.random.Generator, team: ThreadPool, *, skip: int = 0
) -> Float32s:
    """A sparse matrix's leading right singular vectors, after the first `skip`, as 64 columns.

    They come from a randomised SVD. If there are too few, zeros fill the last columns.
    """

    def times_gram(basis: Float32s) -> Float32s:
        halves = np.array_split(basis, 2, axis=1)
        return np.hstack(team.map(lambda half: matrix.T @ (matrix @ half), halves))

    shape = matrix.shape[1], skip + VECTOR_WIDTH + _SPARE_DIRECTIONS
    basis = rng.standard_normal(shape, np.float32)
    for _ in range(_POWER_STEPS):
        basis = _orthonormal(times_gram(basis))
    # Rotate within the subspace that was found, to order its directions by falling variance.
    rotation = np.linalg.eigh(basis.T @ times_gram(basis)).eigenvectors[:, ::-1]
    basis = (basis @ rotation)[:, skip : skip + VECTOR_WIDTH]
    return np.pad(basis, ((0, 0), (0, VECTOR_WIDTH - basis.shape[1])))


def _orthonormal(columns: Float32s) -> Float32s:
    """An orthonormal basis of the columns' span. For a tall matrix this is far quicker than QR."""
    wide = columns.astype(np.float64)
    squares, directions = np.linalg.eigh(wide.T @ wide)
    is_real = squares > 1e-11 * squares.max(initial=0)
    whitening = directions[:, is_real] / np.sqrt(squares[is_real])
    basis: Float32s = columns @ whitening.astype(np.float32)
    return basis


def stored_vectors(table: Vectors) -> dict[str, Any]:
    """The entries of the model file."""
    return {"codes": table.codes, "scales": table.scales}


def restored_vectors(stored: ArrayReader, n_rows: int) -> Vectors:
    """Read back what `stored_vectors` gave."""
    codes = stored.array("codes", np.int8, n_rows, VECTOR_WIDTH)
    return Vectors(codes, stored.within("scales", np.float32, n_rows))
