/* JMARS's collapsed Gibbs sampler. A token's state is its place in a review's three aspect rows;
   the state after those is the item's own table. */
#pragma once
#include "aspects.h"

enum { BACKGROUND, SENTIMENT, ASPECT_SENTIMENT, ASPECT, ITEM_SPECIFIC, SWITCHES };
enum { STATE_VECTORS = KINDS * MAX_ASPECT_VECTORS, MAX_STATES = (STATE_VECTORS + 1) * LANES };
/* FIRST draws from given weights. EXACT updates the totals of tables and switches at each token,
   and BY_REVIEW after each review, which frees a token from waiting for the one before. */
enum { FIRST, EXACT, BY_REVIEW };

typedef struct {
    Aspects model;
    const int64_t *order; /* reviews, with each item's all together */
    int64_t n_reviews;
    const int64_t *offsets; /* of each one's tokens in `words` and `states` */
    const int32_t *users, *items, *words;
    uint8_t *states;
    const int32_t *switch_of; /* each state's switch, or -1 for padding */
    const int32_t *prior_of;  /* each word's row of `priors` */
    const float *priors;      /* rows of states, with one more vector for the item's table */
    double *tables, *switches; /* each state's and each switch's tokens, plus its priors */
    int32_t *word_counts;     /* (words, states) */
    int32_t *item_counts;     /* scratch: zeros, one a word */
    float *review_counts;     /* (reviews, states) */
    int mode;
    uint64_t seed;
} GibbsJob;

#define EACH_STATE for (int v = 0; v < KINDS * vectors; v++)

/* What a review's aspects and ratings contribute to each state's weight. */
INLINE void state_factors(vec *factors, const GibbsJob *job, int64_t review, int vectors) {
    Opinion o;
    form_opinion(&o, &job->model, job->users[review], job->items[review], vectors);
    EACH_ASPECT {
        vec share = choose(LANE == job->model.n_aspects, splat(1), o.theta[v]);
        vec odds_against = exponential(-job->model.sharpness * o.ratings[v]);
        factors[POSITIVE * vectors + v] = share / (1.f + odds_against);
        factors[NEGATIVE * vectors + v] = factors[POSITIVE * vectors + v] * odds_against;
        factors[NEUTRAL * vectors + v] = share;
    }
    factors[KINDS * vectors] = splat(1);
}

/* Counts through the states lane by lane, so that one running sum serves all the vectors. */
INLINE int draw_place(const vec *weights, float item_weight, float unit, int vectors) {
    vec sums = weights[0];
    for (int v = 1; v < KINDS * vectors; v++) sums += weights[v];
    vec edge = running_sum(sums);
    const vec point = (SHUFFLE(edge, edge, 7, 7, 7, 7, 7, 7, 7, 7) + item_weight) * unit;
    ivec passed = {0};
    for (int v = KINDS * vectors - 1; v >= 0; v--) passed -= edge <= point, edge -= weights[v];
    return (int)total(as_floats(passed))[0];
}

INLINE void add_tokens(GibbsJob *job, int state, double change) {
    job->tables[state] += change;
    job->switches[job->switch_of[state]] += change;
}

INLINE void scale_factors(float *out, const float *factors, const GibbsJob *job, int item_state) {
    for (int s = 0; s <= item_state; s++)
        out[s] = job->switch_of[s] < 0 ? 0 : factors[s] * (job->switches[job->switch_of[s]] / job->tables[s]);
}

