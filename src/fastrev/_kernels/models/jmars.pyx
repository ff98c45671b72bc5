"""JMARS: predictions, the M-step's loss and gradient, and the Gibbs sweep."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from fastrev._kernels.common.block_job cimport BlockJob
from fastrev._kernels.common.cpu cimport LANES, use_avx2
from fastrev._kernels.common.crew cimport Crew
from fastrev._kernels.text.spans cimport Spans

import threading
from collections import namedtuple

import numpy as np

from fastrev._kernels.common.arrays import (
    aligned_zeros,
    even_cuts,
    padded,
    require,
    require_indexes,
    require_width,
)
from fastrev._kernels.common.codes import grouped

cdef extern from "aspects.h" nogil:
    enum:
        MAX_ASPECT_VECTORS
        POSITIVE
        NEGATIVE
        NEUTRAL
        POLARITIES
    ctypedef struct AspectModel:
        const float *user_rows
        const float *item_rows
        const float *scale_offsets
        int n_aspects
        int factor_vectors
        int aspect_vectors
        float sharpness
    ctypedef struct ScoreJob:
        AspectModel model
        int64_t n_pairs
        const int32_t *users
        const int32_t *items
        int64_t last_user
        int64_t last_item
        double *scores
    ctypedef struct GradientJob:
        AspectModel model
        const int64_t *order
        int64_t n_visits
        const int32_t *users
        const int32_t *items
        const float *ratings
        const float *counts
        float text_weight
        float *user_gradient
        float *item_gradient
        float *offset_gradient
        double squared_error
    double score_pairs(ScoreJob *job, bint avx2)
    double add_review_terms(GradientJob *job, bint avx2)

cdef extern from "gibbs.h" nogil:
    enum:
        BACKGROUND
        SENTIMENT
        ASPECT_SENTIMENT
        ASPECT
        ITEM_SPECIFIC
        SWITCHES
    enum:
        FIRST
        EXACT
        BY_REVIEW
    enum:
        TOKENS_AHEAD
    ctypedef struct GibbsJob:
        AspectModel model
        const int64_t *order
        int64_t n_visits
        const int64_t *offsets
        const int32_t *users
        const int32_t *items
        const int32_t *words
        uint8_t *states
        const int32_t *switch_of
        const int32_t *prior_of
        const float *word_priors
        double *state_totals
        double *switch_totals
        int32_t *word_counts
        int32_t *item_counts
        uint8_t *is_in_group
        float *review_counts
        int mode
        uint64_t seed
    double gibbs_sweep(GibbsJob *job, bint avx2)

# A shard's tokens bound the wait for Ctrl-C, and must outweigh its copy of the word counts.
MOST_TOKENS = 4_000_000
FEWEST_TOKENS = 50_000
TOKENS_PER_WORD = 20
PREFERRED_SHARDS = 16

# The reviews of some items, with their tokens. The fields are those of GibbsJob.
Shard = namedtuple("Shard", ["order", "offsets", "words", "states", "n_tokens"])


cdef AspectModel aspect_model(parameters, float sharpness) except *:
    """Check the parameters' widths, and point to their arrays."""
    cdef const float[:, ::1] user_rows
    cdef const float[:, ::1] item_rows
    cdef const float[:, ::1] scale_offsets
    user_rows, item_rows, scale_offsets = parameters
    cdef Py_ssize_t n_aspects = scale_offsets.shape[0]
    cdef Py_ssize_t factor_width = scale_offsets.shape[1]
    cdef Py_ssize_t aspect_width = padded(n_aspects + 1)
    require_width(factor_width)
    require(
        factor_width and 0 < n_aspects < MAX_ASPECT_VECTORS * LANES,
        "no factors, or too many aspects",
    )
    require(user_rows.shape[1] == item_rows.shape[1] == factor_width + aspect_width, "widths")
    return AspectModel(
        user_rows=&user_rows[0, 0],
        item_rows=&item_rows[0, 0],
        scale_offsets=&scale_offsets[0, 0],
        n_aspects=n_aspects,
        factor_vectors=factor_width // LANES,
        aspect_vectors=aspect_width // LANES,
        sharpness=sharpness,
    )


