"""A batch of documents packed for the neural models' text layers. textcnn.pyi gives the shapes."""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from fastrev._kernels.common.cpu cimport LANES, use_avx2, use_avx512
from fastrev._kernels.common.simd cimport next_cache_line

import numpy as np

from fastrev._kernels.common.arrays import padded, require, require_indexes

cdef extern from "textcnn.h" nogil:
    enum:
        WIDTH
        GAP
        WORDS_AHEAD
    ctypedef struct Packed:
        const int32_t *words
        const int64_t *starts
        int64_t n_documents
        int64_t n_words
        int64_t depth
        const float *vectors
    ctypedef struct SlabJob:
        Packed text
        int64_t stride
        const float *filters
        float *scratch
        float *best
        int32_t *winners
    ctypedef struct BackwardJob:
        Packed text
        int64_t first_filter
        int64_t end_filter
        int64_t n_filters
        const float *gradient
        const int32_t *winners
        const float *filters
        float *out
    ctypedef struct SumJob:
        Packed text
        const float *gradient
        float *out
    ctypedef struct AlignJob:
        Packed text
        const int64_t *slots
        const float *probes
        int64_t n_rows
        int64_t n_slots
        int64_t length
        float *out
    double pool_slab(SlabJob *job, bint avx2)
    void pool_wide_slab(SlabJob *job)
    double add_filter_gradient(BackwardJob *job, bint avx2)
    double add_vector_gradient(BackwardJob *job, bint avx2)
    double sum_words(SumJob *job, bint avx2)
    double add_sum_gradient(SumJob *job, bint avx2)
    double align_words(AlignJob *job, bint avx2)

# The columns of `spans`.
cdef enum:
    START
    LENGTH
    SKIP_AT
    N_SKIPPED
    N_SPAN_COLUMNS

cdef enum:
    # Below this many words or windows, waking a thread costs more than it saves.
    WORTH_THREADS = 10_000


cdef inline int64_t span_end(const int64_t *span) noexcept nogil:
    """The position after the last token that a span reads."""
    cdef int64_t length = span[<Py_ssize_t> LENGTH]
    cdef bint skips = span[<Py_ssize_t> SKIP_AT] < length
    return span[<Py_ssize_t> START] + length + skips * span[<Py_ssize_t> N_SKIPPED]