INLINE void redraw_review(GibbsJob *job, int64_t n, const uint8_t *state_at, int mode, int vectors) {
    const int item_state = KINDS * vectors * LANES;
    const int64_t review = job->order[n], start = job->offsets[n], stop = job->offsets[n + 1];
    const int32_t *words = job->words, *prior_of = job->prior_of;
    const vec *priors = (const vec *)job->priors;
    int32_t *word_counts = job->word_counts, *item_counts = job->item_counts, found[MAX_STATES];
    uint8_t *states = job->states;
    vec factors[STATE_VECTORS + 1], scales[STATE_VECTORS + 1], weights[STATE_VECTORS];
    uint64_t stream = open_stream(job->seed, review);
    int64_t item_tokens = 0;
    memset(found, 0, (item_state + 1) * sizeof *found);
    state_factors(factors, job, review, vectors);
    if (mode == BY_REVIEW) scale_factors((float *)scales, (float *)factors, job, item_state);
    for (int64_t t = start; t < stop; t++) {
        const int64_t word = words[t];
        const int old = states[t], was_items = old == item_state;
        int32_t *row = word_counts + word * item_state;
        const vec *prior = priors + (int64_t)prior_of[word] * (KINDS * vectors + 1);
        float item_weight = prior[KINDS * vectors][0];
        __builtin_prefetch(word_counts + (int64_t)words[t + 4] * item_state);
        __builtin_prefetch(word_counts + (int64_t)words[t + 4] * item_state + 16);
        if (mode == EXACT) {
            add_tokens(job, old, -1);
            scale_factors((float *)scales, (float *)factors, job, item_state);
        }
        if (mode == FIRST) {
            EACH_STATE weights[v] = factors[v] * prior[v];
        } else {
            EACH_STATE weights[v] = (as_floats(((ivec *)row)[v] + (LANE == old)) + prior[v]) * scales[v];
            item_weight = (item_counts[word] - was_items + item_weight) * scales[KINDS * vectors][0];
            item_counts[word] -= was_items, row[old & (was_items - 1)] -= !was_items;
            item_tokens += was_items;
        }
        const int s = state_at[draw_place(weights, item_weight, unit_interval(next_bits(&stream)), vectors)];
        const int is_items = s == item_state;
        item_counts[word] += is_items, row[s & (is_items - 1)] += !is_items;
        states[t] = s, found[s]++;
        if (mode == EXACT) add_tokens(job, s, 1);
    }
    float *counts = job->review_counts + review * item_state;
    for (int s = 0; s < item_state; s++) {
        if (mode == BY_REVIEW && job->switch_of[s] >= 0) add_tokens(job, s, found[s] - counts[s]);
        counts[s] = found[s];
    }
    if (mode == BY_REVIEW) add_tokens(job, item_state, found[item_state] - item_tokens);
}

INLINE double sweep_states(GibbsJob *job, int mode, int vectors) {
    const int n_vectors = KINDS * vectors, item_state = n_vectors * LANES;
    const double item_priors = job->tables[item_state];
    uint8_t state_at[MAX_STATES];
    for (int place = 0; place < item_state; place++) {
        const int s = place % n_vectors * LANES + place / n_vectors;
        /* Only rounding can land on padding, and that goes to the background. */
        state_at[place] = job->switch_of[s] < 0 ? NEUTRAL * vectors * LANES + job->model.n_aspects : s;
    }
    state_at[item_state] = item_state;
    for (int64_t first = 0, last; first < job->n_reviews; first = last) {
        const int32_t item = job->items[job->order[first]];
        for (last = first; last < job->n_reviews && job->items[job->order[last]] == item;) last++;
        /* An item's table is rebuilt from its states, so none is ever stored. */
        const int64_t start = job->offsets[first], stop = job->offsets[last];
        int64_t size = 0;
        for (int64_t t = start; t < stop; t++) {
            const int own = job->states[t] == item_state;
            job->item_counts[job->words[t]] += own, size += own;
        }
        job->tables[item_state] = item_priors + size;
        for (int64_t n = first; n < last; n++) redraw_review(job, n, state_at, mode, vectors);
        for (int64_t t = start; t < stop; t++) job->item_counts[job->words[t]] = 0;
    }
    return 0;
}

INLINE double gibbs_sweep_body(GibbsJob *job) {
    const int vectors = job->model.aspect_vectors;
    if (vectors == 1 && job->mode == BY_REVIEW) return sweep_states(job, BY_REVIEW, 1);
    if (vectors == 1 && job->mode == FIRST) return sweep_states(job, FIRST, 1);
    return sweep_states(job, job->mode, vectors);
}
DISPATCH(gibbs_sweep, GibbsJob)
