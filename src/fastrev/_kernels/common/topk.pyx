"""Each user's highest-scoring items, leaving out those that the user has seen."""

from libc.stdint cimport int32_t, int64_t

from fastrev._kernels.common.cpu cimport use_avx2

import numpy as np

from fastrev._kernels.common.arrays import aligned_zeros, require, require_indexes

cdef extern from "topk.h" nogil:
    enum:
        ITEMS_PER_PANEL
    ctypedef struct HeapEntry:
        pass
    ctypedef struct TopKJob:
        HeapEntry *heaps
        int64_t n_users
        int64_t n
        int64_t n_items
        const int64_t *seen_starts
        const int32_t *seen
        const float *users
        const float *panels
        int64_t n_factors
        const float *scores
    double fill_heaps(TopKJob *job, bint avx2)

# NumPy holds a HeapEntry as a row of these four-byte columns.
cdef enum:
    SCORE, ITEM, ENTRY_COLUMNS


cdef run_job(TopKJob *job, seen):
    """Complete a job that has its sizes and its source of scores, and return the chosen items."""
    require(seen.shape == (job.n_users, job.n_items) and job.n > 0, "shapes")
    seen = seen.sorted_indices()
    cdef const int64_t[::1] seen_starts = seen.indptr.astype(np.int64)
    cdef const int32_t[::1] seen_items = seen.indices.astype(np.int32)
    require_indexes(seen_starts, seen_items.shape[0] + 1, "starts")
    job.seen_starts = &seen_starts[0]
    job.seen = &seen_items[0]

    entries = np.full((job.n_users, job.n, ENTRY_COLUMNS), -1, np.int32)
    entries.view(np.float32)[:, :, SCORE] = -np.inf
    cdef int32_t[:, :, ::1] heaps = entries
    job.heaps = <HeapEntry *> &heaps[0, 0, 0]

    with nogil:
        fill_heaps(job, use_avx2())
    return entries[:, :, ITEM].copy()


def top_k(const float[:, ::1] scores not None, seen, int64_t n):
    """For each user's row of scores, the n best unseen items, in no order."""
    cdef TopKJob job
    job.n_users = scores.shape[0]
    job.n_items = scores.shape[1]
    job.n = n
    job.scores = &scores[0, 0]
    job.users = NULL
    job.panels = NULL
    job.n_factors = 0
    return run_job(&job, seen)


cdef class PackedItems:
    """Item vectors, laid out for their products with many users."""

    # (n_panels, n_factors, ITEMS_PER_PANEL): a panel is the transpose of that many items' rows.
    cdef const float[:, :, ::1] panels
    cdef int64_t n_items

    def __cinit__(self, items):
        n_items, n_factors = items.shape
        require(n_items and n_factors, "there are no items")
        n_panels = (n_items + ITEMS_PER_PANEL - 1) // ITEMS_PER_PANEL
        panels = aligned_zeros(n_panels, n_factors, ITEMS_PER_PANEL)
        n_spare = n_panels * ITEMS_PER_PANEL - n_items
        rows = np.pad(items, ((0, n_spare), (0, 0)))
        panels[:] = rows.reshape(n_panels, ITEMS_PER_PANEL, n_factors).transpose(0, 2, 1)
        self.panels = panels
        self.n_items = n_items

    def top_k(self, const float[:, ::1] users not None, seen, int64_t n):
        """As top_k(users @ items.T, seen, n), without storing the scores."""
        require(users.shape[1] == self.panels.shape[1], "widths differ")
        cdef TopKJob job
        job.n_users = users.shape[0]
        job.n_items = self.n_items
        job.n = n
        job.scores = NULL
        job.users = &users[0, 0]
        job.panels = &self.panels[0, 0, 0]
        job.n_factors = users.shape[1]
        return run_job(&job, seen)
