"""TopicMF's pass over the reviews' words."""

cimport cython
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from fastrev._kernels.common.block_job cimport BlockJob
from fastrev._kernels.common.cpu cimport LANES, use_avx2
from fastrev._kernels.common.crew cimport Crew

import numpy as np

from fastrev._kernels.common.arrays import (
    aligned_zeros,
    padded,
    require,
    require_indexes,
    require_width,
)

cdef extern from "topicmf.h" nogil:
    ctypedef struct ReviewJob:
        const int64_t *order
        int64_t n_visits
        const int64_t *starts
        const int32_t *words
        const float *values
        const int32_t *users
        const int32_t *items
        float *user_rows
        float *item_rows
        const float *phi
        const float *gram
        float *word_sums
        float *topic_sums
        int n_topics
        int vectors
        int multiplicative
        float rate
        float kappa[2]
        double kappa_gradient[2]
    double text_sgd_block(ReviewJob *job, bint avx2)


cdef bint has_shape(const float[:, ::1] array, Py_ssize_t n_rows, Py_ssize_t width) noexcept:
    return array.shape[0] == n_rows and array.shape[1] == width


cdef class ReviewWords:
    """The reviews' word vectors, tied to the factors of their users and items."""

    cdef ReviewJob job  # the fields that every call shares
    cdef list arrays_of_job  # keeps alive what its pointers point to
    cdef Py_ssize_t n_reviews
    cdef Py_ssize_t n_words

    def __cinit__(self, word_vectors, ids, rows, int n_topics, bint multiplicative):
        cdef const int64_t[::1] starts = word_vectors.indptr.astype(np.int64)
        cdef const int32_t[::1] words = np.asarray(word_vectors.indices, np.int32)
        cdef const float[::1] values = word_vectors.data
        cdef const int32_t[::1] users
        cdef const int32_t[::1] items
        cdef float[:, ::1] user_rows
        cdef float[:, ::1] item_rows
        users, items = ids
        user_rows, item_rows = rows
        self.n_reviews, self.n_words = word_vectors.shape

        cdef Py_ssize_t width = padded(n_topics)
        require_width(width)
        require(n_topics > 0, "widths")
        require(user_rows.shape[1] == item_rows.shape[1] == width + LANES, "widths")
        require(len(users) == len(items) == self.n_reviews == len(starts) - 1, "reviews")
        require_indexes(starts, min(len(words), len(values)) + 1, "starts")
        require_indexes(words, self.n_words, "words")
        require_indexes(users, len(user_rows), "users")
        require_indexes(items, len(item_rows), "items")

        self.arrays_of_job = [starts, words, values, users, items, user_rows, item_rows]
        self.job.starts = &starts[0]
        self.job.words = &words[0]
        self.job.values = &values[0]
        self.job.users = &users[0]
        self.job.items = &items[0]
        self.job.user_rows = &user_rows[0, 0]
        self.job.item_rows = &item_rows[0, 0]
        self.job.n_topics = n_topics
        self.job.vectors = width // LANES
        self.job.multiplicative = multiplicative

    cdef ReviewJob job_with(
        self, const float[:, ::1] phi, const float[:, ::1] gram, kappa, float rate
    ) except *:
        """A job that lacks only its reviews and its sums."""
        cdef ReviewJob job = self.job
        cdef Py_ssize_t width = job.vectors * LANES
        require(
            has_shape(phi, self.n_words, width) and has_shape(gram, job.n_topics, width),
            "topics have the wrong shape",
        )
        job.phi = &phi[0, 0]
        job.gram = &gram[0, 0]
        job.kappa = kappa
        job.rate = rate
        return job

    def step(
        self,
        const int64_t[::1] order not None,
        *,
        const float[:, ::1] phi not None,
        const float[:, ::1] gram not None,
        kappa,
        float rate,
    ):
        """Step the factors of some reviews, and return their loss."""
        require_indexes(order, self.n_reviews, "reviews")
        cdef ReviewJob job = self.job_with(phi, gram, kappa, rate)
        cdef float[:, ::1] unused = aligned_zeros(self.n_words + job.n_topics, phi.shape[1])
        job.order = &order[0]
        job.n_visits = order.shape[0]
        job.word_sums = &unused[0, 0]
        job.topic_sums = &unused[self.n_words, 0]
        cdef double loss
        with nogil:
            loss = text_sgd_block(&job, use_avx2())
        return loss


@cython.final
cdef class TextPass(BlockJob):
    """Steps the factors of every review, and adds up what the updates of phi and kappa need."""

    cdef ReviewWords reviews
    cdef ReviewJob shared  # what all the blocks have in common
    cdef tuple arrays_of_shared  # keeps alive what its pointers point to
    # Each user group's word sums and then its topic sums, so that no two share a cache line.
    cdef float[:, :, ::1] sums
    cdef double[:, ::1] kappa_gradients

    def __cinit__(self, ReviewWords reviews not None, blocks, Crew crew not None):
        self.set_blocks(blocks, reviews.n_reviews, crew)
        self.reviews = reviews
        n_rows = reviews.n_words + reviews.job.n_topics
        self.sums = aligned_zeros(self.n_tasks, n_rows, reviews.job.vectors * LANES)

    def run(
        self,
        *,
        const float[:, ::1] phi not None,
        const float[:, ::1] gram not None,
        kappa,
        float rate,
    ):
        """Return (word_sums, topic_sums, kappa_gradient)."""
        self.shared = self.reviews.job_with(phi, gram, kappa, rate)
        self.arrays_of_shared = phi, gram
        self.kappa_gradients = np.zeros((self.n_tasks, 2))
        self.sweep()
        sums = np.sum(self.sums, axis=0)[:, :self.shared.n_topics]
        n_words = self.reviews.n_words
        return sums[:n_words], sums[n_words:], np.sum(self.kappa_gradients, axis=0)

    cdef void visit(
        self, Py_ssize_t user_group, const int64_t *rows, int64_t n_rows
    ) noexcept nogil:
        cdef ReviewJob job = self.shared
        job.order = rows
        job.n_visits = n_rows
        job.word_sums = &self.sums[user_group, 0, 0]
        job.topic_sums = &self.sums[user_group, self.reviews.n_words, 0]
        if self.shift == 0:
            memset(job.word_sums, 0, self.sums.shape[1] * self.sums.shape[2] * sizeof(float))
        text_sgd_block(&job, use_avx2())
        self.kappa_gradients[user_group, 0] += job.kappa_gradient[0]
        self.kappa_gradients[user_group, 1] += job.kappa_gradient[1]
