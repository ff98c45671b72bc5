"""HFT's loss and its gradient, in the variables of McAuley's program."""

from libc.stdint cimport int32_t, int64_t

from fastrev._kernels.common.cpu cimport LANES, use_avx2

import numpy as np

from fastrev._kernels.common.arrays import padded, require, require_indexes, require_width
from fastrev._kernels.common.codes import grouped

cdef extern from "hft_joint.h" nogil:
    ctypedef struct IdJob:
        int64_t first
        int64_t stop
        int n_topics
        int vectors
        const int64_t *starts
        const int32_t *other_ids
        const float *ratings
        const float *rows
        const float *other_rows
        const float *counts
        float alpha
        float kappa
        float l2
        float bias_l2
        float *gradient
        double squared_error
        double alpha_gradient
        double kappa_gradient
    ctypedef struct WordJob:
        int64_t n_words
        const float *psi
        const float *background
        const float *counts
        float *gradient
    double set_id_terms(IdJob *job, bint avx2)
    double set_word_terms(WordJob *job, bint avx2)


cdef class IdTerms:
    """The terms of the loss that involve one side's ids."""

    cdef const int64_t[::1] _starts
    cdef const int32_t[::1] other_ids
    cdef const float[::1] ratings
    cdef const float[:, ::1] counts
    cdef int n_topics
    cdef int width
    cdef float l2
    cdef float bias_l2
    cdef Py_ssize_t own_offset  # where this side's rows start in a parameter vector
    cdef Py_ssize_t other_offset
    cdef Py_ssize_t shortest_vector

    def __cinit__(
        self,
        ids,
        ratings,
        sizes,
        int side,
        int n_topics,
        float l2,
        float bias_l2,
        const float[:, ::1] counts,
    ):
        require(side in (0, 1) and n_topics > 0, "no such side, or no topics")
        require(0 < len(ratings) == len(ids[0]) == len(ids[1]), "columns are empty or uneven")
        require_indexes(ids[0], sizes[0], "users")
        require_indexes(ids[1], sizes[1], "items")
        self.width = padded(n_topics + 1)
        require_width(self.width)
        if counts is not None:
            require((counts.shape[0], counts.shape[1]) == (sizes[side], self.width), "counts")

        order, starts = grouped(ids[side], sizes[side])
        self._starts = starts
        self.other_ids = ids[1 - side][order]
        self.ratings = np.asarray(ratings, np.float32)[order]
        self.counts = counts
        self.n_topics = n_topics
        self.l2 = l2
        self.bias_l2 = bias_l2
        offsets = 0, sizes[0] * (n_topics + 1)
        self.own_offset = offsets[side]
        self.other_offset = offsets[1 - side]
        self.shortest_vector = (sizes[0] + sizes[1]) * (n_topics + 1) + LANES

    @property
    def starts(self):
        """A running total of the ids' numbers of ratings."""
        return np.array(self._starts)

    def evaluate(
        self,
        Py_ssize_t first,
        Py_ssize_t stop,
        const float[::1] point not None,
        float[::1] gradient not None,
        float alpha,
        float kappa,
    ):
        """Write some ids' gradients, and return their sums."""
        require(0 <= first <= stop < self._starts.shape[0], "no such ids")
        require(point.shape[0] == gradient.shape[0] >= self.shortest_vector, "vectors are short")
        cdef IdJob job = IdJob(
            first=first,
            stop=stop,
            n_topics=self.n_topics,
            vectors=self.width // LANES,
            starts=&self._starts[0],
            other_ids=&self.other_ids[0],
            ratings=&self.ratings[0],
            rows=&point[self.own_offset],
            other_rows=&point[self.other_offset],
            counts=NULL,
            alpha=alpha,
            kappa=kappa,
            l2=self.l2,
            bias_l2=self.bias_l2,
            gradient=&gradient[self.own_offset],
            squared_error=0,
            alpha_gradient=0,
            kappa_gradient=0,
        )
        if self.counts is not None:
            job.counts = &self.counts[0, 0]
        cdef double other_terms
        with nogil:
            other_terms = set_id_terms(&job, use_avx2())
        return job.squared_error, other_terms, job.alpha_gradient, job.kappa_gradient


def word_terms(
    const float[:, ::1] psi not None,
    const float[::1] background not None,
    const float[:, ::1] counts not None,
    Py_ssize_t n_words,
    float[:, ::1] gradient not None,
):
    """Return the words' negative log-likelihood under their topics, and write its gradient."""
    cdef Py_ssize_t width = padded(n_words)
    require(0 < n_words <= 1 << 30 and background.shape[0] == width, "words")
    require(psi.shape[0] == counts.shape[0] == gradient.shape[0], "topics are uneven")
    require(psi.shape[1] == counts.shape[1] == gradient.shape[1] == width, "words are uneven")
    cdef WordJob job
    cdef double loss = 0
    cdef Py_ssize_t topic
    with nogil:
        job.n_words = n_words
        job.background = &background[0]
        for topic in range(psi.shape[0]):
            job.psi = &psi[topic, 0]
            job.counts = &counts[topic, 0]
            job.gradient = &gradient[topic, 0]
            loss += set_word_terms(&job, use_avx2())
    return loss
