"""The table that draws negatives. `negatives.pxd` has the step that uses them."""

from libc.stdint cimport int64_t, uint32_t

import numpy as np

from fastrev._kernels.common.arrays import require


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
