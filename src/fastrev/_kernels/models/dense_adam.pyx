"""Dense Adam on biases and factors, a leg at a time. dense_adam.pyi gives the shapes."""

from libc.stdint cimport int32_t, int64_t

from fastrev._kernels.common.cpu cimport use_avx2

import numpy as np

from fastrev._kernels.common.arrays import aligned_zeros, require

cdef extern from "dense_adam.h" nogil:
    const double BETA1
    const double BETA2
    enum:
        WEIGHTS
        N_PARTS
    ctypedef struct Adam:
        float *table
        int64_t width
        const float *rates
        const float *epsilons
        float l2
    ctypedef struct LegsJob:
        Adam adam
        int64_t start
        const int32_t *rows
        const int32_t *stops
        int64_t n_legs
    double run_legs(LegsJob *job, bint avx2)
    ctypedef struct BatchJob:
        Adam adam
        const int32_t *pairs
        const float *ratings
        const float *masks
        int64_t n_ratings
    double add_gradients(BatchJob *job, bint avx2)

EPSILON = 1e-8


cdef class AdamTable:
    """Weights with their moments and gradients, and the rates of the present epoch's steps."""

    cdef readonly object weights
    cdef Adam adam
    cdef int64_t n_rows
    cdef const float[::1] rates
    cdef const float[::1] epsilons

    def __cinit__(self, int64_t n_rows, int64_t width, float l2):
        require(n_rows > 0 and width > 0, "the table is empty")
        table = aligned_zeros(n_rows, N_PARTS, width)
        cdef float[:, :, ::1] parts = table
        self.weights = table[:, WEIGHTS]
        self.n_rows = n_rows
        self.rates = np.zeros(0, np.float32)
        self.adam = Adam(table=&parts[0, 0, 0], width=width, rates=NULL, epsilons=NULL, l2=l2)

    def start_epoch(self, double learning_rate, int64_t n_earlier_steps, int64_t n_steps):
        """Put each step's bias correction into its rate and its epsilon."""
        require(n_earlier_steps >= 0 and n_steps > 0, "the epoch has no steps")
        t = n_earlier_steps + np.arange(1, n_steps + 1)
        root = np.sqrt(1 - np.power(BETA2, t))
        self.rates = (learning_rate * root / (1 - np.power(BETA1, t))).astype(np.float32)
        self.epsilons = (EPSILON * root).astype(np.float32)
        self.adam.rates = &self.rates[0]
        self.adam.epsilons = &self.epsilons[0]

    cdef LegsJob checked_legs(
        self, int64_t start, const int32_t[::1] rows, const int32_t[::1] stops
    ) except *:
        require(start >= 0 and rows.shape[0] == stops.shape[0], "legs are uneven")
        cdef int64_t latest_stop = self.rates.shape[0]
        cdef bint are_in_range = True
        cdef Py_ssize_t leg
        for leg in range(rows.shape[0]):
            are_in_range &= 0 <= rows[leg] < self.n_rows and start < stops[leg] <= latest_stop
            latest_stop = stops[leg]
        require(are_in_range, "legs are out of range or out of order")
        return LegsJob(
            adam=self.adam, start=start, rows=&rows[0], stops=&stops[0], n_legs=rows.shape[0]
        )

    def coast(
        self, int64_t start, const int32_t[::1] rows not None, const int32_t[::1] stops not None
    ):
        """Run legs that no batch has a part in."""
        cdef LegsJob legs = self.checked_legs(start, rows, stops)
        with nogil:
            run_legs(&legs, use_avx2())

    def learn(
        self,
        int64_t step,
        const int32_t[::1] rows not None,
        const int32_t[::1] stops not None,
        const int32_t[:, ::1] pairs not None,
        const float[::1] ratings not None,
        const float[::1] masks not None,
    ):
        """Find one batch's gradients, and run the legs that start with them."""
        cdef LegsJob legs = self.checked_legs(step, rows, stops)
        cdef int64_t n_ratings = ratings.shape[0]
        require(pairs.shape[0] == n_ratings and pairs.shape[1] == 2, "columns are uneven")
        require(masks.shape[0] == 2 * n_ratings * (self.adam.width - 1), "masks do not fit")
        cdef bint are_in_range = True
        cdef Py_ssize_t n
        for n in range(n_ratings):
            are_in_range &= 0 < pairs[n, 0] < self.n_rows and 0 < pairs[n, 1] < self.n_rows
        require(are_in_range, "pairs are out of range")

        cdef BatchJob batch = BatchJob(
            adam=self.adam,
            pairs=&pairs[0, 0],
            ratings=&ratings[0],
            masks=&masks[0],
            n_ratings=n_ratings,
        )
        cdef double squared_error
        with nogil:
            squared_error = add_gradients(&batch, use_avx2())
            run_legs(&legs, use_avx2())
        return squared_error
