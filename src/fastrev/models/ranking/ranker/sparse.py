"""The sparse linear algebra of Blend's and Ranker's texts, on the threads.

A sparse matrix is `Links` of one column, from its rows to its columns.
"""

from typing import Any

import numpy as np

from fastrev._kernels.common.arrays import aligned_zeros, even_cuts, row_slices
from fastrev._kernels.models import sparse
from fastrev._kernels.models.tables import Links
from fastrev._utils.arrays import Float32s, Float64s, fix_signs
from fastrev._utils.threads import ThreadPool
from fastrev.data.text.bags import adder
from fastrev.models.ranking.ranker.links import from_matrix

_ENTRIES_PER_TASK = 500_000
# Writing a row to fresh memory takes as long as so many entries do.
_ENTRIES_PER_WRITTEN_ROW = 20
# Past about this many reviews, an id's text stops gaining weight in a basis.
_ENOUGH_REVIEWS = 20
# The randomised SVD follows a few more directions than it keeps, which makes those more exact.
_SPARE_DIRECTIONS = 8
_POWER_STEPS = 3


def _row_ranges(starts: Any, cost_of_row: int = 0) -> list[tuple[int, int]]:
    """Ranges of about equal work, in which a row counts as so many more entries."""
    work = starts + cost_of_row * np.arange(len(starts))
    return even_cuts(work, 1 + work[-1] // _ENTRIES_PER_TASK)


def product(
    matrix: Links, dense: Float32s, team: ThreadPool, out: Float32s | None = None
) -> Float32s:
    """matrix @ dense, whose rows are whole vectors."""
    dense = np.ascontiguousarray(dense)
    if out is None:
        out = np.empty((matrix.n_sources, dense.shape[1]), np.float32)
    cuts = _row_ranges(matrix.starts, _ENTRIES_PER_WRITTEN_ROW)
    team.map(lambda cut: sparse.write_product(matrix, *cut, dense, out), cuts)
    return out


def tf_idf_of(counts: Any, idf: Float32s, team: ThreadPool) -> Links:
    """(1 + log(count)) * idf, in rows of length 1. It overwrites the CSR matrix of counts."""
    matrix = from_matrix(counts)
    team.map(lambda cut: sparse.weigh_counts(matrix, *cut, idf), _row_ranges(matrix.starts))
    return matrix


def documents(tf_idf: Links, ids: Any, counts: Any, team: ThreadPool) -> list[Links]:
    """The scaled sum of each id's rows, in blocks of ids.

    `counts` are the ids' numbers of reviews. An id with a count of 0 gets an empty row.
    """
    from scipy.sparse import csr_array

    # With 64-bit row starts, SciPy would widen the words to 64 bits as well.
    starts = tf_idf.starts.astype(np.int32)
    shape = tf_idf.n_sources, tf_idf.n_targets
    rows = csr_array((tf_idf.values[:, 0], tf_idf.targets, starts), shape)
    is_chosen = counts > 0
    scales = is_chosen / np.sqrt(np.maximum(counts, 1) * (1 + counts / _ENOUGH_REVIEWS))
    members = adder(ids, len(counts))
    members.data *= np.repeat(scales, np.diff(members.indptr))
    members.eliminate_zeros()
    members.indices = members.indices.astype(np.int32)
    members.indptr = members.indptr.astype(np.int32)

    n_entries = np.bincount(ids, np.diff(starts), len(counts)).astype(np.int64) * is_chosen
    blocks = _row_ranges(np.r_[0, np.cumsum(n_entries)])
    return team.map(lambda block: from_matrix(members[slice(*block)] @ rows), blocks)


def singular_vectors(
    blocks: list[Links], width: int, rng: np.random.Generator, team: ThreadPool, *, skip: int = 0
) -> Float32s:
    """The leading right singular vectors of a matrix's blocks of rows, after the first `skip`.

    They come from a randomised SVD. If there are fewer than `width`, zeros fill the last columns.
    """
    shape = blocks[0].n_targets, skip + width + _SPARE_DIRECTIONS
    basis = rng.standard_normal(shape, np.float32)
    for _ in range(_POWER_STEPS):
        basis = _orthonormal(_times_gram(blocks, basis, team), team)
    # Rotate within the subspace that was found, to order its directions by falling variance.
    rotation = np.linalg.eigh(basis.T @ _times_gram(blocks, basis, team)).eigenvectors[:, ::-1]
    rotation = rotation[:, skip : skip + width]
    vectors = _times(basis, np.pad(rotation, ((0, 0), (0, width - rotation.shape[1]))), team)
    fix_signs(vectors)
    return vectors


def _times_gram(blocks: list[Links], basis: Float32s, team: ThreadPool) -> Float32s:
    """matrix.T @ (matrix @ basis), with a task for each strip of columns."""
    result = np.empty_like(basis)

    def fill(first: int) -> None:
        columns = slice(first, first + sparse.STRIP_WIDTH)
        used = slice(basis[:, columns].shape[1])
        strip, sums = aligned_zeros(2, len(basis), sparse.STRIP_WIDTH)
        strip[:, used] = basis[:, columns]
        for block in blocks:
            sparse.add_gram_product(block, strip, sums)
        result[:, columns] = sums[:, used]

    team.map(fill, range(0, basis.shape[1], sparse.STRIP_WIDTH))
    return result


def _orthonormal(columns: Float32s, team: ThreadPool) -> Float32s:
    """An orthonormal basis of the columns' span. For a tall matrix this is far quicker than QR."""

    def gram_of(rows: slice) -> Float64s:
        wide = columns[rows].astype(np.float64)
        return wide.T @ wide

    gram = sum(team.map(gram_of, row_slices(columns)), np.zeros([columns.shape[1]] * 2))
    squares, directions = np.linalg.eigh(gram)
    is_real = squares > 1e-11 * squares.max(initial=0)
    whitening = directions[:, is_real] / np.sqrt(squares[is_real])
    return _times(columns, whitening.astype(np.float32), team)


def _times(tall: Float32s, small: Float32s, team: ThreadPool) -> Float32s:
    out = np.empty((len(tall), small.shape[1]), np.float32)
    team.map(lambda rows: np.matmul(tall[rows], small, out=out[rows]), row_slices(tall))
    return out
