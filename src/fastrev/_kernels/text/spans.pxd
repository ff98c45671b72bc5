from libc.stdint cimport int32_t, int64_t


cdef class Spans:
    # spans.pyi describes all of these.
    cdef const int32_t[::1] tokens  # (n_tokens,)
    cdef const int32_t[::1] word_of  # (n_distinct_tokens,)
    cdef const int64_t[::1] starts  # (n_texts,)
    cdef const int64_t[::1] stops  # (n_texts,)
    cdef readonly Py_ssize_t n_texts
    cdef readonly Py_ssize_t n_words
    cdef readonly Py_ssize_t longest
    cdef readonly object lengths
