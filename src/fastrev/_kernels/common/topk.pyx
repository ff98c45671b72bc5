"""Top-n selection. `seen` is a CSR matrix of users by items; a result of -1 is an empty place."""

from libc.stdint cimport int32_t, int64_t

from fastrev._kernels.common.cpu cimport use_avx2

import numpy as np

from fastrev._kernels.common.arrays import aligned_zeros, require, require_indexes

cdef extern from "topk.h" nogil:
    enum:
        PANEL
    ctypedef struct Entry:
        pass
    ctypedef struct ShortlistJob:
        Entry *heaps
        int64_t n_users
        int64_t n
        int64_t n_items
        const int64_t *seen_starts
        const int32_t *seen
        const float *users
        const float *items
        int64_t depth
        const float *scores
    double fill_shortlists(ShortlistJob *job, bint avx2)


cdef shortlists(ShortlistJob job, seen):
    require(seen.shape == (job.n_users, job.n_items) and job.n > 0, "shapes")
    seen = seen.sorted_indices()
    cdef const int64_t[::1] starts = seen.indptr.astype(np.int64)
    cdef const int32_t[::1] places = seen.indices.astype(np.int32)
    require_indexes(starts, places.shape[0] + 1, "starts")
    entries = np.full((job.n_users, job.n, 2), -1, np.int32)
    entries.view(np.float32)[:, :, 0] = -np.inf
    cdef int32_t[:, :, ::1] heaps = entries
    job.heaps, job.seen_starts, job.seen = <Entry *> &heaps[0, 0, 0], &starts[0], &places[0]
    with nogil:
        fill_shortlists(&job, use_avx2())
    return entries[:, :, 1].copy()


def best_of(const float[:, ::1] scores not None, seen, int64_t n):
    """For each row of scores, the places of its n best, in no order."""
    return shortlists(
        ShortlistJob(NULL, scores.shape[0], n, scores.shape[1], NULL, NULL, NULL, NULL, 0, &scores[0, 0]), seen
    )


cdef class Panels:
    """Item vectors, laid out for their products with many users."""

    cdef const float[:, :, ::1] panels
    cdef int64_t n_items

    def __cinit__(self, items):
        self.n_items, depth = items.shape
        require(self.n_items and depth, "there are no items")
        panels = aligned_zeros((len(items) + PANEL - 1) // PANEL, depth, PANEL)
        spare = len(panels) * PANEL - len(items)
        panels[:] = np.pad(items, ((0, spare), (0, 0))).reshape(-1, PANEL, depth).transpose(0, 2, 1)
        self.panels = panels

    def best(self, const float[:, ::1] users not None, seen, int64_t n):
        """As best_of(users @ items.T, seen, n)."""
        require(users.shape[1] == self.panels.shape[1], "widths differ")
        return shortlists(
            ShortlistJob(
                NULL, users.shape[0], n, self.n_items, NULL, NULL,
                &users[0, 0], &self.panels[0, 0, 0], users.shape[1], NULL,
            ),
            seen,
        )
