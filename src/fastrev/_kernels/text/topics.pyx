"""Topic sampling for documents whose topic proportions and word distributions are given."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from fastrev._kernels.common.cpu cimport LANES, use_avx2
from fastrev._kernels.text.spans cimport Spans

import queue
import threading

import numpy as np

from fastrev._kernels.common.arrays import aligned_zeros, even_cuts, padded, require, require_width
from fastrev._kernels.common.codes import grouped

cdef extern from "topics.h" nogil:
    enum:
        COUNT_BITS
        MAX_COUNT
    ctypedef struct TopicJob:
        const uint32_t *entries
        const int64_t *offsets
        int64_t n_documents
        int64_t first_document
        const float *theta
        const float *phi
        int32_t *document_tails
        int32_t *word_tails
        int vectors
        uint64_t seed
    double draw_topics(TopicJob *job, bint avx2)

TOKENS_PER_TASK = 200_000

cdef enum:
    MOST_WORDS = 1 << (32 - COUNT_BITS)

# The columns of what Spans.bags returns.
cdef enum:
    WORD, COUNT


def _padded_copy(table):
    """The table in float32, with its rows padded to whole vectors."""
    copy = aligned_zeros(len(table), padded(table.shape[1]))
    copy[:, :table.shape[1]] = table
    return copy


def _counts_from_tails(tails, totals, n_topics):
    """Each row's tokens in topic k, from its total and tails[:, k], its tokens above topic k."""
    at_least = np.zeros((len(tails), n_topics + 1), np.int32)
    at_least[:, 0] = totals
    at_least[:, 1:n_topics] = tails[:, :n_topics - 1]
    return at_least[:, :n_topics] - at_least[:, 1:]


@cython.final
cdef class _Batch:
    """The bags of consecutive documents, in four bytes an entry: one task's worth of work."""

    cdef Py_ssize_t first_document
    cdef const int64_t[::1] offsets  # (n_documents + 1,): where each bag starts
    cdef const uint32_t[::1] entries  # as topics.h describes them

    cdef draw(
        self,
        const float[:, ::1] theta,
        const float[:, ::1] phi,
        int32_t[:, ::1] document_tails,
        int32_t[:, ::1] word_tails,
        uint64_t seed,
    ):
        """Draw every token's topic, and add to both tables of tails. All four span the corpus."""
        cdef TopicJob job = TopicJob(
            entries=&self.entries[0],
            offsets=&self.offsets[0],
            n_documents=self.offsets.shape[0] - 1,
            first_document=self.first_document,
            theta=&theta[self.first_document, 0],
            phi=&phi[0, 0],
            document_tails=&document_tails[self.first_document, 0],
            word_tails=&word_tails[0, 0],
            vectors=theta.shape[1] // LANES,
            seed=seed,
        )
        with nogil:
            draw_topics(&job, use_avx2())


cdef _Batch pack_bags(
    Py_ssize_t first_document,
    const int64_t[::1] sizes,
    const int32_t[:, ::1] bags,
    int64_t[::1] document_lengths,
    int64_t[::1] word_counts,
):
    """Pack what Spans.bags returns, and add its tokens to `document_lengths` and `word_counts`."""
    cdef Py_ssize_t n_entries = bags.shape[0]
    cdef Py_ssize_t row
    for row in range(bags.shape[0]):
        n_entries += (bags[row, COUNT] - 1) // MAX_COUNT
    cdef int64_t[::1] offsets = np.zeros(sizes.shape[0] + 1, np.int64)
    cdef uint32_t[::1] entries = np.empty(n_entries, np.uint32)

    cdef Py_ssize_t first_row = 0
    cdef Py_ssize_t n_written = 0
    cdef Py_ssize_t document
    cdef uint32_t word
    cdef int32_t n_left
    with nogil:
        for document in range(sizes.shape[0]):
            for row in range(first_row, first_row + sizes[document]):
                n_left = bags[row, COUNT]
                document_lengths[document] += n_left
                word_counts[bags[row, WORD]] += n_left
                while n_left > 0:
                    word = bags[row, WORD]
                    entries[n_written] = (word << COUNT_BITS) | min(n_left, <int32_t> MAX_COUNT)
                    n_written += 1
                    n_left -= MAX_COUNT
            first_row += sizes[document]
            offsets[document + 1] = n_written

    cdef _Batch batch = _Batch()
    batch.first_document = first_document
    batch.offsets = offsets
    batch.entries = entries
    return batch


cdef class TopicSampler:
    """Holds each document as its distinct words with counts; no topic is stored per token."""

    cdef list batches
    cdef readonly object document_lengths
    cdef readonly object word_counts

    def __cinit__(self, Spans spans not None, row_ids, Py_ssize_t n_documents, team):
        require(len(row_ids) == spans.n_texts, "every text needs a document")
        texts, text_offsets = grouped(np.asarray(row_ids, np.int32), n_documents)
        tokens_before = np.r_[0, np.cumsum(spans.lengths[texts])][text_offsets]

        require(spans.n_words <= MOST_WORDS, "there are too many words")
        self.document_lengths = np.zeros(n_documents, np.int64)
        self.word_counts = np.zeros(spans.n_words, np.int64)
        word_counts_lock = threading.Lock()

        def make_batch(documents):
            first, stop = documents
            word_counts = np.zeros(spans.n_words, np.int64)
            sizes, bags = spans.bags(texts, text_offsets[first:stop + 1])
            batch = pack_bags(first, sizes, bags, self.document_lengths[first:stop], word_counts)
            with word_counts_lock:
                self.word_counts += word_counts
            return batch

        n_tasks = 1 + tokens_before[n_documents] // TOKENS_PER_TASK
        batches = team.map(make_batch, even_cuts(tokens_before, n_tasks))
        self.batches = [batch for batch in batches if (<_Batch> batch).entries.shape[0]]
        require(self.word_counts.max(initial=0) < 2**31, "a word is too frequent to count")

    def sample(self, theta, phi, uint64_t seed, team):
        """Draw every token's topic, and return the counts by document and by word."""
        n_topics = theta.shape[1]
        require(n_topics and len(theta) == len(self.document_lengths), "theta has the wrong shape")
        require(phi.shape == (len(self.word_counts), n_topics), "phi has the wrong shape")
        require_width(padded(n_topics))
        theta = _padded_copy(theta)
        phi = _padded_copy(phi)
        document_tails = np.zeros(theta.shape, np.int32)

        # Batches share words, so each running task borrows a table of word tails to itself.
        # Integer sums do not depend on which table a batch lands in.
        n_tables = max(1, min(team.size, len(self.batches)))
        tables = np.zeros((n_tables, *phi.shape), np.int32)
        free_tables = queue.SimpleQueue()
        for table in tables:
            free_tables.put(table)

        def draw(_Batch batch):
            borrowed = free_tables.get()
            batch.draw(theta, phi, document_tails, borrowed, seed)
            free_tables.put(borrowed)

        team.map(draw, self.batches)
        by_document = _counts_from_tails(document_tails, self.document_lengths, n_topics)
        word_tails = tables.sum(axis=0, dtype=np.int32)
        by_word = _counts_from_tails(word_tails, self.word_counts, n_topics)
        return by_document, by_word
