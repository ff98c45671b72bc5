/* HFT's loss and gradient, for the rows of one side in one group of the grid.

   Below, x and b are the factors and the bias of a row on this side, and x' and b' are those of
   the other id of a rating. hft.pyi gives the whole loss. */
#pragma once
#include "grid.h"

/* ---- The terms that involve one row alone ---- */

typedef struct {
    int64_t first; /* the group is the rows [first, stop) */
    int64_t stop;
    int n_topics;
    int vectors;
    const float *factors;   /* (n_rows, vectors, LANES) */
    const float *biases;    /* (n_rows,) */
    const float *penalties; /* (n_rows,), on the factors */
    const float *counts;    /* like `factors`: weighted topic counts; NULL without documents */
    float penalty_scale;
    float bias_penalty;
    float *factor_gradient; /* like `factors`, written */
    float *bias_gradient;   /* like `biases`, written */
    double factor_penalty;  /* written: the part of the returned loss that penalises the factors */
} RowJob;

/* With theta = softmax(logits), return the negative log-likelihood -sum_k counts_k log theta_k,
   and add its derivative, theta * sum_k counts_k - counts, to `gradient`. */
INLINE float topic_terms(const vec *logits, const vec *counts, vec *gradient, int n_topics,
                         int vectors) {
    vec theta[MAX_VECTORS];
    vec length = {0};
    vec loss = {0};
    const float log_normaliser = softmax(theta, logits, n_topics, vectors);
    for (int v = 0; v < vectors; v++) {
        length += counts[v];
        loss += counts[v] * (log_normaliser - logits[v]);
    }
    length = total(length);
    for (int v = 0; v < vectors; v++) gradient[v] += theta[v] * length - counts[v];
    return total(loss)[0];
}

/* Return the sum of penalty * |x|^2 + bias_penalty * b^2 + the topic terms over the rows, and
   overwrite their gradients with its derivatives. */
INLINE double row_terms(RowJob *job, int vectors) {
    double loss = 0;
    double factor_penalty = 0;
    for (int64_t row = job->first; row < job->stop; row++) {
        const vec *factors = (const vec *)job->factors + row * vectors;
        vec *gradient = (vec *)job->factor_gradient + row * vectors;
        const float penalty = job->penalty_scale * job->penalties[row];
        const float bias = job->biases[row];

        for (int v = 0; v < vectors; v++) gradient[v] = 2 * penalty * factors[v];
        job->bias_gradient[row] = 2 * job->bias_penalty * bias;
        factor_penalty += penalty * total(products(factors, factors, vectors))[0];
        loss += job->bias_penalty * bias * bias;

        if (job->counts) {
            const vec *counts = (const vec *)job->counts + row * vectors;
            loss += topic_terms(factors, counts, gradient, job->n_topics, vectors);
        }
    }
    job->factor_penalty = factor_penalty;
    return loss + factor_penalty;
}

INLINE double set_row_terms_body(RowJob *job) { RETURN_FOR_WIDTH(job->vectors, row_terms, job) }
DISPATCH(set_row_terms, RowJob)

/* ---- The squared errors of the ratings ---- */

typedef struct {
    const Rating *ratings; /* (n_ratings,): one block of the grid */
    int64_t n_ratings;
    int side;
    int vectors;
    const float *factors;       /* (n_rows, vectors, LANES) */
    const float *biases;        /* (n_rows,) */
    const float *other_factors; /* (n_other_rows, vectors, LANES) */
    const float *other_biases;  /* (n_other_rows,) */
    float *factor_gradient;     /* like `factors`, added to */
    float *bias_gradient;       /* like `biases`, added to */
} RatingJob;

/* Return the sum of e^2 over the ratings, and add its derivatives by this side's rows. */
INLINE double rating_terms(const RatingJob *job, int vectors) {
    const Rating *ratings = job->ratings;
    const vec *factors = (const vec *)job->factors;
    const vec *other_factors = (const vec *)job->other_factors;
    const float *biases = job->biases;
    const float *other_biases = job->other_biases;
    vec *factor_gradient = (vec *)job->factor_gradient;
    float *bias_gradient = job->bias_gradient;
    const int side = job->side;
    const int64_t n_ratings = job->n_ratings;
    double squared_error = 0;
    for (int64_t n = 0; n < n_ratings; n++) {
        const Rating *ahead = ratings + (n + RATINGS_AHEAD < n_ratings ? n + RATINGS_AHEAD : n);
        prefetch_row(other_factors + (int64_t)ahead->id[1 - side] * vectors, vectors);
        __builtin_prefetch(other_biases + ahead->id[1 - side]);

        const int64_t own = ratings[n].id[side];
        const int64_t other = ratings[n].id[1 - side];
        const vec *other_row = other_factors + other * vectors;

        /* e = x . x' + b + b' - r */
        const float dot = total(products(factors + own * vectors, other_row, vectors))[0];
        const float error = dot + (biases[own] + other_biases[other] - ratings[n].value);

        /* The derivative of e^2 is 2 e x' by x, and 2 e by b. */
        for (int v = 0; v < vectors; v++)
            factor_gradient[own * vectors + v] += 2 * error * other_row[v];
        bias_gradient[own] += 2 * error;
        squared_error += error * error;
    }
    return squared_error;
}

INLINE double add_rating_terms_body(RatingJob *job) {
    RETURN_FOR_WIDTH(job->vectors, rating_terms, job)
}
DISPATCH(add_rating_terms, RatingJob)
