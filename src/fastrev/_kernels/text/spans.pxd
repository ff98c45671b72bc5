from libc.stdint cimport int32_t, int64_t


cdef class Spans:
    cdef const int32_t[::1] tokens, word_of
    cdef const int64_t[::1] starts, stops
    cdef readonly Py_ssize_t n_texts, n_words, longest
    cdef readonly object lengths
