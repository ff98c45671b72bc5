/* Adam on the rows of a table that a batch used, and dropout masks. */
#pragma once
#include "random.h"

typedef struct {
    float *values, *means, *squares;
    const float *gradients; /* one row for each of `rows` */
    const int64_t *rows;
    int64_t n_rows, width;
    float scale, l2, keep_mean, keep_square, rate, epsilon;
} AdamJob;

INLINE double adam_rows_body(AdamJob *job) {
    const AdamJob a = *job;
    for (int64_t n = 0; n < a.n_rows; n++) {
        const int64_t at = a.rows[n] * a.width, ahead = a.rows[n + 4 < a.n_rows ? n + 4 : n] * a.width;
        float *restrict value = a.values + at, *restrict mean = a.means + at, *restrict square = a.squares + at;
        const float *restrict gradient = a.gradients + n * a.width;
        for (int64_t k = 0; k < a.width; k += 16) {
            __builtin_prefetch(a.values + ahead + k), __builtin_prefetch(a.means + ahead + k);
            __builtin_prefetch(a.squares + ahead + k);
        }
        for (int64_t k = 0; k < a.width; k++) {
            const float g = a.scale * gradient[k] + a.l2 * value[k];
            mean[k] = g + a.keep_mean * (mean[k] - g);
            square[k] = g * g + a.keep_square * (square[k] - g * g);
            value[k] -= a.rate * mean[k] / (sqrtf(square[k]) + a.epsilon);
        }
    }
    return 0;
}
DISPATCH(adam_rows, AdamJob)

typedef struct {
    float *out; /* whole vectors */
    int64_t vectors;
    float chance;
    uint64_t seed;
} MaskJob;

/* Zero with the given chance, to 16 bits, and otherwise the scale that keeps the mean at one. */
INLINE double fill_mask_body(MaskJob *job) {
    typedef uint16_t draws __attribute__((vector_size(16)));
    typedef uint64_t pair __attribute__((vector_size(16)));
    const vec kept = splat(1 / (1 - job->chance));
    const int32_t threshold = job->chance * 65536;
    uint64_t stream = job->seed;
    for (int64_t v = 0, size = job->vectors; v < size; v++) {
        const uint64_t first = next_bits(&stream), second = next_bits(&stream);
        const ivec bits = __builtin_convertvector((draws)(pair){first, second}, ivec);
        ((vec *)job->out)[v] = keep_where(bits >= threshold, kept);
    }
    return 0;
}
DISPATCH(fill_mask, MaskJob)
