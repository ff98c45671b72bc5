/* Stochastic gradient descent for biased matrix factorisation. mf.pyi gives the update. */
#pragma once
#include <sched.h>

#include "grid.h"

/* A row is its factors and then one vector that starts with these, so that an update reads
   adjacent memory. */
enum { BIAS, BIAS_STEP, BIAS_DECAY, FACTOR_PENALTY };

typedef struct {
    const Rating *ratings; /* (n_ratings,): one block of the grid */
    int64_t n_ratings;
    float *users; /* (n_users, vectors + 1, LANES), written */
    float *items; /* (n_items, vectors + 1, LANES), written */
    int vectors;  /* of factors in a row; 0 for a model of biases alone */
    float rate;
    float penalty_scale;
    int damped; /* shorten a step on the factors that would overshoot its own rating */
} BlockJob;

/* Take one step for each rating, and return the sum of the squared errors before the steps. */
INLINE double sgd_steps(const BlockJob *job, int damped, int vectors) {
    const Rating *ratings = job->ratings;
    vec *users = (vec *)job->users;
    vec *items = (vec *)job->items;
    const int64_t stride = vectors + 1;
    const int64_t n_ratings = job->n_ratings;
    const float rate = job->rate;
    const float penalty_rate = rate * job->penalty_scale;
    double squared_error = 0;
    for (int64_t n = 0; n < n_ratings; n++) {
        if (n + RATINGS_AHEAD < n_ratings) {
            prefetch_row(users + stride * ratings[n + RATINGS_AHEAD].id[USERS], stride);
            prefetch_row(items + stride * ratings[n + RATINGS_AHEAD].id[ITEMS], stride);
        }
        vec *p = users + stride * ratings[n].id[USERS];
        vec *q = items + stride * ratings[n].id[ITEMS];
        float *user = (float *)(p + vectors);
        float *item = (float *)(q + vectors);

        /* e = r - b_u - b_i - p . q */
        const float user_bias = user[BIAS];
        const float item_bias = item[BIAS];
        float error = ratings[n].value - user_bias - item_bias;
        if (vectors) error -= total(products(p, q, vectors))[0];

        /* Dividing by 1 + rate * penalty, unlike subtracting, is stable at any penalty. */
        const float shrink_p = 1 / (1 + penalty_rate * user[FACTOR_PENALTY]);
        const float shrink_q = 1 / (1 + penalty_rate * item[FACTOR_PENALTY]);

        /* b += rate * (bias_step * e - bias_decay * b) */
        float step = rate * error;
        user[BIAS] = user_bias * (1 - rate * user[BIAS_DECAY]) + step * user[BIAS_STEP];
        item[BIAS] = item_bias * (1 - rate * item[BIAS_DECAY]) + step * item[BIAS_STEP];

        if (damped) {
            /* rate * (|p|^2 + |q|^2) is the share of its error that the step would remove.
               Past 2 the error grows. */
            const vec squares = products(p, p, vectors) + products(q, q, vectors);
            const float share_removed = rate * total(squares)[0];
            if (share_removed > 1) step /= share_removed;
        }

        /* p = (p + rate * e * q) / (1 + rate * penalty), and likewise for q */
        for (int v = 0; v < vectors; v++) {
            const vec old_p = p[v];
            const vec old_q = q[v];
            p[v] = (old_p + step * old_q) * shrink_p;
            q[v] = (old_q + step * old_p) * shrink_q;
        }
        squared_error += error * error;
    }
    return squared_error;
}

INLINE double sgd_block_body(BlockJob *job) {
    enum { UNDAMPED, DAMPED };
    if (job->vectors == 0) return sgd_steps(job, UNDAMPED, 0);
    if (job->damped) return sgd_steps(job, DAMPED, job->vectors);
    RETURN_FOR_WIDTH(job->vectors, sgd_steps, job, UNDAMPED)
}
DISPATCH(sgd_block, BlockJob)

/* Threads claim blocks in one fixed order and wait only for the two earlier blocks that share
   their rows. That gives the serial result with no barrier between rounds. */

/* Claim the next task and return its number, or -1 once all tasks before `stop` are claimed. */
INLINE int64_t claim_task(int64_t *next_task, int64_t stop) {
    int64_t task = __atomic_load_n(next_task, __ATOMIC_RELAXED);
    while (task < stop) {
        /* If another thread was first, this fails and loads the counter's new value. */
        if (__atomic_compare_exchange_n(next_task, &task, task + 1, 0, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED))
            return task;
    }
    return -1;
}

/* Wait until a group has finished every round before this one. */
INLINE void await_round(const int64_t *rounds_done, int64_t round) {
    while (__atomic_load_n(rounds_done, __ATOMIC_ACQUIRE) < round) sched_yield();
}

/* Hand a group's rows on to the thread that has its next round. */
INLINE void finish_round(int64_t *rounds_done, int64_t round) {
    __atomic_store_n(rounds_done, round + 1, __ATOMIC_RELEASE);
}

/* ---- Scoring ---- */

typedef struct {
    const float *user_rows; /* (n_users, vectors + 1, LANES) */
    const float *item_rows; /* (n_items, vectors + 1, LANES) */
    int vectors;
    const int32_t *users; /* (n_pairs,), where -1 is an unknown id */
    const int32_t *items; /* (n_pairs,) */
    int64_t n_pairs;
    double *scores; /* (n_pairs,), written */
} ScoreJob;

/* Half of a `vec`, which every processor has. Scores are then the same with and without AVX2. */
typedef float half_vec __attribute__((vector_size(16), aligned(4), may_alias));

enum { PAIRS_AHEAD = 12 };

/* b_u + b_i + p_u . q_i, without the terms of an unknown id. */
static void score_pairs(const ScoreJob *job) {
    const vec *user_rows = (const vec *)job->user_rows;
    const vec *item_rows = (const vec *)job->item_rows;
    const int32_t *users = job->users;
    const int32_t *items = job->items;
    const int vectors = job->vectors;
    const int64_t stride = vectors + 1;
    for (int64_t n = 0; n < job->n_pairs; n++) {
        const int64_t later = n + PAIRS_AHEAD;
        if (later < job->n_pairs && users[later] >= 0 && items[later] >= 0) {
            prefetch_row(user_rows + stride * users[later], stride);
            prefetch_row(item_rows + stride * items[later], stride);
        }
        double score = 0;
        if (users[n] >= 0) score += user_rows[stride * users[n] + vectors][BIAS];
        if (items[n] >= 0) score += item_rows[stride * items[n] + vectors][BIAS];
        if (users[n] >= 0 && items[n] >= 0 && vectors) {
            const half_vec *p = (const half_vec *)(user_rows + stride * users[n]);
            const half_vec *q = (const half_vec *)(item_rows + stride * items[n]);
            half_vec low = {0};
            half_vec high = {0};
            for (int half = 0; half < 2 * vectors; half += 2) {
                low += p[half] * q[half];
                high += p[half + 1] * q[half + 1];
            }
            for (int lane = 0; lane < LANES / 2; lane++) score += low[lane];
            for (int lane = 0; lane < LANES / 2; lane++) score += high[lane];
        }
        job->scores[n] = score;
    }
}
