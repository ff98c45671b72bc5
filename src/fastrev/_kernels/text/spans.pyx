"""Texts as spans of one shared token array, read through a vocabulary."""

import numpy as np

from fastrev._kernels.common.arrays import require, require_indexes

# The columns of a bag of words.
cdef enum:
    WORD, COUNT, BAG_COLUMNS


cdef class Spans:
    """Text n is tokens[starts[n]:stops[n]], and `word_of` maps a token to a word or to -1."""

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
        # As an unsigned number a negative token is too large, so one pass over them is enough.
        largest = np.asarray(tokens).view(np.uint32).max(initial=0)
        require(not len(tokens) or largest < min(len(word_of), 2**31), "tokens are out of range")
        require_indexes(word_of, n_words, "words", lowest=-1)
        self.tokens = tokens
        self.starts = starts
        self.stops = stops
        self.word_of = word_of
        self.n_texts = starts.shape[0]
        self.n_words = n_words
        self.longest = self.lengths.max(initial=0)

    def count_words(self, Py_ssize_t first, Py_ssize_t last, int64_t[::1] out not None):
        """Add to `out` how often each word occurs in the texts range(first, last)."""
        require(0 <= first <= last <= self.n_texts and out.shape[0] == self.n_words, "sizes")
        cdef Py_ssize_t text, position
        cdef int32_t word
        with nogil:
            for text in range(first, last):
                for position in range(self.starts[text], self.stops[text]):
                    word = self.word_of[self.tokens[position]]
                    if word >= 0:
                        out[word] += 1

    def bags(self, const int64_t[::1] texts not None, const int64_t[::1] offsets not None):
        """Bags of words, where document d joins texts[offsets[d]:offsets[d + 1]]."""
        require(offsets.shape[0] and (np.diff(offsets) >= 0).all(), "offsets decrease")
        require_indexes(offsets, texts.shape[0] + 1, "offsets")
        cdef Py_ssize_t n_documents = offsets.shape[0] - 1
        used_texts = np.asarray(texts[offsets[0]:offsets[n_documents]])
        require_indexes(used_texts, self.n_texts, "texts")

        most_entries = min(self.lengths[used_texts].sum(), n_documents * self.n_words)
        entries_array = np.empty((most_entries + 1, BAG_COLUMNS), np.int32)
        sizes_array = np.empty(n_documents, np.int64)
        cdef int32_t[:, ::1] entries = entries_array
        cdef int64_t[::1] sizes = sizes_array
        cdef int32_t[::1] slots = np.zeros(self.n_words + 1, np.int32)
        cdef int32_t *counts = &slots[1]  # in the current document, with a place for the word -1
        cdef Py_ssize_t n_entries = 0
        cdef Py_ssize_t document, first_entry, entry, n, text, position
        cdef int32_t word
        with nogil:
            for document in range(n_documents):
                first_entry = n_entries
                slots[0] = 1  # so a skipped token is never new
                for n in range(offsets[document], offsets[document + 1]):
                    text = texts[n]
                    for position in range(self.starts[text], self.stops[text]):
                        word = self.word_of[self.tokens[position]]
                        # Written always and kept only if new, which needs no branch.
                        entries[n_entries, WORD] = word
                        n_entries += counts[word] == 0
                        counts[word] += 1
                for entry in range(first_entry, n_entries):
                    word = entries[entry, WORD]
                    entries[entry, COUNT] = counts[word]
                    counts[word] = 0
                sizes[document] = n_entries - first_entry
        return sizes_array, entries_array[:n_entries].copy()

    def gather(self, const int64_t[::1] texts not None, int64_t longest):
        """The words of the first `longest` tokens of each of the texts, end to end."""
        require_indexes(texts, self.n_texts, "texts")
        require(longest >= 0, "the length is negative")
        n_tokens = np.minimum(self.lengths[np.asarray(texts)], longest).sum()
        words_array = np.empty(n_tokens, np.int32)
        cdef int32_t[::1] words = words_array
        cdef Py_ssize_t n_written = 0
        cdef Py_ssize_t n, start, length, position
        with nogil:
            for n in range(texts.shape[0]):
                start = self.starts[texts[n]]
                length = min(self.stops[texts[n]] - start, longest)
                for position in range(start, start + length):
                    words[n_written] = self.word_of[self.tokens[position]]
                    n_written += 1
        return words_array
