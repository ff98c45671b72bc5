"""The two kinds of table that Ranker keeps. Each is checked once, when it is made."""

from fastrev._kernels.common.cpu cimport use_avx2

import numpy as np

from fastrev._kernels.common.arrays import require, require_indexes

cdef extern from "tables.h" nogil:
    ctypedef struct PoolJob:
        float *out
        int64_t n_rows
        LinksView members
        VectorsView table
    double pool(PoolJob *job, bint avx2)
    ctypedef struct ProductsJob:
        float *out
        int64_t n_rows
        int64_t row
        float weight
        float floor
        VectorsView table
    double row_products(ProductsJob *job, bint avx2)

VECTOR_WIDTH = WIDTH


cdef class Links:
    """For each source, a list of targets that each carry some numbers."""

    def __cinit__(self, starts, targets, values, Py_ssize_t n_targets):
        self.starts = np.ascontiguousarray(starts, np.int64)
        self.targets = np.ascontiguousarray(targets, np.int32)
        self.values = np.ascontiguousarray(values, np.float32)
        cdef const int64_t[::1] c_starts = self.starts
        cdef const int32_t[::1] c_targets = self.targets
        cdef const float[:, ::1] c_values = self.values
        require(len(starts) and starts[0] == 0 and (np.diff(starts) >= 0).all(), "starts")
        require(c_starts[len(starts) - 1] == len(targets) == len(values), "the number of links")
        require_indexes(targets, n_targets, "targets")
        self.n_sources = len(starts) - 1
        self.n_targets = n_targets
        self.view = LinksView(&c_starts[0], &c_targets[0], &c_values[0, 0])

    def __reduce__(self):
        return Links, (self.starts, self.targets, self.values, self.n_targets)

    def spread(
        self,
        const int32_t[::1] sources not None,
        const float[::1] weights not None,
        float[::1] sums not None,
    ):
        """Add each source's weight, times the value of each of its links, to the target's sum."""
        cdef LinksView links = self.view_of_shape(self.n_sources, len(sums), 1)
        require(len(sources) == len(weights), "the number of weights")
        require_indexes(sources, self.n_sources, "sources")
        cdef Py_ssize_t n, at
        for n in range(sources.shape[0]):
            for at in range(links.starts[sources[n]], links.starts[sources[n] + 1]):
                sums[links.targets[at]] += weights[n] * links.values[at]

    cdef LinksView view_of_shape(self, n_sources, n_targets, n_columns) except *:
        require(self.n_sources == n_sources and self.n_targets <= n_targets, "the links' ends")
        require(self.values.shape[1] == n_columns, "the links' columns")
        return self.view


cdef class Vectors:
    """Rows of 64 numbers, kept as one byte each and a scale for the row."""

    def __cinit__(self, codes, scales):
        self.codes = codes
        self.scales = scales
        cdef const int8_t[:, ::1] c_codes = codes
        cdef const float[::1] c_scales = scales
        require(len(codes) == len(scales) and c_codes.shape[1] == WIDTH, "the vectors' shape")
        self.view = VectorsView(NULL, NULL)
        if len(codes):
            self.view = VectorsView(&c_codes[0, 0], &c_scales[0])

    def __reduce__(self):
        return Vectors, (self.codes, self.scales)

    def __len__(self):
        return len(self.scales)

    cdef VectorsView view_of_length(self, n_rows) except *:
        require(len(self) in (0, n_rows), "the number of vectors")
        return self.view

    def pooled(self, Links members not None, Py_ssize_t first, Py_ssize_t stop):
        """For each source in a range, the weighted sum of its targets' rows."""
        require(0 <= first <= stop <= members.n_sources, "the range of sources")
        sums = np.empty((stop - first, WIDTH), np.float32)
        cdef float[:, ::1] out = sums
        cdef PoolJob job = PoolJob(
            out=&out[0, 0],
            n_rows=stop - first,
            members=members.view_of_shape(members.n_sources, len(self), 1),
            table=self.view,
        )
        job.members.starts += first
        with nogil:
            pool(&job, use_avx2())
        return sums

    def products(self, Py_ssize_t row, float weight, float floor):
        """The product of one row with every row, times a weight, and at least `floor`."""
        require(0 <= row < len(self), "the row is out of range")
        products = np.empty(len(self), np.float32)
        cdef float[::1] out = products
        cdef ProductsJob job = ProductsJob(&out[0], len(self), row, weight, floor, self.view)
        with nogil:
            row_products(&job, use_avx2())
        return products
