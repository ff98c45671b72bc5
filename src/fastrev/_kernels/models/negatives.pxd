# Negative sampling, which stands in for a softmax over the rows of a table.
#
# An example is a vector x and one row, its positive. Its targets are that row, and then some drawn
# negatives. A step ascends log sigmoid(s) for the positive plus log sigmoid(-s) for each negative:
#
#     s       = x . row - offset
#     g       = rate * (label - sigmoid(s))    the label is 1 for the positive, and otherwise 0
#     x_step += g * row                        from zero
#     row    += g * x
#
# A step takes either one example, or LANES examples that share their negatives. Those rows are then
# fetched and written once for them all, and each example has a lane in the sigmoids.

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from fastrev._kernels.common.cpu cimport LANES, MAX_VECTORS
from fastrev._kernels.common.simd cimport (
    differs,
    exponential,
    index_below,
    ivec,
    keep_where,
    next_bits,
    products,
    splat,
    splat_int,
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
    int n_examples  # that share their negatives, which is 1 or LANES
    float offset  # what is subtracted from every logit, as well as the noise's offsets
    Noise noise

# Where the rows of one step's targets are.
ctypedef struct Rows:
    vec *positives[LANES]
    vec *negatives[MAX_TARGETS]  # from entry 1 on


cdef class AliasTable:
    cdef readonly object buckets
    cdef const float[::1] offsets  # keeps alive what `noise` points to
    cdef Noise noise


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


cdef inline int logit_vectors(Softmax softmax) noexcept nogil:
    """The vectors that hold the logits of one step."""
    return 1 + <uint32_t>(softmax.n_targets * softmax.n_examples - 1) // LANES


cdef inline void multiply(
    Softmax softmax, const vec *x, const Rows *rows, vec *dots
) noexcept nogil:
    """Write the lane-wise products of x and row, of shape (n_targets, n_examples), and pad them."""
    cdef int vectors = softmax.vectors
    cdef vec sums[MAX_TARGETS]
    cdef int n, j
    for n in range(softmax.n_examples):
        sums[0] = products(x + n * vectors, rows.positives[n], vectors)
        for j in range(1, softmax.n_targets):
            sums[j] = products(x + n * vectors, rows.negatives[j], vectors)
        for j in range(softmax.n_targets):
            dots[j * softmax.n_examples + n] = sums[j]
    for j in range(softmax.n_targets * softmax.n_examples, logit_vectors(softmax) * LANES):
        dots[j] = splat(0)


cdef inline void subtract_offsets(
    Softmax softmax, const int32_t *positives, const int32_t *targets, float *logits
) noexcept nogil:
    cdef int j, n
    for j in range(softmax.n_targets):
        for n in range(softmax.n_examples):
            logits[j * softmax.n_examples + n] -= softmax.noise.offsets[
                targets[j] if j else max(positives[n], 0)
            ]


cdef inline ivec entries_of(const int32_t *values, bint in_lanes, int v) noexcept nogil:
    """Vector v of some values, or value v in every lane."""
    return (<const ivec *>values)[v] if in_lanes else splat_int(values[v])


cdef inline void find_gradients(
    Softmax softmax,
    const int32_t *positives,
    const int32_t *targets,
    const vec *dots,
    float rate,
    float *g,
) noexcept nogil:
    """Write g, which is 0 for a negative that is the positive, or an example that is left out."""
    cdef int n_vectors = logit_vectors(softmax)
    cdef vec *lanes = <vec *>g
    cdef ivec own = entries_of(positives, softmax.n_examples > 1, 0)
    cdef vec rates = keep_where(~(own >> 31), splat(rate))
    cdef ivec rows
    cdef vec rate_times_label
    cdef int v
    # Short loops, because the processor overlaps only a few long chains of arithmetic.
    for v in range(n_vectors):
        lanes[v] = totals(dots + v * LANES)
    if softmax.noise.offsets:
        subtract_offsets(softmax, positives, targets, g)
    for v in range(n_vectors):
        lanes[v] = exponential(softmax.offset - lanes[v])
    for v in range(n_vectors):
        rows = entries_of(targets, softmax.n_examples == 1, v)
        rate_times_label = keep_where(~differs(rows, OWN_POSITIVE), rates)
        lanes[v] = keep_where(
            differs(rows ^ own, 0), rate_times_label - rates / (<float>1 + lanes[v])
        )


cdef inline void move_alone(
    Softmax softmax, const vec *x, const Rows *rows, const float *g, vec *x_step
) noexcept nogil:
    """Take the step of a single example."""
    cdef vec *row
    cdef vec step[MAX_VECTORS]
    cdef vec before
    cdef float gradient
    cdef int j, v
    for v in range(softmax.vectors):
        step[v] = splat(0)
    for j in range(softmax.n_targets):
        row = rows.negatives[j] if j else rows.positives[0]
        gradient = g[j]
        for v in range(softmax.vectors):
            before = row[v]
            step[v] += gradient * before
            row[v] = before + gradient * x[v]
    for v in range(softmax.vectors):
        x_step[v] = step[v]


cdef inline void move_together(
    Softmax softmax, const vec *x, const Rows *rows, const float *g, vec *x_steps
) noexcept nogil:
    """Take the steps of LANES examples. Their negatives move last, by the sum of their steps."""
    cdef int vectors = softmax.vectors
    cdef vec negatives[MAX_TARGETS]
    cdef vec changes[MAX_TARGETS]
    cdef vec entry, positive, step
    cdef float gradient
    cdef int j, n, v
    # One vector of every row at a time, so that the negatives and their changes stay in registers.
    for v in range(vectors):
        for j in range(1, softmax.n_targets):
            negatives[j] = rows.negatives[j][v]
            changes[j] = splat(0)
        for n in range(<int>LANES):
            entry = x[n * vectors + v]
            positive = rows.positives[n][v]
            step = g[n] * positive
            positive += g[n] * entry
            for j in range(1, softmax.n_targets):
                gradient = g[j * LANES + n]
                step += gradient * negatives[j]
                changes[j] += gradient * entry
            rows.positives[n][v] = positive
            x_steps[n * vectors + v] = step
        for j in range(1, softmax.n_targets):
            rows.negatives[j][v] += changes[j]


cdef inline void negative_sampling_step(
    Softmax softmax,
    const vec *x,
    const int32_t *positives,
    const int32_t *targets,
    float rate,
    vec *x_steps,
) noexcept nogil:
    """Move the targets' rows, and write the examples' steps.

    `x` and `x_steps` have a row for each example. One whose positive is below 0 is left out.
    `targets` is from `draw_targets`, and is read in whole vectors.
    """
    cdef vec dots[MAX_TARGETS * LANES]
    cdef float g[MAX_TARGETS * LANES]
    cdef Rows rows
    cdef int j, n, v
    if softmax.n_examples == 1 and positives[0] < 0:
        for v in range(softmax.vectors):
            x_steps[v] = splat(0)
        return
    for n in range(softmax.n_examples):
        rows.positives[n] = row_of(softmax, max(<int64_t>positives[n], 0))
    for j in range(1, softmax.n_targets):
        rows.negatives[j] = row_of(softmax, targets[j])
    multiply(softmax, x, &rows, dots)
    find_gradients(softmax, positives, targets, dots, rate, g)
    if softmax.n_examples == 1:
        move_alone(softmax, x, &rows, g, x_steps)
    else:
        move_together(softmax, x, &rows, g, x_steps)
