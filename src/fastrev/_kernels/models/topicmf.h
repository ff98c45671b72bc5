/* TopicMF's text loss: the squared distance of each review's words from its mix of topics. */
#pragma once
#include "simd.h"

typedef struct {
    const int64_t *order, *starts;
    int64_t n_reviews;
    const int32_t *words, *users, *items;
    const float *values;
    float *user_rows, *item_rows;
    const float *phi, *gram; /* (words, topics), and its product with itself: (topics, topics) */
    float *word_sums, *topic_sums; /* out: of value * theta by word, and of theta * theta */
    int n_topics, vectors, multiplicative;
    float rate, kappa[2];
    double kappa_gradient[2]; /* out */
} ReviewJob;

#define EACH for (int v = 0; v < vectors; v++)

/* Descend on each review's factors. Returns the loss, less the words' own squares. */
INLINE double fit_topics(ReviewJob *job, int vectors) {
    vec logits[MAX_VECTORS], theta[MAX_VECTORS], match[MAX_VECTORS], slope[MAX_VECTORS];
    const float *shares = (const float *)theta, first = job->kappa[0], second = job->kappa[1];
    const vec *phi = (const vec *)job->phi, *gram = (const vec *)job->gram;
    vec *word_sums = (vec *)job->word_sums, *topic_sums = (vec *)job->topic_sums;
    const int32_t *words = job->words;
    const float *values = job->values;
    double loss = 0;
    for (int64_t n = 0; n < job->n_reviews; n++) {
        const int64_t review = job->order[n], start = job->starts[review], stop = job->starts[review + 1];
        if (start == stop) continue;
        vec *p = (vec *)job->user_rows + (int64_t)job->users[review] * (vectors + 1);
        vec *q = (vec *)job->item_rows + (int64_t)job->items[review] * (vectors + 1);
        EACH {
            if (job->multiplicative) logits[v] = first * magnitude(p[v] * q[v]);
            else logits[v] = first * magnitude(p[v]) + second * magnitude(q[v]);
            match[v] = slope[v] = splat(0);
        }
        softmax(theta, logits, job->n_topics, vectors);
        for (int64_t t = start; t < stop; t++) {
            const int64_t word = (int64_t)words[t] * vectors;
            const float value = values[t];
            EACH {
                match[v] += value * phi[word + v];
                word_sums[word + v] += value * theta[v];
            }
        }
        for (int k = 0; k < job->n_topics; k++) EACH {
            slope[v] += shares[k] * gram[k * vectors + v];
            topic_sums[k * vectors + v] += shares[k] * theta[v];
        }
        vec fit = {0}, for_first = {0}, for_second = {0};
        EACH {
            fit += theta[v] * (slope[v] - 2.f * match[v]);
            slope[v] = 2.f * (slope[v] - match[v]);
        }
        const vec mean = total(products(theta, slope, vectors));
        EACH {
            vec h = theta[v] * (slope[v] - mean), size_p = magnitude(p[v]), size_q = magnitude(q[v]);
            vec for_p = h, for_q = second * h;
            if (job->multiplicative) for_p = h * size_q, for_q = first * h * size_p;
            else for_second += h * size_q;
            for_first += for_p * size_p;
            p[v] -= times_sign(job->rate * first * for_p, p[v]);
            q[v] -= times_sign(job->rate * for_q, q[v]);
        }
        loss += total(fit)[0];
        job->kappa_gradient[0] += total(for_first)[0];
        job->kappa_gradient[1] += total(for_second)[0];
    }
    return loss;
}

INLINE double fit_reviews_body(ReviewJob *job) { RETURN_FOR_WIDTH(job->vectors, fit_topics, job) }
DISPATCH(fit_reviews, ReviewJob)
