/* Stochastic gradient descent for biased matrix factorisation. */
#pragma once
#include <sched.h>

#include "grid.h"

/* A row is its factors, then one vector of these, so that an update reads adjacent memory. */
enum { BIAS, BIAS_STEP, BIAS_DECAY, FACTOR_PENALTY };

typedef struct {
    const Rating *ratings;
    int64_t n_ratings;
    float *users, *items;
    int vectors;
    float rate, penalty_scale;
    int damped; /* shorten a step on the factors that would overshoot its own rating */
} BlockJob;

INLINE double descend(const BlockJob *job, int damped, int vectors) {
    const Rating *ratings = job->ratings;
    vec *users = (vec *)job->users, *items = (vec *)job->items;
    const int64_t stride = vectors + 1, size = job->n_ratings;
    const float rate = job->rate, shrink = rate * job->penalty_scale;
    double loss = 0;
    for (int64_t n = 0; n < size; n++) {
        if (n + RATINGS_AHEAD < size) {
            prefetch_row(users + stride * ratings[n + RATINGS_AHEAD].id[USERS], stride);
            prefetch_row(items + stride * ratings[n + RATINGS_AHEAD].id[ITEMS], stride);
        }
        vec *p = users + stride * ratings[n].id[USERS], *q = items + stride * ratings[n].id[ITEMS];
        float *user = (float *)(p + vectors), *item = (float *)(q + vectors);
        float user_bias = user[BIAS], item_bias = item[BIAS];
        float error = ratings[n].value - user_bias - item_bias;
        if (vectors) error -= total(products(p, q, vectors))[0];
        /* Dividing by 1 + rate * penalty, unlike subtracting, is stable at any penalty. */
        float keep_p = 1 / (1 + shrink * user[FACTOR_PENALTY]);
        float keep_q = 1 / (1 + shrink * item[FACTOR_PENALTY]);
        float step = rate * error;
        user[BIAS] = user_bias * (1 - rate * user[BIAS_DECAY]) + step * user[BIAS_STEP];
        item[BIAS] = item_bias * (1 - rate * item[BIAS_DECAY]) + step * item[BIAS_STEP];
        if (damped) {
            /* The share of its error that the step would remove. Past 2 the error grows. */
            float closed = rate * total(products(p, p, vectors) + products(q, q, vectors))[0];
            if (closed > 1) step /= closed;
        }
        for (int v = 0; v < vectors; v++) {
            vec old_p = p[v], old_q = q[v];
            p[v] = (old_p + step * old_q) * keep_p;
            q[v] = (old_q + step * old_p) * keep_q;
        }
        loss += error * error;
    }
    return loss;
}

INLINE double descend_block_body(BlockJob *job) {
    if (job->vectors == 0) return descend(job, 0, 0);
    if (job->damped) return descend(job, 1, job->vectors);
    RETURN_FOR_WIDTH(job->vectors, descend, job, 0)
}
DISPATCH(descend_block, BlockJob)

/* Threads claim blocks in one fixed order and wait only for the two earlier blocks that share
   their rows. That gives the serial result with no barrier between rounds. */
INLINE int64_t claim_before(int64_t *next, int64_t stop) {
    int64_t ticket = __atomic_load_n(next, __ATOMIC_RELAXED);
    while (ticket < stop) {
        if (__atomic_compare_exchange_n(next, &ticket, ticket + 1, 0, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED))
            return ticket;
    }
    return -1;
}

INLINE void await_round(const int64_t *rounds_done, int64_t round) {
    while (__atomic_load_n(rounds_done, __ATOMIC_ACQUIRE) < round) sched_yield();
}

INLINE void finish_round(int64_t *rounds_done, int64_t round) {
    __atomic_store_n(rounds_done, round + 1, __ATOMIC_RELEASE);
}