def score(parameters, const int32_t[::1] users not None, const int32_t[::1] items not None):
    """The predicted rating of each pair."""
    user_rows, item_rows, _ = parameters
    require(users.shape[0] == items.shape[0], "columns are uneven")
    require(len(user_rows) and len(item_rows), "there are no rows")
    require_indexes(users, len(user_rows), "users", -1)
    require_indexes(items, len(item_rows), "items", -1)
    scores = np.empty(users.shape[0])
    cdef double[::1] out = scores
    cdef ScoreJob job = ScoreJob(
        model=aspect_model(parameters, 0),
        n_pairs=users.shape[0],
        users=&users[0],
        items=&items[0],
        last_user=len(user_rows) - 1,
        last_item=len(item_rows) - 1,
        scores=&out[0],
    )
    with nogil:
        score_pairs(&job, use_avx2())
    return scores


def _switch_of_states(int n_aspects):
    """Each state's switch, or -1 for padding. The item's state fills one last vector."""
    switches = np.full((POLARITIES, padded(n_aspects + 1)), -1, np.int32)
    for polarity in POSITIVE, NEGATIVE:
        switches[polarity, :n_aspects] = ASPECT_SENTIMENT
        switches[polarity, n_aspects] = SENTIMENT
    switches[NEUTRAL, :n_aspects] = ASPECT
    switches[NEUTRAL, n_aspects] = BACKGROUND
    return np.concatenate([switches.ravel(), np.full(LANES, ITEM_SPECIFIC, np.int32)])


def _shard_of(spans, order):
    """The shard of these reviews, without the tokens that are not in the vocabulary."""
    words = spans.gather(order, spans.longest)
    is_known = words >= 0
    offsets = np.r_[0, np.cumsum(spans.lengths[order])]
    offsets -= np.searchsorted(np.flatnonzero(~is_known), offsets)
    words = np.concatenate([words[is_known], np.zeros(TOKENS_AHEAD, np.int32)])
    return Shard(order, offsets, words, np.zeros(len(words), np.uint8), n_tokens=offsets.max())


