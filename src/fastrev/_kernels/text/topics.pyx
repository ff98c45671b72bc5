"""Topic sampling for documents whose topic proportions and word distributions are given.

A token takes the topic z = k with a chance in proportion to theta[document, k] * phi[word, k]. The
draw is by inversion. With c[k] for the running sum of those weights, and u uniform below their
total, z is the first k at which c[k] > u. So z <= k exactly where c[k] > u, and one comparison of
vectors updates the heads, the numbers of tokens with z <= k, for every k. Their differences are the
topics' counts.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memmove

from fastrev._kernels.common.cpu cimport LANES, MAX_VECTORS, use_avx2
from fastrev._kernels.common.crew cimport Job
from fastrev._kernels.common.simd cimport (
    above,
    ivec,
    next_bits,
    open_stream,
    running_sum,
    splat,
    splat_last,
    unit_interval,
    vec,
)
from fastrev._kernels.text.document_bags cimport Batch, DocumentBags, Run

import numpy as np

from fastrev._kernels.common.arrays import (
    aligned_zeros,
    padded,
    padded_copy,
    require,
    require_width,
)
from fastrev._kernels.common.crew import run_job

cdef enum:
    DRAWS_AT_ONCE = 256
    UNIFORMS_AT_ONCE = 2 * DRAWS_AT_ONCE

# Random numbers in [0, 1), which are drawn ahead because that can be done in vectors.
ctypedef struct Uniforms:
    uint64_t stream
    int first  # those in [first, stop) are unused
    int stop
    float values[2 * UNIFORMS_AT_ONCE]

# One task. The tables span the whole corpus, in rows of `vectors` vectors.
ctypedef struct Task:
    Batch batch
    const vec *theta
    const vec *phi
    ivec *document_heads  # written
    ivec *word_heads  # added to
    int vectors
    uint64_t stream

cdef extern from * nogil:
    "DISPATCH_CYTHON(run_draws)"
    double run_draws(void *job, bint avx2)


cdef inline ivec no_tokens() noexcept nogil:
    return above(splat(0), splat(0))


cdef inline const float *take(Uniforms *uniforms, int n_wanted) noexcept nogil:
    """The next numbers, at most UNIFORMS_AT_ONCE. Each 64 random bits give two."""
    cdef int n_left = uniforms.stop - uniforms.first
    cdef uint64_t stream = uniforms.stream
    cdef float *fresh = uniforms.values + n_left
    cdef uint64_t[DRAWS_AT_ONCE] bits
    cdef uint32_t[UNIFORMS_AT_ONCE] halves
    cdef int n
    if n_left < n_wanted:
        memmove(uniforms.values, uniforms.values + uniforms.first, n_left * sizeof(float))
        for n in range(DRAWS_AT_ONCE):
            bits[n] = next_bits(&stream)
        memcpy(halves, bits, sizeof(halves))
        for n in range(UNIFORMS_AT_ONCE):
            fresh[n] = unit_interval(halves[n])
        uniforms.stream = stream
        uniforms.first = 0
        uniforms.stop = n_left + UNIFORMS_AT_ONCE
    uniforms.first += n_wanted
    return uniforms.values + uniforms.first - n_wanted


cdef inline void draw_words(
    const Task *job,
    const int32_t *words,
    int n_words,
    int count,
    const float *uniforms,
    const vec *theta,
    ivec *document_heads,
    int vectors,
) noexcept nogil:
    """Draw `count` tokens of each of some words, whose rows together fit in MAX_VECTORS."""
    cdef vec[MAX_VECTORS] cumulative
    cdef ivec[MAX_VECTORS] heads
    cdef vec[MAX_VECTORS] shares
    cdef vec sums
    cdef float mass
    cdef int n, token, v
    # In one loop, the draws would wait for each word's long chain of sums.
    for n in range(n_words):
        for v in range(vectors):
            sums = running_sum(theta[v] * job.phi[<int64_t> words[n] * vectors + v])
            if v:
                sums += splat_last(cumulative[n * vectors + v - 1])
            cumulative[n * vectors + v] = sums
    for n in range(n_words):
        mass = (<float *> cumulative)[(n + 1) * vectors * LANES - 1]
        for v in range(vectors):
            shares[v] = cumulative[n * vectors + v] / splat(mass)
            heads[v] = no_tokens()
        for token in range(count):
            for v in range(vectors):
                heads[v] -= above(shares[v], splat(uniforms[token]))  # which is -1 where it holds
        uniforms += count
        for v in range(vectors):
            document_heads[v] += heads[v]
            job.word_heads[<int64_t> words[n] * vectors + v] += heads[v]


cdef inline void draw_run(
    const Task *job,
    const int32_t *words,
    Run run,
    Uniforms *uniforms,
    const vec *theta,
    ivec *heads,
    int vectors,
) noexcept nogil:
    """Draw the topics of one run's tokens, in pieces that fit the buffers."""
    cdef int most_words = max(1, min(MAX_VECTORS // vectors, UNIFORMS_AT_ONCE // run.count))
    cdef int n_words, n_left, count
    while run.n_words:
        n_words = min(run.n_words, most_words)
        n_left = 0
        # The commonest counts need no loop over tokens.
        if run.count == 1:
            draw_words(job, words, n_words, 1, take(uniforms, n_words), theta, heads, vectors)
        elif run.count == 2:
            draw_words(job, words, n_words, 2, take(uniforms, 2 * n_words), theta, heads, vectors)
        else:
            n_left = run.count
        while n_left:
            count = min(n_left, <int> UNIFORMS_AT_ONCE)
            draw_words(
                job, words, n_words, count, take(uniforms, n_words * count), theta, heads, vectors
            )
            n_left -= count
        words += n_words
        run.n_words -= n_words


cdef inline void draw_batch(const Task *job, int vectors) noexcept nogil:
    cdef Uniforms uniforms
    uniforms.stream = job.stream
    uniforms.first = 0
    uniforms.stop = 0
    cdef vec[MAX_VECTORS] theta
    cdef ivec[MAX_VECTORS] heads
    cdef const int32_t *words = job.batch.words
    cdef int64_t document, row, n
    cdef int v
    for document in range(job.batch.n_documents):
        row = (job.batch.first_document + document) * vectors
        for v in range(vectors):
            theta[v] = job.theta[row + v]
            heads[v] = no_tokens()
        for n in range(job.batch.starts[document].run, job.batch.starts[document + 1].run):
            draw_run(job, words, job.batch.runs[n], &uniforms, theta, heads, vectors)
            words += job.batch.runs[n].n_words
        for v in range(vectors):
            job.document_heads[row + v] = heads[v]


cdef inline double draws_body "run_draws_body"(void *task) noexcept nogil:
    cdef Task job = (<Task *> task)[0]
    if job.vectors == 1:
        draw_batch(&job, 1)
    elif job.vectors == 2:
        draw_batch(&job, 2)
    elif job.vectors == 4:
        draw_batch(&job, 4)
    else:
        draw_batch(&job, job.vectors)
    return 0


cdef counts_from_heads(const int32_t[:, ::1] heads, const int64_t[::1] totals, int n_topics):
    """Each row's tokens by topic. The last topic takes any that rounding has left over."""
    counts_array = np.empty((heads.shape[0], n_topics), np.int32)
    cdef int32_t[:, ::1] counts = counts_array
    cdef Py_ssize_t row, k
    cdef int32_t n_counted
    for row in range(heads.shape[0]):
        n_counted = 0
        for k in range(n_topics - 1):
            counts[row, k] = max(heads[row, k] - n_counted, 0)
            n_counted += counts[row, k]
        counts[row, n_topics - 1] = totals[row] - n_counted
    return counts_array


@cython.final
cdef class TopicDraws(Job):
    """The job of drawing every token's topic once."""

    cdef DocumentBags bags
    cdef int n_topics
    cdef uint64_t seed
    cdef const float[:, ::1] theta
    cdef const float[:, ::1] phi
    cdef int32_t[:, ::1] document_heads
    # Batches share words, so each thread has a table. Integer sums do not depend on who drew what.
    cdef int32_t[:, :, ::1] word_heads
    cdef uint8_t[::1] has_drawn

    def __cinit__(self, DocumentBags bags not None, theta, phi, uint64_t seed, int n_threads):
        self.n_topics = theta.shape[1]
        require(self.n_topics and len(theta) == len(bags.document_lengths), "theta's shape")
        require(phi.shape == (len(bags.word_counts), self.n_topics), "phi's shape")
        require(bags.word_counts.max(initial=0) < 2**31, "a word is too frequent to count")
        width = padded(self.n_topics)
        require_width(width)
        self.bags = bags
        self.n_tasks = bags.n_batches
        self.n_workers = n_threads
        self.seed = seed
        self.theta = padded_copy(theta)
        self.phi = padded_copy(phi)
        self.document_heads = np.zeros((len(theta), width), np.int32)
        self.word_heads = aligned_zeros(n_threads, len(phi), width).view(np.int32)
        self.has_drawn = np.zeros(n_threads, np.uint8)

    cdef void work(self, Py_ssize_t task, int worker) noexcept nogil:
        cdef Task job
        job.batch = self.bags.batches[task]
        job.theta = <const vec *> &self.theta[0, 0]
        job.phi = <const vec *> &self.phi[0, 0]
        job.document_heads = <ivec *> &self.document_heads[0, 0]
        job.word_heads = <ivec *> &self.word_heads[worker, 0, 0]
        job.vectors = self.theta.shape[1] // LANES
        job.stream = open_stream(self.seed, task)
        self.has_drawn[worker] = True
        run_draws(&job, use_avx2())

    def counts(self):
        """Once the job has run, the counts by document and by word."""
        tables = np.asarray(self.word_heads)
        word_heads = np.zeros_like(tables[0])
        for worker in np.flatnonzero(self.has_drawn):
            word_heads += tables[worker]
        return (
            counts_from_heads(self.document_heads, self.bags.document_lengths, self.n_topics),
            counts_from_heads(word_heads, self.bags.word_counts, self.n_topics),
        )


def sample_topics(bags, theta, phi, seed, team):
    """Draw every token's topic, and return the counts by document and by word."""
    draws = TopicDraws(bags, theta, phi, seed, team.size)
    run_job(draws, team)
    return draws.counts()
