"""MPCN's scores and gradients for a batch, by blocks of pairs. mpcn_training.pyi has the shapes."""

from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memset

from fastrev._kernels.common.cpu cimport LANES, use_avx2
from fastrev._kernels.common.matrices cimport add_scaled, vectors_for
from fastrev._kernels.common.simd cimport prefetch_row, vec
from fastrev._kernels.models.mpcn_layers cimport (
    MOST_POINTERS,
    USUAL_VECTORS,
    Layers,
    Memory,
    Table,
    Weights,
)
from fastrev._kernels.models.mpcn_pair cimport Pair, Pointer, backward, forward
from fastrev._kernels.models.mpcn_text cimport PairReviews, Review

import numpy as np

from fastrev._kernels.common.arrays import even_cuts, require, require_indexes

cdef extern from * nogil:
    """
    DISPATCH_CYTHON(train_block)
    DISPATCH_CYTHON(add_to_words)
    """
    double train_block(void *job, bint avx2)
    double add_to_words(void *job, bint avx2)

cdef enum:
    # Each block sums a gradient of its own, so their number and their memory are limited.
    PAIRS_PER_BLOCK = 8
    MOST_BLOCKS = 256
    MOST_GRADIENT_VECTORS = 1 << 22
    # A word's first gradient misses the cache, and so takes as long as this many more of them.
    COST_OF_A_NEW_WORD = 4
    TOKENS_PER_SIFT = 64
    WORTH_THREADS = 10_000  # tokens

# One side's random draws. The rows of a mask are not padded.
ctypedef struct Noise:
    int64_t n_slots
    int64_t n_places
    const int64_t *places  # (n_pairs, n_slots) each slot's row of `sum_masks`
    const float *sum_masks
    const float *gumbel[MOST_POINTERS]  # (n_pairs, n_slots)
    const float *attended_masks[MOST_POINTERS]  # a row for each pair, as in the next
    const float *final_masks

ctypedef struct Batch:
    const Layers *net
    int64_t n_pairs
    const Review *reviews
    const int64_t *first  # as in PairReviews
    const float *ratings
    Noise noise[2]
    # The results.
    float *scores
    vec *d_sums  # (n_reviews, depth_vectors)
    Review *chosen  # (n_pairs, n_pointers, 2)
    vec **d_words  # (n_pairs,) the gradients of a pair's chosen reviews' words, end to end
    char *is_repeat  # (n_reviews,) whether its d_sums has been added to an earlier copy's

ctypedef struct BlockJob:
    const Batch *batch
    Pair *pair
    int64_t start
    int64_t stop

ctypedef struct WordsJob:
    const Batch *batch
    uint32_t first_token  # the job takes the tokens from this one, up to first_token + n_tokens
    uint32_t n_tokens
    const int32_t *place_of
    vec *out  # (n_distinct, depth_vectors), added to


cdef inline void load_pair(Pair *pair, const Batch *batch, int64_t n) noexcept nogil:
    """Give `pair` the reviews and the draws of the batch's pair number n."""
    cdef const Layers *net = batch.net
    cdef int64_t depth = net.gate.n_inputs
    cdef int64_t n_factors = net.gate.n_outputs
    cdef const vec **sum_mask = pair.sum_masks
    cdef const Noise *noise
    cdef Pointer *pointer
    cdef int64_t side, slot, number, place
    pair.reviews = batch.reviews + batch.first[2 * n]
    pair.d_sums = batch.d_sums + batch.first[2 * n] * net.depth_vectors
    for side in range(2):
        noise = &batch.noise[side]
        pair.counts[side] = batch.first[2 * n + side + 1] - batch.first[2 * n + side]
        pair.final_masks[side] = <const vec *>(noise.final_masks + n * depth)
        for slot in range(pair.counts[side]):
            place = noise.places[n * noise.n_slots + slot]
            sum_mask[slot] = <const vec *>(noise.sum_masks + place * depth)
        sum_mask += pair.counts[side]
        for number in range(net.n_pointers):
            pointer = &pair.pointers[number]
            pointer.gumbel[side] = noise.gumbel[number] + n * noise.n_slots
            pointer.mask[side] = <const vec *>(noise.attended_masks[number] + n * n_factors)


