"""The reviews of some pairs, checked and without their empty slots. The .pyi has the shapes."""

from libc.stdint cimport uint32_t

import numpy as np

from fastrev._kernels.common.arrays import require

ctypedef struct Corpus:
    const int32_t *tokens
    int64_t n_tokens
    const int64_t *first_token
    int64_t n_reviews


cdef inline bint find_review(
    Review *out, const Corpus *corpus, int64_t review, int64_t n_words
) noexcept nogil:
    """Whether the review, its bounds and its tokens are all in range."""
    if review >= corpus.n_reviews:
        return False
    cdef int64_t start = corpus.first_token[review]
    cdef int64_t end = corpus.first_token[review + 1]
    if not 0 <= start <= end <= corpus.n_tokens:
        return False
    cdef uint32_t limit = n_words
    cdef int is_outside = 0
    cdef int64_t t
    for t in range(start, end):
        is_outside |= <uint32_t>corpus.tokens[t] >= limit
    out[0] = Review(corpus.tokens + start, end - start)
    return not is_outside


cdef class PairReviews:
    """The reviews in the filled slots of some pairs."""

    def __cinit__(self, sides, int64_t n_words):
        require(len(sides) == 2 and 0 < n_words < 2**31, "two sides and some words are needed")
        slots = [side_slots for _, _, side_slots in sides]
        require(len(slots[0]) == len(slots[1]), "the sides have different numbers of pairs")
        self.n_pairs = len(slots[0])
        self.n_words = n_words
        cdef char[::1] reviews = np.empty((slots[0].size + slots[1].size) * sizeof(Review), np.int8)
        cdef int64_t[::1] first = np.zeros(2 * self.n_pairs + 1, np.int64)
        self.reviews = <Review *>&reviews[0]
        self.first = &first[0]
        self.arrays = [reviews, first]
        self.add_reviews(sides)

    cdef add_reviews(self, sides):
        cdef Corpus corpora[2]
        cdef const int64_t *all_slots[2]
        cdef const int32_t[::1] tokens
        cdef const int64_t[::1] first_token
        cdef const int64_t[:, ::1] slots
        cdef int64_t side, pair, slot, review, count
        for side in range(2):
            tokens, first_token, slots = sides[side]
            require(tokens is not None and first_token is not None, "arrays are missing")
            corpora[side] = Corpus(&tokens[0], len(tokens), &first_token[0], len(first_token) - 1)
            all_slots[side] = &slots[0, 0]
            self.n_slots[side] = slots.shape[1]
            self.arrays += [tokens, first_token, slots]

        for pair in range(self.n_pairs):
            for side in range(2):
                for slot in range(self.n_slots[side]):
                    review = all_slots[side][pair * self.n_slots[side] + slot]
                    if review < 0:
                        break
                    if not find_review(
                        &self.reviews[self.n_reviews], &corpora[side], review, self.n_words
                    ):
                        require(False, "a review or a token is out of range")
                    self.n_tokens += self.reviews[self.n_reviews].length
                    self.longest = max(self.longest, self.reviews[self.n_reviews].length)
                    self.n_reviews += 1
                self.first[2 * pair + side + 1] = self.n_reviews
                count = self.n_reviews - self.first[2 * pair + side]
                self.most = max(self.most, count)

    cdef number_words(self):
        """Find the distinct tokens, and give each its place among them."""
        # It first holds each token's count, which may stop short of the truth but is never zero.
        cdef int32_t[::1] place_of = np.zeros(self.n_words, np.int32)
        cdef int64_t room = min(self.n_tokens, self.n_words) + 1
        cdef int64_t[::1] distinct = np.empty(room, np.int64)
        cdef int64_t[::1] counts = np.empty(room, np.int64)
        cdef int64_t n_distinct = 0
        cdef int64_t n, t, token
        cdef int32_t count
        cdef Review review
        with nogil:
            for n in range(self.n_reviews):
                review = self.reviews[n]
                for t in range(review.length):
                    count = place_of[review.tokens[t]]
                    place_of[review.tokens[t]] = count + (count < 2**30)
            for token in range(self.n_words):
                count = place_of[token]
                distinct[n_distinct] = token
                counts[n_distinct] = count
                place_of[token] = n_distinct
                n_distinct += count > 0
        self.place_of = place_of
        self.counts = counts[:n_distinct]
        self.distinct = np.asarray(distinct[:n_distinct])
