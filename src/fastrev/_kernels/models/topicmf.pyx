"""TopicMF's pass over the reviews' words."""

from libc.stdint cimport int32_t, int64_t

from fastrev._kernels.common.cpu cimport LANES, use_avx2

import numpy as np

from fastrev._kernels.common.arrays import padded, require, require_indexes, require_width

cdef extern from "topicmf.h" nogil:
    ctypedef struct ReviewJob:
        const int64_t *order
        const int64_t *starts
        int64_t n_reviews
        const int32_t *words
        const int32_t *users
        const int32_t *items
        const float *values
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
    double fit_reviews(ReviewJob *job, bint avx2)


cdef class ReviewWords:
    """A CSR matrix of reviews by words, with each review's user and item and the rows of those."""

    cdef ReviewJob job
    cdef Py_ssize_t n_reviews, n_words
    cdef list kept

    def __cinit__(self, matrix, ids, rows, int n_topics, bint multiplicative):
        cdef const int64_t[::1] starts = matrix.indptr.astype(np.int64)
        cdef const int32_t[::1] words = np.asarray(matrix.indices, np.int32)
        cdef const float[::1] values = matrix.data
        cdef const int32_t[::1] users = ids[0], items = ids[1]
        cdef float[:, ::1] user_rows = rows[0], item_rows = rows[1]
        self.n_reviews, self.n_words = matrix.shape
        require_width(padded(n_topics))
        require(n_topics > 0 and rows[0].shape[1] == rows[1].shape[1] == padded(n_topics) + LANES, "widths")
        require(len(ids[0]) == len(ids[1]) == self.n_reviews == starts.shape[0] - 1, "reviews")
        require_indexes(starts, min(words.shape[0], values.shape[0]) + 1, "starts")
        require_indexes(words, self.n_words, "words")
        require_indexes(users, user_rows.shape[0], "users")
        require_indexes(items, item_rows.shape[0], "items")
        self.kept = [starts, words, values, users, items, user_rows, item_rows]
        self.job.starts, self.job.words, self.job.values = &starts[0], &words[0], &values[0]
        self.job.users, self.job.items = &users[0], &items[0]
        self.job.user_rows, self.job.item_rows = &user_rows[0, 0], &item_rows[0, 0]
        self.job.n_topics, self.job.vectors = n_topics, padded(n_topics) // LANES
        self.job.multiplicative = multiplicative

    def descend(
        self,
        const int64_t[::1] order not None,
        const float[:, ::1] topics not None,
        kappa,
        float rate,
        float[:, ::1] sums not None,
    ):
        """Step the factors of the reviews in `order`; return the loss and each kappa's gradient.

        `topics` has a row of phi for each word, then phi's Gram matrix. In the same layout, `sums`
        gains the two products that phi's update needs: the words' with theta, and theta's own.
        """
        cdef ReviewJob job = self.job
        shape = self.n_words + job.n_topics, job.vectors * LANES
        require(np.shape(topics) == np.shape(sums) == shape, "topics or sums have the wrong shape")
        require_indexes(order, self.n_reviews, "reviews")
        job.order, job.n_reviews, job.rate, job.kappa = &order[0], order.shape[0], rate, kappa
        job.phi, job.gram = &topics[0, 0], &topics[self.n_words, 0]
        job.word_sums, job.topic_sums = &sums[0, 0], &sums[self.n_words, 0]
        cdef double loss
        with nogil:
            loss = fit_reviews(&job, use_avx2())
        return loss, job.kappa_gradient[0], job.kappa_gradient[1]
