# MPCN's weights as its kernels read them, and the steps that training and prediction share.
# networks/mpcn.py has the equations. Where a matrix has rows for both sides, the user's come first.

from libc.stdint cimport int32_t, int64_t

from fastrev._kernels.common.cpu cimport LANES
from fastrev._kernels.common.matrices cimport (
    Product,
    multiply,
    row_products,
    vectors_for,
    weighted_sum,
)
from fastrev._kernels.common.simd cimport (
    first_lane,
    larger,
    largest,
    products,
    softmax,
    splat,
    total,
    vec,
)

cdef enum:
    MOST_POINTERS = 16
    # The loops over words are unrolled for this many vectors, which hold the default 50 floats.
    USUAL_VECTORS = 7

# A linear layer. Every row is padded with zeros to whole vectors.
ctypedef struct Layer:
    int64_t n_inputs
    int64_t n_outputs
    int64_t in_vectors
    int64_t out_vectors
    const vec *by_input  # (n_inputs, out_vectors)
    const vec *by_output  # (out_vectors * LANES, in_vectors)
    const vec *bias  # (out_vectors,)
    int64_t gradient_at  # where a gradient has n_outputs rows of `by_output`, and then `bias`

ctypedef struct Layers:
    int64_t n_pointers
    int64_t depth_vectors  # in a word vector, and in a_f
    int64_t key_vectors  # in y, F(y) and G(x)
    Layer gate
    Layer review_keys[MOST_POINTERS]  # F
    Layer word_keys[MOST_POINTERS]  # G
    Layer summary  # each part of its input is padded by itself, as in the next two
    Layer machine  # its outputs are x . (each column of the factors), and last the linear term
    Layer squares  # its one row has the squared norm of each row of the factors

# A table whose rows are not padded. Read as whole vectors, a row runs on into the next one, which
# does no harm, because a layer's padding is zeros. The last rows are read from a longer copy.
ctypedef struct Table:
    const float *rows
    int64_t n_rows
    int64_t width
    int64_t first_copied
    const float *copied

# The co-attention between two reviews. Each array is by side.
ctypedef struct Attention:
    int64_t lengths[2]
    vec *keys[2]  # (length, key_vectors) G(x)
    vec *means[2]  # (key_vectors,) the mean key
    vec *weights[2]  # (length,) floats


cdef class Memory:
    cdef list blocks

    cdef char *take_bytes(self, int64_t n_bytes) except NULL
    cdef vec *take(self, int64_t n_vectors) except NULL
    cdef array(self, int64_t n_rows, int64_t vectors)
    cdef Table table(self, const float[:, ::1] rows) except *
    cdef Attention attention(self, int64_t longest, int64_t key_vectors) except *


cdef class Weights:
    cdef Layers layers
    cdef int64_t gradient_vectors
    cdef Memory memory
    cdef object factors

    cdef Layer packed(self, weight, bias, int64_t n_parts) except *
    cdef unpacked(self, gradient, Layer layer, int64_t width, int64_t n_parts)
    cdef list gradients(self, gradient)


cdef inline const vec *row_of(const Table *table, int64_t row) noexcept nogil:
    if row < table.first_copied:
        return <const vec *>(table.rows + row * table.width)
    return <const vec *>(table.copied + (row - table.first_copied) * table.width)


cdef inline void copy_rows(
    vec *out, const Table *table, const int32_t *rows, int64_t n_rows, int64_t vectors
) noexcept nogil:
    cdef const vec *row
    cdef int64_t n, v
    for n in range(n_rows):
        row = row_of(table, rows[n])
        for v in range(vectors):
            out[n * vectors + v] = row[v] + splat(0)  # or the loop would become a slower memmove


cdef inline void sum_columns(
    vec *out, const Table *table, const int32_t *rows, int64_t n_rows, int64_t first, int vectors
) noexcept nogil:
    """Some columns of `sum_rows`. `vectors` is a constant, so that the sums stay in registers."""
    cdef vec sums[USUAL_VECTORS]
    cdef const vec *row
    cdef int64_t n
    cdef int v
    for v in range(vectors):
        sums[v] = splat(0)
    for n in range(n_rows):
        row = row_of(table, rows[n]) + first
        for v in range(vectors):
            sums[v] += row[v]
    for v in range(vectors):
        out[first + v] = sums[v]


