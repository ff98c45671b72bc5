"""Products of a sparse matrix, which is held as `Links` of one column, and tf-idf weights."""

from fastrev._kernels.models.tables import Links
from fastrev._utils.arrays import Float32s

STRIP_WIDTH: int

def write_product(matrix: Links, first: int, stop: int, dense: Float32s, out: Float32s) -> None:
    """out[first:stop] = matrix[first:stop] @ dense.

    `dense` has the shape (n_targets, width) and `out` the shape (n_sources, width), where the
    width is a multiple of `LANES`.
    """

def add_gram_product(matrix: Links, strip: Float32s, out: Float32s) -> None:
    """out += matrix.T @ (matrix @ strip). Both arrays have the shape (n_targets, STRIP_WIDTH)."""

def weigh_counts(counts: Links, first: int, stop: int, idf: Float32s) -> None:
    """In some rows, replace each count by (1 + log(count)) * idf, and make the length 1.

    `idf` has the shape (n_targets,).
    """
