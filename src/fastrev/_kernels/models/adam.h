/* One step of Adam on some rows of a table, or on all of it. For each weight w that is moved:

       g = scale * gradient + l2 * w
       m = beta1 * m + (1 - beta1) * g
       v = beta2 * v + (1 - beta2) * g^2
       w = w - rate * m / (sqrt(v) + epsilon)

   The caller has put the bias correction into `rate` and `epsilon`. */
#pragma once
#include "simd.h"

typedef struct {
    float *weights;          /* (n_table_rows, width) w, written */
    float *first_moments;    /* (n_table_rows, width) m, written */
    float *second_moments;   /* (n_table_rows, width) v, written */
    const float **gradients; /* (n_rows,) where each row's gradient starts */
    const int64_t *rows;     /* (n_rows,) distinct rows of the table */
    int64_t n_rows;
    int64_t width;
    float scale;             /* below 1 if the gradient is clipped */
    float l2;
    float first_gain;        /* 1 - beta1, which a float holds more exactly than it does beta1 */
    float second_gain;       /* 1 - beta2 */
    float rate;
    float epsilon;
} AdamJob;

enum {
    ROWS_AHEAD = 4, /* rows are scattered, so each is fetched this many rows before its turn */
    FLOATS_PER_CACHE_LINE = 16,
};

/* Move `width` weights, from the table's entry number `at` on. */
INLINE void move_weights(const AdamJob job, int64_t at, const float *restrict gradient) {
    float *restrict w = job.weights + at;
    float *restrict m = job.first_moments + at;
    float *restrict v = job.second_moments + at;
    for (int64_t k = 0; k < job.width; k++) {
        const float g = job.scale * gradient[k] + job.l2 * w[k];
        m[k] += job.first_gain * (g - m[k]);
        v[k] += job.second_gain * (g * g - v[k]);
        w[k] -= job.rate * m[k] / (sqrtf(v[k]) + job.epsilon);
    }
}

INLINE double adam_rows_body(AdamJob *shared) {
    const AdamJob job = *shared; /* a copy, which the compiler knows that no store changes */
    for (int64_t n = 0; n < job.n_rows; n++) {
        const int64_t later = n + ROWS_AHEAD < job.n_rows ? n + ROWS_AHEAD : n;
        const int64_t ahead = job.rows[later] * job.width;
        for (int64_t k = 0; k < job.width; k += FLOATS_PER_CACHE_LINE) {
            __builtin_prefetch(job.weights + ahead + k);
            __builtin_prefetch(job.first_moments + ahead + k);
            __builtin_prefetch(job.second_moments + ahead + k);
        }
        move_weights(job, job.rows[n] * job.width, job.gradients[n]);
    }
    return 0;
}
DISPATCH(adam_rows, AdamJob)

/* The same for `width` weights that lie end to end, from gradients[0]. `rows` is not read. */
INLINE double adam_run_body(AdamJob *job) {
    move_weights(*job, 0, job->gradients[0]);
    return 0;
}
DISPATCH(adam_run, AdamJob)
