# Negative sampling, which stands in for a softmax over the rows of a table.
#
# A vector x has one row as its positive. Its targets are that row, and then some drawn negatives.
# A step ascends log sigmoid(s) for the positive, plus log sigmoid(-s) for each negative:
#
#     s       = x . row - offset
#     g       = rate * (label - sigmoid(s))    the label is 1 for the positive, and otherwise 0
#     x_step += g * row
#     row    += g * x
#
# Its stages are `write_products`, `products_to_odds`, `odds_to_gradients` and `take_step`. Each
# waits on the one before, so it is quickest to take several vectors through one stage at a time.
# The arrays `targets` and `g` are read in whole vectors.

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from fastrev._kernels.common.cpu cimport LANES
from fastrev._kernels.common.simd cimport (
    differs,
    exponential,
    index_below,
    ivec,
    keep_where,
    next_bits,
    products,
    splat,
    totals,
    vec,
)

cdef enum:
    MAX_TARGETS = 64
    DEFAULT_TARGETS = 6  # with five negatives
    OWN_POSITIVE = -1  # the first of the shared targets, which stands for each example's own

# One bucket of an alias table.
ctypedef struct Bucket:
    uint32_t threshold  # 32 random bits below this draw the bucket's own index
    uint32_t alias  # the index that is drawn otherwise

# The distribution from which negatives are drawn.
ctypedef struct Noise:
    const Bucket *buckets  # (size,)
    uint32_t size
    const float *offsets  # (size,) what NCE subtracts from each row's logit, or NULL

# The rows among which the softmax chooses.
ctypedef struct Softmax:
    vec *rows
    int64_t stride  # in vectors, from one row to the next
    int vectors  # in a row
    int n_targets
    float offset  # what is subtracted from every logit, as well as the noise's offsets
    Noise noise


cdef class AliasTable:
    cdef readonly object buckets
    cdef const float[::1] offsets  # keeps alive what `noise` points to
    cdef Noise noise


cdef inline int target_vectors(Softmax softmax) noexcept nogil:
    return 1 + <uint32_t>(softmax.n_targets - 1) // LANES


cdef inline void draw_targets(Softmax softmax, int32_t *targets, uint64_t *stream) noexcept nogil:
    """Write OWN_POSITIVE and then the negatives."""
    cdef int j
    cdef uint64_t bits
    cdef uint32_t own, is_own
    cdef Bucket bucket
    targets[0] = OWN_POSITIVE
    for j in range(1, softmax.n_targets):
        bits = next_bits(stream)
        own = index_below(bits, softmax.noise.size)
        bucket = softmax.noise.buckets[own]
        # A mask, because the processor could not predict a branch.
        is_own = -<uint32_t>(<uint32_t>bits < bucket.threshold)
        targets[j] = (own & is_own) | (bucket.alias & ~is_own)


cdef inline vec *row_of(Softmax softmax, int64_t row) noexcept nogil:
    return softmax.rows + row * softmax.stride


cdef inline void find_negatives(Softmax softmax, const int32_t *targets, vec **rows) noexcept nogil:
    """Point `rows` to the negatives' rows. Its first entry is left for the positive's."""
    cdef int j
    for j in range(1, softmax.n_targets):
        rows[j] = row_of(softmax, targets[j])


cdef inline void write_products(Softmax softmax, const vec *x, vec **rows, float *g) noexcept nogil:
    """Set g = x . row for each target, and zero in the rest of g's last vector."""
    cdef vec partial_dots[LANES]
    cdef int v, lane, j
    for v in range(target_vectors(softmax)):
        for lane in range(<int>LANES):
            j = v * LANES + lane
            partial_dots[lane] = splat(0)
            if j < softmax.n_targets:
                partial_dots[lane] = products(x, rows[j], softmax.vectors)
        (<vec *>g)[v] = totals(partial_dots)


cdef inline void products_to_odds(
    Softmax softmax, const int32_t *targets, int32_t positive, float *g
) noexcept nogil:
    """Replace each product by exp(-s), the odds against that target."""
    cdef int j, v
    if softmax.noise.offsets:
        g[0] -= softmax.noise.offsets[max(positive, 0)]
        for j in range(1, softmax.n_targets):
            g[j] -= softmax.noise.offsets[targets[j]]
    for v in range(target_vectors(softmax)):
        (<vec *>g)[v] = exponential(softmax.offset - (<vec *>g)[v])


cdef inline void odds_to_gradients(
    Softmax softmax, const int32_t *targets, int32_t positive, float rate, float *g
) noexcept nogil:
    """Replace the odds by g. It is 0 for a negative that is the positive, or if `positive` < 0."""
    cdef ivec rows
    cdef vec rates, rate_times_label
    cdef int v
    for v in range(target_vectors(softmax)):
        rows = (<const ivec *>targets)[v]
        rates = keep_where(differs(rows, positive) & -<int32_t>(positive >= 0), splat(rate))
        rate_times_label = keep_where(~differs(rows, OWN_POSITIVE), rates)
        (<vec *>g)[v] = rate_times_label - rates / (<float>1 + (<vec *>g)[v])


cdef inline void take_step(
    Softmax softmax, const vec *x, vec **rows, const float *g, int n_moved, vec *x_step
) noexcept nogil:
    """Add g * row to x_step for each target, and g * x to the first `n_moved` of their rows."""
    cdef vec before
    cdef float gradient
    cdef int j, v
    for j in range(softmax.n_targets):
        gradient = g[j]
        for v in range(softmax.vectors):
            before = rows[j][v]
            x_step[v] += gradient * before
            if j < n_moved:
                rows[j][v] = before + gradient * x[v]
