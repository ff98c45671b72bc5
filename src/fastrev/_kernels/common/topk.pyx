"""Each user's highest-scoring items, leaving out those that the user has seen."""

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.math cimport INFINITY, NAN, isnan
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t
from libc.stdlib cimport qsort
from libc.string cimport memset

from fastrev._kernels.common.cpu cimport use_avx2

import numpy as np

from fastrev._kernels.common.arrays import aligned_zeros, require, require_indexes

cdef extern from "topk.h" nogil:
    enum:
        ITEMS_PER_PANEL
        ITEMS_PER_GROUP
        MOST_COARSE_FACTORS
        MOST_USERS_TO_SCAN
    ctypedef struct CoarseGroup:
        pass
    ctypedef struct CoarseItems:
        uint16_t *bytes
        CoarseGroup *groups
        const double *centre
        int64_t n_factors
    void coarsen_group(const CoarseItems *items, int64_t group, const float *rows, int count)
    ctypedef struct HeapEntry:
        float score
        int32_t index
    ctypedef struct TopKJob:
        HeapEntry *heaps
        int64_t n_users
        int64_t n
        int64_t n_items
        const int32_t *items
        const int32_t *rows
        const int64_t *seen_starts
        const int32_t *seen
        const int32_t *excluded
        int64_t n_excluded
        bint skip_own_row
        const float *users
        const float *panels
        const CoarseItems *coarse
        int16_t *coarse_products
        HeapEntry *group_queue
        int64_t n_factors
        const float *scores
    double fill_heaps(TopKJob *job, bint avx2)

cdef enum:
    NONE = -1

# Looked up once, which shows in a call that takes microseconds.
cdef object new_array = np.empty
cdef object INT32 = np.dtype(np.int32)


cdef class SeenItems:
    """A checked copy of the positions in a CSR matrix."""

    cdef const int64_t[::1] starts
    cdef const int32_t[::1] items
    cdef int64_t n_rows

    def __cinit__(self, matrix):
        if not matrix.has_sorted_indices:
            matrix = matrix.sorted_indices()
        self.starts = matrix.indptr.astype(np.int64)
        self.items = matrix.indices.astype(np.int32)
        self.n_rows = self.starts.shape[0] - 1
        require_indexes(self.starts, self.items.shape[0] + 1, "starts")


cdef void *allocate(size_t count, size_t size) except NULL:
    """Scratch memory, which costs a one-user call much less than a NumPy array would."""
    cdef void *memory = PyMem_Malloc(count * size)
    if memory == NULL:
        raise MemoryError
    return memory


cdef void check_rows(const int32_t *rows, int64_t count, int64_t n_rows) except *:
    cdef int64_t at
    for at in range(count):
        if not NONE <= rows[at] < n_rows:
            require(False, "rows are out of range")


cdef tuple run_job(TopKJob *job, SeenItems seen, float score_to_beat):
    """Complete a job that has its sizes, rows and source of scores. Return items and scores."""
    if job.n < 1:
        require(False, "a list has no room")
    if seen is not None:
        check_rows(job.rows, job.n_users, seen.n_rows)
        job.seen_starts = &seen.starts[0]
        job.seen = &seen.items[0]

    items_array = new_array((job.n_users, job.n), INT32)
    scores_array = new_array((job.n_users, job.n))
    cdef int32_t[:, ::1] items = items_array
    cdef double[:, ::1] scores = scores_array
    cdef int64_t user, place
    cdef HeapEntry entry
    job.heaps = <HeapEntry *> allocate(job.n_users * job.n, sizeof(HeapEntry))
    with nogil:
        for place in range(job.n_users * job.n):
            job.heaps[place] = HeapEntry(score=score_to_beat, index=NONE)
        fill_heaps(job, use_avx2())
        for user in range(job.n_users):
            for place in range(job.n):
                entry = job.heaps[user * job.n + place]
                if job.items != NULL and entry.index != NONE:
                    entry.index = job.items[entry.index]
                items[user, place] = entry.index
                scores[user, place] = entry.score
    PyMem_Free(job.heaps)
    return items_array, scores_array


