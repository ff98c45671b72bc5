"""The text convolution in 16-bit fixed point, for training. fixed_point.pyi gives the shapes.

As in slab.h, each distinct word of a batch is multiplied with a slab of filters once, into a table,
and a window's response is the sum of three of its entries. A register holds twice as many of these
integers as floats, and the table takes half of the cache.
"""

from libc.math cimport fabsf, isfinite, sqrtf
from libc.stdint cimport INT16_MAX, INT16_MIN, int16_t, int32_t, int64_t, uint16_t
from libc.string cimport memcpy

from fastrev._kernels.common.cpu cimport LANES, use_avx2
from fastrev._kernels.common.simd cimport (
    SHORT_LANES,
    as_floats,
    high_product,
    ivec,
    keep_where_above,
    larger_shorts,
    next_cache_line,
    prefetch_row,
    splat_pair,
    svec,
    vec,
)

import numpy as np

from fastrev._kernels.common.arrays import aligned_zeros, require
from fastrev._kernels.models.textcnn import Documents

cdef extern from "math.h":
    const float INFINITY
    const float NAN

cdef enum:
    WIDTH = 3  # words in a window
    GAP = WIDTH - 1  # zeros between two documents
    DEEPEST = 320  # the longest word vectors, which are whole runs
    # No word vector is longer, and no response is larger. The rest is room for rounding.
    LARGEST = 31_000
    WORDS_AT_ONCE = 3  # the most words whose sums stay in registers
    WORDS_AHEAD = 12  # a word's vector is fetched this many words before its turn
    RUN_VECTORS = 4  # a word's vector is stored in whole runs of this many vectors
    RUN = 64  # the numbers in such a run
    DOCUMENTS_AT_ONCE = 16

cdef extern from *:
    const float TINY "1e-15f"  # a length whose square is still a normal float

MAX_DEPTH = DEEPEST
MAX_LENGTH = INT16_MAX - GAP
SLAB = SHORT_LANES

# A batch of documents, as `Documents` packs them, and the vectors of the whole vocabulary.
ctypedef struct Text:
    const int32_t *words  # (starts[n_documents],) places in `distinct`
    const int64_t *starts  # (n_documents + 1,) document d ends GAP before starts[d + 1]
    const int64_t *distinct  # (n_distinct,) rows of `vectors`
    int64_t n_documents
    int64_t n_distinct
    const int16_t *vectors  # (n_words, stride) x
    int64_t depth
    int64_t stride
    float unit  # what 1 stands for in a word vector

# The pointers are at the slab's first filter.
ctypedef struct SlabJob:
    Text text
    int64_t n_filters
    int64_t n_in_slab
    const float *filters  # (n_filters, WIDTH, depth)
    int16_t *table  # scratch: a row of WIDTH * n_in_slab numbers for each word, in whole vectors
    float *best  # (n_documents, n_filters) written
    int16_t *winners  # (n_documents, n_filters) written: the word at which each winner ends

ctypedef struct GradientJob:
    Text text
    int64_t first_document
    int64_t end_document
    int64_t n_filters
    const float *gradient  # (n_documents, n_filters)
    const int16_t *winners  # (n_documents, n_filters)
    float *sums  # (n_filters, WIDTH, stride) zeros, as scratch
    float *out  # (n_filters, WIDTH, depth) written

# One filter's winning windows in a few documents.
ctypedef struct Winners:
    const int16_t *rows[WIDTH][DOCUMENTS_AT_ONCE]
    float slopes[DOCUMENTS_AT_ONCE]

cdef extern from * nogil:
    """
    DISPATCH_TILED_CYTHON(pool_slab)
    DISPATCH_CYTHON(find_filter_gradient)
    """
    double pool_slab(void *job, bint avx2)
    double find_filter_gradient(void *job, bint avx2)