cdef inline double train_block_body "train_block_body"(void *task) noexcept nogil:
    cdef const BlockJob *job = <BlockJob *>task
    cdef const Batch *batch = job.batch
    cdef Pair *pair = job.pair
    cdef int64_t n_pointers = batch.net.n_pointers
    cdef int64_t n, number, side
    cdef Pointer *pointer
    cdef vec *d_words
    for n in range(job.start, job.stop):
        load_pair(pair, batch, n)
        batch.scores[n] = forward(pair)
        d_words = batch.d_words[n]
        for number in range(n_pointers):
            pointer = &pair.pointers[number]
            pointer.d_words = d_words
            for side in range(2):
                batch.chosen[2 * (n * n_pointers + number) + side] = pointer.chosen[side]
                d_words += pointer.chosen[side].length * batch.net.depth_vectors
        backward(pair, 2 * (batch.scores[n] - batch.ratings[n]) / batch.n_pairs)
    return 0


cdef inline void add_review(
    const WordsJob *job, Review review, const vec *gradients, int64_t step, int64_t vectors
) noexcept nogil:
    """Add gradients[t * step] to the row of each word t of a review, if the word is this job's."""
    cdef int64_t own[TOKENS_PER_SIFT]
    cdef int64_t start = 0
    cdef int64_t stop, n_own, t, k
    cdef vec *rows[TOKENS_PER_SIFT]
    while start < review.length:
        stop = min(start + TOKENS_PER_SIFT, review.length)
        # Without a branch, which could not be predicted.
        n_own = 0
        for t in range(start, stop):
            own[n_own] = t
            n_own += <uint32_t>review.tokens[t] - job.first_token < job.n_tokens
        for k in range(n_own):
            rows[k] = job.out + job.place_of[review.tokens[own[k]]] * vectors
            prefetch_row(rows[k], vectors)
        for k in range(n_own):
            add_scaled(rows[k], 1, gradients + own[k] * step, vectors)
        start = stop


cdef inline void add_batch(WordsJob job, int64_t vectors) noexcept nogil:
    """Each word gets its gradients in the batch's order, however the words are divided."""
    cdef const Batch *batch = job.batch
    cdef int64_t n_chosen = 2 * batch.net.n_pointers
    cdef const vec *d_words
    cdef int64_t n, j
    for n in range(batch.n_pairs):
        for j in range(batch.first[2 * n], batch.first[2 * n + 2]):
            if not batch.is_repeat[j]:
                add_review(&job, batch.reviews[j], batch.d_sums + j * vectors, 0, vectors)
        d_words = batch.d_words[n]
        for j in range(n * n_chosen, (n + 1) * n_chosen):
            add_review(&job, batch.chosen[j], d_words, vectors, vectors)
            d_words += batch.chosen[j].length * vectors


cdef inline double add_to_words_body "add_to_words_body"(void *task) noexcept nogil:
    cdef const WordsJob *job = <WordsJob *>task
    if job.batch.net.depth_vectors == USUAL_VECTORS:
        add_batch(job[0], USUAL_VECTORS)
    else:
        add_batch(job[0], job.batch.net.depth_vectors)
    return 0


