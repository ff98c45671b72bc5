"""CMLE's word level and projection level. `cmle.pyi` describes the arguments."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from fastrev._kernels.common.cpu cimport LANES, use_avx2
from fastrev._kernels.text.spans cimport Spans

import numpy as np

from fastrev._kernels.common.arrays import aligned_zeros, require, require_indexes, require_width

cdef extern from "cmle.h" nogil:
    enum:
        MAX_TARGETS
        MAX_WINDOW
        N_SIDES
    ctypedef struct Bucket:
        uint32_t threshold
        uint32_t alias
    ctypedef struct Noise:
        const Bucket *buckets
        uint32_t size
        const float *offsets
    ctypedef struct WordJob:
        const int32_t *tokens
        const int32_t *word_of
        const int64_t *starts
        const int64_t *stops
        const int64_t *order
        int64_t n_visits
        const float *keep_chances
        float *reviews
        float *inputs
        float *outputs
        Noise noise
        int window
        int n_targets
        int vectors
        float rate
        uint64_t seed
        int32_t *words
        float *rings
        int ring_size
        int hold_reviews
    ctypedef struct ProjectionJob:
        const int64_t *order
        int64_t n_visits
        const int32_t *ids[2]
        float *reviews
        float *tables[2]
        Noise noise[2]
        int n_targets
        int vectors
        float rate
        uint64_t seed
    ctypedef struct InstanceJob:
        ProjectionJob projection
        const uint8_t *is_projected
        const float *ratings
        float alpha
        float first_rate
        float last_rate
        float l2
        float bias_l2
        int learns_biases
        int learns_global_bias
        double global_bias
    ctypedef struct MergeJob:
        float *copies
        float *merged
        const float *weights
        int64_t n_shards
        int64_t n_rows
        int64_t first
        int64_t stop
        int vectors
    double learn_words(WordJob *job, bint avx2)
    double project_reviews(ProjectionJob *job, bint avx2)
    double learn_instances(InstanceJob *job, bint avx2)
    double merge_shards(MergeJob *job, bint avx2)


cdef int fill_buckets(Bucket *buckets, double[::1] mass) except -1:
    """Top up each light index's bucket from a heavy index. `mass` averages 1, and is used up."""
    cdef double two_to_32 = 4294967296.0
    cdef Py_ssize_t size = mass.shape[0]
    # Two stacks in one array: indexes of mass below 1 from the left, and the others from the right.
    cdef int64_t[::1] waiting = np.empty(size, np.int64)
    cdef Py_ssize_t n_light = 0
    cdef Py_ssize_t first_heavy = size
    cdef Py_ssize_t index, light, heavy
    for index in range(size):
        buckets[index].alias = index
        if mass[index] < 1:
            waiting[n_light] = index
            n_light += 1
        else:
            first_heavy -= 1
            waiting[first_heavy] = index

    while n_light and first_heavy < size:
        light = waiting[n_light - 1]
        heavy = waiting[first_heavy]
        buckets[light].threshold = <uint32_t> (mass[light] * two_to_32)
        buckets[light].alias = heavy
        mass[heavy] -= 1 - mass[light]
        if mass[heavy] < 1:
            waiting[n_light - 1] = heavy
            first_heavy += 1
        else:
            n_light -= 1
    return 0


cdef class AliasTable:
    """Draws an index in proportion to its weight with one look-up, by Walker's method."""

    cdef readonly object buckets
    cdef const float[::1] offsets  # keeps alive what `noise` points to
    cdef Noise noise

    def __cinit__(self, weights, const float[::1] offsets=None):
        weights = np.asarray(weights, np.float64)
        require(weights.ndim == 1 and (weights >= 0).all(), "weights")
        total = weights.sum()
        require(0 < total < np.inf, "weights")
        cdef Py_ssize_t size = len(weights)

        self.buckets = np.zeros((size, 2), np.uint32)
        cdef uint32_t[:, ::1] pairs = self.buckets
        cdef Bucket *buckets = <Bucket *> &pairs[0, 0]
        fill_buckets(buckets, weights * (size / total))
        self.buckets.flags.writeable = False

        self.noise = Noise(buckets=buckets, size=size, offsets=NULL)
        if offsets is not None:
            require(offsets.shape[0] == size, "offsets do not match the weights")
            self.offsets = offsets
            self.noise.offsets = &offsets[0]


cdef int check_reviews(
    const float[:, ::1] reviews, const int64_t[::1] order, int negatives
) except -1:
    """Check the arguments that both levels take."""
    require_width(reviews.shape[1])
    require(reviews.shape[1] and 0 < negatives < MAX_TARGETS, "no factors, or a bad negative count")
    require_indexes(order, reviews.shape[0], "reviews")
    return 0


def word_pass(
    Spans spans not None,
    const int64_t[::1] order not None,
    float[:, ::1] reviews not None,
    float[:, ::1] inputs not None,
    float[:, ::1] outputs not None,
    AliasTable noise not None,
    const float[::1] keep_chances,
    int window,
    int negatives,
    float rate,
    uint64_t seed,
    bint hold_reviews=False,
):
    """Train the word level on some reviews, and return the number of words trained on."""
    check_reviews(reviews, order, negatives)
    require(reviews.shape[0] == spans.n_texts and 0 < window <= MAX_WINDOW, "reviews or window")
    require(inputs.shape[1] == outputs.shape[1] == reviews.shape[1], "widths differ")
    require(inputs.shape[0] == outputs.shape[0] == noise.noise.size == spans.n_words, "words")

    cdef int ring_size = 1 << int(2 * window + 1).bit_length()
    cdef float[:, ::1] rings = aligned_zeros(2 * ring_size, reviews.shape[1])
    cdef int32_t[::1] words = np.empty(spans.longest + 1, np.int32)
    cdef WordJob job = WordJob(
        tokens=&spans.tokens[0],
        word_of=&spans.word_of[0],
        starts=&spans.starts[0],
        stops=&spans.stops[0],
        order=&order[0],
        n_visits=order.shape[0],
        keep_chances=NULL,
        reviews=&reviews[0, 0],
        inputs=&inputs[0, 0],
        outputs=&outputs[0, 0],
        noise=noise.noise,
        window=window,
        n_targets=negatives + 1,
        vectors=reviews.shape[1] // LANES,
        rate=rate,
        seed=seed,
        words=&words[0],
        rings=&rings[0, 0],
        ring_size=ring_size,
        hold_reviews=hold_reviews,
    )
    if keep_chances is not None:
        require(keep_chances.shape[0] == spans.n_words, "keep_chances has the wrong size")
        job.keep_chances = &keep_chances[0]
    cdef double n_words
    with nogil:
        n_words = learn_words(&job, use_avx2())
    return int(n_words)


