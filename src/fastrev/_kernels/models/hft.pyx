"""HFT's loss and its gradient, computed together."""

from libc.stdint cimport int64_t

from fastrev._kernels.common.cpu cimport LANES, use_avx2
from fastrev._kernels.common.grid cimport ITEMS, USERS, Grid, Rating

from fastrev._kernels.common.arrays import padded, require, require_width

cdef extern from "hft.h" nogil:
    ctypedef struct RowJob:
        int64_t first
        int64_t stop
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
    ctypedef struct RatingJob:
        const Rating *ratings
        int64_t n_ratings
        int side
        int vectors
        const float *factors
        const float *biases
        const float *other_factors
        const float *other_biases
        float *factor_gradient
        float *bias_gradient
    double set_row_terms(RowJob *job, bint avx2)
    double add_rating_terms(RatingJob *job, bint avx2)

# Where one side's parameters start in a parameter vector.
cdef struct Offsets:
    Py_ssize_t factors
    Py_ssize_t biases


cdef class SideTerms:
    """The terms of the loss that involve one side's rows."""

    cdef Grid grid
    cdef int side
    cdef int n_topics
    cdef int width
    cdef const float[::1] penalties
    cdef const float[:, ::1] counts
    cdef float bias_penalty
    cdef Py_ssize_t n_users
    cdef Py_ssize_t n_rows  # of both sides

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
        self.grid = grid
        self.side = side
        self.n_topics = n_topics
        self.penalties = penalties
        self.bias_penalty = bias_penalty
        self.counts = counts
        self.n_users = grid.sizes[USERS]
        self.n_rows = grid.sizes[USERS] + grid.sizes[ITEMS]

    cdef Offsets offsets_of(self, int side) noexcept:
        cdef Py_ssize_t first_row = 0 if side == USERS else self.n_users
        return Offsets(factors=first_row * self.width, biases=self.n_rows * self.width + first_row)

    def evaluate(
        self,
        Py_ssize_t group,
        const float[::1] point not None,
        float[::1] gradient not None,
        float penalty_scale,
    ):
        """Write one group's gradient, and return (squared_error, row_terms, factor_penalty)."""
        self.grid.check_stripe(self.side, group)
        cdef Py_ssize_t n_parameters = self.n_rows * (self.width + 1)
        require(point.shape[0] == gradient.shape[0] >= n_parameters, "vectors are too short")
        cdef Offsets own = self.offsets_of(self.side)
        cdef Offsets other = self.offsets_of(1 - self.side)

        first, stop = self.grid.groups[self.side][group]
        cdef RowJob row_job = RowJob(
            first=first,
            stop=stop,
            n_topics=self.n_topics,
            vectors=self.width // LANES,
            factors=&point[own.factors],
            biases=&point[own.biases],
            penalties=&self.penalties[0],
            counts=NULL,
            penalty_scale=penalty_scale,
            bias_penalty=self.bias_penalty,
            factor_gradient=&gradient[own.factors],
            bias_gradient=&gradient[own.biases],
            factor_penalty=0,
        )
        require(0 <= row_job.first <= row_job.stop <= self.penalties.shape[0], "no such rows")
        if self.counts is not None:
            row_job.counts = &self.counts[0, 0]
        cdef RatingJob rating_job = RatingJob(
            ratings=NULL,
            n_ratings=0,
            side=self.side,
            vectors=row_job.vectors,
            factors=row_job.factors,
            biases=row_job.biases,
            other_factors=&point[other.factors],
            other_biases=&point[other.biases],
            factor_gradient=row_job.factor_gradient,
            bias_gradient=row_job.bias_gradient,
        )

        cdef double row_terms
        cdef double squared_error = 0
        cdef Py_ssize_t other_group, block
        with nogil:
            # The row terms come first, because they overwrite the gradient.
            row_terms = set_row_terms(&row_job, use_avx2())
            for other_group in range(self.grid.n_groups):
                block = self.grid.block_of(self.side, group, other_group)
                rating_job.ratings = self.grid.ratings + self.grid.starts[block]
                rating_job.n_ratings = self.grid.starts[block + 1] - self.grid.starts[block]
                squared_error += add_rating_terms(&rating_job, use_avx2())
        return squared_error, row_terms, row_job.factor_penalty
