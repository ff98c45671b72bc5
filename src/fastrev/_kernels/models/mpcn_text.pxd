from libc.stdint cimport int32_t, int64_t

ctypedef struct Review:
    const int32_t *tokens
    int64_t length


cdef class PairReviews:
    cdef int64_t n_pairs
    cdef int64_t n_words  # every token is below this
    cdef int64_t n_slots[2]
    cdef int64_t n_reviews
    cdef int64_t n_tokens
    cdef int64_t longest  # the most tokens in a review
    cdef int64_t most  # the most reviews on one side of a pair
    # Pair n has the reviews from first[2 n] for its user, and from first[2 n + 1] for its item.
    cdef Review *reviews
    cdef int64_t *first
    cdef list arrays  # they own the memory

    # These three are set by `number_words`.
    cdef object distinct  # the tokens that occur, in rising order
    cdef int32_t[::1] place_of  # each token's place in `distinct`
    cdef int64_t[::1] counts  # how often each of `distinct` occurs

    cdef add_reviews(self, sides)
    cdef number_words(self)
