"""Topic sampling for documents whose topic proportions and word distributions are given."""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from fastrev._kernels.common.cpu cimport LANES, use_avx2
from fastrev._kernels.text.spans cimport Spans

import queue
import threading

import numpy as np

from fastrev._kernels.common.arrays import aligned_zeros, even_cuts, padded, require, require_width
from fastrev._kernels.common.codes import grouped

cdef extern from "topics.h" nogil:
    ctypedef struct TopicJob:
        const uint32_t *pairs
        const int64_t *offsets
        int64_t n_documents
        int64_t first_key
        const float *theta
        const float *phi
        int32_t *document_tails
        int32_t *word_tails
        int vectors
        uint64_t seed
    double draw_topics(TopicJob *job, bint avx2)

TOKENS_PER_TASK = 200_000


def _padded_copy(table):
    copy = aligned_zeros(len(table), padded(table.shape[1]))
    copy[:, :table.shape[1]] = table
    return copy


def _counts(tails, totals, n_topics):
    """Tokens in each topic, from the tokens above each topic."""
    edges = np.zeros((len(tails), n_topics + 1), np.int32)
    edges[:, 0], edges[:, 1:n_topics] = totals, tails[:, :n_topics - 1]
    return edges[:, :n_topics] - edges[:, 1:]


def _packed(const int64_t[::1] sizes, const int32_t[:, ::1] pairs, int64_t[::1] lengths, int64_t[::1] counts):
    """Bags in four bytes an entry, with where each starts. Adds up documents' and words' tokens."""
    cdef Py_ssize_t d, n, at = 0, found = 0, room = pairs.shape[0]
    cdef int32_t left
    for n in range(pairs.shape[0]):
        room += (pairs[n, 1] - 1) // 255
    starts, packed = np.zeros(sizes.shape[0] + 1, np.int64), np.empty(room, np.uint32)
    cdef int64_t[::1] start = starts
    cdef uint32_t[::1] out = packed
    with nogil:
        for d in range(sizes.shape[0]):
            for n in range(at, at + sizes[d]):
                left = pairs[n, 1]
                lengths[d] += left
                counts[pairs[n, 0]] += left
                while left > 0:
                    out[found] = <uint32_t> pairs[n, 0] << 8 | min(left, 255)
                    found, left = found + 1, left - 255
            at, start[d + 1] = at + sizes[d], found
    return starts, packed


cdef _draw(piece, const float[:, ::1] theta, const float[:, ::1] phi, int32_t[:, ::1] documents,
           int32_t[:, ::1] words, uint64_t seed):
    cdef Py_ssize_t first = piece[0]
    cdef const int64_t[::1] offsets = piece[1]
    cdef const uint32_t[::1] pairs = piece[2]
    cdef TopicJob job = TopicJob(
        &pairs[0], &offsets[0], offsets.shape[0] - 1, first, &theta[first, 0], &phi[0, 0],
        &documents[first, 0], &words[0, 0], theta.shape[1] // LANES, seed,
    )
    with nogil:
        draw_topics(&job, use_avx2())


cdef class TopicSampler:
    """Holds each document as its distinct words with counts; no topic is stored per token."""

    cdef list pieces
    cdef readonly object document_lengths, word_counts

    def __cinit__(self, Spans spans not None, owners, Py_ssize_t n_documents, team):
        """Document d joins the texts whose owner is d."""
        require(len(owners) == spans.n_texts, "every text needs an owner")
        texts, offsets = grouped(np.asarray(owners, np.int32), n_documents)
        tokens_before = np.r_[0, np.cumsum(spans.lengths[texts])][offsets]

        require(spans.n_words <= 2**24, "there are too many words")
        self.document_lengths = np.zeros(n_documents, np.int64)
        self.word_counts, adding = np.zeros(spans.n_words, np.int64), threading.Lock()

        def gather(cut):
            first, last = cut
            counts = np.zeros(spans.n_words, np.int64)
            bags = spans.bags(texts, offsets[first:last + 1])
            piece = first, *_packed(*bags, self.document_lengths[first:last], counts)
            with adding:
                self.word_counts += counts
            return piece

        cuts = even_cuts(tokens_before, 1 + tokens_before[n_documents] // TOKENS_PER_TASK)
        self.pieces = [piece for piece in team.map(gather, cuts) if len(piece[2])]
        require(self.word_counts.max(initial=0) < 2**31, "a word is too frequent to count")

    def sample(self, theta, phi, uint64_t seed, team):
        """Draw each token's topic k in proportion to theta[document, k] * phi[word, k].

        Returns the counts by (document, topic) and by (word, topic).
        """
        n_topics = theta.shape[1]
        require(n_topics and len(theta) == len(self.document_lengths), "theta has the wrong shape")
        require(phi.shape == (len(self.word_counts), n_topics), "phi has the wrong shape")
        require_width(padded(n_topics))
        theta, phi = _padded_copy(theta), _padded_copy(phi)
        documents = np.zeros(theta.shape, np.int32)
        # Integer sums do not depend on which thread's table a piece lands in.
        tables = np.zeros((max(1, min(team.size, len(self.pieces))), *phi.shape), np.int32)
        free = queue.SimpleQueue()
        for table in tables:
            free.put(table)

        def draw(piece):
            words = free.get()
            _draw(piece, theta, phi, documents, words, seed)
            free.put(words)

        team.map(draw, self.pieces)
        return (
            _counts(documents, self.document_lengths, n_topics),
            _counts(tables.sum(axis=0, dtype=np.int32), self.word_counts, n_topics),
        )
