"""Documents as bags of words, in which the words that occur equally often lie together.

A loop over one word's tokens then has the same length many times running, so the processor can
foresee where it ends, and a word's count need not be stored with it.
"""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.string cimport memset

from fastrev._kernels.text.spans cimport Spans

import threading

import numpy as np

from fastrev._kernels.common.arrays import even_cuts, require
from fastrev._kernels.common.codes import grouped

TOKENS_PER_TASK = 100_000

cdef enum:
    # Words with at least this count are few, and each has a run of its own.
    OFTEN = 16


@cython.final
cdef class _Packer:
    """Writes one batch, a document at a time."""

    cdef Spans spans
    # By word plus one, so that a skipped token needs no branch. It is zero between documents.
    cdef int32_t[::1] counts
    cdef int32_t[::1] distinct  # the present document's words plus one, as they first appear
    cdef int64_t[::1] word_counts
    cdef int32_t[::1] words
    cdef int32_t[:, ::1] runs
    cdef Start end  # of what has been written

    def __cinit__(self, Spans spans, Py_ssize_t most_words):
        self.spans = spans
        self.counts = np.zeros(spans.n_words + 1, np.int32)
        self.distinct = np.empty(spans.n_words + 1, np.int32)
        self.word_counts = np.zeros(spans.n_words, np.int64)
        self.words = np.empty(most_words, np.int32)
        self.runs = np.empty((most_words, 2), np.int32)

    cdef Py_ssize_t count(self, const int64_t *texts, Py_ssize_t n_texts) noexcept nogil:
        """Count the words of a document's texts, and return how many are distinct."""
        cdef const int32_t *tokens = &self.spans.tokens[0]
        cdef const int32_t *word_of = &self.spans.word_of[0]
        cdef int32_t *counts = &self.counts[0]
        cdef int32_t *distinct = &self.distinct[0]
        cdef Py_ssize_t n_distinct = 0
        cdef Py_ssize_t n, position, slot
        cdef int32_t count
        counts[0] = 1
        for n in range(n_texts):
            for position in range(self.spans.starts[texts[n]], self.spans.stops[texts[n]]):
                slot = word_of[tokens[position]] + 1
                count = counts[slot]
                counts[slot] = count + 1
                distinct[n_distinct] = slot  # written always and kept only if new
                n_distinct += count == 0
        return n_distinct

    cdef int64_t pack(self, Py_ssize_t n_distinct) noexcept nogil:
        """Write the counted document by a counting sort, and return its number of tokens."""
        cdef int32_t *counts = &self.counts[0]
        cdef const int32_t *distinct = &self.distinct[0]
        cdef int64_t[OFTEN + 1] places
        cdef int64_t length = 0
        cdef Py_ssize_t n, n_words
        cdef int32_t count, word
        memset(places, 0, sizeof(places))
        for n in range(n_distinct):
            places[min(counts[distinct[n]], <int32_t> OFTEN)] += 1
        for count in range(1, OFTEN + 1):
            n_words = places[count]
            places[count] = self.end.word
            self.end.word += n_words
            if n_words and count < OFTEN:
                self.add_run(count, n_words)

        for n in range(n_distinct):
            word = distinct[n] - 1
            count = counts[word + 1]
            counts[word + 1] = 0
            self.word_counts[word] += count
            length += count
            if count >= OFTEN:
                self.add_run(count, 1)
                count = OFTEN
            self.words[places[count]] = word
            places[count] += 1
        return length

    cdef inline void add_run(self, int32_t count, int32_t n_words) noexcept nogil:
        (<Run *> &self.runs[self.end.run, 0])[0] = Run(count=count, n_words=n_words)
        self.end.run += 1

    cdef list write(
        self,
        Batch *batch,
        const int64_t[::1] texts,
        const int64_t[::1] offsets,
        int64_t[::1] lengths,
    ):
        """Fill in the batch and its documents' lengths. Return the arrays that it points to."""
        cdef int64_t[:, ::1] start_table = np.zeros((batch.n_documents + 1, 2), np.int64)
        cdef Start *starts = <Start *> &start_table[0, 0]
        cdef Py_ssize_t document, n_texts
        with nogil:
            for document in range(batch.n_documents):
                n_texts = offsets[document + 1] - offsets[document]
                lengths[document] = self.pack(self.count(&texts[offsets[document]], n_texts))
                starts[document + 1] = self.end
        cdef const int32_t[:, ::1] runs = np.array(self.runs[:self.end.run])
        cdef const int32_t[::1] words = np.array(self.words[:self.end.word])
        batch.starts = starts
        batch.runs = <const Run *> &runs[0, 0]
        batch.words = &words[0]
        return [start_table, runs, words]


@cython.final
cdef class DocumentBags:
    """Each document's distinct words, with their counts."""

    def __cinit__(self, Spans spans not None, row_ids, Py_ssize_t n_documents, team):
        require(len(row_ids) == spans.n_texts, "every text needs a document")
        texts, text_offsets = grouped(np.asarray(row_ids, np.int32), n_documents)
        tokens_before = np.r_[0, np.cumsum(spans.lengths[texts])][text_offsets]
        require(np.diff(tokens_before).max(initial=0) < 2**31 - 1, "a document is too long")
        cuts = even_cuts(tokens_before, 1 + tokens_before[n_documents] // TOKENS_PER_TASK)

        self.n_batches = len(cuts)
        self.batches = <Batch *> PyMem_Calloc(self.n_batches, sizeof(Batch))
        if not self.batches:
            raise MemoryError
        self.document_lengths = np.zeros(n_documents, np.int64)
        self.word_counts = np.zeros(spans.n_words, np.int64)
        word_counts_lock = threading.Lock()

        def write_batch(Py_ssize_t n):
            first, stop = cuts[n]
            self.batches[n].first_document = first
            self.batches[n].n_documents = stop - first
            n_tokens = tokens_before[stop] - tokens_before[first]
            cdef _Packer packer = _Packer(spans, min(n_tokens, (stop - first) * spans.n_words))
            lengths = self.document_lengths[first:stop]
            arrays = packer.write(&self.batches[n], texts, text_offsets[first:stop + 1], lengths)
            with word_counts_lock:
                self.word_counts += packer.word_counts
            return arrays

        self.arrays_of_batches = team.map(write_batch, range(self.n_batches))

    def __dealloc__(self):
        PyMem_Free(self.batches)
