"""HFT's loss and gradient, fused."""

from libc.stdint cimport int64_t

from fastrev._kernels.common.cpu cimport LANES, use_avx2
from fastrev._kernels.common.grid cimport ITEMS, USERS, Grid, Rating

from fastrev._kernels.common.arrays import padded, require, require_width

cdef extern from "hft.h" nogil:
    ctypedef struct RatingJob:
        const Rating *ratings
        int64_t n_ratings
        int side
        int vectors
        const float *factors
        const float *biases
        const float *partner_factors
        const float *partner_biases
        float *factor_gradient
        float *bias_gradient
    ctypedef struct RowJob:
        int64_t first
        int64_t last
        int n_topics
        int vectors
        const float *factors
        const float *biases
        const float *penalties
        const float *counts
        float penalty_scale
        float bias_penalty
        float *factor_gradient
        float *bias_gradient
        double factor_penalty
    double add_rating_terms(RatingJob *job, bint avx2)
    double set_row_terms(RowJob *job, bint avx2)


cdef class SideTerms:
    """The terms of the loss that involve one side's rows.

    A parameter vector starts with the user factors, item factors, user biases and item biases.
    Factors are padded to whole vectors. Given `counts`, this side's factors are topic logits.
    """

    cdef Grid grid
    cdef int side, n_topics, width
    cdef const float[::1] penalties
    cdef const float[:, ::1] counts
    cdef float bias_penalty

    def __cinit__(
        self,
        Grid grid not None,
        int side,
        int n_topics,
        const float[::1] penalties not None,
        float bias_penalty,
        const float[:, ::1] counts,
    ):
        grid.check_stripe(side, 0)
        self.width = padded(n_topics)
        require_width(self.width)
        require(n_topics > 0 and penalties.shape[0] == grid.sizes[side], "sizes")
        if counts is not None:
            require((counts.shape[0], counts.shape[1]) == (grid.sizes[side], self.width), "counts")
        self.grid, self.side, self.n_topics = grid, side, n_topics
        self.penalties, self.bias_penalty, self.counts = penalties, bias_penalty, counts

    def evaluate(
        self,
        Py_ssize_t group,
        const float[::1] point not None,
        float[::1] gradient not None,
        float penalty_scale,
    ):
        """Write the gradient of one group's rows.

        Returns their ratings' squared error, their other terms, and the factor penalty in those.
        """
        self.grid.check_stripe(self.side, group)
        cdef Py_ssize_t n_users = self.grid.sizes[USERS], n_rows = n_users + self.grid.sizes[ITEMS]
        cdef Py_ssize_t biases = n_rows * self.width, other, block
        require(point.shape[0] == gradient.shape[0] >= biases + n_rows, "vectors are too short")
        cdef Py_ssize_t own = n_users * self.side, partner = n_users - own
        first, last = self.grid.groups[self.side][group]
        cdef RowJob rows = RowJob(
            first, last, self.n_topics, self.width // LANES,
            &point[own * self.width], &point[biases + own], &self.penalties[0],
            NULL, penalty_scale, self.bias_penalty,
            &gradient[own * self.width], &gradient[biases + own], 0,
        )
        require(0 <= rows.first <= rows.last <= self.penalties.shape[0], "no such rows")
        if self.counts is not None:
            rows.counts = &self.counts[0, 0]
        cdef RatingJob job = RatingJob(
            NULL, 0, self.side, rows.vectors, rows.factors, rows.biases,
            &point[partner * self.width], &point[biases + partner],
            rows.factor_gradient, rows.bias_gradient,
        )
        cdef double squared_error = 0, rest
        with nogil:
            rest = set_row_terms(&rows, use_avx2())
            for other in range(self.grid.n_groups):
                block = self.grid.block_of(self.side, group, other)
                job.ratings = self.grid.ratings + self.grid.starts[block]
                job.n_ratings = self.grid.starts[block + 1] - self.grid.starts[block]
                squared_error += add_rating_terms(&job, use_avx2())
        return squared_error, rest, rows.factor_penalty
