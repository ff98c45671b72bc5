from libc.stdint cimport int8_t, int32_t, int64_t

cdef extern from "tables.h" nogil:
    enum:
        LIKING, AGE, DAY, HISTORY_COLUMNS
        SHARED, WALK, CLOSE, LIKED, NEIGHBOUR_COLUMNS
        WEIGHT, N_REVIEWS, KEYWORD_COLUMNS
        WIDTH
    ctypedef struct HeapEntry:
        float score
        int32_t index
    ctypedef struct LinksView:
        const int64_t *starts
        const int32_t *targets
        const float *values
    ctypedef struct VectorsView:
        const int8_t *codes
        const float *scales
    int64_t offer(HeapEntry *heap, int64_t size, int64_t most, float score, int32_t index)
    int64_t keep_best(
        HeapEntry *heap, int64_t most, const float *scores, const int32_t *indexes, int64_t n
    )


cdef class Links:
    # tables.pyi describes all of these but the view.
    cdef readonly object starts, targets, values
    cdef readonly Py_ssize_t n_sources, n_targets
    cdef LinksView view
    cdef LinksView view_of_shape(self, n_sources, n_targets, n_columns) except *


cdef class Vectors:
    cdef readonly object codes, scales
    cdef VectorsView view
    cdef VectorsView view_of_length(self, n_rows) except *