def _shards_by_item(spans, items, n_items, team):
    """Cut the items into shards with about equally many tokens."""
    by_item, item_starts = grouped(items, n_items)
    tokens_before_item = np.r_[0, np.cumsum(spans.lengths[by_item])][item_starts]
    n_tokens = tokens_before_item.max()
    wanted_size = max(n_tokens // PREFERRED_SHARDS + 1, TOKENS_PER_WORD * spans.n_words)
    n_shards = 1 + n_tokens // np.clip(wanted_size, FEWEST_TOKENS, MOST_TOKENS)
    orders = [
        by_item[item_starts[first]:item_starts[stop]]
        for first, stop in even_cuts(tokens_before_item, n_shards)
    ]
    return team.map(lambda order: _shard_of(spans, order), orders)


cdef class TokenStates:
    """Every token's state, and their counts by word and by review."""

    cdef const int32_t[::1] users
    cdef const int32_t[::1] items
    cdef const float[::1] ratings
    cdef tuple sizes
    cdef int n_aspects
    cdef float sharpness
    cdef float switch_prior
    cdef list shards
    cdef object switch_of
    cdef object word_priors  # a row for ordinary words, and a row for sentiment words
    cdef object prior_of
    cdef readonly int64_t n_tokens
    cdef readonly object word_counts
    cdef readonly object review_counts

    def __cinit__(
        self,
        Spans spans not None,
        ids,
        sizes,
        ratings,
        *,
        is_sentiment_word,
        int n_aspects,
        float sharpness,
        double matching_prior,
        double other_prior,
        float switch_prior,
        team,
    ):
        users, items = ids
        n_users, n_items = sizes
        require(len(users) == len(items) == len(ratings) == spans.n_texts, "columns are uneven")
        require(len(is_sentiment_word) == spans.n_words, "sizes")
        require(0 < n_aspects < MAX_ASPECT_VECTORS * LANES, "sizes")
        require_indexes(users, n_users, "ids")
        require_indexes(items, n_items, "ids")
        self.users = users
        self.items = items
        self.ratings = ratings
        self.sizes = n_users, n_items
        self.n_aspects = n_aspects
        self.sharpness = sharpness
        self.switch_prior = switch_prior

        self.switch_of = _switch_of_states(n_aspects)
        is_sentiment_state = np.isin(self.switch_of, (SENTIMENT, ASPECT_SENTIMENT))
        is_matching = [~is_sentiment_state, is_sentiment_state]
        self.word_priors = np.where(is_matching, matching_prior, other_prior).astype(np.float32)
        self.prior_of = np.asarray(is_sentiment_word, bool).astype(np.int32)

        n_states = POLARITIES * padded(n_aspects + 1)
        self.word_counts = np.zeros((spans.n_words, n_states), np.int32)
        self.review_counts = np.zeros((spans.n_texts, n_states), np.float32)
        self.shards = _shards_by_item(spans, items, n_items, team)

    cdef AspectModel model_of(self, parameters) except *:
        user_rows, item_rows, scale_offsets = parameters
        require(
            (len(user_rows), len(item_rows)) == self.sizes and len(scale_offsets) == self.n_aspects,
            "parameters do not match the reviews",
        )
        return aspect_model(parameters, self.sharpness)

    def states(self):
        """Every token's state, by item and then by review."""
        return np.concatenate([shard.states[:shard.n_tokens] for shard in self.shards])

    def initialize(self, parameters, word_weights, item_weights, uint64_t seed, team):
        """Draw first states, from given weights in place of the counts."""
        n_words, n_states = self.word_counts.shape
        real_states = np.flatnonzero(self.switch_of[:n_states] >= 0)
        weights = np.zeros((n_words, n_states + LANES), np.float32)
        weights[:, real_states] = word_weights.reshape(n_words, -1)
        weights[:, n_states] = item_weights
        self.word_counts[:] = 0
        for shard in self.shards:
            shard.states[:] = 0
        self.draw(parameters, FIRST, weights, np.arange(n_words, dtype=np.int32), seed, team)
        self.n_tokens = sum([shard.n_tokens for shard in self.shards])

    def sweep(self, parameters, uint64_t seed, team):
        """Redraw every token's state."""
        require(self.n_tokens, "there are no states yet")
        mode = EXACT if len(self.shards) == 1 else BY_REVIEW
        self.draw(parameters, mode, self.word_priors, self.prior_of, seed, team)

    cdef tuple totals(self):
        """GibbsJob's state_totals and switch_totals. The item's state has its priors alone."""
        by_state = np.r_[self.word_counts.sum(axis=0, dtype=np.int64), np.zeros(LANES, np.int64)]
        words_per_prior = np.bincount(self.prior_of, minlength=len(self.word_priors))
        eta_sums = words_per_prior @ self.word_priors.astype(np.float64)
        # Padding has no tokens, so it may count toward any switch.
        by_switch = np.bincount(np.maximum(self.switch_of, 0), by_state, SWITCHES)
        by_switch[ITEM_SPECIFIC] = self.n_tokens - by_state.sum()
        return by_state + eta_sums, by_switch + self.switch_prior

    cdef draw(
        self,
        parameters,
        int mode,
        const float[:, ::1] word_priors,
        const int32_t[::1] prior_of,
        uint64_t seed,
        team,
    ):
        """Sweep each shard from one snapshot of the counts, and add up their changes."""
        snapshot = self.word_counts.copy()
        first_state_totals, first_switch_totals = self.totals()
        counts_lock = threading.Lock()
        cdef AspectModel model = self.model_of(parameters)
        cdef const int32_t[::1] switch_of = self.switch_of
        cdef float[:, ::1] review_counts = self.review_counts

        def redraw(shard):
            own_counts = snapshot.copy()
            cdef const int64_t[::1] order = shard.order
            cdef const int64_t[::1] offsets = shard.offsets
            cdef const int32_t[::1] words = shard.words
            cdef uint8_t[::1] states = shard.states
            cdef double[::1] state_totals = first_state_totals.copy()
            cdef double[::1] switch_totals = first_switch_totals.copy()
            cdef int32_t[:, ::1] word_counts = own_counts
            cdef int32_t[::1] item_counts = np.zeros(len(own_counts), np.int32)
            cdef uint8_t[::1] is_in_group = np.zeros(len(own_counts), np.uint8)
            cdef GibbsJob job = GibbsJob(
                model=model,
                order=&order[0],
                n_visits=order.shape[0],
                offsets=&offsets[0],
                users=&self.users[0],
                items=&self.items[0],
                words=&words[0],
                states=&states[0],
                switch_of=&switch_of[0],
                prior_of=&prior_of[0],
                word_priors=&word_priors[0, 0],
                state_totals=&state_totals[0],
                switch_totals=&switch_totals[0],
                word_counts=&word_counts[0, 0],
                item_counts=&item_counts[0],
                is_in_group=&is_in_group[0],
                review_counts=&review_counts[0, 0],
                mode=mode,
                seed=seed,
            )
            with nogil:
                gibbs_sweep(&job, use_avx2())
            own_counts -= snapshot
            with counts_lock:
                self.word_counts += own_counts

        team.map(redraw, self.shards)


@cython.final
cdef class ReviewTerms(BlockJob):
    """The reviews' terms in the M-step's loss."""

    cdef TokenStates states
    cdef GradientJob shared  # what all the blocks have in common
    cdef tuple arrays_of_shared  # keeps alive what its pointers point to
    # Every review moves the scales, so each user group adds to a gradient of its own.
    cdef float[:, :, ::1] offset_gradients
    cdef double[::1] losses
    cdef double[::1] squared_errors

    def __cinit__(self, TokenStates states not None, blocks, float text_weight, Crew crew not None):
        self.set_blocks(blocks, states.users.shape[0], crew)
        self.states = states
        cdef const float[:, ::1] counts = states.review_counts
        self.shared.users = &states.users[0]
        self.shared.items = &states.items[0]
        self.shared.ratings = &states.ratings[0]
        self.shared.counts = &counts[0, 0]
        self.shared.text_weight = text_weight

    def add_gradient(self, parameters, gradients):
        """Add the gradient, and return (loss, squared_error)."""
        require([x.shape for x in gradients] == [x.shape for x in parameters], "gradients' shapes")
        cdef float[:, ::1] user_gradient
        cdef float[:, ::1] item_gradient
        user_gradient, item_gradient, offset_gradient = gradients
        self.shared.model = self.states.model_of(parameters)
        self.shared.user_gradient = &user_gradient[0, 0]
        self.shared.item_gradient = &item_gradient[0, 0]
        self.arrays_of_shared = parameters, gradients
        # A spare row keeps two groups out of one cache line.
        n_aspects, width = offset_gradient.shape
        self.offset_gradients = aligned_zeros(self.n_tasks, n_aspects + 1, width)
        self.losses = np.zeros(self.n_tasks)
        self.squared_errors = np.zeros(self.n_tasks)
        self.sweep()
        offset_gradient += np.sum(self.offset_gradients, axis=0)[:n_aspects]
        return float(np.sum(self.losses)), float(np.sum(self.squared_errors))

    cdef void visit(
        self, Py_ssize_t user_group, const int64_t *rows, int64_t n_rows
    ) noexcept nogil:
        cdef GradientJob job = self.shared
        job.order = rows
        job.n_visits = n_rows
        job.offset_gradient = &self.offset_gradients[user_group, 0, 0]
        self.losses[user_group] += add_review_terms(&job, use_avx2())
        self.squared_errors[user_group] += job.squared_error