def top_k(const float[:, ::1] scores not None, seen, int64_t n):
    """For each user's row of scores, the n best unseen items, in no order."""
    require(seen.shape == (scores.shape[0], scores.shape[1]), "shapes")
    cdef const int32_t[::1] rows = np.arange(scores.shape[0], dtype=np.int32)
    cdef TopKJob job
    memset(&job, 0, sizeof(job))
    job.n_users = scores.shape[0]
    job.n_items = scores.shape[1]
    job.n = n
    job.rows = &rows[0]
    job.scores = &scores[0, 0]
    items, _ = run_job(&job, SeenItems(seen), -INFINITY)
    return items


cdef class PackedItems:
    """Item vectors, laid out for their products with users."""

    # (n_panels, n_factors, ITEMS_PER_PANEL): a panel is the transpose of that many items' rows.
    cdef float[:, :, ::1] panels
    cdef const int32_t[::1] items
    cdef int64_t n_groups
    cdef CoarseItems coarse
    # The arrays that `coarse` points into.
    cdef uint16_t[::1] coarse_bytes
    cdef uint8_t[::1] coarse_groups
    cdef double[::1] centre

    def __cinit__(self, const float[:, :] factors not None, items, const float[:] biases=None):
        self.items = np.array(items, np.int32)
        cdef int64_t n_items = self.items.shape[0]
        cdef int64_t width = factors.shape[1] + (biases is not None)
        require(n_items and width, "there are no items")
        require(biases is None or biases.shape[0] == factors.shape[0], "columns are uneven")
        require_indexes(self.items, factors.shape[0], "items")

        self.n_groups = (n_items + ITEMS_PER_GROUP - 1) // ITEMS_PER_GROUP
        cdef int64_t n_places = self.n_groups * ITEMS_PER_GROUP
        self.panels = aligned_zeros(n_places // ITEMS_PER_PANEL, width, ITEMS_PER_PANEL)
        self.centre = np.zeros(width)
        cdef int64_t position, k
        cdef int32_t item
        cdef float value
        with nogil:
            for position in range(n_items):
                item = self.items[position]
                for k in range(width):
                    value = factors[item, k] if k < factors.shape[1] else biases[item]
                    self.panels[position // ITEMS_PER_PANEL, k, position % ITEMS_PER_PANEL] = value
                    self.centre[k] += <double> value / n_items
        self.make_coarse_copy()

    cdef make_coarse_copy(self):
        cdef int64_t width = self.panels.shape[1]
        n_bytes = self.n_groups * ITEMS_PER_GROUP * width
        self.coarse_bytes = aligned_zeros(n_bytes // sizeof(float)).view(np.uint16)
        self.coarse_groups = np.zeros(self.n_groups * sizeof(CoarseGroup), np.uint8)
        self.coarse = CoarseItems(
            bytes=&self.coarse_bytes[0],
            groups=<CoarseGroup *> &self.coarse_groups[0],
            centre=&self.centre[0],
            n_factors=width,
        )

        cdef float[:, ::1] rows = np.empty((ITEMS_PER_GROUP, width), np.float32)
        cdef int64_t group, first, count, n, panel, k
        with nogil:
            for group in range(self.n_groups):
                first = group * ITEMS_PER_GROUP
                count = min(<int64_t> ITEMS_PER_GROUP, self.items.shape[0] - first)
                for n in range(count):
                    panel = (first + n) // ITEMS_PER_PANEL
                    for k in range(width):
                        rows[n, k] = self.panels[panel, k, n % ITEMS_PER_PANEL]
                coarsen_group(&self.coarse, group, &rows[0, 0], count)

    def top_k(
        self,
        const float[:, :] factors not None,
        const int32_t[::1] rows not None,
        int64_t n,
        SeenItems seen,
        const int32_t[::1] excluded not None,
        bint similar=False,
    ):
        """For each of these rows of `factors`, the n items with the largest products."""
        cdef int64_t width = self.panels.shape[1]
        if not width - 1 <= factors.shape[1] <= width:
            require(False, "widths differ")
        check_rows(&rows[0], rows.shape[0], factors.shape[0])

        cdef TopKJob job
        memset(&job, 0, sizeof(job))
        job.n_users = rows.shape[0]
        job.n_items = self.items.shape[0]
        job.n = n
        job.items = &self.items[0]
        job.rows = &rows[0]
        job.excluded = &excluded[0]
        job.n_excluded = excluded.shape[0]
        job.skip_own_row = similar
        job.panels = &self.panels[0, 0, 0]
        job.n_factors = width

        cdef float *users = NULL
        cdef int64_t user, k
        try:
            users = <float *> allocate(job.n_users * width, sizeof(float))
            for user in range(job.n_users):
                users[user * width + width - 1] = 1  # meets the items' biases, if they have any
                for k in range(factors.shape[1]):
                    users[user * width + k] = 0 if rows[user] == NONE else factors[rows[user], k]
            job.users = users
            if job.n_users <= MOST_USERS_TO_SCAN and width <= MOST_COARSE_FACTORS:
                job.coarse = &self.coarse
                job.coarse_products = <int16_t *> allocate(
                    self.n_groups * ITEMS_PER_GROUP, sizeof(int16_t)
                )
                job.group_queue = <HeapEntry *> allocate(self.n_groups, sizeof(HeapEntry))
            return run_job(&job, seen, 0 if similar else -INFINITY)
        finally:
            PyMem_Free(users)
            PyMem_Free(job.coarse_products)
            PyMem_Free(job.group_queue)


cdef struct Listed:
    double score
    int32_t rank
    int32_t item


cdef int compare_listed(const void *first, const void *second) noexcept nogil:
    cdef const Listed *a = <const Listed *> first
    cdef const Listed *b = <const Listed *> second
    if a.score != b.score:
        return -1 if a.score > b.score else 1
    return (a.rank > b.rank) - (a.rank < b.rank)


cdef enum:
    # A list of up to so many is kept in order as it is read, which is quicker than a sort.
    MOST_INSERTED = 32


cdef inline void insert_last(Listed *entries, int64_t count) noexcept nogil:
    """Move the last entry to its place among the others, which are in order."""
    cdef int64_t place = count - 1
    cdef Listed last = entries[place]
    while place and compare_listed(&last, &entries[place - 1]) < 0:
        entries[place] = entries[place - 1]
        place -= 1
    entries[place] = last


def sorted_lists(
    const int32_t[:, :] items not None,
    const double[:, :] scores not None,
    const int32_t[::1] ranks not None,
    int64_t n,
):
    """The first n of each list, by falling score and then by rising rank."""
    cdef int64_t n_lists = items.shape[0]
    cdef int64_t length = items.shape[1]
    if scores.shape[0] != n_lists or scores.shape[1] != length:
        require(False, "shapes")
    items_array = new_array((n_lists, n), INT32)
    scores_array = new_array((n_lists, n))
    cdef int32_t[:, ::1] sorted_items = items_array
    cdef double[:, ::1] sorted_scores = scores_array

    cdef Listed *entries = <Listed *> allocate(length, sizeof(Listed))
    cdef int64_t row, place, count
    cdef int32_t item
    for row in range(n_lists):
        count = 0
        for place in range(length):
            item = items[row, place]
            if item < 0 or isnan(scores[row, place]):
                continue
            entries[count].score = scores[row, place]
            entries[count].rank = ranks[item] if item < ranks.shape[0] else item
            entries[count].item = item
            count += 1
            if n <= MOST_INSERTED:
                insert_last(entries, count)
                count = min(count, n)
        if n > MOST_INSERTED:
            qsort(entries, count, sizeof(Listed), compare_listed)
        for place in range(n):
            sorted_items[row, place] = entries[place].item if place < count else NONE
            sorted_scores[row, place] = entries[place].score if place < count else NAN
    PyMem_Free(entries)
    return items_array, scores_array