cdef int set_sides(
    ProjectionJob *job, const int64_t[::1] order, ids, tables, Py_ssize_t n_reviews
) except -1:
    """Check the reviews to visit and both sides' ids and tables, and point the job to them."""
    require(len(ids) == len(tables) == N_SIDES, "both sides are needed")
    require_indexes(order, n_reviews, "reviews")
    cdef const int32_t[::1] row_ids
    cdef float[:, ::1] table
    cdef int side
    for side in range(N_SIDES):
        row_ids = ids[side]
        table = tables[side]
        require(row_ids is not None and table is not None, "a side is missing")
        require(row_ids.shape[0] == n_reviews, "every review needs an id")
        require(table.shape[1] == tables[0].shape[1] > LANES, "widths differ")
        require_width(table.shape[1] - LANES)
        require_indexes(np.take(row_ids, order), table.shape[0], "ids")
        job.ids[side] = &row_ids[0]
        job.tables[side] = &table[0, 0]
        job.vectors = table.shape[1] // LANES - 1
    job.order = &order[0]
    job.n_visits = order.shape[0]
    return 0


cdef int set_projection(
    ProjectionJob *job, float[:, ::1] reviews, tables, noises, int negatives, uint64_t seed
) except -1:
    """Check what the projection needs beyond `set_sides`, and point the job to it."""
    require(len(noises) == N_SIDES, "both sides are needed")
    require(reviews.shape[1] == job.vectors * LANES, "widths differ")
    cdef AliasTable noise
    cdef int side
    for side in range(N_SIDES):
        noise = noises[side]
        require(noise is not None, "a side is missing")
        require(len(tables[side]) == noise.noise.size, "rows do not match the noise")
        job.noise[side] = noise.noise
    job.reviews = &reviews[0, 0]
    job.n_targets = negatives + 1
    job.seed = seed
    return 0


def projection_pass(
    const int64_t[::1] order not None,
    float[:, ::1] reviews not None,
    tuple ids not None,
    tuple tables not None,
    tuple noises not None,
    int negatives,
    float rate,
    uint64_t seed,
):
    """Train the projection level on some reviews."""
    check_reviews(reviews, order, negatives)
    cdef ProjectionJob job
    set_sides(&job, order, ids, tables, reviews.shape[0])
    set_projection(&job, reviews, tables, noises, negatives, seed)
    job.rate = rate
    with nogil:
        project_reviews(&job, use_avx2())


def instance_pass(
    const int64_t[::1] order not None,
    const float[::1] ratings not None,
    tuple ids not None,
    tuple tables not None,
    *,
    double global_bias,
    tuple rates not None,
    float l2,
    float bias_l2,
    bint learns_biases,
    bint learns_global_bias,
    projection=None,
):
    """Take the paper's step for each of some reviews, and return (squared_error, global_bias)."""
    cdef InstanceJob job
    set_sides(&job.projection, order, ids, tables, ratings.shape[0])
    job.ratings = &ratings[0]
    job.global_bias = global_bias
    job.first_rate, job.last_rate = rates
    job.l2 = l2
    job.bias_l2 = bias_l2
    job.learns_biases = learns_biases
    job.learns_global_bias = learns_global_bias
    job.is_projected = NULL

    cdef float[:, ::1] reviews
    cdef const uint8_t[::1] has_text
    if projection is not None:
        reviews, has_text, noises, negatives, alpha, seed = projection
        require(reviews is not None and has_text is not None, "the reviews are missing")
        require(reviews.shape[0] == has_text.shape[0] == ratings.shape[0], "columns are uneven")
        check_reviews(reviews, order, negatives)
        set_projection(&job.projection, reviews, tables, noises, negatives, seed)
        job.is_projected = &has_text[0]
        job.alpha = alpha

    cdef double squared_error
    with nogil:
        squared_error = learn_instances(&job, use_avx2())
    return squared_error, job.global_bias


def merge(
    float[:, ::1] merged not None,
    float[:, :, ::1] copies not None,
    const float[::1] weights not None,
    int64_t first,
    int64_t stop,
):
    """Add the shards' weighted changes to some rows of a table, and reset their copies to it."""
    require_width(merged.shape[1])
    require(0 <= first <= stop <= merged.shape[0] == copies.shape[1] == weights.shape[0], "rows")
    require(merged.shape[1] == copies.shape[2], "widths differ")
    cdef MergeJob job = MergeJob(
        copies=&copies[0, 0, 0],
        merged=&merged[0, 0],
        weights=&weights[0],
        n_shards=copies.shape[0],
        n_rows=merged.shape[0],
        first=first,
        stop=stop,
        vectors=merged.shape[1] // LANES,
    )
    with nogil:
        merge_shards(&job, use_avx2())
