/* JMARS's collapsed Gibbs sampler.

   A token's state stands for its switch y, its aspect and its sentiment together, and each state
   has one distribution over the words. States are numbered by their place in a review's three
   aspect rows (see aspects.h). One more follows those: item_state, for the item's own words.

   With the token itself left out of the counts n, a token of the word w takes state s with a
   chance in proportion to

       (n_sw + eta_sw) * review_factor_s * (n_y + switch_prior) / (n_s + sum_w eta_sw)

   All but the first term is the same for every word, and is called the state's scale. */
#pragma once
#include "aspects.h"

/* The values of the switch y. */
enum { BACKGROUND, SENTIMENT, ASPECT_SENTIMENT, ASPECT, ITEM_SPECIFIC, SWITCHES };

enum { MAX_STATE_VECTORS = POLARITIES * MAX_ASPECT_VECTORS };
enum { MAX_STATES = (MAX_STATE_VECTORS + 1) * LANES };

/* How a sweep draws. */
enum {
    FIRST,    /* without counts: `word_priors` holds each word's weights */
    EXACT,    /* the scales are updated at each token */
    BY_REVIEW /* they are updated after each review, so no token waits for the one before */
};

/* The word counts of the token this far ahead are prefetched, so `words` has as many to spare. */
enum { TOKENS_AHEAD = 4 };
enum { COUNTS_PER_CACHE_LINE = 16 };

/* While the scales stand still, tokens of different words do not affect each other. So a group of
   them is drawn before any is counted, and no draw has to wait for the end of the one before. */
enum { LARGEST_GROUP = 4 * LANES };

/* Below, n_states = POLARITIES * aspect_vectors * LANES, which is also item_state. */
typedef struct {
    AspectModel model;
    const int64_t *order; /* (n_visits,): the reviews to visit, with each item's together */
    int64_t n_visits;
    const int64_t *offsets;   /* (n_visits + 1,): of each visit's tokens */
    const int32_t *users;     /* (n_reviews,) */
    const int32_t *items;     /* (n_reviews,) */
    const int32_t *words;     /* (n_tokens + TOKENS_AHEAD,) */
    uint8_t *states;          /* (n_tokens,), written */
    const int32_t *switch_of; /* (n_states + LANES,): each state's y, or -1 for padding */
    const int32_t *prior_of;  /* (n_words,): each word's row of `word_priors` */
    const float *word_priors; /* (n_rows, n_states + LANES): eta */
    double *state_totals;     /* (n_states + LANES,), written: n_s + sum_w eta_sw */
    double *switch_totals;    /* (SWITCHES,), written: n_y + switch_prior */
    int32_t *word_counts;     /* (n_words, n_states), written: n_sw */
    int32_t *item_counts;     /* (n_words,): scratch for one item's n_sw; zero before and after */
    uint8_t *is_in_group;     /* (n_words,): scratch; zero before and after */
    float *review_counts;     /* (n_reviews, n_states), written */
    int mode;
    uint64_t seed;
} GibbsJob;

/* Write each state's review factor: theta_a if it has an aspect, times sigmoid(c r) if it is
   positive or sigmoid(-c r) if it is negative. r is the aspect's rating, or else r_hat. */
INLINE void write_review_factors(vec *factors, const GibbsJob *job, int64_t review, int vectors) {
    PairRatings pair;
    rate_pair(&pair, &job->model, job->users[review], job->items[review], vectors);
    for (int v = 0; v < vectors; v++) {
        const vec share = choose(lanes_of(v) == job->model.n_aspects, splat(1), pair.theta[v]);
        const vec odds_against = exponential(-job->model.sharpness * pair.ratings[v]);
        factors[POSITIVE * vectors + v] = share / (1.f + odds_against);
        factors[NEGATIVE * vectors + v] = factors[POSITIVE * vectors + v] * odds_against;
        factors[NEUTRAL * vectors + v] = share;
    }
    factors[POLARITIES * vectors] = splat(1); /* the item's state */
}

/* Write each state's scale, from its review factor and the present totals. */
INLINE void write_scales(float *scales, const float *factors, const GibbsJob *job, int item_state) {
    for (int s = 0; s <= item_state; s++) {
        const int y = job->switch_of[s];
        scales[s] = y < 0 ? 0 : factors[s] * (job->switch_totals[y] / job->state_totals[s]);
    }
}

