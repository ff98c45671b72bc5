"""Texts as spans of one shared token array, read through a vocabulary."""

import numpy as np

from fastrev._kernels.common.arrays import require, require_indexes


cdef class Spans:
    """Text n is tokens[starts[n]:stops[n]]. `word_of` maps a token to a word, or to -1 to skip it."""

    def __cinit__(
        self,
        const int32_t[::1] tokens not None,
        const int64_t[::1] starts not None,
        const int64_t[::1] stops not None,
        const int32_t[::1] word_of not None,
        Py_ssize_t n_words,
    ):
        require(starts.shape[0] == stops.shape[0], "spans are uneven")
        self.lengths = np.subtract(stops, starts)
        require_indexes(starts, tokens.shape[0] + 1, "starts")
        require_indexes(stops, tokens.shape[0] + 1, "stops")
        require_indexes(self.lengths, 2**31, "lengths")
        require_indexes(tokens, word_of.shape[0], "tokens")
        require_indexes(word_of, n_words, "words", -1)
        self.tokens, self.starts, self.stops, self.word_of = tokens, starts, stops, word_of
        self.n_texts, self.n_words = starts.shape[0], n_words
        self.longest = self.lengths.max(initial=0)

    def count_words(self, Py_ssize_t first, Py_ssize_t last, int64_t[::1] out not None):
        """Add to `out` how often each word occurs in the texts from `first` up to `last`."""
        require(0 <= first <= last <= self.n_texts and out.shape[0] == self.n_words, "sizes")
        cdef Py_ssize_t text, n
        cdef int32_t word
        with nogil:
            for text in range(first, last):
                for n in range(self.starts[text], self.stops[text]):
                    word = self.word_of[self.tokens[n]]
                    if word >= 0:
                        out[word] += 1

    def bags(self, const int64_t[::1] texts not None, const int64_t[::1] offsets not None):
        """Bags of words, where document d joins texts[offsets[d]:offsets[d + 1]].

        Returns each document's number of distinct words, and their (word, count) rows end to end.
        """
        require(offsets.shape[0] and (np.diff(offsets) >= 0).all(), "offsets decrease")
        require_indexes(offsets, texts.shape[0] + 1, "offsets")
        chosen = np.asarray(texts[offsets[0]:offsets[offsets.shape[0] - 1]])
        require_indexes(chosen, self.n_texts, "texts")
        cdef Py_ssize_t n_documents = offsets.shape[0] - 1, document, at, n, first, found = 0
        room = min(self.lengths[chosen].sum(), n_documents * self.n_words)
        pairs, sizes = np.empty((room + 1, 2), np.int32), np.empty(n_documents, np.int64)
        cdef int32_t[:, ::1] pair = pairs
        cdef int64_t[::1] size = sizes
        cdef int32_t[::1] counts = np.zeros(self.n_words, np.int32)
        cdef int32_t word
        with nogil:
            for document in range(n_documents):
                first = found
                for at in range(offsets[document], offsets[document + 1]):
                    for n in range(self.starts[texts[at]], self.stops[texts[at]]):
                        word = self.word_of[self.tokens[n]]
                        if word >= 0:
                            pair[found, 0] = word
                            found += counts[word] == 0
                            counts[word] += 1
                for n in range(first, found):
                    pair[n, 1] = counts[pair[n, 0]]
                    counts[pair[n, 0]] = 0
                size[document] = found - first
        return sizes, pairs[:found].copy()

    def gather(self, const int64_t[::1] texts not None, int64_t longest):
        """The first `longest` words of each of the texts, end to end; -1 is any other word."""
        require_indexes(texts, self.n_texts, "texts")
        require(longest >= 0, "the length is negative")
        words = np.empty(np.minimum(self.lengths[np.asarray(texts)], longest).sum(), np.int32)
        cdef int32_t[::1] out = words
        cdef Py_ssize_t at, n, start, found = 0
        with nogil:
            for at in range(texts.shape[0]):
                start = self.starts[texts[at]]
                for n in range(start, start + min(self.stops[texts[at]] - start, longest)):
                    out[found] = self.word_of[self.tokens[n]]
                    found += 1
        return words
