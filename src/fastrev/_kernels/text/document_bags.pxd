from libc.stdint cimport int32_t, int64_t

# Some words of one document that all occur equally often.
ctypedef struct Run:
    int32_t count
    int32_t n_words

# Where a document's runs and its words start in its batch.
ctypedef struct Start:
    int64_t run
    int64_t word

# The bags of consecutive documents: one task's worth of work.
ctypedef struct Batch:
    int64_t first_document
    int64_t n_documents
    const Start *starts  # (n_documents + 1,)
    const Run *runs
    const int32_t *words


cdef class DocumentBags:
    cdef Batch *batches
    cdef Py_ssize_t n_batches
    cdef list arrays_of_batches  # keeps alive what their pointers point to
    # document_bags.pyi describes these two.
    cdef readonly object document_lengths
    cdef readonly object word_counts