cdef inline void sum_rows(
    vec *out, const Table *table, const int32_t *rows, int64_t n_rows, int64_t vectors
) noexcept nogil:
    cdef int64_t first = 0
    while first + USUAL_VECTORS <= vectors:
        sum_columns(out, table, rows, n_rows, first, USUAL_VECTORS)
        first += USUAL_VECTORS
    while first + 2 <= vectors:
        sum_columns(out, table, rows, n_rows, first, 2)
        first += 2
    if first < vectors:
        sum_columns(out, table, rows, n_rows, first, 1)


cdef inline void rectified(
    vec *out, const Layer *layer, const vec *x, int64_t n_rows
) noexcept nogil:
    """out = ReLU(W x + b) for each row x."""
    cdef Product product = Product(
        out=out,
        start=layer.bias,
        start_step=0,
        left=<const float *>x,
        row_step=layer.in_vectors * LANES,
        inner_step=1,
        right=layer.by_input,
        n_rows=n_rows,
        n_inner=layer.n_inputs,
        vectors=layer.out_vectors,
        rectify=True,
    )
    multiply(&product)


cdef inline void compare_reviews(
    vec *affinities, vec **logits, const vec **keys, const int64_t *counts, int64_t vectors
) noexcept nogil:
    """Write S, with a padded row for each review of the user, and each review's largest S.

    No affinity is negative, so a review with nothing on the other side gets zero.
    """
    cdef int64_t row_vectors = vectors_for(counts[1])
    cdef int64_t j, v
    cdef vec *row
    cdef vec best
    for v in range(row_vectors):
        logits[1][v] = splat(0)
    for j in range(counts[0]):
        row = affinities + j * row_vectors
        row_products(row, keys[1], counts[1], keys[0] + j * vectors, vectors)
        best = splat(0)
        for v in range(row_vectors):
            best = larger(row[v], best)
            logits[1][v] = larger(row[v], logits[1][v])
        (<float *>logits[0])[j] = first_lane(largest(best))


cdef inline int64_t first_largest(const float *values, int64_t n, int64_t step) noexcept nogil:
    """The place of the largest of values[0], values[step] and so on. It is 0 if there are none."""
    cdef float best = values[0] if n else 0
    cdef int64_t place = 0
    cdef int64_t k
    for k in range(1, n):
        place = k if values[k * step] > best else place
        best = max(best, values[k * step])
    return place


cdef inline void co_attend(
    const Attention *a, vec *attended, int64_t side_step, int64_t vectors
) noexcept nogil:
    """From the keys, fill in the rest of `a`. Write a' to `attended`, and b' `side_step` later."""
    cdef float share
    cdef int side
    for side in range(2):
        share = <float>1 / max(a.lengths[side], 1)
        weighted_sum(a.means[side], &share, 0, a.keys[side], a.lengths[side], vectors)
    for side in range(2):
        if a.lengths[side]:
            # A word's mean affinity is its product with the other side's mean key.
            row_products(a.weights[side], a.keys[side], a.lengths[side], a.means[1 - side], vectors)
            softmax(a.weights[side], a.weights[side], a.lengths[side], vectors_for(a.lengths[side]))
        weighted_sum(
            attended + side * side_step,
            <const float *>a.weights[side],
            1,
            a.keys[side],
            a.lengths[side],
            vectors,
        )


cdef inline float machine_score(
    const Layers *net, const vec *x, vec *squared, vec *terms
) noexcept nogil:
    """FM(x). It also writes x^2 to `squared`, and the outputs of `net.machine` to `terms`."""
    cdef int64_t vectors = net.machine.in_vectors
    cdef int64_t rank = net.machine.n_outputs - 1
    cdef const float *term = <const float *>terms
    cdef int64_t v, r
    row_products(terms, net.machine.by_output, rank + 1, x, vectors)
    for v in range(vectors):
        squared[v] = x[v] * x[v]
    # The square of a sum, less the sum of the squares, holds each pair twice.
    cdef float pairs = -first_lane(total(products(squared, net.squares.by_output, vectors)))
    for r in range(rank):
        pairs += term[r] * term[r]
    return (<const float *>net.machine.bias)[rank] + term[rank] + pairs / 2
