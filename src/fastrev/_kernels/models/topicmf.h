/* TopicMF's text loss: the squared distance of each review's words from its mix of topics.

   For a review with the word vector x, whose user and item have the factors p and q,

       theta = softmax(kappa_1 |p| + kappa_2 |q|)    or, if multiplicative, softmax(kappa_1 |p q|)
       loss  = |x - phi theta|^2 - |x|^2 = theta . (G theta - 2 phi^T x)

   where G = phi^T phi. The second form visits only the words that the review has. */
#pragma once
#include "simd.h"

/* A row of topics has width = vectors * LANES floats, and its padding is zero. */
typedef struct {
    const int64_t *order; /* (n_visits,): the reviews to visit */
    int64_t n_visits;
    const int64_t *starts; /* (n_reviews + 1,): of each review's entries in `words` and `values` */
    const int32_t *words;  /* (n_entries,) */
    const float *values;   /* (n_entries,): x */
    const int32_t *users;  /* (n_reviews,) */
    const int32_t *items;  /* (n_reviews,) */
    float *user_rows;      /* (n_users, width + LANES), written: p, then the bias's vector */
    float *item_rows;      /* (n_items, width + LANES), written: q, then the bias's vector */
    const float *phi;      /* (n_words, width) */
    const float *gram;     /* (n_topics, width): G */
    float *word_sums;      /* (n_words, width), added to: x theta^T */
    float *topic_sums;     /* (n_topics, width), added to: theta theta^T */
    int n_topics;
    int vectors;
    int multiplicative;
    float rate;
    float kappa[2];
    double kappa_gradient[2]; /* added to */
} ReviewJob;

enum { ENTRIES_PER_CACHE_LINE = 16 };

/* Start to load what the visits after the nth need. Reviews come in a random order, and the wait
   for their words would take longer than the arithmetic. */
INLINE void prefetch_visits(const ReviewJob *job, int64_t n, int vectors) {
    if (n + 2 >= job->n_visits) return;
    const int64_t later = job->order[n + 2];
    __builtin_prefetch(job->starts + later);
    __builtin_prefetch(job->users + later);
    __builtin_prefetch(job->items + later);
    const int64_t next = job->order[n + 1];
    prefetch_row((vec *)job->user_rows + (int64_t)job->users[next] * (vectors + 1), vectors);
    prefetch_row((vec *)job->item_rows + (int64_t)job->items[next] * (vectors + 1), vectors);
    for (int64_t at = job->starts[next]; at < job->starts[next + 1]; at += ENTRIES_PER_CACHE_LINE) {
        __builtin_prefetch(job->words + at);
        __builtin_prefetch(job->values + at);
    }
}

/* Take one gradient step on p and q for each review, and return the sum of the losses. */
INLINE double step_on_reviews(ReviewJob *job, int vectors) {
    vec logits[MAX_VECTORS];
    vec theta[MAX_VECTORS];
    vec phi_x[MAX_VECTORS];
    vec d_theta[MAX_VECTORS]; /* G theta at first, and then the loss's derivative by theta */
    const float *theta_of = (const float *)theta;
    const float kappa_1 = job->kappa[0];
    const float kappa_2 = job->kappa[1];
    const vec *phi = (const vec *)job->phi;
    const vec *gram = (const vec *)job->gram;
    vec *word_sums = (vec *)job->word_sums;
    vec *topic_sums = (vec *)job->topic_sums;
    const int32_t *words = job->words;
    const float *values = job->values;
    double total_loss = 0;
    for (int64_t n = 0; n < job->n_visits; n++) {
        prefetch_visits(job, n, vectors);
        const int64_t review = job->order[n];
        const int64_t start = job->starts[review];
        const int64_t stop = job->starts[review + 1];
        if (start == stop) continue;
        vec *p = (vec *)job->user_rows + (int64_t)job->users[review] * (vectors + 1);
        vec *q = (vec *)job->item_rows + (int64_t)job->items[review] * (vectors + 1);

        for (int v = 0; v < vectors; v++) {
            if (job->multiplicative) logits[v] = kappa_1 * magnitude(p[v] * q[v]);
            else logits[v] = kappa_1 * magnitude(p[v]) + kappa_2 * magnitude(q[v]);
            d_theta[v] = splat(0);
            phi_x[v] = splat(0);
        }
        softmax(theta, logits, job->n_topics, vectors);

        /* phi^T x and G theta. The same passes add up what the update of phi needs. */
        for (int64_t entry = start; entry < stop; entry++) {
            const int64_t word_row = (int64_t)words[entry] * vectors;
            const float x = values[entry];
            for (int v = 0; v < vectors; v++) {
                phi_x[v] += x * phi[word_row + v];
                word_sums[word_row + v] += x * theta[v];
            }
        }
        for (int k = 0; k < job->n_topics; k++) {
            for (int v = 0; v < vectors; v++) {
                d_theta[v] += theta_of[k] * gram[k * vectors + v];
                topic_sums[k * vectors + v] += theta_of[k] * theta[v];
            }
        }

        /* The loss, and its derivative by theta, which is 2 (G theta - phi^T x). */
        vec loss = {0};
        for (int v = 0; v < vectors; v++) {
            loss += theta[v] * (d_theta[v] - 2.f * phi_x[v]);
            d_theta[v] = 2.f * (d_theta[v] - phi_x[v]);
        }

        /* Back through the softmax, to |p|, |q| and the kappas. */
        const vec mean_d_theta = total(products(theta, d_theta, vectors));
        vec d_kappa_1 = {0};
        vec d_kappa_2 = {0};
        for (int v = 0; v < vectors; v++) {
            const vec d_logits = theta[v] * (d_theta[v] - mean_d_theta);
            const vec abs_p = magnitude(p[v]);
            const vec abs_q = magnitude(q[v]);
            vec d_scaled_p = d_logits; /* by kappa_1 |p| */
            vec d_abs_q = kappa_2 * d_logits;
            if (job->multiplicative) {
                d_scaled_p = d_logits * abs_q;
                d_abs_q = kappa_1 * d_logits * abs_p;
            } else {
                d_kappa_2 += d_logits * abs_q;
            }
            d_kappa_1 += d_scaled_p * abs_p;
            p[v] -= times_sign(job->rate * kappa_1 * d_scaled_p, p[v]);
            q[v] -= times_sign(job->rate * d_abs_q, q[v]);
        }
        total_loss += total(loss)[0];
        job->kappa_gradient[0] += total(d_kappa_1)[0];
        job->kappa_gradient[1] += total(d_kappa_2)[0];
    }
    return total_loss;
}

INLINE double text_sgd_block_body(ReviewJob *job) {
    RETURN_FOR_WIDTH(job->vectors, step_on_reviews, job)
}
DISPATCH(text_sgd_block, ReviewJob)
