"""CMLE's two text levels: words from their context and review, and ids from the review."""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from fastrev._kernels.common.cpu cimport LANES, use_avx2
from fastrev._kernels.text.spans cimport Spans

import numpy as np

from fastrev._kernels.common.arrays import aligned_zeros, require, require_indexes, require_width

cdef extern from "cmle.h" nogil:
    enum:
        MAX_TARGETS
        MAX_WINDOW
    ctypedef struct Bucket:
        pass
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
        int64_t n_reviews
        const float *keep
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
        int hold
    ctypedef struct ProjectionJob:
        const int64_t *order
        int64_t n_reviews
        const int32_t *ids[2]
        float *reviews
        float *rows[2]
        Noise noise[2]
        int n_targets
        int vectors
        float rate
        uint64_t seed
    ctypedef struct MergeJob:
        float *shards
        float *merged
        const float *weights
        int64_t n_shards
        int64_t n_rows
        int64_t first
        int64_t last
        int vectors
    double learn_words(WordJob *job, bint avx2)
    double project_reviews(ProjectionJob *job, bint avx2)
    double merge_shards(MergeJob *job, bint avx2)


cdef class AliasTable:
    """Draws an index in proportion to its weight with one look-up (Walker's method).

    With `offsets`, the kernels subtract an index's offset from its logit.
    """

    cdef readonly object buckets
    cdef const float[::1] offsets
    cdef Noise noise

    def __cinit__(self, weights, const float[::1] offsets=None):
        weights = np.asarray(weights, np.float64)
        require(weights.ndim == 1 and (weights >= 0).all() and 0 < weights.sum() < np.inf, "weights")
        cdef Py_ssize_t size = len(weights), n_light = 0, first_heavy = size, n, light, heavy
        cdef double[::1] mass = weights * (size / weights.sum())
        cdef int64_t[::1] waiting = np.empty(size, np.int64)  # light from the left, heavy from the right
        buckets = np.zeros((size, 2), np.uint32)
        cdef uint32_t[:, ::1] bucket = buckets
        for n in range(size):
            bucket[n, 1] = n
            if mass[n] < 1:
                waiting[n_light] = n
                n_light += 1
            else:
                first_heavy -= 1
                waiting[first_heavy] = n
        while n_light and first_heavy < size:
            light, heavy = waiting[n_light - 1], waiting[first_heavy]
            bucket[light, 0], bucket[light, 1] = <uint32_t> (mass[light] * 4294967296.0), heavy
            mass[heavy] -= 1 - mass[light]
            if mass[heavy] < 1:
                waiting[n_light - 1] = heavy
                first_heavy += 1
            else:
                n_light -= 1
        self.noise = Noise(<const Bucket *> &bucket[0, 0], size, NULL)
        if offsets is not None:
            require(offsets.shape[0] == size, "offsets do not match the weights")
            self.offsets, self.noise.offsets = offsets, &offsets[0]
        buckets.flags.writeable = False
        self.buckets = buckets


cdef int check_reviews(const float[:, ::1] reviews, const int64_t[::1] order, int negatives) except -1:
    require_width(reviews.shape[1])
    require(reviews.shape[1] and 0 < negatives < MAX_TARGETS, "no factors, or a bad negative count")
    require_indexes(order, reviews.shape[0], "reviews")
    return reviews.shape[1] // LANES


def word_pass(
    Spans spans not None,
    const int64_t[::1] order not None,
    float[:, ::1] reviews not None,
    float[:, ::1] inputs not None,
    float[:, ::1] outputs not None,
    AliasTable noise not None,
    const float[::1] keep,
    int window,
    int negatives,
    float rate,
    uint64_t seed,
    bint hold=False,
):
    """Train on the words of the reviews in `order`, in place; return how many words were used.

    With `hold`, a review's vector stays still, and is then replaced by the sum of its steps.
    """
    cdef int vectors = check_reviews(reviews, order, negatives)
    require(reviews.shape[0] == spans.n_texts and 0 < window <= MAX_WINDOW, "reviews or window")
    require(inputs.shape[1] == outputs.shape[1] == reviews.shape[1], "widths differ")
    require(inputs.shape[0] == outputs.shape[0] == noise.noise.size == spans.n_words, "words")
    require(keep is None or keep.shape[0] == spans.n_words, "keep has the wrong size")
    ring_size = 1 << int(2 * window + 1).bit_length()
    cdef int32_t[::1] words = np.empty(spans.longest + 1, np.int32)
    cdef float[:, ::1] rings = aligned_zeros(2 * ring_size, reviews.shape[1])
    cdef WordJob job = WordJob(
        &spans.tokens[0], &spans.word_of[0], &spans.starts[0], &spans.stops[0],
        &order[0], order.shape[0], NULL, &reviews[0, 0], &inputs[0, 0], &outputs[0, 0],
        noise.noise, window, negatives + 1, vectors, rate, seed, &words[0], &rings[0, 0], ring_size,
        hold,
    )
    if keep is not None:
        job.keep = &keep[0]
    cdef double n_words
    with nogil:
        n_words = learn_words(&job, use_avx2())
    return int(n_words)


def projection_pass(
    const int64_t[::1] order not None,
    float[:, ::1] reviews not None,
    tuple ids not None,
    tuple rows not None,
    tuple noises not None,
    int negatives,
    float rate,
    uint64_t seed,
):
    """Train the reviews in `order` to pick out their user and item, in place.

    `ids`, `rows` and `noises` each hold the users', then the items'.
    """
    cdef ProjectionJob job
    cdef const int32_t[::1] owners
    cdef float[:, ::1] table
    cdef AliasTable noise
    job.vectors = check_reviews(reviews, order, negatives)
    require(len(ids) == len(rows) == len(noises) == 2, "both sides are needed")
    for side in range(2):
        owners, table, noise = ids[side], rows[side], noises[side]
        require(owners is not None and table is not None and noise is not None, "a side is missing")
        require(owners.shape[0] == reviews.shape[0], "every review needs an id")
        require(table.shape[0] == noise.noise.size, "rows do not match the noise")
        require(table.shape[1] == reviews.shape[1] + LANES, "widths differ")
        require_indexes(np.take(owners, order), table.shape[0], "ids")
        job.ids[side], job.rows[side], job.noise[side] = &owners[0], &table[0, 0], noise.noise
    job.order, job.n_reviews, job.reviews = &order[0], order.shape[0], &reviews[0, 0]
    job.n_targets, job.rate, job.seed = negatives + 1, rate, seed
    with nogil:
        project_reviews(&job, use_avx2())


def merge(
    float[:, ::1] merged not None,
    float[:, :, ::1] shards not None,
    const float[::1] weights not None,
    int64_t first,
    int64_t last,
):
    """Add each shard's change from `merged`, times the row's weight, then reset the shards to it."""
    require_width(merged.shape[1])
    require(0 <= first <= last <= merged.shape[0] == shards.shape[1] == weights.shape[0], "rows")
    require(merged.shape[1] == shards.shape[2], "widths differ")
    cdef MergeJob job = MergeJob(
        &shards[0, 0, 0], &merged[0, 0], &weights[0],
        shards.shape[0], merged.shape[0], first, last, merged.shape[1] // LANES,
    )
    with nogil:
        merge_shards(&job, use_avx2())