INLINE void add_to_totals(GibbsJob *job, int state, double n_tokens) {
    job->state_totals[state] += n_tokens;
    job->switch_totals[job->switch_of[state]] += n_tokens;
}

/* Add `change` to a word's count in a state: in its row of word_counts or, for the item's state,
   in its item count. A branch would often be mispredicted, so the other count gains zero. */
INLINE void add_to_word(int32_t *row, int32_t *item_count, int state, int item_state, int change) {
    const int is_item_state = state == item_state;
    const int state_or_zero = state & (is_item_state - 1);
    *item_count += change * is_item_state;
    row[state_or_zero] += change * !is_item_state;
}

/* Draw a state in proportion to its weight, given a uniform number in [0, 1). The lanes of the
   result add up to its rank.

   The states are ranked lane by lane: lane 0 of each vector, then lane 1 of each, and so on, with
   the item's state last. One running sum across the lanes then serves all the vectors. */
INLINE vec draw_rank(const vec *weights, float item_weight, float uniform, int vectors) {
    vec lane_sums = weights[0];
    for (int v = 1; v < POLARITIES * vectors; v++) lane_sums += weights[v];
    vec cumulative = running_sum(lane_sums); /* up to and including the last vector's states */
    const vec all_lanes = SHUFFLE(cumulative, cumulative, 7, 7, 7, 7, 7, 7, 7, 7);
    const vec point = (all_lanes + item_weight) * uniform;

    /* The rank is the number of states whose cumulative weight does not exceed the point. */
    ivec n_passed = {0};
    for (int v = POLARITIES * vectors - 1; v >= 0; v--) {
        n_passed -= cumulative <= point; /* true is -1 */
        cumulative -= weights[v];
    }
    return as_floats(n_passed);
}

/* Write the state that each rank stands for. */
INLINE void write_ranked_states(uint8_t *state_of_rank, const GibbsJob *job, int vectors) {
    const int state_vectors = POLARITIES * vectors;
    const int item_state = state_vectors * LANES;
    for (int rank = 0; rank < item_state; rank++) {
        const int v = rank % state_vectors;
        const int lane = rank / state_vectors;
        const int s = v * LANES + lane;
        /* Only rounding can land on padding, and that goes to the background. */
        const int background = NEUTRAL * vectors * LANES + job->model.n_aspects;
        state_of_rank[rank] = job->switch_of[s] < 0 ? background : s;
    }
    state_of_rank[item_state] = item_state;
}