cdef class Step:
    """One pass, forward and backward, over a batch."""

    cdef Weights weights
    cdef PairReviews text
    cdef Memory memory
    cdef Table words
    cdef float temperature
    cdef Batch batch
    cdef readonly object scores
    cdef float[:, ::1] block_gradients

    def __cinit__(
        self,
        Weights weights not None,
        words,
        PairReviews text not None,
        const float[::1] ratings not None,
        noise,
        float temperature,
    ):
        cdef const Layers *net = &weights.layers
        require(words.shape == (text.n_words, net.gate.n_inputs), "the word vectors do not fit")
        require(ratings.shape[0] == text.n_pairs > 0, "one rating a pair")
        self.weights = weights
        self.text = text
        self.memory = Memory()
        self.memory.blocks.append(ratings)
        self.words = self.memory.table(words)
        self.temperature = temperature
        self.scores = np.empty(text.n_pairs, np.float32)

        cdef float[::1] scores = self.scores
        cdef Batch *batch = &self.batch
        batch.net = net
        batch.n_pairs = text.n_pairs
        batch.reviews = text.reviews
        batch.first = text.first
        batch.ratings = &ratings[0]
        batch.scores = &scores[0]
        for side in range(2):
            self.read_noise(side, noise[side])
        self.make_room_for_results()

    cdef const float *floats(self, const float[::1] given, int64_t size) except NULL:
        if given is None or given.shape[0] < size:
            require(False, "too few random draws")
        self.memory.blocks.append(given)
        return &given[0]

    cdef read_noise(self, int side, given):
        cdef const Layers *net = self.batch.net
        cdef Noise *noise = &self.batch.noise[side]
        cdef int64_t n_pairs = self.batch.n_pairs
        cdef int64_t depth = net.gate.n_inputs
        cdef const int64_t[:, ::1] places = given.places
        noise.n_slots = self.text.n_slots[side]
        require(given.places.shape == (n_pairs, noise.n_slots), "one place a slot")
        noise.n_places = (len(given.sum_masks) - LANES) // depth
        require_indexes(given.places, noise.n_places, "places")
        self.memory.blocks.append(places)
        noise.places = &places[0, 0]
        noise.sum_masks = self.floats(given.sum_masks, 0)
        noise.final_masks = self.floats(given.final_masks, n_pairs * depth + LANES)
        require(len(given.gumbel) == len(given.attended_masks) == net.n_pointers, "the pointers")
        for number in range(net.n_pointers):
            noise.gumbel[number] = self.floats(given.gumbel[number], n_pairs * noise.n_slots)
            noise.attended_masks[number] = self.floats(
                given.attended_masks[number], n_pairs * net.gate.n_outputs + LANES
            )

    cdef make_room_for_results(self):
        cdef Batch *batch = &self.batch
        cdef int64_t n_pointers = batch.net.n_pointers
        cdef int64_t n_chosen = 2 * n_pointers * batch.n_pairs
        cdef int64_t n, j, longest
        batch.d_sums = self.memory.take(self.text.n_reviews * batch.net.depth_vectors)
        batch.chosen = <Review *>self.memory.take_bytes(n_chosen * sizeof(Review))
        batch.d_words = <vec **>self.memory.take_bytes(batch.n_pairs * sizeof(vec *))
        batch.is_repeat = self.memory.take_bytes(self.text.n_reviews)
        for n in range(batch.n_pairs):
            longest = 0
            for j in range(batch.first[2 * n], batch.first[2 * n + 2]):
                longest = max(longest, batch.reviews[j].length)
            batch.d_words[n] = self.memory.take(2 * n_pointers * longest * batch.net.depth_vectors)

    cdef make_room_for_pair(self, Pair *pair, Memory memory):
        cdef const Layers *net = self.batch.net
        cdef int64_t most = self.text.most
        cdef int64_t longest = self.text.longest
        cdef int64_t n_rows = 2 * most + LANES  # `row_products` reads past the last
        cdef Pointer *pointer
        cdef int64_t number, side
        pair.net = net
        pair.words = self.words
        pair.temperature = self.temperature
        pair.sum_masks = <const vec **>memory.take_bytes(n_rows * sizeof(vec *))
        pair.sums = memory.take(n_rows * net.depth_vectors)
        pair.gated = memory.take(n_rows * net.key_vectors)
        pair.d_gated = memory.take(n_rows * net.key_vectors)
        pair.parts = memory.take(2 * net.summary.in_vectors)
        pair.d_parts = memory.take(2 * net.summary.in_vectors)
        pair.finals = memory.take(2 * net.depth_vectors)
        pair.d_finals = memory.take(2 * net.depth_vectors)
        pair.squared = memory.take(2 * net.depth_vectors)
        pair.terms = memory.take(net.machine.out_vectors)
        pair.d_keys = memory.take(2 * max(most, longest) * net.key_vectors)
        pair.d_means = memory.take(2 * net.key_vectors)
        for side in range(2):
            pair.d_logits[side] = memory.take(vectors_for(max(most, longest)))
        for number in range(net.n_pointers):
            pointer = &pair.pointers[number]
            pointer.review_keys = memory.take(n_rows * net.key_vectors)
            pointer.affinities = memory.take(most * vectors_for(most))
            pointer.words = memory.take(2 * longest * net.depth_vectors)
            pointer.attention = memory.attention(longest, net.key_vectors)
            for side in range(2):
                pointer.chances[side] = memory.take(vectors_for(most))

    cdef run_block(self, int64_t block):
        cdef int64_t n_blocks = self.block_gradients.shape[0]
        cdef Memory memory = Memory()
        cdef Pair pair
        self.make_room_for_pair(&pair, memory)
        pair.gradient = <vec *>&self.block_gradients[block, 0]
        cdef BlockJob job = BlockJob(
            batch=&self.batch,
            pair=&pair,
            start=self.batch.n_pairs * block // n_blocks,
            stop=self.batch.n_pairs * (block + 1) // n_blocks,
        )
        with nogil:
            memset(pair.gradient, 0, self.weights.gradient_vectors * sizeof(vec))
            train_block(&job, use_avx2())

    cdef merge_repeats(self, int side):
        """Sum the gradients of a review's copies, so that its words are visited only once."""
        cdef const Batch *batch = &self.batch
        cdef const Noise *noise = &batch.noise[side]
        cdef int64_t vectors = batch.net.depth_vectors
        cdef int64_t[::1] first_copies = np.full(noise.n_places, -1, np.int64)
        cdef vec *merged
        cdef int64_t n, first, j, place
        for n in range(batch.n_pairs):
            first = batch.first[2 * n + side]
            for j in range(first, batch.first[2 * n + side + 1]):
                place = noise.places[n * noise.n_slots + j - first]
                batch.is_repeat[j] = first_copies[place] >= 0
                if batch.is_repeat[j]:
                    merged = batch.d_sums + first_copies[place] * vectors
                    add_scaled(merged, 1, batch.d_sums + j * vectors, vectors)
                else:
                    first_copies[place] = j

    cdef sum_words(self, float[:, ::1] out, int64_t start, int64_t stop):
        """Write the gradients of the distinct words from number `start` up to `stop`."""
        if start == stop:
            return
        distinct = self.text.distinct
        cdef WordsJob job = WordsJob(
            batch=&self.batch,
            first_token=distinct[start],
            n_tokens=distinct[stop - 1] + 1 - distinct[start],
            place_of=&self.text.place_of[0],
            out=<vec *>&out[0, 0],
        )
        with nogil:
            memset(&out[start, 0], 0, (stop - start) * out.strides[0])
            add_to_words(&job, use_avx2())

    cdef word_gradients(self, team):
        for side in range(2):
            self.merge_repeats(side)
        costs = np.zeros(len(self.text.distinct) + 1, np.int64)
        np.cumsum(np.add(self.text.counts, COST_OF_A_NEW_WORD), out=costs[1:])
        n_parts = min(team.size, 1 + self.text.n_tokens // WORTH_THREADS)
        out = self.memory.array(len(self.text.distinct), self.batch.net.depth_vectors)
        team.map(lambda cut: self.sum_words(out, cut[0], cut[1]), even_cuts(costs, n_parts))
        return self.text.distinct, out[:, : self.words.width]

    def run(self, bint trains_words, team):
        """Write `scores`, and return the gradients of their mean squared error."""
        cdef int64_t size = self.weights.gradient_vectors
        n_blocks = (self.batch.n_pairs + PAIRS_PER_BLOCK - 1) // PAIRS_PER_BLOCK
        n_blocks = min(n_blocks, MOST_BLOCKS, max(2, MOST_GRADIENT_VECTORS // size))
        self.block_gradients = block_gradients = self.memory.array(n_blocks, size)

        def work(block):
            if block >= 0:
                self.run_block(block)
            elif trains_words:
                self.text.number_words()

        team.map(work, range(-1, n_blocks))  # the words are numbered beside the first blocks
        for_parameters = self.weights.gradients(block_gradients.sum(0))
        return for_parameters, self.word_gradients(team) if trains_words else None
