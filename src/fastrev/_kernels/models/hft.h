/* A document's term in HFT's loss, which both of its kernels use. */
#pragma once
#include "grid.h"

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