/* Redraw the state of each token of one review, and update every count. */
INLINE void redraw_review(GibbsJob *job, int64_t visit, const uint8_t *state_of_rank, int mode,
                          int vectors) {
    const int state_vectors = POLARITIES * vectors;
    const int item_state = state_vectors * LANES;
    const int64_t review = job->order[visit];
    const int64_t start = job->offsets[visit];
    const int64_t stop = job->offsets[visit + 1];
    const int32_t *words = job->words;
    const int32_t *prior_of = job->prior_of;
    const vec *word_priors = (const vec *)job->word_priors;
    int32_t *word_counts = job->word_counts;
    int32_t *item_counts = job->item_counts;
    uint8_t *is_in_group = job->is_in_group;
    uint8_t *states = job->states;
    uint64_t stream = open_stream(job->seed, review);

    int32_t new_counts[MAX_STATES]; /* of the review's tokens, by state */
    int64_t old_item_tokens = 0;    /* review_counts has the old counts of all the other states */
    memset(new_counts, 0, (item_state + 1) * sizeof *new_counts);

    vec factors[MAX_STATE_VECTORS + 1];
    vec scales[MAX_STATE_VECTORS + 1];
    vec weights[MAX_STATE_VECTORS];
    vec rank_terms[LARGEST_GROUP] = {0};
    vec ranks[LARGEST_GROUP / LANES];
    write_review_factors(factors, job, review, vectors);
    if (mode == BY_REVIEW) write_scales((float *)scales, (float *)factors, job, item_state);

    for (int64_t first = start, t = start; first < stop; first = t) {
        const int64_t limit = first + (mode == EXACT ? 1 : LARGEST_GROUP);
        for (; t < stop && t < limit && !is_in_group[words[t]]; t++) {
            const int64_t word = words[t];
            const int old_state = states[t];
            const ivec *row = (const ivec *)(word_counts + word * item_state);
            const vec *eta = word_priors + (int64_t)prior_of[word] * (state_vectors + 1);
            const int32_t *row_ahead = word_counts + (int64_t)words[t + TOKENS_AHEAD] * item_state;
            __builtin_prefetch(row_ahead);
            __builtin_prefetch(row_ahead + COUNTS_PER_CACHE_LINE);
            is_in_group[word] = 1;

            if (mode == EXACT) {
                add_to_totals(job, old_state, -1);
                write_scales((float *)scales, (float *)factors, job, item_state);
            }
            float item_weight = eta[state_vectors][0];
            if (mode == FIRST) {
                for (int v = 0; v < state_vectors; v++) weights[v] = factors[v] * eta[v];
            } else {
                for (int v = 0; v < state_vectors; v++) {
                    /* True is -1, so this leaves the token itself out. */
                    const ivec others = row[v] + (lanes_of(v) == old_state);
                    weights[v] = (as_floats(others) + eta[v]) * scales[v];
                }
                const int item_others = item_counts[word] - (old_state == item_state);
                item_weight = (item_others + item_weight) * scales[state_vectors][0];
            }
            const float uniform = unit_interval(next_bits(&stream));
            rank_terms[t - first] = draw_rank(weights, item_weight, uniform, vectors);
        }

        for (int n = 0; n < t - first; n += LANES) ranks[n / LANES] = totals(rank_terms + n);
        for (int64_t drawn = first; drawn < t; drawn++) {
            const int64_t word = words[drawn];
            const int state = state_of_rank[(int)((const float *)ranks)[drawn - first]];
            int32_t *row = word_counts + word * item_state;
            is_in_group[word] = 0;
            if (mode != FIRST) {
                add_to_word(row, item_counts + word, states[drawn], item_state, -1);
                old_item_tokens += states[drawn] == item_state;
            }
            add_to_word(row, item_counts + word, state, item_state, 1);
            states[drawn] = state;
            new_counts[state]++;
            if (mode == EXACT) add_to_totals(job, state, 1);
        }
    }

    float *counts = job->review_counts + review * item_state;
    for (int s = 0; s < item_state; s++) {
        if (mode == BY_REVIEW && job->switch_of[s] >= 0)
            add_to_totals(job, s, new_counts[s] - counts[s]);
        counts[s] = new_counts[s];
    }
    if (mode == BY_REVIEW) add_to_totals(job, item_state, new_counts[item_state] - old_item_tokens);
}

/* Redraw all the job's reviews, item by item. */
INLINE void redraw_items(GibbsJob *job, int mode, int vectors) {
    const int item_state = POLARITIES * vectors * LANES;
    const double item_eta_sum = job->state_totals[item_state];
    const int32_t *words = job->words;
    const uint8_t *states = job->states;
    int32_t *item_counts = job->item_counts;
    uint8_t state_of_rank[MAX_STATES];
    write_ranked_states(state_of_rank, job, vectors);

    int64_t first_visit = 0;
    while (first_visit < job->n_visits) {
        const int32_t item = job->items[job->order[first_visit]];
        int64_t stop_visit = first_visit;
        while (stop_visit < job->n_visits && job->items[job->order[stop_visit]] == item)
            stop_visit++;

        /* An item's word counts are rebuilt from its tokens' states, so none is ever stored. */
        const int64_t start = job->offsets[first_visit];
        const int64_t stop = job->offsets[stop_visit];
        int64_t n_item_tokens = 0;
        for (int64_t t = start; t < stop; t++) {
            const int is_item_state = states[t] == item_state;
            item_counts[words[t]] += is_item_state;
            n_item_tokens += is_item_state;
        }
        job->state_totals[item_state] = item_eta_sum + n_item_tokens;

        for (int64_t visit = first_visit; visit < stop_visit; visit++)
            redraw_review(job, visit, state_of_rank, mode, vectors);

        for (int64_t t = start; t < stop; t++) item_counts[words[t]] = 0;
        first_visit = stop_visit;
    }
}

/* The common cases each get a copy of the sweep in which the mode and the width are constants. */
INLINE double gibbs_sweep_body(GibbsJob *job) {
    const int vectors = job->model.aspect_vectors;
    if (vectors == 1 && job->mode == BY_REVIEW) redraw_items(job, BY_REVIEW, 1);
    else if (vectors == 1 && job->mode == FIRST) redraw_items(job, FIRST, 1);
    else if (vectors == 1) redraw_items(job, EXACT, 1);
    else redraw_items(job, job->mode, vectors);
    return 0;
}
DISPATCH(gibbs_sweep, GibbsJob)