cdef inline int16_t to_fixed(float x) noexcept nogil:
    """The nearest odd integer. A product then loses a half on average, also where x is zero."""
    return (<int32_t>(x + <float>32768) - 32768) | 1


cdef inline float largest_response(const float *filter, int64_t depth) noexcept nogil:
    """A bound on a filter's response to vectors of length 1. It is at least twice any weight."""
    cdef float bound = 0
    cdef float heaviest = 0
    cdef float squares, weight
    cdef int64_t j, k
    for j in range(WIDTH):
        squares = 0
        for k in range(depth):
            weight = filter[j * depth + k]
            squares += weight * weight
            heaviest = max(heaviest, fabsf(weight))
        bound += sqrtf(squares)
    return max(2 * heaviest, bound) if isfinite(bound) else NAN


cdef inline void round_filters(const SlabJob *job, svec *columns, float *units) noexcept nogil:
    """Write the slab as (depth, WIDTH) vectors, and what 1 stands for in each one's response.

    The odd lanes are a step ahead of the even ones, as `fill_table` needs.
    """
    cdef int64_t depth = job.text.depth
    cdef int16_t *out = <int16_t *>columns
    cdef const float *filter
    cdef float bound, scale
    cdef int64_t f, j, k, lane, step
    for k in range(depth * WIDTH):
        columns[k] = splat_pair(0)
    for f in range(job.n_in_slab):
        filter = job.filters + f * WIDTH * depth
        bound = largest_response(filter, depth)
        # 65,534 in place of 2^16 keeps the heaviest weight within 16 bits.
        units[f] = job.text.unit * bound * <float>(65536.0 / 65534)
        if not bound > TINY:
            continue
        scale = 65534 / bound
        for j in range(WIDTH):
            lane = j * job.n_in_slab + f
            for step in range(depth):
                k = step + lane % 2
                if k == depth:
                    k = 0
                out[step * WIDTH * SHORT_LANES + lane] = to_fixed(filter[j * depth + k] * scale)


cdef inline const int16_t *row_of(const Text *text, int64_t word) noexcept nogil:
    """The vector of one of the distinct words. Past the last word, it is that word's."""
    return text.vectors + text.distinct[min(word, text.n_distinct - 1)] * text.stride


cdef inline svec spread(const int16_t *two_numbers) noexcept nogil:
    """The first number in the even lanes, and the second in the odd ones."""
    cdef int32_t pair
    memcpy(&pair, two_numbers, sizeof(pair))
    return splat_pair(pair)


