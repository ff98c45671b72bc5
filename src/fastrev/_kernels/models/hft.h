/* HFT's loss and gradient, for one side's rows in one group of the grid. */
#pragma once
#include "grid.h"

typedef struct {
    const Rating *ratings;
    int64_t n_ratings;
    int side, vectors;
    const float *factors, *biases, *partner_factors, *partner_biases;
    float *factor_gradient, *bias_gradient;
} RatingJob;

INLINE double rating_terms(const RatingJob *job, int vectors) {
    const Rating *ratings = job->ratings;
    const vec *factors = (const vec *)job->factors, *partners = (const vec *)job->partner_factors;
    const float *biases = job->biases, *partner_biases = job->partner_biases;
    vec *factor_gradient = (vec *)job->factor_gradient;
    float *bias_gradient = job->bias_gradient;
    const int side = job->side;
    double loss = 0;
    for (int64_t n = 0, size = job->n_ratings; n < size; n++) {
        const Rating *ahead = ratings + (n + RATINGS_AHEAD < size ? n + RATINGS_AHEAD : n);
        prefetch_row(partners + (int64_t)ahead->id[1 - side] * vectors, vectors);
        __builtin_prefetch(partner_biases + ahead->id[1 - side]);
        int64_t own = ratings[n].id[side], other = ratings[n].id[1 - side];
        const vec *partner = partners + other * vectors;
        float error = total(products(factors + own * vectors, partner, vectors))[0] +
                      (biases[own] + partner_biases[other] - ratings[n].value);
        for (int v = 0; v < vectors; v++) factor_gradient[own * vectors + v] += 2 * error * partner[v];
        bias_gradient[own] += 2 * error;
        loss += error * error;
    }
    return loss;
}

INLINE double add_rating_terms_body(RatingJob *job) {
    RETURN_FOR_WIDTH(job->vectors, rating_terms, job)
}
DISPATCH(add_rating_terms, RatingJob)

typedef struct {
    int64_t first, last;
    int n_topics, vectors;
    const float *factors, *biases, *penalties;
    const float *counts; /* weighted topic counts, or NULL on the side without documents */
    float penalty_scale, bias_penalty;
    float *factor_gradient, *bias_gradient;
    double factor_penalty; /* out: the factors' share of the returned loss */
} RowJob;

/* Minus the log-likelihood of the counts under softmax(logits); adds its gradient. */
INLINE float topic_terms(const vec *logits, const vec *counts, vec *gradient, int n_topics,
                         int vectors) {
    vec shares[MAX_VECTORS], length = {0}, loss = {0};
    const float normaliser = softmax(shares, logits, n_topics, vectors);
    for (int v = 0; v < vectors; v++) {
        length += counts[v];
        loss += counts[v] * (normaliser - logits[v]);
    }
    length = total(length);
    for (int v = 0; v < vectors; v++) gradient[v] += shares[v] * length - counts[v];
    return total(loss)[0];
}

INLINE double row_terms(RowJob *job, int vectors) {
    double loss = 0, factor_penalty = 0;
    for (int64_t row = job->first; row < job->last; row++) {
        const vec *factors = (const vec *)job->factors + row * vectors;
        vec *gradient = (vec *)job->factor_gradient + row * vectors;
        float penalty = job->penalty_scale * job->penalties[row], bias = job->biases[row];
        for (int v = 0; v < vectors; v++) gradient[v] = 2 * penalty * factors[v];
        job->bias_gradient[row] = 2 * job->bias_penalty * bias;
        factor_penalty += penalty * total(products(factors, factors, vectors))[0];
        loss += job->bias_penalty * bias * bias;
        if (job->counts)
            loss += topic_terms(factors, (const vec *)job->counts + row * vectors, gradient,
                                job->n_topics, vectors);
    }
    job->factor_penalty = factor_penalty;
    return loss + factor_penalty;
}

INLINE double set_row_terms_body(RowJob *job) { RETURN_FOR_WIDTH(job->vectors, row_terms, job) }
DISPATCH(set_row_terms, RowJob)