cdef class Documents:
    """A copy of some documents, in which the distinct words are numbered afresh."""

    cdef readonly int32_t[::1] words
    cdef readonly int64_t[::1] starts
    cdef Py_ssize_t n_documents
    cdef readonly object distinct

    def __cinit__(
        self,
        const int32_t[::1] tokens not None,
        const int64_t[:, ::1] spans not None,
        int32_t n_words,
    ):
        require(spans.shape[1] == N_SPAN_COLUMNS and n_words > 0, "spans have four columns")
        self.n_documents = spans.shape[0]
        self.starts = np.empty(self.n_documents + 1, np.int64)
        require(self.lay_out(spans, tokens.shape[0]), "spans are out of range")
        require(self.starts[self.n_documents] < 2**31, "the batch is too long")
        self.words = np.empty(self.starts[self.n_documents] + WORDS_AHEAD, np.int32)
        self.distinct = self.copy_words(tokens, spans, n_words)

    cdef bint lay_out(self, const int64_t[:, ::1] spans, int64_t n_tokens) noexcept:
        """Fill `starts`, and say whether every span lies within the tokens."""
        cdef const int64_t *span
        cdef Py_ssize_t d, column
        self.starts[0] = GAP
        for d in range(self.n_documents):
            span = &spans[d, 0]
            for column in range(N_SPAN_COLUMNS):
                if not 0 <= span[column] <= n_tokens:
                    return False
            if span_end(span) > n_tokens:
                return False
            self.starts[d + 1] = self.starts[d] + span[<Py_ssize_t> LENGTH] + GAP
        return True

    cdef copy_words(self, const int32_t[::1] tokens, const int64_t[:, ::1] spans, int32_t n_words):
        """Fill `words` with the tokens' new numbers, and return the token of each number."""
        # NumPy would give up the GIL for each array of zeros, and wait to get it back.
        distinct = np.empty(n_words + 1, np.int64)
        cdef int64_t[::1] token_of = distinct
        cdef int32_t[::1] numbers = np.empty(n_words, np.int32)
        cdef int32_t *number_of = &numbers[0]  # 0 until the token is met
        cdef Py_ssize_t n_distinct = 1
        cdef Py_ssize_t d, t, length, skip_at, n_skipped
        cdef int32_t token, number
        cdef const int32_t *source
        cdef int32_t *out
        cdef bint is_new
        cdef bint in_range = True
        with nogil:
            memset(number_of, 0, n_words * sizeof(int32_t))
            memset(&self.words[0], 0, self.words.shape[0] * sizeof(int32_t))
            token_of[0] = 0
            for d in range(self.n_documents):
                source = &tokens[spans[d, <Py_ssize_t> START]]
                length = spans[d, <Py_ssize_t> LENGTH]
                skip_at = spans[d, <Py_ssize_t> SKIP_AT]
                n_skipped = spans[d, <Py_ssize_t> N_SKIPPED]
                out = &self.words[self.starts[d]]
                for t in range(length):
                    token = source[t + n_skipped if t >= skip_at else t]
                    if not 0 < token < n_words:
                        in_range = False
                        break
                    # A new token takes the next number. This is written without a branch, which
                    # new tokens would keep mispredicting: the mask -is_new has all bits or none.
                    number = number_of[token]
                    is_new = number == 0
                    number |= n_distinct & -<Py_ssize_t> is_new
                    token_of[n_distinct] = token
                    number_of[token] = number
                    out[t] = number
                    n_distinct += is_new
        require(in_range, "tokens are out of range")
        return distinct[:n_distinct]

    cdef Packed packed(self, const float[:, ::1] vectors) except *:
        require(vectors is not None and vectors.shape[0] == len(self.distinct), "one row a word")
        return Packed(
            words=&self.words[0],
            starts=&self.starts[0],
            n_documents=self.n_documents,
            n_words=vectors.shape[0],
            depth=vectors.shape[1],
            vectors=&vectors[0, 0],
        )

    def pool(self, const float[:, ::1] vectors, filters, team):
        """Each filter's largest response in each document, and the window that gave it."""
        cdef Packed text = self.packed(vectors)
        n_filters = len(filters)
        require(filters.shape[1:] == (WIDTH, text.depth), "filters have the wrong shape")
        cdef Py_ssize_t stride = padded(n_filters)
        cdef Py_ssize_t slab_width = 2 * LANES if use_avx512() else LANES

        filter_columns = np.zeros((text.depth, WIDTH, stride), np.float32)
        filter_columns[:, :, :n_filters] = filters.T
        best = np.empty((self.n_documents, stride), np.float32)
        winners = np.empty(best.shape, np.int32)
        cdef const float[:, :, ::1] all_filters = filter_columns
        cdef float[:, ::1] all_best = best
        cdef int32_t[:, ::1] all_winners = winners

        # The threads draw slabs from one iterator, so that each needs scratch space only once.
        slab_starts = range(0, stride, slab_width)
        waiting = iter(slab_starts)
        scratch_rows = text.depth + text.n_words + LANES + 1  # the last is room for alignment

        def pool_waiting_slabs(_):
            cdef float[::1] scratch = np.empty(scratch_rows * WIDTH * slab_width, np.float32)
            cdef Py_ssize_t first
            cdef SlabJob job
            job.text = text
            job.stride = stride
            job.scratch = <float *> next_cache_line(&scratch[0])
            for first in waiting:
                job.filters = &all_filters[0, 0, first]
                job.best = &all_best[0, first]
                job.winners = &all_winners[0, first]
                with nogil:
                    if min(slab_width, stride - first) > LANES:
                        pool_wide_slab(&job)
                    else:
                        pool_slab(&job, use_avx2())

        n_threads = min(team.size, len(slab_starts)) if self.words.shape[0] > WORTH_THREADS else 1
        team.map(pool_waiting_slabs, range(n_threads))
        return (
            np.ascontiguousarray(best[:, :n_filters]),
            np.ascontiguousarray(winners[:, :n_filters]),
        )

    cdef BackwardJob backward_job(
        self,
        const float[:, ::1] vectors,
        const float[:, ::1] gradient,
        const int32_t[:, ::1] winners,
    ) except *:
        """A job for all the filters, which has no `filters` and no `out` yet."""
        require(gradient is not None and winners is not None, "arrays are missing")
        cdef int64_t n_filters = gradient.shape[1]
        shape = self.n_documents, n_filters
        require(np.shape(gradient) == np.shape(winners) == shape, "gradient and winners differ")
        require_indexes(winners, self.starts[self.n_documents] - WIDTH + 1, "winners")
        return BackwardJob(
            text=self.packed(vectors),
            first_filter=0,
            end_filter=n_filters,
            n_filters=n_filters,
            gradient=&gradient[0, 0],
            winners=&winners[0, 0],
            filters=NULL,
            out=NULL,
        )

    def filter_gradient(self, vectors, gradient, winners, team):
        """The gradient of sum(gradient * best) in the filters."""
        cdef BackwardJob whole = self.backward_job(vectors, gradient, winners)
        result = np.zeros((whole.n_filters, WIDTH, whole.text.depth), np.float32)
        cdef float[:, :, ::1] out = result
        whole.out = &out[0, 0, 0]
        n_parts = team.size if gradient.size > WORTH_THREADS else 1

        def add_part(part):
            cdef BackwardJob job = whole
            job.first_filter = whole.n_filters * part // n_parts
            job.end_filter = whole.n_filters * (part + 1) // n_parts
            with nogil:
                add_filter_gradient(&job, use_avx2())

        team.map(add_part, range(n_parts))
        return result

    def vector_gradient(self, vectors, const float[:, :, ::1] filters not None, gradient, winners):
        """The gradient of sum(gradient * best) in the word vectors."""
        cdef BackwardJob job = self.backward_job(vectors, gradient, winners)
        require(np.shape(filters) == (job.n_filters, WIDTH, job.text.depth), "filters")
        result = np.zeros_like(vectors)
        cdef float[:, ::1] out = result
        job.filters = &filters[0, 0, 0]
        job.out = &out[0, 0]
        with nogil:
            add_vector_gradient(&job, use_avx2())
        result[0] = 0
        return result

    def sums(self, vectors):
        """Each document's sum of word vectors."""
        cdef Packed text = self.packed(vectors)
        result = np.zeros((self.n_documents, text.depth), np.float32)
        cdef float[:, ::1] out = result
        cdef SumJob job = SumJob(text=text, gradient=NULL, out=&out[0, 0])
        with nogil:
            sum_words(&job, use_avx2())
        return result

    def sums_gradient(self, vectors, const float[:, ::1] gradient not None):
        """The gradient of sum(gradient * sums) in the word vectors."""
        cdef Packed text = self.packed(vectors)
        shape = self.n_documents, text.depth
        require(np.shape(gradient) == shape, "gradient has the wrong shape")
        result = np.zeros(vectors.shape, np.float32)
        cdef float[:, ::1] out = result
        cdef SumJob job = SumJob(text=text, gradient=&gradient[0, 0], out=&out[0, 0])
        with nogil:
            add_sum_gradient(&job, use_avx2())
        return result

    def align(
        self,
        vectors,
        const int64_t[:, ::1] slots not None,
        const float[:, :, ::1] probes not None,
        team,
    ):
        """Multiply the documents in `slots` with their row's probes, position by position."""
        cdef Packed text = self.packed(vectors)
        require_indexes(slots, self.n_documents, "slots", -1)
        require(probes.shape[0] == slots.shape[0] and probes.shape[2] == text.depth, "probes")
        result = np.zeros(np.shape(slots), np.float32)
        cdef float[:, ::1] out = result
        cdef AlignJob whole = AlignJob(
            text=text,
            slots=&slots[0, 0],
            probes=&probes[0, 0, 0],
            n_rows=slots.shape[0],
            n_slots=slots.shape[1],
            length=probes.shape[1],
            out=&out[0, 0],
        )
        n_parts = team.size if result.size * whole.length > WORTH_THREADS else 1

        def align_part(part):
            cdef int64_t first = whole.n_rows * part // n_parts
            cdef int64_t end = whole.n_rows * (part + 1) // n_parts
            cdef AlignJob job = whole
            job.n_rows = end - first
            job.slots += first * job.n_slots
            job.probes += first * job.length * job.text.depth
            job.out += first * job.n_slots
            with nogil:
                align_words(&job, use_avx2())

        team.map(align_part, range(n_parts))
        return result
