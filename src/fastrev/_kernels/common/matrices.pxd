# Products of small matrices, for the layers of a network inside a kernel.
#
# A matrix of `vec` has rows of `vectors` vectors, which lie end to end. Each entry of a product is
# summed in one fixed order, so a row of the result does not depend on the rows beside it.

from libc.stdint cimport int64_t

from fastrev._kernels.common.cpu cimport LANES
from fastrev._kernels.common.simd cimport above, as_floats, ivec, keep_where, splat, totals, vec

cdef extern from "simd.h" nogil:
    const ivec LANE_INDEX

# out = start + left @ right. Entry (i, k) of `left` is left[i * row_step + k * inner_step].
ctypedef struct Product:
    vec *out  # (n_rows, vectors), written
    const vec *start  # NULL for zeros. Its row i is at i * start_step, so 0 repeats a bias.
    int64_t start_step
    const float *left  # (n_rows, n_inner)
    int64_t row_step
    int64_t inner_step
    const vec *right  # (n_inner, vectors)
    int64_t n_rows
    int64_t n_inner
    int64_t vectors
    bint rectify  # whether to take the ReLU of the result


cdef void write_product(Product *product) noexcept nogil

# Kernels call `multiply(&product)`, since they cannot reach another module's function themselves.
cdef extern from * nogil:
    "CALL_OUT(multiply)"
    void multiply(void *product)


cdef inline void multiply_body "multiply_body"(void *product) noexcept nogil:
    write_product(<Product *>product)


cdef inline int64_t vectors_for(int64_t n_floats) noexcept nogil:
    """The number of vectors that hold this many floats."""
    return (n_floats + LANES - 1) // LANES


cdef inline void row_products(
    vec *out, const vec *rows, int64_t n_rows, const vec *probe, int64_t vectors
) noexcept nogil:
    """Write each row's dot product with `probe`, and zeros up to a whole vector.

    Up to LANES - 1 rows past the last are read, so they must exist. Their values do not matter.
    """
    cdef vec sums[LANES]
    cdef const vec *group
    cdef int64_t g, v
    cdef int r
    for g in range(vectors_for(n_rows)):
        group = rows + g * LANES * vectors
        for r in range(LANES):
            sums[r] = splat(0)
        for v in range(vectors):
            for r in range(LANES):
                sums[r] += group[r * vectors + v] * probe[v]
        out[g] = keep_where(above(splat(n_rows - g * LANES), as_floats(LANE_INDEX)), totals(sums))


cdef inline void weighted_sum(
    vec *out, const float *weights, int64_t step, const vec *rows, int64_t n_rows, int64_t vectors
) noexcept nogil:
    """Write the sum over r of weights[r * step] * rows[r]. A step of 0 repeats one weight."""
    cdef Product product = Product(
        out=out,
        start=NULL,
        start_step=0,
        left=weights,
        row_step=0,
        inner_step=step,
        right=rows,
        n_rows=1,
        n_inner=n_rows,
        vectors=vectors,
        rectify=False,
    )
    multiply(&product)


cdef inline void add_scaled(vec *out, float scale, const vec *row, int64_t vectors) noexcept nogil:
    """out += scale * row"""
    cdef int64_t v
    for v in range(vectors):
        out[v] += scale * row[v]
