/* HFT's loss and gradient in the variables of McAuley's program, where alpha, kappa and the word
   weights psi are learned together with the factors. hft_joint.pyi gives the whole loss. */
#pragma once
#include "hft.h"

/* ---- The terms that involve one side's ids ---- */

/* An id's row is its n_topics factors and then its bias. Rows are not padded, since L-BFGS spends
   most of its time and memory on copies of them. So the last vector that is read of a row reaches
   into what follows it, and those lanes are ignored. */
typedef struct {
    int64_t first; /* the ids are [first, stop) */
    int64_t stop;
    int n_topics;
    int vectors;              /* how many cover a row */
    const int64_t *starts;    /* (n_ids + 1,): where each id's ratings start */
    const int32_t *other_ids; /* (n_ratings,) */
    const float *ratings;     /* (n_ratings,) */
    const float *rows;        /* (n_ids, n_topics + 1) */
    const float *other_rows;  /* (n_other_ids, n_topics + 1) */
    const float *counts;      /* (n_ids, vectors, LANES): weighted; NULL without documents */
    float alpha;
    float kappa;
    float l2;
    float bias_l2;
    float *gradient;       /* like `rows`, written */
    double squared_error;  /* written, as are the next two */
    double alpha_gradient;
    double kappa_gradient;
} IdJob;

/* Write the ids' gradients, and return their penalties plus their topic terms. */
INLINE double id_terms(IdJob *job, int vectors) {
    const int n_topics = job->n_topics;
    const int64_t row_length = n_topics + 1;
    const int32_t *other_ids = job->other_ids;
    const float *other_rows = job->other_rows;
    const int64_t last_rating = job->starts[job->stop] - 1;
    vec factors[MAX_VECTORS];
    vec gradient[MAX_VECTORS];
    vec finished[MAX_VECTORS]; /* a copy for memcpy, so that `gradient` can stay in registers */
    vec logits[MAX_VECTORS];
    vec by_logit[MAX_VECTORS];
    double loss = 0;
    double squared_error = 0;
    double alpha_gradient = 0;
    double kappa_gradient = 0;

    for (int64_t id = job->first; id < job->stop; id++) {
        const float *row = job->rows + id * row_length;
        const float bias = row[n_topics];
        for (int v = 0; v < vectors; v++) {
            factors[v] = keep_where(LANE_INDEX + v * LANES < n_topics, ((const vec *)row)[v]);
            gradient[v] = 2 * job->l2 * factors[v];
        }
        loss += job->l2 * total(products(factors, factors, vectors))[0];
        loss += job->bias_l2 * bias * bias;

        const float own_part = job->alpha + bias;
        double error_sum = 0;
        for (int64_t n = job->starts[id]; n < job->starts[id + 1]; n++) {
            const int64_t ahead = n + RATINGS_AHEAD < last_rating ? n + RATINGS_AHEAD : last_rating;
            const float *row_ahead = other_rows + other_ids[ahead] * row_length;
            prefetch_row(row_ahead, vectors);
            __builtin_prefetch(row_ahead + n_topics);

            const float *other_row = other_rows + other_ids[n] * row_length;
            const vec *other_factors = (const vec *)other_row;
            const float dot = total(products(factors, other_factors, vectors))[0];
            const float error = dot + (own_part - job->ratings[n] + other_row[n_topics]);
            for (int v = 0; v < vectors; v++) gradient[v] += 2 * error * other_factors[v];
            error_sum += error;
            squared_error += error * error;
        }
        alpha_gradient += 2 * error_sum;

        if (job->counts) {
            for (int v = 0; v < vectors; v++) {
                logits[v] = job->kappa * factors[v];
                by_logit[v] = (vec){0};
            }
            const vec *counts = (const vec *)job->counts + id * vectors;
            loss += topic_terms(logits, counts, by_logit, n_topics, vectors);
            for (int v = 0; v < vectors; v++) gradient[v] += job->kappa * by_logit[v];
            kappa_gradient += total(products(factors, by_logit, vectors))[0];
        }

        /* Only the row itself is written, since the next may be another thread's. */
        float *row_gradient = job->gradient + id * row_length;
        for (int v = 0; v < vectors; v++) finished[v] = gradient[v];
        memcpy(row_gradient, finished, n_topics * sizeof(float));
        row_gradient[n_topics] = 2 * (error_sum + job->bias_l2 * bias);
    }
    job->squared_error = squared_error;
    job->alpha_gradient = alpha_gradient;
    job->kappa_gradient = kappa_gradient;
    return loss;
}

INLINE double set_id_terms_body(IdJob *job) { RETURN_FOR_WIDTH(job->vectors, id_terms, job) }
DISPATCH(set_id_terms, IdJob)

/* ---- The terms that involve one topic's words ---- */

/* Each array has an entry for every word, and is padded with zeros to whole vectors. */
typedef struct {
    int64_t n_words;
    const float *psi;
    const float *background;
    const float *counts; /* weighted */
    float *gradient;     /* written */
} WordJob;

/* Sums over the vocabulary are in doubles, since a line search compares losses that are close. */
VECTOR_TYPE(wide_vec, double, int64_t);

/* Add a vector's low half and its high half to four sums. */
INLINE void add_lanes(wide_vec *sums, vec x) {
    typedef float floats __attribute__((vector_size(32), aligned(4), may_alias));
    typedef double doubles __attribute__((vector_size(64)));
    const doubles widened = __builtin_convertvector(*(const floats *)&x, doubles);
    const wide_vec *halves = (const wide_vec *)&widened;
    *sums += halves[0] + halves[1];
}

#define WIDE_TOTAL(sums) ((sums)[0] + (sums)[1] + (sums)[2] + (sums)[3])

/* With phi = softmax(background + psi), return -sum_w counts_w log phi_w, and write its
   derivative by psi, which is phi * sum_w counts_w - counts. */
INLINE double set_word_terms_body(WordJob *job) {
    const vec *psi = (const vec *)job->psi;
    const vec *background = (const vec *)job->background;
    const vec *counts = (const vec *)job->counts;
    vec *gradient = (vec *)job->gradient;
    const int32_t n_words = job->n_words;
    const int32_t vectors = (n_words + LANES - 1) / LANES;

    vec top = splat(-INFINITY);
    for (int32_t v = 0; v < vectors; v++) {
        const ivec in_use = LANE_INDEX + v * LANES < n_words;
        top = larger(top, choose(in_use, background[v] + psi[v], top));
    }
    top = largest(top);

    wide_vec mass = {0};
    wide_vec length = {0};
    wide_vec weighted_logits = {0};
    for (int32_t v = 0; v < vectors; v++) {
        const ivec in_use = LANE_INDEX + v * LANES < n_words;
        const vec logits = background[v] + psi[v] - top;
        const vec weights = keep_where(in_use, exponential(logits));
        const vec terms = counts[v] * logits;
        gradient[v] = weights;
        add_lanes(&mass, weights);
        add_lanes(&length, counts[v]);
        add_lanes(&weighted_logits, terms);
    }

    const float scale = WIDE_TOTAL(length) / WIDE_TOTAL(mass);
    for (int32_t v = 0; v < vectors; v++) gradient[v] = scale * gradient[v] - counts[v];
    return WIDE_TOTAL(length) * log(WIDE_TOTAL(mass)) - WIDE_TOTAL(weighted_logits);
}
DISPATCH(set_word_terms, WordJob)
