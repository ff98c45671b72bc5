"""Products with the sparse matrix X of the square roots of some documents' word counts."""

cimport cython
from libc.math cimport sqrtf
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from fastrev._kernels.common.cpu cimport LANES, use_avx2
from fastrev._kernels.common.crew cimport Job
from fastrev._kernels.common.simd cimport splat, vec
from fastrev._kernels.text.document_bags cimport Batch, DocumentBags, Run

import numpy as np

from fastrev._kernels.common.arrays import (
    aligned_zeros,
    even_cuts,
    padded_copy,
    require,
    require_indexes,
)
from fastrev._kernels.common.crew import run_job

TOKENS_PER_TASK = 100_000
# Each task of X^T @ table fills a table of all the words.
MOST_TASKS = 16

# One task. The tables have rows of `vectors` vectors.
ctypedef struct Task:
    const Batch *batches  # all of them
    const int64_t *documents  # the document of each row of X
    int64_t first  # the task has the rows [first, stop)
    int64_t stop
    vec *of_documents
    vec *of_words
    int vectors
    bint is_by_word  # which of the two is written

cdef extern from * nogil:
    "DISPATCH_CYTHON(run_product)"
    double run_product(void *job, bint avx2)


cdef inline void multiply_run(
    const Task *job, const int32_t *words, Run run, vec *of_document, int n, int start, int vectors
) noexcept nogil:
    """Add one run's terms, in n of the tables' vectors from `start` on."""
    cdef float root = sqrtf(run.count)
    cdef vec *of_words = job.of_words + start
    cdef vec[2] sums
    cdef int word, v
    if job.is_by_word:
        for v in range(n):
            sums[v] = root * of_document[start + v]
        for word in range(run.n_words):
            for v in range(n):
                of_words[<int64_t> words[word] * vectors + v] += sums[v]
    else:
        for v in range(n):
            sums[v] = splat(0)
        for word in range(run.n_words):
            for v in range(n):
                sums[v] += of_words[<int64_t> words[word] * vectors + v]
        for v in range(n):
            of_document[start + v] += root * sums[v]


cdef inline double product_body "run_product_body"(void *task) noexcept nogil:
    cdef Task job = (<Task *> task)[0]
    cdef const Batch *batch = job.batches
    cdef const int32_t *words
    cdef vec *of_document
    cdef int64_t row, document, n
    cdef int pair
    cdef int last = job.vectors - 1
    for row in range(job.first, job.stop):
        while job.documents[row] >= batch.first_document + batch.n_documents:
            batch += 1
        document = job.documents[row] - batch.first_document
        words = batch.words + batch.starts[document].word
        of_document = job.of_documents + row * job.vectors
        for n in range(batch.starts[document].run, batch.starts[document + 1].run):
            # Two vectors are a cache line.
            for pair in range(job.vectors // 2):
                multiply_run(&job, words, batch.runs[n], of_document, 2, 2 * pair, job.vectors)
            if job.vectors % 2:
                multiply_run(&job, words, batch.runs[n], of_document, 1, last, job.vectors)
            words += batch.runs[n].n_words
    return 0


@cython.final
cdef class RootCounts(Job):
    """X, which has a row for each of some documents and a column for each word."""

    cdef DocumentBags bags
    cdef const int64_t[::1] documents
    cdef const int64_t[:, ::1] cuts
    cdef object team
    cdef readonly tuple shape
    # The present product. If it is by word, each task has a table of words.
    cdef bint is_by_word
    cdef float[:, ::1] of_documents
    cdef float[:, :, ::1] of_words
    cdef object word_tables  # kept from one product to the next, since fresh memory is slow

    def __cinit__(self, DocumentBags bags not None, documents, team):
        documents = np.array(documents, np.int64)
        require_indexes(documents, len(bags.document_lengths), "documents")
        require((np.diff(documents) > 0).all(), "documents are out of order")
        tokens_before = np.r_[0, np.cumsum(bags.document_lengths[documents])]
        self.n_tasks = min(1 + tokens_before.max() // TOKENS_PER_TASK, MOST_TASKS)
        self.cuts = np.array(even_cuts(tokens_before, self.n_tasks), np.int64)
        self.bags = bags
        self.documents = documents
        self.team = team
        self.shape = len(documents), len(bags.word_counts)

    def by_word(self, of_documents):
        """X^T @ of_documents."""
        require(len(of_documents) == self.shape[0], "the table has the wrong shape")
        self.is_by_word = True
        self.of_documents = padded_copy(of_documents)
        shape = self.n_tasks, self.shape[1], self.of_documents.shape[1]
        if self.word_tables is None or self.word_tables.shape != shape:
            self.word_tables = aligned_zeros(*shape)
        self.of_words = self.word_tables
        run_job(self, self.team)
        return self.word_tables.sum(axis=0)[:, :of_documents.shape[1]]

    def by_document(self, of_words):
        """X @ of_words."""
        require(len(of_words) == self.shape[1], "the table has the wrong shape")
        self.is_by_word = False
        self.of_words = padded_copy(of_words)[None]
        self.of_documents = product = aligned_zeros(self.shape[0], self.of_words.shape[2])
        run_job(self, self.team)
        return product[:, :of_words.shape[1]]

    cdef void work(self, Py_ssize_t task, int worker) noexcept nogil:
        cdef Task job
        job.batches = self.bags.batches
        job.documents = &self.documents[0]
        job.first = self.cuts[task, 0]
        job.stop = self.cuts[task, 1]
        job.of_documents = <vec *> &self.of_documents[0, 0]
        job.of_words = <vec *> &self.of_words[task if self.is_by_word else 0, 0, 0]
        job.vectors = self.of_documents.shape[1] // LANES
        job.is_by_word = self.is_by_word
        if self.is_by_word:
            memset(job.of_words, 0, self.of_words.shape[1] * job.vectors * sizeof(vec))
        run_product(&job, use_avx2())
