"""JMARS: predictions, the M-step's loss and gradient, and the Gibbs sweep."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from fastrev._kernels.common.cpu cimport LANES, use_avx2
from fastrev._kernels.text.spans cimport Spans

import threading

import numpy as np

from fastrev._kernels.common.arrays import even_cuts, padded, require, require_indexes, require_width
from fastrev._kernels.common.codes import grouped

cdef extern from "gibbs.h" nogil:
    enum:
        MAX_ASPECT_VECTORS
        KINDS
        BACKGROUND
        SENTIMENT
        ASPECT_SENTIMENT
        ASPECT
        ITEM_SPECIFIC
        SWITCHES
        FIRST
        EXACT
        BY_REVIEW
    ctypedef struct Aspects:
        const float *users
        const float *items
        const float *tilts
        int n_aspects
        int factor_vectors
        int aspect_vectors
        float sharpness
    ctypedef struct OpinionJob:
        Aspects model
        const int64_t *order
        int64_t n_reviews
        const int32_t *users
        const int32_t *items
        const float *ratings
        const float *counts
        float text_weight
        float *user_gradient
        float *item_gradient
        float *tilt_gradient
        double *scores
        double squared_error
    ctypedef struct GibbsJob:
        Aspects model
        const int64_t *order
        int64_t n_reviews
        const int64_t *offsets
        const int32_t *users
        const int32_t *items
        const int32_t *words
        uint8_t *states
        const int32_t *switch_of
        const int32_t *prior_of
        const float *priors
        double *tables
        double *switches
        int32_t *word_counts
        int32_t *item_counts
        float *review_counts
        int mode
        uint64_t seed
    double add_opinion_terms(OpinionJob *job, bint avx2)
    double gibbs_sweep(GibbsJob *job, bint avx2)

# A shard's tokens bound the wait for Ctrl-C, and must outweigh its copy of the word counts.
MOST_TOKENS, TOKENS_PER_WORD, FEWEST_TOKENS = 4_000_000, 20, 50_000


cdef Aspects aspects(parameters, float sharpness) except *:
    """`parameters` are the users' rows, the items' rows and the tilts; see aspects.h."""
    cdef const float[:, ::1] users = parameters[0], items = parameters[1], tilts = parameters[2]
    cdef Py_ssize_t n_aspects = tilts.shape[0], width = tilts.shape[1]
    require_width(width)
    require(width and 0 < n_aspects < MAX_ASPECT_VECTORS * LANES, "no factors, or too many aspects")
    require(parameters[0].shape[1] == parameters[1].shape[1] == width + padded(n_aspects + 1), "widths")
    return Aspects(
        &users[0, 0], &items[0, 0], &tilts[0, 0],
        n_aspects, width // LANES, padded(n_aspects + 1) // LANES, sharpness,
    )


def score(parameters, const int32_t[::1] users not None, const int32_t[::1] items not None):
    require(users.shape[0] == items.shape[0], "columns are uneven")
    require_indexes(users, len(parameters[0]), "users")
    require_indexes(items, len(parameters[1]), "items")
    scores = np.empty(users.shape[0])
    cdef double[::1] out = scores
    cdef const int64_t[::1] order = np.arange(users.shape[0])
    cdef OpinionJob job = OpinionJob(
        aspects(parameters, 0), &order[0], order.shape[0], &users[0], &items[0],
        NULL, NULL, 0, NULL, NULL, NULL, &out[0], 0,
    )
    with nogil:
        add_opinion_terms(&job, use_avx2())
    return scores


def _shard(spans, order):
    """The reviews, where their tokens start, the tokens with four to spare, and their states."""
    words = spans.gather(order, spans.longest)
    known = words >= 0
    offsets = np.r_[0, np.cumsum(spans.lengths[order])]
    offsets -= np.searchsorted(np.flatnonzero(~known), offsets)
    words = np.concatenate([words[known], np.zeros(4, np.int32)])
    return order, offsets, words, np.zeros(len(words), np.uint8)


cdef class TokenStates:
    """Every token's state, and their counts by word and by review.

    Shards of items sweep apart from one snapshot of the word counts, and their changes are added.
    A corpus small enough to be one shard is sampled exactly.
    """

    cdef const int32_t[::1] users, items
    cdef const float[::1] ratings
    cdef tuple sizes
    cdef list shards
    cdef object flags, priors, switch_of
    cdef float sharpness, switch_prior
    cdef int n_aspects
    cdef readonly int64_t n_tokens
    cdef readonly object word_counts, review_counts

    def __cinit__(
        self, Spans spans not None, ids, sizes, ratings, flags, int n_aspects,
        float sharpness, word_priors, float switch_prior, team,
    ):
        """`word_priors` are for a word in a table of its own kind, and in one of the other."""
        require(len(ids[0]) == len(ids[1]) == len(ratings) == spans.n_texts, "columns are uneven")
        require(len(flags) == spans.n_words and 0 < n_aspects < MAX_ASPECT_VECTORS * LANES, "sizes")
        for side in range(2):
            require_indexes(ids[side], sizes[side], "ids")
        self.sizes, self.ratings, self.n_aspects = tuple(sizes), ratings, n_aspects
        self.users, self.items, self.flags = ids[0], ids[1], np.asarray(flags, bool).astype(np.int32)
        self.sharpness, self.switch_prior = sharpness, switch_prior
        kinds = np.full((KINDS, padded(n_aspects + 1)), -1, np.int32)
        kinds[:, :n_aspects] = [[ASPECT_SENTIMENT], [ASPECT_SENTIMENT], [ASPECT]]
        kinds[:, n_aspects] = SENTIMENT, SENTIMENT, BACKGROUND
        self.switch_of = np.r_[kinds.ravel(), [ITEM_SPECIFIC] * LANES].astype(np.int32)
        felt = np.isin(self.switch_of, (SENTIMENT, ASPECT_SENTIMENT))
        self.priors = np.where([~felt, felt], *word_priors).astype(np.float32)
        self.word_counts = np.zeros((spans.n_words, kinds.size), np.int32)
        self.review_counts = np.zeros((spans.n_texts, kinds.size), np.float32)

        order, firsts = grouped(ids[1], sizes[1])
        before = np.r_[0, np.cumsum(spans.lengths[order])][firsts]
        roomy = max(before.max() // 16 + 1, TOKENS_PER_WORD * spans.n_words)
        cuts = even_cuts(before, 1 + before.max() // np.clip(roomy, FEWEST_TOKENS, MOST_TOKENS))
        self.shards = team.map(lambda cut: _shard(spans, order[firsts[cut[0]]:firsts[cut[1]]]), cuts)

    cdef Aspects model(self, parameters) except *:
        shape = (len(parameters[0]), len(parameters[1])), len(parameters[2])
        require(shape == (self.sizes, self.n_aspects), "parameters do not match the reviews")
        return aspects(parameters, self.sharpness)

    def states(self):
        """By item, then by review."""
        return np.concatenate([shard[3][:shard[1].max()] for shard in self.shards])

    def start(self, parameters, tables, item_weights, uint64_t seed, team):
        """Draw first states, taking word probabilities from `tables` (words, kinds, aspects + 1)."""
        n_words, n_states = self.word_counts.shape
        weights = np.zeros((n_words, n_states + LANES), np.float32)
        weights[:, np.flatnonzero(self.switch_of[:n_states] >= 0)] = tables.reshape(n_words, -1)
        weights[:, n_states] = item_weights
        self.word_counts[:] = 0
        for shard in self.shards:
            shard[3][:] = 0
        self._draw(parameters, FIRST, weights, np.arange(n_words, dtype=np.int32), seed, team)
        self.n_tokens = sum([shard[1].max() for shard in self.shards])

    def sweep(self, parameters, uint64_t seed, team):
        """Redraw every token's state."""
        require(self.n_tokens, "there are no states yet")
        mode = EXACT if len(self.shards) == 1 else BY_REVIEW
        self._draw(parameters, mode, self.priors, self.flags, seed, team)

    cdef _draw(self, parameters, int mode, const float[:, ::1] priors, const int32_t[::1] prior_of, uint64_t seed, team):
        snapshot, adding = self.word_counts.copy(), threading.Lock()
        sizes = np.r_[snapshot.sum(axis=0, dtype=np.int64), [0] * LANES]
        by_switch = np.bincount(np.maximum(self.switch_of, 0), sizes, SWITCHES)
        by_switch[ITEM_SPECIFIC] = self.n_tokens - sizes.sum()
        by_table = sizes + np.bincount(self.flags, minlength=2) @ self.priors.astype(np.float64)
        cdef const int32_t[::1] switch_of = self.switch_of
        cdef float[:, ::1] review_counts = self.review_counts
        cdef GibbsJob whole = GibbsJob(
            self.model(parameters), NULL, 0, NULL, &self.users[0], &self.items[0], NULL, NULL,
            &switch_of[0], &prior_of[0], &priors[0, 0], NULL, NULL, NULL, NULL,
            &review_counts[0, 0], mode, seed,
        )

        def redraw(shard):
            counts = snapshot.copy()
            cdef const int64_t[::1] order = shard[0], offsets = shard[1]
            cdef const int32_t[::1] words = shard[2]
            cdef uint8_t[::1] states = shard[3]
            cdef int32_t[:, ::1] word_counts = counts
            cdef int32_t[::1] item_counts = np.zeros(len(counts), np.int32)
            cdef double[::1] tables = by_table.copy(), switches = by_switch + self.switch_prior
            cdef GibbsJob job = whole
            job.order, job.n_reviews, job.offsets = &order[0], order.shape[0], &offsets[0]
            job.words, job.states, job.tables, job.switches = &words[0], &states[0], &tables[0], &switches[0]
            job.word_counts, job.item_counts = &word_counts[0, 0], &item_counts[0]
            with nogil:
                gibbs_sweep(&job, use_avx2())
            counts -= snapshot
            with adding:
                self.word_counts += counts

        team.map(redraw, self.shards)

    def add_terms(self, parameters, const int64_t[::1] order not None, float text_weight, gradients):
        """Add the gradient of the reviews in `order`; return their loss and its squared error."""
        require([x.shape for x in gradients] == [x.shape for x in parameters], "gradients' shapes")
        require_indexes(order, self.users.shape[0], "reviews")
        cdef float[:, ::1] users = gradients[0], items = gradients[1], tilts = gradients[2]
        cdef const float[:, ::1] counts = self.review_counts
        cdef OpinionJob job = OpinionJob(
            self.model(parameters), &order[0], order.shape[0], &self.users[0], &self.items[0],
            &self.ratings[0], &counts[0, 0], text_weight,
            &users[0, 0], &items[0, 0], &tilts[0, 0], NULL, 0,
        )
        cdef double loss
        with nogil:
            loss = add_opinion_terms(&job, use_avx2())
        return loss, job.squared_error
