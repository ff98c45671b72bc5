"""HFT's loss and its gradient, in the variables of McAuley's program."""

cimport cython
from libc.stdint cimport int32_t, int64_t

from fastrev._kernels.common.cpu cimport LANES, use_avx2
from fastrev._kernels.common.crew cimport Crew, Job

import numpy as np

from fastrev._kernels.common.arrays import (
    even_cuts,
    padded,
    require,
    require_indexes,
    require_width,
)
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

# In ratings. An id's own terms cost about as much as a few ratings do.
WORK_PER_TASK = 8000
WORK_PER_ID = 4

# What a task adds up.
cdef enum:
    SQUARED_ERROR, OTHER_TERMS, BY_ALPHA, BY_KAPPA, SUMS


@cython.final
cdef class IdTerms:
    """The terms of the loss that involve one side's ids."""

    cdef const int64_t[::1] starts
    cdef const int32_t[::1] other_ids
    cdef const float[::1] ratings
    cdef const float[:, ::1] counts
    cdef int n_topics
    cdef int width
    cdef float l2
    cdef float bias_l2
    cdef Py_ssize_t own_offset  # where this side's rows start in a parameter vector
    cdef Py_ssize_t other_offset
    cdef Py_ssize_t rows_stop
    cdef const int64_t[:, ::1] cuts  # the ids of each task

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
        self.starts = starts
        self.other_ids = ids[1 - side][order]
        self.ratings = np.asarray(ratings, np.float32)[order]
        self.counts = counts
        self.n_topics = n_topics
        self.l2 = l2
        self.bias_l2 = bias_l2
        offsets = 0, sizes[0] * (n_topics + 1)
        self.own_offset = offsets[side]
        self.other_offset = offsets[1 - side]
        self.rows_stop = (sizes[0] + sizes[1]) * (n_topics + 1)
        work = starts + WORK_PER_ID * np.arange(len(starts))
        self.cuts = np.array(even_cuts(work, 1 + work.max() // WORK_PER_TASK), np.int64)

    cdef void evaluate(
        self, Py_ssize_t task, const float[::1] point, float[::1] gradient, double *sums
    ) noexcept nogil:
        """Write the gradients of one task's ids, and their sums."""
        cdef IdJob job = IdJob(
            first=self.cuts[task, 0],
            stop=self.cuts[task, 1],
            n_topics=self.n_topics,
            vectors=self.width // LANES,
            starts=&self.starts[0],
            other_ids=&self.other_ids[0],
            ratings=&self.ratings[0],
            rows=&point[self.own_offset],
            other_rows=&point[self.other_offset],
            counts=NULL,
            alpha=point[point.shape[0] - 2],
            kappa=point[point.shape[0] - 1],
            l2=self.l2,
            bias_l2=self.bias_l2,
            gradient=&gradient[self.own_offset],
            squared_error=0,
            alpha_gradient=0,
            kappa_gradient=0,
        )
        if self.counts is not None:
            job.counts = &self.counts[0, 0]
        sums[OTHER_TERMS] = set_id_terms(&job, use_avx2())
        sums[SQUARED_ERROR] = job.squared_error
        sums[BY_ALPHA] = job.alpha_gradient
        sums[BY_KAPPA] = job.kappa_gradient


@cython.final
cdef class JointTerms(Job):
    """All the terms of the loss. Its tasks are the items', the users' and one for each topic."""

    cdef Crew crew
    cdef IdTerms users
    cdef IdTerms items
    cdef const float[::1] background
    cdef const float[:, ::1] word_counts
    cdef Py_ssize_t n_words
    cdef Py_ssize_t psi_start
    cdef Py_ssize_t first_user_task
    cdef Py_ssize_t first_topic_task
    cdef readonly Py_ssize_t size
    cdef double[:, ::1] sums_by_task
    cdef const float[::1] point
    cdef float[::1] gradient

    def __cinit__(
        self,
        IdTerms users not None,
        IdTerms items not None,
        const float[::1] background not None,
        const float[:, ::1] word_counts not None,
        Py_ssize_t n_words,
        Crew crew not None,
    ):
        require(users.rows_stop == items.rows_stop, "the sides are uneven")
        require(0 < n_words <= 1 << 30, "words")
        require(background.shape[0] == word_counts.shape[1] == padded(n_words), "words are uneven")
        self.crew = crew
        self.users = users
        self.items = items
        self.background = background
        self.word_counts = word_counts
        self.n_words = n_words
        self.psi_start = padded(users.rows_stop)
        self.size = self.psi_start + word_counts.shape[0] * word_counts.shape[1] + LANES
        self.first_user_task = items.cuts.shape[0]
        self.first_topic_task = self.first_user_task + users.cuts.shape[0]
        self.n_tasks = self.first_topic_task + word_counts.shape[0]
        self.sums_by_task = np.zeros((self.n_tasks, SUMS))

    def evaluate(self, const float[::1] point not None, float[::1] gradient not None):
        """Write the gradient, and return (squared_error, other_terms)."""
        require(point.shape[0] == gradient.shape[0] == self.size, "vectors have the wrong size")
        self.point = point
        self.gradient = gradient
        self.crew.run(self)

        cdef double[SUMS] sums = [0, 0, 0, 0]
        cdef Py_ssize_t task
        for task in range(self.n_tasks):
            sums[OTHER_TERMS] += self.sums_by_task[task, <int> OTHER_TERMS]
            sums[BY_KAPPA] += self.sums_by_task[task, <int> BY_KAPPA]
        # Each side has visited every rating, so the ratings' sums are taken from one.
        for task in range(self.first_user_task, self.first_topic_task):
            sums[SQUARED_ERROR] += self.sums_by_task[task, <int> SQUARED_ERROR]
            sums[BY_ALPHA] += self.sums_by_task[task, <int> BY_ALPHA]
        gradient[self.size - 2] = sums[BY_ALPHA]
        gradient[self.size - 1] = sums[BY_KAPPA]
        return sums[SQUARED_ERROR], sums[OTHER_TERMS]

    cdef void work(self, Py_ssize_t task, int worker) noexcept nogil:
        cdef double *sums = &self.sums_by_task[task, 0]
        if task < self.first_user_task:
            self.items.evaluate(task, self.point, self.gradient, sums)
        elif task < self.first_topic_task:
            self.users.evaluate(task - self.first_user_task, self.point, self.gradient, sums)
        else:
            sums[OTHER_TERMS] = self.word_terms(task - self.first_topic_task)

    cdef double word_terms(self, Py_ssize_t topic) noexcept nogil:
        """Return the negative log-likelihood of one topic's words, and write its gradient."""
        cdef Py_ssize_t start = self.psi_start + topic * self.word_counts.shape[1]
        cdef WordJob job = WordJob(
            n_words=self.n_words,
            psi=&self.point[start],
            background=&self.background[0],
            counts=&self.word_counts[topic, 0],
            gradient=&self.gradient[start],
        )
        return set_word_terms(&job, use_avx2())
