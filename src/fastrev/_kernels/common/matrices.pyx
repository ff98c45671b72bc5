"""Products of small matrices, a tile at a time. matrices.pxd declares what kernels may call."""

from fastrev._kernels.common.cpu cimport use_avx2
from fastrev._kernels.common.simd cimport larger

import numpy as np

from fastrev._kernels.common.arrays import require

cdef extern from * nogil:
    "DISPATCH_TILED_CYTHON(run_product)"
    double run_product(void *job, bint avx2)

cdef enum:
    # A tile's sums stay in registers. Twelve are 3 rows of up to 4 vectors, or 6 rows of up to 2.
    TILE_VECTORS = 4
    TILE_ROWS = 6


cdef inline void multiply_tile(
    const Product *p, int64_t row, int64_t column, int n_rows, int vectors
) noexcept nogil:
    """One tile of the result. `n_rows` and `vectors` are constants, so that its loops unroll."""
    cdef vec sums[TILE_ROWS][TILE_VECTORS]
    cdef const float *left = p.left + row * p.row_step
    cdef const vec *right = p.right + column
    cdef vec *out = p.out + row * p.vectors + column
    cdef int64_t _
    cdef int r, v
    for r in range(n_rows):
        for v in range(vectors):
            sums[r][v] = splat(0)
    for _ in range(p.n_inner):
        for v in range(vectors):
            for r in range(n_rows):
                sums[r][v] += left[r * p.row_step] * right[v]
        left += p.inner_step
        right += p.vectors
    for r in range(n_rows):
        for v in range(vectors):
            if p.start != NULL:
                sums[r][v] += p.start[(row + r) * p.start_step + column + v]
            if p.rectify:
                sums[r][v] = larger(splat(0), sums[r][v])
            out[r * p.vectors + v] = sums[r][v]


cdef inline void multiply_columns(
    const Product *p, int64_t column, int vectors, int most_sums
) noexcept nogil:
    """All the rows of some columns of the result."""
    cdef int64_t row = 0
    while TILE_ROWS * vectors <= most_sums and row + TILE_ROWS <= p.n_rows:
        multiply_tile(p, row, column, TILE_ROWS, vectors)
        row += TILE_ROWS
    cdef int n_rows = 3 if 3 * vectors <= most_sums else 2
    while row + n_rows <= p.n_rows:
        multiply_tile(p, row, column, n_rows, vectors)
        row += n_rows
    if n_rows > 2 and p.n_rows - row == 2:
        multiply_tile(p, row, column, 2, vectors)
    elif p.n_rows - row == 1:
        multiply_tile(p, row, column, 1, vectors)


cdef inline double product_body "run_product_body"(void *job, int most_sums) noexcept nogil:
    cdef Product p = (<Product *>job)[0]  # a copy, which the compiler knows that no store changes
    cdef int widest = max(2, most_sums // 3)
    cdef int64_t column = 0
    while column + widest <= p.vectors:
        multiply_columns(&p, column, widest, most_sums)
        column += widest
    if widest > 3 and p.vectors - column == 3:
        multiply_columns(&p, column, 3, most_sums)
    elif widest > 2 and p.vectors - column == 2:
        multiply_columns(&p, column, 2, most_sums)
    elif p.vectors - column == 1:
        multiply_columns(&p, column, 1, most_sums)
    return 0


cdef void write_product(Product *product) noexcept nogil:
    run_product(product, use_avx2())


def affine(
    const float[:, :] left not None,
    const float[:, ::1] right not None,
    const float[::1] bias not None,
    bint rectify,
):
    """left @ right + bias, or its ReLU."""
    require(left.shape[1] == right.shape[0] and bias.shape[0] == right.shape[1], "shapes differ")
    require(right.shape[1] % LANES == 0, "rows are not whole vectors")
    cdef float[:, ::1] out = np.empty((left.shape[0], right.shape[1]), np.float32)
    cdef Product product = Product(
        out=<vec *>&out[0, 0],
        start=<const vec *>&bias[0],
        start_step=0,
        left=&left[0, 0],
        row_step=left.strides[0] // <int>sizeof(float),
        inner_step=left.strides[1] // <int>sizeof(float),
        right=<const vec *>&right[0, 0],
        n_rows=left.shape[0],
        n_inner=left.shape[1],
        vectors=right.shape[1] // LANES,
        rectify=rectify,
    )
    with nogil:
        multiply(&product)
    return np.asarray(out)
