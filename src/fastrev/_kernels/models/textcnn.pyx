"""A batch of documents packed for the neural models' text layers, with no padding."""

from libc.stdint cimport int32_t, int64_t

from fastrev._kernels.common.cpu cimport LANES, use_avx2, use_avx512

import numpy as np

from fastrev._kernels.common.arrays import padded, require, require_indexes

cdef extern from "textcnn.h" nogil:
    enum:
        WIDTH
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
        int64_t first
        int64_t last
        int64_t n_filters
        const float *gradient
        const int32_t *winners
        const float *filters
        float *out
    ctypedef struct BagJob:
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
    double pool_backward(BackwardJob *job, bint avx2)
    double add_bags(BagJob *job, bint avx2)
    double align_words(AlignJob *job, bint avx2)

# Below this many words or windows, waking a thread costs more than it saves.
cdef int64_t WORTH_THREADS = 10_000


cdef class Documents:
    """Methods take `vectors`, whose row n belongs to `distinct[n]`; row 0 must be zeros."""

    cdef int32_t[::1] words
    cdef int64_t[::1] starts
    cdef Py_ssize_t n_documents
    cdef readonly object distinct

    def __cinit__(
        self, const int32_t[::1] tokens not None, const int64_t[:, ::1] spans not None, int32_t n_words
    ):
        """A span is (start, length, hole, skip): `length` tokens, jumping `skip` after `hole`."""
        require(spans.shape[1] == 4 and n_words > 0, "spans have four columns")
        require_indexes(spans, tokens.shape[0] + 1, "spans")
        starts, lengths, holes, skips = np.asarray(spans).T
        require_indexes(starts + lengths + skips * (holes < lengths), tokens.shape[0] + 1, "spans")
        self.n_documents = spans.shape[0]
        self.starts = np.cumsum(np.concatenate([[2], lengths + 2]))
        require(self.starts[self.n_documents] < 2**31, "the batch is too long")
        self.words = np.zeros(self.starts[self.n_documents], np.int32)
        distinct = np.zeros(n_words + 1, np.int64)
        cdef int64_t[::1] seen = distinct
        cdef int32_t[::1] place = np.zeros(n_words, np.int32)
        cdef Py_ssize_t d, t, length, hole, skip, found = 1
        cdef int32_t token, known
        cdef const int32_t *source
        cdef int32_t *out
        cdef bint sound = True
        with nogil:
            for d in range(self.n_documents):
                source, out = &tokens[spans[d, 0]], &self.words[self.starts[d]]
                length, hole, skip = spans[d, 1], spans[d, 2], spans[d, 3]
                for t in range(length):
                    token = source[t + skip if t >= hole else t]
                    if not 0 < token < n_words:
                        sound = False
                        break
                    # Written without a branch, which new words would keep mispredicting.
                    known, seen[found] = place[token], token
                    place[token] = out[t] = known | (found & -(known == 0))
                    found += known == 0
        require(sound, "tokens are out of range")
        self.distinct = distinct[:found]

    cdef Packed packed(self, const float[:, ::1] vectors) except *:
        require(vectors is not None and vectors.shape[0] == len(self.distinct), "one row a word")
        return Packed(
            &self.words[0], &self.starts[0], self.n_documents,
            vectors.shape[0], vectors.shape[1], &vectors[0, 0],
        )

    def pool(self, const float[:, ::1] vectors, filters, team):
        """Each filter's largest response in each document, -inf if it is empty, and its winner.

        `filters` is (n_filters, 3, depth).
        """
        cdef Packed text = self.packed(vectors)
        n_filters = len(filters)
        require(filters.shape[1:] == (WIDTH, text.depth), "filters have the wrong shape")
        cdef Py_ssize_t stride = padded(n_filters), widest = 2 * LANES if use_avx512() else LANES
        columns = np.zeros((text.depth, WIDTH, stride), np.float32)
        columns[:, :, :n_filters] = filters.T
        best = np.empty((self.n_documents, stride), np.float32)
        winners = np.empty(best.shape, np.int32)
        cdef const float[:, :, ::1] all_filters = columns
        cdef float[:, ::1] all_best = best
        cdef int32_t[:, ::1] all_winners = winners
        firsts = range(0, stride, widest)
        waiting = iter(firsts)

        def work(_):
            cdef float[::1] scratch = np.empty((text.depth + text.n_words + LANES + 1) * WIDTH * widest, np.float32)
            cdef SlabJob job
            cdef Py_ssize_t first
            job.text, job.stride, job.scratch = text, stride, &scratch[-<size_t> &scratch[0] % 64 // 4]
            for first in waiting:
                job.filters = &all_filters[0, 0, first]
                job.best, job.winners = &all_best[0, first], &all_winners[0, first]
                with nogil:
                    if min(widest, stride - first) > LANES:
                        pool_wide_slab(&job)
                    else:
                        pool_slab(&job, use_avx2())

        team.map(work, range(min(team.size, len(firsts)) if self.words.shape[0] > WORTH_THREADS else 1))
        return np.ascontiguousarray(best[:, :n_filters]), np.ascontiguousarray(winners[:, :n_filters])

    def windows(self, winners):
        """The three tokens of each winning window; 0 is past the document's edge."""
        return self.distinct[np.asarray(self.words)[winners[..., None] + np.arange(WIDTH)]]

    cdef BackwardJob backward_job(
        self, const float[:, ::1] vectors, const float[:, ::1] gradient, const int32_t[:, ::1] winners
    ) except *:
        require(gradient is not None and winners is not None, "arrays are missing")
        shape = self.n_documents, gradient.shape[1]
        require(np.shape(gradient) == np.shape(winners) == shape, "gradient and winners differ")
        require_indexes(winners, self.words.shape[0] - WIDTH + 1, "winners")
        return BackwardJob(
            self.packed(vectors), 0, shape[1], shape[1], &gradient[0, 0], &winners[0, 0], NULL, NULL
        )

    def filter_gradient(self, vectors, gradient, winners, team):
        """Of sum(gradient * pooled responses), with respect to the filters."""
        cdef BackwardJob whole = self.backward_job(vectors, gradient, winners)
        result = np.zeros((whole.n_filters, WIDTH, whole.text.depth), np.float32)
        cdef float[:, :, ::1] out = result
        whole.out = &out[0, 0, 0]
        n_parts = team.size if gradient.size > WORTH_THREADS else 1

        def work(part):
            cdef BackwardJob job = whole
            job.first, job.last = whole.last * part // n_parts, whole.last * (part + 1) // n_parts
            with nogil:
                pool_backward(&job, use_avx2())

        team.map(work, range(n_parts))
        return result

    def vector_gradient(self, vectors, const float[:, :, ::1] filters not None, gradient, winners):
        """Of the same sum, with respect to the word vectors."""
        cdef BackwardJob job = self.backward_job(vectors, gradient, winners)
        require(np.shape(filters) == (job.n_filters, WIDTH, job.text.depth), "filters")
        result = np.zeros_like(vectors)
        cdef float[:, ::1] out = result
        job.filters, job.out = &filters[0, 0, 0], &out[0, 0]
        with nogil:
            pool_backward(&job, use_avx2())
        result[0] = 0
        return result

    def sums(self, vectors, const float[:, ::1] gradient=None):
        """Each document's sum of vectors; or, given that sum's gradient, the vectors' gradient."""
        cdef BagJob job = BagJob(self.packed(vectors), NULL, NULL)
        shape = self.n_documents, job.text.depth
        if gradient is not None:
            require(np.shape(gradient) == shape, "gradient has the wrong shape")
            job.gradient, shape = &gradient[0, 0], vectors.shape
        result = np.zeros(shape, np.float32)
        cdef float[:, ::1] out = result
        job.out = &out[0, 0]
        with nogil:
            add_bags(&job, use_avx2())
        return result

    def align(self, vectors, const int64_t[:, ::1] slots not None, const float[:, :, ::1] probes not None, team):
        """out[r, s] = sum over t of probes[r, t] @ the vector of word t in document slots[r, s]."""
        cdef Packed text = self.packed(vectors)
        require_indexes(slots, self.n_documents, "slots", -1)
        require((probes.shape[0], probes.shape[2]) == (slots.shape[0], text.depth), "probes")
        result = np.zeros(np.shape(slots), np.float32)
        cdef float[:, ::1] out = result
        cdef AlignJob whole = AlignJob(
            text, &slots[0, 0], &probes[0, 0, 0],
            slots.shape[0], slots.shape[1], probes.shape[1], &out[0, 0],
        )
        n_parts = team.size if result.size * whole.length > WORTH_THREADS else 1

        def work(part):
            cdef AlignJob job = whole
            cdef int64_t first = whole.n_rows * part // n_parts
            job.n_rows = whole.n_rows * (part + 1) // n_parts - first
            job.slots, job.out = whole.slots + first * job.n_slots, whole.out + first * job.n_slots
            job.probes = whole.probes + first * job.length * job.text.depth
            with nogil:
                align_words(&job, use_avx2())

        team.map(work, range(n_parts))
        return result