cdef inline void fill_table(
    const SlabJob *job, const svec *columns, int vectors, int most_sums
) noexcept nogil:
    """table[w, j, f] = F[f, j] . x[w], in rows of this many vectors.

    Spreading 32 bits over a register takes only a load, and 16 bits take a shuffle too. So step k
    gives x[k] to the even lanes and x[k + 1] to the odd ones, which meet x[0] in the last step.
    """
    cdef Text text = job.text
    cdef svec *table = <svec *>job.table
    cdef int at_once = min(<int>WORDS_AT_ONCE, most_sums // vectors)
    cdef const int16_t *rows[WORDS_AT_ONCE]
    cdef svec sums[WORDS_AT_ONCE][WIDTH]
    cdef svec x[WORDS_AT_ONCE]
    cdef svec product
    cdef int16_t ends[2]
    cdef int64_t last = text.depth - 1
    cdef int64_t first = 0
    cdef int64_t k, w, v
    while first < text.n_distinct:
        for w in range(at_once):
            prefetch_row(row_of(&text, first + w + WORDS_AHEAD), RUN_VECTORS)
        # These loops count to a constant, for the reason that FOR_TILE gives in dispatch.h.
        for w in range(WORDS_AT_ONCE):
            rows[w] = row_of(&text, first + w)
            for v in range(vectors):
                sums[w][v] = splat_pair(0)
        for k in range(last):
            for w in range(WORDS_AT_ONCE):
                x[w] = spread(rows[w] + k)
            for v in range(vectors):
                for w in range(WORDS_AT_ONCE):
                    sums[w][v] += high_product(x[w], columns[k * WIDTH + v])
        for w in range(WORDS_AT_ONCE):
            if w < at_once:  # the compiler drops the other sums
                for v in range(vectors):
                    table[(first + w) * vectors + v] = sums[w][v]
        # Kept apart from `sums`, which Clang would otherwise hold in memory.
        for w in range(at_once):
            ends[0] = rows[w][last]
            ends[1] = rows[w][0]
            for v in range(vectors):
                product = high_product(spread(ends), columns[last * WIDTH + v])
                table[(first + w) * vectors + v] += product
        first += at_once


cdef inline svec all_lanes(int16_t x) noexcept nogil:
    return splat_pair(<uint16_t>x * <int64_t>0x10001)


cdef inline void pool_documents(const SlabJob *job, const float *units, int vectors) noexcept nogil:
    """Write each document's largest responses, -inf if it is empty, and their winners."""
    cdef const int32_t *words = job.text.words
    cdef const int16_t *left = job.table
    cdef const int16_t *middle = left + job.n_in_slab
    cdef const int16_t *right = middle + job.n_in_slab
    cdef float lost_by_rounding = <float>0.5 * WIDTH * job.text.depth
    cdef svec one_word, two_words, response, best, winner, position
    cdef svec found[2]
    cdef const int16_t *found_best = <const int16_t *>&found[0]
    cdef const int16_t *found_winner = <const int16_t *>&found[1]
    cdef int64_t d, t, f, start, stop, row, at
    for d in range(job.text.n_documents):
        start = job.text.starts[d]
        stop = job.text.starts[d + 1]  # the last windows end in the gap
        best = all_lanes(INT16_MIN)
        position = all_lanes(0)
        winner = position
        # The sums so far of the two open windows, which begin in the gap, with word 0.
        one_word = (<const svec *>left)[0]
        two_words = one_word + (<const svec *>middle)[0]
        for t in range(start, stop):
            row = <int64_t>words[t] * vectors * SHORT_LANES
            response = two_words + (<const svec *>(right + row))[0]
            two_words = one_word + (<const svec *>(middle + row))[0]
            one_word = (<const svec *>(left + row))[0]
            # Positions only rise, so the latest improvement is the largest marked position.
            winner = larger_shorts(winner, keep_where_above(response, best, position))
            best = larger_shorts(best, response)
            position += all_lanes(1)

        found[0] = best
        found[1] = winner
        at = d * job.n_filters
        for f in range(job.n_in_slab):
            job.best[at + f] = (found_best[f] + lost_by_rounding) * units[f]
            job.winners[at + f] = found_winner[f]
        if stop - start == GAP:
            for f in range(job.n_in_slab):
                job.best[at + f] = -INFINITY


cdef inline double pool_slab_body "pool_slab_body"(void *task, int most_sums) noexcept nogil:
    cdef SlabJob job = (<SlabJob *>task)[0]
    cdef svec room[DEEPEST * WIDTH + 2]
    cdef svec *columns = <svec *>next_cache_line(room)
    cdef float units[SHORT_LANES]
    round_filters(&job, columns, units)
    # A few filters that are left over, as 4 of 100 are, share one vector for their three places.
    if WIDTH * job.n_in_slab <= SHORT_LANES:
        fill_table(&job, columns, 1, most_sums)
        pool_documents(&job, units, 1)
    else:
        fill_table(&job, columns, WIDTH, most_sums)
        pool_documents(&job, units, WIDTH)
    return 0


cdef inline void find_winners(
    const GradientJob *job, int64_t first, int64_t n, int64_t f, Winners *out
) noexcept nogil:
    """Find a filter's winners in n documents from `first` on, and start to load their vectors."""
    cdef const Text *text = &job.text
    cdef const int32_t *window
    cdef const int16_t *row
    cdef int64_t d, j, at
    for d in range(n):
        at = (first + d) * job.n_filters + f
        window = text.words + text.starts[first + d] + job.winners[at] - GAP
        out.slopes[d] = job.gradient[at]
        for j in range(WIDTH):
            row = text.vectors + text.distinct[window[j]] * text.stride
            prefetch_row(row, RUN_VECTORS)
            out.rows[j][d] = row


cdef inline void add_winning_words(
    vec *out, const Winners *winners, int64_t n, int64_t j, int64_t column
) noexcept nogil:
    """out += slope * x[word j of the winner], over n documents and one run of columns."""
    cdef vec sums[2 * RUN_VECTORS]
    cdef const ivec *x
    cdef int64_t d, v
    for v in range(2 * RUN_VECTORS):
        sums[v] = out[v]
    for d in range(n):
        x = <const ivec *>(winners.rows[j][d] + column)
        for v in range(RUN_VECTORS):
            # Two numbers read as one integer are 2^16 times the second, to within its last bit.
            sums[2 * v] += winners.slopes[d] * as_floats(x[v] << 16)
            sums[2 * v + 1] += winners.slopes[d] * as_floats(x[v])
    for v in range(2 * RUN_VECTORS):
        out[v] = sums[v]


cdef inline void write_gradient(const GradientJob *job) noexcept nogil:
    """Scale the sums, and put them in order: of each 16, they have the 8 even columns first."""
    cdef float unit = job.text.unit / 65536
    cdef float in_order[DEEPEST]
    cdef const float *sums
    cdef int64_t row, v, k
    for row in range(job.n_filters * WIDTH):
        for v in range(job.text.stride // SHORT_LANES):
            sums = job.sums + row * job.text.stride + v * SHORT_LANES
            for k in range(LANES):
                in_order[v * SHORT_LANES + 2 * k] = unit * sums[k]
                in_order[v * SHORT_LANES + 2 * k + 1] = unit * sums[LANES + k]
        memcpy(job.out + row * job.text.depth, in_order, job.text.depth * sizeof(float))


cdef inline double gradient_body "find_filter_gradient_body"(void *task) noexcept nogil:
    cdef GradientJob job = (<GradientJob *>task)[0]
    cdef int64_t first = job.first_document
    cdef int64_t stride = job.text.stride
    cdef Winners winners
    cdef float *sums
    cdef int64_t n, f, j, run
    while first < job.end_document:
        n = min(DOCUMENTS_AT_ONCE, job.end_document - first)
        for f in range(job.n_filters):
            find_winners(&job, first, n, f, &winners)
            for j in range(WIDTH):
                sums = job.sums + (f * WIDTH + j) * stride
                for run in range(stride // RUN):
                    add_winning_words(<vec *>(sums + run * RUN), &winners, n, j, run * RUN)
        first += n
    write_gradient(&job)
    return 0


cdef class FixedVectors:
    """A copy of the word vectors, rounded to 16 bits."""

    cdef int16_t[:, ::1] numbers
    cdef readonly Py_ssize_t n_words
    cdef Py_ssize_t depth
    cdef float unit

    def __cinit__(self, const float[:, ::1] vectors not None):
        self.n_words = vectors.shape[0]
        self.depth = vectors.shape[1]
        require(vectors.shape[0] and 0 < self.depth <= DEEPEST, "vectors have the wrong shape")
        longest = np.sqrt(np.einsum("wk,wk->w", vectors, vectors).max())
        require(np.isfinite(longest), "vectors are not finite")
        self.unit = max(longest, TINY) / LARGEST

        n_runs = (self.depth + RUN - 1) // RUN
        self.numbers = aligned_zeros(self.n_words, n_runs * RUN // 2).view(np.int16)
        cdef float scale = 1 / self.unit
        cdef Py_ssize_t w, k
        with nogil:
            for w in range(vectors.shape[0]):
                for k in range(self.depth):
                    self.numbers[w, k] = to_fixed(vectors[w, k] * scale)


cdef class Pooling:
    """The convolution of one batch of documents, and its gradient, in parts for threads."""

    cdef Text text
    cdef object owners  # of the memory that `text` points to
    cdef Py_ssize_t n_filters
    cdef float[:, ::1] responses
    cdef int16_t[:, ::1] winners
    cdef readonly object best

    def __cinit__(self, FixedVectors vectors not None, documents, Py_ssize_t n_filters):
        require(isinstance(documents, Documents), "documents are not packed")
        cdef const int32_t[::1] words = documents.words
        cdef const int64_t[::1] starts = documents.starts
        cdef const int64_t[::1] distinct = documents.distinct
        cdef Py_ssize_t n_documents = starts.shape[0] - 1
        cdef Py_ssize_t n
        cdef int64_t longest = 0
        cdef int64_t last_word = 0
        for n in range(n_documents):
            longest = max(longest, starts[n + 1] - starts[n])
        for n in range(distinct.shape[0]):
            last_word = max(last_word, distinct[n])
        require(longest <= INT16_MAX, "documents are too long")
        require(last_word < vectors.n_words, "tokens are out of range")
        require(n_documents > 0 and n_filters > 0, "documents or filters are missing")

        self.owners = vectors, documents
        self.text = Text(
            words=&words[0],
            starts=&starts[0],
            distinct=&distinct[0],
            n_documents=n_documents,
            n_distinct=distinct.shape[0],
            vectors=&vectors.numbers[0, 0],
            depth=vectors.depth,
            stride=vectors.numbers.shape[1],
            unit=vectors.unit,
        )
        self.n_filters = n_filters
        self.best = np.empty((n_documents, n_filters), np.float32)
        self.responses = self.best
        self.winners = np.zeros((n_documents, n_filters), np.int16)

    def pool(self, const float[:, :, ::1] filters not None, Py_ssize_t first):
        """Write the columns of `best` for the slab of filters that starts at `first`."""
        shape = filters.shape[0], filters.shape[1], filters.shape[2]
        require(shape == (self.n_filters, WIDTH, self.text.depth), "filters have the wrong shape")
        require(0 <= first < self.n_filters, "the slab is out of range")
        n_rows = self.text.n_distinct + WORDS_AT_ONCE + 1  # the last is room for alignment
        cdef int16_t[::1] table = np.empty(n_rows * WIDTH * SHORT_LANES, np.int16)
        cdef SlabJob job = SlabJob(
            text=self.text,
            n_filters=self.n_filters,
            n_in_slab=min(SHORT_LANES, self.n_filters - first),
            filters=&filters[first, 0, 0],
            table=<int16_t *>next_cache_line(&table[0]),
            best=&self.responses[0, first],
            winners=&self.winners[0, first],
        )
        with nogil:
            pool_slab(&job, use_avx2())

    def filter_gradient(self, const float[:, ::1] gradient not None, int64_t first, int64_t end):
        """The gradient of sum(gradient * best) in the filters, over the documents first to end."""
        shape = gradient.shape[0], gradient.shape[1]
        require(shape == self.best.shape, "gradient has the wrong shape")
        require(0 <= first <= end <= self.text.n_documents, "documents are out of range")
        cdef float[:, ::1] sums = aligned_zeros(self.n_filters * WIDTH, self.text.stride)
        result = np.empty((self.n_filters, WIDTH, self.text.depth), np.float32)
        cdef float[:, :, ::1] out = result
        cdef GradientJob job = GradientJob(
            text=self.text,
            first_document=first,
            end_document=end,
            n_filters=self.n_filters,
            gradient=&gradient[0, 0],
            winners=&self.winners[0, 0],
            sums=&sums[0, 0],
            out=&out[0, 0, 0],
        )
        with nogil:
            find_filter_gradient(&job, use_avx2())
        return result
